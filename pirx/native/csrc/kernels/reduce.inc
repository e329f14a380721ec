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

static real strided_dot(const real *x, int64_t x_step, const real *y, int64_t y_step, int64_t count) {
    double sums[4] = {0};
    for (; count >= 4; count -= 4, x += 4 * x_step, y += 4 * y_step)
        UNROLLED for (int i = 0; i < 4; i++) sums[i] += x[i * x_step] * y[i * y_step];
    for (; count > 0; count--, x += x_step, y += y_step) sums[0] += *x * *y;
    return (real)((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static __attribute__((noinline)) real dot_in_halves(const real *x, int64_t x_step, const real *y, int64_t y_step,
                                                    int64_t count) {
    const int64_t half = px_round_up(count / 2, 4 * LANES);
    return TYPED(px_dot)(x, x_step, y, y_step, half) +
           TYPED(px_dot)(x + half * x_step, x_step, y + half * y_step, y_step, count - half);
}

real TYPED(px_dot)(const real *x, int64_t x_step, const real *y, int64_t y_step, int64_t count) {
    if (count > 4 * PAIRWISE_BLOCK) return dot_in_halves(x, x_step, y, y_step, count);
    if (x_step != 1 || y_step != 1 || count < 8) return strided_dot(x, x_step, y, y_step, count);
    vector sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES)
        UNROLLED for (int v = 0; v < 4; v++)
            sums[v] = multiply_add(load(x + i + v * LANES), load(y + i + v * LANES), sums[v]);
    for (; i + LANES <= count; i += LANES) sums[0] = multiply_add(load(x + i), load(y + i), sums[0]);
    if (i < count) sums[1] += load_part(x + i, (int)(count - i)) * load_part(y + i, (int)(count - i));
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
    int64_t i = 0;
    for (; i + 4 * LANES < count; i += 4 * LANES) { /* in pairs first, which shortens the chain */
        vector next[4];
        UNROLLED for (int v = 0; v < 4; v++) next[v] = sign * load(x + i + v * LANES);
        unordered |= (mask)((next[0] != next[0]) | (next[1] != next[1]) | (next[2] != next[2]) | (next[3] != next[3]));
        largest = at_least(largest, at_least(at_least(next[0], next[1]), at_least(next[2], next[3])));
    }
    for (; i + LANES < count; i += LANES) {
        vector next = sign * load(x + i);
        unordered |= (mask)(next != next);
        largest = at_least(largest, next);
    }
    if (any_lane(unordered)) return (real)__builtin_nan("");
    return sign * largest_lane(largest);
}

/* The position of the first element that is `wanted` or a NaN. There must be one. */
static int64_t find(const real *x, int64_t count, real wanted) {
    int64_t i = 0;
    for (; i + LANES < count; i += LANES) {
        const vector next = load(x + i);
        if (any_lane((mask)(next == wanted) | (mask)(next != next))) break;
    }
    while (i + 1 < count && x[i] != wanted && x[i] == x[i]) i++;
    return i;
}

/* One pass finds the block that holds the extreme, and only that is read again. */
int64_t TYPED(px_find_extreme)(const real *x, int64_t count, int is_largest) {
    int64_t winner = 0;
    real best = 0;
    for (int64_t first = 0; first < count && best == best; first += 2 * PAIRWISE_BLOCK) {
        const int64_t length = px_min(2 * PAIRWISE_BLOCK, count - first);
        const real next = is_largest ? TYPED(px_largest)(x + first, length) : TYPED(px_smallest)(x + first, length);
        if (!first || !(is_largest ? next <= best : next >= best)) best = next, winner = first;
    }
    return winner + find(x + winner, count - winner, best);
}

real TYPED(px_largest)(const real *x, int64_t count) { return extreme(x, count, 1); }
real TYPED(px_smallest)(const real *x, int64_t count) { return extreme(x, count, -1); }
