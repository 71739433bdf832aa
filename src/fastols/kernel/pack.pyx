"""Packing: the one place that knows about types, strides and nulls.

It turns a span of rows, wherever and however they lie, into the block that tiles.h draws.
"""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport NAN
from libc.stdint cimport int8_t, int16_t, int32_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, strlen

import numpy as np

from fastols.kernel.isa cimport tiles

NATIVE = frozenset(map(np.dtype, "?bhilqBHILQfd"))  # the types that can be packed

cdef extern from * nogil:
    int trailing_zeros "__builtin_ctzll"(uint64_t)

ctypedef fused number:
    double
    float
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef class Rows:
    """Columns that lie side by side, read in place.

    Each of `blocks` is a 1-D or 2-D array of native numbers, or a triple of a 1-D array, an Arrow
    validity bitmap and the bit of its first row. Nulls are read as NaN.
    """

    def __cinit__(self, blocks, weights=None):
        self.weighted = weights is not None
        self.bitmaps = []
        self.panels = <Panel*>PyMem_Calloc(len(blocks) + 1, sizeof(Panel))
        if not self.panels:
            raise MemoryError
        for values in blocks:
            self.hold(values)
            self.width += self.panels[self.panel_count - 1].width
        if self.weighted:
            self.hold(weights)

    def __dealloc__(self):
        for i in range(self.panel_count):
            PyBuffer_Release(&self.panels[i].view)
        PyMem_Free(self.panels)

    cdef void hold(self, values) except *:
        cdef Panel* panel = self.panels + self.panel_count
        cdef const uint8_t[::1] bitmap
        if isinstance(values, tuple):
            values, bitmap, panel.valid_from = values
            self.bitmaps.append(bitmap)
            panel.valid = &bitmap[0]
        PyObject_GetBuffer(values, &panel.view, PyBUF_RECORDS_RO)
        self.panel_count += 1
        if self.panel_count > 1 and panel.view.shape[0] != self.count:
            raise ValueError("blocks differ in length")
        self.count = panel.view.shape[0]
        panel.row_stride = panel.view.strides[0]
        panel.width = panel.view.shape[1] if panel.view.ndim == 2 else 1
        panel.column_stride = panel.view.strides[1] if panel.view.ndim == 2 else 0
        panel.kind = panel.view.format[strlen(panel.view.format) - 1]
        if panel.kind in b"bhilq":
            panel.kind = b"i"
        elif panel.kind in b"BHILQ":
            panel.kind = b"u"
        elif panel.kind not in b"?fd":
            raise TypeError(f"cannot pack {values.dtype}")

    cdef void pack(self, Span span, const double* shift, const double* scale, double* out,
                   int64_t pitch) noexcept nogil:
        """Column j of `out` becomes (column j - shift[j]) * scale."""
        cdef int64_t i
        for i in range(self.panel_count - self.weighted):
            pack_panel(self.panels + i, span, shift, scale, out, pitch)
            shift += self.panels[i].width
            out += self.panels[i].width * pitch

    cdef void pack_weights(self, Span span, double* out) noexcept nogil:
        cdef double shift = 0
        pack_panel(self.panels + self.panel_count - 1, span, &shift, NULL, out, 0)

    cdef bint expose(self, int64_t row, const char** columns) noexcept nogil:
        """List where each column is at this row, if all are plain arrays of float64."""
        cdef int64_t i, j
        cdef const Panel* panel
        if self.weighted:
            return False
        for i in range(self.panel_count):
            panel = self.panels + i
            if panel.valid or panel.kind != b"d" or panel.row_stride != 8:
                return False
            for j in range(panel.width):
                columns[j] = address(panel, row, j)
            columns += panel.width
        return self.panel_count > 0  # rows that are derived have none

    cdef int64_t locate(self, Span span, const char** stretches) noexcept nogil:
        """Cover the memory of a span with stretches of 8 bytes a row, and count them.

        There are at most 2 * (width + 1). Rows that lie far apart are left out.
        """
        cdef int64_t i, j, count, step, found = 0
        cdef const Panel* panel
        for i in range(self.panel_count if span.count and not span.index else 0):
            panel = self.panels + i
            if 0 < panel.row_stride <= 8:
                count, step = panel.width if panel.column_stride > 8 else 1, panel.column_stride
            elif max(0, panel.column_stride) < panel.row_stride <= 16 * panel.width:
                count, step = (panel.row_stride + 7) // 8, 8 * span.count
            else:
                continue
            for j in range(count):
                stretches[found + j] = address(panel, span.first, 0) + j * step
            found += count
        return found


