/* The sine and the cosine of arrays. The rare large angle goes to the C library. */
#include "approximations.h"
#include "kernels.h"

enum { BLOCK = 256 };
#define LARGE 0x1p20f /* below it, the number of quarter turns times HALF_PI_HIGH is exact */
#define HALF_PI_HIGH 0x1.921fb544p0
#define HALF_PI_LOW 0x1.0b4611a626331p-34
#define HALF_PI_MIDDLE 0x1.0b4611a6p-34 /* with the next two, HALF_PI_LOW in pieces whose products are exact too */
#define HALF_PI_LOWER 0x1.3198a2ep-69
#define HALF_PI_LOWEST 0x1.b839a252049c1p-104

typedef struct {
    const void *x;
    void *y;
    uint32_t quarters;
} sine_job;

/* sin(x + quarters * pi / 2), from the Taylor series of both functions within an eighth of a turn. */
PX_INLINE float moderate_sine_f32(float x, uint32_t quarters) {
    const float rounded = PX_FMA(x, 0.636619772f, PX_ROUNDER);
    const double turns = rounded - PX_ROUNDER;
    const float r = (float)PX_FMA64(turns, -HALF_PI_LOW, PX_FMA64(turns, -HALF_PI_HIGH, (double)x)), s = r * r;
    const float odd = PX_FMA(PX_FMA(PX_FMA(1.0f / 362880, s, -1.0f / 5040), s, 1.0f / 120), s, -1.0f / 6);
    const float even = PX_FMA(PX_FMA(PX_FMA(-1.0f / 3628800, s, 1.0f / 40320), s, -1.0f / 720), s, 1.0f / 24);
    const float sine = __builtin_copysignf(PX_FMA(odd * s, r, r), r), cosine = PX_FMA(PX_FMA(even, s, -0.5f), s, 1.0f);
    const uint32_t quadrant = px_bits_f32(rounded) + quarters;
    return px_from_bits_f32(px_bits_f32(quadrant & 1 ? cosine : sine) ^ (quadrant & 2) << 30);
}

/* The same in float64. The angle that is left is kept as `r + tail`, so that its rounding does not show. */
PX_INLINE double moderate_sine_f64(double x, uint64_t quarters) {
    const double rounded = PX_FMA64(x, 0x1.45f306dc9c883p-1, PX_ROUNDER64), turns = rounded - PX_ROUNDER64;
    const double first = x - turns * HALF_PI_HIGH, middle = turns * HALF_PI_MIDDLE, lower = turns * HALF_PI_LOWER;
    const double second = first - middle, r = second - lower, s = r * r;
    const double tail = ((first - second) - middle) + ((second - r) - lower) - turns * HALF_PI_LOWEST;
    double odd = PX_FMA64(PX_FMA64(1.0 / 355687428096000, s, -1.0 / 1307674368000), s, 1.0 / 6227020800);
    odd = PX_FMA64(PX_FMA64(PX_FMA64(odd, s, -1.0 / 39916800), s, 1.0 / 362880), s, -1.0 / 5040);
    odd = PX_FMA64(PX_FMA64(odd, s, 1.0 / 120), s, -1.0 / 6);
    double even = PX_FMA64(PX_FMA64(1.0 / 20922789888000, s, -1.0 / 87178291200), s, 1.0 / 479001600);
    even = PX_FMA64(PX_FMA64(PX_FMA64(PX_FMA64(even, s, -1.0 / 3628800), s, 1.0 / 40320), s, -1.0 / 720), s, 1.0 / 24);
    const double half = 0.5 * s, head = 1 - half;
    const double sine = __builtin_copysign(r + PX_FMA64(odd * s, r, tail * head), r);
    const double cosine = head + (((1 - head) - half) + PX_FMA64(even * s, s, -r * tail));
    const uint64_t quadrant = px_bits_f64(rounded) + quarters;
    return px_from_bits_f64(px_bits_f64(quadrant & 1 ? cosine : sine) ^ (quadrant & 2) << 62);
}

/* `F` is the suffix of the C library's functions, and `I` an integer as wide as `T`. */
#define SINES(name, T, F, I) \
    static void sines_##name(const void *arguments, int64_t begin, int64_t end, int worker) { \
        const sine_job job = *(const sine_job *)arguments; \
        const T *x = job.x; \
        T *y = job.y; \
        (void)worker; \
        for (int64_t first = begin; first < end; first += BLOCK) { \
            const int64_t last = px_min(first + BLOCK, end); \
            I has_large = 0; \
            _Pragma("omp simd reduction(|:has_large)") for (int64_t i = first; i < last; i++) { \
                has_large |= __builtin_fabs##F(x[i]) >= LARGE; \
                y[i] = moderate_sine_##name(x[i], job.quarters); \
            } \
            for (int64_t i = first; has_large && i < last; i++) \
                if (__builtin_fabs##F(x[i]) >= LARGE) y[i] = job.quarters ? __builtin_cos##F(x[i]) : __builtin_sin##F(x[i]); \
        } \
    } \
    void px_sine_##name(px_context *context, const T *x, T *y, int64_t count, int is_cosine) { \
        px_parallel(context, sines_##name, &(sine_job){x, y, is_cosine != 0}, count, count * 2); \
    }

SINES(f32, float, f, int32_t)
SINES(f64, double, , int64_t)
