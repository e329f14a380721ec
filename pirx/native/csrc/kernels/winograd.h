/* Winograd's F(4x4, 3x3), on the points 0, 1, -1, 2, -2 and infinity (Lavin and Gray, 2016): a 6x6 patch gives a 4x4
 * tile of results with 36 products in place of 144. */
#ifndef PX_WINOGRAD_H
#define PX_WINOGRAD_H

#define PX_BITS 32
#include "tile.h"

enum { PATCH = 6, TILE = 4, POINTS = PATCH * PATCH, TAPS = 9 };

/* A filter's transform is its value as a polynomial at each point, times a factor that can wait for the sum. */
static const float POINT_AT[PATCH] = {0, 1, -1, 2, -2};
static const float POINT_FACTOR[PATCH] = {1.f / 4, -1.f / 6, -1.f / 6, 1.f / 24, 1.f / 24, 1};

typedef struct {
    int64_t image, y, x;
} corner;

static inline corner locate(const px_conv *conv, int64_t tile) {
    const int64_t across = px_ceil_divide(conv->output_width, TILE), down = px_ceil_divide(conv->output_height, TILE);
    const int64_t row = tile / across;
    return (corner){row / down, row % down * TILE, tile % across * TILE};
}

static inline int64_t count_tiles(const px_conv *conv) {
    return conv->batch * px_ceil_divide(conv->output_height, TILE) * px_ceil_divide(conv->output_width, TILE);
}

/* An odd number of cache lines between planes keeps them in different cache sets. */
static inline int64_t plane_for(int64_t floats) { return px_round_up(floats, 32) + 16; }

PX_INLINE void spread(const vector *d, vector *to, const int step) {
    const vector a = multiply_add(splat(-4), d[2], d[4]), b = multiply_add(splat(-4), d[1], d[3]);
    const vector c = d[4] - d[2], e = d[3] - d[1];
    to[0] = multiply_add(splat(4), d[0] - d[2], c);
    to[step] = a + b;
    to[2 * step] = a - b;
    to[3 * step] = multiply_add(splat(2), e, c);
    to[4 * step] = multiply_add(splat(-2), e, c);
    to[5 * step] = multiply_add(splat(-4), e, d[5] - d[3]);
}

/* The points of a vector of channels go `plane` apart, and the vectors `vector_step` apart. */
static void transform_patch(const px_conv *from, corner at, float *restrict to, int64_t plane, int64_t vector_step) {
    const px_conv conv = *from;
    const int64_t top = at.y - conv.padding[0], left = at.x - conv.padding[1];
    for (int64_t channel = 0; channel < conv.channels; channel += LANES, to += vector_step) {
        const int count = (int)px_min(LANES, conv.channels - channel);
        vector half[POINTS], line[PATCH], whole[PATCH];
        for (int i = 0; i < PATCH; i++) {
            const uint64_t width = (uint64_t)(top + i) < (uint64_t)conv.height ? (uint64_t)conv.width : 0;
            const int64_t start = ((at.image * conv.height + top + i) * conv.width + left) * conv.channels + channel;
            UNROLLED for (int j = 0; j < PATCH; j++)
                line[j] = (uint64_t)(left + j) < width ? load_part(conv.input + (start + j * conv.channels), count)
                                                       : splat(0);
            spread(line, half + i, PATCH);
        }
        for (int j = 0; j < PATCH; j++) {
            spread(half + j * PATCH, whole, 1);
            UNROLLED for (int i = 0; i < PATCH; i++) store(to + (i * PATCH + j) * plane, whole[i]);
        }
    }
}

#endif
