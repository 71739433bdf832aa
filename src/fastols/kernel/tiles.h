/* The vector tiles: the only code that depends on the instruction set.
 *
 * They work on a packed block, which holds a few hundred rows as float64 columns:
 *
 *     |<------------- pitch ------------->|
 *     [ 1 1 1 1 1 1 1 1 1 1 1 1 1 0 0 0 . ]   column 0: ones, or roots of the weights
 *     [ x x x x x x x x x x x x x 0 0 0 . ]   column 1, less its shift
 *     [ y y y y y y y y y y y y y 0 0 0 . ]
 *     |<---------- n ---------->|     ^ zeros up to a whole number of vectors
 *
 * Strides, types and ragged ends stop at `copy` and `transpose`, so the products see none.
 * A name that ends in _hi or _lo is one half of a double-double, whose value is hi + lo.
 */
#ifndef FASTOLS_TILES_H
#define FASTOLS_TILES_H

#include <stdint.h>

typedef struct {
    const char *name;
    int lanes;      /* doubles in a vector */
    int fast_side;  /* columns on each side of a `dot` tile */
    int exact_side; /* and of a `dot_exact` tile */

    /* out = (x - shift) * scale, for n contiguous doubles or, if `single`, floats.
     * `scale` is a packed column or NULL. `out` may be `x`. */
    void (*copy)(const void *x, int single, int64_t n, double shift, const double *scale,
                 double *out);

    /* The same for `width` columns at once, from rows that are contiguous and `stride` bytes
     * apart. Row i is row index[i] of x, or row i if `index` is NULL. */
    void (*transpose)(const char *x, int single, int64_t stride, const int64_t *index, int64_t n,
                      int64_t width, const double *shift, const double *scale, double *out,
                      int64_t pitch);

    /* Replace a packed column by its square roots. */
    void (*root)(double *x, int64_t n);

    /* Multiply n < 1024 values into `product`: a vector of mantissas, then one of exponents.
     * Returns whether all were positive and normal. */
    int (*multiply_all)(const double *x, int64_t n, double *product);

    /* The largest |x - centre| among n values, NaN aside. */
    double (*reach)(const double *x, int64_t n, double centre);

    /* A power of two whose square exceeds every lane's share of a . b; 2^513 if one is NaN. */
    double (*bound)(const double *a, const double *b, int64_t n);

    /* hi + lo = x * w, exactly. */
    void (*multiply)(const double *x, const double *w, int64_t n, double *hi, double *lo);

    /* Add a_i . b_j to cell i * side + j of a tile, for a full side of columns of a and `width`
     * columns of b. A `diagonal` tile needs only i <= j. A tile is side * side cells, rounded up
     * to whole vectors, of high words and then as many low words, which need not be
     * within the high ones' rounding.
     * Meanwhile the 8 * n bytes at each of ahead[0] and ahead[1] are fetched into the cache. */
    void (*dot)(const double *a, const double *b, int64_t pitch, int64_t n, int width,
                int diagonal, const char *const *ahead, double *tile);

    /* Add a diagonal tile without packing it: its columns are ones, and x[j] - shift[j] for
     * 0 < j < width. Each of its blocks has n rows, a whole number of vectors. The bits are those
     * of `dot`. */
    void (*dot_in_place)(const char *const *x, const double *shift, int64_t n, int64_t blocks,
                         int width, double *tile);

    /* `dot` with error-free products, given each column's `bound`. `a_lo` may be NULL.
     * Exact to about 2^-100 for n up to 32 vectors. */
    void (*dot_exact)(const double *a, const double *a_lo, const double *b, int64_t pitch,
                      int64_t n, int width, int diagonal, const double *a_bound,
                      const double *b_bound, const char *const *ahead, double *tile);

    /* y += c * x in double-double, for n values. `x_lo` may be NULL. */
    void (*axpy)(int64_t n, double c_hi, double c_lo, const double *x_hi, const double *x_lo,
                 double *y_hi, double *y_lo);

    /* y += c[k * stride] * x_k for each of a few dozen k < count. y and each x_k are n high words
     * and then n low words, and the x_k follow each other. The next `count` are fetched. */
    void (*axpy_rows)(int64_t n, int64_t count, const double *c, int64_t stride, const double *x,
                      double *y);

    /* out[0] + out[1] = x . y in double-double. */
    void (*inner)(int64_t n, const double *x_hi, const double *x_lo, const double *y_hi,
                  const double *y_lo, double *out);

    /* out = block @ (c_hi + c_lo) for n rows and m packed columns, rounded once. Meanwhile the
     * 8 * n bytes at each of m addresses `ahead` are fetched. */
    void (*combine)(const double *block, int64_t pitch, int64_t n, int64_t m, const double *c_hi,
                    const double *c_lo, const char *const *ahead, double *out);

    /* The rest take rows of m values, of which the first is 1, padded to whole vectors. */

    /* Add weight[i] * row i to the sums of key[i], for n rows that follow each other. `weight` may
     * be NULL. Each key has m high words and then m low words. The sums of later keys are fetched
     * meanwhile, as far as key[known - 1]. */
    void (*scatter)(const double *rows, const double *weight, int64_t n, int64_t m,
                    const int32_t *key, int64_t known, double *sums);

    /* Add weight[i] * d d' likewise, for d = row i - origin[key[i]], but not its first cell. Each
     * key has a packed triangle of high words and then low words. `work` has room for 4 * n
     * padded rows and a vector. */
    void (*add_outer)(const double *rows, const double *weight, int64_t n, int64_t m,
                      const int32_t *key, const double *origin, double *work, double *sums);
} Tiles;

#endif
