/* Arithmetic on single values as NumPy does it, where C's operators differ or are undefined. */
#ifndef PX_SCALAR_H
#define PX_SCALAR_H

#include "approximations.h"

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t i8;
typedef int16_t i16;
typedef int32_t i32;
typedef int64_t i64;
typedef float f32;
typedef double f64;

/* Complex numbers are only moved, taken apart and put together. C's own arithmetic on them is not NumPy's. */
typedef float _Complex c64;
typedef double _Complex c128;

PX_INLINE c64 px_complex_f32(f32 real, f32 imag) {
    c64 z = real;
    __imag__ z = imag;
    return z;
}

PX_INLINE c128 px_complex_f64(f64 real, f64 imag) {
    c128 z = real;
    __imag__ z = imag;
    return z;
}

/* A float16 is a u16 in memory, and an f32 that holds the same number in a variable. */
PX_INLINE f32 px_from_half(u16 half) {
    const u32 size = half & 0x7fffu, sign = (u32)(half >> 15) << 31;
    const u32 normal = (size << 13) + (size >= 0x7c00 ? 0x70000000u : 0x38000000u);
    return px_from_bits_f32(sign | (size < 0x400 ? px_bits_f32((f32)(i32)size * 0x1p-24f) : normal));
}

PX_INLINE u16 px_to_half(f64 x) {
    const f64 size = __builtin_fabs(x);
    const u64 bits = px_bits_f64(size), sign = px_bits_f64(x) >> 63 << 15;
    const u64 small = px_bits_f64(size + 0x1p28) - px_bits_f64(0x1p28); /* the addition rounds to a multiple of 2^-24 */
    const u64 normal = (bits - (UINT64_C(1008) << 52) + ((UINT64_C(1) << 41) - 1) + (bits >> 42 & 1)) >> 42;
    return (u16)(sign | (x != x ? 0x7e00 : size >= 65520.0 ? 0x7c00 : size < 0x1p-14 ? small : normal));
}

PX_INLINE f32 px_round_half(f64 x) { return px_from_half(px_to_half(x)); }

PX_INLINE f32 px_next_half(f32 from, f32 to) {
    if (from != from || to != to) return from + to;
    if (from == to) return from;
    if (from == 0) return __builtin_copysignf(0x1p-24f, to);
    return px_from_half((u16)(px_to_half(from) + ((from < to) == (from > 0) ? 1 : -1)));
}

/* NumPy leaves a float that is out of range to the processor. These give what its x86-64 builds do. */
PX_INLINE i32 px_i32_of_f64(f64 x) { return (i32)(x > -2147483649.0 && x < 2147483648.0 ? x : -2147483648.0); }
PX_INLINE i32 px_i32_of_f32(f32 x) { return (i32)(__builtin_fabsf(x) < 0x1p31f ? x : -0x1p31f); }
#define px_truncate_i32(x) _Generic(x, f32: px_i32_of_f32, default: px_i32_of_f64)(x)
PX_INLINE i64 px_truncate_i64(f64 x) { return (i64)(__builtin_fabs(x) < 0x1p63 ? x : -0x1p63); }
#if defined(__x86_64__) /* quicker for one value, but a loop with it does not vectorize */
PX_INLINE i64 px_truncate_one_f32(f32 x) {
    return __builtin_ia32_cvttss2si64((f32 __attribute__((vector_size(16)))){x, x, x, x});
}
PX_INLINE i64 px_truncate_one_f64(f64 x) {
    return __builtin_ia32_cvttsd2si64((f64 __attribute__((vector_size(16)))){x, x});
}
#else
#define px_truncate_one_f32 px_truncate_i64
#define px_truncate_one_f64 px_truncate_i64
#endif
PX_INLINE u64 px_truncate_u64(f64 x) {
    return x >= 0x1p63 ? (u64)px_truncate_i64(x - 0x1p63) ^ UINT64_C(1) << 63 : (u64)px_truncate_i64(x);
}

