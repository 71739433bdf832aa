"""The passes over sparse rows: their moments, sums and combinations, with error-free products.

Each takes a `batch.Sparse` and the dense columns that follow it, one in each row of `dense`.
Those and the weights have an entry for each row that `index` lists, or for all if it is None.
"""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport fabs, log
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

import numpy as np

from fastols.kernel.dd cimport add, add_to, at, dd, halves, times, triangle, two_sum
from fastols.kernel.scratch cimport Scratch, breathe

cdef double TINY = 1e-290, HUGE = 1e290  # as in _core.pyx


def within(const int32_t[::1] indices, uint32_t width):
    """Whether every index is that of a column. The other passes take this on trust."""
    cdef int64_t k
    cdef int32_t outside = 0
    with nogil:
        for k in range(indices.shape[0]):
            outside |= <uint32_t>indices[k] >= width
    return not outside


def ordered(const int32_t[::1] indices, const int64_t[::1] starts):
    """Whether each row's columns rise strictly."""
    cdef int64_t i, k, falls = 0
    with nogil:
        for k in range(1, indices.shape[0]):
            falls += indices[k] <= indices[k - 1]
        for i in range(1, starts.shape[0] - 1):
            if 0 < starts[i] < starts[i + 1]:
                falls -= indices[starts[i]] <= indices[starts[i] - 1]
    return not falls


@cython.final
cdef class Walk(Scratch):
    """Rows of [1, sparse, dense], one at a time, as lists of columns and values."""

    cdef const double[::1] data, weights
    cdef const int32_t[::1] indices
    cdef const int64_t[::1] starts, index
    cdef const double[:, ::1] dense
    cdef int64_t m, width, count
    cdef bint indexed, weighted
    cdef int64_t* column
    cdef double* value
    cdef double work

    def __cinit__(self, block, dense, weights, index):
        self.data, self.indices, self.starts = block.data, block.indices, block.starts
        self.dense, self.weights, self.index = dense, weights, index
        self.indexed, self.weighted = index is not None, weights is not None
        self.width, self.m, self.count = block.width, 1 + block.width + len(dense), dense.shape[1]
        longest = 1 + np.diff(block.starts).max(initial=0) + len(dense)
        self.column, self.value = <int64_t*>self.doubles(longest), self.doubles(longest)

    cdef inline int64_t load(self, int64_t i) noexcept nogil:
        """Returns the number of entries."""
        cdef int64_t row = self.index[i] if self.indexed else i, k, n = 1
        self.column[0], self.value[0] = 0, 1
        for k in range(self.starts[row], self.starts[row + 1]):
            self.column[n], self.value[n] = 1 + self.indices[k], self.data[k]
            n += 1
        for k in range(self.dense.shape[0]):
            self.column[n], self.value[n] = 1 + self.width + k, self.dense[k, i]
            n += 1
        return n

    cdef inline double weight(self, int64_t i) noexcept nogil:
        return self.weights[i] if self.weighted else 1


def gram(block, dense, weights, index, const int64_t[::1] bounds, double[:, ::1] tally,
         double[:, ::1] origin, double[:, :, ::1] sums):
    """As `_core.gram`, for rows whose columns are `ordered`."""
    cdef Gram run = Gram(Walk(block, dense, weights, index))
    cdef int64_t k
    cdef bint clean = True
    with nogil:
        for k in range(origin.shape[0]):
            if clean and bounds[k] < bounds[k + 1]:
                run.shift, run.hi, run.lo = &origin[k, 0], &sums[k, 0, 0], &sums[k, 1, 0]
                run.choose_shift(bounds[k], bounds[k + 1])
                clean = run.reduce(bounds[k], bounds[k + 1])
                tally[k, 0], tally[k, 1] = bounds[k + 1] - bounds[k], run.log_weight.hi
    return clean


