/* The hand-written kernels that generated code calls. Those that return an int give 0 when memory runs out.
 * Steps are in elements. */
#ifndef PX_KERNELS_H
#define PX_KERNELS_H

#include "runtime.h"

/* A vector's bytes, and the vectors across a panel of packed weights. pirx/native/target.py packs to match. */
#if defined(__AVX512F__)
enum { PX_VECTOR_BYTES = 64, PX_PANEL_VECTORS = 4 };
#elif defined(__AVX2__) && defined(__FMA__)
enum { PX_VECTOR_BYTES = 32, PX_PANEL_VECTORS = 2 };
#elif defined(__aarch64__)
enum { PX_VECTOR_BYTES = 16, PX_PANEL_VECTORS = 4 };
#else
enum { PX_VECTOR_BYTES = 16, PX_PANEL_VECTORS = 2 };
#endif

/* A generated function of one float32, applied in place to `rows` runs of `length` that lie `step` apart. */
typedef void (*px_activation)(float *data, int64_t rows, int64_t length, int64_t step, const float *scalars);

/* What happens to a result while it is still in registers or cache, in this order. Each part is optional. */
typedef struct {
    const void *scale, *shift; /* one for each column, padded to whole vectors */
    const void *residual;      /* laid out as the result is */
    int clamps;
    float low, high;
    px_activation activation;
    const float *scalars;
} px_epilogue;

/* c = a b, for each of a batch. The rows of `a`, and its depth, are each three nested loops, outermost first, so the
 * windows of a convolution are a matrix as they lie. `b` is strided, or packed as [panel][depth][columns of the panel],
 * with the last panel padded to whole vectors. The rows of `c` are contiguous. */
typedef struct {
    const void *a, *b;
    void *c;
    int64_t batch[2], a_batch_step[2], b_batch_step[2], c_batch_step[2];
    int64_t rows[3], a_row_step[3], depth[3], a_depth_step[3];
    int64_t columns, b_depth_step, b_column_step, c_row_step;
    int packed;
    int b_is_half; /* for float32: `b` is packed in the same order, but as float16 */
    px_epilogue epilogue;
} px_gemm;

enum { PX_GEMM_SCRATCH_BYTES = 256 * PX_VECTOR_BYTES * PX_PANEL_VECTORS }; /* for each thread, unless `b` is ready */

int px_gemm_f32(px_context *context, const px_gemm *gemm);
int px_gemm_f64(px_context *context, const px_gemm *gemm);

/* What the bytes of an integer product mean. Its sums are those of (a - a_zero) (b - b_zeros), plus `bias`, exactly but
 * that they wrap around. They are the result, unless the epilogue has a scale and so makes them float32. `gives_codes`
 * then makes bytes of those: rint(x * (1 / step)) + c_zero, clipped. The vectors have an entry for each column. */
typedef struct {
    int a_is_signed, a_zero;
    const int32_t *b_zeros, *column_sums, *bias; /* `column_sums` are those of b - b_zeros; `bias` is optional */
    int gives_codes;
    float step, c_zero, c_lowest, c_highest;
} px_codes;

/* `a` is bytes, in loops as for px_gemm. `b` is int8, packed as [panel][depth / 4][columns of the panel][4] and padded
 * with zeros. `c` is dense. No size but the rows is 0. */
typedef struct {
    const void *a, *b;
    void *c;
    int64_t rows[3], a_row_step[3], depth[3], a_depth_step[3], columns;
    px_codes codes;
    px_epilogue epilogue;
} px_integer_gemm;

int px_multiply_integers(px_context *context, const px_integer_gemm *gemm);

/* The float32 scores go from `compare` through `adjust`, if there is one, and a softmax into `mix`. They have no place
 * of their own, so `compare.c` and `mix.a` are NULL. The rows of both products are one loop. */
typedef struct {
    px_gemm compare, mix;
    void (*adjust)(const void *arguments, int64_t item, int64_t first_row, int64_t end_row, float *scores);
    const void *arguments;
} px_attention_call;

int px_attention(px_context *context, const px_attention_call *call);

