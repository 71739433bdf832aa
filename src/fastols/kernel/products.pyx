"""The iterative solver's passes over regressors X, dense or sparse, in plain float64.

Each works on the rows in `index`, or all, less `shift`, and returns a digest of the values that it
read, which tells whether the source has changed.

survey    Add each column's weighted sum and sum of squares to its row of `cells`.
multiply  Write out = roots * (X v + constant). In the same reading, form X's, where
          s = roots * (u + out), and return the sum of s too. A column's row of `cells` has its sum
          and then its entry of v, so that a sparse value costs one cache line.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from fastols.kernel.pack cimport Rows, Span, part_of, span_of
from fastols.kernel.scratch cimport Scratch, breathe

cdef extern from * nogil:
    void __builtin_prefetch(const void*, int, int)

cdef enum:
    AHEAD = 256  # entries between asking for a column's place in a vector and using it
    LANES = 8  # partial sums, which the compiler may then keep in vectors


cdef inline void prefetch(const double* cell) noexcept nogil:
    __builtin_prefetch(cell, 0, 2)  # to the level 2 cache, which can await more lines at once


cdef inline void stream(const void* start, int64_t size) noexcept nogil:
    """Ask for bytes that are read only once, so that they do not push the vectors out of cache."""
    cdef int64_t line
    for line in range((size + 63) // 64):
        __builtin_prefetch(<const char*>start + 64 * line, 0, 0)


cdef inline uint64_t bits(double value) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, &value, 8)
    return word ^ word >> 32  # or two changes of sign would cancel in a sum


cdef inline uint64_t stir(uint64_t digest, uint64_t more) noexcept nogil:
    digest = (digest + more) * 0x9E3779B97F4A7C15ULL
    return digest ^ digest >> 29


def digest_of(const double[:, ::1] values):
    cdef int64_t i, j
    cdef uint64_t digest = 0
    with nogil:
        for j in range(values.shape[0]):
            for i in range(values.shape[1]):
                digest += stir(bits(values[j, i]), j * values.shape[1] + i)
    return digest


@cython.final
cdef class Dense(Scratch):
    cdef Rows rows
    cdef Span span
    cdef const int64_t[::1] index
    cdef const double[::1] shift
    cdef int64_t count, step, pitch
    cdef double work
    cdef double* block
    cdef double* spare
    cdef uint64_t digest
    cdef uint64_t[256] salt  # makes the digest depend on the order of the rows

    def __cinit__(self, Rows rows, index, shift):
        self.rows, self.index, self.shift = rows, index, shift
        self.span = span_of(rows, self.index)
        self.count = self.span.count
        # A block should stay in the cache, yet have columns long enough to repay each loop's start.
        self.step = 256 if rows.width <= 256 else 40 if rows.width <= 2**15 else LANES
        self.pitch = self.step | 8
        for i in range(self.step):
            self.salt[i] = stir(i, 1)
        self.block, self.spare = self.doubles(rows.width * self.pitch), self.doubles(self.pitch)

    cdef int64_t pack(self, int64_t start) except -1 nogil:
        cdef Span part = part_of(self.span, start, self.step)
        cdef int64_t i, j
        cdef uint64_t column
        self.rows.pack(part, &self.shift[0], NULL, self.block, self.pitch)
        for j in range(self.rows.width):
            column = 0
            for i in range(part.count):
                column += bits(self.block[j * self.pitch + i]) ^ self.salt[i]
            self.digest = stir(self.digest, column)
        breathe(&self.work, 16.0 * part.count * self.rows.width)
        return part.count

    def survey(self, const double[::1] weights, double[:, ::1] cells):
        cdef int64_t i, j, n, start = 0
        cdef const double* x
        with nogil:
            while start < self.count:
                n = self.pack(start)
                for j in range(self.rows.width):
                    x = self.block + j * self.pitch
                    for i in range(n):
                        self.spare[i] = weights[start + i] * x[i]
                    cells[j, 0] += dot(x, &weights[start], n)
                    cells[j, 1] += dot(x, self.spare, n)
                start += n
        return self.digest

    def multiply(self, const double[::1] roots, double constant, const double[::1] u,
                 double[::1] out, double[:, ::1] cells):
        cdef int64_t i, j, n, start = 0
        cdef const double* x
        cdef double* s = self.spare
        cdef double slope, total = 0
        with nogil:
            while start < self.count:
                n = self.pack(start)
                for i in range(n):
                    s[i] = constant
                for j in range(self.rows.width):
                    x, slope = self.block + j * self.pitch, cells[j, 1]
                    for i in range(n):
                        s[i] += slope * x[i]
                for i in range(n):
                    out[start + i] = roots[start + i] * s[i]
                    s[i] = roots[start + i] * (u[start + i] + out[start + i])
                    total += s[i]
                for j in range(self.rows.width):
                    cells[j, 0] += dot(self.block + j * self.pitch, s, n)
                start += n
        return self.digest, total


cdef inline double dot(const double* x, const double* y, int64_t n) noexcept nogil:
    cdef double[LANES] sums = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef int64_t i, k
    for i in range(n // LANES):
        for k in range(LANES):
            sums[k] += x[LANES * i + k] * y[LANES * i + k]
    for i in range(n - n % LANES, n):
        sums[0] += x[i] * y[i]
    return ((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7]))


@cython.final
cdef class Compressed(Scratch):
    """A `batch.Sparse`. Only the columns in `shifted` have a shift; if any do, it must be tidy.

    `multiply` tests each index as it reads it, and at a stray one returns None for the digest.
    """

    cdef const double[::1] data, shift
    cdef const int32_t[::1] indices
    cdef const int64_t[::1] starts, index, shifted
    cdef int64_t count
    cdef uint32_t width
    cdef bint indexed
    # The current row, how many entries may be read from there on, and room for a shifted one
    cdef const double* value
    cdef const int32_t* column
    cdef int64_t readable
    cdef double* values
    cdef int32_t* columns

    def __cinit__(self, block, index, shift, shifted):
        self.data, self.indices, self.starts = block.data, block.indices, block.starts
        self.index, self.indexed = index, index is not None
        self.shift, self.shifted, self.width = shift, shifted, block.width
        self.count = len(index) if self.indexed else block.rows
        if len(shifted):
            longest = np.diff(block.starts).max(initial=0) + len(shifted)
            self.values, self.columns = self.doubles(longest), <int32_t*>self.doubles(longest)

    cdef inline int64_t load(self, int64_t i) noexcept nogil:
        """Returns the number of entries."""
        cdef int64_t row = self.index[i] if self.indexed else i, a, j, n = 0
        cdef int64_t k = self.starts[row], stop = self.starts[row + 1]
        if not self.shifted.shape[0]:
            self.value, self.column = &self.data[k], &self.indices[k]
            self.readable = self.data.shape[0] - k
            if stop + 2 * AHEAD <= self.data.shape[0]:
                stream(self.value + AHEAD, 8 * (stop - k))
                stream(self.column + 2 * AHEAD, 4 * (stop - k))
            return stop - k
        for a in range(self.shifted.shape[0] + 1):
            j = self.shifted[a] if a < self.shifted.shape[0] else self.shift.shape[0]
            while k < stop and self.indices[k] < j:
                self.values[n], self.columns[n] = self.data[k], self.indices[k]
                n, k = n + 1, k + 1
            if a < self.shifted.shape[0]:
                self.values[n], self.columns[n] = -self.shift[j], j
                if k < stop and self.indices[k] == j:
                    self.values[n] += self.data[k]
                    k += 1
                n += 1
        self.value, self.column, self.readable = self.values, self.columns, 0
        return n

    def survey(self, const double[::1] weights, double[:, ::1] cells):
        cdef int64_t i, k, n
        cdef uint64_t digest = 0, row
        cdef double x
        with nogil:
            for i in range(self.count):
                n, row = self.load(i), 0
                for k in range(n):
                    if k + AHEAD < self.readable:
                        prefetch(&cells[self.column[k + AHEAD], 0])
                    x = self.value[k]
                    cells[self.column[k], 0] += weights[i] * x
                    cells[self.column[k], 1] += weights[i] * x * x
                    row += bits(x) * (2 * <uint64_t>self.column[k] + 1)
                digest = stir(digest, row)
        return digest

    def multiply(self, const double[::1] roots, double constant, const double[::1] u,
                 double[::1] out, double[:, ::1] cells):
        cdef int64_t i, k, n, lead
        cdef uint64_t digest = 0, row
        cdef double s, total = 0
        cdef const double* x
        cdef const int32_t* column
        cdef double* cell = &cells[0, 0]
        cdef uint32_t j, width = self.width
        with nogil:
            for i in range(self.count):
                n, row, s = self.load(i), 0, constant
                x, column = self.value, self.column
                lead = AHEAD if n + AHEAD <= self.readable else 0
                for k in range(n):
                    prefetch(cell + 2 * <int64_t>column[k + lead])
                    j = column[k]
                    if j >= width:
                        with gil:
                            return None, total
                    s += x[k] * cell[2 * <int64_t>j + 1]
                    row += bits(x[k]) * (2 * <uint64_t>j + 1)
                out[i] = roots[i] * s
                s = roots[i] * (u[i] + out[i])
                for k in range(n):
                    cell[2 * <int64_t>column[k]] += s * x[k]
                total, digest = total + s, stir(digest, row)
        return digest, total
