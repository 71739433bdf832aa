"""Loops over the observed pairs of absorbed levels, of which there may be as many as rows.

Pair k joins level i[k] of one factor with level j[k] of another.
"""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

import numpy as np

from fastols.kernel.isa cimport prefetch, tiles
from fastols.kernel.scratch cimport breathe

cdef enum:
    AHEAD = 16  # pairs between asking for a level's row and using it

cpdef enum:
    STRIP = 8  # the most columns whose sums stay in registers


def connect(int32_t[::1] parents, const int32_t[::1] i, const int32_t[::1] j, int32_t offset):
    """Join the trees of i and of offset + j, in a forest where no parent exceeds its child."""
    cdef int64_t k
    cdef int32_t a, b
    with nogil:
        for k in range(i.shape[0]):
            if parents[i[k]] != parents[offset + j[k]]:
                a, b = root(&parents[0], i[k]), root(&parents[0], offset + j[k])
                parents[max(a, b)] = parents[i[k]] = parents[offset + j[k]] = min(a, b)


def number_trees(int32_t[::1] parents):
    """Replace each parent in that forest by the number of its tree."""
    cdef int32_t k, count = 0
    for k in range(parents.shape[0]):
        if parents[k] == k:
            parents[k], count = count, count + 1
        else:
            parents[k] = parents[parents[k]]


cdef inline int32_t root(int32_t* parents, int32_t k) noexcept nogil:
    while parents[k] != k:
        parents[k] = parents[parents[k]]
        k = parents[k]
    return k


@cython.final
cdef class Cross:
    """The weights C of the pairs by rows, and the inverse V of each row's own weight."""

    cdef readonly double[::1] data, inverse
    cdef readonly int32_t[::1] columns
    cdef readonly int64_t[::1] starts

    def __cinit__(self, double[::1] inverse, list blocks):
        """Each block is of entries (i, j, weights, offset of j)."""
        cdef const int32_t[::1] i, j
        cdef const double[:] weights
        cdef int64_t k, place, rows = len(inverse), count = sum([len(b[0]) for b in blocks])
        cdef int32_t offset
        cdef double[::1] data = np.empty(count + AHEAD)
        cdef int32_t[::1] columns = np.zeros(count + AHEAD, np.int32)
        cdef int64_t[::1] starts = np.zeros(rows + 2, np.int64)
        for i, _, _, _ in blocks:
            with nogil:
                for k in range(i.shape[0]):
                    starts[i[k] + 2] += 1
        np.cumsum(starts, out=starts.base)
        for i, j, weights, offset in blocks:
            with nogil:
                for k in range(i.shape[0]):
                    prefetch(&starts[i[min(k + 2 * AHEAD, i.shape[0] - 1)] + 1])
                    place = starts[i[min(k + AHEAD, i.shape[0] - 1)] + 1]
                    prefetch(&data[place])
                    prefetch(&columns[place])
                    place = starts[i[k] + 1]
                    data[place], columns[place] = weights[k], offset + j[k]
                    starts[i[k] + 1] = place + 1
        # The columns keep their spare end, for prefetching.
        self.data, self.columns, self.starts = data[:count], columns[:count], starts[: rows + 1]
        self.inverse = inverse

    def diagonal(self, int64_t size):
        """That of C' V C."""
        result = np.zeros(size)
        cdef double[::1] out = result
        cdef int64_t row, k
        with nogil:
            for row in range(self.inverse.shape[0]):
                for k in range(self.starts[row], self.starts[row + 1]):
                    out[self.columns[k]] += self.data[k] * self.inverse[row] * self.data[k]
        return result

    def sweep(self, int64_t start, int64_t stop, const double[:, ::1] x, const double[:, :] b=None,
              double[:, :] t=None):
        """C' t over some rows, where t = V (b - C x). The width is 2, 4, 6 or 8."""
        result = np.zeros((x.shape[0], x.shape[1]))
        cdef double[:, ::1] out = result
        cdef double[STRIP] total
        cdef int64_t row, c, width = x.shape[1]
        cdef bint given = b is not None, wanted = t is not None
        cdef double work = 0
        if width not in (2, 4, 6, 8):
            raise ValueError(f"a strip of {width} columns")
        with nogil:
            for row in range(start, stop):
                for c in range(STRIP):
                    total[c] = 0
                for c in range(width if given else 0):
                    total[c] = b[row, c]
                # A constant width lets the compiler keep the totals in vector registers.
                if width == 2:
                    self.add_row(row, 2, &x[0, 0], total, &out[0, 0])
                elif width == 4:
                    self.add_row(row, 4, &x[0, 0], total, &out[0, 0])
                elif width == 6:
                    self.add_row(row, 6, &x[0, 0], total, &out[0, 0])
                else:
                    self.add_row(row, 8, &x[0, 0], total, &out[0, 0])
                for c in range(width if wanted else 0):
                    t[row, c] = total[c]
                breathe(&work, 16.0 * (self.starts[row + 1] - self.starts[row]))
        return result

    cdef inline void add_row(self, int64_t row, int64_t width, const double* x, double* total,
                             double* out) noexcept nogil:
        cdef const int32_t* columns = &self.columns[0]
        cdef const double* data = &self.data[0]
        cdef int64_t k, c, start = self.starts[row], stop = self.starts[row + 1]
        cdef double[STRIP] t, sums
        cdef double* cell
        for c in range(width):
            t[c] = total[c]
        for k in range(start, stop):
            prefetch(x + width * columns[k + AHEAD])
            prefetch(x + width * columns[k + AHEAD] + width - 1)
            for c in range(width):
                t[c] -= data[k] * x[width * columns[k] + c]
        for c in range(width):
            total[c] = t[c] = t[c] * self.inverse[row]
        for k in range(start, stop):
            prefetch(out + width * columns[k + AHEAD])
            prefetch(out + width * columns[k + AHEAD] + width - 1)
            cell = out + width * columns[k]
            for c in range(width):
                sums[c] = cell[c] + data[k] * t[c]
            memcpy(cell, sums, 8 * width)  # in one piece, or the compiler adds one by one


