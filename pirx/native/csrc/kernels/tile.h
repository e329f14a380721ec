/* The register tile that matrix products and convolutions share. */
#ifndef PX_TILE_H
#define PX_TILE_H

#include "vector.h"

/* Some rows of `a` times one panel of `b`. The depth is `segments` runs of `length`, at `offsets` from a row's start.
 */
typedef struct {
    const real *a, *b;
    real *c;
    const int64_t *row_counts, *row_steps; /* the three loops over the rows of `a` */
    int64_t first_row, rows, columns;
    const int64_t *offsets, *b_offsets; /* with no `b_offsets`, the segments of `b` follow one another */
    int64_t segments, length, a_step, b_step, c_step;
    int accumulates;
    int prefetches; /* whether the next panel to be used follows this one in memory */
    const uint16_t *next_halves; /* if not, and `b` is a widened copy: what the next is widened from */
    const px_epilogue *epilogue;
    int64_t column, position; /* of `c`, for the epilogue */
} px_panel;

void TYPED(px_multiply_panel)(const px_panel *panel);

#endif
