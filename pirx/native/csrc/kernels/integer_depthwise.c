/* A depthwise convolution of bytes. A lane is a channel, and its quad is four rows of one column of the window. So as
 * the window slides along a row, each column is gathered once and then stays in a register. */
#include "integer.h"

enum { MAX_WINDOW = 7, MAX_QUADS = 2, FINISHED_PIXELS = 32 };

typedef struct {
    const px_conv *conv;
    px_sums sums;
    const uint8_t *padding;             /* a row of it */
    words ones[MAX_WINDOW * MAX_QUADS]; /* weights that add up a window */
} plan;

/* Some neighbouring results in one row, for one vector of channels. */
typedef struct {
    const uint8_t *const *rows; /* the input's, under the window */
    int64_t left, pixels, channel;
    const words *weights;
    words start, *sums; /* which lie a panel apart */
} sweep;

/* One byte to a lane, for the first `count`. */
PX_INLINE words load_bytes(const uint8_t *from, int count) {
#if defined(__AVX512F__)
    const __mmask16 lanes = (__mmask16)((1u << count) - 1);
    return (words)_mm512_cvtepu8_epi32(count == LANES ? _mm_loadu_si128((const void *)from) : _mm_maskz_loadu_epi8(lanes, from));
#else
    uint64_t bytes = 0;
    if (count == LANES) __builtin_memcpy(&bytes, from, LANES);
    for (int lane = 0; count < LANES && lane < count; lane++) bytes |= (uint64_t)from[lane] << 8 * lane;
#if defined(__AVX2__) && defined(__FMA__)
    return (words)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes));
#elif defined(__aarch64__)
    return (words)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
#else
    typedef uint8_t narrow __attribute__((vector_size(LANES)));
    return __builtin_convertvector((narrow)(uint32_t)bytes, words);
#endif
#endif
}

#define EACH_PART UNROLLED for (int part = 0; part < parts; part++)

/* The column at `x`, in parts: its quads, or by pairs their halves. Past the window's rows, the weights are zero. */
PX_INLINE void gather(const plan *job, const uint8_t *const *rows, int64_t x, int64_t channel, int count, words *column,
                      const int window, const int method) {
    const int is_inside = (uint64_t)x < (uint64_t)job->conv->width;
    const int64_t offset = x * job->conv->channels + channel;
    UNROLLED for (int quad = 0; 4 * quad < window; quad++) {
        words bytes = job->sums.flip + (words){0};
        if (PX_UNLIKELY(!is_inside))
            bytes = (job->sums.zero & 255) * 0x01010101 + (words){0};
        else
            UNROLLED for (int i = 0; i < 4; i++)
                if (4 * quad + i < window) bytes ^= load_bytes(rows[4 * quad + i] + offset, count) << 8 * i;
        if (method == BY_PAIRS)
            column[2 * quad] = input_half(bytes, 0), column[2 * quad + 1] = input_half(bytes, 1);
        else
            column[quad] = bytes;
    }
}

PX_INLINE void slide(const plan *restrict job, const sweep *at, int count, const int window, const int stride, const int method) {
    const int quads = (window + 3) / 4, parts = method == BY_PAIRS ? 2 * quads : quads;
    words taps[MAX_WINDOW][2 * MAX_QUADS], seen[MAX_WINDOW][2 * MAX_QUADS];
    const uint8_t *rows[MAX_WINDOW];
    const int64_t channel = at->channel;
    UNROLLED for (int j = 0; j < window; j++) {
        rows[j] = at->rows[j];
        EACH_PART {
            const words quad = load_words(at->weights + j * quads + part * quads / parts);
            taps[j][part] = method == BY_PAIRS ? weight_half(quad, part % 2) : quad;
        }
    }
    UNROLLED for (int j = stride; j < window; j++)
        gather(job, rows, at->left + j - stride, channel, count, seen[j], window, method);
    const words start = at->start;
    words *restrict to = at->sums;
    for (int64_t x = at->left, end = x + at->pixels * stride; x < end; x += stride, to += PX_PANEL_VECTORS) {
        words sums = start;
        UNROLLED for (int j = 0; j < window; j++) {
            if (j + stride < window)
                EACH_PART seen[j][part] = seen[j + stride][part];
            else
                gather(job, rows, x + j, channel, count, seen[j], window, method);
            EACH_PART sums = add_products(sums, seen[j][part], taps[j][part], method);
        }
        *to = sums;
    }
}

typedef void (*slide_function)(const plan *, const sweep *);

#define DEFINE_SLIDE(name, method, window, stride) \
    PX_OUTLINE void name##_##window##_##stride(const plan *job, const sweep *at) { \
        if (job->conv->channels - at->channel >= LANES) \
            slide(job, at, LANES, window, stride, method); \
        else \
            slide(job, at, (int)(job->conv->channels - at->channel), window, stride, method); \
    }
