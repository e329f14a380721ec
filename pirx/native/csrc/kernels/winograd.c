/* Convolution by Winograd's transforms. */
#include "winograd.h"

enum { PATCH_BLOCK_BYTES = 256 << 10 };
/* For untransformed weights: the tiles whose sums fit the registers, and the channels whose taps stay in cache. */
enum { GROUP = PX_PANEL_VECTORS, TAP_DEPTH = 32, TAP_BLOCK_TILES = 8 };
/* The most by which the pixels of a patch may differ in size, each measured by its largest channel. */
enum { MAX_CONTRAST = 128 };

typedef struct {
    const px_conv *conv;
    const float *filter;
    float *scratch;
    int64_t *held; /* for each worker, the block whose patches are in its scratch */
    char *is_uneven; /* for each worker, and each tile of that block */
    int64_t tiles, block_tiles, panels, patch_plane, product_plane;
    int64_t tile_step, point_step, vector_step; /* in the transformed patches */
} plan;

PX_INLINE void gather(const vector *m, vector *to, const int step) {
    const vector sum = m[1] + m[2], difference = m[1] - m[2], far_sum = m[3] + m[4], far_difference = m[3] - m[4];
    to[0] = m[0] + sum + far_sum;
    to[step] = multiply_add(splat(2), far_difference, difference);
    to[2 * step] = multiply_add(splat(4), far_sum, sum);
    to[3 * step] = multiply_add(splat(8), far_difference, difference) + m[5];
}

/* The transforms spread the rounding error of a patch's largest input over all of its results, which ruins those that
 * have only far smaller inputs. */
static int is_uneven(const px_conv *conv, corner at) {
    const int64_t top = at.y - conv->padding[0], left = at.x - conv->padding[1], channels = conv->channels;
    const int64_t first = px_max(left, 0), last = px_min(left + PATCH, conv->width);
    vector sizes[POINTS], largest = splat(0);
    int pixels = 0;
    for (int64_t i = px_max(top, 0); i < px_min(top + PATCH, conv->height); i++)
        for (int64_t j = first; j < last; j++) {
            const float *pixel = conv->input + ((at.image * conv->height + i) * conv->width + j) * channels;
            vector size = magnitude(load(pixel + channels - LANES));
            for (int64_t channel = 0; channel < channels - LANES; channel += LANES)
                size = at_least(size, magnitude(load(pixel + channel)));
            largest = at_least(largest, sizes[pixels++] = size);
        }
    const vector least = splat(largest_lane(largest) / MAX_CONTRAST);
    while (pixels--)
        if (!any_lane((mask)(sizes[pixels] >= least))) return 1;
    return 0;
}

PX_INLINE vector load_tap(const plan *job, int64_t column, int count, int64_t channel, int tap) {
    const int64_t channels = job->conv->channels;
    if (!job->filter) return load(job->conv->weights + column * channels * TAPS + (channel * TAPS + tap) * LANES);
    const float *from = job->filter + (column * channels + channel) * TAPS + tap;
    vector weights = splat(0);
    UNROLLED for (int lane = 0; lane < LANES; lane++) weights[lane] = from[px_min(lane, count - 1) * channels * TAPS];
    return weights;
}

