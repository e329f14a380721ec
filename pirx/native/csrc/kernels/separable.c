/* A depthwise convolution with the 1x1 convolutions on either side of it, a band of rows at a time. What passes between
 * them is many times larger than what goes in and out, and this way it never leaves the cache. */
#include "kernels.h"

enum { BAND_BYTES = 48 << 10, BAND_PIXELS = 48, CACHED_BYTES = 512 << 10 };

/* The rows of output and of input that a worker's ring is ready to go on with, counted through the batch. */
typedef struct {
    _Alignas(PX_ALIGNMENT) int64_t output, input;
} progress;

typedef struct {
    const px_gemm *expand, *project;
    const px_conv *conv;
    float *scratch;
    progress *workers;
    int64_t band, ring, ring_floats, band_floats;
} plan;

/* `gemm` for `count` of its rows, from `first` on. It is packed, so it needs no memory. */
static void multiply_rows(px_context *context, px_gemm gemm, int64_t first, int64_t count, const float *a, float *c) {
    gemm.a = a ? a : (const float *)gemm.a + first * gemm.a_row_step[2];
    gemm.c = c ? c : (float *)gemm.c + first * gemm.c_row_step;
    gemm.rows[2] = count;
    if (gemm.epilogue.residual)
        gemm.epilogue.residual = (const float *)gemm.epilogue.residual + first * gemm.c_row_step;
    px_gemm_f32(context, &gemm);
}

static void convolve_bands(const void *arguments, int64_t begin, int64_t end, int worker) {
    const plan *job = arguments;
    const px_conv *conv = job->conv;
    const int64_t width = conv->width, across = conv->output_width,
                  reach = (conv->window[0] - 1) * conv->dilation[0] + 1;
    float *ring = job->scratch + worker * (job->ring_floats + job->band_floats), *band = ring + job->ring_floats;
    progress *next = job->workers + worker;
    px_context alone = {.threads = 1};
    for (int64_t row = begin, rows; row < end; row += rows) {
        const int64_t image = row / conv->output_height, y = row % conv->output_height, base = image * conv->height;
        rows = px_min(job->band, px_min(end - row, conv->output_height - y));
        if (job->expand) {
            const int64_t top = y * conv->stride[0] - conv->padding[0],
                          first = base + px_min(px_max(top, 0), conv->height);
            const int64_t last = base + px_min(top + (rows - 1) * conv->stride[0] + reach, conv->height);
            if (next->output != row || next->input < first) next->input = first;
            next->output = row + rows;
            while (next->input < last) {
                const int64_t place = next->input % job->ring, count = px_min(last - next->input, job->ring - place);
                multiply_rows(&alone, *job->expand, next->input * width, count * width, NULL,
                              ring + place * width * conv->channels);
                next->input += count;
            }
        }
        px_conv part = *conv;
        if (job->expand) part.input = ring;
        part.output = job->project ? band : conv->output + row * across * conv->channels;
        px_depthwise_rows(&part, row, row + rows, job->expand ? job->ring : 0);
        if (job->project) multiply_rows(&alone, *job->project, row * across, rows * across, band, NULL);
    }
}

int px_separable(px_context *context, const px_conv *conv, const px_gemm *expand, const px_gemm *project) {
    const int64_t in_row = conv->width * conv->channels, out_row = conv->output_width * conv->channels;
    const int64_t in_rows = conv->batch * conv->height, out_rows = conv->batch * conv->output_height;
    const int64_t in_floats = expand ? px_round_up(in_rows * in_row, PX_ALIGNMENT) : 0,
                  out_floats = project ? out_rows * out_row : 0;
    if ((in_floats + out_floats) * (int)sizeof(float) <= CACHED_BYTES || conv->height * conv->width < 8 * BAND_PIXELS) {
        float *scratch = px_reserve(&context->scratch, (in_floats + out_floats) * (int)sizeof(float), 0);
        if (!scratch) return 0;
        px_conv whole = *conv;
        if (expand) whole.input = scratch, multiply_rows(context, *expand, 0, in_rows * conv->width, NULL, scratch);
        if (project) whole.output = scratch + in_floats;
        px_depthwise(context, &whole);
        if (project) multiply_rows(context, *project, 0, out_rows * conv->output_width, whole.output, NULL);
        return 1;
    }
    plan job = {.expand = expand, .project = project, .conv = conv};
    job.band = px_max(px_ceil_divide(BAND_PIXELS, conv->output_width),
                      BAND_BYTES / (int)sizeof(float) / (in_row * conv->stride[0]));
    job.ring = px_min((job.band - 1) * conv->stride[0] + (conv->window[0] - 1) * conv->dilation[0] + 1, conv->height);
    job.ring_floats = expand ? px_round_up(job.ring * in_row, PX_ALIGNMENT) : 0;
    job.band_floats = px_round_up(job.band * out_row, PX_ALIGNMENT);
    const int64_t floats = context->threads * (job.ring_floats + job.band_floats);
    job.scratch =
        px_reserve(&context->scratch, floats * (int)sizeof(float) + context->threads * (int)sizeof(progress), 0);
    if (!job.scratch) return 0;
    job.workers = (progress *)(job.scratch + floats);
    for (int worker = 0; worker < context->threads; worker++) job.workers[worker] = (progress){-1, 0};
    px_parallel(context, convolve_bands, &job, out_rows, out_rows * out_row);
    return 1;
}
