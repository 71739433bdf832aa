from libc.stdint cimport int64_t

from fastols.kernel.scratch cimport Scratch


cdef class Check(Scratch):
    cdef int64_t m, pitch
    cdef int64_t reached  # the column at which the last factorisation stopped
    cdef double* upper
    cdef double* inverse
    cdef double* tile
    cdef double work

    cdef int64_t factor(self, const double* gram, const char* skip, double margin, double floor,
                        int64_t first, int64_t* weak, int64_t most) except -1 nogil
    cdef void regress(self, int64_t column, double* c) noexcept nogil
