/* The exact product of two matrices of bytes. A block of rows meets each panel: as it lies if it can, or else copied. */
#include "integer.h"

enum {
    TILE_ROWS = WHOLE_TILE_ROWS,
    BLOCK_BYTES = 128 << 10,
    MOST_BLOCK_ROWS = 24 * TILE_ROWS,
    FINISHED_ROWS = 4 * TILE_ROWS,
    MAX_SEGMENTS = 64,
    STREAM_AHEAD_BYTES = 4096,
};

typedef struct {
    const px_integer_gemm *gemm;
    px_sums sums;
    uint32_t *scratch; /* NULL if the rows are read in place */
    int64_t rows, depth, quads, block_rows, panels;
    int64_t row_words; /* in the scratch, where each row is followed by its sum */
    /* As a tile reads it, a row is `segments` runs of `segment_bytes`, at `offsets` from its start. */
    int64_t segments, segment_bytes, offsets[MAX_SEGMENTS];
} plan;

typedef struct {
    const uint8_t *const *a;
    const char *b;
    const words *starts;
    words (*sums)[PX_PANEL_VECTORS];
    uintptr_t prefetch, prefetch_step;
    int64_t position; /* in the result */
} tile;

/* `count` runs that lie `step` apart. The test of their length is made once for all of them. */
PX_INLINE void copy_runs(uint8_t *restrict to, const uint8_t *restrict from, int64_t count, int64_t step, int64_t length) {
#define COPY_BY(size) \
    if (length >= size) { \
        for (int64_t run = 0; run < count; run++) { \
            __builtin_memcpy(to + run * length, from + run * step, size); \
            for (int64_t at = size; PX_UNLIKELY(at < length - size); at += size) \
                __builtin_memcpy(to + run * length + at, from + run * step + at, size); \
            __builtin_memcpy(to + (run + 1) * length - size, from + run * step + length - size, size); \
        } \
        return; \
    }
    COPY_BY(PX_VECTOR_BYTES) COPY_BY(16) COPY_BY(8) COPY_BY(4) COPY_BY(1)
}

PX_INLINE void copy_row(const plan *job, const uint8_t *from, uint32_t *restrict to) {
    const px_integer_gemm *gemm = job->gemm;
    const int64_t quads = job->quads, runs = gemm->depth[1], run = gemm->depth[2], *steps = gemm->a_depth_step;
    const int by_pairs = job->sums.method == BY_PAIRS;
    uint32_t *gathered = by_pairs ? to + job->row_words : to;
    gathered[quads - 1] = 0;
    uint8_t *next = (uint8_t *)gathered;
    for (int64_t outer = 0; outer < gemm->depth[0]; outer++, next += runs * run) {
        if (steps[2] == 1) copy_runs(next, from + outer * steps[0], runs, steps[1], run);
        for (int64_t middle = 0; steps[2] != 1 && middle < runs; middle++)
            for (int64_t at = 0; at < run; at++)
                next[middle * run + at] = from[outer * steps[0] + middle * steps[1] + at * steps[2]];
    }
    const uint32_t flip = job->sums.flip;
    if (flip) {
        PX_SIMD for (int64_t at = 0; at < quads; at++) gathered[at] ^= flip;
    }
    if (job->sums.has_b_zeros) {
        const uint8_t *bytes = (const uint8_t *)gathered;
        uint32_t sum = 0;
        _Pragma("omp simd reduction(+:sum)") for (int64_t at = 0; at < job->depth; at++)
            sum += INPUTS_ARE_SIGNED ? (uint32_t)(int8_t)bytes[at] : bytes[at];
        to[job->row_words - 1] = sum;
    }
    if (by_pairs) {
        PX_SIMD for (int64_t at = 0; at < quads; at++)
            to[2 * at] = spread(gathered[at], 0), to[2 * at + 1] = spread(gathered[at], 1);
    }
}

/* Where the tiles read each row of a block. That is in `copies`, if there are any. */
static void find_rows(const plan *job, int64_t first, int64_t rows, uint32_t *copies, const uint8_t **places) {
    const int64_t *counts = job->gemm->rows, *steps = job->gemm->a_row_step;
    int64_t inner = first % counts[2], middle = first / counts[2] % counts[1], outer = first / counts[2] / counts[1];
    for (int64_t row = 0; row < rows; row++) {
        places[row] = (const uint8_t *)job->gemm->a + outer * steps[0] + middle * steps[1] + inner * steps[2];
        if (++inner < counts[2]) continue;
        inner = 0;
        if (++middle == counts[1]) middle = 0, outer++;
    }
    for (int64_t row = 0; copies && row < rows; row++) {
        copy_row(job, places[row], copies + row * job->row_words);
        places[row] = (const uint8_t *)(copies + row * job->row_words);
    }
}

