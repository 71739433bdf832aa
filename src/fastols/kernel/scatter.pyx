"""Adding rows one by one to the moments of their keys. state/table.py gives the layout.

Of the rows in `index`, or all, the i-th goes to row slots[i] of the table.
"""

cimport cython
from libc.math cimport log
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from fastols.kernel.dd cimport add_to, dd
from fastols.kernel.isa cimport prefetch, round_up, tiles
from fastols.kernel.moments cimport Mover
from fastols.kernel.pack cimport Rows
from fastols.kernel.rowwise cimport BLOCK, Blocks
from fastols.kernel.scratch cimport breathe

cdef enum:
    COPIES = 4
    TURNS = 8  # rows whose products are added together


def add_rows(table, Rows rows, index, slots):
    """A key's moments depend on its own rows alone, so threads may share a table by its slots."""
    cdef Scatter scatter = Scatter(table, rows, index, slots)
    with nogil:
        if scatter.origin.shape[1]:
            scatter.add_products()
        else:
            scatter.add_sums()


def sum_rows(table, Rows rows, index, slots, const double[::1] shift):
    """Add the rows less `shift` to a table of plain sums, in whichever order is fastest."""
    cdef Scatter scatter = Scatter(table, rows, index, slots)
    scatter.blocks.shift = &shift[0]
    if len(slots) > 64 * COPIES * len(table.sums):
        scatter.add_recurring_sums()
    else:
        with nogil:
            scatter.add_sums()


@cython.final
cdef class Scatter:
    cdef double[:, ::1] tally, origin
    cdef double[:, :, ::1] sums
    cdef const int32_t[::1] slots
    cdef Blocks blocks
    cdef Mover mover
    cdef int64_t m, pitch
    cdef double* rows  # the current block's, `pitch` apart
    cdef double* weights
    cdef double* work

    def __cinit__(self, table, Rows rows, index, slots):
        self.tally, self.origin, self.sums = table.tally, table.origin, table.sums
        self.slots, self.blocks = slots, Blocks(rows, index)
        self.m, self.pitch = rows.width + 1, round_up(rows.width + 1, tiles.lanes)
        if (self.blocks.span.count, self.m) != (len(slots), self.origin.shape[1] or self.size()):
            raise ValueError("the rows do not match the table")
        self.rows = self.blocks.doubles(BLOCK * self.pitch + tiles.lanes)
        self.weights = self.blocks.doubles(BLOCK) if rows.weighted else self.blocks.block
        if self.origin.shape[1]:
            self.mover = Mover(self.m, self.size())
            self.work = self.blocks.doubles(4 * TURNS * self.pitch + tiles.lanes)

    cdef inline int64_t size(self) noexcept nogil:
        return self.sums.shape[2]

    cdef int64_t next(self) except -1 nogil:
        cdef int64_t n = self.blocks.next()
        if n:
            self.blocks.across(self.rows, self.pitch)
            if self.blocks.rows.weighted:
                self.blocks.rows.pack_weights(self.blocks.part, self.weights)
        return n

    cdef inline void scatter(self, int64_t m, const int32_t* slots, int64_t known,
                             double* sums) noexcept nogil:
        tiles.scatter(self.rows, self.weights if self.blocks.rows.weighted else NULL,
                      self.blocks.part.count, m, slots, known, sums)

    cdef int add_sums(self) except -1 nogil:
        cdef const int32_t* slots
        cdef int64_t i, n
        while self.next():
            n, slots = self.blocks.part.count, &self.slots[self.blocks.start]
            for i in range(n):
                prefetch(&self.tally[slots[i], 0])
            self.scatter(self.m, slots, self.slots.shape[0] - self.blocks.start, &self.sums[0, 0, 0])
            for i in range(n):
                self.tally[slots[i], 0] += 1
        return 0

    cdef int add_recurring_sums(self) except -1:
        """With few keys, a row would wait for the last one's store, longest if of a part vector.

        So rows take turns at several padded copies of each key's sums.
        """
        cdef int64_t i, k, pitch = self.pitch, copies = COPIES * self.sums.shape[0]
        cdef double* work = self.blocks.doubles(2 * pitch * copies)
        cdef int64_t* counts = <int64_t*>self.blocks.doubles(copies)
        cdef int32_t[BLOCK] slots
        cdef double* sums
        with nogil:
            while self.next():
                for i in range(self.blocks.part.count):
                    slots[i] = COPIES * self.slots[self.blocks.start + i] + (i & (COPIES - 1))
                    counts[slots[i]] += 1
                self.scatter(pitch, slots, 0, work)
            for i in range(copies):
                k, sums = i // <int>COPIES, work + 2 * pitch * i
                tiles.axpy(self.m, 1, 0, sums, sums + pitch, &self.sums[k, 0, 0],
                           &self.sums[k, 1, 0])
                self.tally[k, 0] += counts[i]
        return 0

    cdef int add_products(self) except -1 nogil:
        """A key's origin moves to its mean whenever its weight has grown sixteenfold.

        The weights are added first, to see where that is. The rest follows up to each such row.
        """
        cdef int64_t i, k, line, done, last = self.slots.shape[0] - 1
        cdef double weight, before
        cdef double* sums
        cdef double* origin
        while self.next():
            done = 0
            for i in range(self.blocks.part.count):
                k = self.slots[min(self.blocks.start + i + 8, last)]
                prefetch(&self.tally[k, 0])
                prefetch(&self.origin[k, 0])
                prefetch(&self.origin[k, self.m - 1])
                for line in range(min(self.size() // 4 + 2, 16)):
                    prefetch(&self.sums[k, 0, 0] + 8 * line)
                k, weight = self.slots[self.blocks.start + i], self.weights[i]
                sums, origin = &self.sums[k, 0, 0], &self.origin[k, 0]
                before = sums[0]
                if not before:
                    memcpy(origin + 1, self.rows + i * self.pitch + 1, 8 * (self.m - 1))
                elif weight > 16 * before:
                    done = self.add_outer(done, i)
                    memcpy(self.mover.target + 1, self.rows + i * self.pitch + 1, 8 * (self.m - 1))
                    self.mover.settle(sums, origin)
                add_to(sums, sums + self.size(), dd(weight, 0))
                self.tally[k, 0] += 1
                if weight != 1:
                    self.tally[k, 1] += log(weight)
                if before and magnitude(sums[0]) != magnitude(before):
                    done = self.add_outer(done, i + 1)
                    self.mover.centre(sums, origin)
                elif i + 1 - done == TURNS:  # while the next rows' moments are on their way
                    done = self.add_outer(done, i + 1)
            self.add_outer(done, self.blocks.part.count)
            breathe(&self.blocks.work, 16.0 * BLOCK * self.size())
        return 0

    cdef inline int64_t add_outer(self, int64_t first, int64_t stop) noexcept nogil:
        tiles.add_outer(self.rows + first * self.pitch, self.weights + first, stop - first, self.m,
                        &self.slots[self.blocks.start + first], &self.origin[0, 0], self.work,
                        &self.sums[0, 0, 0])
        return stop


cdef inline int64_t magnitude(double x) noexcept nogil:
    """A number that rises by one each time x grows sixteenfold."""
    cdef int64_t bits
    memcpy(&bits, &x, 8)
    return ((bits >> 52) + 1) >> 2
