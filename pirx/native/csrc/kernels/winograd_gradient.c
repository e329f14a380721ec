/* The gradient of 3x3 filters, by the transpose of Winograd's transforms. The products are summed over all tiles at
 * each of the 36 points, so the filters are transformed back only once. */
#include "winograd.h"

enum { BLOCK_BYTES = 512 << 10, LEAST_BLOCK_TILES = 32 };
/* The most by which the terms of the last transform may exceed each result, and the largest result of a filter. */
enum { MOST_CANCELLED = 1 << 15, MOST_CANCELLED_IN_ALL = 1 << 8 };

typedef struct {
    const px_conv *conv;
    float *patches, *slopes, *sums; /* [point][tile][input], [point][tile][output] and [point][input][output] */
    int64_t depth, width;           /* the inputs and the outputs, padded to whole vectors */
    int64_t patch_plane, slope_plane, sum_plane;
    int64_t first, tiles; /* the current block */
} plan;

/* The polynomial with these four coefficients, at each point. */
PX_INLINE void evaluate(const vector *c, vector *to, const int step) {
    const vector even_at_2 = multiply_add(splat(4), c[2], c[0]), odd_at_2 = multiply_add(splat(4), c[3], c[1]);
    to[0] = c[0];
    to[step] = (c[0] + c[2]) + (c[1] + c[3]);
    to[2 * step] = (c[0] + c[2]) - (c[1] + c[3]);
    to[3 * step] = multiply_add(splat(2), odd_at_2, even_at_2);
    to[4 * step] = multiply_add(splat(-2), odd_at_2, even_at_2);
    to[5 * step] = c[3];
}

static void transform_slopes(const plan *job, corner at, float *restrict to) {
    const px_conv conv = *job->conv;
    const int64_t step = conv.output_channels, plane = job->slope_plane;
    for (int64_t column = 0; column < step; column += LANES) {
        const int count = (int)px_min(LANES, step - column);
        vector half[PATCH * TILE], line[TILE], whole[PATCH];
        for (int i = 0; i < TILE; i++) {
            const int64_t pixels = at.y + i < conv.output_height ? conv.output_width - at.x : 0;
            const int64_t pixel = (at.image * conv.output_height + at.y + i) * conv.output_width + at.x;
            UNROLLED for (int j = 0; j < TILE; j++)
                line[j] = j < pixels ? load_part(conv.weights + ((pixel + j) * step + column), count) : splat(0);
            evaluate(line, half + i, TILE);
        }
        for (int j = 0; j < PATCH; j++) {
            evaluate(half + j * TILE, whole, 1);
            UNROLLED for (int i = 0; i < PATCH; i++) store(to + (i * PATCH + j) * plane + column, whole[i]);
        }
    }
}

static void transform_tiles(const void *arguments, int64_t begin, int64_t end, int worker) {
    const plan *job = arguments;
    (void)worker;
    for (int64_t tile = begin; tile < end; tile++) {
        const corner at = locate(job->conv, job->first + tile);
        transform_patch(job->conv, at, job->patches + tile * job->depth, job->patch_plane, LANES);
        transform_slopes(job, at, job->slopes + tile * job->width);
    }
}

static void multiply_points(const void *arguments, int64_t begin, int64_t end, int worker) {
    const plan *job = arguments;
    const int64_t counts[3] = {1, 1, job->conv->channels}, steps[3] = {0, 0, 1}, offset = 0;
    px_panel panel = {
        .row_counts = counts,
        .row_steps = steps,
        .rows = job->conv->channels,
        .offsets = &offset,
        .segments = 1,
        .length = job->tiles,
        .a_step = job->depth,
        .b_step = job->width,
        .c_step = job->width,
        .accumulates = job->first > 0,
    };
    (void)worker;
    for (int64_t point = begin; point < end; point++)
        for (int64_t column = 0; column < job->width; column += PANEL) {
            panel.a = job->patches + point * job->patch_plane;
            panel.b = job->slopes + point * job->slope_plane + column;
            panel.c = job->sums + point * job->sum_plane + column;
            panel.columns = px_min(PANEL, job->width - column);
            px_multiply_panel_f32(&panel);
        }
}

/* The transpose of a filter's transform. With `sign` 1 in place of -1, it adds up the sizes of the terms. */
PX_INLINE void to_taps(const vector *m, vector *to, const int step, const float sign) {
    const vector near = (m[1] + m[2]) * (sign / 6), far = (m[3] + m[4]) * POINT_FACTOR[3];
    to[0] = m[0] * POINT_FACTOR[0] + near + far;
    to[step] = (m[1] + sign * m[2]) * (sign / 6) + (m[3] + sign * m[4]) * (2 * POINT_FACTOR[3]);
    to[2 * step] = near + 4 * far + m[5];
}

PX_INLINE void to_filter(const float *sums, int64_t plane, vector *taps, const int gives_sizes) {
    vector half[3 * PATCH], line[PATCH];
    for (int j = 0; j < PATCH; j++) {
        UNROLLED for (int i = 0; i < PATCH; i++) {
            line[i] = load(sums + (i * PATCH + j) * plane);
            if (gives_sizes) line[i] = magnitude(line[i]);
        }
        to_taps(line, half + j, PATCH, gives_sizes ? 1 : -1);
    }
    UNROLLED for (int i = 0; i < 3; i++) to_taps(half + i * PATCH, taps + i * 3, 1, gives_sizes ? 1 : -1);
}

