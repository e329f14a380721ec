/* The sine and the cosine of float32 arrays. The rare large angle goes to the C library. */
#include "approximations.h"
#include "kernels.h"

enum { BLOCK = 256 };
#define LARGE 0x1p20f /* below it, the number of quarter turns times HALF_PI_HIGH is exact */
#define HALF_PI_HIGH 0x1.921fb544p0
#define HALF_PI_LOW 0x1.0b4611a626331p-34

typedef struct {
    const float *x;
    float *y;
    uint32_t quarters;
} sine_job;

/* sin(x + quarters * pi / 2), from the Taylor series of both functions within an eighth of a turn. */
PX_INLINE float moderate_sine(float x, uint32_t quarters) {
    const float rounded = PX_FMA(x, 0.636619772f, PX_ROUNDER);
    const double turns = rounded - PX_ROUNDER;
    const float r = (float)PX_FMA64(turns, -HALF_PI_LOW, PX_FMA64(turns, -HALF_PI_HIGH, (double)x)), s = r * r;
    const float odd = PX_FMA(PX_FMA(PX_FMA(1.0f / 362880, s, -1.0f / 5040), s, 1.0f / 120), s, -1.0f / 6);
    const float even = PX_FMA(PX_FMA(PX_FMA(-1.0f / 3628800, s, 1.0f / 40320), s, -1.0f / 720), s, 1.0f / 24);
    const float sine = __builtin_copysignf(PX_FMA(odd * s, r, r), r), cosine = PX_FMA(PX_FMA(even, s, -0.5f), s, 1.0f);
    const uint32_t quadrant = px_bits_f32(rounded) + quarters;
    return px_from_bits_f32(px_bits_f32(quadrant & 1 ? cosine : sine) ^ (quadrant & 2) << 30);
}

static void sines(const void *arguments, int64_t begin, int64_t end, int worker) {
    const sine_job job = *(const sine_job *)arguments;
    (void)worker;
    for (int64_t first = begin; first < end; first += BLOCK) {
        const int64_t last = px_min(first + BLOCK, end);
        int has_large = 0;
        _Pragma("omp simd reduction(|:has_large)") for (int64_t i = first; i < last; i++) {
            has_large |= __builtin_fabsf(job.x[i]) >= LARGE;
            job.y[i] = moderate_sine(job.x[i], job.quarters);
        }
        for (int64_t i = first; has_large && i < last; i++)
            if (__builtin_fabsf(job.x[i]) >= LARGE)
                job.y[i] = job.quarters ? __builtin_cosf(job.x[i]) : __builtin_sinf(job.x[i]);
    }
}

void px_sine_f32(px_context *context, const float *x, float *y, int64_t count, int is_cosine) {
    px_parallel(context, sines, &(sine_job){x, y, is_cosine != 0}, count, count * 2);
}
