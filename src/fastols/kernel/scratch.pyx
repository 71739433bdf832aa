"""What native loops need from Python: working memory, and a chance to be interrupted."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer

import numpy as np

from fastols.parallel import checkpoint

cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__
    #define SHARED 0 /* so that it sees an overrun */
    #else
    #define SHARED 1024
    #endif
    """
    const Py_ssize_t SHARED  # the doubles in an array that small requests share


cdef class Scratch:
    """Zeroed memory that lives as long as this object. NumPy gives it huge pages."""

    def __cinit__(self):
        self.arrays = []

    cdef double* doubles(self, Py_ssize_t count) except NULL:
        """`count` zeros, starting on a cache line."""
        cdef Py_buffer view
        count = (count | 7) + 1
        if count > self.room:
            self.room = max(count, SHARED)
            self.arrays.append(np.zeros(self.room + 8))
            PyObject_GetBuffer(self.arrays[len(self.arrays) - 1], &view, PyBUF_SIMPLE)
            self.free = <double*>((<size_t>view.buf + 63) & ~<size_t>63)
            PyBuffer_Release(&view)
        self.free += count
        self.room -= count
        return self.free - count


cdef int breathe(double* work, double more) except -1 nogil:
    """Count multiplications, and let Ctrl-C in after every few hundredths of a second's worth."""
    work[0] += more
    if work[0] > 5e8:
        work[0] = 0
        with gil:
            checkpoint()
    return 0
