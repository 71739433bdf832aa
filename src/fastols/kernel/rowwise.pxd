from libc.stdint cimport int64_t

from fastols.kernel.pack cimport Rows, Span
from fastols.kernel.scratch cimport Scratch

cdef enum:
    BLOCK = 128
    PITCH = BLOCK + 8


cdef class Blocks(Scratch):
    cdef Rows rows
    cdef Span span, part
    cdef int64_t start, m
    cdef double* block
    cdef double* zeros
    cdef const double* shift
    cdef const char** ahead
    cdef double work

    cdef int64_t next(self, bint fetching=*) except -1 nogil
    cdef void across(self, double* out, int64_t pitch) noexcept nogil
