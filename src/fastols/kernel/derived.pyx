"""Rows that a second pass derives from the input as it packs them, and so never writes out."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

import numpy as np

from fastols.kernel.isa cimport prefetch, round_up, tiles
from fastols.kernel.pack cimport Rows, Span, part_of
from fastols.kernel.scratch cimport Scratch

cdef enum:
    AHEAD = 32  # rows between asking for a level's row of a table and using it
    MOST = 512  # rows held at once; a pass's blocks are no longer


def squared(Rows rows, int64_t width, const double[:, ::1] vector):
    """The first `width` columns with (w e)² as weights, for a pass that has no index.

    w is a row's own weight, and e is [1, row] @ vector in double-double. Also returns an array in
    which reading the rows leaves each w e², if they have weights.
    """
    if vector.shape[1] != rows.width + 1:
        raise ValueError("the vector does not match the columns")
    cdef Squared result = Squared([])
    cdef Scratch scratch = Scratch()
    cdef int64_t m = rows.width + 1, room = min(rows.count, <int64_t>MOST) + 40
    result.count, result.width, result.weighted = rows.count, width, True
    result.source, result.vector, result.scratch = rows, vector, scratch
    result.squares = squares = np.empty(rows.count * rows.weighted)
    result.block, result.zeros = scratch.doubles(m * room), scratch.doubles(m)
    result.own, result.ahead = scratch.doubles(room), <const char**>scratch.doubles(m)
    result.listed = <const char**>scratch.doubles(2 * m)
    for j in range(m):
        result.ahead[j] = <const char*>result.block
    return result, squares


@cython.final
cdef class Squared(Rows):
    """A pass asks for a block's weights and then for its columns, which are still at hand."""

    cdef Rows source
    cdef const double[:, ::1] vector
    cdef double[::1] squares
    cdef Scratch scratch
    cdef Span held
    cdef int64_t pitch
    cdef double* block
    cdef double* zeros
    cdef double* own
    cdef const char** ahead
    cdef const char** listed

    cdef void pack_weights(self, Span span, double* out) noexcept nogil:
        cdef int64_t i, n, start = 0
        cdef double* own = self.own
        cdef double* squares
        while start < span.count:
            self.hold_block(part_of(span, start, MOST))
            n = self.held.count
            tiles.combine(self.block, self.pitch, n, self.vector.shape[1], &self.vector[0, 0],
                          &self.vector[1, 0], self.ahead, out)
            for i in range(n):
                out[i] *= out[i]
            if self.source.weighted:
                self.source.pack_weights(self.held, own)
                squares = &self.squares[self.held.first]
                for i in range(n):
                    squares[i] = own[i] * out[i]
                    out[i] = fabs(own[i]) * squares[i]  # so that the pass refuses a negative one
            start, out = start + n, out + n
        for i in range(-span.count & (tiles.lanes - 1)):
            out[i] = 0

    cdef void hold_block(self, Span span) noexcept nogil:
        cdef int64_t i, pitch = round_up(span.count, 16) + 8
        if pitch != self.pitch:
            for i in range(pitch):
                self.block[i] = 1
        self.held, self.pitch = Span(NULL, -1, 0) if span.index else span, pitch
        self.source.pack(span, self.zeros, NULL, self.block + pitch, pitch)

    cdef void pack(self, Span span, const double* shift, const double* scale, double* out,
                   int64_t pitch) noexcept nogil:
        cdef int64_t j, start = 0
        cdef Span part
        while start < span.count:
            part = part_of(span, start, MOST)
            if part.index or part.first != self.held.first or part.count != self.held.count:
                self.hold_block(part)
            for j in range(self.width):
                tiles.copy(self.block + (j + 1) * self.pitch, False, part.count, shift[j],
                           scale + start if scale else NULL, out + j * pitch + start)
            start += part.count

    cdef int64_t locate(self, Span span, const char** stretches) noexcept nogil:
        # The source is wider, and may list more than the caller has room for.
        cdef int64_t count = min(self.source.locate(span, self.listed), 2 * (self.width + 1))
        memcpy(stretches, self.listed, count * sizeof(char*))
        return count


def within(Rows rows, const double[::1] origin, const double[:, ::1] table,
           const int32_t[::1] key):
    """The rows with origin + table[key[i]] taken from the first columns of row i.

    Only rows whose key is not negative may be read.
    """
    if not table.shape[1] <= origin.shape[0] == rows.width or key.shape[0] != rows.count:
        raise ValueError("the table does not match the rows")
    cdef Within result = Within([])
    result.count, result.width, result.weighted = rows.count, rows.width, rows.weighted
    result.source, result.origin, result.table, result.key = rows, origin, table, key
    return result


@cython.final
cdef class Within(Rows):
    cdef Rows source
    cdef const double[::1] origin
    cdef const double[:, ::1] table
    cdef const int32_t[::1] key

    cdef void pack(self, Span span, const double* shift, const double* scale, double* out,
                   int64_t pitch) noexcept nogil:
        cdef int64_t i, j, row, width = self.table.shape[1], last = self.count - 1
        cdef const double* table = &self.table[0, 0]
        cdef const int32_t* key = &self.key[0]
        cdef const double* values
        self.source.pack(span, &self.origin[0], NULL, out, pitch)
        for i in range(span.count if width else 0):
            row = span.index[span.first + i] if span.index else span.first + i
            values = table + width * key[min(row + AHEAD, last)]
            prefetch(values)
            prefetch(values + width - 1)
            values = table + width * key[row]
            for j in range(width):
                out[j * pitch + i] -= values[j]
        for j in range(self.width):
            if shift[j] or scale != NULL:
                tiles.copy(out + j * pitch, False, span.count, shift[j], scale, out + j * pitch)

    cdef void pack_weights(self, Span span, double* out) noexcept nogil:
        self.source.pack_weights(span, out)

    cdef int64_t locate(self, Span span, const char** stretches) noexcept nogil:
        return self.source.locate(span, stretches)
