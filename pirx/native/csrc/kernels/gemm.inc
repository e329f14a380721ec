/* Cuts a matrix product into blocks that fit the cache, and those into panels for the register tile. */
#include "tile.inc"

enum {
    MAX_SEGMENTS = 64,
    PACKED_DEPTH = 768, /* of a block of weights, which then stays in the second-level cache */
    STRIDED_DEPTH = PX_GEMM_SCRATCH_BYTES / sizeof(real) / PANEL,
    A_BLOCK_BYTES = 384 << 10,
    SMALL_WEIGHTS_BYTES = 192 << 10,
    DOT_BLOCK = 4096,
    SHORT_DEPTH = PX_BITS == 32 ? 12 : 8,
    SHORT_RUNS = 256, /* they stay in the first-level cache while each of the few vectors meets them */
    BAND = 8192 / sizeof(real),
    BAND_ROWS = 8,
    /* The panels that one row meets side by side: enough to hide the latency of a sum, or that of memory. */
    CACHED_STREAMS = 8 / PX_PANEL_VECTORS,
    STREAMS = 12 / PX_PANEL_VECTORS,
    /* Asking ahead pays with AVX2 on Zen 3. On Zen 5 and Ice Lake it only hinders the processor's own prefetcher. */
    STREAM_AHEAD = PX_VECTOR_BYTES < 64 ? PX_VECTOR_BYTES / 8 * PANEL : 0,
};

typedef struct {
    const px_gemm *gemm;
    real *scratch;
    int64_t rows, depth, block_rows, row_blocks, panels, panels_per_unit;
    int is_symmetric; /* as for `x.T @ x`: blocks above the diagonal are left out, and mirrored afterwards */
} plan;

typedef struct {
    const real *a, *b;
    int64_t position; /* in `c` */
} matrices;

PX_INLINE int is_half(const px_gemm *gemm) { return PX_BITS == 32 && gemm->b_is_half; }

/* Whether the register tile can take `b` as it is. */
PX_INLINE int is_ready(const px_gemm *gemm) { return gemm->packed && !is_half(gemm); }

static matrices batch_item(const px_gemm *gemm, int64_t item) {
    int64_t outer = item ? item / gemm->batch[1] : 0, inner = item - outer * gemm->batch[1];
    return (matrices){
        (const real *)gemm->a + outer * gemm->a_batch_step[0] + inner * gemm->a_batch_step[1],
        (const real *)gemm->b + outer * gemm->b_batch_step[0] + inner * gemm->b_batch_step[1],
        outer * gemm->c_batch_step[0] + inner * gemm->c_batch_step[1],
    };
}

/* Transposes LANES vectors: each round interleaves the first half of them with the second. */
PX_INLINE void transpose(vector *x) {
    UNROLLED for (int round = 1; round < LANES; round *= 2) {
        vector y[LANES];
        UNROLLED for (int i = 0; i < LANES; i++) {
#if defined(__clang__)
            UNROLLED for (int lane = 0; lane < LANES; lane++)
                y[i][lane] = x[i / 2 + lane % 2 * LANES / 2][i % 2 * LANES / 2 + lane / 2];
#else
            mask order;
            UNROLLED for (int lane = 0; lane < LANES; lane++)
                order[lane] = lane % 2 * LANES + i % 2 * LANES / 2 + lane / 2;
            y[i] = __builtin_shuffle(x[i / 2], x[i / 2 + LANES / 2], order);
#endif
        }
        UNROLLED for (int i = 0; i < LANES; i++) x[i] = y[i];
    }
}

