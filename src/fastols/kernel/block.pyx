"""A packed block, and the running totals of its columns' products, tile by tile."""

from libc.math cimport log
from libc.string cimport memset

from fastols.kernel.dd cimport at, dd, triangle, two_sum
from fastols.kernel.isa cimport round_up, tile_cells, tiles
from fastols.kernel.pack cimport fetch
from fastols.kernel.scratch cimport breathe

cdef enum:
    STRIP_BYTES = 384 * 1024  # of the block, reused from the level 2 cache by a row of tiles

cdef double HUGE = 1e290  # the largest sum of squares that double-double can multiply


cdef class Block(Scratch):
    def __cinit__(self, Rows rows, int64_t longest, *_):
        cdef int64_t m = rows.width + 1
        self.rows, self.m, self.clean = rows, m, True
        self.exact_rows = 32 * tiles.lanes
        # Short blocks overlap best with reading memory; long ones spend least on summing lanes.
        self.fast_rows = 128 if 3 < m < 32 else 256 if m < 512 else 384
        # An odd number of cache lines keeps the columns in different cache sets.
        self.pitch = round_up(min(longest, max(self.fast_rows, self.exact_rows)), 16) + 8
        self.block = self.doubles(m * self.pitch)
        self.weighted = self.doubles(2 * m * self.pitch * rows.weighted)
        self.totals = self.doubles(max(self.size(tiles.fast_side), self.size(tiles.exact_side)))
        self.ahead = <const char**>self.doubles(2 * m)
        self.weight_product = self.doubles(2 * tiles.lanes)
        self.bound, self.constant = self.doubles(m), <char*>self.doubles(m)

    cdef int64_t size(self, int side) noexcept nogil:
        return 2 * tile_cells(side) * triangle((self.m + side - 1) // side)

    cdef void restart(self, int side) noexcept nogil:
        cdef int64_t i, j, k, count = (self.m + side - 1) // side, size = 2 * tile_cells(side)
        self.side, self.count = side, count
        self.strip = max(1, <int>STRIP_BYTES // (8 * self.pitch * side))
        for k in range(2 * tiles.lanes):
            self.weight_product[k] = k < tiles.lanes
        for i in range(count):
            j = max(i, self.settled // side)
            memset(self.totals + size * at(count, i, j), 0, 8 * size * (count - j))
        memset(self.constant, True, self.m)

    cdef void pack_weights(self, Span part, double* out) noexcept nogil:
        self.rows.pack_weights(part, out)
        self.clean = tiles.multiply_all(out, part.count, self.weight_product)

    cdef double log_weight(self) noexcept nogil:
        cdef double mantissa = 1, exponent = 0
        cdef int k
        for k in range(tiles.lanes):
            mantissa *= self.weight_product[k]
            exponent += self.weight_product[tiles.lanes + k]
        return log(mantissa) + exponent * log(2)

    cdef int multiply(self, int64_t n, bint exact, Span following) except -1 nogil:
        """Add the block's products to the totals, while the next block comes in from memory."""
        cdef int side = self.side, width
        cdef int64_t m = self.m, pitch = self.pitch, count = self.count, strip = self.strip
        cdef int64_t start = self.settled // side if self.settled else 0, stop, i, j
        cdef int64_t stretches = self.rows.locate(following, self.ahead), fetched = 0, due = 0
        cdef int64_t size = 2 * tile_cells(side)
        cdef bint split = exact and self.rows.weighted
        cdef const char* ahead[2]
        cdef int slot
        cdef const double* a
        cdef const double* b
        cdef double* tile
        for j in range(m):
            if self.constant[j]:
                self.constant[j] = tiles.reach(self.block + j * pitch, n, 0) == 0
        while start < count:
            stop = min(start + strip, count)
            for i in range(stop):
                a = (self.weighted if split else self.block) + i * side * pitch
                for j in range(max(i, start), stop):
                    # Spread the fetches evenly. A tile takes two, and the rest go out at once.
                    # Failing those, it takes a column of the next row of tiles.
                    b = a + (side + min(j - start, side - 1)) * pitch if count > strip else a
                    ahead[0] = ahead[1] = <const char*>b
                    due, slot = due + stretches, 0
                    while due > 0:
                        if slot < 2:
                            ahead[slot] = self.ahead[fetched]
                        else:
                            fetch(self.ahead[fetched], n)
                        due, slot, fetched = due - triangle(count), slot + 1, fetched + 1
                    b, width = self.block + j * side * pitch, min(side, m - j * side)
                    tile = self.totals + size * at(count, i, j)
                    if count > strip:  # then the totals are too large for the cache
                        fetch(<char*>(tile + size if j + 1 < stop else
                                      self.totals + size * at(count, i + 1, start)), size)
                    if exact:
                        tiles.dot_exact(a, a + m * pitch if split else NULL, b, pitch, n, width,
                                        i == j, self.bound + i * side, self.bound + j * side,
                                        ahead, tile)
                    else:
                        tiles.dot(a, b, pitch, n, width, i == j, ahead, tile)
            breathe(&self.work, <double>n * (stop - start) * stop * side * side)
            start = stop
        return 0

    cdef int64_t multiply_in_place(self, Span part) noexcept nogil:
        """The same without packing, which is half of one tile's work. Returns the rows it took."""
        cdef int64_t j, blocks
        if self.count > 1 or part.index:
            return 0
        for j in range(self.m):
            if self.constant[j]:
                return 0
        if not self.rows.expose(part.first, self.ahead + 1):
            return 0
        blocks = part.count // self.fast_rows
        tiles.dot_in_place(self.ahead, self.shift, self.fast_rows, blocks, self.m, self.totals)
        return blocks * self.fast_rows

    cdef void collect(self) noexcept nogil:
        """Copy the totals to the output. Bad values show on its diagonal."""
        cdef int64_t m = self.m, side = self.side, count = self.count, cells = tile_cells(side)
        cdef int64_t i, j, i0, j0, cell
        cdef dd total
        cdef const double* tile
        for i0 in range(count):
            for j0 in range(max(i0, self.settled // side), count):
                tile = self.totals + 2 * cells * at(count, i0, j0)
                for i in range(i0 * side, min(m, (i0 + 1) * side)):
                    for j in range(max(i, j0 * side), min(m, (j0 + 1) * side)):
                        cell = (i - i0 * side) * side + j - j0 * side
                        total = two_sum(tile[cell], tile[cells + cell])
                        self.hi[at(m, i, j)], self.lo[at(m, i, j)] = total.hi, total.lo
        for j in range(m):
            if not (self.hi[at(m, j, j)] + self.hi[0] * self.shift[j] * self.shift[j] < HUGE):
                self.clean = False
