/* The tiles of tiles.h, written once and compiled for each instruction set.
 *
 * Each entry point only turns its flags into constants for an inlined body, so that the loops
 * unroll and the sums stay in registers. The compensated arithmetic needs -ffp-contract=off.
 */
#include "tiles.h"

#include "columns.h"
#include "sums.h"
#include "vector.h"

/* Lane k of the result is the sum of the lanes of rows[k]. */
INLINE vec sum_each(const vec *rows) {
    vec v[LANES];
    UNROLL for (int k = 0; k < LANES; k++) v[k] = rows[k];
    UNROLL for (int round = 0; round < ROUNDS; round++)
        UNROLL for (int k = 0; k < LANES / 2; k++)
            if (k < LANES >> (round + 1))
                v[k] = evens(v[2 * k], v[2 * k + 1], round) + odds(v[2 * k], v[2 * k + 1], round);
    return v[0];
}

INLINE int wanted(int i, int j, int width, int diagonal) {
    return j < width && (!diagonal || i <= j);
}

INLINE void fetch(const char *const *ahead, int64_t r) {
    __builtin_prefetch(ahead[0] + 8 * r);
    __builtin_prefetch(ahead[1] + 8 * r);
}

enum { FAST_CELLS = WHOLE(FAST_SIDE * FAST_SIDE) };

/* Dekker's short sum is exact unless x is the larger, and then it loses no more than x has. */
INLINE void add_to_tile(const vec *sum, double *tile) {
    UNROLL for (int k = 0; k < FAST_CELLS; k += LANES) {
        double *hi = tile + k, *lo = hi + FAST_CELLS;
        vec x = sum_each(sum + k), before = load(hi, LANES), after = before + x;
        store(hi, after, LANES), store(lo, load(lo, LANES) + (x - (after - before)), LANES);
    }
}

INLINE void dot_as(const double *a, const double *b, int64_t pitch, int64_t n, int width,
                   int diagonal, const char *const *ahead, double *tile) {
    enum { SIDE = FAST_SIDE };
    vec sum[FAST_CELLS];
    UNROLL for (int k = 0; k < FAST_CELLS; k++) sum[k] = (vec){0};
    for (int64_t r = 0; r < n; r += LANES) {
        fetch(ahead, r);
        UNROLL for (int j = 0; j < SIDE; j++)
            UNROLL for (int i = 0; i < SIDE; i++)
                if (wanted(i, j, width, diagonal))
                    sum[i * SIDE + j] = fmadd(load(a + i * pitch + r, LANES),
                                              load(b + j * pitch + r, LANES), sum[i * SIDE + j]);
    }
    add_to_tile(sum, tile);
}

static void dot(const double *a, const double *b, int64_t pitch, int64_t n, int width,
                int diagonal, const char *const *ahead, double *tile) {
    UNROLL for (int w = FAST_SIDE; w > 0; w--) {
        if (width == w && !diagonal) dot_as(a, b, pitch, n, w, 0, ahead, tile);
        else if (width == w) dot_as(a, b, pitch, n, w, 1, ahead, tile);
    }
}

INLINE void dot_in_place_as(const char *const *x, const double *shift, int64_t first, int64_t stop,
                            int width, double *restrict tile) {
    enum { SIDE = FAST_SIDE, LEAD = 2048 }; /* bytes fetched ahead */
    vec sum[FAST_CELLS], v[SIDE];
    UNROLL for (int k = 0; k < FAST_CELLS; k++) sum[k] = (vec){0};
    for (int64_t r = first; r < stop; r += LANES)
        UNROLL for (int j = 0; j < SIDE; j++) {
            if (j >= width) continue;
            if (j) __builtin_prefetch(x[j] + 8 * r + LEAD);
            v[j] = j ? load(x[j] + 8 * r, LANES) - shift[j] : splat(1);
            UNROLL for (int i = 0; i < SIDE; i++)
                if (i <= j) sum[i * SIDE + j] = fmadd(v[i], v[j], sum[i * SIDE + j]);
        }
    add_to_tile(sum, tile);
}

static void dot_in_place(const char *const *x, const double *shift, int64_t n, int64_t blocks,
                         int width, double *tile) {
    UNROLL for (int w = FAST_SIDE; w > 1; w--)
        for (int64_t k = 0; k < blocks && width == w; k++)
            dot_in_place_as(x, shift, k * n, k * n + n, w, tile);
}

/* Each sum starts at 6 times the bound on its size, so it never leaves its binade. What a step
 * rounds off is then found by one more FMA, and the lanes add up without any rounding. */
INLINE void dot_exact_as(const double *a, const double *a_lo, const double *b, int64_t pitch,
                         int64_t n, int width, int diagonal, const double *a_bound,
                         const double *b_bound, const char *const *ahead, double *tile) {
    enum { SIDE = EXACT_SIDE, CELLS = WHOLE(SIDE * SIDE) };
    double start[CELLS];
    vec sum[CELLS], error[CELLS];
    UNROLL for (int k = 0; k < CELLS; k++) {
        int i = k / SIDE, j = k % SIDE;
        start[k] = i < SIDE && wanted(i, j, width, diagonal) ? 6 * a_bound[i] * b_bound[j] : 0;
        sum[k] = splat(start[k]);
        error[k] = (vec){0};
    }
    for (int64_t r = 0; r < n; r += LANES) {
        fetch(ahead, r);
        UNROLL for (int j = 0; j < SIDE; j++)
            UNROLL for (int i = 0; i < SIDE; i++) {
                if (!wanted(i, j, width, diagonal)) continue;
                vec y = load(b + j * pitch + r, LANES);
                vec lost = add_product(load(a + i * pitch + r, LANES), y, sum + i * SIDE + j);
                if (a_lo) lost = fmadd(load(a_lo + i * pitch + r, LANES), y, lost);
                error[i * SIDE + j] += lost;
            }
    }
    UNROLL for (int k = 0; k < CELLS; k++) sum[k] -= start[k];
    UNROLL for (int k = 0; k < CELLS; k += LANES)
        accumulate(tile + k, tile + CELLS + k, sum_each(sum + k), sum_each(error + k), LANES);
}

static void dot_exact(const double *a, const double *a_lo, const double *b, int64_t pitch,
                      int64_t n, int width, int diagonal, const double *a_bound,
                      const double *b_bound, const char *const *ahead, double *tile) {
    UNROLL for (int w = EXACT_SIDE; w > 0; w--)
        UNROLL for (int d = 0; d < 2; d++) {
            if (width != w || diagonal != d) continue;
            if (a_lo) dot_exact_as(a, a_lo, b, pitch, n, w, d, a_bound, b_bound, ahead, tile);
            else dot_exact_as(a, NULL, b, pitch, n, w, d, a_bound, b_bound, ahead, tile);
        }
}

const Tiles TILES_SYMBOL = {
    TILES_NAME, LANES, FAST_SIDE, EXACT_SIDE,
    copy, transpose, root, multiply_all, reach, bound, multiply,
    dot, dot_in_place, dot_exact, axpy, axpy_rows, inner, combine, scatter, add_outer,
};
