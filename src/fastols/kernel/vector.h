/* All that differs between instruction sets: the width of a vector, the size of a tile, and the
 * few operations that the compilers' vector extensions cannot spell.
 *
 * `evens` and `odds` pick alternate elements (in round 0) or alternate pairs (in later rounds)
 * from two vectors. log2(LANES) such rounds transpose a square, or sum each of its rows.
 */
#ifndef FASTOLS_VECTOR_H
#define FASTOLS_VECTOR_H

#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 64")
#endif

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* A tile's sums, one column of a and one vector of b must fit in the registers. */
#if TILES_ISA_avx512
enum { LANES = 8, ROUNDS = 3, FAST_SIDE = 5, EXACT_SIDE = 3 };
#elif TILES_ISA_avx2
enum { LANES = 4, ROUNDS = 2, FAST_SIDE = 3, EXACT_SIDE = 2 };
#elif TILES_ISA_neon
enum { LANES = 2, ROUNDS = 1, FAST_SIDE = 5, EXACT_SIDE = 3 };
#else
enum { LANES = 2, ROUNDS = 1, FAST_SIDE = 3, EXACT_SIDE = 2 };
#endif

#define WHOLE(n) (((n) + LANES - 1) / LANES * LANES)

typedef double vec __attribute__((vector_size(8 * LANES)));
typedef float vec32 __attribute__((vector_size(4 * LANES)));
typedef int64_t mask __attribute__((vector_size(8 * LANES)));

#if TILES_ISA_avx512

#define HAS_FMA 1
INLINE vec fmadd(vec a, vec b, vec c) { return _mm512_fmadd_pd(a, b, c); }
INLINE vec square_root(vec a) { return _mm512_sqrt_pd(a); }
INLINE vec larger(vec a, vec b) { return _mm512_max_pd(a, b); }
INLINE vec widen(vec32 a) { return _mm512_cvtps_pd(a); }
INLINE vec evens(vec a, vec b, int round) {
    return round ? _mm512_shuffle_f64x2(a, b, 0x88) : _mm512_unpacklo_pd(a, b);
}
INLINE vec odds(vec a, vec b, int round) {
    return round ? _mm512_shuffle_f64x2(a, b, 0xDD) : _mm512_unpackhi_pd(a, b);
}
INLINE __mmask8 first(int64_t n) { return (__mmask8)((1u << n) - 1); }
INLINE vec load_first(const void *p, int64_t n) {
    /* A shorter load crosses fewer cache lines, even where the mask would hide the rest. */
    if (__builtin_constant_p(n) && n <= 4)
        return _mm512_zextpd256_pd512(_mm256_maskz_loadu_pd(first(n), p));
    return _mm512_maskz_loadu_pd(first(n), p);
}
INLINE vec32 load_first32(const void *p, int64_t n) { return _mm256_maskz_loadu_ps(first(n), p); }
INLINE void store_first(double *p, vec a, int64_t n) { _mm512_mask_storeu_pd(p, first(n), a); }

#elif TILES_ISA_avx2

#define HAS_FMA 1
INLINE vec fmadd(vec a, vec b, vec c) { return _mm256_fmadd_pd(a, b, c); }
INLINE vec square_root(vec a) { return _mm256_sqrt_pd(a); }
INLINE vec larger(vec a, vec b) { return _mm256_max_pd(a, b); }
INLINE vec widen(vec32 a) { return _mm256_cvtps_pd(a); }
INLINE vec evens(vec a, vec b, int round) {
    return round ? _mm256_permute2f128_pd(a, b, 0x20) : _mm256_unpacklo_pd(a, b);
}
INLINE vec odds(vec a, vec b, int round) {
    return round ? _mm256_permute2f128_pd(a, b, 0x31) : _mm256_unpackhi_pd(a, b);
}
INLINE __m256i first(int64_t n) { return (__m256i)((mask){0, 1, 2, 3} < n); }
INLINE vec load_first(const void *p, int64_t n) { return _mm256_maskload_pd(p, first(n)); }
INLINE vec32 load_first32(const void *p, int64_t n) {
    return _mm_maskload_ps(p, _mm_cmpgt_epi32(_mm_set1_epi32((int)n), _mm_setr_epi32(0, 1, 2, 3)));
}
INLINE void store_first(double *p, vec a, int64_t n) { _mm256_maskstore_pd(p, first(n), a); }

#else

#if TILES_ISA_neon
#define HAS_FMA 1
INLINE vec fmadd(vec a, vec b, vec c) { return vfmaq_f64(c, a, b); }
#else
#define HAS_FMA 0
INLINE vec fmadd(vec a, vec b, vec c) { return a * b + c; }
#endif
INLINE vec square_root(vec a) { return (vec){__builtin_sqrt(a[0]), __builtin_sqrt(a[1])}; }
INLINE vec larger(vec a, vec b) { return (vec)(((mask)a & (a > b)) | ((mask)b & ~(a > b))); }
INLINE vec widen(vec32 a) { return (vec){a[0], a[1]}; }
INLINE vec evens(vec a, vec b, int round) { return (void)round, (vec){a[0], b[0]}; }
INLINE vec odds(vec a, vec b, int round) { return (void)round, (vec){a[1], b[1]}; }
/* With two lanes, a part of a vector is one element. */
INLINE vec load_first(const void *p, int64_t n) {
    double x;
    memcpy(&x, p, sizeof x);
    return (void)n, (vec){x, 0};
}
INLINE vec32 load_first32(const void *p, int64_t n) {
    float x;
    memcpy(&x, p, sizeof x);
    return (void)n, (vec32){x, 0};
}
INLINE void store_first(double *p, vec a, int64_t n) { (void)n, *p = a[0]; }

#endif

INLINE vec splat(double x) { return x - (vec){0}; }
INLINE vec magnitude(vec a) { return (vec)((mask)a & INT64_MAX); }

/* Loads and stores take a count of at least 1, and move no more than a vector. */
INLINE vec load(const void *p, int64_t n) {
    vec a;
    if (n < LANES) return load_first(p, n);
    memcpy(&a, p, sizeof a);
    return a;
}

INLINE vec load32(const void *p, int64_t n) {
    vec32 a;
    if (n < LANES) return widen(load_first32(p, n));
    memcpy(&a, p, sizeof a);
    return widen(a);
}

INLINE void store(double *p, vec a, int64_t n) {
    if (n < LANES) store_first(p, a, n);
    else memcpy(p, &a, sizeof a);
}

/* The first n lanes of a, then zeros. */
INLINE vec clip(vec a, int64_t n) {
    static const int64_t edge[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    return n < LANES ? (vec)((mask)a & (mask)load(edge + 8 - n, LANES)) : a;
}

/* a * b - p exactly, where p is the rounded product (Dekker 1971, without FMA). */
INLINE vec product_error(vec a, vec b, vec p) {
#if HAS_FMA
    return fmadd(a, b, -p);
#else
    vec s = a * 134217729.0, a1 = s - (s - a), a2 = a - a1;
    vec t = b * 134217729.0, b1 = t - (t - b), b2 = b - b1;
    return ((a1 * b1 - p) + a1 * b2 + a2 * b1) + a2 * b2;
#endif
}

/* Add a * b to *sum, which is the larger, and return what rounding left out. */
INLINE vec add_product(vec a, vec b, vec *sum) {
    vec before = *sum;
    *sum = fmadd(a, b, before);
#if HAS_FMA
    return fmadd(a, b, before - *sum);
#else
    return (a * b + (before - *sum)) + product_error(a, b, a * b);
#endif
}

#endif
