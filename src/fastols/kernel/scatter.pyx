"""Adding rows one by one to the moments of their keys. state/table.py gives the layout.

Of the rows in `index`, or all, the i-th goes to row slots[i] of the table.
"""

cimport cython
from cpython.ref cimport PyObject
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
    cdef Turned blocks = Turned(rows, index)
    cdef Scatter scatter = Scatter(table, blocks, slots)
    with nogil:
        while blocks.turn():
            if scatter.origin.shape[1]:
                scatter.add_products()
            else:
                scatter.add_sums()


def sum_rows(list targets, Rows rows, index, const double[::1] shift):
    """Add the rows less `shift` to plain sums, for each pair of a table and its slots."""
    cdef Turned blocks = Turned(rows, index)
    cdef list scatters = [Scatter(table, blocks, slots) for table, slots in targets]
    cdef PyObject** each = <PyObject**>blocks.doubles(len(scatters))
    cdef int64_t k, count = len(scatters)
    blocks.shift = &shift[0]
    for k in range(count):
        each[k] = <PyObject*>scatters[k]
        (<Scatter>each[k]).make_copies()
    with nogil:
        while blocks.turn():
            for k in range(count):
                (<Scatter>each[k]).add_sums()
        for k in range(count):
            (<Scatter>each[k]).collect_copies()


@cython.final
cdef class Turned(Blocks):
    """Each block as rows too, `pitch` apart, and their weights."""

    cdef int64_t pitch
    cdef double* turned
    cdef double* weights

    def __cinit__(self, Rows rows, index):
        self.pitch = round_up(self.m, tiles.lanes)
        self.turned = self.doubles(BLOCK * self.pitch + tiles.lanes)
        self.weights = self.doubles(BLOCK) if rows.weighted else self.block

    cdef int64_t turn(self) except -1 nogil:
        if self.next():
            self.across(self.turned, self.pitch)
            if self.rows.weighted:
                self.rows.pack_weights(self.part, self.weights)
        return self.part.count

    cdef inline const double* row(self, int64_t i) noexcept nogil:
        return self.turned + i * self.pitch

    cdef inline void scatter(self, int64_t m, const int32_t* slots, int64_t known,
                             double* sums) noexcept nogil:
        tiles.scatter(self.turned, self.weights if self.rows.weighted else NULL, self.part.count, m,
                      slots, known, sums)


