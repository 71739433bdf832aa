"""Replacing a few weak columns by their residuals on the others, so that float64 is enough.

Any coefficients will do, since the same ones are added back to the Gram matrix, exactly.

A residual that is not very small is found in float64, from the shifted columns. That rounds each
row by a few eps of the sum's terms, which `holds` keeps within what the check allows the products.
"""

from libc.math cimport fabs, sqrt

from fastols.kernel.dd cimport add, add_to, at, dd, times
from fastols.kernel.isa cimport tiles
from fastols.kernel.linalg cimport gram_times

cdef double WEAK = 0.02  # a column is deflated if the others explain all but this share of it
cdef double MILD = 4e-4  # the least norm of a residual in float64, beside the sum of its terms'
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
        self.count, self.mild = count, True
        for k in range(count):
            self.mild = self.mild and self.is_mild(block, k, self.predict(block, k) / 10)
        for k in range(0 if self.mild else count):
            self.unshift(block, k)
        return True

    cdef bint describe(self, Block block, Check check, int64_t k) noexcept nogil:
        """Regress weak column k on the others, and write its residual in terms of them."""
        cdef int64_t j, m = self.m, column = self.columns[k]
        cdef double* c = self.coefficients + k * m
        cdef double* residual = self.residuals + 2 * k * m
        self.squares[k] = block.hi[at(m, column, column)]
        if column == 0 or self.squares[k] < 1e-200:
            return False
        check.regress(column, c)
        for j in range(m):
            residual[j], residual[m + j] = (j == column) - c[j], 0
        return True

    cdef double predict(self, Block block, int64_t k) noexcept nogil:
        """Residual k's sum of squares, from a Gram matrix that is not yet deflated."""
        cdef int64_t j, m = self.m
        cdef const double* residual = self.residuals + 2 * k * m
        cdef double square = 0
        gram_times(m, 0, block.hi, block.lo, residual, self.zeros, self.product, self.product + m)
        for j in range(m):
            square += residual[j] * self.product[j]
        return square

    cdef bint is_mild(self, Block block, int64_t k, double square) noexcept nogil:
        cdef int64_t j, m = self.m
        cdef double terms = 0
        for j in range(self.columns[k]):
            terms += fabs(self.coefficients[k * m + j]) * sqrt(block.hi[at(m, j, j)])
        return square > (MILD * terms) ** 2

    cdef bint holds(self, Block block) noexcept nogil:
        """Whether the residuals came out large enough for the way in which they were found."""
        cdef int64_t k
        for k in range(self.count if self.mild else 0):
            if not self.is_mild(block, k, block.hi[at(self.m, self.columns[k], self.columns[k])]):
                return False
        return True

    cdef void unshift(self, Block block, int64_t k) noexcept nogil:
        """Write residual k in raw columns, since the shift rounds by as much as it may be."""
        cdef int64_t j, m = self.m
        cdef double* residual = self.residuals + 2 * k * m
        cdef dd offset = dd(residual[0], 0)
        for j in range(1, self.columns[k] + 1):
            offset = add(offset, times(dd(-residual[j], 0), dd(block.shift[j], 0)))
        residual[0], residual[m] = offset.hi, offset.lo

    cdef void subtract(self, Block block, int64_t n) noexcept nogil:
        """Put mild residuals in place of the weak columns of a shifted block."""
        cdef int64_t j, k
        for k in range(self.count):
            j = self.columns[k]
            tiles.combine(block.block, block.pitch, n, j + 1, self.residuals + 2 * k * self.m, NULL,
                          NULL, block.block + j * block.pitch)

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
