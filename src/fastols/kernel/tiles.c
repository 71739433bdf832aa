/* The tiles of tiles.h, written once and compiled for each instruction set.
 *
 * Each entry point only turns its flags into constants for an inlined body, so that the loops
 * unroll and the sums stay in registers. The compensated arithmetic needs -ffp-contract=off.
 */
#include "tiles.h"

#include <float.h>
#include <math.h>

#include "vector.h"

#define WHOLE(n) (((n) + LANES - 1) / LANES * LANES)

/* Packing */

INLINE vec load_input(const char *x, int single, int64_t at, int64_t n) {
    return single ? load32(x + 4 * at, n) : load(x + 8 * at, n);
}

INLINE void put(vec x, double shift, const double *scale, double *out, int64_t i, int64_t n) {
    x = clip(x - shift, n);
    store(out + i, scale ? x * load(scale + i, LANES) : x, LANES);
}

INLINE void copy_as(const char *x, int single, int64_t n, double shift, const double *scale,
                    double *out) {
    int64_t i = 0;
    for (; i + LANES <= n; i += LANES)
        put(load_input(x, single, i, LANES), shift, scale, out, i, LANES);
    if (i < n) put(load_input(x, single, i, n - i), shift, scale, out, i, n - i);
}

static void copy(const void *x, int single, int64_t n, double shift, const double *scale,
                 double *out) {
    if (single) copy_as(x, 1, n, shift, scale, out);
    else copy_as(x, 0, n, shift, scale, out);
}

/* Up to a vector's worth of columns from `height` rows, stored at row i of the block. */
INLINE void transpose_square(const char *x, int single, int64_t stride, const int64_t *index,
                             int64_t i, int64_t height, int64_t width, const double *shift,
                             const double *scale, double *out, int64_t pitch) {
    vec v[LANES], next[LANES];
    UNROLL for (int k = 0; k < LANES; k++) {
        int64_t row = k < height ? i + k : i;
        v[k] = load_input(x + (index ? index[row] : row) * stride, single, 0, width);
    }
    UNROLL for (int round = 0; round < ROUNDS; round++) {
        UNROLL for (int k = 0; k < LANES / 2; k++) {
            next[k] = evens(v[2 * k], v[2 * k + 1], round);
            next[k + LANES / 2] = odds(v[2 * k], v[2 * k + 1], round);
        }
        UNROLL for (int k = 0; k < LANES; k++) v[k] = next[k];
    }
    UNROLL for (int k = 0; k < LANES; k++)
        if (k < width) put(v[k], shift[k], scale, out + k * pitch, i, height);
}

INLINE void transpose_as(const char *x, int single, int64_t stride, const int64_t *index,
                         int64_t n, int64_t width, const double *shift, const double *scale,
                         double *restrict out, int64_t pitch) {
    int64_t size = single ? 4 : 8, whole = n / LANES * LANES, j = width / LANES * LANES;
    for (int64_t i = 0; i < whole && j; i += LANES)
        for (int64_t k = 0; k < j; k += LANES)
            transpose_square(x + size * k, single, stride, index, i, LANES, LANES, shift + k, scale,
                             out + k * pitch, pitch);
    /* The last few columns, which are all that a narrow matrix has, need few of the shuffles. */
    UNROLL for (int rest = 1; rest < LANES; rest++)
        for (int64_t i = 0; i < whole && width - j == rest; i += LANES)
            transpose_square(x + size * j, single, stride, index, i, LANES, rest, shift + j, scale,
                             out + j * pitch, pitch);
    for (int64_t k = 0; k < width && whole < n; k += LANES)
        transpose_square(x + size * k, single, stride, index, whole, n - whole, width - k,
                         shift + k, scale, out + k * pitch, pitch);
}

static void transpose(const char *x, int single, int64_t stride, const int64_t *index, int64_t n,
                      int64_t width, const double *shift, const double *scale, double *out,
                      int64_t pitch) {
    if (single) transpose_as(x, 1, stride, index, n, width, shift, scale, out, pitch);
    else if (index) transpose_as(x, 0, stride, index, n, width, shift, scale, out, pitch);
    else transpose_as(x, 0, stride, NULL, n, width, shift, scale, out, pitch);
}

/* Single columns */

INLINE double largest(vec a) {
    UNROLL for (int round = 0; round < ROUNDS; round++)
        a = larger(evens(a, a, round), odds(a, a, round));
    return a[0];
}