/* One tile, for one vector of outputs, with no transform. */
PX_OUTLINE void convolve_directly(const plan *job, corner at, int64_t column, int count, vector *results) {
    const px_conv *conv = job->conv;
    vector sums[TILE * TILE] = {0};
    for (int64_t done = 0; done < conv->channels; done += LANES) {
        const int depth = (int)px_min(LANES, conv->channels - done);
        float patch[POINTS * LANES];
        for (int point = 0; point < POINTS; point++) {
            const int64_t i = at.y + point / PATCH - conv->padding[0], j = at.x + point % PATCH - conv->padding[1];
            const int is_inside = i >= 0 && i < conv->height && j >= 0 && j < conv->width;
            const int64_t start = ((at.image * conv->height + i) * conv->width + j) * conv->channels + done;
            store(patch + point * LANES, is_inside ? load_part(conv->input + start, depth) : splat(0));
        }
        for (int channel = 0; channel < depth; channel++)
            for (int tap = 0; tap < TAPS; tap++) {
                const vector weights = load_tap(job, column, count, done + channel, tap);
                const float *x = patch + (tap / 3 * PATCH + tap % 3) * LANES + channel;
                UNROLLED for (int i = 0; i < TILE * TILE; i++)
                    sums[i] = multiply_add(splat(x[(i / TILE * PATCH + i % TILE) * LANES]), weights, sums[i]);
            }
    }
    __builtin_memcpy(results, sums, sizeof sums);
}

static void transform_products(const plan *job, corner at, const float *products, int64_t first, int64_t columns,
                               int is_spoilt) {
    const px_conv conv = *job->conv;
    const int64_t rows = px_min(TILE, conv.output_height - at.y), pixels = px_min(TILE, conv.output_width - at.x);
    const int64_t step = conv.output_channels, plane = job->product_plane;
    const int64_t start = ((at.image * conv.output_height + at.y) * conv.output_width + at.x) * step + first;
    for (int64_t column = 0; column < columns; column += LANES) {
        const int count = (int)px_min(LANES, columns - column);
        vector half[TILE * PATCH], line[PATCH], results[TILE * TILE], zero_if_finite = splat(0);
        for (int j = 0; j < PATCH; j++) {
            UNROLLED for (int i = 0; i < PATCH; i++)
                line[i] = load_part(products + (i * PATCH + j) * plane + column, count);
            gather(line, half + j, PATCH);
        }
        UNROLLED for (int i = 0; i < TILE; i++) {
            vector *row = results + i * TILE;
            gather(half + i * PATCH, row, 1);
            zero_if_finite = multiply_add((row[0] + row[1]) + (row[2] + row[3]), splat(0), zero_if_finite);
        }
        /* The transforms also smear a NaN or an infinity over results that it has no part in. */
        if (PX_UNLIKELY(is_spoilt || sum_lanes(zero_if_finite) != 0))
            convolve_directly(job, at, first + column, count, results);
        for (int i = 0; i < rows; i++)
            UNROLLED for (int j = 0; j < TILE; j++) {
                const int64_t position = start + (i * conv.output_width + j) * step + column;
                if (j >= pixels) continue;
                store_part(conv.output + position,
                           finish(&conv.epilogue, results[i * TILE + j], first + column, position, count), count);
            }
    }
    for (int i = 0; i < rows; i++)
        activate(&conv.epilogue, conv.output + start + i * conv.output_width * step, pixels, columns, step);
}

static void multiply_transformed(const plan *job, const float *patches, float *products, int64_t tiles, int64_t column,
                                 int64_t width) {
    const px_conv *conv = job->conv;
    const int64_t counts[3] = {1, 1, job->block_tiles}, steps[3] = {0, 0, job->tile_step}, offset = 0;
    px_panel panel = {
        .row_counts = counts,
        .row_steps = steps,
        .rows = tiles,
        .columns = width,
        .offsets = &offset,
        .segments = 1,
        .length = conv->channels,
        .a_step = 1,
        .b_step = width,
        .c_step = width,
        .prefetches = 1,
    };
    for (int point = 0; point < POINTS; point++) {
        panel.a = patches + point * job->point_step;
        panel.b = conv->weights + (column * POINTS + point * width) * conv->channels;
        panel.c = products + point * job->product_plane;
        px_multiply_panel_f32(&panel);
    }
}

/* Some channels of one group of tiles, for one vector of outputs. */
typedef struct {
    const float *patches, *taps;
    float *products;
    int64_t depth, width;
    int accumulates;
    uintptr_t prefetch, prefetch_step;
} tap_block;

