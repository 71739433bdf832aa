from libc.stdint cimport int64_t

from fastols.kernel.block cimport Block
from fastols.kernel.check cimport Check
from fastols.kernel.scratch cimport Scratch


cdef class Deflation(Scratch):
    cdef int64_t m, count, most
    cdef int64_t* columns
    # For each of those: m coefficients, its residual in 2m, and the prefix's sum of squares
    cdef double* coefficients
    cdef double* residuals
    cdef double* squares
    cdef double* product
    cdef double* zeros

    cdef int choose(self, Block block, Check check, double margin, int64_t first) except -1 nogil
    cdef bint describe(self, Block block, Check check, int64_t k) noexcept nogil
    cdef void apply(self, Block block, int64_t n, const double* roots) noexcept nogil
    cdef void excuse(self, Block block, char* unchecked) noexcept nogil
    cdef void undo(self, Block block) noexcept nogil
