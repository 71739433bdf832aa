from libc.stdint cimport int64_t

from fastols.kernel.pack cimport Rows, Span
from fastols.kernel.scratch cimport Scratch


cdef class Block(Scratch):
    cdef Rows rows
    cdef int64_t m, pitch, fast_rows, exact_rows
    cdef int64_t settled  # columns whose products with each other are in the totals already
    cdef int side  # of a tile
    cdef int64_t count, strip  # the tiles across the block, and those in the cache together
    cdef double work
    cdef bint clean  # whether every value and weight so far could be used
    cdef double* block
    cdef double* weighted  # w * block: high words, then low words
    cdef double* totals  # the tiles, in the order of a packed triangle
    cdef double* weight_product
    cdef const char** ahead
    # One value for each column
    cdef double* bound
    cdef char* constant
    # The output: a packed Gram matrix, and what was subtracted from its columns
    cdef double* hi
    cdef double* lo
    cdef double* shift

    cdef int64_t size(self, int side) noexcept nogil
    cdef void restart(self, int side) noexcept nogil
    cdef void pack_weights(self, Span part, double* out) noexcept nogil
    cdef double log_weight(self) noexcept nogil
    cdef int multiply(self, int64_t n, bint exact, Span following) except -1 nogil
    cdef int64_t multiply_in_place(self, Span part) noexcept nogil
    cdef void collect(self) noexcept nogil
