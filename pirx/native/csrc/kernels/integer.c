/* The exact product of two matrices of bytes. A block of rows is first copied together, and then meets each panel. */
#include "integer.h"

enum { TILE_ROWS = WHOLE_TILE_ROWS, BLOCK_BYTES = 128 << 10, MOST_BLOCK_ROWS = 24 * TILE_ROWS, STREAM_AHEAD_BYTES = 4096 };

typedef struct {
    const px_integer_gemm *gemm;
    uint32_t *scratch;
    int64_t rows, depth, quads, block_rows, panels;
    int64_t row_words; /* in the scratch, where each row is followed by its sum */
    int uses_quads, needs_row_sums;
    uint32_t flip, zero; /* what turns an input into what the instructions take, and its zero point as such */
} plan;

typedef struct {
    const uint32_t *a;
    const char *b;
    int64_t row, rows, column;
    uintptr_t prefetch, prefetch_step;
} tile;

PX_INLINE words load_words(const void *from) {
    words x;
    __builtin_memcpy(&x, from, sizeof x);
    return x;
}

PX_INLINE void copy_run(uint8_t *restrict to, const uint8_t *restrict from, int64_t length) {
#define COPY_BY(size) \
    if (length >= size) { \
        for (int64_t at = 0; at < length - size; at += size) __builtin_memcpy(to + at, from + at, size); \
        __builtin_memcpy(to + length - size, from + length - size, size); \
        return; \
    }
    COPY_BY(PX_VECTOR_BYTES) COPY_BY(16) COPY_BY(4) COPY_BY(1)
}

static void copy_row(const plan *job, const uint8_t *from, uint32_t *to) {
    const px_integer_gemm *gemm = job->gemm;
    const int64_t quads = job->quads, run = gemm->depth[2], step = gemm->a_depth_step[2];
    uint32_t *restrict gathered = job->uses_quads ? to : to + job->row_words;
    gathered[quads - 1] = 0;
    uint8_t *next = (uint8_t *)gathered;
    for (int64_t outer = 0; outer < gemm->depth[0]; outer++)
        for (int64_t middle = 0; middle < gemm->depth[1]; middle++, next += run) {
            const uint8_t *source = from + outer * gemm->a_depth_step[0] + middle * gemm->a_depth_step[1];
            if (step == 1) copy_run(next, source, run);
            for (int64_t at = 0; step != 1 && at < run; at++) next[at] = source[at * step];
        }
    const uint32_t flip = job->flip;
    if (flip) {
        PX_SIMD for (int64_t at = 0; at < quads; at++) gathered[at] ^= flip;
    }
    uint32_t sum = 0;
    if (job->needs_row_sums) {
        const uint8_t *bytes = (const uint8_t *)gathered;
        _Pragma("omp simd reduction(+:sum)") for (int64_t at = 0; at < job->depth; at++)
            sum += INPUTS_ARE_SIGNED ? (uint32_t)(int8_t)bytes[at] : bytes[at];
    }
    if (!job->uses_quads) {
        PX_SIMD for (int64_t at = 0; at < quads; at++)
            to[2 * at] = spread(gathered[at], 0), to[2 * at + 1] = spread(gathered[at], 1);
    }
    to[job->row_words - 1] = sum;
}

static void copy_rows(const plan *job, int64_t first, int64_t rows, uint32_t *to) {
    const int64_t *counts = job->gemm->rows, *steps = job->gemm->a_row_step;
    int64_t inner = first % counts[2], middle = first / counts[2] % counts[1], outer = first / counts[2] / counts[1];
    for (; rows > 0; rows--, to += job->row_words) {
        copy_row(job, (const uint8_t *)job->gemm->a + outer * steps[0] + middle * steps[1] + inner * steps[2], to);
        if (++inner < counts[2]) continue;
        inner = 0;
        if (++middle == counts[1]) middle = 0, outer++;
    }
}

#define EACH_ROW UNROLLED for (int row = 0; row < rows; row++)
#define EACH_VECTOR UNROLLED for (int v = 0; v < vectors; v++)

