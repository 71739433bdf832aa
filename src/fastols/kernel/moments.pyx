"""Moving moments to another origin, and merging them. state/table.py gives their layout."""

cimport cython
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

import numpy as np

from fastols.kernel.dd cimport add, add_to, at, dd, times, two_sum
from fastols.kernel.isa cimport prefetch, tiles
from fastols.kernel.scratch cimport breathe


@cython.final
cdef class Mover(Scratch):
    def __cinit__(self, int64_t m, int64_t size):
        self.m, self.size = m, size
        self.step, self.first = self.doubles(2 * m), self.doubles(2 * m)
        self.target = self.doubles(m)

    cdef void move(self, double* sums, const double* source, const double* origin,
                   const double* target) noexcept nogil:
        """Add to `sums` what the moments `source` gain as their origin moves to `target`.

        With d = origin - target, and s and s' the plain sums before and after,
        G[i, j] gains d[i] s[j] + s'[i] d[j].
        """
        cdef int64_t m = self.m, i, cell
        cdef double* d = self.step
        cdef double* s = self.first
        cdef double* lo = sums + self.size
        cdef dd after
        for i in range(m):
            after = two_sum(origin[i], -target[i])
            d[i], d[m + i], s[i], s[m + i] = after.hi, after.lo, source[i], source[self.size + i]
        for i in range(m if self.size > m else 1):
            cell, after = at(m, i, i), dd(s[i], s[m + i])
            if d[i]:
                tiles.axpy(m - i, d[i], d[m + i], s + i, s + m + i, sums + cell, lo + cell)
                after = add(after, times(dd(s[0], s[m]), dd(d[i], d[m + i])))
            tiles.axpy(m - i, after.hi, after.lo, d + i, d + m + i, sums + cell, lo + cell)

    cdef void settle(self, double* sums, double* origin) noexcept nogil:
        """Move moments to the origin in `self.target`."""
        self.move(sums, sums, origin, self.target)
        memcpy(origin, self.target, 8 * self.m)

    cdef void centre(self, double* sums, double* origin) noexcept nogil:
        cdef int64_t j
        for j in range(1, self.m):
            self.target[j] = origin[j] + sums[j] / sums[0]
        self.settle(sums, origin)

    cdef void merge(self, double* origin, double* sums, const double* other_origin,
                    const double* other) noexcept nogil:
        """Add two Gram matrices about their joint mean."""
        cdef int64_t j
        cdef double base, weight = sums[0] + other[0]
        for j in range(1, self.m):
            base = origin[j] if sums[0] >= other[0] else other_origin[j]
            self.target[j] = base + (sums[j] + other[j] + sums[0] * (origin[j] - base)
                                     + other[0] * (other_origin[j] - base)) / weight
        self.move(sums, sums, origin, self.target)
        self.add(sums, other)
        self.move(sums, other, other_origin, self.target)
        memcpy(origin, self.target, 8 * self.m)

    cdef void add(self, double* sums, const double* other) noexcept nogil:
        cdef int64_t j, size = self.size
        if size > 8:
            tiles.axpy(size, 1, 0, other, other + size, sums, sums + size)
            return
        for j in range(size):  # a vector would wait for the store to the key before
            add_to(sums + j, sums + size + j, dd(other[j], other[size + j]))


def move(double[:, ::1] origin, double[:, :, ::1] sums, const double[:, :] target):
    """Move each key's moments from `origin` to `target`, in place.

    An origin of width 0 stands for zeros.
    """
    cdef Mover mover = Mover(target.shape[1], sums.shape[2])
    cdef double* zeros = mover.doubles(mover.m)
    cdef int64_t j, k
    with nogil:
        for k in range(sums.shape[0]):
            for j in range(mover.m):
                zeros[j], mover.target[j] = 0, target[k, j]
            mover.settle(&sums[k, 0, 0], &origin[k, 0] if origin.shape[1] else zeros)


