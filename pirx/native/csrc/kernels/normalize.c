#define PX_BITS 32
#include "approximations.h"
#include "vector.h"

enum { RUN = 2048, TOGETHER = 8 };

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

/* The last vector of a row, filled up with -inf. */
PX_INLINE vector load_tail(const float *x, int count) {
    mask lanes;
    UNROLLED for (int lane = 0; lane < LANES; lane++) lanes[lane] = lane;
    return choose((mask)(lanes < count), load_part(x, count), splat(-__builtin_inff()));
}

/* 2^64 e^x for x <= 0, as px_exp_f32 has it. The factor keeps every result normal, and cancels in a softmax. */
PX_INLINE vector scaled_exp(vector x) {
    typedef uint32_t bits __attribute__((vector_size(PX_VECTOR_BYTES)));
    const vector kept = at_least(x, splat(-104)),
                 rounded = multiply_add(kept, splat(1.44269504f), splat(PX_ROUNDER + 191));
    const vector n = rounded - (PX_ROUNDER + 191);
    const vector r = multiply_add(n, splat(-1.42860677e-6f), multiply_add(n, splat(-0.693145752f), kept));
    static const float coefficients[] = {PX_EXP_COEFFICIENTS};
    vector p = splat(coefficients[0]);
    UNROLLED for (int i = 1; i < 7; i++) p = multiply_add(p, r, splat(coefficients[i]));
    return choose((mask)(x < -104), splat(0), p * (vector)((bits)rounded << 23));
}

/* Some rows go through each step together, so that the latencies of their reductions overlap. A NaN, or an infinite
 * maximum, reaches the whole row through its sum. */
static void softmax_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    const rows_job *job = arguments;
    const int64_t length = job->length, whole = length / LANES * LANES,
                  together = px_max(1, px_min(TOGETHER, RUN / length));
    const int tail = (int)(length - whole);
    (void)worker;
    for (int64_t first = begin; first < end; first += together) {
        const int64_t rows = px_min(together, end - first);
        float numbers[TOGETHER];
        for (int64_t row = 0; row < rows; row++) {
            const float *x = job->x + (first + row) * length;
            vector largest = load_tail(x + whole, tail);
            for (int64_t i = 0; i < whole; i += LANES) largest = at_least(largest, load(x + i));
            numbers[row] = largest_lane(largest);
        }
        for (int64_t row = 0; row < rows; row++) {
            const float *x = job->x + (first + row) * length, largest = numbers[row];
            float *y = job->y + (first + row) * length;
            vector total = splat(0);
            if (tail) store_part(y + whole, total = scaled_exp(load_tail(x + whole, tail) - largest), tail);
            for (int64_t i = 0; i < whole;) {
                vector sums = splat(0);
                for (const int64_t stop = px_min(i + RUN, whole); i < stop; i += LANES) {
                    const vector powers = scaled_exp(load(x + i) - largest);
                    store(y + i, powers);
                    sums += powers;
                }
                total += sums;
            }
            numbers[row] = 1 / sum_lanes(total);
        }
        for (int64_t row = 0; row < rows; row++) {
            float *y = job->y + (first + row) * length;
            shift_and_scale(y, y, length, 0, numbers[row]);
        }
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
    if (length)
        px_parallel(context, layer_norm_rows, &(rows_job){x, y, length, scale, bias, epsilon}, rows, rows * length);
}
