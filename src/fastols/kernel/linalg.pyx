"""Linear algebra in double-double.

An array of double-doubles has an axis of length 2 just before its last: high words, low words.
"""

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport fabs, sqrt
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

import numpy as np

from fastols.kernel.dd cimport add, add_to, at, dd, divide, times
from fastols.kernel.isa cimport tiles
from fastols.kernel.scratch cimport Scratch, breathe

# Rounding of the input, as a share of a column's norm. Redundant designs measure at most 4 eps,
# and sound ones (Filip, a timestamp's square over an hour) at least 500.
ROUNDING = 64 * DBL_EPSILON

cdef enum:
    PANEL = 8  # rows eliminated together, so that each earlier row is read once for all


cdef inline dd inner(int64_t n, const double* x_hi, const double* x_lo, const double* y_hi,
                     const double* y_lo) noexcept nogil:
    cdef double[2] out
    tiles.inner(n, x_hi, x_lo, y_hi, y_lo, out)
    return dd(out[0], out[1])


cdef void gram_times(int64_t m, int64_t size, const double* hi, const double* lo,
                     const double* x_hi, const double* x_lo, double* y_hi,
                     double* y_lo) noexcept nogil:
    """y = G x for a packed symmetric G. Past `size`, only where x is not zero."""
    cdef int64_t i, row
    memset(y_hi, 0, 8 * m)
    memset(y_lo, 0, 8 * m)
    for i in range(m):
        if i >= size and not x_hi[i]:
            continue
        row = at(m, i, i)
        add_to(y_hi + i, y_lo + i, inner(m - i, hi + row, lo + row, x_hi + i, x_lo + i))
        tiles.axpy(m - i - 1, x_hi[i], x_lo[i], hi + row + 1, lo + row + 1, y_hi + i + 1,
                   y_lo + i + 1)


def quadratic(const double[:, ::1] gram, const double[:, :, ::1] vectors, const uint8_t[::1] kept):
    """For each double-double vector v: the `kept` leading entries of G v, and v'G v."""
    cdef int64_t i, j, count = vectors.shape[0], m = vectors.shape[2], size = kept.shape[0]
    result = np.empty((count, size)), np.empty(count)
    cdef double[:, ::1] products = result[0]
    cdef double[::1] squares = result[1]
    cdef Scratch scratch = Scratch()
    cdef double* y = scratch.doubles(2 * m)
    cdef double work = 0
    cdef const double* v
    with nogil:
        for i in range(count):
            v = &vectors[i, 0, 0]
            gram_times(m, size, &gram[0, 0], &gram[1, 0], v, v + m, y, y + m)
            squares[i] = resolved(inner(m, y, y + m, v, v + m).hi, own_square(&gram[0, 0], v, m))
            for j in range(size):
                products[i, j] = y[j] * kept[j]
            breathe(&work, 8.0 * m * size)
    return result


def descend(const double[:, ::1] gram, double[:, :, ::1] vectors, const double[:, :] steps,
            const double[:, ::1] gradients):
    """Take a step from each vector, in place. Returns the largest relative gain in v'G v."""
    cdef int64_t i, j
    cdef double gain, most = 0
    for i in range(steps.shape[0]):
        gain = 0
        for j in range(steps.shape[1]):
            add_to(&vectors[i, 0, j], &vectors[i, 1, j], dd(-steps[i, j], 0))
            gain += steps[i, j] * gradients[i, j]
        if gain:
            most = max(most, gain / own_square(&gram[0, 0], &vectors[i, 0, 0], vectors.shape[2]))
    return most


cdef double own_square(const double* gram, const double* v, int64_t m) noexcept nogil:
    """The sum of squares of the column that v is the residual of: the last with a 1."""
    cdef int64_t j = m - 1
    while j and v[j] != 1:
        j -= 1
    return gram[at(m, j, j)]


cdef inline double resolved(double square, double whole) noexcept nogil:
    """A residual sum of squares, or 0 if it is below what double-double resolves."""
    return square if square > 1e-32 * whole else 0


def uncentre(double[:, :, :, ::1] vectors, const double[:, ::1] origin):
    """Turn each group's combinations of [1, columns - origin] into ones of [1, columns]."""
    cdef int64_t g, i, m = vectors.shape[3]
    cdef dd constant
    for g in range(vectors.shape[0]):
        for i in range(vectors.shape[1]):
            constant = constant_of(m, &vectors[g, i, 0, 0], &vectors[g, i, 1, 0], &origin[g, 0])
            vectors[g, i, 0, 0], vectors[g, i, 1, 0] = constant.hi, constant.lo