/* A huge value that has no part in a result still enters its terms, which then cancel. So does a NaN. */
static int is_spoilt(const vector *taps, const vector *sizes) {
    vector largest = splat(0), largest_size = splat(0);
    mask is_sound = ~(mask)splat(0);
    UNROLLED for (int tap = 0; tap < TAPS; tap++) {
        is_sound &= (mask)(sizes[tap] / splat(MOST_CANCELLED) <= magnitude(taps[tap]));
        is_sound &= (mask)(sizes[tap] < splat(__builtin_inff()));
        largest = at_least(largest, magnitude(taps[tap]));
        largest_size = at_least(largest_size, sizes[tap]);
    }
    return any_lane(~is_sound | (mask)(largest_size / splat(MOST_CANCELLED_IN_ALL) > largest));
}

/* One input channel, for one vector of outputs, with no transform. */
PX_OUTLINE void sum_directly(const px_conv *from, int64_t channel, int64_t column, int count, vector *taps) {
    const px_conv conv = *from;
    const float *slope = conv.weights + column;
    UNROLLED for (int tap = 0; tap < TAPS; tap++) taps[tap] = splat(0);
    for (int64_t image = 0; image < conv.batch; image++) {
        vector sums[TAPS] = {0};
        const float *input = conv.input + image * conv.height * conv.width * conv.channels + channel;
        for (int64_t y = -conv.padding[0]; y < conv.output_height - conv.padding[0]; y++)
            for (int64_t x = -conv.padding[1]; x < conv.output_width - conv.padding[1]; x++) {
                const vector factor = load_part(slope, count);
                slope += conv.output_channels;
                UNROLLED for (int tap = 0; tap < TAPS; tap++) {
                    const int64_t i = y + tap / 3, j = x + tap % 3;
                    const int is_inside = (uint64_t)i < (uint64_t)conv.height && (uint64_t)j < (uint64_t)conv.width;
                    const float pixel = is_inside ? input[(i * conv.width + j) * conv.channels] : 0;
                    sums[tap] = multiply_add(splat(pixel), factor, sums[tap]);
                }
            }
        UNROLLED for (int tap = 0; tap < TAPS; tap++) taps[tap] += sums[tap];
    }
}

static void finish_filters(const void *arguments, int64_t begin, int64_t end, int worker) {
    const plan *job = arguments;
    const int64_t channels = job->conv->channels, outputs = job->conv->output_channels;
    const int has_sums = count_tiles(job->conv) > 0;
    (void)worker;
    for (int64_t channel = begin; channel < end; channel++)
        for (int64_t column = 0; column < outputs; column += LANES) {
            const int count = (int)px_min(LANES, outputs - column);
            const float *sums = job->sums + channel * job->width + column;
            vector taps[TAPS], sizes[TAPS];
            if (has_sums) to_filter(sums, job->sum_plane, taps, 0), to_filter(sums, job->sum_plane, sizes, 1);
            if (!has_sums || is_spoilt(taps, sizes)) sum_directly(job->conv, channel, column, count, taps);
            for (int tap = 0; tap < TAPS; tap++)
                store_part(job->conv->output + (tap * channels + channel) * outputs + column, taps[tap], count);
        }
}

int px_winograd_gradient(px_context *context, const px_conv *conv) {
    plan job = {
        .conv = conv,
        .depth = px_round_up(conv->channels, LANES),
        .width = px_round_up(conv->output_channels, LANES),
    };
    if (!job.depth || !job.width) return 1;
    const int64_t tiles = count_tiles(conv), tile_floats = POINTS * (job.depth + job.width);
    const int64_t least = px_max(LEAST_BLOCK_TILES, px_min(job.depth, job.width) / 2); /* or loading the sums dominates */
    const int64_t block = px_min(tiles, px_max(least, BLOCK_BYTES / (tile_floats * (int)sizeof(float))));
    job.patch_plane = plane_for(block * job.depth);
    job.slope_plane = plane_for(block * job.width);
    job.sum_plane = plane_for(conv->channels * job.width);
    const int64_t floats = POINTS * (job.patch_plane + job.slope_plane + job.sum_plane);
    job.patches = px_reserve(&context->scratch, floats * (int)sizeof(float), 0);
    if (!job.patches) return 0;
    job.slopes = job.patches + POINTS * job.patch_plane;
    job.sums = job.slopes + POINTS * job.slope_plane;
    const int64_t sum_vectors = POINTS * job.sum_plane / LANES;
    for (; job.first < tiles; job.first += job.tiles) {
        job.tiles = px_min(block, tiles - job.first);
        px_parallel(context, transform_tiles, &job, job.tiles, job.tiles * tile_floats);
        px_parallel(context, multiply_points, &job, POINTS, job.tiles * sum_vectors);
    }
    px_parallel(context, finish_filters, &job, conv->channels, sum_vectors * LANES);
    return 1;
}
