"""Passes that treat each row by itself: screening, reading, combining and arranging."""

from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

import numpy as np

from fastols.kernel.isa cimport prefetch, round_up, tiles
from fastols.kernel.pack cimport fetch, part_of, span_of
from fastols.kernel.scratch cimport breathe

cpdef enum:
    MISSING = 1
    TOO_LARGE = 2

LARGEST = 1e140  # beyond this, sums of squares leave the range of double-double


cdef class Blocks(Scratch):
    """A span of rows, packed one block at a time behind a column of ones, and less `shift`."""

    def __cinit__(self, Rows rows, const int64_t[::1] index):
        self.rows, self.span, self.m = rows, span_of(rows, index), rows.width + 1
        self.block = self.doubles((self.m + 1) * PITCH)
        self.zeros = self.doubles(max(self.m, PITCH))
        self.shift, self.ahead = self.zeros, <const char**>self.doubles(2 * self.m)
        for i in range(BLOCK):
            self.block[i] = 1

    cdef int64_t next(self, bint fetching=True) except -1 nogil:
        """Pack the next block and return its number of rows. List what lies after it, or fetch."""
        cdef int64_t i, found
        self.start += self.part.count
        self.part = part_of(self.span, self.start, BLOCK)
        if not self.part.count:
            return 0
        self.rows.pack(unindexed(self.part), self.shift, NULL, self.block + PITCH, PITCH)
        found = self.rows.locate(covering(part_of(self.span, self.start + 2 * BLOCK, BLOCK)),
                                 self.ahead)
        for i in range(0 if fetching else self.m, found):
            fetch(self.ahead[i], BLOCK)
        for i in range(found, self.m):
            self.ahead[i] = <char*>self.block
        breathe(&self.work, 16.0 * self.part.count * self.m)
        return self.part.count

    cdef void across(self, double* out, int64_t pitch) noexcept nogil:
        """Write the block as rows, `pitch` apart. Each is whole vectors, and so may overhang."""
        tiles.transpose(<char*>self.block, False, 8 * PITCH, NULL, self.m, self.part.count,
                        self.zeros, NULL, out, pitch)


cdef inline Span unindexed(Span span) noexcept nogil:
    """The same rows, without their index if they follow each other."""
    cdef const int64_t* index = span.index + span.first
    cdef int64_t i, strays = 0
    if not span.index or index[span.count - 1] - index[0] != span.count - 1:
        return span
    for i in range(span.count):
        strays |= index[i] - index[0] - i
    return span if strays else Span(NULL, index[0], span.count)


cdef inline Span covering(Span span) noexcept nogil:
    """Rows to fetch for a span: with an index that leaves out few, those from its first on."""
    cdef const int64_t* index = span.index + span.first
    if span.index != NULL and span.count and <size_t>(index[span.count - 1] - index[0]) < 2 * BLOCK:
        return Span(NULL, index[0], span.count)
    return span


def screen(Rows rows):
    """For each row, the flags MISSING and TOO_LARGE, which includes infinite."""
    result = np.zeros(rows.count, np.uint8)
    cdef uint8_t[::1] flags = result
    cdef Blocks blocks = Blocks(rows, None)
    cdef int64_t i, j, n
    cdef double largest = LARGEST
    cdef const double* x
    cdef double* zeros = blocks.doubles(BLOCK)
    with nogil:
        while blocks.next(False):
            n = blocks.part.count
            # Zero times a row is zero, unless the row holds a NaN or an infinity.
            tiles.combine(blocks.block, PITCH, n, blocks.m, blocks.zeros, blocks.zeros,
                          blocks.ahead, zeros)
            for i in range(n):
                flags[blocks.start + i] = (zeros[i] != 0) * MISSING
            for j in range(1, blocks.m):
                x = blocks.block + j * PITCH
                for i in range(n if tiles.reach(x, n, 0) > largest else 0):
                    flags[blocks.start + i] |= (fabs(x[i]) > largest) * TOO_LARGE
    return result


def usable(Rows rows, const int64_t[::1] index):
    """Whether every weight is positive and every square in range."""
    cdef Blocks blocks = Blocks(rows, index)
    cdef double* product = blocks.doubles(2 * tiles.lanes)
    cdef double* column
    cdef double largest = LARGEST, limit = LARGEST
    cdef int64_t j, n
    cdef bint clean = True
    with nogil:
        while clean and blocks.next():
            n = blocks.part.count
            if rows.weighted:
                rows.pack_weights(blocks.part, blocks.block)
                clean = tiles.multiply_all(blocks.block, n, product)
                limit = largest / sqrt(max(1.0, tiles.reach(blocks.block, n, 0)))
            for j in range(1, blocks.m):
                column = blocks.block + j * PITCH
                clean &= tiles.bound(column, column, n) < 1e3 * limit
    return clean


