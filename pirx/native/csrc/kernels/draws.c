/* The distributions of the `draw` primitive. Each takes the same bits in the same order as NumPy's, and rounds alike. */
#include <math.h>
#include <string.h>

#include "draws.h"

/* These methods make normals in pairs, and keep one for the next draw. */
static int take_spare(engine e, double *spare) {
    const int has_one = e.state[HAS_SPARE_NORMAL] != 0;
    memcpy(spare, e.state + SPARE_NORMAL, sizeof *spare);
    e.state[HAS_SPARE_NORMAL] = !has_one, e.state[SPARE_NORMAL] = 0;
    return has_one;
}

static void keep_spare(engine e, double spare) { memcpy(e.state + SPARE_NORMAL, &spare, sizeof spare); }

/* Marsaglia's polar method. */
static double legacy_normal(engine e) {
    double x, y, square;
    if (take_spare(e, &x)) return x;
    do {
        x = 2.0 * next_fraction(e) - 1.0;
        y = 2.0 * next_fraction(e) - 1.0;
        square = x * x + y * y;
    } while (square >= 1.0 || square == 0.0);
    const double scale = sqrt(-2.0 * log(square) / square);
    keep_spare(e, scale * x);
    return scale * y;
}

/* Box and Muller's. */
static double python_normal(engine e) {
    double spare;
    if (take_spare(e, &spare)) return spare;
    const double angle = next_fraction(e) * 6.283185307179586, radius = sqrt(-2.0 * log(1.0 - next_fraction(e)));
    keep_spare(e, sin(angle) * radius);
    return cos(angle) * radius;
}

static double legacy_exponential(engine e) { return -log(1.0 - next_fraction(e)); }

static double any_exponential(engine e, int is_legacy) { return is_legacy ? legacy_exponential(e) : exponential(e); }

static double gamma_below_one(engine e, double shape, int is_legacy) {
    for (;;) {
        const double u = next_fraction(e), bound = any_exponential(e, is_legacy);
        const double excess = u <= 1.0 - shape ? 0 : -log((1 - u) / shape);
        const double x = pow(u <= 1.0 - shape ? u : 1.0 - shape + shape * excess, 1.0 / shape);
        if (x <= bound + excess) return x;
    }
}

/* Marsaglia and Tsang's. */
static double any_gamma(engine e, double shape, int is_legacy) {
    if (shape == 0) return 0;
    if (shape <= 1) return shape == 1 ? any_exponential(e, is_legacy) : gamma_below_one(e, shape, is_legacy);
    const double mode = shape - 1.0 / 3.0, spread = 1.0 / sqrt(9 * mode);
    for (;;) {
        const double z = is_legacy ? legacy_normal(e) : normal(e), root = 1.0 + spread * z;
        if (root <= 0) continue;
        const double cube = root * root * root, u = next_fraction(e);
        if (u < 1.0 - 0.0331 * (z * z) * (z * z) || log(u) < 0.5 * z * z + mode * (1.0 - cube + log(cube)))
            return mode * cube;
    }
}

/* By Stirling's series, from 7 up. */
static double log_factorial(int64_t number) {
    static const double series[] = {-1.39243221690590,      1.796443723688307e-01, -2.955065359477124e-02,
                                    6.410256410256410e-03,  -1.917526917526918e-03, 8.417508417508418e-04,
                                    -5.952380952380952e-04, 7.936507936507937e-04, -2.777777777777778e-03,
                                    8.333333333333333e-02};
    if (number < 2) return 0;
    const double x = number < 6 ? 7 : (double)number + 1, inverse_square = (1.0 / x) * (1.0 / x);
    double sum = series[0];
    for (int at = 1; at < 10; at++) sum = sum * inverse_square + series[at];
    double result = sum / x + 0.5 * 1.8378770664093453 + (x - 0.5) * log(x) - x;
    for (int64_t factor = 6; factor > number; factor--) result -= log((double)factor);
    return result;
}