#define EACH_ROW UNROLLED for (int row = 0; row < rows; row++)
#define EACH_VECTOR UNROLLED for (int v = 0; v < vectors; v++)

/* The lines that the tile's sums will meet as words. Waiting for them only then would leave the processor idle. */
PX_INLINE void fetch_lines(const plan *job, const tile *at, const uint32_t *matrix, const int rows, const int vectors) {
    EACH_ROW EACH_VECTOR
        if (v * PX_VECTOR_BYTES % 64 == 0) __builtin_prefetch(matrix + at->position + row * job->sums.columns + v * LANES);
}

PX_INLINE void multiply_tile(const plan *job, tile *at, const int rows, const int vectors, const int method) {
    words sums[TILE_ROWS][PX_PANEL_VECTORS];
    const uint8_t *a[TILE_ROWS];
    if (!job->gemm->codes.gives_codes) fetch_lines(job, at, job->gemm->c, rows, vectors);
    if (job->gemm->epilogue.residual) fetch_lines(job, at, job->gemm->epilogue.residual, rows, vectors);
    EACH_ROW a[row] = at->a[row];
    EACH_ROW EACH_VECTOR sums[row][v] = at->starts[v];
    const int pairs = method == BY_PAIRS ? 2 : 1;
    const char *b = at->b;
    uintptr_t prefetch = at->prefetch;
    const uintptr_t prefetch_step = at->prefetch_step;
    const int64_t *offset = job->offsets;
    do {
        int64_t k = *offset;
        const int64_t end = k + job->segment_bytes;
        do {
            if (rows > 1) __builtin_prefetch((const void *)(prefetch += prefetch_step), 0, 2);
            EACH_VECTOR
                if (rows <= 2 && v * PX_VECTOR_BYTES % 64 == 0) /* bound by memory, so fetch what this tile needs next */
                    __builtin_prefetch((const void *)((uintptr_t)b + v * PX_VECTOR_BYTES + STREAM_AHEAD_BYTES), 0, 2);
            UNROLLED for (int pair = 0; pair < pairs; pair++) {
                words weights[PX_PANEL_VECTORS];
                EACH_VECTOR weights[v] = load_words(b + v * PX_VECTOR_BYTES);
                EACH_VECTOR weights[v] = method == BY_PAIRS ? weight_half(weights[v], pair) : weights[v];
                EACH_ROW {
                    uint32_t x;
                    __builtin_memcpy(&x, a[row] + k + 4 * pair, sizeof x);
                    EACH_VECTOR sums[row][v] = add_products(sums[row][v], x + (words){0}, weights[v], method);
                }
                __asm__("" ::: "memory"); /* there is no register to keep the weights in for the second pair */
            }
            b += vectors * PX_VECTOR_BYTES;
        } while ((k += 4 * pairs) < end);
    } while (++offset < job->offsets + job->segments);
    words(*const to)[PX_PANEL_VECTORS] = at->sums;
    EACH_ROW EACH_VECTOR to[row][v] = sums[row][v];
    at->prefetch = prefetch, at->a += rows, at->sums += rows, at->position += rows * job->sums.columns;
}

typedef void (*tile_function)(const plan *, tile *, int64_t rows);

#define DEFINE_TILES(name, method, count) \
    PX_OUTLINE void name##_##count(const plan *job, tile *at, int64_t rows) { \
        if (count > PX_PANEL_VECTORS) return; \
        const int vectors = (int)px_min(count, PX_PANEL_VECTORS); \
        for (; rows >= TILE_ROWS; rows -= TILE_ROWS) multiply_tile(job, at, TILE_ROWS, vectors, method); \
        for (; rows >= 2; rows -= 2) multiply_tile(job, at, 2, vectors, method); \
        if (rows) multiply_tile(job, at, 1, vectors, method); \
    }
#define DEFINE_METHOD(name, method) \
    DEFINE_TILES(name, method, 1) DEFINE_TILES(name, method, 2) DEFINE_TILES(name, method, 3) DEFINE_TILES(name, method, 4)
#define TILES(name, method) {name##_1, name##_2, name##_3, name##_4},

EACH_METHOD(DEFINE_METHOD)
static const tile_function tiles[][4] = {EACH_METHOD(TILES)};

