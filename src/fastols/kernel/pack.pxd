from libc.stdint cimport int64_t, uint8_t, uint64_t

from fastols.kernel.isa cimport prefetch


cdef struct Panel:
    Py_buffer view
    int64_t width, row_stride, column_stride
    char kind
    const uint8_t* valid
    int64_t valid_from


# Rows first to first + count: of the input, or of `index` if that is not NULL.
cdef struct Span:
    const int64_t* index
    int64_t first, count


cdef class Rows:
    cdef Panel* panels
    cdef int64_t panel_count
    cdef list bitmaps
    cdef readonly int64_t count, width
    cdef readonly bint weighted

    cdef void hold(self, values) except *
    cdef void pack(self, Span span, const double* shift, const double* scale, double* out,
                   int64_t pitch) noexcept nogil
    cdef void pack_weights(self, Span span, double* out) noexcept nogil
    cdef bint expose(self, int64_t row, const char** columns) noexcept nogil
    cdef int64_t locate(self, Span span, const char** stretches) noexcept nogil


cdef Span span_of(Rows rows, const int64_t[::1] index) noexcept


cdef inline Span part_of(Span span, int64_t start, int64_t most) noexcept nogil:
    return Span(span.index, span.first + start, max(0, min(most, span.count - start)))


cdef inline uint64_t null_bits(const uint8_t* valid, int64_t bit, int64_t count) noexcept nogil:
    """Up to 56 bits of a validity bitmap, inverted."""
    cdef uint64_t word = 0
    cdef int64_t byte
    for byte in range(((bit & 7) + count + 7) >> 3):
        word |= <uint64_t>valid[(bit >> 3) + byte] << 8 * byte
    return ~word >> (bit & 7) & ((<uint64_t>1 << count) - 1)


cdef inline void fetch(const char* stretch, int64_t rows) noexcept nogil:
    cdef int64_t line
    for line in range((rows + 7) >> 3):
        prefetch(stretch + 64 * line)