/* By a product of fractions, or from a mean of 10 by Hörmann's PTRS. */
static int64_t poisson(engine e, double mean) {
    int64_t count = 0;
    if (mean == 0) return 0;
    if (mean < 10) {
        for (double product = next_fraction(e), floor = exp(-mean); product > floor; product *= next_fraction(e)) count++;
        return count;
    }
    const double b = 0.931 + 2.53 * sqrt(mean), a = -0.059 + 0.02483 * b;
    for (;;) {
        const double u = next_fraction(e) - 0.5, v = next_fraction(e), edge = 0.5 - fabs(u);
        const double place = floor((2 * a / edge + b) * u + mean + 0.43);
        if (!(place >= 0 && place < 0x1p63) || (edge < 0.013 && v > edge)) continue;
        count = (int64_t)place;
        if (edge >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return count;
        const double hat = log(v) + log(1.1239 + 1.1328 / (b - 3.4)) - log(a / (edge * edge) + b);
        if (hat <= -mean + place * log(mean) - log_factorial(count)) return count;
    }
}

static int64_t binomial_by_inversion(engine e, int64_t n, double p, int is_legacy) {
    const double q = 1.0 - p, mean = (double)n * p, first = exp((double)n * (is_legacy ? log(q) : log1p(-p)));
    const int64_t most = (int64_t)fmin((double)n, mean + 10.0 * sqrt(mean * q + 1));
    for (;;) {
        double left = next_fraction(e), mass = first;
        for (int64_t count = 0; count <= most; count++) {
            if (left <= mass) return count;
            left -= mass;
            mass = (double)(n - count) * p * mass / ((double)(count + 1) * q);
        }
    }
}

static double stirling_error(double x, double lead) {
    const double square = x * x;
    return (lead - (462. - (132. - (99. - 140. / square) / square) / square) / square) / x / 166320.;
}

/* Whether `v` is under the mass of `y`, as a share of the mode's. The paper's last test has slips that NumPy kept. */
static int is_under_mass(double v, int64_t y, int64_t mode, int64_t n, double p, int is_corrected) {
    const double q = 1.0 - p, variance = (double)n * p * q, gap = fabs((double)(y - mode));
    if (gap <= 20 || gap >= variance / 2.0 - 1) {
        const double odds = p / q, scaled = odds * ((double)n + 1);
        double ratio = 1;
        for (int64_t at = mode + 1; at <= y; at++) ratio *= scaled / (double)at - odds;
        for (int64_t at = y + 1; at <= mode; at++) ratio /= scaled / (double)at - odds;
        return v <= ratio;
    }
    const double slack = gap / variance * ((gap * (gap / 3.0 + 0.625) + 0.16666666666666666) / variance + 0.5);
    const double guess = -gap * gap / (2 * variance), level = log(v);
    if (level < guess - slack || level > guess + slack) return level < guess;
    const double x = (double)y + 1, f = (double)mode + 1, z = (double)n + 1 - (double)mode, w = (double)n - (double)y + 1;
    const double lead = is_corrected ? 13860 : 13680, sign = is_corrected ? -1 : 1;
    return level <= ((double)mode + 0.5) * log(f / x) + ((double)(n - mode) + 0.5) * log(z / w) +
                        (double)(y - mode) * log(w * p / (x * q)) + stirling_error(f, lead) + stirling_error(z, lead) +
                        sign * stirling_error(x, lead) + sign * stirling_error(w, lead);
}

/* Kachitvichyanukul and Schmeiser's BTPE: a triangle, parallelograms beside it, and two exponential tails. */
static int64_t binomial_by_rejection(engine e, int64_t n, double p, int is_corrected) {
    const double q = 1.0 - p, peak = (double)n * p + p, mode = floor(peak), middle = mode + 0.5;
    const double triangle = floor(2.195 * sqrt((double)n * p * q) - 4.6 * q) + 0.5, c = 0.134 + 20.5 / (15.3 + mode);
    const double left = middle - triangle, right = middle + triangle;
    const double below = (peak - left) / (peak - left * p), above = (right - peak) / (right * q);
    const double left_rate = below * (1.0 + below / 2.0), right_rate = above * (1.0 + above / 2.0);
    const double sides = triangle * (1.0 + 2.0 * c), tail = sides + c / left_rate, whole = tail + c / right_rate;
    for (;;) {
        const double u = next_fraction(e) * whole;
        double v = next_fraction(e), x;
        if (u <= triangle) return (int64_t)floor(middle - triangle * v + u);
        if (u <= sides) {
            x = left + (u - triangle) / c;
            v = v * c + 1.0 - fabs(mode - x + 0.5) / triangle;
            if (v > 1.0) continue;
        } else {
            x = u <= tail ? left + log(v) / left_rate : right - log(v) / right_rate;
            v = u <= tail ? v * (u - sides) * left_rate : v * (u - tail) * right_rate;
            if (floor(x) < 0 || floor(x) > (double)n) continue;
        }
        if (is_under_mass(v, (int64_t)floor(x), (int64_t)mode, n, p, is_corrected)) return (int64_t)floor(x);
    }
}

static int64_t any_binomial(engine e, int64_t n, double p, int is_legacy, int is_corrected) {
    if (!is_legacy && (n == 0 || p == 0)) return 0;
    const double rarer = p <= 0.5 ? p : 1.0 - p;
    const int64_t count = rarer * (double)n <= 30.0 ? binomial_by_inversion(e, n, rarer, is_legacy)
                                                    : binomial_by_rejection(e, n, rarer, is_corrected);
    return p <= 0.5 ? count : n - count;
}

/* Lemire's method. */
PX_INLINE int64_t below(engine e, uint64_t limit) {
    const int width = limit <= UINT64_C(1) << 32 ? 32 : 64;
    const uint64_t all = UINT64_MAX >> (64 - width);
    while (limit > 1) {
        const unsigned __int128 product = (unsigned __int128)(width == 32 ? next_half(e) : next_word(e)) * limit;
        const uint64_t low = (uint64_t)product & all;
        if (low >= limit || low >= (all - limit + 1) % limit) return (int64_t)(width == 32 ? product >> 32 : product >> 64);
    }
    return 0;
}

PX_INLINE int64_t below_by_mask(engine e, uint64_t limit) {
    while (limit > 1) {
        const uint64_t mask = UINT64_MAX >> __builtin_clzll(limit - 1);
        const uint64_t bits = (mask <= UINT32_MAX ? next_half(e) : next_word(e)) & mask;
        if (bits < limit) return (int64_t)bits;
    }
    return 0;
}

static int64_t python_bits(engine e, int64_t count) {
    if (count <= 32) return count ? next_half(e) >> (32 - count) : 0;
    const int64_t low = next_half(e);
    return (int64_t)(next_half(e) >> (64 - count)) << 32 | low;
}

/* Draws `count` numbers. `ns` and `xs` are the integer and the float parameters, each with a step of 0 or 1. */
#define DRAW(name, type, expression) \
    void px_draw_##name(uint64_t *state, int is_twister, int64_t count, const int64_t *ns, int64_t n_step, \
                        const double *xs, int64_t x_step, void *results) { \
        const engine e = {state, is_twister}; \
        for (int64_t at = 0; at < count; at++, ns += n_step, xs += x_step) ((type *)results)[at] = expression; \
    }

DRAW(fraction, double, next_fraction(e))
DRAW(normal, double, normal(e))
DRAW(legacy_normal, double, legacy_normal(e))
DRAW(python_normal, double, python_normal(e))
DRAW(exponential, double, exponential(e))
DRAW(legacy_exponential, double, legacy_exponential(e))
DRAW(gamma, double, any_gamma(e, *xs, 0))
DRAW(legacy_gamma, double, any_gamma(e, *xs, 1))
DRAW(poisson, int64_t, poisson(e, *xs))
DRAW(binomial, int64_t, any_binomial(e, *ns, *xs, 0, 1))
DRAW(uncorrected_binomial, int64_t, any_binomial(e, *ns, *xs, 0, 0))
DRAW(legacy_binomial, int64_t, any_binomial(e, *ns, *xs, 1, 0))
DRAW(below, int64_t, below(e, (uint64_t)*ns))
DRAW(legacy_below, int64_t, below_by_mask(e, (uint64_t)*ns))
DRAW(python_bits, int64_t, python_bits(e, *ns))