static void root(double *x, int64_t n) {
    for (int64_t i = 0; i < n; i += LANES) store(x + i, square_root(load(x + i, LANES)), LANES);
}

static int multiply_all(const double *x, int64_t n, double *product) {
    const mask one = (mask)splat(1), fraction = (mask){0} + 0xFFFFFFFFFFFFF;
    mask exponent = {0}, failed = {0};
    vec mantissa = load(product, LANES);
    for (int64_t i = 0; i < n; i += LANES) {
        mask bits = (mask)clip((vec)((mask)load(x + i, LANES) ^ one), n - i) ^ one;
        failed |= ~((vec)bits >= DBL_MIN);
        exponent += (bits >> 52) - 1023;
        mantissa *= (vec)((bits & fraction) | one);
    }
    exponent += ((mask)mantissa >> 52) - 1023;
    store(product, (vec)(((mask)mantissa & fraction) | one), LANES);
    product += LANES;
    store(product, load(product, LANES) + __builtin_convertvector(exponent, vec), LANES);
    return largest((vec)(failed & one)) == 0;
}

static double reach(const double *x, int64_t n, double centre) {
    vec most = {0};
    for (int64_t i = 0; i < n; i += LANES)
        most = larger(magnitude(clip(load(x + i, LANES) - centre, n - i)), most);
    return largest(most);
}

static double bound(const double *a, const double *b, int64_t n) {
    vec even = {0}, odd = {0};
    for (int64_t i = 0; i < n; i += 2 * LANES) {
        even = fmadd(load(a + i, LANES), load(b + i, LANES), even);
        if (i + LANES < n) odd = fmadd(load(a + i + LANES, LANES), load(b + i + LANES, LANES), odd);
    }
    vec sum = even + odd;
    vec tame = (vec)((mask)sum & (~(sum != sum) | (mask)splat(INFINITY))); /* NaN to infinity */
    /* The margin covers the rounding of this sum. Halving the exponent takes the root. */
    double power = largest(tame) * 1.001;
    uint64_t bits;
    memcpy(&bits, &power, sizeof bits);
    bits = (((bits >> 52 & 2047) + 1025) / 2) << 52;
    memcpy(&power, &bits, sizeof bits);
    return power;
}

static void multiply(const double *x, const double *w, int64_t n, double *hi, double *lo) {
    for (int64_t i = 0; i < n; i += LANES) {
        vec a = load(x + i, LANES), b = load(w + i, LANES);
        store(hi + i, a * b, LANES);
        store(lo + i, product_error(a, b, a * b), LANES);
    }
}

/* Double-double sums */

typedef struct {
    vec hi, lo;
} pair;

/* a + b, and what rounding left out of it (Knuth). */
INLINE vec two_sum(vec a, vec b, vec *lost) {
    vec sum = a + b, part = sum - a;
    *lost = (a - (sum - part)) + (b - part);
    return sum;
}

INLINE pair times(vec hi, vec lo, vec x) {
    return (pair){hi * x, fmadd(lo, x, product_error(hi, x, hi * x))};
}

INLINE pair plus(pair a, vec x, vec x_lo) {
    vec lost, sum = two_sum(a.hi, x, &lost);
    vec error = lost + (a.lo + x_lo), total = sum + error;
    return (pair){total, error - (total - sum)};
}

/* (hi, lo) += (x, x_lo) for up to a vector of values. */
INLINE void accumulate(double *hi, double *lo, vec x, vec x_lo, int64_t n) {
    pair total = plus((pair){load(hi, n), load(lo, n)}, x, x_lo);
    store(hi, total.hi, n), store(lo, total.lo, n);
}

/* Up to a vector of y += c * x. */
INLINE void axpy_step(int64_t n, vec c_hi, vec c_lo, const double *x_hi, const double *x_lo,
                      double *y_hi, double *y_lo) {
    pair product = times(c_hi, c_lo, load(x_hi, n));
    if (x_lo) product.lo = fmadd(c_hi, load(x_lo, n), product.lo);
    accumulate(y_hi, y_lo, product.hi, product.lo, n);
}