#define DEFINE_SLIDES(name, method, window) DEFINE_SLIDE(name, method, window, 1) DEFINE_SLIDE(name, method, window, 2)
#define DEFINE_METHOD(name, method) DEFINE_SLIDES(name, method, 3) DEFINE_SLIDES(name, method, 5) DEFINE_SLIDES(name, method, 7)
#define SLIDES(name, method) {{name##_3_1, name##_3_2}, {name##_5_1, name##_5_2}, {name##_7_1, name##_7_2}},

EACH_METHOD(DEFINE_METHOD)
static const slide_function slides[][3][2] = {EACH_METHOD(SLIDES)};

static void find_rows(const plan *job, int64_t row, const uint8_t **rows) {
    const px_conv *conv = job->conv;
    const int64_t base = row / conv->output_height * conv->height;
    int64_t y = row % conv->output_height * conv->stride[0] - conv->padding[0];
    for (int64_t i = 0; i < conv->window[0]; i++, y += conv->dilation[0]) {
        const int is_outside = y < 0 || y >= conv->height;
        rows[i] = is_outside ? job->padding : (const uint8_t *)conv->input + (base + y) * conv->width * conv->channels;
    }
}

/* The results from `x` on in each of `count` rows, which are a run of pixels: so whole rows, or part of one. */
static void convolve_run(const plan *job, int64_t row, int64_t count, int64_t x, int64_t pixels) {
    const px_conv *conv = job->conv;
    const int64_t window = conv->window[0], taps = window * px_ceil_divide(window, 4);
    const slide_function slide_along = slides[job->sums.method][window / 2 - 1][conv->stride[1] - 1];
    const uint8_t *rows[FINISHED_PIXELS][MAX_WINDOW];
    words sums[FINISHED_PIXELS][PX_PANEL_VECTORS], totals[FINISHED_PIXELS][PX_PANEL_VECTORS];
    for (int64_t i = 0; i < count; i++) find_rows(job, row + i, rows[i]);
    sweep at = {.left = x * conv->stride[1] - conv->padding[1], .pixels = pixels};
    for (int64_t column = 0; column < conv->channels; column += PANEL) {
        for (int v = 0; v < PX_PANEL_VECTORS && (at.channel = column + v * LANES) < conv->channels; v++) {
            at.weights = (const words *)conv->weights + at.channel / LANES * taps;
            at.start = first_sums(&job->sums, at.channel);
            for (int64_t i = 0; i < count; i++) at.rows = rows[i], at.sums = &sums[i * pixels][v], slide_along(job, &at);
            if (!job->sums.has_b_zeros) continue;
            at.weights = job->ones, at.start = (words){0};
            for (int64_t i = 0; i < count; i++) at.rows = rows[i], at.sums = totals[i * pixels], slide_along(job, &at);
            const words zeros = load_words(job->sums.codes->b_zeros + at.channel);
            for (int64_t i = 0; i < count * pixels; i++) sums[i][v] -= totals[i][0] * zeros;
        }
        px_finish_sums(&job->sums, sums, row * conv->output_width + x, count * pixels, column);
    }
}

static void convolve_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    const plan *job = arguments;
    const int64_t width = job->conv->output_width, together = px_max(1, FINISHED_PIXELS / width);
    const int64_t piece = px_ceil_divide(width, px_ceil_divide(width, FINISHED_PIXELS));
    (void)worker;
    for (int64_t row = begin; row < end; row += together)
        for (int64_t x = 0; x < width; x += piece)
            convolve_run(job, row, px_min(together, end - row), x, px_min(piece, width - x));
}

int px_depthwise_integers(px_context *context, const px_conv *conv, const px_codes *codes) {
    const int64_t rows = conv->batch * conv->output_height, row_bytes = conv->width * conv->channels;
    if (!rows || !conv->output_width) return 1;
    uint8_t *padding = px_reserve(&context->scratch, row_bytes, 0);
    if (!padding) return 0;
    __builtin_memset(padding, codes->a_zero, (size_t)row_bytes);
    plan job = {.conv = conv, .sums = px_plan_sums(codes, &conv->epilogue, conv->output, conv->channels), .padding = padding};
    for (int64_t tap = 0, window = conv->window[0], quads = px_ceil_divide(window, 4); tap < window * quads; tap++)
        job.ones[tap] += 0x01010101u >> 8 * px_max(4 * (tap % quads + 1) - window, 0);
    px_parallel(context, convolve_rows, &job, rows, rows * conv->output_width * conv->channels);
    return 1;
}
