#define PX_BITS 32
#include "vector.h"

enum { PIXELS = 8 };

/* Up to PIXELS neighbouring results, for every channel. Where `window` is a constant, each input is loaded once.
 * `rows` are the input's under the window, with NULL for padding. */
PX_INLINE void convolve_pixels(const px_conv *conv, const float *const *rows, int64_t x, int64_t position,
                               const int window, const int stride, const int is_inside) {
    const int64_t channels = conv->channels, pixels = px_min(PIXELS, conv->output_width - x);
    const int64_t left = x * conv->stride[1] - conv->padding[1];
    const float *weights = conv->weights;
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        const int count = (int)px_min(LANES, channels - channel);
        vector sums[PIXELS];
        UNROLLED for (int pixel = 0; pixel < PIXELS; pixel++) sums[pixel] = splat(0);
        for (int64_t i = 0; i < conv->window[0]; i++, weights += conv->window[1] * LANES) {
            const float *row = rows[i];
            const uint64_t width = row ? (uint64_t)conv->width : 0;
            int64_t start = left * channels + channel;
#define INPUT(at, offset) (is_inside || (uint64_t)(left + (at)) < width ? load_part(row + (offset), count) : splat(0))
            if (window) {
                vector taps[7];
                UNROLLED for (int j = 0; j < window; j++) taps[j] = load(weights + j * LANES);
                UNROLLED for (int at = 0; at < (PIXELS - 1) * stride + window; at++, start += channels) {
                    const vector value = INPUT(at, start);
                    UNROLLED for (int j = 0; j < window; j++)
                        if (at >= j && (at - j) % stride == 0 && (at - j) / stride < PIXELS)
                            sums[(at - j) / stride] = multiply_add(value, taps[j], sums[(at - j) / stride]);
                }
            } else {
                for (int64_t j = 0; j < conv->window[1]; j++)
                    UNROLLED for (int pixel = 0; pixel < PIXELS; pixel++) {
                        const int64_t at = pixel * conv->stride[1] + j * conv->dilation[1];
                        sums[pixel] =
                            multiply_add(INPUT(at, start + at * channels), load(weights + j * LANES), sums[pixel]);
                    }
            }
        }
        const px_epilogue *epilogue = &conv->epilogue;
        const float *scale = epilogue->scale, *shift = epilogue->shift, *residual = epilogue->residual;
#define EACH_PIXEL UNROLLED for (int pixel = 0; pixel < PIXELS; pixel++)
#define AT(pixel) (position + (x + pixel) * channels + channel)
        if (scale)
            EACH_PIXEL sums[pixel] *= load(scale + channel);
        if (shift)
            EACH_PIXEL sums[pixel] += load(shift + channel);
        if (residual)
            EACH_PIXEL
                if (pixel < pixels) sums[pixel] += load_part(residual + AT(pixel), count);
        if (epilogue->clamps)
            EACH_PIXEL sums[pixel] = at_most(at_least(sums[pixel], splat(epilogue->low)), splat(epilogue->high));
        if (pixels == PIXELS && count == LANES)
            EACH_PIXEL store(conv->output + AT(pixel), sums[pixel]);
        else
            EACH_PIXEL
                if (pixel < pixels) store_part(conv->output + AT(pixel), sums[pixel], count);
    }
}

PX_INLINE void convolve_rows(const px_conv *conv, int64_t begin, int64_t end, int64_t ring, const int window,
                             const int stride) {
    const int64_t length = conv->output_width * conv->channels;
    const float *rows[PX_MAX_DEPTHWISE_ROWS];
    for (int64_t row = begin; row < end; row++) {
        const int64_t base = row / conv->output_height * conv->height, position = (row - begin) * length;
        int is_padded = 0;
        for (int64_t i = 0, y = row % conv->output_height * conv->stride[0] - conv->padding[0]; i < conv->window[0];
             i++) {
            const int is_outside = y < 0 || y >= conv->height;
            rows[i] =
                is_outside ? NULL : conv->input + (ring ? (base + y) % ring : base + y) * conv->width * conv->channels;
            is_padded |= is_outside;
            y += conv->dilation[0];
        }
        for (int64_t x = 0; x < conv->output_width; x += PIXELS) {
            const int64_t left = x * stride - conv->padding[1];
            if (window && !is_padded && left >= 0 && left + (PIXELS - 1) * stride + window <= conv->width)
                convolve_pixels(conv, rows, x, position, window, stride, 1);
            else
                convolve_pixels(conv, rows, x, position, window, stride, 0);
        }
        activate(&conv->epilogue, conv->output + position, 1, length, length);
    }
}

#define DEFINE_ROWS(window, stride) \
    PX_OUTLINE void rows_##window##_##stride(const px_conv *conv, int64_t begin, int64_t end, int64_t ring) { \
        const px_conv copy = *conv; /* which no store can alias */ \
        convolve_rows(&copy, begin, end, ring, window, stride); \
    }
DEFINE_ROWS(0, 1)
DEFINE_ROWS(3, 1)
DEFINE_ROWS(3, 2)
DEFINE_ROWS(5, 1)
DEFINE_ROWS(5, 2)
DEFINE_ROWS(7, 1)

void px_depthwise_rows(const px_conv *conv, int64_t begin, int64_t end, int64_t ring) {
    const int64_t window = conv->dilation[1] == 1 ? conv->window[1] : 0;
    void (*rows)(const px_conv *, int64_t, int64_t, int64_t) = rows_0_1;
    if (conv->stride[1] == 1) rows = window == 3 ? rows_3_1 : window == 5 ? rows_5_1 : window == 7 ? rows_7_1 : rows;
    if (conv->stride[1] == 2) rows = window == 3 ? rows_3_2 : window == 5 ? rows_5_2 : rows;
    rows(conv, begin, end, ring);
}

static void share_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    px_conv part = *(const px_conv *)arguments;
    const int64_t position = begin * part.output_width * part.channels;
    (void)worker;
    part.output += position;
    if (part.epilogue.residual) part.epilogue.residual = (const float *)part.epilogue.residual + position;
    px_depthwise_rows(&part, begin, end, 0);
}

int px_depthwise(px_context *context, const px_conv *conv) {
    const int64_t rows = conv->batch * conv->output_height;
    px_parallel(context, share_rows, conv, rows, rows * conv->output_width * conv->channels);
    return 1;
}
