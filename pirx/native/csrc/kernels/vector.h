/* Vectors of the target's width. The including file first defines PX_BITS as 32 or 64, which sets `real`. */
#ifndef PX_VECTOR_H
#define PX_VECTOR_H

#include "kernels.h"

#if PX_BITS == 32
typedef float real;
typedef int32_t lane_bits;
#define TYPED(name) name##_f32
#define X86(name) name##_ps
#else
typedef double real;
typedef int64_t lane_bits;
#define TYPED(name) name##_f64
#define X86(name) name##_pd
#endif

enum { LANES = PX_VECTOR_BYTES / sizeof(real), PANEL = LANES * PX_PANEL_VECTORS };
typedef real vector __attribute__((vector_size(PX_VECTOR_BYTES)));
typedef lane_bits mask __attribute__((vector_size(PX_VECTOR_BYTES)));

/* The rows whose sums for a whole panel fill the registers. WebAssembly's engines keep some of those for themselves. */
#ifdef __wasm__
enum { WHOLE_TILE_ROWS = 4 };
#else
enum { WHOLE_TILE_ROWS = 6 };
#endif

#if defined(__SANITIZE_ADDRESS__) /* instrumenting the unrolled kernels takes minutes */
#define UNROLLED
#elif defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

PX_INLINE vector splat(real x) { return x - (vector){0}; }

PX_INLINE vector load(const real *from) {
    vector x;
    __builtin_memcpy(&x, from, sizeof x);
    return x;
}

PX_INLINE void store(real *to, vector x) { __builtin_memcpy(to, &x, sizeof x); }

PX_INLINE vector choose(mask which, vector a, vector b) { return (vector)((which & (mask)a) | (~which & (mask)b)); }

/* `at_least` and `at_most` keep a NaN in `x`. */
#if defined(__AVX512F__)
#include <immintrin.h>
PX_INLINE vector multiply_add(vector a, vector b, vector c) { return X86(_mm512_fmadd)(a, b, c); }
PX_INLINE vector at_least(vector x, vector low) { return X86(_mm512_max)(low, x); }
PX_INLINE vector at_most(vector x, vector high) { return X86(_mm512_min)(high, x); }
#elif defined(__AVX2__) && defined(__FMA__)
#include <immintrin.h>
PX_INLINE vector multiply_add(vector a, vector b, vector c) { return X86(_mm256_fmadd)(a, b, c); }
PX_INLINE vector at_least(vector x, vector low) { return X86(_mm256_max)(low, x); }
PX_INLINE vector at_most(vector x, vector high) { return X86(_mm256_min)(high, x); }
#elif defined(__aarch64__)
#include <arm_neon.h>
PX_INLINE vector multiply_add(vector a, vector b, vector c) { return TYPED(vfmaq)(c, a, b); }
PX_INLINE vector at_least(vector x, vector low) { return TYPED(vmaxq)(x, low); }
PX_INLINE vector at_most(vector x, vector high) { return TYPED(vminq)(x, high); }
#elif defined(__wasm_simd128__) && PX_BITS == 32
PX_INLINE vector multiply_add(vector a, vector b, vector c) { return a * b + c; }
PX_INLINE vector at_least(vector x, vector low) { return __builtin_wasm_pmax_f32x4(x, low); }
PX_INLINE vector at_most(vector x, vector high) { return __builtin_wasm_pmin_f32x4(x, high); }
#else
PX_INLINE vector multiply_add(vector a, vector b, vector c) { return a * b + c; }
PX_INLINE vector at_least(vector x, vector low) { return choose((mask)(x < low), low, x); }
PX_INLINE vector at_most(vector x, vector high) { return choose((mask)(x > high), high, x); }
#endif

