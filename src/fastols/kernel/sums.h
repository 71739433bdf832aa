/* The part of tiles.c that adds in double-double. */
#ifndef FASTOLS_SUMS_H
#define FASTOLS_SUMS_H

#include "vector.h"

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

#endif