def coefficients(const double[:, :, ::1] residuals, const double[:, ::1] origin, int64_t size):
    """Those of [1, regressors], from each target's residual as a combination about the origin."""
    cdef int64_t i, j
    result = np.empty((residuals.shape[0], 2, size))
    cdef double[:, :, ::1] out = result
    cdef dd c
    for i in range(residuals.shape[0]):
        c = constant_of(origin.shape[1], &residuals[i, 0, 0], &residuals[i, 1, 0], &origin[0, 0])
        for j in range(size):
            if j:
                c = dd(residuals[i, 0, j], residuals[i, 1, j])
            out[i, 0, j], out[i, 1, j] = 0.0 - c.hi, 0.0 - c.lo  # never -0.0
    return result


cdef dd constant_of(int64_t n, const double* hi, const double* lo,
                    const double* origin) noexcept nogil:
    cdef dd total = dd(hi[0], lo[0])
    cdef int64_t j
    for j in range(1, n):
        total = add(total, times(dd(hi[j], lo[j]), dd(-origin[j], 0)))
    return total


def add_entries(double[:, :, ::1] grams, int64_t m, const int64_t[::1] group,
                const double[:, :, :] parts, int64_t n, const int64_t[:, :] i, const int64_t[:] a,
                const int64_t[:, :] j, const int64_t[:] b, bint same):
    """Add entries (a, b) of packed n × n matrix k to entries (i[k], j[k]) of an m × m one.

    That one is grams[group[k]]. One row of `i` or `j` may serve every k, and -1 means nowhere.
    If the two sides are the `same`, each pair counts once.
    """
    cdef int64_t k, s, t, row, column, source, target
    with nogil:
        for k in range(parts.shape[0]):
            for s in range(a.shape[0]):
                for t in range(b.shape[0]):
                    row, column = i[min(k, i.shape[0] - 1), s], j[min(k, j.shape[0] - 1), t]
                    if min(row, column) < 0 or (same and row > column):
                        continue
                    source = at(n, min(a[s], b[t]), max(a[s], b[t]))
                    target = at(m, min(row, column), max(row, column))
                    add_to(&grams[group[k], 0, target], &grams[group[k], 1, target],
                           dd(parts[k, 0, source], parts[k, 1, source]))


def unpack(const double[::1] packed, int64_t m, int64_t size):
    """The leading square of a packed triangle, with zeros below the diagonal."""
    result = np.zeros((size, size))
    cdef double[:, ::1] out = result
    cdef int64_t i
    for i in range(size):
        memcpy(&out[i, i], &packed[at(m, i, i)], 8 * (size - i))
    return result


def eliminate(const double[:, :, ::1] grams, const double[:, ::1] origin,
              const double[:, ::1] norms, const uint8_t[::1] coarse, int64_t size, bint intercept):
    """Regress each column on the sound ones before it, for a stack of Gram matrices.

    This is Gaussian elimination of [G | I] in column order. Only the first `size` columns may
    serve as regressors, and column 0 only with an `intercept`. For each matrix, returns

    upper      the Cholesky factor, with zero rows for the columns not kept;
    lower      in row j, the combination of columns that is column j's residual;
    whitener   those of the kept columns, scaled to unit norm and laid out as in solve/solution.py;
    residuals  those of the columns past `size`, in double-double;
    squares    each residual's sum of squares;
    kept       whether it exceeds what rounding of the input could explain.
    """
    cdef int64_t count = grams.shape[0], m = origin.shape[1], g, i, j
    result = (np.zeros((count, size, size)), np.zeros((count, size, size)),
              np.zeros((count, size, size + 1)), np.zeros((count, m - size, 2, m)),
              np.empty((count, m)), np.zeros((count, size), bool))
    cdef double[:, :, ::1] upper = result[0], lower = result[1], whitener = result[2]
    cdef double[:, :, :, ::1] residuals = result[3]
    cdef double[:, ::1] squares = result[4]
    cdef uint8_t[:, ::1] kept = result[5]
    cdef Elimination e = Elimination(m, size, intercept)
    cdef double* row
    cdef double root, scale
    e.coarse = &coarse[0]
    with nogil:
        for g in range(count):
            e.run(&grams[g, 0, 0], &grams[g, 1, 0], &norms[g, 0], &kept[g, 0])
            for j in range(m):
                row = e.row(j)
                squares[g, j], root = resolved(row[j], grams[g, 0, at(m, j, j)]), sqrt(row[j])
                row[j], row[m + j] = 1, 0
                if j >= size:
                    memcpy(&residuals[g, j - size, 0, 0], row, 8 * (j + 1))
                    memcpy(&residuals[g, j - size, 1, 0], row + m, 8 * (j + 1))
                    continue
                memcpy(&lower[g, j, 0], row, 8 * (j + 1))
                if kept[g, j]:
                    upper[g, j, j], scale = root, 1 / root
                    for i in range(j + 1, size):
                        upper[g, j, i] = row[i] * scale
                    whitener[g, j, 0] = constant_of(j + 1, row, row + m, &origin[g, 0]).hi * scale
                    for i in range(j + 1):
                        whitener[g, j, i + 1] = row[i] * scale
    return result


