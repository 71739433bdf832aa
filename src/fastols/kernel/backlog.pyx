"""Small chunks, copied one behind the other until they are worth a pass.

A pass costs tens of microseconds however few its rows are, and a short one needs exact products.
"""

cimport cython
from libc.math cimport rint
from libc.stdint cimport int64_t

import numpy as np

from fastols.kernel.pack import NATIVE

from fastols.kernel.isa cimport round_up, tiles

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
    cdef int64_t room
    cdef bint drop, frequency
    cdef list form, bins

    @staticmethod
    def like(chunk, bint drop, bint frequency):
        """An empty backlog for chunks like this, or None if it is not a small one of arrays."""
        cdef Backlog self = Backlog()
        self.form, self.drop, self.frequency, self.bins = form_of(chunk), drop, frequency, []
        if self.form is None or not NATIVE.issuperset(self.form[::2]):
            return None
        cdef int64_t rows = len(chunk[0]), width = sum([array.size for array in chunk]) // rows
        self.room = min(max(<int>ROWS, <int>LEAST_CELLS // width), <int>MOST_CELLS // width,
                        MOST_CHUNKS * rows)
        self.room = max(self.room, 2 * width)  # the fast way needs more rows than columns
        return self if 4 * rows <= self.room else None

    def add(self, chunk):
        """Copy a chunk in, unless it is unlike the others, has no room, or has a doubtful value."""
        if form_of(chunk) != self.form:
            return False
        cdef int64_t k, start = self.rows, n = len(chunk[0])
        cdef Bin bin = None
        if max(start, 3 * n) + n > self.room:
            return False
        if not self.bins:
            self.bins = [Bin(array, self.room) for array in chunk]
        for k in range(len(chunk)):
            bin = self.bins[k]
            bin.array[start : start + n] = chunk[k]
            if not bin.is_tame(start, n, self.drop):
                return False
        if len(chunk) == 3 and not are_weights(bin.values + start, n, self.frequency):
            return False
        self.rows += n
        return True

    def joined(self):
        """The chunks as one, in this backlog's memory. The test of rank must know of float32."""
        arrays = [(<Bin>bin).array[: self.rows] for bin in self.bins]
        return tuple([array.astype(dtype) if dtype == np.float32 else array
                      for array, dtype in zip(arrays, self.form[::2])])

    def emptied(self):
        """A backlog to take this one's place, in the same memory."""
        cdef Backlog other = Backlog()
        other.room, other.form, other.bins = self.room, self.form, self.bins
        other.drop, other.frequency = self.drop, self.frequency
        return other


@cython.final
cdef class Bin:
    """Room for rows as float64, in the order of memory that is quickest to copy them to."""

    cdef object array
    cdef double* values
    cdef int64_t pitch, stretches, row  # the values between stretches, and of one row in each

    def __cinit__(self, like, int64_t room):
        cdef int64_t width = like.size // len(like)
        cdef bint by_row = like.ndim == 1 or abs(like.strides[0]) >= abs(like.strides[1])
        self.row = width if by_row else 1
        self.stretches = width // self.row
        self.pitch = round_up(room * self.row, 16) + 8
        memory = np.zeros((self.stretches, self.pitch))
        cdef double[:, ::1] view = memory
        self.values, memory = &view[0, 0], memory[:, : room * self.row]
        self.array = memory.reshape(room, *like.shape[1:]) if by_row else memory.T

    cdef bint is_tame(self, int64_t start, int64_t n, bint allow_nan) noexcept:
        # `bound` reads on to a whole vector. What is left there can only cause a refusal.
        cdef const double* x = self.values + start * self.row
        n *= self.row
        for _ in range(self.stretches):
            if not (tiles.reach(x, n, 0) if allow_nan else tiles.bound(x, x, n)) < TAME:
                return False
            x += self.pitch
        return True


cdef bint are_weights(const double* w, int64_t n, bint frequency) noexcept:
    cdef int64_t i
    for i in range(n):
        if w[i] < 0 or (frequency and w[i] != rint(w[i])):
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
