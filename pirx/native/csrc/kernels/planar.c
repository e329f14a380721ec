/* With few filters, a vector of output channels would be mostly empty. Here vectors run along the image instead: the
 * filters are the rows of a matrix product, and each tap's shifted copy of the flattened image is a row of the other.
 */
#define PX_BITS 32
#include "tile.h"

enum { MAX_SEGMENTS = 64 };

static int64_t plane_length(const px_conv *conv) {
    return (conv->output_height - 1) * conv->width + conv->output_width;
}

static void convolve_panels(const void *arguments, int64_t begin, int64_t end, int worker) {
    const px_conv *conv = arguments;
    const int64_t length = plane_length(conv), panels = px_ceil_divide(length, PANEL),
                  plane = conv->height * conv->width;
    const int64_t segments = conv->channels * conv->window[0];
    const int64_t counts[3] = {1, 1, conv->output_channels}, steps[3] = {0, 0, segments * conv->window[1]};
    int64_t a_offsets[MAX_SEGMENTS], b_offsets[MAX_SEGMENTS];
    px_panel panel = {
        .a = conv->weights,
        .row_counts = counts,
        .row_steps = steps,
        .rows = conv->output_channels,
        .offsets = a_offsets,
        .b_offsets = b_offsets,
        .length = conv->window[1],
        .a_step = 1,
        .b_step = conv->dilation[1],
        .c_step = conv->output_height * conv->width,
    };
    (void)worker;
    for (int64_t unit = begin; unit < end; unit++) {
        const int64_t image = unit / panels, first = unit % panels * PANEL;
        panel.b = conv->input + image * conv->channels * plane + first;
        panel.c = conv->output + image * panel.rows * panel.c_step + first;
        panel.columns = px_min(PANEL, length - first);
        int64_t done = 0, channel = 0, row = 0;
        do {
            panel.segments = px_min(MAX_SEGMENTS, segments - done);
            panel.accumulates = done > 0;
            for (int64_t i = 0; i < panel.segments && (unit == begin || segments > MAX_SEGMENTS); i++) {
                a_offsets[i] = (done + i) * panel.length;
                b_offsets[i] = channel * plane + row * conv->dilation[0] * conv->width;
                if (++row == conv->window[0]) row = 0, channel++;
            }
            px_multiply_panel_f32(&panel);
        } while ((done += panel.segments) < segments);
    }
}

int px_planar(px_context *context, const px_conv *conv) {
    const int64_t units = conv->batch * px_ceil_divide(plane_length(conv), PANEL);
    const int64_t taps = conv->output_channels * conv->channels * conv->window[0] * conv->window[1];
    px_parallel(context, convolve_panels, conv, units, units * taps * PX_PANEL_VECTORS);
    return 1;
}
