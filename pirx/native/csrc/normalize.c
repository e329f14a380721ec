#define PX_BITS 32
#include "approximations.h"
#include "vector.h"

enum { RUN = 2048 };

typedef struct {
    const float *x;
    float *y;
    int64_t length;
    const float *scale, *bias;
    float epsilon;
} rows_job;

PX_INLINE void shift_and_scale(const float *x, float *y, int64_t length, float shift, float scale) {
    int64_t i = 0;
    for (; i + LANES <= length; i += LANES) store(y + i, (load(x + i) - shift) * scale);
    if (i < length) store_part(y + i, (load_part(x + i, (int)(length - i)) - shift) * scale, (int)(length - i));
}

/* Short rows go through each step together, so that the exponentials fill whole vectors and latencies overlap. */
static void softmax_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    const rows_job *job = arguments;
    const int64_t length = job->length, together = px_max(1, RUN / length);
    (void)worker;
    for (int64_t row = begin; row < end; row += together) {
        const int64_t count = px_min(together, end - row) * length;
        const float *x = job->x + row * length;
        float *y = job->y + row * length;
        for (int64_t at = 0; at < count; at += length) shift_and_scale(x + at, y + at, length, px_largest_f32(x + at, length), 1);
        PX_SIMD for (int64_t i = 0; i < count; i++) y[i] = px_exp_f32(y[i]);
        for (int64_t at = 0; at < count; at += length) shift_and_scale(y + at, y + at, length, 0, 1 / px_sum_f32(y + at, length));
    }
}

static void layer_norm_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    const rows_job *job = arguments;
    const int64_t length = job->length;
    (void)worker;
    for (int64_t row = begin; row < end; row++) {
        const float *x = job->x + row * length;
        float *y = job->y + row * length;
        shift_and_scale(x, y, length, px_sum_f32(x, length) / (float)length, 1);
        double squares = 0;
        for (int64_t i = 0; i < length;) {
            vector sums = splat(0);
            for (const int64_t stop = px_min(i + RUN, length); i < stop; i += LANES) {
                const vector centred = load_part(y + i, (int)px_min(LANES, stop - i));
                sums = multiply_add(centred, centred, sums);
            }
            squares += sum_lanes(sums);
        }
        const float factor = 1 / __builtin_sqrtf((float)squares / (float)length + job->epsilon);
        const float *scale = job->scale, *bias = job->bias;
        PX_SIMD for (int64_t i = 0; i < length; i++) y[i] = PX_FMA(y[i] * factor, scale[i], bias[i]);
    }
}

void px_softmax_f32(px_context *context, const float *x, float *y, int64_t rows, int64_t length) {
    if (length) px_parallel(context, softmax_rows, &(rows_job){x, y, length, NULL, NULL, 0}, rows, rows * length);
}

void px_layer_norm_f32(px_context *context, const float *x, float *y, int64_t rows, int64_t length, const float *scale,
                       const float *bias, float epsilon) {
    if (length) px_parallel(context, layer_norm_rows, &(rows_job){x, y, length, scale, bias, epsilon}, rows, rows * length);
}