/* If fewer than `rows` are left, the last is computed again in their place. */
PX_INLINE void multiply_tile(const plan *job, tile *at, const int rows, const int vectors, const int uses_quads) {
    const px_integer_gemm *gemm = job->gemm;
    words sums[TILE_ROWS][PX_PANEL_VECTORS];
    const uint32_t *a[TILE_ROWS];
    EACH_ROW a[row] = at->a + px_min(row, at->rows - 1) * job->row_words;
    EACH_VECTOR {
        const words start = load_words(gemm->column_sums + at->column + v * LANES) * -job->zero;
        EACH_ROW sums[row][v] = start;
    }
    const int pairs = uses_quads ? 1 : 2;
    const char *b = at->b;
    uintptr_t prefetch = at->prefetch;
    const uintptr_t prefetch_step = at->prefetch_step;
    for (int64_t k = 0, end = job->quads * pairs; k < end; k += pairs, b += vectors * PX_VECTOR_BYTES) {
        if (rows > 1) __builtin_prefetch((const void *)(prefetch += prefetch_step), 0, 2);
        EACH_VECTOR
            if (rows == 1 && v * PX_VECTOR_BYTES % 64 == 0) /* bound by memory, so fetch what this very tile needs next */
                __builtin_prefetch((const void *)((uintptr_t)b + v * PX_VECTOR_BYTES + STREAM_AHEAD_BYTES), 0, 2);
        UNROLLED for (int pair = 0; pair < pairs; pair++) {
            words weights[PX_PANEL_VECTORS];
            EACH_VECTOR weights[v] = load_words(b + v * PX_VECTOR_BYTES);
            EACH_VECTOR weights[v] = uses_quads ? weights[v] : half(weights[v], pair);
            EACH_ROW {
                const words x = a[row][k + pair] + (words){0};
                EACH_VECTOR
                    sums[row][v] = uses_quads ? add_quads(sums[row][v], x, weights[v]) : add_pairs(sums[row][v], x, weights[v]);
            }
            __asm__("" ::: "memory"); /* there is no register to keep the weights in for the second pair */
        }
    }
    at->prefetch = prefetch;
    if (job->needs_row_sums)
        EACH_ROW EACH_VECTOR sums[row][v] -= load_words(gemm->b_zeros + at->column + v * LANES) * a[row][job->row_words - 1];
    const int64_t step = gemm->columns, left = at->rows;
    const int tail = (int)px_min(step - at->column - (vectors - 1) * LANES, LANES);
    real *c = (real *)gemm->c + at->row * step + at->column; /* only as bits */
    EACH_ROW EACH_VECTOR
        if (row < left) store_part(c + row * step + v * LANES, (vector)sums[row][v], v < vectors - 1 ? LANES : tail);
}

typedef void (*tile_function)(const plan *, tile *);

#define DEFINE_TILE(name, rows, vectors, uses_quads) \
    PX_OUTLINE void name(const plan *job, tile *at) { \
        if (vectors <= PX_PANEL_VECTORS && uses_quads <= MAY_HAVE_QUADS) \
            multiply_tile(job, at, rows, px_min(vectors, PX_PANEL_VECTORS), uses_quads); \
    }
