/* Functions without branches or calls, so that loops over them vectorize.
 * The polynomials are minimax fits for float32, and Taylor series for float64. */
#ifndef PX_APPROXIMATIONS_H
#define PX_APPROXIMATIONS_H

#include "runtime.h"

#if defined(__FMA__) || defined(__aarch64__)
#define PX_FMA(a, b, c) __builtin_fmaf(a, b, c)
#define PX_FMA64(a, b, c) __builtin_fma(a, b, c)
#else
#define PX_FMA(a, b, c) ((a) * (b) + (c))
#define PX_FMA64 PX_FMA
#endif

PX_INLINE uint32_t px_bits_f32(float x) {
    return (union {
               float value;
               uint32_t bits;
           }){.value = x}
        .bits;
}

PX_INLINE float px_from_bits_f32(uint32_t bits) {
    return (union {
               uint32_t bits;
               float value;
           }){.bits = bits}
        .value;
}

#define PX_ROUNDER 12582912.0f /* adding it rounds to an integer, which is then in the low bits */

#define PX_EXP_COEFFICIENTS 0.00138147893f, 0.00836872861f, 0.041668385f, 0.166665206f, 0.499999935f, 1.0f, 1.0f

/* e^x for x near n ln 2, less the factor 2^n. */
PX_INLINE float px_exp_remainder(float x, float n) {
    const float r = PX_FMA(n, -1.42860677e-6f, PX_FMA(n, -0.693145752f, x));
    static const float c[] = {PX_EXP_COEFFICIENTS};
    const float p = PX_FMA(PX_FMA(PX_FMA(c[0], r, c[1]), r, c[2]), r, c[3]);
    return PX_FMA(PX_FMA(PX_FMA(p, r, c[4]), r, c[5]), r, c[6]);
}

PX_INLINE float px_exp_f32(float x) {
    /* What vanishes is multiplied by zero, since a product that underflows is slow. Masks make that common. */
    const float bounded = x > 89.0f ? 89.0f : x, kept = x < -104.0f ? 0.0f : bounded;
    const float rounded = PX_FMA(kept, 1.44269504f, PX_ROUNDER);
    const uint32_t n = px_bits_f32(rounded) - px_bits_f32(PX_ROUNDER) + 254, half = n >> 1;
    const float first = px_from_bits_f32(half << 23), second = px_from_bits_f32((n - half) << 23);
    return px_exp_remainder(kept, rounded - PX_ROUNDER) * first * (x < -104.0f ? 0.0f : second);
}

/* e^x where the result is known to be a normal number. */
PX_INLINE float px_exp_moderate(float x) {
    const float rounded = PX_FMA(x, 1.44269504f, PX_ROUNDER);
    return px_exp_remainder(x, rounded - PX_ROUNDER) * px_from_bits_f32((px_bits_f32(rounded) + 127) << 23);
}

PX_INLINE float px_tanh_f32(float x) {
    const float size = __builtin_fabsf(x), s = x * x;
    float p = PX_FMA(-0.00571750141f, s, 0.0206510489f);
    p = PX_FMA(PX_FMA(PX_FMA(p, s, -0.0537436625f), s, 0.133314937f), s, -0.33333284f);
    const float near = PX_FMA(p * s, size, size);
    const float far = 1.0f - 2.0f / (px_exp_moderate(size > 10.0f ? 20.0f : size + size) + 1.0f);
    return __builtin_copysignf(size < 0.625f ? near : far, x);
}