cdef class Elimination(Scratch):
    """Row j of the table holds its combination left of the diagonal, and the rest of G right."""

    cdef int64_t m, size
    cdef bint intercept
    cdef const uint8_t* coarse
    cdef double* table
    cdef dd* inverse
    cdef double rounding, work

    def __cinit__(self, int64_t m, int64_t size, bint intercept):
        self.m, self.size, self.intercept, self.rounding = m, size, intercept, ROUNDING
        self.table, self.inverse = self.doubles(2 * m * m), <dd*>self.doubles(2 * m)

    cdef inline double* row(self, int64_t j) noexcept nogil:
        return self.table + 2 * self.m * j

    cdef int run(self, const double* hi, const double* lo, const double* norms,
                 uint8_t* kept) except -1 nogil:
        cdef int64_t m = self.m, start = 0, stop, i, j
        while start < m:
            stop = min(start + <int>PANEL, m)
            for j in range(start, stop):
                memset(self.row(j), 0, 16 * m)
                memcpy(self.row(j) + j, hi + at(m, j, j), 8 * (m - j))
                memcpy(self.row(j) + m + j, lo + at(m, j, j), 8 * (m - j))
            for i in range(min(stop, self.size)):
                if i >= start:
                    kept[i] = (i or self.intercept) and self.is_sound(i, hi, lo, norms)
                    if kept[i]:
                        self.inverse[i] = divide(dd(-1, 0), dd(self.row(i)[i], self.row(i)[m + i]))
                if kept[i]:
                    for j in range(max(start, i + 1), stop):
                        self.sweep(i, j)
            breathe(&self.work, 8.0 * (stop - start) * stop * m)
            start = stop
        return 0

    cdef inline void sweep(self, int64_t i, int64_t j) noexcept nogil:
        cdef int64_t m = self.m
        cdef const double* pivot = self.row(i)
        cdef double* row = self.row(j)
        cdef dd c = times(dd(pivot[j], pivot[m + j]), self.inverse[i])
        tiles.axpy(i, c.hi, c.lo, pivot, pivot + m, row, row + m)
        tiles.axpy(m - j, c.hi, c.lo, pivot + j, pivot + m + j, row + j, row + m + j)
        row[i], row[m + i] = c.hi, c.lo

    cdef bint is_sound(self, int64_t j, const double* hi, const double* lo,
                       const double* norms) noexcept nogil:
        cdef const double* row = self.row(j)
        cdef double noise = 0, coarse_noise = 0, part
        cdef int64_t k
        cdef dd total, spread
        for k in range(1, j + 1):
            part = norms[k] * (fabs(row[k]) if k < j else 1)
            noise += self.rounding * part
            coarse_noise += 2 * FLT_EPSILON * part * self.coarse[k]
        # float32 rounding counts only where other regressors explain nearly all of the column.
        # One that merely has a large offset is sound.
        if coarse_noise:
            k, total = at(self.m, j, j), dd(hi[j], lo[j])
            spread = add(dd(hi[k], lo[k]), times(total, divide(total, dd(-hi[0], -lo[0]))))
            noise += coarse_noise if row[j] < 1e-3 * spread.hi else 0
        return row[j] > 0 and sqrt(row[j]) > noise
