#include "tile.h"

/* A panel that is not whole has room for eight rows. */
#define TILE_ROWS(vectors) ((vectors) == PX_PANEL_VECTORS ? WHOLE_TILE_ROWS : 8)
#define EACH_ROW UNROLLED for (int row = 0; row < rows; row++)
#define EACH_VECTOR UNROLLED for (int v = 0; v < vectors; v++)
#define EACH_SUM EACH_ROW EACH_VECTOR
#define PREFETCH(address) __builtin_prefetch((const void *)(address), 0, 2)

enum { STREAM_AHEAD_BYTES = 4096 };

typedef struct {
    const real *a[8];
    int64_t offset;        /* from the panel's `c` */
    int64_t repeats, step; /* so many tiles follow one another, with their rows of `a` this far apart */
    uintptr_t prefetch, prefetch_step;
} tile;

PX_INLINE void add_step(vector (*sums)[PX_PANEL_VECTORS], const real *const *a, int64_t k, const real *b, const int rows,
                        const int vectors) {
    vector weights[PX_PANEL_VECTORS];
    EACH_VECTOR weights[v] = load(b + v * LANES);
    EACH_ROW {
        vector x = splat(a[row][k]);
        EACH_VECTOR sums[row][v] = multiply_add(x, weights[v], sums[row][v]);
    }
}

#ifdef __wasm__
/* A WebAssembly load adds only a constant to its address, so moving the pointers costs as much as the arithmetic. Here
 * they move once in several steps. With a way out after each, the engine does not put all the loads first and spill. */
PX_INLINE void add_dense_steps(vector (*sums)[PX_PANEL_VECTORS], const real *const *starts, int64_t k, const real *b,
                               size_t count, const int rows, const int vectors) {
    enum { STEPS = 8 };
    const real *a[8];
    EACH_ROW a[row] = starts[row] + k;
    for (;; count -= STEPS, b += STEPS * vectors * LANES) {
        __asm__("" : "+r"(b)); /* or the compiler rewrites the addresses, and no longer folds the constants */
        EACH_ROW __asm__("" : "+r"(a[row]));
        UNROLLED for (size_t step = 0; step < STEPS; step++) {
            if (count <= step) return;
            add_step(sums, a, step, b + step * vectors * LANES, rows, vectors);
        }
        EACH_ROW a[row] += STEPS;
    }
}
#endif

PX_INLINE void multiply_tile(const px_panel *panel, tile *at, int64_t skipped, const int rows, const int vectors) {
    vector sums[8][PX_PANEL_VECTORS];
    EACH_SUM sums[row][v] = splat(0);
    const real *b = panel->b, *a[8];
    EACH_ROW a[row] = at->a[row];
    const int64_t a_step = panel->a_step, b_step = panel->b_step;
    uintptr_t prefetch = at->prefetch;
    const uintptr_t prefetch_step = at->prefetch_step;
    for (int64_t segment = 0; segment < panel->segments; segment++) {
        int64_t k = panel->offsets[segment] + skipped;
        if (panel->b_offsets) b = panel->b + panel->b_offsets[segment];
#ifdef __wasm__
        if (rows == 4 && vectors == PX_PANEL_VECTORS && a_step == 1 && b_step == PANEL) {
            add_dense_steps(sums, a, k, b, (size_t)panel->length, rows, vectors);
            b += panel->length * PANEL;
            continue;
        }
#endif
        for (int64_t left = panel->length; left > 0; left--, k += a_step, b += b_step) {
            if (rows == 1) { /* bound by memory, so fetch what this very tile needs next */
                EACH_VECTOR
                    if (v * PX_VECTOR_BYTES % 64 == 0) PREFETCH((uintptr_t)(b + v * LANES) + STREAM_AHEAD_BYTES);
            } else if (vectors == PX_PANEL_VECTORS) {
                PREFETCH(prefetch += prefetch_step);
            }
            add_step(sums, a, k, b, rows, vectors);
        }
    }
    at->prefetch = prefetch;

    const int64_t step = panel->c_step;
    const int tail = (int)panel->columns - (vectors - 1) * LANES;
    real *c = panel->c + at->offset;
#define LOAD(from) \
    (v < vectors - 1 ? load(from + row * step + v * LANES) : load_part(from + row * step + v * LANES, tail))
    if (panel->accumulates)
        EACH_SUM sums[row][v] += LOAD(c);
    const px_epilogue *epilogue = panel->epilogue;
    if (epilogue) {
        const real *scale = epilogue->scale, *shift = epilogue->shift, *residual = epilogue->residual;
        if (scale)
            EACH_SUM sums[row][v] *= load(scale + panel->column + v * LANES);
        if (shift)
            EACH_SUM sums[row][v] += load(shift + panel->column + v * LANES);
        if (residual)
            EACH_SUM sums[row][v] += LOAD(residual + panel->position + at->offset);
        if (epilogue->clamps)
            EACH_SUM sums[row][v] = at_most(at_least(sums[row][v], splat(epilogue->low)), splat(epilogue->high));
    }
    EACH_SUM {
        if (v < vectors - 1 || tail == LANES)
            store(c + row * step + v * LANES, sums[row][v]);
        else
            store_part(c + row * step + v * LANES, sums[row][v], tail);
    }
}

