cimport cython
from libc.stdint cimport int64_t

from fastols.kernel.scratch cimport Scratch


@cython.final
cdef class Mover(Scratch):
    cdef int64_t m, size
    cdef double* step
    cdef double* first
    cdef double* target

    cdef void move(self, double* sums, const double* source, const double* origin,
                   const double* target) noexcept nogil
    cdef void settle(self, double* sums, double* origin) noexcept nogil
    cdef void centre(self, double* sums, double* origin) noexcept nogil
    cdef void merge(self, double* origin, double* sums, const double* other_origin,
                    const double* other) noexcept nogil
    cdef void add(self, double* sums, const double* other) noexcept nogil