@cython.final
cdef class Scatter:
    """Adds the current block to one table."""

    cdef double[:, ::1] tally, origin
    cdef double[:, :, ::1] sums
    cdef const int32_t[::1] slots
    cdef Turned blocks
    cdef Mover mover
    cdef int64_t m, size
    cdef double* work
    cdef double* copies
    cdef int64_t* counts

    def __cinit__(self, table, Turned blocks, slots):
        self.tally, self.origin, self.sums = table.tally, table.origin, table.sums
        self.slots, self.blocks, self.m, self.size = slots, blocks, blocks.m, self.sums.shape[2]
        if (blocks.span.count, self.m) != (len(slots), self.origin.shape[1] or self.size):
            raise ValueError("the rows do not match the table")
        if self.origin.shape[1]:
            self.mover = Mover(self.m, self.size)
            self.work = blocks.doubles(4 * TURNS * blocks.pitch + tiles.lanes)

    cdef void make_copies(self) except *:
        """With few keys, a row would wait for the last one's store, longest if of a part vector.

        So rows take turns at several padded copies of each key's sums.
        """
        cdef int64_t copies = COPIES * self.sums.shape[0]
        if self.slots.shape[0] > 64 * copies:
            self.copies = self.blocks.doubles(2 * self.blocks.pitch * copies)
            self.counts = <int64_t*>self.blocks.doubles(copies)

    cdef void collect_copies(self) noexcept nogil:
        cdef int64_t i, k, pitch = self.blocks.pitch
        cdef double* copy
        for i in range(COPIES * self.sums.shape[0] if self.copies else 0):
            k, copy = i // <int>COPIES, self.copies + 2 * pitch * i
            tiles.axpy(self.m, 1, 0, copy, copy + pitch, &self.sums[k, 0, 0], &self.sums[k, 1, 0])
            self.tally[k, 0] += self.counts[i]

    cdef void add_sums(self) noexcept nogil:
        cdef int64_t i, n = self.blocks.part.count, left = self.slots.shape[0] - self.blocks.start
        cdef const int32_t* slots = &self.slots[self.blocks.start]
        cdef int32_t[BLOCK] turns
        if self.copies:
            for i in range(n):
                turns[i] = COPIES * slots[i] + (i & (COPIES - 1))
                self.counts[turns[i]] += 1
            self.blocks.scatter(self.blocks.pitch, turns, 0, self.copies)
            return
        for i in range(n):
            prefetch(&self.tally[slots[i], 0])
        if self.m > 1:
            self.blocks.scatter(self.m, slots, left, &self.sums[0, 0, 0])
        else:  # a vector would overlap the next few keys, and make them wait
            for i in range(n):
                prefetch(&self.sums[slots[min(i + 16, left - 1)], 0, 0])
                add_to(&self.sums[slots[i], 0, 0], &self.sums[slots[i], 1, 0],
                       dd(self.blocks.weights[i], 0))
        for i in range(n):
            self.tally[slots[i], 0] += 1

    cdef int add_products(self) except -1 nogil:
        """A key's origin moves to its mean whenever its weight has grown sixteenfold.

        The weights are added first, to see where that is. The rest follows up to each such row.
        """
        cdef int64_t i, k, line, done = 0, start = self.blocks.start, length = 8 * (self.m - 1)
        cdef double weight, before
        cdef double* sums
        cdef double* origin
        for i in range(self.blocks.part.count):
            # In a function of their own, GCC would drop these as having no effect.
            k = self.slots[min(start + i + TURNS, self.slots.shape[0] - 1)]
            prefetch(&self.tally[k, 0])
            prefetch(&self.origin[k, 0])
            prefetch(&self.origin[k, self.m - 1])
            for line in range(min(self.size // 4 + 2, 16)):
                prefetch(&self.sums[k, 0, 0] + 8 * line)
            k, weight = self.slots[start + i], self.blocks.weights[i]
            sums, origin = &self.sums[k, 0, 0], &self.origin[k, 0]
            before = sums[0]
            if not before:
                memcpy(origin + 1, self.blocks.row(i) + 1, length)
            elif weight > 16 * before:
                done = self.add_outer(done, i)
                memcpy(self.mover.target + 1, self.blocks.row(i) + 1, length)
                self.mover.settle(sums, origin)
            add_to(sums, sums + self.size, dd(weight, 0))
            self.tally[k, 0] += 1
            if weight != 1:
                self.tally[k, 1] += log(weight)
            if before and magnitude(sums[0]) != magnitude(before):
                done = self.add_outer(done, i + 1)
                self.mover.centre(sums, origin)
            elif i + 1 - done == TURNS:
                done = self.add_outer(done, i + 1)
        self.add_outer(done, self.blocks.part.count)
        return breathe(&self.blocks.work, 16.0 * BLOCK * self.size)

    cdef inline int64_t add_outer(self, int64_t first, int64_t stop) noexcept nogil:
        tiles.add_outer(self.blocks.row(first), self.blocks.weights + first, stop - first, self.m,
                        &self.slots[self.blocks.start + first], &self.origin[0, 0], self.work,
                        &self.sums[0, 0, 0])
        return stop


cdef inline int64_t magnitude(double x) noexcept nogil:
    """A number that rises by one each time x grows sixteenfold."""
    cdef int64_t bits
    memcpy(&bits, &x, 8)
    return ((bits >> 52) + 1) >> 2
