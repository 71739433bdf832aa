"""The test that decides whether float64 sums were good enough for a span.

Rounding perturbs a Gram matrix G by a few eps times its diagonal D. If G - margin * D still has a
Cholesky factor, that is a few eps / margin relative to G in every direction, and it stays so in
any sum of such matrices. No fit combines two targets, so each is judged with the regressors alone.

The factorisation is left-looking, on the same tile as the pass. LAPACK would wake the BLAS
threads, which then spin on the cores that the pass is using.
"""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memset

from fastols.kernel.dd cimport at
from fastols.kernel.isa cimport round_up, tile_cells, tiles
from fastols.kernel.pack cimport fetch
from fastols.kernel.scratch cimport breathe

cdef enum:
    # The factor is stored in bands of rows, each laid out like a block of the pass. Both numbers
    # are whole tiles and whole vectors.
    BAND = 360
    STRIP = 120  # columns, which stay in the level 2 cache while the earlier ones go by


@cython.final
cdef class Check(Scratch):
    def __cinit__(self, int64_t m, int64_t regressors):
        cdef int64_t side = tiles.fast_side
        self.regressors = regressors
        self.m, self.pitch = m, round_up(min(m, <int>BAND), 16) + 8
        self.upper = self.doubles((m // <int>BAND + 1) * m * self.pitch)
        self.inverse, self.rest = self.doubles(m), self.doubles(STRIP)
        self.across = (min(m, <int>STRIP) + side - 1) // side
        self.sums = self.doubles((m // side + 1) * self.across * 2 * tile_cells(side))

    cdef inline double* entry(self, int64_t i, int64_t j) noexcept nogil:
        return self.upper + (i // <int>BAND * self.m + j) * self.pitch + i % <int>BAND

    cdef inline double* tile(self, int64_t i, int64_t j) noexcept nogil:
        cdef int side = tiles.fast_side
        return self.sums + 2 * tile_cells(side) * (i // side * self.across + j // side)

    cdef int64_t factor(self, const double* gram, const char* skip, double margin, double floor,
                        int64_t first, int64_t* weak, int64_t most) except -1 nogil:
        """Factor G - margin * D without the columns to `skip`, and count the weak columns.

        A weak one has a pivot of at most floor * D. It is listed and left out. The count stops
        at most + 1. The columns before `first` are as the last factorisation left them.
        """
        cdef int64_t m = self.m, side = tiles.fast_side
        cdef int64_t start = first // side * side, stop, band, i, j, found = 0
        cdef double rest, diagonal
        cdef double* row
        while start < m:
            stop = min(start + <int>STRIP, m)
            band = 0
            while band < stop:
                memset(self.entry(band, start), 0, 8 * (stop - start) * self.pitch)
                for i in range(band, min(band + <int>BAND, stop)):
                    if i % side == 0:
                        self.multiply(band, i, start, stop)
                    if i + side < start:
                        fetch(<char*>(gram + at(m, i + side, start)), stop - start)
                    self.reduce_row(gram + at(m, i, 0), i, start, stop)
                    if i >= start:
                        rest, diagonal = self.rest[i - start], gram[at(m, i, i)]
                        self.inverse[i] = 0
                        if skip[i]:
                            continue
                        if rest > (margin + floor) * diagonal and diagonal > 1e-280:
                            if i < self.regressors:  # a target explains no later one
                                self.inverse[i] = 1 / sqrt(rest - margin * diagonal)
                        elif found == most:
                            self.reached = i
                            return found + 1
                        else:
                            weak[found] = i
                            found += 1
                    row = self.entry(i, 0)
                    for j in range(max(i + 1, start), stop):
                        row[j * self.pitch] = self.rest[j - start] * self.inverse[i]
                for i in range(band // side + <int>BAND // side, (stop + side - 1) // side):
                    self.multiply(band, i * side, start, stop)
                breathe(&self.work, <double>BAND * (stop - start) * (stop - band))
                band += <int>BAND
            start = stop
        return found

    cdef void multiply(self, int64_t band, int64_t i, int64_t start, int64_t stop) noexcept nogil:
        """Add a band's rows above row i to the sums of the strip's tiles that begin in that row."""
        cdef int64_t side = tiles.fast_side, size = 2 * tile_cells(side), j = max(i, start)
        cdef double* tile = self.tile(i, j - start)
        cdef const char* ahead[2]
        cdef int64_t following = i + side
        if not band:
            memset(tile, 0, 8 * size * ((stop - j + side - 1) // side))
        while j < stop and i > band:
            ahead[0] = ahead[1] = <char*>self.entry(band, following)
            following = min(following + 1, i + 2 * side - 1)
            fetch(<char*>(tile + size), size)
            tiles.dot(self.entry(band, i), self.entry(band, j), self.pitch,
                      min(i - band, <int>BAND), min(side, stop - j), i == j, ahead, tile)
            j, tile = j + side, tile + size

    cdef void reduce_row(self, const double* row, int64_t i, int64_t start,
                         int64_t stop) noexcept nogil:
        """What the factor's earlier rows leave of the strip's part of row i of G."""
        cdef int64_t side = tiles.fast_side, size = 2 * tile_cells(side), within = i % side
        cdef int64_t j, k, j0 = max(i - within, start)
        cdef const double* sums = self.tile(i, j0 - start)
        cdef const double* left = self.entry(i - within, i)
        cdef const double* right = self.entry(i - within, 0)
        cdef double rest
        while j0 < stop:
            for j in range(max(i, j0), min(j0 + side, stop)):
                rest = row[j] - sums[within * side + j - j0]
                for k in range(within):
                    rest -= left[k] * right[j * self.pitch + k]
                self.rest[j - start] = rest
            j0, sums = j0 + side, sums + size

    cdef void regress(self, int64_t column, double* c) noexcept nogil:
        """The coefficients of a weak column on the sound ones before it, from the last factor."""
        cdef int64_t i, k, band
        cdef const double* above
        for i in range(self.m):
            c[i] = self.entry(i, column)[0] if i < column else 0
        for i in reversed(range(column)):
            c[i] *= self.inverse[i]
            for band in range(i // <int>BAND + 1):
                above = self.entry(band * <int>BAND, i)
                for k in range(min(i - band * <int>BAND, <int>BAND)):
                    c[band * <int>BAND + k] -= c[i] * above[k]