PX_INLINE float px_erf_f32(float x) {
    const float size = __builtin_fabsf(x), a = size > 4.0f ? 4.0f : size, s = a * a;
    float p = PX_FMA(PX_FMA(7.88912297e-05f, s, -0.000802084244f), s, 0.00518953549f);
    p = PX_FMA(PX_FMA(PX_FMA(PX_FMA(p, s, -0.0268544447f), s, 0.112836002f), s, -0.376126271f), s, 0.128379166f);
    float q = PX_FMA(PX_FMA(-0.00165939624f, a, 0.0213180212f), a, -0.127865442f); /* log2 of erfc */
    q = PX_FMA(PX_FMA(PX_FMA(q, a, -0.944237367f), a, -1.61211641f), a, -0.00385624202f);
    const float rounded = q + PX_ROUNDER, r = q - (rounded - PX_ROUNDER);
    float e = PX_FMA(PX_FMA(0.00132647665f, r, 0.00967151156f), r, 0.055507336f);
    e = PX_FMA(PX_FMA(PX_FMA(e, r, 0.240222421f), r, 0.693146978f), r, 1.0f);
    const float far = PX_FMA(-e, px_from_bits_f32((px_bits_f32(rounded) + 127) << 23), 1.0f), near = PX_FMA(p, a, a);
    return __builtin_copysignf(a < 1.0f ? near : far, x);
}

PX_INLINE float px_log_f32(float x) {
    const float normal = x < 0x1p-126f ? x * 0x1p23f : x;
    const uint32_t shifted = px_bits_f32(normal) + (0x3f800000 - 0x3f3504f3); /* splits at the root of a half */
    const float n = (float)(int32_t)(shifted >> 23) - (x < 0x1p-126f ? 150.0f : 127.0f);
    const float f = px_from_bits_f32((shifted & 0x7fffff) + 0x3f3504f3) - 1.0f;
    float p = PX_FMA(PX_FMA(PX_FMA(-0.0786021173f, f, 0.128814116f), f, -0.131284056f), f, 0.141812131f);
    p = PX_FMA(PX_FMA(PX_FMA(PX_FMA(p, f, -0.166245959f), f, 0.20002286f), f, -0.25000809f), f, 0.333333167f);
    const float result = PX_FMA(n, 0.693145752f, PX_FMA(PX_FMA(p, f, -0.5f), f * f, n * 1.42860677e-6f) + f);
    const float special = x == 0.0f ? -__builtin_inff() : __builtin_nanf(""), finite = x > 0.0f ? result : special;
    return x == __builtin_inff() ? x : finite;
}

PX_INLINE uint64_t px_bits_f64(double x) {
    return (union {
               double value;
               uint64_t bits;
           }){.value = x}
        .bits;
}

PX_INLINE double px_from_bits_f64(uint64_t bits) {
    return (union {
               uint64_t bits;
               double value;
           }){.bits = bits}
        .value;
}

#define PX_ROUNDER64 0x1.8p52
#define PX_LN2_HIGH 0x1.62e42feep-1 /* short enough that its product with an exponent is exact */
#define PX_LN2_LOW 0x1.a39ef35793c76p-33

/* e^r - 1, where r = x - n ln 2. The even and the odd terms are summed apart, which halves the latency. */
PX_INLINE double px_expm1_remainder(double x, double n) {
    const double r = PX_FMA64(n, -PX_LN2_LOW, PX_FMA64(n, -PX_LN2_HIGH, x)), s = r * r;
    double even = PX_FMA64(PX_FMA64(1.0 / 479001600, s, 1.0 / 3628800), s, 1.0 / 40320);
    double odd = PX_FMA64(PX_FMA64(1.0 / 6227020800, s, 1.0 / 39916800), s, 1.0 / 362880);
    even = PX_FMA64(PX_FMA64(PX_FMA64(even, s, 1.0 / 720), s, 1.0 / 24), s, 0.5);
    odd = PX_FMA64(PX_FMA64(PX_FMA64(odd, s, 1.0 / 5040), s, 1.0 / 120), s, 1.0 / 6);
    return PX_FMA64(PX_FMA64(odd, r, even), s, r);
}

