from libc.stdint cimport int32_t, int64_t


cdef extern from "tiles.h" nogil:
    ctypedef struct Tiles:
        const char* name
        int lanes, fast_side, exact_side
        void (*copy)(const void*, bint, int64_t, double, const double*, double*) noexcept nogil
        void (*transpose)(const char*, bint, int64_t, const int64_t*, int64_t, int64_t,
                          const double*, const double*, double*, int64_t) noexcept nogil
        void (*root)(double*, int64_t) noexcept nogil
        bint (*multiply_all)(const double*, int64_t, double*) noexcept nogil
        double (*reach)(const double*, int64_t, double) noexcept nogil
        double (*bound)(const double*, const double*, int64_t) noexcept nogil
        void (*multiply)(const double*, const double*, int64_t, double*, double*) noexcept nogil
        void (*dot)(const double*, const double*, int64_t, int64_t, int, bint,
                    const char**, double*) noexcept nogil
        void (*dot_in_place)(const char**, const double*, int64_t, int64_t, int,
                             double*) noexcept nogil
        void (*dot_exact)(const double*, const double*, const double*, int64_t, int64_t, int,
                          bint, const double*, const double*, const char**,
                          double*) noexcept nogil
        void (*axpy)(int64_t, double, double, const double*, const double*, double*,
                     double*) noexcept nogil
        void (*axpy_rows)(int64_t, int64_t, const double*, int64_t, const double*,
                          double*) noexcept nogil
        void (*inner)(int64_t, const double*, const double*, const double*, const double*,
                      double*) noexcept nogil
        void (*combine)(const double*, int64_t, int64_t, int64_t, const double*, const double*,
                        const char**, double*) noexcept nogil
        void (*scatter)(const double*, const double*, int64_t, int64_t, const int32_t*, int64_t,
                        double*) noexcept nogil
        void (*add_outer)(const double*, const double*, int64_t, int64_t, const int32_t*,
                          const double*, double*, double*) noexcept nogil


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void*)


cdef const Tiles* tiles


cdef inline int64_t round_up(int64_t n, int64_t unit) noexcept nogil:
    return (n + unit - 1) // unit * unit


cdef inline int64_t tile_cells(int side) noexcept nogil:
    return (side * side + tiles.lanes - 1) & -tiles.lanes