def shift_sums(double[:, :, ::1] sums, const double[:, ::1] shift):
    """Turn each key's plain sums into those of its rows less `shift`, whose first column is 0.

    One row of `shift` may serve every key.
    """
    cdef int64_t i, k, line, count = sums.shape[0]
    with nogil:
        for i in range((count + 63) & ~63):
            k = i & ~63 | 9 * i & 63  # out of order, or each would wait for its neighbour's store
            for line in range(min(sums.shape[2] // 4 + 1, 8)):
                prefetch(&sums[0, 0, 0] + 2 * sums.shape[2] * (i + 64) + 8 * line)
            prefetch(&shift[(i + 64) * (shift.shape[0] > 1), 0])
            if k < count:
                tiles.axpy(sums.shape[2], -sums[k, 0, 0], -sums[k, 1, 0],
                           &shift[k if shift.shape[0] > 1 else 0, 0], NULL, &sums[k, 0, 0],
                           &sums[k, 1, 0])


def add_product(double[:, :, ::1] out, const double[:, ::1] a, const double[:, :, ::1] b):
    """out += a' b, where a alone is float64."""
    cdef int64_t i, start = 0, m = out.shape[2], width = a.shape[1]
    cdef double work = 0
    with nogil:
        while start < a.shape[0]:
            for i in range(width):
                tiles.axpy_rows(m, min(32, a.shape[0] - start), &a[start, i], width,
                                &b[start, 0, 0], &out[i, 0, 0])
            breathe(&work, 256.0 * m * width)
            start += 32


def centre(double[:, ::1] origin, double[:, :, ::1] sums):
    """Move each Gram matrix to its mean, in place.

    Returns each column's sum of squares about its mean, its norm about zero, and for each matrix
    the number of a column too small for double-double, or 0.
    """
    cdef int64_t k, j, m = origin.shape[1]
    cdef Mover mover = Mover(m, sums.shape[2])
    result = np.empty((len(origin), m)), np.empty((len(origin), m)), np.zeros(len(origin), np.int64)
    cdef double[:, ::1] squares = result[0], norms = result[1]
    cdef int64_t[::1] tiny = result[2]
    cdef double* gram
    cdef double offset, square
    with nogil:
        for k in range(origin.shape[0]):
            gram = &sums[k, 0, 0]
            mover.centre(gram, &origin[k, 0])
            for j in range(m):
                offset = gram[j] / gram[0]
                square = max(gram[at(m, j, j)] - offset * gram[j], 0.0)
                offset += origin[k, j]
                squares[k, j], norms[k, j] = square, sqrt(square + gram[0] * offset * offset)
                if j and square < 1e-283 and (square or 0 < fabs(offset) < 1e-140):
                    tiny[k] = j
    return result


def add_cells(double[:, :, ::1] sums, const int64_t[:] key, const int64_t[:] cell,
              const double[:, :] values):
    """sums[key[i], :, cell[i]] += values[i], in double-double."""
    cdef int64_t i
    with nogil:
        for i in range(key.shape[0]):
            add_to(&sums[key[i], 0, cell[i]], &sums[key[i], 1, cell[i]],
                   dd(values[i, 0], values[i, 1]))


@cython.final
cdef class Addition:
    """The adding of one table to another, with all that can fail done beforehand."""

    cdef double[:, ::1] tally, origin
    cdef double[:, :, ::1] sums
    cdef const double[:, ::1] other_tally, other_origin
    cdef const double[:, :, ::1] other_sums
    cdef const int32_t[::1] slots
    cdef Mover mover

    def __cinit__(self, table, other, slots):
        """Row i of `other` goes to row slots[i] of `table`, or nowhere if that is negative."""
        self.tally, self.origin, self.sums = table.tally, table.origin, table.sums
        self.other_tally, self.other_origin, self.other_sums = other.tally, other.origin, other.sums
        self.slots, self.mover = slots, Mover(self.origin.shape[1], self.sums.shape[2])

    cdef void run(self) noexcept nogil:
        cdef int64_t i, k
        for i in range(self.slots.shape[0]):
            k = self.slots[i]
            if k < 0 or not self.other_tally[i, 0]:
                continue
            if not self.mover.m:
                self.mover.add(&self.sums[k, 0, 0], &self.other_sums[i, 0, 0])
            elif self.tally[k, 0]:
                self.mover.merge(&self.origin[k, 0], &self.sums[k, 0, 0], &self.other_origin[i, 0],
                                 &self.other_sums[i, 0, 0])
            else:
                memcpy(&self.origin[k, 0], &self.other_origin[i, 0], 8 * self.mover.m)
                memcpy(&self.sums[k, 0, 0], &self.other_sums[i, 0, 0], 16 * self.mover.size)
            self.tally[k, 0] += self.other_tally[i, 0]
            self.tally[k, 1] += self.other_tally[i, 1]


def commit(list additions, owner=None, dict attributes=None):
    """Run the additions and set the owner's attributes as one step.

    No bytecode runs in between, so Ctrl-C arrives before it or after it.
    """
    cdef Addition addition
    for addition in additions:
        with nogil:
            addition.run()
    if attributes:
        vars(owner).update(attributes)
