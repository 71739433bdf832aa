"""Random bits that depend only on a seed and a number, so that folds do not depend on chunks."""

from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np


cdef inline uint64_t draw(uint64_t term, uint64_t start) noexcept nogil:
    """63 bits of that term of SplitMix64 (Steele, Lea and Flood, 2014)."""
    cdef uint64_t bits = term * 0x9E3779B97F4A7C15ULL + start
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    return (bits ^ bits >> 31) >> 1


def scramble(const int64_t[:] terms, uint64_t start):
    result = np.empty(terms.shape[0], np.int64)
    cdef int64_t[::1] out = result
    cdef int64_t i
    for i in range(terms.shape[0]):
        out[i] = draw(terms[i], start)
    return result


def deal(const int32_t[:, ::1] orders, int64_t first, int64_t count, uint64_t start):
    """A row of `orders`, which has a power of two, for each of so many terms; end to end."""
    cdef int64_t i, k, size = orders.shape[1]
    result = np.empty(count * size, np.int32)
    cdef int32_t[::1] out = result
    cdef const int32_t* order
    with nogil:
        for i in range(count):
            order = &orders[draw(first + i, start) & (orders.shape[0] - 1), 0]
            for k in range(size):
                out[i * size + k] = order[k]
    return result