static void pack(const px_gemm *gemm, const real *b, int64_t depth, int64_t columns, real *to) {
    const int64_t width = px_round_up(columns, LANES), down = gemm->b_depth_step, across = gemm->b_column_step;
    if (across == 1 && columns == PANEL) { /* row by row, so that each page is visited once */
        for (int64_t k = 0; k < depth; k++)
            UNROLLED for (int v = 0; v < PX_PANEL_VECTORS; v++) store(to + k * PANEL + v * LANES, load(b + k * down + v * LANES));
        return;
    }
    for (int64_t column = 0; column < columns; column += LANES) {
        const int count = (int)px_min(LANES, columns - column);
        const real *from = b + column * across;
        int64_t k = 0;
        if (across == 1)
            for (; k < depth; k++) store(to + k * width + column, load_part(from + k * down, count));
        for (; down == 1 && k + LANES <= depth; k += LANES) {
            vector x[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) x[i] = load(from + px_min(i, count - 1) * across + k);
            transpose(x);
            UNROLLED for (int i = 0; i < LANES; i++) store(to + (k + i) * width + column, x[i]);
        }
        for (; k < depth; k++) {
            store(to + k * width + column, splat(0));
            for (int lane = 0; lane < count; lane++) to[k * width + column + lane] = from[k * down + lane * across];
        }
    }
}

static int64_t piece_of(int64_t run, int64_t limit) {
    return run <= limit ? run : px_ceil_divide(run, px_ceil_divide(run, limit));
}

/* One panel's columns, through the whole depth. */
static void multiply_columns(const plan *job, px_panel *panel, const real *b, int worker) {
    const px_gemm *gemm = job->gemm;
    const int64_t width = px_round_up(panel->columns, LANES), run = gemm->depth[2];
    const int64_t limit = is_ready(gemm) ? PACKED_DEPTH : STRIDED_DEPTH;
    const int64_t piece = piece_of(run, limit);
    /* Copying `b` pays only if many rows then use it. */
    const int in_place =
        gemm->b_column_step == 1 && width == panel->columns && (panel->rows <= 16 || gemm->b_depth_step <= 2 * PANEL);
    int64_t offsets[MAX_SEGMENTS], done = 0, outer = 0, middle = 0, inner = 0;
    panel->offsets = offsets;
    do {
        panel->length = px_min(piece, run - inner);
        panel->segments = 0;
        int64_t depth = 0;
        while (done + depth < job->depth && depth + piece <= limit && panel->segments < MAX_SEGMENTS) {
            offsets[panel->segments++] =
                outer * gemm->a_depth_step[0] + middle * gemm->a_depth_step[1] + inner * panel->a_step;
            depth += panel->length;
            if ((inner += panel->length) == run) {
                inner = 0;
                if (++middle == gemm->depth[1]) middle = 0, outer++;
            }
            if (piece < run) break;
        }
        panel->b_step = width;
        if (is_half(gemm)) {
            const uint16_t *halves = (const uint16_t *)b + panel->column * job->depth + done * width;
            real *scratch = job->scratch + worker * STRIDED_DEPTH * PANEL;
            for (int64_t at = 0; at < depth * width; at += LANES) store(scratch + at, load_halves(halves + at));
            panel->b = scratch;
            panel->next_halves = halves + depth * width;
        } else if (gemm->packed) {
            panel->b = b + panel->column * job->depth + done * width;
        } else {
            panel->b = b + panel->column * gemm->b_column_step + done * gemm->b_depth_step;
            if (in_place) {
                panel->b_step = gemm->b_depth_step;
            } else {
                real *scratch = job->scratch + worker * STRIDED_DEPTH * PANEL;
                pack(gemm, panel->b, depth, panel->columns, scratch);
                panel->b = scratch;
            }
        }
        panel->accumulates = done > 0;
        done += depth;
        panel->epilogue = done == job->depth ? &gemm->epilogue : NULL;
        TYPED(px_multiply_panel)(panel);
    } while (done < job->depth);
}

