/* What a compiled program and its host share: tensors, the context that owns all memory, and faults.
 * Nothing in this folder prints, exits or aborts, and only python_entry.c knows of Python. */
#ifndef PX_RUNTIME_H
#define PX_RUNTIME_H

#include <stddef.h>
#include <stdint.h>
#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

/* Results are NumPy's only if the compiler keeps to IEEE 754, whatever flags reached it. */
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || (defined(__GCC_IEC_559) && !__GCC_IEC_559) || __FLT_EVAL_METHOD__ == 2
#error "pirx needs IEEE 754 arithmetic: drop -ffast-math, -mfpmath=387 and their kin"
#endif

#define PX_INLINE static inline __attribute__((always_inline, unused))
#define PX_OUTLINE static __attribute__((noinline, unused))
#define PX_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PX_EXPORT __attribute__((visibility("default")))
#define PX_SIMD _Pragma("omp simd")

enum { PX_MAX_RANK = 32, PX_MAX_FAULT_VALUES = 32, PX_ALIGNMENT = 64 };

typedef enum {
    PX_OK,
    PX_FAULT,       /* the context holds the site and its values */
    PX_BAD_INPUT,   /* the sizes of the inputs do not fit the program's types */
    PX_INTERRUPTED, /* the host's `poll` or `call` asked to stop */
} px_status;

/* Memory that grows on demand and is kept between runs. It holds a tensor, or the items of a list. */
typedef struct {
    char *data;
    int64_t capacity; /* 0 beside `data` marks memory that the host has lent */
    int64_t *entries; /* for each item of a list: its offset in `data`, then its shape */
    int64_t entries_capacity, length, used;
} px_slot;

/* Row-major, and aligned for its dtype. A program never writes to it. */
typedef struct {
    const void *data;
    const int64_t *shape;
} px_input;

/* Row-major, at the start of a slot of its own. It lasts until the context's next run. */
typedef struct {
    px_slot *slot;
    int64_t shape[PX_MAX_RANK];
} px_output;

/* Does the units from `begin` up to `end`. `worker` is below the context's `threads`. */
typedef void (*px_task)(const void *arguments, int64_t begin, int64_t end, int worker);

/* One of NumPy's compiled loops for a ufunc. It needs no GIL. */
typedef struct {
    void (*function)(char **data, const intptr_t *count, const intptr_t *steps, void *extra);
    void *extra;
} px_loop;

/* The state of one run at a time. Runs in different contexts are independent. */
typedef struct px_context {
    int threads;
    void (*parallel)(int threads, px_task task, const void *arguments, int64_t count); /* needed if threads > 1 */
    int (*poll)(struct px_context *);            /* optional: long loops call it, and stop if it returns nonzero */
    void (*mark)(struct px_context *, int line); /* a program built for profiling calls it as it reaches a line */
    /* Needed by a program that calls Python. It fills each result's slot and shape, or returns nonzero. An operand
     * may have any layout: its steps in bytes follow its shape. */
    int (*call)(struct px_context *, int site, const px_input *operands, px_output *results);
    const px_loop *loops; /* needed by a program that was generated to run in Python */
    void *host;
    int32_t site;
    int64_t values[PX_MAX_FAULT_VALUES];
    px_slot scratch;
    int32_t slot_count;
    px_slot slots[];
} px_context;

/* The one symbol that generated code exports. */
typedef struct {
    int32_t slot_count, weight_count, input_count, output_count;
    px_status (*run)(px_context *, const void *const *weights, const px_input *inputs, px_output *outputs);
} px_program;

px_context *px_context_new(const px_program *program); /* with one thread; NULL if there is no memory */
void px_context_free(px_context *context);
void px_release(px_slot *slot); /* gives up its data */
void px_free(void *data); /* for a slot's data that the host has taken over */

/* The rest is for generated code and kernels. Whatever returns a pointer or an int gives 0 when memory runs out. */

__attribute__((cold)) void *px_grow(px_slot *slot, int64_t bytes, int64_t kept);

