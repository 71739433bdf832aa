cimport cython
from libc.stdint cimport int64_t

from fastols.kernel.scratch cimport Scratch


@cython.final
cdef class Check(Scratch):
    cdef int64_t m, pitch
    cdef int64_t regressors  # with the ones
    cdef int64_t reached  # the column at which the last factorisation stopped
    cdef double* upper
    cdef double* inverse
    # For the current strip: its tiles in a row, their sums, and the row that is being finished
    cdef int64_t across
    cdef double* sums
    cdef double* rest
    cdef double work

    cdef inline double* entry(self, int64_t i, int64_t j) noexcept nogil
    cdef inline double* tile(self, int64_t i, int64_t j) noexcept nogil
    cdef int64_t factor(self, const double* gram, const char* skip, double margin, double floor,
                        int64_t first, int64_t* weak, int64_t most) except -1 nogil
    cdef void multiply(self, int64_t band, int64_t i, int64_t start, int64_t stop) noexcept nogil
    cdef void reduce_row(self, const double* row, int64_t i, int64_t start,
                         int64_t stop) noexcept nogil
    cdef void regress(self, int64_t column, double* c) noexcept nogil