static void multiply_blocks(const void *arguments, int64_t begin, int64_t end, int worker) {
    const plan *job = arguments;
    const px_gemm *gemm = job->gemm;
    const int64_t units_across = job->panels / job->panels_per_unit, unit_columns = job->panels_per_unit * PANEL;
    px_panel panel = {
        .row_counts = gemm->rows,
        .row_steps = gemm->a_row_step,
        .a_step = gemm->a_depth_step[2],
        .c_step = gemm->c_row_step,
        .prefetches = gemm->packed,
    };
    for (int64_t unit = begin; unit < end; unit++) {
        const int64_t block = unit / units_across, first = unit % units_across * unit_columns;
        const int64_t last = px_min(first + unit_columns, gemm->columns);
        const matrices item = batch_item(gemm, block / job->row_blocks);
        panel.a = item.a;
        panel.first_row = block % job->row_blocks * job->block_rows;
        panel.rows = px_min(job->block_rows, job->rows - panel.first_row);
        const int64_t skipped = job->is_symmetric ? px_max(first - panel.first_row, 0) : 0;
        panel.first_row += skipped;
        if ((panel.rows -= skipped) <= 0) continue;
        const int64_t position = item.position + panel.first_row * panel.c_step;
        for (panel.column = first; panel.column < last; panel.column += PANEL) {
            panel.columns = px_min(PANEL, last - panel.column);
            panel.position = position + panel.column;
            panel.c = (real *)gemm->c + panel.position;
            multiply_columns(job, &panel, item.b, worker);
        }
        activate(&gemm->epilogue, (real *)gemm->c + position + first, panel.rows, last - first, panel.c_step);
    }
}

/* One row by packed weights, with sums in the order that a register tile has. A unit is `streams` whole panels, or as
 * many as are left. */
PX_INLINE void multiply_row(const plan *job, int64_t begin, int64_t end, const int streams, const int halves) {
    const px_gemm *gemm = job->gemm;
    const real *a = gemm->a;
    real *c = gemm->c;
    const int64_t depth = job->depth, a_step = gemm->a_depth_step[2], piece = piece_of(depth, PACKED_DEPTH);
    for (int64_t first = begin * streams * PANEL; first < end * streams * PANEL; first += streams * PANEL) {
        const int64_t columns = px_min(streams, (gemm->columns - first) / PANEL) * PANEL;
        const int item_bytes = halves ? 2 : sizeof(real);
        const char *b[STREAMS];
        UNROLLED for (int i = 0; i < streams; i++)
            b[i] = (const char *)gemm->b + (first + px_min(i * PANEL, columns - PANEL)) * depth * item_bytes;
#define EACH_STREAMED UNROLLED for (int i = 0; i < streams * PX_PANEL_VECTORS; i++)
        vector totals[STREAMS * PX_PANEL_VECTORS], sums[STREAMS * PX_PANEL_VECTORS];
        EACH_STREAMED totals[i] = splat(0);
        for (int64_t k = 0; k < depth;) {
            EACH_STREAMED sums[i] = splat(0);
            for (const int64_t stop = px_min(k + piece, depth); k < stop; k++) {
                const vector x = splat(a[k * a_step]);
                EACH_STREAMED {
                    const void *from = b[i / PX_PANEL_VECTORS] + (k * PANEL + i % PX_PANEL_VECTORS * LANES) * item_bytes;
                    if (STREAM_AHEAD > 0 && streams == STREAMS && i % PX_PANEL_VECTORS * PX_VECTOR_BYTES % 64 == 0)
                        PREFETCH((uintptr_t)from + STREAM_AHEAD * sizeof(real));
                    sums[i] = multiply_add(x, halves ? load_halves(from) : load(from), sums[i]);
                }
            }
            EACH_STREAMED totals[i] += sums[i];
        }
        for (int64_t i = 0, column = first; i * LANES < columns; i++, column += LANES)
            store(c + column, finish(&gemm->epilogue, totals[i], column, column, LANES));
        activate(&gemm->epilogue, c + first, 1, columns, columns);
    }
}

static void multiply_row_streamed(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    if (is_half(((const plan *)arguments)->gemm))
        multiply_row(arguments, begin, end, STREAMS, 1);
    else
        multiply_row(arguments, begin, end, STREAMS, 0);
}

static void multiply_one_row(px_context *context, plan *job, int64_t work) {
    const int64_t whole = job->gemm->columns / PANEL;
    if (!is_half(job->gemm) && job->depth * whole * PANEL <= SMALL_WEIGHTS_BYTES / (int)sizeof(real))
        multiply_row(job, 0, px_ceil_divide(whole, CACHED_STREAMS), CACHED_STREAMS, 0);
    else
        px_parallel(context, multiply_row_streamed, job, px_ceil_divide(whole, STREAMS), work);
    job->block_rows = job->row_blocks = 1;
    multiply_blocks(job, whole, job->panels, 0); /* a last, narrower panel */
}

