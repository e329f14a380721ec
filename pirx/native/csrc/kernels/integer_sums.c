/* Turns the sums of an integer kernel into its result, while they are in the first-level cache. */
#include "approximations.h"
#include "integer.h"

/* Asking the processor is slow in a virtual machine, so the answer is kept. */
static int method(void) {
    static int known;
    if (!__atomic_load_n(&known, __ATOMIC_RELAXED)) __atomic_store_n(&known, 1 + find_method(), __ATOMIC_RELAXED);
    return __atomic_load_n(&known, __ATOMIC_RELAXED) - 1;
}

px_sums px_plan_sums(const px_codes *codes, const px_epilogue *epilogue, void *c, int64_t columns) {
    int32_t zeros = 0;
    _Pragma("omp simd reduction(|:zeros)") for (int64_t at = 0; at < columns; at++) zeros |= codes->b_zeros[at];
    px_sums plan = {
        .codes = codes,
        .epilogue = epilogue,
        .c = c,
        .columns = columns,
        .method = method(),
        .has_b_zeros = zeros != 0,
        .flip = codes->a_is_signed == INPUTS_ARE_SIGNED ? 0 : 0x80808080,
        .zero = (uint32_t)(codes->a_zero + 128 * (codes->a_is_signed - INPUTS_ARE_SIGNED)),
        .low = epilogue->clamps ? epilogue->low : -__builtin_inff(),
        .high = epilogue->clamps ? epilogue->high : __builtin_inff(),
    };
    if (!codes->gives_codes) return plan;
    /* Rounding keeps the order of numbers or reverses it, so the epilogue's clamp and the codes' own are one. */
    const float lowest = codes->c_lowest - codes->c_zero, highest = codes->c_highest - codes->c_zero;
    plan.per_step = 1 / codes->step;
    plan.lowest_steps = lowest, plan.highest_steps = highest;
    if (epilogue->activation) return plan;
    const float ends[2] = {(plan.low < plan.high ? plan.low : plan.high) * plan.per_step, plan.high * plan.per_step};
    const float low = ends[plan.per_step < 0], high = ends[!(plan.per_step < 0)];
    if (low > lowest) plan.lowest_steps = low < highest ? low : highest;
    if (high < highest) plan.highest_steps = high > lowest ? high : lowest;
    return plan;
}

/* The lowest byte of the first `count` lanes. */
PX_INLINE void store_bytes(uint8_t *to, words x, int count) {
#if defined(__AVX512F__)
    if (count == LANES)
        _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((__m512i)x));
    else
        _mm512_mask_cvtepi32_storeu_epi8(to, (__mmask16)((1u << count) - 1), (__m512i)x);
#else
#if defined(__AVX2__) && defined(__FMA__)
    const __m256i halves = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0c080400));
    const __m128i bytes = _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
#elif defined(__aarch64__)
    const uint8x16_t bytes = vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)vdupq_n_u32(0x0c080400));
#else
    typedef uint8_t narrow __attribute__((vector_size(LANES)));
    const narrow bytes = __builtin_convertvector(x, narrow);
#endif
    if (count == LANES)
        __builtin_memcpy(to, &bytes, LANES);
    else
        for (int lane = 0; lane < count; lane++) to[lane] = (uint8_t)x[lane];
#endif
}

typedef struct {
    words (*sums)[PX_PANEL_VECTORS];
    int64_t rows, column, position;
} block;

enum { TO_RESULT, TO_CODES, IN_PLACE };

#define EACH_VECTOR UNROLLED for (int v = 0; v < vectors; v++)

/* Some vectors from `first` on, each with `count` columns. Unless it `scales` them, the lanes are ready as they are. */
PX_INLINE void finish_vectors(const px_sums *plan, block at, int first, const int vectors, int count, const int scales,
                              const int to) {
    const px_epilogue *epilogue = plan->epilogue;
    const int64_t column = at.column + first * LANES, step = plan->columns;
    const float *scale = epilogue->scale, *shift = epilogue->shift, *residual = epilogue->residual;
    vector factors[PX_PANEL_VECTORS], shifts[PX_PANEL_VECTORS];
    EACH_VECTOR {
        factors[v] = scales ? load_part(scale + column + v * LANES, count) : splat(1);
        shifts[v] = scales && shift ? load(shift + column + v * LANES) : splat(-0.0f);
    }
    const vector low = splat(to == TO_CODES ? plan->lowest_steps : plan->low), per_step = splat(plan->per_step);
    const vector high = splat(to == TO_CODES ? plan->highest_steps : plan->high);
    const words zero = (uint32_t)(int32_t)plan->codes->c_zero + (words){0};
    void *const c = plan->c;
    for (int64_t row = 0, start = at.position + first * LANES; row < at.rows; row++, start += step)
        EACH_VECTOR {
            const int64_t position = start + v * LANES;
            vector x = (vector)at.sums[row][first + v];
            if (scales) x = __builtin_convertvector((signed_words)x, vector) * factors[v] + shifts[v];
            if (scales && residual) x += load_part(residual + position, count);
            if (to == TO_CODES) x *= per_step;
            if (scales || to == TO_CODES) x = at_most(at_least(x, low), high);
            if (to == TO_CODES) store_bytes((uint8_t *)c + position, (words)(x + PX_ROUNDER) + zero, count);
            if (to == TO_RESULT) store_part((float *)c + position, x, count);
            if (to == IN_PLACE) at.sums[row][first + v] = (words)x;
        }
}

PX_INLINE void finish_block(const px_sums *plan, block at, int columns, const int scales, const int to) {
    if (columns == PANEL) {
        finish_vectors(plan, at, 0, PX_PANEL_VECTORS, LANES, scales, to);
        return;
    }
    for (int v = 0; v < columns / LANES; v++) finish_vectors(plan, at, v, 1, LANES, scales, to);
    if (columns % LANES) finish_vectors(plan, at, columns / LANES, 1, columns % LANES, scales, to);
}

void px_finish_sums(const px_sums *plan, words (*sums)[PX_PANEL_VECTORS], int64_t row, int64_t rows, int64_t column) {
    const block at = {sums, rows, column, row * plan->columns + column};
    const int columns = (int)px_min(PANEL, plan->columns - column), gives_codes = plan->codes->gives_codes;
    const px_epilogue *epilogue = plan->epilogue;
    if (epilogue->activation) {
        finish_block(plan, at, columns, 1, IN_PLACE);
        activate(epilogue, sums, rows, columns, PANEL);
    }
    if (epilogue->scale && !epilogue->activation)
        gives_codes ? finish_block(plan, at, columns, 1, TO_CODES) : finish_block(plan, at, columns, 1, TO_RESULT);
    else
        gives_codes ? finish_block(plan, at, columns, 0, TO_CODES) : finish_block(plan, at, columns, 0, TO_RESULT);
}
