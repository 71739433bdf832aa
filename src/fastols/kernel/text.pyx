"""Loops over text: numbering distinct labels, and counting a file's lines."""

cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t

import numpy as np

from fastols.kernel.isa cimport prefetch

cdef enum:
    BLOCK = 64


@cython.final
cdef class TextIndex:
    """Numbers texts 0, 1, 2... in order of arrival.

    A large dict makes three trips to memory for each, one after the other. Here a block of texts
    makes each trip together.
    """

    cdef int64_t count
    cdef object stored
    cdef size_t address  # of the stored texts
    cdef object[::1] texts
    cdef uint64_t[::1] slots  # the low half of a text's hash, and then 1 + its number; or 0

    def __cinit__(self):
        self.grow(2 * BLOCK)

    def __len__(self):
        return self.count

    @property
    def keys(self):
        return self.stored[: self.count]

    def add(self, texts):
        """The number of each text; new ones are added."""
        return self.look_up(np.ascontiguousarray(texts, object), True)

    def find(self, texts):
        """The number of each text, or -1."""
        return self.look_up(np.ascontiguousarray(texts, object), False)

    cdef look_up(self, texts, bint insert):
        cdef int64_t count = len(texts)
        cdef size_t address = texts.__array_interface__["data"][0]
        cdef PyObject** asked = <PyObject**>address
        result = np.empty(count, np.int32)
        cdef int32_t[::1] out = result
        cdef uint32_t[BLOCK] hashes
        cdef PyObject** known
        cdef int64_t i, n, slot, mask, start = 0
        while start < count:
            if insert and self.count + BLOCK > self.texts.shape[0]:
                self.grow(self.texts.shape[0] * (4 if self.count < 2**18 else 2))
            n, mask = min(<int64_t>BLOCK, count - start), self.slots.shape[0] - 1
            known = <PyObject**>self.address
            for i in range(n):
                fetch(asked[min(start + i + BLOCK, count - 1)])
                hashes[i] = <uint32_t>hash(<object>asked[start + i])
                prefetch(&self.slots[hashes[i] & mask])
            for i in range(n):
                prefetch(known + max(number(self.slots[hashes[i] & mask]), 0))
            for i in range(n):
                fetch(known[max(number(self.slots[hashes[i] & mask]), 0)])
            for i in range(n):
                text = <object>asked[start + i]
                slot = self.probe(text, hashes[i])
                if insert and not self.slots[slot]:
                    self.texts[self.count] = text
                    self.count += 1
                    self.slots[slot] = <uint64_t>hashes[i] << 32 | self.count
                out[start + i] = number(self.slots[slot])
            start += n
        return result

    cdef inline int64_t probe(self, text, uint32_t hashed) except -1:
        """The slot that holds a text, or the empty one where it belongs."""
        cdef int64_t mask = self.slots.shape[0] - 1, slot = hashed & mask
        while self.slots[slot]:
            if self.slots[slot] >> 32 == hashed and self.texts[number(self.slots[slot])] == text:
                break
            slot = (slot + 1) & mask
        return slot

    cdef void grow(self, int64_t capacity) except *:
        if capacity > INT32_MAX:
            raise MemoryError("more than 2**30 distinct keys")
        cdef uint64_t[::1] slots = np.zeros(2 * capacity, np.uint64)
        cdef int64_t i, slot, mask = 2 * capacity - 1
        stored = np.empty(capacity, object)
        cdef size_t address = stored.__array_interface__["data"][0]
        if self.count:
            stored[: self.count] = self.keys
        for i in range(self.slots.shape[0] if self.count else 0):
            if self.slots[i]:
                slot = self.slots[i] >> 32 & mask
                while slots[slot]:
                    slot = (slot + 1) & mask
                slots[slot] = self.slots[i]
        self.texts = self.stored = stored
        self.slots, self.address = slots, address


cdef inline void fetch(PyObject* text) noexcept nogil:
    """A short text's characters follow its header, and so may lie in the next line."""
    prefetch(text)
    prefetch(<char*>text + 63)


cdef inline int32_t number(uint64_t slot) noexcept nogil:
    return <int32_t><uint32_t>slot - 1


def count_byte(const uint8_t[::1] data, uint8_t byte):
    """As `bytes.count`, but many times as fast, and without the GIL."""
    cdef int64_t i, start, total = 0, whole = data.shape[0] & -128
    cdef uint8_t some  # as narrow as the data, so that the compiler adds whole vectors
    with nogil:
        for start in range(0, whole, 128):
            some = 0
            for i in range(128):
                some += data[start + i] == byte
            total += some
        for i in range(whole, data.shape[0]):
            total += data[i] == byte
    return total