/* Adds `count` rows of `b`, each times its element of `a`, to `sums`. */
PX_INLINE void add_rows(const px_gemm *gemm, const real *a, const real *b, int64_t columns, vector *sums,
                        const int count) {
    const int64_t step = gemm->b_depth_step;
    vector x[BAND_ROWS];
    UNROLLED for (int i = 0; i < count; i++) x[i] = splat(a[i * gemm->a_depth_step[2]]);
    int64_t column = 0;
    for (; column + LANES <= columns; column += LANES, sums++) {
        vector sum = *sums;
        UNROLLED for (int i = 0; i < count; i++) sum = multiply_add(x[i], load(b + i * step + column), sum);
        *sums = sum;
    }
    for (int i = 0; column < columns && i < count; i++)
        *sums = multiply_add(x[i], load_part(b + i * step + column, (int)(columns - column)), *sums);
}

/* One row by a matrix as it lies, in the same order of sums. A unit is a band of columns, read row by row. */
static void multiply_row_in_bands(const void *arguments, int64_t begin, int64_t end, int worker) {
    const plan *job = arguments;
    const px_gemm *gemm = job->gemm;
    const int64_t depth = job->depth, piece = piece_of(depth, STRIDED_DEPTH);
    (void)worker;
    for (int64_t first = begin * BAND; first < end * BAND; first += BAND) {
        const int64_t columns = px_min(BAND, gemm->columns - first), count = px_ceil_divide(columns, LANES);
        real *c = (real *)gemm->c + first;
        vector totals[BAND / LANES], sums[BAND / LANES];
        for (int64_t i = 0; i < count; i++) totals[i] = splat(0);
        for (int64_t k = 0; k < depth;) {
            for (int64_t i = 0; i < count; i++) sums[i] = splat(0);
            for (const int64_t stop = px_min(k + piece, depth); k < stop;) {
                const real *a = (const real *)gemm->a + k * gemm->a_depth_step[2];
                const real *b = (const real *)gemm->b + k * gemm->b_depth_step + first;
                if (k + BAND_ROWS <= stop)
                    add_rows(gemm, a, b, columns, sums, BAND_ROWS), k += BAND_ROWS;
                else
                    add_rows(gemm, a, b, columns, sums, 1), k++;
            }
            for (int64_t i = 0; i < count; i++) totals[i] += sums[i];
        }
        for (int64_t i = 0, column = first; i < count; i++, column += LANES) {
            const int lanes = (int)px_min(LANES, gemm->columns - column);
            store_part(c + i * LANES, finish(&gemm->epilogue, totals[i], column, column, lanes), lanes);
        }
        activate(&gemm->epilogue, c, 1, columns, columns);
    }
}

/* The products of `x` with `count` runs that lie `step` apart. */
PX_INLINE void dots(const real *x, const real *y, int64_t step, int64_t depth, real *c, int64_t c_step,
                    const int count) {
    vector totals[4] = {0};
    for (int64_t k = 0; k < depth;) {
        vector sums[4] = {0};
        const int64_t end = px_min(k + DOT_BLOCK, depth);
        for (; k + 4 / count * LANES <= end; k += 4 / count * LANES)
            UNROLLED for (int i = 0; i < 4; i++) {
                const int64_t at = k + i / count * LANES;
                sums[i] = multiply_add(load(x + at), load(y + i % count * step + at), sums[i]);
            }
        for (; k < end; k += LANES) {
            const int lanes = (int)px_min(LANES, end - k);
            UNROLLED for (int i = 0; i < count; i++)
                sums[i] = multiply_add(load_part(x + k, lanes), load_part(y + i * step + k, lanes), sums[i]);
        }
        UNROLLED for (int i = 0; i < 4; i++) totals[i % count] += sums[i];
    }
    UNROLLED for (int i = 0; i < count; i++) c[i * c_step] = sum_lanes(totals[i]);
}