/* The first `count` lanes, from 0 to LANES. The others load as zero. */
#if defined(__AVX512F__)
PX_INLINE vector load_part(const real *from, int count) { return X86(_mm512_maskz_loadu)((1u << count) - 1, from); }
PX_INLINE void store_part(real *to, vector x, int count) { X86(_mm512_mask_storeu)(to, (1u << count) - 1, x); }
#else
PX_OUTLINE vector load_few(const real *from, int count) {
    vector x = {0};
    UNROLLED for (int lane = 0; lane < LANES; lane++)
        if (lane < count) x[lane] = from[lane];
    return x;
}
PX_OUTLINE void store_few(real *to, vector x, int count) {
    UNROLLED for (int lane = 0; lane < LANES; lane++)
        if (lane < count) to[lane] = x[lane];
}
PX_INLINE vector load_part(const real *from, int count) {
    return PX_UNLIKELY(count < LANES) ? load_few(from, count) : load(from);
}
PX_INLINE void store_part(real *to, vector x, int count) {
    if (PX_UNLIKELY(count < LANES))
        store_few(to, x, count);
    else
        store(to, x);
}
#endif

/* From float16. Only float32 kernels call it. */
PX_INLINE vector load_halves(const uint16_t *from) {
#if PX_BITS != 32
    return splat(*from);
#elif defined(__AVX2__) && defined(__FMA__) /* each such processor has F16C, for which the compiler has no flag here */
    vector x;
    __asm__("vcvtph2ps %1, %0" : "=v"(x) : "m"(*(const uint16_t(*)[LANES])from));
    return x;
#elif defined(__aarch64__)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#else
    typedef uint16_t halves __attribute__((vector_size(PX_VECTOR_BYTES / 2)));
    halves narrow;
    __builtin_memcpy(&narrow, from, sizeof narrow);
    const mask bits = __builtin_convertvector(narrow, mask), size = bits & 0x7fff;
    const mask normal = (size << 13) + 0x38000000 + ((size >= 0x7c00) & 0x38000000);
    const vector x = choose(size < 0x400, __builtin_convertvector(size, vector) * 0x1p-24f, (vector)normal);
    return (vector)((mask)x | ((bits > 0x7fff) & INT32_MIN));
#endif
}

PX_INLINE real sum_lanes(vector x) {
#if defined(__AVX512F__)
    return X86(_mm512_reduce_add)(x);
#else
    UNROLLED for (int half = LANES / 2; half; half /= 2)
        UNROLLED for (int lane = 0; lane < half; lane++) x[lane] += x[lane + half];
    return x[0];
#endif
}

/* Of lanes that are not NaN. */
PX_INLINE real largest_lane(vector x) {
#if defined(__AVX512F__)
    return X86(_mm512_reduce_max)(x);
#else
    real largest = x[0];
    UNROLLED for (int lane = 1; lane < LANES; lane++) largest = x[lane] > largest ? x[lane] : largest;
    return largest;
#endif
}

PX_INLINE vector magnitude(vector x) { return (vector)((mask)x & ~(mask)splat(-0.0)); }

PX_INLINE int any_lane(mask which) {
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask((__m512i)which, (__m512i)which) != 0;
#elif defined(__AVX2__) && defined(__FMA__)
    return _mm256_movemask_epi8((__m256i)which) != 0;
#else
    typedef uint64_t halves __attribute__((vector_size(16)));
    return (((halves)which)[0] | ((halves)which)[1]) != 0;
#endif
}

/* The part of an epilogue that happens in registers, for `count` results at `position` whose first is in `column`. */
PX_INLINE vector finish(const px_epilogue *epilogue, vector x, int64_t column, int64_t position, int count) {
    if (epilogue->scale) x *= load((const real *)epilogue->scale + column);
    if (epilogue->shift) x += load((const real *)epilogue->shift + column);
    if (epilogue->residual) x += load_part((const real *)epilogue->residual + position, count);
    return epilogue->clamps ? at_most(at_least(x, splat(epilogue->low)), splat(epilogue->high)) : x;
}

PX_INLINE void activate(const px_epilogue *epilogue, void *data, int64_t rows, int64_t length, int64_t step) {
    if (!epilogue->activation) return;
    if (length == step)
        epilogue->activation(data, 1, rows * length, 0, epilogue->scalars);
    else
        epilogue->activation(data, rows, length, step, epilogue->scalars);
}

#endif
