"""The test that decides whether float64 sums were good enough for a span.

Rounding perturbs a Gram matrix G by a few eps times its diagonal D. If G - margin * D still has a
Cholesky factor, that is a few eps / margin relative to G in every direction, and it stays so in
any sum of such matrices.

The factorisation is left-looking, on the same tile as the pass. LAPACK would wake the BLAS
threads, which then spin on the cores that the pass is using.
"""

from libc.math cimport sqrt
from libc.string cimport memset

from fastols.kernel.dd cimport at
from fastols.kernel.isa cimport round_up, tile_cells, tiles
from fastols.kernel.pack cimport fetch
from fastols.kernel.scratch cimport breathe

cdef enum:
    STRIP_TILES = 4  # the tiles that share one read of the factor's earlier columns


cdef class Check(Scratch):
    def __cinit__(self, int64_t m):
        self.m, self.pitch = m, round_up(m, 16) + 8
        self.upper = self.doubles(m * self.pitch)
        self.inverse = self.doubles(m)
        self.tile = self.doubles(2 * tile_cells(tiles.fast_side))

    cdef int64_t factor(self, const double* gram, const char* skip, double margin, double floor,
                        int64_t first, int64_t* weak, int64_t most) except -1 nogil:
        """Factor G - margin * D without the columns to `skip`, and count the weak columns.

        A weak one has a pivot of at most floor * D. It is listed and left out. The count stops
        at most + 1. The columns before `first` are as the last factorisation left them.
        """
        cdef int64_t m = self.m, side = tiles.fast_side, strip = STRIP_TILES * side
        cdef int64_t start = first // side * side, stop, i0, j0, i, j, k, width, found = 0
        cdef double rest, diagonal
        cdef double* left
        cdef double* right
        cdef const char* ahead[2]
        while start < m:
            stop = min(start + strip, m)
            memset(self.upper + start * self.pitch, 0, (stop - start) * self.pitch * 8)
            i0 = 0
            while i0 < stop:
                j0 = max(start, i0)
                for i in range(i0 + side, min(i0 + 2 * side, start)):
                    fetch(<char*>(gram + at(m, i, start)), strip + 8)
                while j0 < stop:
                    width = min(side, m - j0)
                    for k in range(2):  # the strip's tiles share out the next columns to fetch
                        i = min(i0 + side + (2 * (j0 - start) // side + k) % side, m - 1)
                        ahead[k] = <char*>(self.upper + i * self.pitch)
                    memset(self.tile, 0, 16 * tile_cells(side))
                    tiles.dot(self.upper + i0 * self.pitch, self.upper + j0 * self.pitch,
                              self.pitch, i0, width, i0 == j0, ahead, self.tile)
                    for i in range(i0, min(i0 + side, m)):
                        left = self.upper + i * self.pitch
                        for j in range(max(i, j0), j0 + width):
                            right = self.upper + j * self.pitch
                            rest = gram[at(m, i, j)] - self.tile[(i - i0) * side + j - j0]
                            for k in range(i0, i):
                                rest -= left[k] * right[k]
                            if i < j:
                                right[i] = rest * self.inverse[i]
                                continue
                            self.inverse[i], diagonal = 0, gram[at(m, i, i)]
                            if skip[i]:
                                continue
                            if rest > (margin + floor) * diagonal and diagonal > 1e-280:
                                self.inverse[i] = 1 / sqrt(rest - margin * diagonal)
                            elif found == most:
                                self.reached = i
                                return found + 1
                            else:
                                weak[found] = i
                                found += 1
                    j0 += side
                i0 += side
            breathe(&self.work, strip * start * start / 2.0)
            start = stop
        return found

    cdef void regress(self, int64_t column, double* c) noexcept nogil:
        """The coefficients of a weak column on the sound ones before it, from the last factor."""
        cdef int64_t i, k
        for i in range(self.m):
            c[i] = self.upper[column * self.pitch + i] if i < column else 0
        for i in reversed(range(column)):
            c[i] *= self.inverse[i]
            for k in range(i):
                c[k] -= c[i] * self.upper[i * self.pitch + k]