/* One row of the 6x6 points. The first and the last are rows of the filter as they stand. */
PX_INLINE void multiply_point_row(const plan *job, tap_block *block, int row, const int is_outer) {
    vector sums[PATCH][GROUP];
#define EACH_TILE UNROLLED for (int tile = 0; tile < GROUP; tile++)
    UNROLLED for (int j = 0; j < PATCH; j++) EACH_TILE sums[j][tile] = splat(0);
    const float *taps = block->taps + (is_outer && row ? 6 * LANES : 0);
    const vector at = splat(POINT_AT[row]);
    uintptr_t prefetch = block->prefetch;
    const uintptr_t prefetch_step = block->prefetch_step;
    for (int64_t done = 0; done < block->depth; done += LANES) {
        const float *x = block->patches + done / LANES * job->vector_step + row * PATCH * LANES;
        for (const float *end = x + px_min(LANES, block->depth - done); x < end; x++, taps += TAPS * LANES) {
            vector g[3];
            UNROLLED for (int i = 0; i < 3; i++) {
                g[i] = load(taps + i * LANES);
                if (is_outer) continue;
                const vector middle = load(taps + (3 + i) * LANES), bottom = load(taps + (6 + i) * LANES);
                g[i] = multiply_add(multiply_add(bottom, at, middle), at, g[i]);
            }
            __builtin_prefetch((const void *)(prefetch += prefetch_step), 0, 2);
            __builtin_prefetch((const void *)(prefetch += prefetch_step), 0, 2);
#define ADD_POINT(j, value) \
    { \
        const vector weight = value; \
        EACH_TILE sums[j][tile] = multiply_add(splat(x[(tile * POINTS + j) * LANES]), weight, sums[j][tile]); \
    }
            ADD_POINT(0, g[0])
            ADD_POINT(5, g[2])
            const vector even_at_1 = g[0] + g[2];
            ADD_POINT(1, even_at_1 + g[1])
            ADD_POINT(2, even_at_1 - g[1])
            const vector even_at_2 = multiply_add(splat(3), g[2], even_at_1), odd_at_2 = g[1] + g[1];
            ADD_POINT(3, even_at_2 + odd_at_2)
            ADD_POINT(4, even_at_2 - odd_at_2)
        }
    }
    block->prefetch = prefetch;
    const int64_t width = block->width, plane = job->product_plane;
    float *products = block->products + row * PATCH * plane;
    const int accumulates = block->accumulates;
    UNROLLED for (int j = 0; j < PATCH; j++) {
        const vector factor = splat(POINT_FACTOR[row] * POINT_FACTOR[j]);
        EACH_TILE {
            float *to = products + j * plane + tile * width;
            store(to, multiply_add(sums[j][tile], factor, accumulates ? load(to) : splat(0)));
        }
    }
}

PX_OUTLINE void outer_row(const plan *job, tap_block *block, int row) { multiply_point_row(job, block, row, 1); }
PX_OUTLINE void inner_row(const plan *job, tap_block *block, int row) { multiply_point_row(job, block, row, 0); }

/* Transforms the filters in registers, anew for each group of tiles: more arithmetic, on a quarter of the bytes. */
static void multiply_taps(const plan *job, const float *patches, float *products, int64_t tiles, int64_t column,
                          int64_t width) {
    const int64_t channels = job->conv->channels, prefetches = 2 * PATCH * px_ceil_divide(tiles, GROUP);
    tap_block block = {
        .taps = job->conv->weights + column * channels * TAPS,
        .width = width,
        .prefetch_step = (uintptr_t)px_ceil_divide(TAPS * PX_VECTOR_BYTES, prefetches),
    };
    for (int64_t lane = 0; lane < width; lane += LANES)
        for (int64_t channel = 0; channel < channels; channel += block.depth) {
            block.depth = px_min(TAP_DEPTH, channels - channel);
            block.accumulates = channel > 0;
            const float *next = block.taps + block.depth * TAPS * LANES;
            block.prefetch = (uintptr_t)next;
            for (int64_t tile = 0; tile < tiles; tile += GROUP) {
                block.patches = patches + channel / LANES * job->vector_step + tile * job->tile_step;
                block.products = products + tile * width + lane;
                for (int row = 0; row < PATCH; row++) (row % (PATCH - 1) ? inner_row : outer_row)(job, &block, row);
            }
            block.taps = next;
        }
}