/* A slot is often larger than its tensor. This tells AddressSanitizer that the bytes in use now run up to `end`. */
PX_INLINE void px_fence(const px_slot *slot, int64_t start, int64_t end) {
#if defined(__SANITIZE_ADDRESS__)
    __asan_unpoison_memory_region(slot->data + start, (size_t)(end - start));
    __asan_poison_memory_region(slot->data + end, (size_t)(slot->capacity - end < 4096 ? slot->capacity - end : 4096));
#else
    (void)slot, (void)start, (void)end;
#endif
}

/* Room for `bytes`, of which the first `kept` keep their content. */
PX_INLINE void *px_reserve(px_slot *slot, int64_t bytes, int64_t kept) {
    void *data = PX_UNLIKELY(bytes >= slot->capacity) ? px_grow(slot, bytes, kept) : slot->data;
    if (data) px_fence(slot, kept, bytes);
    return data;
}

void *px_provide(px_slot *slot, int64_t bytes, int64_t kept); /* the same, as a call */

static inline void px_swap(px_slot *a, px_slot *b) {
    px_slot held = *a;
    *a = *b;
    *b = held;
}

PX_INLINE int64_t px_min(int64_t a, int64_t b) { return a < b ? a : b; }
PX_INLINE int64_t px_max(int64_t a, int64_t b) { return a > b ? a : b; }
PX_INLINE int64_t px_ceil_divide(int64_t a, int64_t b) { return (a + b - 1) / b; }
PX_INLINE int64_t px_round_up(int64_t a, int64_t b) { return px_ceil_divide(a, b) * b; }

/* Whether a shape is past any memory. Sizes of 0 are left out, as in NumPy, so that no stride overflows either. */
int px_too_big(int rank, const int64_t *shape);

__attribute__((cold)) px_status px_fault(px_context *context, int32_t site, int count, ... /* int64_t */);

/* Work is counted in elements or vector operations. Less than PX_PARALLEL_WORK does not pay for a second thread. */
enum { PX_PARALLEL_WORK = 1 << 15, PX_POLL_WORK = 1 << 20 };

#ifdef PX_LONG_PROGRAM /* hundreds of copies would add half to the time that it takes to compile */
__attribute__((noinline, unused)) static
#else
static inline
#endif
void px_parallel(px_context *context, px_task task, const void *arguments, int64_t count, int64_t work) {
    if (context->threads > 1 && count > 1 && work >= PX_PARALLEL_WORK)
        context->parallel(context->threads, task, arguments, count);
    else
        task(arguments, 0, count, 0);
}

/* At the end of each turn of a loop. Loop nests and kernels take their work from `budget` too. */
#define PX_POLL(context, budget) \
    if (PX_UNLIKELY(--budget < 0)) { \
        budget = PX_POLL_WORK; \
        if (px_poll(context)) return PX_INTERRUPTED; \
    }
__attribute__((cold)) int px_poll(px_context *context);

/* A loop's one or two operands, then its result, with their steps in bytes. `px_run_loop` is the task for it. */
typedef struct {
    const px_loop *loop;
    char *data[3];
    intptr_t steps[3];
} px_loop_job;

PX_OUTLINE void px_run_loop(const void *arguments, int64_t begin, int64_t end, int worker) {
    px_loop_job job = *(const px_loop_job *)arguments;
    const intptr_t count = (intptr_t)(end - begin);
    (void)worker;
    for (int index = 0; index < 3; index++)
        if (job.steps[index]) job.data[index] += begin * job.steps[index];
    if (count) job.loop->function(job.data, &count, job.steps, job.loop->extra);
}

/* One argument of a generated loop. */
typedef union {
    const void *pointer;
    int64_t i;
    uint64_t u;
    float f;
    double d;
} px_word;

/* Lists. An item is `size` bytes times the product of its `rank` sizes. */
PX_INLINE const int64_t *px_list_entry(const px_slot *list, int rank, int64_t index) {
    return list->entries + index * (rank + 1);
}

/* Where to write the item at `index`, which may be the list's length, to append. */
void *px_list_put(px_slot *list, int rank, int size, int64_t index, const int64_t *shape);
int px_list_copy(px_slot *to, const px_slot *from, int rank, int size);
void px_list_truncate(px_slot *list, int64_t length);

#endif