/* As `dots`, for any number of runs that are too short to fill vectors, as the coordinates of points are. */
PX_INLINE void short_dots(const real *x, const real *y, int64_t step, const int depth, real *c, int64_t c_step,
                          int64_t count) {
    real held[SHORT_DEPTH];
    UNROLLED for (int k = 0; k < depth; k++) held[k] = x[k];
    for (; count > 0; count--, y += step, c += c_step) {
        real sum = 0;
        UNROLLED for (int k = 0; k < depth; k++) sum += held[k] * y[k];
        *c = sum;
    }
}

/* For a thin result whose operands both run along the depth. A unit is four of the longer side. */
static void multiply_thin(const void *arguments, int64_t begin, int64_t end, int worker) {
    const plan *job = arguments;
    const px_gemm *gemm = job->gemm;
    const int tall = job->rows > gemm->columns;
    const int64_t many = tall ? job->rows : gemm->columns, few = tall ? gemm->columns : job->rows;
    const int64_t steps[2] = {gemm->a_row_step[2], gemm->b_column_step}, c_steps[2] = {gemm->c_row_step, 1};
    const int64_t units = px_ceil_divide(many, 4), step = steps[!tall], c_step = c_steps[!tall];
    (void)worker;
    for (int64_t number = begin ? begin / units : 0; number * units < end; number++) {
        const matrices item = batch_item(gemm, number);
        const int64_t last = px_min(many, (end - number * units) * 4);
        const int is_short = job->depth && job->depth <= SHORT_DEPTH;
        for (int64_t i = px_max(begin - number * units, 0) * 4, count; i < last; i += count) {
            count = is_short ? px_min(SHORT_RUNS, last - i) : i + 4 <= last ? 4 : 1;
            for (int64_t j = 0; j < few; j++) {
                const real *x = (tall ? item.b : item.a) + j * steps[tall], *y = (tall ? item.a : item.b) + i * step;
                real *c = (real *)gemm->c + item.position + j * c_steps[tall] + i * c_step;
                if (is_short) {
                    UNROLLED for (int depth = 1; depth <= SHORT_DEPTH; depth++)
                        if (depth == job->depth) short_dots(x, y, step, depth, c, c_step, count);
                } else if (count == 4) {
                    dots(x, y, step, job->depth, c, c_step, 4);
                } else {
                    dots(x, y, step, job->depth, c, c_step, 1);
                }
            }
        }
    }
}

/* Each result by itself, for products so small or narrow that a panel would be mostly empty. A unit is one matrix. */
static void multiply_by_elements(const void *arguments, int64_t begin, int64_t end, int worker) {
    const plan *job = arguments;
    const px_gemm *gemm = job->gemm;
    const int64_t a_step = gemm->a_depth_step[2], b_step = gemm->b_depth_step, depth = job->depth;
    (void)worker;
    for (int64_t number = begin; number < end; number++) {
        const matrices item = batch_item(gemm, number);
        for (int64_t i = 0; i < job->rows; i++)
            for (int64_t j = 0; j < gemm->columns; j++) {
                const real *a = item.a + i * gemm->a_row_step[2], *b = item.b + j * gemm->b_column_step;
                double sums[4] = {0};
                int64_t k = 0;
                for (; k + 4 <= depth; k += 4)
                    UNROLLED for (int n = 0; n < 4; n++) sums[n] += a[(k + n) * a_step] * b[(k + n) * b_step];
                UNROLLED for (int n = 0; n < 3; n++)
                    if (k + n < depth) sums[n] += a[(k + n) * a_step] * b[(k + n) * b_step];
                ((real *)gemm->c)[item.position + i * gemm->c_row_step + j] = (real)(sums[0] + sums[1] + sums[2] + sums[3]);
            }
    }
}

/* Whether both operands are plain matrices, and nothing follows their product. */
static int is_plain(const plan *job) {
    const px_gemm *gemm = job->gemm;
    const px_epilogue *epilogue = &gemm->epilogue;
    if (epilogue->scale || epilogue->shift || epilogue->residual || epilogue->clamps || epilogue->activation) return 0;
    return !gemm->packed && job->rows == gemm->rows[2] && job->depth == gemm->depth[2];
}