PX_INLINE double px_exp_f64(double x) {
    const double bounded = x > 710.0 ? 710.0 : x, kept = x < -746.0 ? 0.0 : bounded;
    const double rounded = PX_FMA64(kept, 1.4426950408889634, PX_ROUNDER64);
    const uint64_t n = px_bits_f64(rounded) - px_bits_f64(PX_ROUNDER64) + 2046, half = n >> 1;
    const double first = px_from_bits_f64(half << 52), second = px_from_bits_f64((n - half) << 52);
    return (px_expm1_remainder(kept, rounded - PX_ROUNDER64) + 1.0) * first * (x < -746.0 ? 0.0 : second);
}

PX_INLINE double px_tanh_f64(double x) {
    const double size = __builtin_fabs(x), twice = size > 20.0 ? 40.0 : size + size;
    const double rounded = PX_FMA64(twice, 1.4426950408889634, PX_ROUNDER64);
    const double power = px_from_bits_f64((px_bits_f64(rounded) + 1023) << 52);
    const double less_one = PX_FMA64(px_expm1_remainder(twice, rounded - PX_ROUNDER64), power, power - 1.0);
    return __builtin_copysign(less_one / (less_one + 2.0), x);
}

PX_INLINE double px_log_f64(double x) {
    const uint64_t root_of_half = UINT64_C(0x3fe6a09e667f3bcd);
    const uint64_t shifted = px_bits_f64(x < 0x1p-1022 ? x * 0x1p52 : x) + (px_bits_f64(1.0) - root_of_half);
    const double n =
        px_from_bits_f64(px_bits_f64(0x1p52) + (shifted >> 52)) - (x < 0x1p-1022 ? 0x1p52 + 1075 : 0x1p52 + 1023);
    const double f = px_from_bits_f64((shifted << 12 >> 12) + root_of_half) - 1.0;
    const double s = f / (2.0 + f), z = s * s, w = z * z, half_square = 0.5 * f * f; /* log(1 + f) is 2 atanh(s) */
    const double odd =
        PX_FMA64(PX_FMA64(PX_FMA64(PX_FMA64(2.0 / 19, w, 2.0 / 15), w, 2.0 / 11), w, 2.0 / 7), w, 2.0 / 3);
    const double even =
        PX_FMA64(PX_FMA64(PX_FMA64(PX_FMA64(2.0 / 21, w, 2.0 / 17), w, 2.0 / 13), w, 2.0 / 9), w, 2.0 / 5);
    const double rest = PX_FMA64(s, PX_FMA64(PX_FMA64(even, z, odd), z, half_square), n * PX_LN2_LOW);
    const double result = PX_FMA64(n, PX_LN2_HIGH, f - (half_square - rest));
    const double special = x == 0.0 ? -__builtin_inf() : __builtin_nan(""), finite = x > 0.0 ? result : special;
    return x == __builtin_inf() ? x : finite;
}

/* These work in float64, which has digits to spare. Only what cancels near zero needs a formula of its own. */
PX_INLINE float px_log2_f32(float x) { return (float)(px_log_f64(x) * 1.4426950408889634); }
PX_INLINE float px_log10_f32(float x) { return (float)(px_log_f64(x) * 0.4342944819032518); }
PX_INLINE float px_exp2_f32(float x) { return (float)px_exp_f64(x * 0.6931471805599453); }

PX_INLINE float px_log1p_f32(float x) {
    const float far = (float)px_log_f64(1.0 + x);
    return __builtin_fabsf(x) < 0x1p-25f ? x : far;
}

PX_INLINE float px_expm1_f32(float x) {
    const float near = (float)(x * (1.0 + 0.5 * x)), far = (float)(px_exp_f64(x) - 1.0);
    return __builtin_fabsf(x) < 0x1p-16f ? near : far;
}

PX_INLINE float px_sinh_f32(float x) {
    const double power = px_exp_f64(x);
    const float far = (float)(0.5 * power - 0.5 / power);
    return __builtin_fabsf(x) < 0x1p-16f ? x : far;
}

PX_INLINE float px_cosh_f32(float x) {
    const double power = px_exp_f64(x);
    return (float)(0.5 * power + 0.5 / power);
}

#endif