/* A unit is one block of tiles and one panel of output channels. */
static void convolve_blocks(const void *arguments, int64_t begin, int64_t end, int worker) {
    const plan *job = arguments;
    float *patches = job->scratch + worker * POINTS * (job->patch_plane + job->product_plane);
    float *products = patches + POINTS * job->patch_plane;
    char *uneven = job->is_uneven + worker * job->block_tiles;
    for (int64_t unit = begin; unit < end; unit++) {
        const int64_t first = unit / job->panels * job->block_tiles, column = unit % job->panels * PANEL;
        const int64_t tiles = px_min(job->block_tiles, job->tiles - first);
        if (job->held[worker] != first) /* the last tile fills up its group */
            for (int64_t tile = 0; tile < (job->filter ? tiles : px_round_up(tiles, GROUP)); tile++) {
                const corner at = locate(job->conv, first + px_min(tile, tiles - 1));
                transform_patch(job->conv, at, patches + tile * job->tile_step, job->point_step, job->vector_step);
                uneven[tile] = (char)is_uneven(job->conv, at);
            }
        job->held[worker] = first;
        const int64_t columns = px_min(PANEL, job->conv->output_channels - column), width = px_round_up(columns, LANES);
        (job->filter ? multiply_transformed : multiply_taps)(job, patches, products, tiles, column, width);
        for (int64_t tile = 0; tile < tiles; tile++)
            transform_products(job, locate(job->conv, first + tile), products + tile * width, column, columns,
                               uneven[tile]);
    }
}

int px_winograd(px_context *context, const px_conv *conv, const float *filter) {
    plan job = {
        .conv = conv,
        .filter = filter,
        .tiles = count_tiles(conv),
        .panels = px_ceil_divide(conv->output_channels, PANEL),
    };
    if (!job.tiles) return 1;
    const int64_t depth = px_round_up(conv->channels, LANES), threads = context->threads;
    const int64_t cached_tiles = PATCH_BLOCK_BYTES / (POINTS * depth * (int)sizeof(float));
    int64_t blocks = px_ceil_divide(job.tiles, px_max(filter ? 30 : TAP_BLOCK_TILES, cached_tiles));
    if (blocks > 1 || job.panels < threads) blocks = px_round_up(blocks, threads);
    job.block_tiles = px_round_up(px_ceil_divide(job.tiles, blocks), filter ? 2 : GROUP);
    job.patch_plane = plane_for(job.block_tiles * depth);
    job.product_plane = plane_for(job.block_tiles * px_min(PANEL, px_round_up(conv->output_channels, LANES)));
    job.tile_step = filter ? depth : POINTS * LANES;
    job.point_step = filter ? job.patch_plane : LANES;
    job.vector_step = filter ? LANES : job.block_tiles * job.tile_step;
    const int64_t floats = threads * POINTS * (job.patch_plane + job.product_plane);
    const int64_t notes = threads * ((int)sizeof(int64_t) + job.block_tiles);
    job.scratch = px_reserve(&context->scratch, floats * (int)sizeof(float) + notes, 0);
    if (!job.scratch) return 0;
    job.held = (int64_t *)(job.scratch + floats);
    job.is_uneven = (char *)(job.held + threads);
    for (int worker = 0; worker < threads; worker++) job.held[worker] = -1;
    const int64_t units = px_ceil_divide(job.tiles, job.block_tiles) * job.panels;
    px_parallel(context, convolve_blocks, &job, units, job.tiles * POINTS * depth * job.panels);
    return 1;
}
