/* softmax(adjust(q k)) v, a block of rows at a time, so that the scores never leave the cache. */
#include "kernels.h"

enum { SCORE_BYTES = 64 << 10, LEAST_ROWS = 48 };

typedef struct {
    const px_attention_call *call;
    char *scratch;
    int64_t block_rows, blocks, worker_bytes;
} plan;

/* `gemm` for some rows of one item of its batch. */
static px_gemm part_of(px_gemm gemm, int64_t item, int64_t first, int64_t rows) {
    const int64_t outer = item / gemm.batch[1], inner = item % gemm.batch[1];
    if (gemm.a)
        gemm.a = (const float *)gemm.a +
                 (outer * gemm.a_batch_step[0] + inner * gemm.a_batch_step[1] + first * gemm.a_row_step[2]);
    if (gemm.c)
        gemm.c =
            (float *)gemm.c + (outer * gemm.c_batch_step[0] + inner * gemm.c_batch_step[1] + first * gemm.c_row_step);
    gemm.b = (const float *)gemm.b + (outer * gemm.b_batch_step[0] + inner * gemm.b_batch_step[1]);
    gemm.batch[0] = gemm.batch[1] = 1;
    gemm.rows[2] = rows;
    return gemm;
}

static void attend_blocks(const void *arguments, int64_t begin, int64_t end, int worker) {
    const plan *job = arguments;
    const px_attention_call *call = job->call;
    char *memory = job->scratch + worker * job->worker_bytes;
    px_context alone = {.threads = 1, .scratch = {.data = memory, .capacity = PX_GEMM_SCRATCH_BYTES + 1}};
    float *scores = (float *)(memory + PX_GEMM_SCRATCH_BYTES);
    for (int64_t unit = begin; unit < end; unit++) {
        const int64_t item = unit / job->blocks, first = unit % job->blocks * job->block_rows;
        const int64_t rows = px_min(job->block_rows, call->compare.rows[2] - first);
        px_gemm compare = part_of(call->compare, item, first, rows), mix = part_of(call->mix, item, first, rows);
        mix.a = compare.c = scores;
        px_gemm_f32(&alone, &compare);
        if (call->adjust) call->adjust(call->arguments, item, first, first + rows, scores);
        px_softmax_f32(&alone, scores, scores, rows, compare.columns);
        px_gemm_f32(&alone, &mix);
    }
}

int px_attention(px_context *context, const px_attention_call *call) {
    const int64_t items = call->compare.batch[0] * call->compare.batch[1];
    const int64_t rows = call->compare.rows[2], keys = call->compare.columns;
    if (!items || !rows) return 1;
    plan job = {.call = call};
    job.blocks = px_ceil_divide(rows, px_max(LEAST_ROWS, SCORE_BYTES / (int)sizeof(float) / px_max(keys, 1)));
    job.block_rows = px_min(rows, px_round_up(px_ceil_divide(rows, job.blocks), 24));
    job.blocks = px_ceil_divide(rows, job.block_rows);
    job.worker_bytes = PX_GEMM_SCRATCH_BYTES + px_round_up(job.block_rows * keys * (int)sizeof(float), PX_ALIGNMENT);
    job.scratch = px_reserve(&context->scratch, context->threads * job.worker_bytes, 0);
    if (!job.scratch) return 0;
    px_parallel(context, attend_blocks, &job, items * job.blocks, items * rows * keys * 4);
    return 1;
}