def level_means(const double[:, :, ::1] sums, const uint8_t[::1] wanted):
    """Each level's sums over its weight, and zeros for the ones and the columns not wanted."""
    result = np.zeros((sums.shape[0], sums.shape[2]))
    cdef double[:, ::1] out = result
    cdef int64_t k, c
    cdef double inverse
    with nogil:
        for k in range(sums.shape[0]):
            inverse = 1 / sums[k, 0, 0] if sums[k, 0, 0] else 0
            for c in range(1, sums.shape[2]):
                out[k, c] = sums[k, 0, c] * inverse * wanted[c]
    return result


def measure(const double[:, :, ::1] sums, const double[::1] units):
    """For each column r of the levels' sums, in its unit: the sums of |r| and of r² / weight."""
    result = np.zeros((2, sums.shape[2]))
    cdef double[:, ::1] out = result
    cdef int64_t k, c
    cdef double r, inverse
    with nogil:
        for k in range(sums.shape[0]):
            inverse = 1 / sums[k, 0, 0] if sums[k, 0, 0] else 0
            for c in range(1, sums.shape[2]):
                r = sums[k, 0, c] * units[c]
                out[0, c] += fabs(r)
                out[1, c] += r * inverse * r
    return result


def subtract(double[:, :, ::1] out, const int32_t[::1] i, const int32_t[::1] j,
             const double[:, :] a, const double[:, ::1] b):
    """out -= A b, where A has the double-double a[k] in row i[k] and column j[k]."""
    cdef int64_t step, k, later, n = out.shape[2], count = a.shape[0]
    cdef double work = 0
    with nogil:
        for step in range((count + 255) & ~255):
            # Out of order, or sorted pairs would each wait for the last one's store.
            k = step & ~255 | 37 * step & 255
            later = min((step + AHEAD) & ~255 | 37 * (step + AHEAD) & 255, count - 1)
            prefetch(&b[j[later], 0])
            prefetch(&b[j[later], n - 1])
            prefetch(&out[i[later], 0, 0])
            prefetch(&out[i[later], 1, 0])
            prefetch(&out[i[later], 1, 0] + 7)
            prefetch(&a[min(step + 256, count - 1), 0])
            if k < count:
                tiles.axpy(n, -a[k, 0], -a[k, 1], &b[j[k], 0], NULL, &out[i[k], 0, 0],
                           &out[i[k], 1, 0])
            breathe(&work, 64.0 * n)
