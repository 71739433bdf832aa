"""Loops over the observed pairs of absorbed levels, of which there may be as many as rows.

Pair k joins level i[k] of one factor with level j[k] of another.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

import numpy as np

from fastols.kernel.isa cimport prefetch, tiles
from fastols.kernel.scratch cimport breathe

cdef enum:
    AHEAD = 16  # pairs between asking for a level's row and using it
    STRIP = 4  # columns whose sums stay in registers


def connect(int32_t[::1] parents, const int32_t[::1] i, const int32_t[::1] j, int32_t offset):
    """Join the trees of i and of offset + j, in a forest where no parent exceeds its child."""
    cdef int64_t k
    cdef int32_t a, b
    with nogil:
        for k in range(i.shape[0]):
            a, b = root(&parents[0], i[k]), root(&parents[0], offset + j[k])
            parents[max(a, b)] = min(a, b)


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


def compress(int64_t rows, list blocks):
    """The arrays of a CSR matrix, from blocks of entries (i, j, weights, offset of j)."""
    cdef const int32_t[::1] i, j
    cdef const double[:] weights
    cdef int64_t k, place, count = sum([len(block[0]) for block in blocks])
    cdef int32_t offset
    result = np.empty(count), np.empty(count, np.int32), np.zeros(rows + 2, np.int64)
    cdef double[::1] data = result[0]
    cdef int32_t[::1] columns = result[1]
    cdef int64_t[::1] starts = result[2]
    for i, _, _, _ in blocks:
        for k in range(i.shape[0]):
            starts[i[k] + 2] += 1
    for k in range(rows):
        starts[k + 2] += starts[k + 1]
    for i, j, weights, offset in blocks:
        for k in range(i.shape[0]):
            prefetch(&starts[i[min(k + 2 * AHEAD, i.shape[0] - 1)] + 1])
            place = starts[i[min(k + AHEAD, i.shape[0] - 1)] + 1]
            prefetch(&data[place])
            prefetch(&columns[place])
            place = starts[i[k] + 1]
            data[place], columns[place], starts[i[k] + 1] = weights[k], offset + j[k], place + 1
    return result[0], result[1], result[2][: rows + 1]


def through(const double[::1] data, const int32_t[::1] columns, const int64_t[::1] starts,
            const double[::1] scale, vectors):
    """C' diag(scale) C vectors for a CSR matrix C, which is read once for several vectors."""
    cdef int64_t row, k, first, c, width = vectors.shape[1]
    cdef double[STRIP] total
    cdef double[:, ::1] both  # a strip of the vectors beside that of the result, for the cache
    cdef double* cell
    cdef double work = 0
    result = np.empty_like(vectors)
    for first in range(0, width, STRIP):
        strip = vectors[:, first : first + STRIP]
        both = pad = np.zeros((len(vectors), 2 * STRIP))
        pad[:, : strip.shape[1]] = strip
        with nogil:
            for row in range(scale.shape[0]):
                memset(total, 0, 8 * STRIP)
                for k in range(starts[row], starts[row + 1]):
                    prefetch(&both[columns[min(k + AHEAD, data.shape[0] - 1)], 0])
                    cell = &both[columns[k], 0]
                    for c in range(STRIP):
                        total[c] += data[k] * cell[c]
                for c in range(STRIP):
                    total[c] *= scale[row]
                for k in range(starts[row], starts[row + 1]):
                    cell = &both[columns[k], STRIP]
                    for c in range(STRIP):
                        cell[c] += data[k] * total[c]
            breathe(&work, 64.0 * data.shape[0])
        result[:, first : first + STRIP] = pad[:, STRIP : STRIP + strip.shape[1]]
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