/* A float32 convolution of dense channels-last images. */
typedef struct {
    const float *input, *weights;
    float *output;
    int64_t batch, height, width, channels, output_height, output_width, output_channels;
    int64_t window[2], stride[2], dilation[2], padding[2]; /* the padding above and to the left */
    px_epilogue epilogue;
} px_conv;

/* 3x3 with stride 1, by F(4x4, 3x3). `weights` is the transformed filter, packed as a matrix of 36 * channels rows.
 * Tiles that meet a NaN, an infinity or an outlier are computed again from `filter`, which is [output][input][3][3].
 * There is at least a vector of channels.
 * With no `filter`, `weights` is untransformed and serves for both: [vector of outputs][input][3][3][lanes]. */
int px_winograd(px_context *context, const px_conv *conv, const float *filter);

/* The gradient of such filters, into `output` as [3][3][input][output]. `weights` is the result's gradient. */
int px_winograd_gradient(px_context *context, const px_conv *conv);

/* One filter for each channel. `weights` is [vector of channels][window][lanes]. */
enum { PX_MAX_DEPTHWISE_ROWS = 64 };
int px_depthwise(px_context *context, const px_conv *conv);

/* Some rows of the same, counted through the batch. `output` is where row `begin` goes. If `ring` is not zero, `input`
 * holds only that many rows, each at its number modulo `ring`. */
void px_depthwise_rows(const px_conv *conv, int64_t begin, int64_t end, int64_t ring);

/* px_depthwise on bytes, which `conv` points to in place of floats. The padding is `a_zero`. `weights` is int8, as
 * [vector of channels][column of the window][rows of the window / 4][lanes][4]. The window is 3x3, 5x5 or 7x7, and along
 * a row it has no dilation and a stride of 1 or 2. */
int px_depthwise_integers(px_context *context, const px_conv *conv, const px_codes *codes);

/* px_depthwise, with its input from `expand` and its output into `project`. Each is optional, is packed, and has a row
 * for each pixel. The pointers that would join them are not read. */
int px_separable(px_context *context, const px_conv *conv, const px_gemm *expand, const px_gemm *project);

/* For few filters, with stride 1 and no epilogue. Unlike the others it works on planes, with channels first: `input` is
 * already padded, and is followed by a vector's worth of slack; `weights` are as declared; and the rows of `output` are
 * `width` apart. */
int px_planar(px_context *context, const px_conv *conv);

/* Reductions of a contiguous run. Sums are pairwise; a NaN wins a maximum or a minimum. */
float px_sum_f32(const float *x, int64_t count);
float px_largest_f32(const float *x, int64_t count);
float px_smallest_f32(const float *x, int64_t count);
double px_sum_f64(const double *x, int64_t count);
double px_largest_f64(const double *x, int64_t count);
double px_smallest_f64(const double *x, int64_t count);

/* The sum of the products of two runs, whose elements lie their steps apart. */
float px_dot_f32(const float *x, int64_t x_step, const float *y, int64_t y_step, int64_t count);
double px_dot_f64(const double *x, int64_t x_step, const double *y, int64_t y_step, int64_t count);

/* The position of the first NaN, or else of the first extreme. `count` is 1 or more. */
int64_t px_find_extreme_f32(const float *x, int64_t count, int is_largest);
int64_t px_find_extreme_f64(const double *x, int64_t count, int is_largest);

/* Along each contiguous row. `y` may be `x`. */
void px_softmax_f32(px_context *context, const float *x, float *y, int64_t rows, int64_t length);
void px_layer_norm_f32(px_context *context, const float *x, float *y, int64_t rows, int64_t length, const float *scale,
                       const float *bias, float epsilon);

/* `y` does not overlap `x`. */
void px_sine_f32(px_context *context, const float *x, float *y, int64_t count, int is_cosine);
void px_sine_f64(px_context *context, const double *x, double *y, int64_t count, int is_cosine);

/* Writes the positions at which `mask` holds, and gives their number. `positions` has room for `length`. */
int64_t px_nonzero(const uint8_t *mask, int64_t length, int64_t *positions);

/* The place of the first index that is out of range even if it counts from the end, or -1. */
int64_t px_first_outside(const int64_t *indices, int64_t count, int64_t size);

/* The stable ascending order of each row of `keys`, written over them. */
int px_argsort(px_context *context, uint64_t *keys, int64_t rows, int64_t length);

#endif