#define DEFINE_TILES(vectors) \
    DEFINE_TILE(pairs_one_##vectors, 1, vectors, 0) DEFINE_TILE(pairs_whole_##vectors, TILE_ROWS, vectors, 0) \
    DEFINE_TILE(quads_one_##vectors, 1, vectors, 1) DEFINE_TILE(quads_whole_##vectors, TILE_ROWS, vectors, 1)
#define TILES(vectors) {{pairs_one_##vectors, pairs_whole_##vectors}, {quads_one_##vectors, quads_whole_##vectors}}

DEFINE_TILES(1) DEFINE_TILES(2) DEFINE_TILES(3) DEFINE_TILES(4)
static const tile_function tiles[4][2][2] = {TILES(1), TILES(2), TILES(3), TILES(4)};

/* A unit is one block of rows and one panel. */
static void multiply_blocks(const void *arguments, int64_t begin, int64_t end, int worker) {
    const plan *job = arguments;
    uint32_t *block = job->scratch + worker * (job->block_rows + 1) * job->row_words;
    for (int64_t unit = begin; unit < end; unit++) {
        const int64_t first = unit / job->panels * job->block_rows, rows = px_min(job->block_rows, job->rows - first);
        tile at = {.a = block, .row = first, .rows = rows, .column = unit % job->panels * PANEL};
        if (unit == begin || !at.column) copy_rows(job, first, rows, block);
        const int64_t vectors = px_ceil_divide(px_min(PANEL, job->gemm->columns - at.column), LANES);
        at.b = (const char *)job->gemm->b + at.column * job->quads * 4;
        /* Each tile fetches its share of the next panel. */
        at.prefetch = (uintptr_t)at.b + (uintptr_t)(job->quads * vectors * PX_VECTOR_BYTES);
        at.prefetch_step = (uintptr_t)px_min(64, px_ceil_divide(PANEL * 4, px_max(rows / TILE_ROWS, 1)));
        while (at.rows > 0) {
            const int is_whole = at.rows > 2, done = is_whole ? TILE_ROWS : 1;
            tiles[vectors - 1][job->uses_quads][is_whole](job, &at);
            if ((at.rows -= done) > 0) at.a += done * job->row_words, at.row += done;
        }
    }
}

/* Asking the processor is slow in a virtual machine, so the answer is kept. */
static int uses_quads(void) {
    static int known;
    if (!__atomic_load_n(&known, __ATOMIC_RELAXED)) __atomic_store_n(&known, 1 + has_quads(), __ATOMIC_RELAXED);
    return __atomic_load_n(&known, __ATOMIC_RELAXED) - 1;
}

int px_multiply_integers(px_context *context, const px_integer_gemm *gemm) {
    plan job = {
        .gemm = gemm,
        .rows = gemm->rows[0] * gemm->rows[1] * gemm->rows[2],
        .depth = gemm->depth[0] * gemm->depth[1] * gemm->depth[2],
        .panels = px_ceil_divide(gemm->columns, PANEL),
        .uses_quads = uses_quads(),
        .flip = gemm->a_is_signed == INPUTS_ARE_SIGNED ? 0 : 0x80808080,
        .zero = (uint32_t)(gemm->a_zero + 128 * (gemm->a_is_signed - INPUTS_ARE_SIGNED)),
    };
    if (!job.rows) return 1;
    int32_t zeros = 0;
    _Pragma("omp simd reduction(|:zeros)") for (int64_t column = 0; column < gemm->columns; column++) zeros |= gemm->b_zeros[column];
    job.needs_row_sums = zeros != 0;
    job.quads = px_ceil_divide(job.depth, 4);
    job.row_words = px_round_up(job.quads * (job.uses_quads ? 1 : 2) + 1, 16) | 16; /* an odd number of cache lines */
    int64_t most_rows = px_min(px_max(BLOCK_BYTES / 4 / job.row_words, 10 * TILE_ROWS), MOST_BLOCK_ROWS);
    if (job.panels < 2 * context->threads) most_rows = px_min(most_rows, px_ceil_divide(job.rows, context->threads));
    job.block_rows = px_round_up(px_ceil_divide(job.rows, px_ceil_divide(job.rows, most_rows)), TILE_ROWS);
    job.scratch = px_reserve(&context->scratch, context->threads * (job.block_rows + 1) * job.row_words * 4, 0);
    if (!job.scratch) return 0;
    const int64_t work = px_min(job.rows * gemm->columns, 1 << 30) * px_min(job.quads, 1 << 30) / LANES;
    px_parallel(context, multiply_blocks, &job, px_ceil_divide(job.rows, job.block_rows) * job.panels, work);
    return 1;
}