def read(Rows rows, const int64_t[::1] index=None):
    """The rows in `index`, or all, as float64 with one column in each row of the result."""
    cdef Blocks blocks = Blocks(rows, index)
    result = np.empty((rows.width, blocks.span.count))
    cdef double[:, ::1] out = result
    cdef int64_t j
    with nogil:
        while blocks.next():
            for j in range(1, blocks.m):
                memcpy(&out[j - 1, blocks.start], blocks.block + j * PITCH, 8 * blocks.part.count)
    return result


def combine(Rows rows, const double[:, :, :, ::1] vectors, const int64_t[::1] index=None,
            const int64_t[::1] bounds=None):
    """[1, rows] @ v, rounded once, for each double-double vector v in vectors[0].

    Given runs of rows, bounds[k] to bounds[k + 1] of `index`, run k uses vectors[k].
    """
    cdef Blocks blocks = Blocks(rows, index)
    result = np.empty((vectors.shape[1], rows.count))
    cdef double[:, ::1] out = result
    cdef double* values = blocks.doubles(BLOCK)
    cdef int64_t i, k = 0, t, n, start, stop
    cdef bint grouped = index is not None
    if vectors.shape[3] != blocks.m:
        raise ValueError("the vectors do not match the columns")
    with nogil:
        while blocks.next(False):
            n, start = blocks.part.count, 0
            while start < n:
                while grouped and bounds[k + 1] <= blocks.start + start:
                    k += 1
                stop = min(n, bounds[k + 1] - blocks.start) if grouped else n
                for t in range(vectors.shape[1]):
                    tiles.combine(blocks.block + start, PITCH, stop - start, blocks.m,
                                  &vectors[k, t, 0, 0], &vectors[k, t, 1, 0], blocks.ahead,
                                  values if grouped else &out[t, blocks.start])
                    for i in range(start, stop if grouped else 0):
                        out[t, index[blocks.start + i]] = values[i - start]
                start = stop
    return result


def add_taken(double[:, ::1] out, double sign, const double[:, :] table, const int32_t[::1] key):
    """out += sign * table[:, key], where a key of -1 counts as 0."""
    cdef int64_t i, t, last = key.shape[0] - 1
    with nogil:
        for t in range(out.shape[0]):
            for i in range(key.shape[0]):
                prefetch(&table[t, key[min(i + 32, last)]])
                out[t, i] += sign * table[t, max(key[i], 0)]


def arrange(Rows rows, const int64_t[::1] index, const int32_t[::1] key=None, int64_t keys=0,
            int64_t first=0):
    """The rows in `index`, or all, as a row-major matrix whose first column holds the weights.

    Given keys, only as many rows are taken, from the `first` on, and sorted by them. Also returns
    the bounds of each key's rows.
    """
    cdef Blocks blocks = Blocks(rows, index)
    if key is not None:
        blocks.span = part_of(blocks.span, first, key.shape[0])
    cdef int64_t i, j, n, m = blocks.m, pitch = round_up(m, tiles.lanes)
    # Rows are copied as whole vectors when they are in order, so the last overhangs.
    matrix, bounds = np.empty(blocks.span.count * m + pitch), np.zeros(keys + 2, np.int64)
    cdef double[::1] out = matrix
    cdef int64_t[::1] edge = bounds
    cdef double* across = blocks.doubles(BLOCK * pitch)
    cdef bint keyed = key is not None
    with nogil:
        for i in range(blocks.span.count if keyed else 0):
            edge[key[i] + 2] += 1
        for i in range(keys):
            edge[i + 2] += edge[i + 1]
        while blocks.next():
            n = blocks.part.count
            if rows.weighted:
                rows.pack_weights(blocks.part, blocks.block)
            if not keyed and m <= tiles.lanes:
                blocks.across(&out[blocks.start * m], m)
                continue
            blocks.across(across, pitch)
            for i in range(n):
                j = blocks.start + i
                if keyed:
                    edge[key[j] + 1] += 1
                    j = edge[key[j] + 1] - 1
                    prefetch(&out[j * m] + 2 * m + 8)
                memcpy(&out[j * m], across + i * pitch, 8 * m)
    return matrix[: blocks.span.count * m].reshape(-1, m), bounds[: keys + 1]