static void mirror(real *c, int64_t size, int64_t step) {
    for (int64_t first = 0; first < size; first += 8)
        for (int64_t column = first + 1; column < size; column++)
            for (int64_t row = first; row < px_min(first + 8, column); row++) c[row * step + column] = c[column * step + row];
}

int TYPED(px_gemm)(px_context *context, const px_gemm *gemm) {
    plan job = {
        .gemm = gemm,
        .rows = gemm->rows[0] * gemm->rows[1] * gemm->rows[2],
        .depth = gemm->depth[0] * gemm->depth[1] * gemm->depth[2],
        .panels = px_ceil_divide(gemm->columns, PANEL),
        .panels_per_unit = 1,
    };
    const int64_t batch = gemm->batch[0] * gemm->batch[1], results = batch * job.rows * gemm->columns;
    if (!results) return 1;
    const int64_t work = px_min(results, 1 << 30) * px_min(job.depth, 1 << 30) / LANES;
    const int runs_along_depth = gemm->a_depth_step[2] == 1 && gemm->b_depth_step == 1;
    const int64_t each = job.rows * gemm->columns;
    if (is_plain(&job) && ((each <= 16 && job.depth <= 4) || (each <= 4 && !runs_along_depth))) {
        px_parallel(context, multiply_by_elements, &job, batch, work * LANES);
        return 1;
    }
    const int is_thin = px_min(job.rows, gemm->columns) < 4 || (job.rows == 4 && job.depth <= 6 && each > 64);
    if (is_plain(&job) && runs_along_depth && is_thin) {
        px_parallel(context, multiply_thin, &job, batch * px_ceil_divide(px_max(job.rows, gemm->columns), 4), work);
        return 1;
    }
    const int is_one_row = results == gemm->columns && job.depth == gemm->depth[2] && gemm->columns >= 2 * PANEL;
    if (is_one_row && !gemm->packed && gemm->b_column_step == 1) {
        px_parallel(context, multiply_row_in_bands, &job, px_ceil_divide(gemm->columns, BAND), work);
        return 1;
    }
    const int64_t scratch_bytes = (int64_t)context->threads * PX_GEMM_SCRATCH_BYTES;
    if (!is_ready(gemm) && !(job.scratch = px_reserve(&context->scratch, scratch_bytes, 0))) return 0;
    if (is_one_row && gemm->packed) {
        multiply_one_row(context, &job, work);
        return 1;
    }
    /* Small weights stay in the cache, so a few rows at a time meet them all. Large ones pass by many rows once. */
    const int is_small =
        is_ready(gemm) && job.rows > 96 && job.depth * gemm->columns <= SMALL_WEIGHTS_BYTES / (int)sizeof(real);
    int64_t most_rows = px_max(gemm->packed ? 144 : 384, A_BLOCK_BYTES / (int)sizeof(real) / px_max(job.depth, PANEL));
    if (is_small) {
        job.panels_per_unit = job.panels;
        most_rows = 24 * px_max(1, 4096 / 24 / (gemm->columns + gemm->depth[2]));
    } else if (batch * job.panels < 2 * context->threads) {
        most_rows = px_min(most_rows, px_ceil_divide(job.rows, context->threads));
    }
    job.is_symmetric = is_plain(&job) && batch == 1 && gemm->a == gemm->b && job.rows == gemm->columns && job.panels > 2 &&
                       gemm->a_row_step[2] == gemm->b_column_step && gemm->a_depth_step[2] == gemm->b_depth_step;
    job.block_rows = px_round_up(px_ceil_divide(job.rows, px_ceil_divide(job.rows, most_rows)), 24);
    job.row_blocks = px_ceil_divide(job.rows, job.block_rows);
    px_parallel(context, multiply_blocks, &job, batch * job.row_blocks * (job.panels / job.panels_per_unit), work);
    if (job.is_symmetric) mirror(gemm->c, job.rows, gemm->c_row_step);
    return 1;
}
