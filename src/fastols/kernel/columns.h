/* The part of tiles.c that packs columns, and treats them one at a time. */
#ifndef FASTOLS_COLUMNS_H
#define FASTOLS_COLUMNS_H

#include <float.h>
#include <math.h>

#include "vector.h"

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

#endif