static void axpy(int64_t n, double c_hi, double c_lo, const double *x_hi, const double *x_lo,
                 double *y_hi, double *y_lo) {
    vec hi = splat(c_hi), lo = splat(c_lo);
    int64_t i = 0;
    for (; i + LANES <= n; i += LANES)
        axpy_step(LANES, hi, lo, x_hi + i, x_lo ? x_lo + i : NULL, y_hi + i, y_lo + i);
    if (i < n) axpy_step(n - i, hi, lo, x_hi + i, x_lo ? x_lo + i : NULL, y_hi + i, y_lo + i);
}

/* Add a * b to *sum, whichever is the larger, and return what rounding left out. */
INLINE vec add_any_product(vec a, vec b, vec *sum) {
    vec before = *sum, product = a * b, part = (*sum += product) - before;
#if HAS_FMA /* as `two_sum`, with one step finding the product's own error too */
    return (before - (*sum - part)) + fmadd(a, b, -part);
#else
    return (before - (*sum - part)) + ((product - part) + product_error(a, b, product));
#endif
}

static void axpy_rows(int64_t n, int64_t count, const double *c, int64_t stride, const double *x,
                      double *y) {
    for (int64_t j = 0; j < n; j += LANES) {
        vec sum = {0}, error = {0};
        for (int64_t k = 0; k < count; k++) {
            const double *row = x + 2 * n * k + j;
            __builtin_prefetch(row + 2 * n * count), __builtin_prefetch(row + 2 * n * count + n);
            __builtin_prefetch(c + (k + count) * stride);
            vec factor = splat(c[k * stride]);
            error += fmadd(factor, load(row + n, n - j),
                           add_any_product(factor, load(row, n - j), &sum));
        }
        accumulate(y + j, y + n + j, sum, error, n - j);
    }
}

static void inner(int64_t n, const double *x_hi, const double *x_lo, const double *y_hi,
                  const double *y_lo, double *out) {
    double hi[LANES] = {0}, lo[LANES] = {0};
    for (int64_t i = 0; i < n; i += LANES) {
        vec x = load(x_hi + i, n - i);
        pair product = times(x, load(x_lo + i, n - i), load(y_hi + i, n - i));
        accumulate(hi, lo, product.hi, fmadd(x, load(y_lo + i, n - i), product.lo), LANES);
    }
    UNROLL for (int round = 0; round < ROUNDS; round++) {
        vec x = load(hi, LANES), x_lo = load(lo, LANES);
        store(hi, evens(x, x, round), LANES);
        store(lo, evens(x_lo, x_lo, round), LANES);
        accumulate(hi, lo, odds(x, x, round), odds(x_lo, x_lo, round), LANES);
    }
    out[0] = hi[0], out[1] = lo[0];
}

/* Several vectors of rows at once share each coefficient, and hide the latency of their sums. */
INLINE void combine_as(const double *block, int64_t pitch, int64_t i, int count, int64_t n,
                       int64_t m, const double *c_hi, const double *c_lo,
                       const char *const *ahead, double *out) {
    vec sum[4] = {{0}}, error[4] = {{0}};
    for (int64_t j = 0; j < m; j++)
        UNROLL for (int k = 0; k < count; k++) {
            if (k * LANES % 8 == 0) __builtin_prefetch(ahead[j] + 8 * (i + k * LANES));
            vec x = load(block + j * pitch + i + k * LANES, LANES);
            error[k] += fmadd(splat(c_lo[j]), x, add_any_product(splat(c_hi[j]), x, sum + k));
        }
    UNROLL for (int k = 0; k < count; k++) store(out + i + k * LANES, sum[k] + error[k], n - i);
}

static void combine(const double *block, int64_t pitch, int64_t n, int64_t m, const double *c_hi,
                    const double *c_lo, const char *const *ahead, double *out) {
    int64_t i = 0;
    for (; i + 4 * LANES <= n; i += 4 * LANES)
        combine_as(block, pitch, i, 4, n, m, c_hi, c_lo, ahead, out);
    for (; i < n; i += LANES) combine_as(block, pitch, i, 1, n, m, c_hi, c_lo, ahead, out);
}