/* `W` is an unsigned type in which `T` wraps around without being promoted to int. */
#define PX_INTEGER(T, W) \
    PX_INLINE T px_add_##T(T a, T b) { return (T)((W)a + (W)b); } \
    PX_INLINE T px_subtract_##T(T a, T b) { return (T)((W)a - (W)b); } \
    PX_INLINE T px_multiply_##T(T a, T b) { return (T)((W)a * (W)b); } \
    PX_INLINE T px_left_shift_##T(T a, T b) { return (u64)b < 8 * sizeof(T) ? (T)((W)a << b) : 0; } \
    PX_INLINE T px_power_##T(T a, T b) { \
        W result = 1, base = (W)a; \
        for (; b > 0; b /= 2, base *= base) result *= b % 2 ? base : 1; \
        return (T)result; \
    }
#define PX_UNSIGNED(T, W) \
    PX_INTEGER(T, W) \
    PX_INLINE T px_floor_divide_##T(T a, T b) { return b ? a / b : 0; } \
    PX_INLINE T px_remainder_##T(T a, T b) { return b ? a % b : 0; } \
    PX_INLINE T px_fmod_##T(T a, T b) { return b ? a % b : 0; } \
    PX_INLINE T px_right_shift_##T(T a, T b) { return b < 8 * sizeof(T) ? a >> b : 0; } \
    PX_INLINE T px_absolute_##T(T a) { return a; }
#define PX_IS_POWER_OF_TWO(b) (__builtin_constant_p(b) && b > 0 && !(b & (b - 1)))
#define PX_SIGNED(T, W) \
    PX_INTEGER(T, W) \
    PX_INLINE T px_absolute_##T(T a) { return a < 0 ? px_subtract_##T(0, a) : a; } \
    PX_INLINE T px_fmod_##T(T a, T b) { return b == 0 || b == -1 ? 0 : a % b; } \
    PX_INLINE T px_floor_divide_##T(T a, T b) { \
        if (PX_IS_POWER_OF_TWO(b)) return a >> __builtin_ctzll((u64)b); \
        if (__builtin_constant_p(b) && b > 0) return (T)((T)((W)(a < 0 ? ~a : a) / (W)b) ^ (a < 0 ? -1 : 0)); \
        if (b == 0 || b == -1) return b ? px_subtract_##T(0, a) : 0; \
        return (T)(a / b - (a % b != 0 && (a ^ b) < 0)); \
    } \
    PX_INLINE T px_remainder_##T(T a, T b) { \
        if (PX_IS_POWER_OF_TWO(b)) return a & (b - 1); \
        const T rest = px_fmod_##T(a, b); \
        return rest != 0 && (rest ^ b) < 0 ? (T)(rest + b) : rest; \
    } \
    PX_INLINE T px_right_shift_##T(T a, T b) { return a >> ((u64)b < 8 * sizeof(T) ? b : (T)(8 * sizeof(T) - 1)); }

PX_UNSIGNED(u8, u32)
PX_UNSIGNED(u16, u32)
PX_UNSIGNED(u32, u32)
PX_UNSIGNED(u64, u64)
PX_SIGNED(i8, u32)
PX_SIGNED(i16, u32)
PX_SIGNED(i32, u32)
PX_SIGNED(i64, u64)

/* For dividing many numbers by one: 2 ** (63 + bits) / b, rounded up, where `bits` hold `b - 1`. 0 if it is of no use. */
#if defined(__SIZEOF_INT128__) && !defined(__wasm__)
PX_OUTLINE u64 px_reciprocal(i64 b) {
    return b < 2 ? 0 : (u64)((((unsigned __int128)1 << (127 - __builtin_clzll((u64)b - 1))) - 1) / (u64)b) + 1;
}

PX_INLINE i64 px_divide_by_reciprocal(i64 a, i64 b, u64 reciprocal) {
    if (PX_UNLIKELY(!reciprocal)) return b == 1 ? a : px_floor_divide_i64(a, b);
    const u64 high = (u64)((unsigned __int128)(u64)(a ^ a >> 63) * reciprocal >> 64);
    return (i64)(high >> (63 - __builtin_clzll((u64)b - 1))) ^ a >> 63;
}
#else
#define px_reciprocal(b) 0
#define px_divide_by_reciprocal(a, b, reciprocal) px_floor_divide_i64(a, b)
#endif

