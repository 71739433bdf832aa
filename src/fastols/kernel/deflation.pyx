"""Replacing a few weak columns by their residuals on the others, so that float64 is enough.

Any coefficients will do, since the same ones are added back to the Gram matrix, exactly.
"""

from fastols.kernel.dd cimport add, add_to, at, dd, times
from fastols.kernel.isa cimport tiles
from fastols.kernel.linalg cimport gram_times

cdef double WEAK = 0.02  # a column is deflated if the others explain all but this share of it
cdef double NEGLIGIBLE = 1e-17  # of a column's square: rounding so small a part is below 1e-32


cdef class Deflation(Scratch):
    def __cinit__(self, int64_t m):
        self.m, self.most = m, m // 10  # one costs about as much as making ten columns exact
        self.columns, self.squares = <int64_t*>self.doubles(self.most), self.doubles(self.most)
        self.coefficients = self.doubles(self.most * m)
        self.residuals = self.doubles(2 * self.most * m)
        self.product, self.zeros = self.doubles(2 * m), self.doubles(m)

    cdef int choose(self, Block block, Check check, double margin, int64_t first) except -1 nogil:
        """Find the weak columns from `first` on. Returns whether there are some, and few enough."""
        cdef int64_t k, count = check.factor(block.hi, block.constant, margin, WEAK, first,
                                             self.columns, self.most)
        if not 0 < count <= self.most:
            return False
        for k in range(count):
            if not self.describe(block, check, k):
                return False
        self.count = count
        return True

    cdef bint describe(self, Block block, Check check, int64_t k) noexcept nogil:
        """Regress weak column k on the others, and write its residual in terms of raw columns.

        Shifted ones would not do, because the shift rounds by as much as a residual may be.
        """
        cdef int64_t j, m = self.m, column = self.columns[k]
        cdef double* c = self.coefficients + k * m
        cdef double* residual = self.residuals + 2 * k * m
        self.squares[k] = block.hi[at(m, column, column)]
        if column == 0 or self.squares[k] < 1e-200:
            return False
        check.regress(column, c)
        cdef dd offset = add(dd(-block.shift[column], 0), dd(-c[0], 0))
        for j in range(1, column):
            residual[j], offset = -c[j], add(offset, times(dd(c[j], 0), dd(block.shift[j], 0)))
        residual[0], residual[m], residual[column] = offset.hi, offset.lo, 1
        return True

    cdef void apply(self, Block block, int64_t n, const double* roots) noexcept nogil:
        """Turn a raw block into a shifted one, with residuals in place of the weak columns."""
        cdef int64_t j, k
        cdef const double* residual
        cdef double* x
        cdef bint weak
        for j in range(self.m):
            block.ahead[j] = <char*>(block.block + j * block.pitch + tiles.lanes)
        for k in range(self.count):
            j, residual = self.columns[k], self.residuals + 2 * k * self.m
            tiles.combine(block.block, block.pitch, n, j + 1, residual, residual + self.m,
                          block.ahead, block.block + j * block.pitch)
        k = 0
        for j in range(self.m):
            x, weak = block.block + j * block.pitch, k < self.count and self.columns[k] == j
            tiles.copy(x, False, n, 0 if weak else block.shift[j], roots, x)
            k += weak

    cdef void excuse(self, Block block, char* unchecked) noexcept nogil:
        """Spare the check those residuals that are too small to matter."""
        cdef int64_t j, k
        for k in range(self.count):
            j = self.columns[k]
            unchecked[j] |= block.hi[at(self.m, j, j)] <= NEGLIGIBLE * self.squares[k]

    cdef void undo(self, Block block) noexcept nogil:
        """Add each weak column's fitted part back to its row and column of the Gram matrix."""
        cdef int64_t i, j, k, m = self.m, cell
        cdef double* v = self.product
        cdef const double* c
        cdef dd square
        for i in range(self.count):
            k, c = self.columns[i], self.coefficients + i * m
            gram_times(m, m, block.hi, block.lo, c, self.zeros, v, v + m)
            square = dd(v[k], v[m + k])
            for j in range(m):
                cell = at(m, min(j, k), max(j, k))
                add_to(block.hi + cell, block.lo + cell, dd(v[j], v[m + j]))
                square = add(square, times(dd(c[j], 0), dd(v[j], v[m + j])))
            add_to(block.hi + at(m, k, k), block.lo + at(m, k, k), square)
        self.count = 0