typedef void (*tile_function)(const px_panel *, tile *);

#define DEFINE_TILE(name, rows, vectors) \
    PX_OUTLINE void name(const px_panel *panel, tile *at) { \
        for (int64_t done = 0; done < at->repeats; done++, at->offset += rows * panel->c_step) \
            multiply_tile(panel, at, done * rows * at->step, rows, px_min(vectors, PX_PANEL_VECTORS)); \
    }
#define DEFINE_TILES(vectors) \
    DEFINE_TILE(whole_##vectors, TILE_ROWS(vectors), vectors) \
    DEFINE_TILE(four_##vectors, 4, vectors) \
    DEFINE_TILE(two_##vectors, 2, vectors) DEFINE_TILE(one_##vectors, 1, vectors)
#define TILES(vectors) {one_##vectors, two_##vectors, four_##vectors, whole_##vectors}

DEFINE_TILES(1)
DEFINE_TILES(2)
#if defined(__AVX512F__) || defined(__aarch64__)
DEFINE_TILES(3)
DEFINE_TILES(4)
static const tile_function tiles[PX_PANEL_VECTORS][4] = {TILES(1), TILES(2), TILES(3), TILES(4)};
#else
static const tile_function tiles[PX_PANEL_VECTORS][4] = {TILES(1), TILES(2)};
#endif

void TYPED(px_multiply_panel)(const px_panel *panel) {
    const int vectors = (int)px_ceil_divide(panel->columns, LANES), whole = TILE_ROWS(vectors);
    const int64_t *counts = panel->row_counts, *steps = panel->row_steps;
    int64_t inner = panel->first_row, middle = 0, outer = 0;
    if (inner >= counts[2]) {
        middle = inner / counts[2] % counts[1];
        outer = inner / counts[2] / counts[1];
        inner %= counts[2];
    }
    int64_t start = outer * steps[0] + middle * steps[1];
    tile at; /* with no initializer, which would cost as much as a shallow tile */
    at.offset = 0, at.prefetch = (uintptr_t)panel->b, at.prefetch_step = 0;
    if (panel->prefetches) { /* each tile fetches its share of the next panel */
        at.prefetch += (uintptr_t)(panel->segments * panel->length * panel->b_step) * sizeof(real);
        at.prefetch_step =
            (uintptr_t)px_min(64, px_ceil_divide(PANEL * sizeof(real), px_ceil_divide(panel->rows, whole)));
    }
    if (panel->next_halves) at.prefetch = (uintptr_t)panel->next_halves, at.prefetch_step = (at.prefetch_step + 1) / 2;
    for (int64_t left = panel->rows; left > 0;) {
        /* Two tiles of four are quicker than six and two. */
        int kind = left >= whole && (left != 8 || whole == 8) ? 3 : left >= 4 ? 2 : left >= 2;
        int rows = kind == 3 ? whole : 1 << kind;
        at.step = steps[2];
        at.repeats = kind == 3 ? px_max(1, px_min(left - 3, counts[2] - inner - 1) / whole) : 1;
        for (int row = 0; row < rows; row++) {
            at.a[row] = panel->a + start + inner * steps[2];
            if (++inner < counts[2]) continue;
            inner = 0;
            if (++middle == counts[1]) middle = 0, outer++;
            start = outer * steps[0] + middle * steps[1];
        }
        inner += (at.repeats - 1) * rows;
        left -= at.repeats * rows;
        tiles[vectors - 1][kind](panel, &at);
    }
}
