#define PX_BITS 32
#include "vector.h"

enum { PIXELS = 8 };

/* Up to PIXELS neighbouring results, for every channel. Where `window` is a constant, each input is loaded once. */
PX_INLINE void convolve_pixels(const px_conv *conv, int64_t image, int64_t y, int64_t x, const int window, const int stride) {
    const int64_t channels = conv->channels, pixels = px_min(PIXELS, conv->output_width - x);
    const int64_t top = y * conv->stride[0] - conv->padding[0], left = x * conv->stride[1] - conv->padding[1];
    const int64_t position = ((image * conv->output_height + y) * conv->output_width + x) * channels;
    const px_epilogue epilogue = conv->epilogue;
    const float *weights = conv->weights;
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        const int count = (int)px_min(LANES, channels - channel);
        vector sums[PIXELS];
        UNROLLED for (int pixel = 0; pixel < PIXELS; pixel++) sums[pixel] = splat(0);
        for (int64_t i = 0; i < conv->window[0]; i++, weights += conv->window[1] * LANES) {
            const int64_t row = top + i * conv->dilation[0];
            const uint64_t width = (uint64_t)row < (uint64_t)conv->height ? (uint64_t)conv->width : 0;
            const int64_t start = ((image * conv->height + row) * conv->width + left) * channels + channel;
#define INPUT(at) ((uint64_t)(left + (at)) < width ? load_part(conv->input + (start + (at) * channels), count) : splat(0))
            if (window) {
                vector taps[7];
                UNROLLED for (int j = 0; j < window; j++) taps[j] = load(weights + j * LANES);
                UNROLLED for (int at = 0; at < (PIXELS - 1) * stride + window; at++) {
                    const vector value = INPUT(at);
                    UNROLLED for (int j = 0; j < window; j++)
                        if (at >= j && (at - j) % stride == 0 && (at - j) / stride < PIXELS)
                            sums[(at - j) / stride] = multiply_add(value, taps[j], sums[(at - j) / stride]);
                }
            } else {
                for (int64_t j = 0; j < conv->window[1]; j++)
                    UNROLLED for (int pixel = 0; pixel < PIXELS; pixel++) {
                        const vector value = INPUT(pixel * conv->stride[1] + j * conv->dilation[1]);
                        sums[pixel] = multiply_add(value, load(weights + j * LANES), sums[pixel]);
                    }
            }
        }
        UNROLLED for (int pixel = 0; pixel < PIXELS; pixel++) {
            const int64_t at = position + pixel * channels + channel;
            if (pixel < pixels) store_part(conv->output + at, finish(&epilogue, sums[pixel], channel, at, count), count);
        }
    }
}

PX_INLINE void convolve_rows(const px_conv *conv, int64_t begin, int64_t end, const int window, const int stride) {
    const int64_t length = conv->output_width * conv->channels;
    for (int64_t row = begin; row < end; row++) {
        for (int64_t x = 0; x < conv->output_width; x += PIXELS)
            convolve_pixels(conv, row / conv->output_height, row % conv->output_height, x, window, stride);
        activate(&conv->epilogue, conv->output + row * length, 1, length, length);
    }
}

#define DEFINE_TASK(window, stride) \
    static void rows_##window##_##stride(const void *conv, int64_t begin, int64_t end, int worker) { \
        const px_conv copy = *(const px_conv *)conv; /* which no store can alias */ \
        (void)worker; \
        convolve_rows(&copy, begin, end, window, stride); \
    }
DEFINE_TASK(0, 1)
DEFINE_TASK(3, 1)
DEFINE_TASK(3, 2)
DEFINE_TASK(5, 1)
DEFINE_TASK(5, 2)
DEFINE_TASK(7, 1)

int px_depthwise(px_context *context, const px_conv *conv) {
    const int64_t window = conv->dilation[1] == 1 ? conv->window[1] : 0, rows = conv->batch * conv->output_height;
    px_task task = rows_0_1;
    if (conv->stride[1] == 1) task = window == 3 ? rows_3_1 : window == 5 ? rows_5_1 : window == 7 ? rows_7_1 : task;
    if (conv->stride[1] == 2) task = window == 3 ? rows_3_2 : window == 5 ? rows_5_2 : task;
    px_parallel(context, task, conv, rows, rows * conv->output_width * conv->channels);
    return 1;
}
