"""Numbering distinct keys, and sorting rows by those numbers."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t

import numpy as np

from fastols.kernel.isa cimport prefetch

cdef enum:
    BLOCK = 256  # keys whose slots are fetched from memory together

ctypedef fused code:
    int32_t
    int64_t


@cython.final
cdef class KeyIndex:
    """Numbers tuples of `width` integers 0, 1, 2... in order of arrival.

    Codes and most identifiers lie in a small box, where each has a slot of its own. Other keys are
    hashed, with linear probing. Keys come as the rows of a matrix or as a list of columns.
    """

    cdef readonly int64_t width
    cdef int64_t count
    cdef object stored
    cdef int64_t[:, ::1] rows
    cdef int32_t[::1] slots  # 1 + a key's number, or 0
    cdef int64_t[::1] corner, sides  # of the box
    cdef int shift  # that brings a hash down to a slot; 0 while there is a box
    cdef readonly bint counting  # whether each key is its own number

    def __cinit__(self, int64_t width):
        self.width, self.counting = width, width == 1
        self.rows = self.stored = np.empty((0, width), np.int64)
        self.corner, self.sides = np.zeros((2, width), np.int64)
        self.slots = np.zeros(1, np.int32)

    def __len__(self):
        return self.count

    @property
    def keys(self):
        """A row for each key."""
        return self.stored[: self.count]

    def add(self, keys):
        """The number of each key; new ones are added."""
        columns = self.columns(keys)
        if len(columns[0]) and not self.shift:
            self.enclose(columns)
        if not self.shift:  # room that goes unused is never touched
            self.reserve(min(self.count + len(columns[0]), self.slots.shape[0]))
        return self.look_up(columns, True)

    def find(self, keys):
        """The number of each key, or -1."""
        return self.look_up(self.columns(keys), False)

    cdef list columns(self, keys):
        columns = keys if isinstance(keys, list) else list(keys.T)
        columns = [np.require(c, np.int32 if c.itemsize == 4 else np.int64, "A") for c in columns]
        if len(columns) != self.width or len({c.shape for c in columns}) > 1:
            raise ValueError(f"keys must be {self.width} columns of one length")
        return columns

    cdef look_up(self, columns, bint insert):
        cdef int64_t n = len(columns[0]), start = 0, i, j
        cdef int64_t[:, ::1] block = np.empty((BLOCK, self.width), np.int64)
        cdef int64_t[:, ::1] layout = np.array(
            [(c.ctypes.data, c.strides[0] // c.itemsize, c.itemsize) for c in columns], np.int64
        )
        result = np.empty(n, np.int32)
        cdef int32_t[::1] out = result
        while start < n:
            if insert:
                self.reserve(self.count)
            with nogil:
                while start < n and not (insert and self.count + BLOCK > self.rows.shape[0]):
                    i = min(<int64_t>BLOCK, n - start)
                    for j in range(self.width):
                        load(&layout[j, 0], start, i, &block[0, j], self.width)
                    # A constant width lets the compiler drop the loops over columns.
                    if self.width == 1:
                        self.number(&block[0, 0], i, 1, insert, &out[start])
                    elif self.width == 2:
                        self.number(&block[0, 0], i, 2, insert, &out[start])
                    else:
                        self.number(&block[0, 0], i, self.width, insert, &out[start])
                    start += i
        return result

    cdef inline void number(self, const int64_t* keys, int64_t n, int64_t width, bint insert,
                            int32_t* out) noexcept nogil:
        cdef int64_t[BLOCK] homes
        cdef int32_t* slots = &self.slots[0]
        cdef int64_t* rows = &self.rows[0, 0]
        cdef int64_t i, j, slot, count = self.count
        cdef bint hashed = self.shift
        self.homes(keys, n, width, homes)
        if hashed and count > 4096:
            for i in range(n):
                prefetch(rows + width * max(slots[homes[i]] - 1, 0))
        for i in range(n):
            slot = self.probe(keys + i * width, width, homes[i]) if hashed else homes[i]
            if insert and not slots[slot]:
                for j in range(width):
                    rows[count * width + j] = keys[i * width + j]
                count += 1
                slots[slot] = <int32_t>count
            out[i] = slots[slot] - 1
        for i in range(self.count, count):
            self.counting &= rows[i] == i
        self.count = count

    cdef inline void homes(self, const int64_t* keys, int64_t n, int64_t width,
                           int64_t* out) noexcept nogil:
        """Where to look for each key. Outside the box that is the last slot, which stays empty."""
        cdef const int32_t* slots = &self.slots[0]
        cdef const int64_t* corner = &self.corner[0]
        cdef const int64_t* sides = &self.sides[0]
        cdef int64_t i, j, shift = self.shift, last = self.slots.shape[0] - 1
        cdef uint64_t place, offset
        for i in range(n):
            place = 0
            for j in range(width):
                if shift:
                    place += <uint64_t>keys[i * width + j]
                    place = (place ^ place >> 32) * 0x9E3779B97F4A7C15ULL
                    continue
                offset = <uint64_t>keys[i * width + j] - <uint64_t>corner[j]
                if offset >= <uint64_t>sides[j]:
                    place = last
                    break
                place = place * sides[j] + offset
            out[i] = place >> shift
            prefetch(slots + out[i])

    cdef inline int64_t probe(self, const int64_t* key, int64_t width, int64_t slot) noexcept nogil:
        """The slot that holds a key, or the empty one where it belongs."""
        cdef int64_t j
        while self.slots[slot]:
            for j in range(width):
                if self.rows[self.slots[slot] - 1, j] != key[j]:
                    break
            else:
                break
            slot = (slot + 1) & (self.slots.shape[0] - 1)
        return slot

    cdef void enclose(self, columns) except *:
        """Widen the box to hold these keys, or give it up if it would be mostly empty."""
        box = [(self.corner[j], self.corner[j] + self.sides[j] - 1) for j in range(self.width)]
        wider, volume = [], 1
        for (low, high), column in zip(box, columns):
            least, most = int(column.min()), int(column.max())
            if self.count:
                # Growing by half at least keeps the rebuilding linear.
                spare = (high - low) // 2
                least = low if least >= low else min(least, low - spare)
                most = high if most <= high else max(most, high + spare)
            wider.append((least, most))
            volume *= most - least + 1 if -(2**62) < least and most < 2**62 else 2**62
        if wider == box:
            return
        if volume > 4096 + 16 * (self.count + len(columns[0])):
            self.rebuild(0, None)
        else:
            self.rebuild(volume, np.array([(low, high - low + 1) for low, high in wider]).T.copy())

    cdef void reserve(self, int64_t count) except *:
        """Make room for so many keys and a block more. The capacity is a power of two."""
        cdef int64_t capacity = self.rows.shape[0]
        if count + BLOCK <= capacity:
            return
        while count + BLOCK > capacity:
            capacity = max(4 * BLOCK, capacity * (4 if capacity < 2**22 else 2))
        if capacity > INT32_MAX:
            raise MemoryError("more than 2**30 distinct keys")
        stored = np.empty((capacity, self.width), np.int64)
        stored[: self.count] = self.keys
        self.rows = self.stored = stored
        if self.shift:
            self.rebuild(0, None)

    cdef void rebuild(self, int64_t volume, box) except *:
        """Place every key anew: in a box of some volume, or else by its hash."""
        cdef int64_t i, slot, size = volume + 1 if volume else 2 * max(self.rows.shape[0], 2)
        cdef int64_t[BLOCK] homes
        self.slots = np.zeros(size, np.int32)
        if volume:
            self.corner, self.sides = box
        else:
            self.shift = 65 - int(size).bit_length()
        with nogil:
            for i in range(self.count):
                if i % BLOCK == 0:
                    self.homes(&self.rows[i, 0], min(<int64_t>BLOCK, self.count - i), self.width,
                               homes)
                slot = homes[i % BLOCK]
                if self.shift:
                    slot = self.probe(&self.rows[i, 0], self.width, slot)
                self.slots[slot] = <int32_t>i + 1


cdef inline void load(const int64_t* layout, int64_t start, int64_t n, int64_t* out,
                      int64_t width) noexcept nogil:
    """Widen part of the column whose address, stride and item size are in `layout`."""
    cdef int64_t i, address = layout[0], stride = layout[1]
    if layout[2] == 4:
        for i in range(n):
            out[i * width] = (<const int32_t*>address)[(start + i) * stride]
    else:
        for i in range(n):
            out[i * width] = (<const int64_t*>address)[(start + i) * stride]


def translate(const code[:] codes, const int32_t[::1] table):
    """table[codes], with -1 staying -1."""
    result = np.empty(codes.shape[0], np.int32)
    cdef int32_t[::1] out = result
    cdef int64_t i
    with nogil:
        for i in range(codes.shape[0]):
            prefetch(&table[0] + codes[min(i + 32, codes.shape[0] - 1)])
            out[i] = table[codes[i]] if <uint64_t>codes[i] < <uint64_t>table.shape[0] else -1
    return result


def sort_rows(const int32_t[::1] key, int64_t count, const int64_t[::1] index):
    """The rows of `index`, or all, in stable order of their keys; and each key's bounds."""
    order, bounds = np.empty(key.shape[0], np.int64), np.zeros(count + 2, np.int64)
    cdef int64_t[::1] out = order, edge = bounds
    cdef int64_t i
    cdef bint selected = index is not None
    with nogil:
        for i in range(key.shape[0]):
            edge[key[i] + 2] += 1
        for i in range(count):
            edge[i + 2] += edge[i + 1]
        for i in range(key.shape[0]):
            out[edge[key[i] + 1]] = index[i] if selected else i
            edge[key[i] + 1] += 1
    return order, bounds[: count + 1]