INLINE void scatter_as(const double *rows, const double *weight, int64_t n, int64_t m,
                       int64_t whole, const int32_t *key, int64_t known, double *sums) {
    enum { AHEAD = 32 }; /* rows; about one trip to memory */
    for (int64_t i = 0; i < n;) {
        if (i + AHEAD < known) {
            /* A vector's overhang is fetched too: a masked load waits for its line all the same. */
            const double *next = sums + 2 * m * key[i + AHEAD];
            for (int64_t j = 0; j < 2 * whole && j < 64; j += 8) __builtin_prefetch(next + j);
            __builtin_prefetch(next + m + whole - 1);
        }
        /* Sorted rows come in runs, whose sum stays out of memory until each ends. */
        int64_t stop = i + 1;
        while (stop < n && key[stop] == key[i]) stop++;
        double *sum = sums + 2 * m * key[i];
        for (int64_t j = 0; j < whole; j += LANES) {
            pair total = {load(sum + j, m - j), load(sum + m + j, m - j)};
            for (int64_t k = i; k < stop; k++) {
                vec x = load(rows + k * whole + j, LANES), product = weight ? x * weight[k] : x;
                vec error = weight ? product_error(x, splat(weight[k]), product) : splat(-0.0);
                total = plus(total, product, error);
            }
            store(sum + j, total.hi, m - j), store(sum + m + j, total.lo, m - j);
        }
        i = stop;
    }
}

static void scatter(const double *rows, const double *weight, int64_t n, int64_t m,
                    const int32_t *key, int64_t known, double *sums) {
    if (m > LANES) scatter_as(rows, weight, n, m, WHOLE(m), key, known, sums);
    else if (weight) scatter_as(rows, weight, n, m, LANES, key, known, sums);
    else scatter_as(rows, NULL, n, m, LANES, key, known, sums);
}

/* A load waits for a store that it overlaps, even in lanes that are masked. So the rows take
 * turns, each adding one row of its triangle. */
static void add_outer(const double *rows, const double *weight, int64_t n, int64_t m,
                      const int32_t *key, const double *origin, double *work, double *sums) {
    int64_t whole = WHOLE(m), cells = m * (m + 1) / 2;
    for (int64_t r = 0; r < n; r++) {
        double *d = work + 4 * whole * r; /* high and low words of d, and then of weight * d */
        for (int64_t j = 0; j < m; j += LANES) {
            vec centre = load(origin + m * key[r] + j, m - j);
            vec lo, hi = two_sum(load(rows + r * whole + j, LANES), -centre, &lo);
            pair weighted = times(hi, lo, splat(weight[r]));
            store(d + j, hi, LANES), store(d + whole + j, lo, LANES);
            store(d + 2 * whole + j, weighted.hi, LANES);
            store(d + 3 * whole + j, weighted.lo, LANES);
        }
    }
    for (int64_t i = 0; i < m; sums += m - ++i)
        for (int64_t j = i ? i : 1; j < m; j += LANES)
            for (int64_t r = 0; r < n; r++) {
                const double *d = work + 4 * whole * r;
                double *sum = sums + 2 * cells * key[r] + j;
                axpy_step(m - j, splat(d[2 * whole + i]), splat(d[3 * whole + i]), d + j,
                          d + whole + j, sum, sum + cells);
            }
}

/* Products */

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

INLINE void dot_as(const double *a, const double *b, int64_t pitch, int64_t n, int width,
                   int diagonal, const char *const *ahead, double *tile) {
    enum { SIDE = FAST_SIDE, CELLS = WHOLE(SIDE * SIDE) };
    vec sum[CELLS];
    UNROLL for (int k = 0; k < CELLS; k++) sum[k] = (vec){0};
    for (int64_t r = 0; r < n; r += LANES) {
        fetch(ahead, r);
        UNROLL for (int j = 0; j < SIDE; j++)
            UNROLL for (int i = 0; i < SIDE; i++)
                if (wanted(i, j, width, diagonal))
                    sum[i * SIDE + j] = fmadd(load(a + i * pitch + r, LANES),
                                              load(b + j * pitch + r, LANES), sum[i * SIDE + j]);
    }
    UNROLL for (int k = 0; k < CELLS; k += LANES)
        accumulate(tile + k, tile + CELLS + k, sum_each(sum + k), splat(-0.0), LANES);
}

static void dot(const double *a, const double *b, int64_t pitch, int64_t n, int width,
                int diagonal, const char *const *ahead, double *tile) {
    UNROLL for (int w = FAST_SIDE; w > 0; w--) {
        if (width == w && !diagonal) dot_as(a, b, pitch, n, w, 0, ahead, tile);
        else if (width == w) dot_as(a, b, pitch, n, w, 1, ahead, tile);
    }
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
    dot, dot_exact, axpy, axpy_rows, inner, combine, scatter, add_outer,
};
