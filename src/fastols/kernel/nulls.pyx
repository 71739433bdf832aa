"""Finding the rows that have nulls from their bitmaps, with no column unpacked."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

import numpy as np

from fastols.kernel.isa cimport tiles
from fastols.kernel.pack cimport Panel, Rows, null_bits

cdef extern from * nogil:
    int count_bits "__builtin_popcount"(uint32_t)

cdef enum:
    LARGEST_FLOAT = 0x7F7FFFFF  # as bits


def find_nulls(Rows rows, double largest):
    """Whether each row has a null, and the number of nulls in each block.

    None if that may not be all: if a value is NaN or nears `largest`, even one under a null.
    """
    words, totals = np.zeros(rows.count // 32 + 1, "u4"), np.zeros(rows.panel_count, "i8")
    cdef uint32_t[::1] found = words
    cdef int64_t[::1] counts = totals
    cdef const Panel* panel
    cdef int64_t i, j, n = rows.count
    cdef uint32_t bits
    with nogil:
        for j in range(rows.panel_count):
            panel = rows.panels + j
            if not is_tame(panel, n, largest):
                with gil:
                    return None
            for i in range((n + 31) >> 5 if panel.valid else 0):
                bits = null_bits(panel.valid, panel.valid_from + 32 * i, min(32, n - 32 * i))
                found[i] |= bits
                counts[j] += count_bits(bits)
    flags = np.unpackbits(words.astype("<u4").view(np.uint8), count=n, bitorder="little")
    return flags.view(bool), totals


cdef bint is_tame(const Panel* panel, int64_t n, double largest) noexcept nogil:
    cdef const char* x = <const char*>panel.view.buf
    cdef int64_t i, whole = n & -tiles.lanes
    cdef int32_t bits, signs = 0
    cdef double value
    if panel.kind not in b"fd":
        return True
    if panel.width != 1 or panel.row_stride != panel.view.itemsize:
        return False
    if panel.kind == b"f":
        # Magnitudes, NaN last, are ordered as their bits are. So a value past the limit makes a
        # difference negative, and no branch keeps the loop from being vectorised.
        for i in range(n):
            memcpy(&bits, x + 4 * i, 4)
            signs |= <int32_t>LARGEST_FLOAT - (bits & INT32_MAX)
        return signs >= 0
    for i in range(whole, n):
        memcpy(&value, x + 8 * i, 8)
        if not -largest <= value <= largest:
            return False
    return tiles.bound(<const double*>x, <const double*>x, whole) <= largest


def split_rows(const uint8_t[::1] flags):
    """The rows whose flag is clear, and those whose flag is set."""
    cdef int64_t i, flagged = 0, n = flags.shape[0], total = np.count_nonzero(flags)
    first, second = np.empty(n - total + 1, np.int64), np.empty(total + 1, np.int64)
    cdef int64_t[::1] clear = first, marked = second
    with nogil:
        for i in range(n):  # both are written, as a branch would often be mispredicted
            clear[i - flagged] = marked[flagged] = i
            flagged += flags[i] != 0
    return first[:n - total], second[:total]
