#include "vector.h"

enum { PAIRWISE_BLOCK = 64 * LANES };

real TYPED(px_sum)(const real *x, int64_t count) {
    if (count > PAIRWISE_BLOCK) {
        int64_t half = px_round_up(count / 2, 4 * LANES);
        return TYPED(px_sum)(x, half) + TYPED(px_sum)(x + half, count - half);
    }
    if (count < 8) { /* in NumPy's order */
        real sum = 0;
        for (int64_t i = 0; i < count; i++) sum += x[i];
        return sum;
    }
    vector sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES)
        UNROLLED for (int v = 0; v < 4; v++) sums[v] += load(x + i + v * LANES);
    for (; i < count; i += LANES) sums[0] += load_part(x + i, (int)px_min(LANES, count - i));
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/* The largest of `sign * x`, times `sign`. */
PX_INLINE real extreme(const real *x, int64_t count, const real sign) {
    real best = -(real)__builtin_inf();
    if (count < LANES) {
        for (int64_t i = 0; i < count; i++) best = sign * x[i] > best || x[i] != x[i] ? sign * x[i] : best;
        return sign * best;
    }
    vector largest = sign * load(x + count - LANES);
    mask unordered = (mask)(largest != largest);
    for (int64_t i = 0; i + LANES < count; i += LANES) {
        vector next = sign * load(x + i);
        unordered |= (mask)(next != next);
        largest = at_least(largest, next);
    }
    if (any_lane(unordered)) return (real)__builtin_nan("");
    return sign * largest_lane(largest);
}

int64_t TYPED(px_find)(const real *x, int64_t count, real wanted) {
    int64_t i = 0;
    for (; i + 4 * LANES < count; i += 4 * LANES) {
        mask found = {0};
        UNROLLED for (int v = 0; v < 4; v++) {
            const vector next = load(x + i + v * LANES);
            found |= (mask)(next == wanted) | (mask)(next != next);
        }
        if (any_lane(found)) break;
    }
    while (i + 1 < count && x[i] != wanted && x[i] == x[i]) i++;
    return i;
}

real TYPED(px_largest)(const real *x, int64_t count) { return extreme(x, count, 1); }
real TYPED(px_smallest)(const real *x, int64_t count) { return extreme(x, count, -1); }