cdef Span span_of(Rows rows, const int64_t[::1] index) noexcept:
    """The rows that `index` lists, or all of them if it is None."""
    if index is None:
        return Span(NULL, 0, rows.count)
    return Span(&index[0], 0, index.shape[0])


cdef inline const char* address(const Panel* panel, int64_t row, int64_t column) noexcept nogil:
    return <const char*>panel.view.buf + row * panel.row_stride + column * panel.column_stride


cdef void pack_panel(const Panel* panel, Span span, const double* shift, const double* scale,
                     double* out, int64_t pitch) noexcept nogil:
    cdef const int64_t* index = span.index + span.first if span.index else NULL
    cdef int64_t j, first = 0 if index else span.first
    cdef bint single = panel.kind == b"f", floating = single or panel.kind == b"d"
    cdef double* column

    if floating and panel.width > 1 and panel.column_stride == panel.view.itemsize:
        tiles.transpose(address(panel, first, 0), single, panel.row_stride, index, span.count,
                        panel.width, shift, scale, out, pitch)
        return
    for j in range(panel.width):
        column = out + j * pitch
        if floating and not index and panel.row_stride == panel.view.itemsize:
            tiles.copy(address(panel, first, j), single, span.count, shift[j], scale, column)
        else:
            convert(panel, address(panel, first, j), index, span.count, column)
            tiles.copy(column, False, span.count, shift[j], scale, column)
    if panel.valid:
        mark_nulls(panel.valid, panel.valid_from + first, index, span.count, out)


cdef void mark_nulls(const uint8_t* valid, int64_t first, const int64_t* index, int64_t n,
                     double* out) noexcept nogil:
    # Nulls come at random, so a branch on each bit would often be mispredicted.
    cdef double[2] added = [NAN, -0.0]
    cdef int64_t i = 0, bit, count
    cdef uint64_t word
    if index:
        for i in range(n):
            bit = first + index[i]
            out[i] += added[valid[bit >> 3] >> (bit & 7) & 1]
        return
    while i < n:
        count = min(56, n - i)
        word = null_bits(valid, first + i, count)
        while word:
            out[i + trailing_zeros(word)] = NAN
            word &= word - 1
        i += count


cdef void convert(const Panel* panel, const char* x, const int64_t* index, int64_t n,
                  double* out) noexcept nogil:
    cdef int64_t size = panel.view.itemsize, stride = panel.row_stride
    cdef bint is_signed = panel.kind == b"i"
    cdef int64_t i
    if panel.kind == b"d":
        gather(<double>0, x, stride, index, n, out)
    elif panel.kind == b"f":
        gather(<float>0, x, stride, index, n, out)
    elif size == 8 and is_signed:
        gather(<int64_t>0, x, stride, index, n, out)
    elif size == 8:
        gather(<uint64_t>0, x, stride, index, n, out)
    elif size == 4 and is_signed:
        gather(<int32_t>0, x, stride, index, n, out)
    elif size == 4:
        gather(<uint32_t>0, x, stride, index, n, out)
    elif size == 2 and is_signed:
        gather(<int16_t>0, x, stride, index, n, out)
    elif size == 2:
        gather(<uint16_t>0, x, stride, index, n, out)
    elif is_signed:
        gather(<int8_t>0, x, stride, index, n, out)
    else:
        gather(<uint8_t>0, x, stride, index, n, out)
        for i in range(n if panel.kind == b"?" else 0):
            out[i] = min(out[i], 1.0)  # any byte but 0 is true


cdef inline void gather(number value, const char* x, int64_t stride, const int64_t* index,
                        int64_t n, double* out) noexcept nogil:
    # `value` only selects the type. memcpy, because a field of a record may be unaligned.
    cdef int64_t i, k, ahead, done = 0
    # Contiguous columns get loops that the compiler can vectorise, or at least unroll.
    if stride == sizeof(number) and not index:
        done = n
        for i in range(n):
            memcpy(&value, x + i * sizeof(number), sizeof(number))
            out[i] = <double>value
    elif stride == sizeof(number):
        done = n & ~7
        # Where rows were only left out, the next block begins about this far on. Where they are
        # one group's among several, the pass has fetched them already.
        ahead = index[n - 1] - index[0] if done else 0
        ahead = ahead * stride if 2 * ahead < 3 * n else 0
        for i in range(0, done, 8):
            prefetch(x + index[i] * stride + ahead)
            prefetch(x + index[i + 4] * stride + ahead)
            for k in range(8):
                memcpy(&value, x + index[i + k] * sizeof(number), sizeof(number))
                out[i + k] = <double>value
    for i in range(done, n):
        memcpy(&value, x + (index[i] if index else i) * stride, sizeof(number))
        out[i] = <double>value