static void multiply_panel(const plan *job, const uint8_t *const *a, int64_t first, int64_t rows, int64_t column) {
    const int64_t vectors = px_ceil_divide(px_min(PANEL, job->gemm->columns - column), LANES);
    words starts[PX_PANEL_VECTORS], sums[FINISHED_ROWS][PX_PANEL_VECTORS];
    for (int v = 0; v < vectors; v++) starts[v] = first_sums(&job->sums, column + v * LANES);
    tile at = {.a = a, .b = (const char *)job->gemm->b + column * job->quads * 4, .starts = starts};
    at.position = first * job->sums.columns + column;
    /* Each tile fetches its share of the next panel. */
    at.prefetch = (uintptr_t)at.b + (uintptr_t)(job->quads * vectors * PX_VECTOR_BYTES);
    at.prefetch_step = (uintptr_t)px_min(64, px_ceil_divide(PANEL * 4, px_max(rows / TILE_ROWS, 1)));
    for (int64_t done = 0; done < rows; done += FINISHED_ROWS) {
        const int64_t count = px_min(FINISHED_ROWS, rows - done);
        at.sums = sums;
        tiles[job->sums.method][vectors - 1](job, &at, count);
        for (int64_t row = 0; job->sums.has_b_zeros && row < count; row++) {
            const uint32_t row_sum = ((const uint32_t *)a[done + row])[job->row_words - 1];
            for (int v = 0; v < vectors; v++)
                sums[row][v] -= load_words(job->gemm->codes.b_zeros + column + v * LANES) * row_sum;
        }
        px_finish_sums(&job->sums, sums, first + done, count, column);
    }
}

/* A unit is one block of rows and one panel. */
static void multiply_blocks(const void *arguments, int64_t begin, int64_t end, int worker) {
    const plan *job = arguments;
    uint32_t *copies = job->scratch ? job->scratch + worker * (job->block_rows + 1) * job->row_words : NULL;
    const uint8_t *a[MOST_BLOCK_ROWS];
    for (int64_t unit = begin; unit < end; unit++) {
        const int64_t first = unit / job->panels * job->block_rows, rows = px_min(job->block_rows, job->rows - first);
        if (unit == begin || unit % job->panels == 0) find_rows(job, first, rows, copies, a);
        multiply_panel(job, a, first, rows, unit % job->panels * PANEL);
    }
}

/* Whether the instructions take the rows as they are. */
static int reads_in_place(const plan *job) {
    const px_integer_gemm *gemm = job->gemm;
    const int has_runs = gemm->a_depth_step[2] == 1 && gemm->depth[2] % 4 == 0 && job->depth / gemm->depth[2] <= MAX_SEGMENTS;
    return has_runs && job->sums.method != BY_PAIRS && !job->sums.flip && !job->sums.has_b_zeros;
}

int px_multiply_integers(px_context *context, const px_integer_gemm *gemm) {
    plan job = {
        .gemm = gemm,
        .sums = px_plan_sums(&gemm->codes, &gemm->epilogue, gemm->c, gemm->columns),
        .rows = gemm->rows[0] * gemm->rows[1] * gemm->rows[2],
        .depth = gemm->depth[0] * gemm->depth[1] * gemm->depth[2],
        .panels = px_ceil_divide(gemm->columns, PANEL),
    };
    if (!job.rows) return 1;
    job.quads = px_ceil_divide(job.depth, 4);
    const int64_t read_words = job.quads * (job.sums.method == BY_PAIRS ? 2 : 1);
    job.row_words = px_round_up(read_words + 1, 16) | 16; /* an odd number of cache lines */
    int64_t most_rows = px_min(px_max(BLOCK_BYTES / 4 / job.row_words, 10 * TILE_ROWS), MOST_BLOCK_ROWS);
    if (job.panels < 2 * context->threads) most_rows = px_min(most_rows, px_ceil_divide(job.rows, context->threads));
    job.block_rows = px_round_up(px_ceil_divide(job.rows, px_ceil_divide(job.rows, most_rows)), TILE_ROWS);
    if (reads_in_place(&job)) {
        job.segment_bytes = gemm->depth[2];
        for (int64_t outer = 0; outer < gemm->depth[0]; outer++)
            for (int64_t middle = 0; middle < gemm->depth[1]; middle++)
                job.offsets[job.segments++] = outer * gemm->a_depth_step[0] + middle * gemm->a_depth_step[1];
    } else {
        job.segments = 1, job.segment_bytes = 4 * read_words;
        job.scratch = px_reserve(&context->scratch, context->threads * (job.block_rows + 1) * job.row_words * 4, 0);
        if (!job.scratch) return 0;
    }
    const int64_t work = px_min(job.rows * gemm->columns, 1 << 30) * px_min(job.quads, 1 << 30) / LANES;
    px_parallel(context, multiply_blocks, &job, px_ceil_divide(job.rows, job.block_rows) * job.panels, work);
    return 1;
}