/* The arithmetic of sizes. */
#define PX_WATCHED(name, builtin) \
    PX_INLINE i64 px_watched_##name(i64 a, i64 b, int *overflowed) { \
        if (PX_UNLIKELY(builtin(a, b, &a))) *overflowed = 1; \
        return a; \
    }
PX_WATCHED(add, __builtin_add_overflow)
PX_WATCHED(subtract, __builtin_sub_overflow)
PX_WATCHED(multiply, __builtin_mul_overflow)
#define px_minimum_i64 px_min
#define px_maximum_i64 px_max

/* The least and the greatest that an integer may be. Where a step might overflow, `*is_safe` is cleared. */
typedef struct {
    i64 low, high;
} px_range;

/* Whether a counter with these bounds takes so few steps that its loop need not look for an interrupt, and cannot wrap. */
PX_INLINE int px_is_short_count(i64 low, i64 high, i64 step) {
    return ((u64)high - (u64)low < 1 << 26) & (low > INT64_MIN / 2) & (high < INT64_MAX / 2) &
           ((u64)step - 1 < UINT32_MAX);
}

/* A counter that starts at `first`, and after that stays `gap`, which is 0 or 1, or more short of `limit`. */
PX_INLINE px_range px_range_count_up(i64 first, i64 limit, int gap, i64 step, int *is_safe) {
    const i64 last = limit > first ? limit - gap : first;
    *is_safe &= px_is_short_count(first, last, step);
    return (px_range){first, last};
}

PX_INLINE px_range px_range_count_down(i64 first, i64 limit, int gap, i64 step, int *is_safe) {
    const i64 last = limit < first ? limit + gap : first;
    *is_safe &= px_is_short_count(last, first, step);
    return (px_range){last, first};
}

/* What is left of `a` where it is `gap` or more below, or above, `b`. */
PX_INLINE px_range px_range_below(px_range a, px_range b, int gap) {
    return (px_range){a.low, px_min(a.high, b.high - (gap && b.high > INT64_MIN))};
}

PX_INLINE px_range px_range_above(px_range a, px_range b, int gap) {
    return (px_range){px_max(a.low, b.low + (gap && b.low < INT64_MAX)), a.high};
}

PX_INLINE px_range px_range_add(px_range a, px_range b, int *is_safe) {
    if (PX_UNLIKELY(__builtin_add_overflow(a.low, b.low, &a.low) || __builtin_add_overflow(a.high, b.high, &a.high)))
        *is_safe = 0;
    return a;
}

PX_INLINE px_range px_range_subtract(px_range a, px_range b, int *is_safe) {
    if (PX_UNLIKELY(__builtin_sub_overflow(a.low, b.high, &a.low) || __builtin_sub_overflow(a.high, b.low, &a.high)))
        *is_safe = 0;
    return a;
}

PX_INLINE px_range px_range_multiply(px_range a, px_range b, int *is_safe) {
    i64 p, q, r, s;
    if (__builtin_mul_overflow(a.low, b.low, &p) | __builtin_mul_overflow(a.low, b.high, &q) |
        __builtin_mul_overflow(a.high, b.low, &r) | __builtin_mul_overflow(a.high, b.high, &s))
        *is_safe = 0;
    return (px_range){px_min(px_min(p, q), px_min(r, s)), px_max(px_max(p, q), px_max(r, s))};
}

/* Independent turns run in groups of PX_LANES. A group gives up after so many turns of its inner loops, or when idle lanes
 * have used up the credit. The first few groups show whether the rest are worth threads. */
enum { PX_LANES = 16, PX_LEAST_BUSY = 4, PX_LANE_CREDIT = 2048, PX_MOST_LANE_TURNS = 1 << 18 };
enum { PX_FIRST_GROUPS = 4, PX_MOST_GROUPS = 64 };

/* Not zero if `a` needs more than `bits` and a sign. It vectorizes, where a test for overflow does not. */
PX_INLINE u64 px_excess(i64 a, int bits) { return ((u64)a + (UINT64_C(1) << bits)) >> (bits + 1); }