@cython.final
cdef class Gram(Scratch):
    cdef Walk walk
    cdef int64_t m
    cdef double* shift
    cdef double* hi
    cdef double* lo
    cdef dd log_weight
    cdef dd* cells  # recent sums, with both words of each on one cache line
    cdef dd* split
    cdef int64_t* steady
    cdef char* varies

    def __cinit__(self, Walk walk):
        self.walk, self.m = walk, walk.m
        self.cells = <dd*>self.doubles(2 * triangle(self.m))
        self.split = <dd*>self.doubles(2 * self.m)
        self.steady, self.varies = <int64_t*>self.doubles(self.m), <char*>self.doubles(self.m)

    cdef void choose_shift(self, int64_t start, int64_t stop) noexcept nogil:
        """Shift a column by its first value if every row's is near enough to subtract exactly."""
        cdef int64_t* column = self.walk.column
        cdef double* value = self.walk.value
        cdef int64_t i, j, k, a, n, kept, count = self.walk.load(start) - 1
        for k in range(count):
            self.steady[k], self.shift[column[k + 1]] = column[k + 1], value[k + 1]
        for i in range(start + 1, stop):
            if not count:
                break
            n, a, kept = self.walk.load(i), 0, 0
            for k in range(count):
                j = self.steady[k]
                while a < n - 1 and column[a] < j:
                    a += 1
                if column[a] == j and fabs(value[a] - self.shift[j]) < fabs(self.shift[j]) / 2:
                    self.steady[kept] = j
                    kept += 1
                else:
                    self.shift[j] = 0
            count = kept

    cdef int reduce(self, int64_t start, int64_t stop) except -1 nogil:
        """Returns whether the rows were clean."""
        cdef int64_t i, j, n, m = self.m, pending = 0
        cdef double weight
        cdef double* square
        self.log_weight = dd(0, 0)
        memset(self.varies, 0, m)
        for i in range(start, stop):
            n, weight = self.walk.load(i), self.walk.weight(i)
            if not weight >= DBL_MIN:
                return False
            if weight != 1:
                self.log_weight = add(self.log_weight, dd(log(weight), 0))
            self.add_row(n, weight)
            breathe(&self.walk.work, 16.0 * n * n)
            # Even double-double drifts over a long sum of like terms, enough to hide a lost rank.
            pending += n * n
            if pending > 16 * m * m + 65536:
                self.fold()
                pending = 0
        self.fold()
        for j in range(m):
            square = self.hi + at(m, j, j)
            if not square[0] + self.hi[0] * self.shift[j] * self.shift[j] < HUGE:
                return False
            if self.varies[j] and square[0] < TINY:
                square[0] = TINY
        return True

    cdef inline void add_row(self, int64_t n, double weight) noexcept nogil:
        cdef const int64_t* column = self.walk.column
        cdef double* value = self.walk.value
        cdef dd* split = self.split
        cdef dd* row
        cdef dd left, x, y, total
        cdef double product, error
        cdef int64_t a, b
        for a in range(n):
            value[a] -= self.shift[column[a]]
            self.varies[column[a]] |= value[a] != 0
            split[a] = halves(value[a])
        for a in range(n):
            left = dd(value[a], 0) if weight == 1 else times(dd(value[a], 0), dd(weight, 0))
            x, row = halves(left.hi), self.cells + at(self.m, column[a], 0)
            for b in range(a, n):
                y, product = split[b], left.hi * value[b]
                error = ((x.hi * y.hi - product) + x.hi * y.lo + x.lo * y.hi) + x.lo * y.lo
                total = two_sum(row[column[b]].hi, product)
                error = (error + left.lo * value[b] + total.lo) + row[column[b]].lo
                product = total.hi + error
                row[column[b]] = dd(product, error - (product - total.hi))

    cdef void fold(self) noexcept nogil:
        cdef int64_t k
        for k in range(triangle(self.m)):
            add_to(self.hi + k, self.lo + k, self.cells[k])
            self.cells[k] = dd(0, 0)


def add_rows(block, dense, weights, index, const int32_t[::1] key, double[:, ::1] tally,
             double[:, :, ::1] sums):
    """As `rowwise.add_rows`."""
    cdef Walk walk = Walk(block, dense, weights, index)
    cdef int64_t i, j, a
    with nogil:
        for i in range(walk.count):
            tally[key[i], 0] += 1
            for a in range(walk.load(i)):
                j = walk.column[a]
                add_to(&sums[key[i], 0, j], &sums[key[i], 1, j],
                       times(dd(walk.value[a], 0), dd(walk.weight(i), 0)))


def combine(block, dense, const double[:, :, :, ::1] vectors, const int32_t[::1] group):
    """As `rowwise.combine`, where row i uses vectors[group[i]], or the first if that is None."""
    cdef Walk walk = Walk(block, dense, None, None)
    result = np.empty((vectors.shape[1], walk.count))
    cdef double[:, ::1] out = result
    cdef int64_t i, j, k, a, t, n
    cdef bint grouped = group is not None
    cdef dd total
    if vectors.shape[3] != walk.m:
        raise ValueError("the vectors do not match the columns")
    with nogil:
        for i in range(walk.count):
            n, k = walk.load(i), group[i] if grouped else 0
            for t in range(vectors.shape[1]):
                total = dd(0, 0)
                for a in range(n):
                    j = walk.column[a]
                    total = add(total, times(dd(vectors[k, t, 0, j], vectors[k, t, 1, j]),
                                             dd(walk.value[a], 0)))
                out[t, i] = total.hi
    return result
