"""Small chunks, copied one behind the other until they are worth a pass.

A pass costs tens of microseconds however few its rows are, and a short one needs exact products.
"""

cimport cython
from libc.math cimport rint
from libc.stdint cimport int64_t

import numpy as np

from fastols.kernel.pack import NATIVE

from fastols.kernel.isa cimport round_up, tiles
from fastols.kernel.pack cimport Rows, Span

cdef enum:
    MOST_CHUNKS = 128  # which is enough to make the pass's cost small
    ROWS = 4096  # enough for the fast way
    LEAST_CELLS = 1 << 17  # these stay in the level 2 cache
    MOST_CELLS = 1 << 22

cdef double TAME = 1e90  # a weight and a square of this size are still far from overflow

cdef object ndarray = np.ndarray


@cython.final
cdef class Backlog:
    """Holds tuples (X, y) or (X, y, weights) that are alike, and that no later check can refuse."""

    cdef readonly int64_t rows
    cdef list form
    cdef int64_t room, width
    cdef bint drop, frequency
    cdef object memory
    cdef double[:, ::1] columns
    cdef double[::1] zeros

    @staticmethod
    def like(chunk, bint drop, bint frequency):
        """An empty backlog for chunks like this, or None if it is not a small one of arrays."""
        cdef Backlog self = Backlog()
        self.form, self.drop, self.frequency = form_of(chunk), drop, frequency
        if self.form is None or not NATIVE.issuperset(self.form[::2]):
            return None
        cdef Rows rows = Rows(chunk)
        self.width = rows.width
        self.room = min(max(<int>ROWS, <int>LEAST_CELLS // self.width),
                        <int>MOST_CELLS // self.width, MOST_CHUNKS * rows.count)
        return self if 4 * rows.count <= self.room else None

    def add(self, chunk):
        """Copy a chunk in, unless it is unlike the others, has no room, or has a doubtful value."""
        if form_of(chunk) != self.form:
            return False
        cdef Rows rows = Rows(chunk)
        cdef int64_t j, pitch = round_up(self.room, 16) + 8
        if max(self.rows, 3 * rows.count) + rows.count > self.room:
            return False
        if self.memory is None:
            self.allocate(pitch)
        cdef double* out = &self.columns[0, self.rows]
        rows.pack(Span(NULL, 0, rows.count), &self.zeros[0], NULL, out, pitch)
        for j in range(self.width):
            if not self.is_tame(out + j * pitch, rows.count):
                return False
        if len(chunk) == 3 and not self.are_weights(out + (self.width - 1) * pitch, rows.count):
            return False
        self.rows += rows.count
        return True

    def joined(self):
        """The chunks as one, which may be a view of this backlog's memory."""
        arrays, start = [], 0
        for dtype, shape in zip(self.form[::2], self.form[1::2]):
            stop = start + (shape[0] if shape else 1)
            array = self.memory[start:stop, : self.rows].T.reshape(-1, *shape)
            # The test of rank needs to know what was float32.
            arrays.append(array.astype(dtype) if dtype == np.float32 else array)
            start = stop
        return tuple(arrays)

    def emptied(self):
        """A backlog to take this one's place, in the same memory."""
        cdef Backlog other = Backlog()
        other.form, other.room, other.width = self.form, self.room, self.width
        other.drop, other.frequency = self.drop, self.frequency
        if self.memory is not None:
            other.memory, other.columns, other.zeros = self.memory, self.columns, self.zeros
        return other

    cdef allocate(self, int64_t pitch):
        memory = np.empty(self.width * pitch + 8)
        cdef double[::1] view = memory
        start = -<size_t>&view[0] % 64 // 8  # on a cache line
        self.memory = memory[start : start + self.width * pitch].reshape(-1, pitch)
        self.columns, self.zeros = self.memory, np.zeros(self.width)

    cdef bint is_tame(self, const double* x, int64_t n) noexcept:
        return tiles.reach(x, n, 0) < TAME if self.drop else tiles.bound(x, x, n) < TAME

    cdef bint are_weights(self, const double* w, int64_t n) noexcept:
        cdef int64_t i
        for i in range(n):
            if w[i] < 0 or (self.frequency and w[i] != rint(w[i])):
                return False
        return True


cdef list form_of(chunk):
    """Each array's type and the shape of its rows, or None if this is no tuple of plain arrays."""
    if type(chunk) is not tuple or not 2 <= len(chunk) <= 3:
        return None
    cdef list form = []
    cdef tuple shape
    for array in chunk:
        if type(array) is not ndarray:
            return None
        shape = array.shape
        if not 0 < len(shape) < 3 or 0 in shape or shape[0] != len(chunk[0]):
            return None
        form.append(array.dtype)
        form.append(shape[1:])
    return form