/* A choice that is as likely to go one way as the other, so that a branch would often be mispredicted. */
#define PX_EITHER(condition, a, b) (__builtin_expect_with_probability(condition, 1, 0.5) ? (a) : (b))

/* The same for integers, which are hidden from the optimizer so that it does not split the paths again. */
PX_INLINE i64 px_either_integer(int condition, i64 a, i64 b) {
    if (!__builtin_constant_p(a) || !__builtin_constant_p(b)) __asm__("" : "+r"(a), "+r"(b));
    return PX_EITHER(condition, a, b);
}

#if defined(__clang__) /* it unrolls by itself */
#define PX_UNROLL_SHORT_LOOP
#else
#define PX_UNROLL_SHORT_LOOP _Pragma("GCC unroll 8")
#endif

/* Whether a ** b, with b >= 0, is past int64. */
PX_INLINE int px_power_overflow(i64 a, i64 b, i64 *result) {
    for (*result = 1; b > 0; b /= 2) {
        if (b % 2 && __builtin_mul_overflow(*result, a, result)) return 1;
        if (b > 1 && __builtin_mul_overflow(a, a, &a)) return 1;
    }
    return 0;
}

/* The C library's `fmod` goes bit by bit. With a quotient that is right or one too large, a fused step is exact too. */
PX_INLINE f64 px_fmod_f64(f64 a, f64 b) {
#if defined(__FMA__) || defined(__aarch64__)
    const f64 size = __builtin_fabs(b), quotient = __builtin_fabs(a) / size;
    if (quotient < 0x1p52 && size < __builtin_inf()) {
        const f64 rest = __builtin_fma(-__builtin_trunc(quotient), size, __builtin_fabs(a));
        return __builtin_copysign(rest < 0 ? rest + size : rest, a);
    }
#endif
    return __builtin_fmod(a, b);
}

PX_INLINE f32 px_fmod_f32(f32 a, f32 b) { return (f32)px_fmod_f64(a, b); }

/* `F` is the suffix of the C library's functions. A sort key orders as its number does, with NaN last.
 * Of 0.0 and -0.0, an extreme is the second, as in NumPy's x86-64 builds. */
#define PX_FLOAT(T, F, U) \
    PX_INLINE T px_maximum_##T(T a, T b) { \
        const T larger = a > b ? a : b; \
        return a != a ? a : larger; \
    } \
    PX_INLINE T px_minimum_##T(T a, T b) { \
        const T smaller = a < b ? a : b; \
        return a != a ? a : smaller; \
    } \
    PX_INLINE T px_remainder_##T(T a, T b) { \
        const T rest = px_fmod_##T(a, b); \
        return rest == 0 ? __builtin_copysign##F(0, b) : (b < 0) != (rest < 0) ? rest + b : rest; \
    } \
    PX_INLINE T px_floor_divide_##T(T a, T b) { \
        if (b == 0) return a / b; \
        const T rest = px_fmod_##T(a, b), quotient = (a - rest) / b - (rest != 0 && (b < 0) != (rest < 0)); \
        if (quotient == 0) return __builtin_copysign##F(0, a / b); \
        const T whole = __builtin_floor##F(quotient); \
        return quotient - whole > (T)0.5 ? whole + 1 : whole; \
    } \
    PX_INLINE u64 px_sort_key_##T(T x) { \
        const U bits = px_bits_##T(x + 0), sign = (U)1 << (8 * sizeof(U) - 1); \
        return x != x ? (U) - 1 : bits & sign ? (U)~bits : bits | sign; \
    }

PX_FLOAT(f32, f, u32)
PX_FLOAT(f64, , u64)

/* A position that may count from the end. It is in range if the result, as unsigned, is below `size`. */
PX_INLINE i64 px_wrap(i64 index, i64 size) { return index < 0 ? index + size : index; }

/* The same for an index that has passed its check. It stays in range even if another thread has changed it since. */
PX_INLINE i64 px_wrap_checked(i64 index, i64 size) {
    const u64 position = (u64)px_wrap(index, size), last = (u64)size - 1;
    return (i64)(position < last ? position : last);
}

#endif
