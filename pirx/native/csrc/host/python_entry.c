/* Calls a compiled program from Python as a built-in function. It needs no headers of Python's or NumPy's: the few
 * functions that it uses are handed to px_python_start, and what it reads of an array is part of NumPy 2's ABI. */
#include <stdlib.h>
#include <string.h>

#include "pool.h"

typedef struct object object;

typedef struct {
    char *data;
    int rank;
    intptr_t *shape, *strides;
    object *base, *dtype;
    int flags;
} array_fields;

typedef struct {
    object *scalar_type;
    char kind, code, byte_order;
} dtype_fields;

enum { METH_NOARGS = 0x4, METH_FASTCALL = 0x80 };
enum { CONTIGUOUS_AND_ALIGNED = 0x101, HANDED_OVER_BYTES = 1 << 16, POLL_NANOSECONDS = 20000000 };
enum { MOST_KEPT_BYTES = 1 << 30, FEW_KEPT_BYTES = 1 << 22, MOST_LARGE_RUNS = 256 };

/* pirx/runtime/native.py fills these two structures. */
typedef struct {
    void (*increment)(object *), (*decrement)(object *);
    void *(*release_gil)(void);
    void (*acquire_gil)(void *);
    int (*check_signals)(void);
    object *(*no_memory)(void);
    object *(*new_tuple)(intptr_t);
    int (*set_item)(object *, intptr_t, object *);
    object *(*get_item)(object *, intptr_t);
    char *(*bytes_data)(object *);
    object *(*new_capsule)(void *, const char *, void (*)(object *));
    void *(*capsule_pointer)(object *, const char *);
    object *(*new_function)(void *, object *, object *);
    object *(*call_function)(object *, const char *, ...);
    object *(*call_object)(object *, object *);
    double (*float_value)(object *);
    long long (*int_value)(object *, int *);
    object *(*new_bool)(long);
    object *(*dict_item)(object *, object *);
    object *(*attribute)(object *, object *);
    object *(*function_code)(object *);
    object *(*error_is_set)(void);
    object *(*new_array)(object *, object *, int, const intptr_t *, const intptr_t *, void *, int, object *);
    int (*set_base)(object *, object *);
    object *(*new_scalar)(void *, object *, object *);
    object *array_type, *float_type, *int_type, *bool_type, *dict_type, *function_type, *declined;
    intptr_t header_bytes;
} python_api;

typedef struct {
    object *dtype, *scalar_type;
    object *exact_type; /* if set, the only class that an argument may have */
    int64_t rank, item_bytes, kind; /* `kind` is NumPy's letter */
} tensor_kind;

/* `function` takes arrays that it must not change or keep, and gives a tuple of contiguous arrays of `results`. */
typedef struct {
    object *function;
    const tensor_kind *operands, *results;
    int64_t operand_count, result_count;
} call_site;

enum { MOST_LENT = 16, WRITEABLE = 0x400, OWNED_AND_WRITEABLE = 0x4 | WRITEABLE | CONTIGUOUS_AND_ALIGNED };

typedef struct call {
    struct call *next;
    const call_site *sites;
    px_context *context;
    px_input *inputs;
    px_output *outputs;
    void *thread;
    int64_t polled, marked, *nanoseconds;
    int line, large_runs, lent_count;
    object *lent[MOST_LENT]; /* the results of calls, whose memory slots may still be using */
} call;

typedef struct {
    const px_program *program;
    const tensor_kind *inputs, *outputs;
    object *raise_fault;
    int64_t threads, returns_one;
    int64_t *nanoseconds; /* by line, if the program is built for profiling */
    const call_site *sites;
    const px_loop *loops;
    call *idle; /* only `take_call` and `put_back` touch it, since there may be no GIL */
} model;

/* The content of a bytes object. It is the first item of the function's `self`, whose others keep it valid. */
typedef struct {
    model *model;
    const tensor_kind *inputs;
    const void *weights[];
} binding;

static python_api python;

static array_fields *fields(object *array) { return (array_fields *)((char *)array + python.header_bytes); }

static int poll_signals(px_context *context) {
    call *self = context->host;
    int64_t now = px_nanoseconds();
    if (!self->polled) self->polled = now;
    if (now - self->polled < POLL_NANOSECONDS) return 0;
    python.acquire_gil(self->thread);
    int raised = python.check_signals();
    self->thread = python.release_gil();
    self->polled = px_nanoseconds();
    return raised;
}

static void mark_line(px_context *context, int line) {
    call *self = context->host;
    int64_t now = px_nanoseconds();
    if (self->line >= 0) self->nanoseconds[self->line] += now - self->marked;
    self->line = line;
    self->marked = now;
}

static object *view_operands(const call_site *site, const px_input *operands) {
    object *views = python.new_tuple(site->operand_count);
    for (int64_t index = 0; views && index < site->operand_count; index++) {
        const tensor_kind *kind = site->operands + index;
        python.increment(kind->dtype);
        const intptr_t *shape = (const intptr_t *)operands[index].shape, *steps = shape + kind->rank;
        void *data = (void *)operands[index].data;
        /* Some of NumPy's functions copy an array that is not writeable. */
        object *view =
            python.new_array(python.array_type, kind->dtype, (int)kind->rank, shape, steps, data, WRITEABLE, NULL);
        if (!view || python.set_item(views, index, view)) {
            python.decrement(views);
            return NULL;
        }
    }
    return views;
}

static object *lender_of(const call *self, const char *data) {
    for (int index = 0; index < self->lent_count; index++)
        if (fields(self->lent[index])->data == data) return self->lent[index];
    return NULL;
}

/* Lets go of the arrays that no slot uses any more, or with `all`, takes them from the slots first. */
static void end_loans(call *self, int all) {
    px_context *context = self->context;
    for (int index = self->lent_count; index-- > 0;) {
        px_slot *slot = context->slots, *end = slot + context->slot_count;
        while (slot < end && slot->data != fields(self->lent[index])->data) slot++;
        if (slot < end && !all) continue;
        if (slot < end) px_release(slot);
        python.decrement(self->lent[index]);
        self->lent[index] = self->lent[--self->lent_count];
    }
}

/* Gives `slot` the memory of a large, new array, which spares a copy. */
static int lend(call *self, object *result, px_slot *slot) {
    const array_fields *array = fields(result);
    if ((array->flags & OWNED_AND_WRITEABLE) != OWNED_AND_WRITEABLE || lender_of(self, array->data)) return 0;
    px_release(slot);
    end_loans(self, 0);
    if (self->lent_count == MOST_LENT) return 0;
    python.increment(result);
    self->lent[self->lent_count++] = result;
    slot->data = array->data;
    return 1;
}

static int store_results(call *self, const call_site *site, object *arrays, px_output *results) {
    for (int64_t index = 0; index < site->result_count; index++) {
        object *result = python.get_item(arrays, index);
        const array_fields *array = fields(result);
        int64_t bytes = site->results[index].item_bytes;
        for (int axis = 0; axis < array->rank; axis++) bytes *= results[index].shape[axis] = array->shape[axis];
        if (bytes >= HANDED_OVER_BYTES && lend(self, result, results[index].slot)) continue;
        void *data = px_provide(results[index].slot, bytes, 0);
        if (!data) return python.no_memory(), 0;
        memcpy(data, array->data, (size_t)bytes);
    }
    return 1;
}

/* On failure, the exception stays set until `run` returns. */
static int call_python(px_context *context, int number, const px_input *operands, px_output *results) {
    call *self = context->host;
    const call_site *site = self->sites + number;
    python.acquire_gil(self->thread);
    object *views = view_operands(site, operands), *arrays = views ? python.call_object(site->function, views) : NULL;
    const int is_done = arrays && store_results(self, site, arrays, results);
    python.decrement(arrays);
    python.decrement(views);
    self->thread = python.release_gil();
    return !is_done;
}

/* Adds a chain of calls to the idle ones. */
static void put_back(model *owner, call *first) {
    call *last = first;
    while (last->next) last = last->next;
    while (!__atomic_compare_exchange_n(&owner->idle, &last->next, first, 1, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
    }
}

/* Memory is kept for later runs, but not a great deal, and a good deal only for a while. */
static int holds_too_much(call *self) {
    const px_context *context = self->context;
    int64_t bytes = context->scratch.capacity;
    for (int32_t slot = 0; slot < context->slot_count; slot++) bytes += context->slots[slot].capacity;
    return bytes > MOST_KEPT_BYTES || (bytes > FEW_KEPT_BYTES && ++self->large_runs >= MOST_LARGE_RUNS);
}

static call *take_call(model *owner) {
    /* To take the whole list is safe where to take its head is not: that may leave and come back meanwhile. */
    call *self = __atomic_exchange_n(&owner->idle, NULL, __ATOMIC_ACQUIRE);
    if (self) {
        if (self->next) put_back(owner, self->next);
        self->next = NULL;
        return self;
    }
    const size_t inputs = (size_t)owner->program->input_count, outputs = (size_t)owner->program->output_count;
    self = calloc(1, sizeof(call) + outputs * sizeof(px_output) + inputs * sizeof(px_input));
    px_context *context = self ? px_context_new(owner->program) : NULL;
    if (!context) {
        free(self);
        return NULL;
    }
    context->threads = (int)owner->threads;
    context->parallel = px_pool_run;
    context->poll = poll_signals;
    context->mark = mark_line;
    context->call = call_python;
    context->loops = owner->loops;
    context->host = self;
    self->sites = owner->sites;
    self->context = context;
    self->outputs = (px_output *)(self + 1);
    self->inputs = (px_input *)(self->outputs + outputs);
    self->nanoseconds = owner->nanoseconds;
    return self;
}

static void free_capsule(object *capsule) { px_free(python.capsule_pointer(capsule, NULL)); }

/* A small result is copied. A large one takes its slot's memory with it. */
static object *to_array(const call *self, const px_output *output, const tensor_kind *kind) {
    px_slot *slot = output->slot;
    if (!kind->rank) return python.new_scalar(slot->data, kind->dtype, NULL);
    int64_t bytes = kind->item_bytes;
    for (int axis = 0; axis < kind->rank; axis++) bytes *= output->shape[axis];
    const int is_handed_over = bytes >= HANDED_OVER_BYTES && slot->capacity < bytes + bytes / 2;
    python.increment(kind->dtype);
    object *array =
        python.new_array(python.array_type, kind->dtype, (int)kind->rank, (const intptr_t *)output->shape, NULL,
                         is_handed_over ? slot->data : NULL, is_handed_over ? WRITEABLE : 0, NULL);
    if (!array) return NULL;
    if (!is_handed_over) {
        memcpy(fields(array)->data, slot->data, (size_t)bytes);
        return array;
    }
    object *base = slot->capacity ? python.new_capsule(slot->data, NULL, free_capsule) : lender_of(self, slot->data);
    if (!slot->capacity) python.increment(base);
    if (base) slot->data = NULL, slot->capacity = 0;
    if (base && !python.set_base(array, base)) return array;
    python.decrement(array);
    return NULL;
}

static object *collect(const model *owner, const call *self) {
    if (owner->returns_one) return to_array(self, self->outputs, owner->outputs);
    object *results = python.new_tuple(owner->program->output_count);
    for (int32_t index = 0; results && index < owner->program->output_count; index++) {
        object *array = to_array(self, self->outputs + index, owner->outputs + index);
        if (!array || python.set_item(results, index, array)) {
            python.decrement(results);
            return NULL;
        }
    }
    return results;
}

static object *decline(void) {
    python.increment(python.declined);
    return python.declined;
}

static object *type_of(object *item) { return ((object **)fields(item))[-1]; }

/* An array that came through a pickle has a dtype object of its own. */
static int is_same_dtype(object *given, object *wanted) {
    const dtype_fields *a = (const dtype_fields *)fields(given), *b = (const dtype_fields *)fields(wanted);
    return a->scalar_type == b->scalar_type && a->byte_order == b->byte_order;
}

/* Whether `argument` is an array, if its class is one that `wanted` allows. */
static int is_array(object *argument, const tensor_kind *wanted) {
    return type_of(argument) == python.array_type || (wanted->exact_type && wanted->rank);
}

static int is_exact_array(object *argument, const tensor_kind *wanted) {
    if (!is_array(argument, wanted)) return 0;
    const array_fields *array = fields(argument);
    const int is_plain = (array->flags & CONTIGUOUS_AND_ALIGNED) == CONTIGUOUS_AND_ALIGNED;
    return is_plain && is_same_dtype(array->dtype, wanted->dtype) && array->rank == wanted->rank;
}

/* Whether `argument` is a NumPy scalar or a Python number that needs no care, and so is now in `value`. */
static int read_scalar(object *argument, const tensor_kind *wanted, px_word *value) {
    if (wanted->rank) return 0;
    if (type_of(argument) == wanted->scalar_type) {
        memcpy(value, fields(argument), (size_t)wanted->item_bytes);
        return 1;
    }
    if (type_of(argument) == python.bool_type && wanted->kind == 'b') {
        int overflows;
        const char truth = (char)python.int_value(argument, &overflows);
        memcpy(value, &truth, 1);
        return 1;
    }
    if (type_of(argument) == python.int_type && wanted->kind == 'i' && wanted->item_bytes == 8) {
        int overflows;
        value->i = python.int_value(argument, &overflows);
        return !overflows;
    }
    if (type_of(argument) != python.float_type || wanted->kind != 'f' || wanted->item_bytes < 4) return 0;
    const double number = value->d = python.float_value(argument);
    if (wanted->item_bytes == 8) return 1;
    if (__builtin_fabs(number) > 0x1p127) return 0;
    value->f = (float)number;
    return 1;
}

/* Gives NotImplemented unless the arguments are exactly what the program takes; Python then converts or explains. */
static object *run(object *bound, object *const *arguments, intptr_t count) {
    const binding *to = (const binding *)python.bytes_data(python.get_item(bound, 0));
    model *owner = to->model;
    if (count != owner->program->input_count) return decline();
    intptr_t ranks = 0;
    px_word scalars[count + 1][2]; /* a complex number takes both */
    for (intptr_t index = 0; index < count; index++) {
        const tensor_kind *wanted = to->inputs + index;
        if (wanted->exact_type && type_of(arguments[index]) != wanted->exact_type) return decline();
        if (!is_exact_array(arguments[index], wanted) && !read_scalar(arguments[index], wanted, scalars[index]))
            return decline();
        ranks += wanted->rank;
    }
    call *self = take_call(owner);
    if (!self) return python.no_memory();
    int64_t shapes[ranks + 1], *shape = shapes; /* copies, since another thread may reshape an array */
    for (intptr_t index = 0; index < count; index++) {
        const array_fields *array = fields(arguments[index]);
        const void *data = is_array(arguments[index], to->inputs + index) ? (void *)array->data : scalars[index];
        self->inputs[index] = (px_input){data, shape};
        for (int axis = 0; axis < owner->inputs[index].rank; axis++) *shape++ = array->shape[axis];
    }
    px_context *context = self->context;
    self->polled = 0;
    self->line = -1;
    self->thread = python.release_gil();
    const px_status status = owner->program->run(context, to->weights, self->inputs, self->outputs);
    python.acquire_gil(self->thread);

    object *result = status == PX_OK ? collect(owner, self) : status == PX_BAD_INPUT ? decline() : NULL;
    if (status == PX_FAULT)
        result =
            python.call_function(owner->raise_fault, "iL", (int)context->site, (long long)(intptr_t)context->values);
    end_loans(self, 1);
    if (status == PX_FAULT || status == PX_INTERRUPTED || holds_too_much(self)) {
        px_context_free(context);
        free(self);
    } else {
        put_back(owner, self);
    }
    return result;
}

/* A row of the bytes that `watcher` in pirx/runtime/native.py makes. The last has no owner. */
typedef struct {
    object *owner, *name, *value; /* no value if a dict must lack the name */
} watched_row;

static int row_holds(const watched_row *row) {
    if (type_of(row->owner) == python.dict_type) return python.dict_item(row->owner, row->name) == row->value;
    if (type_of(row->owner) == python.function_type) return python.function_code(row->owner) == row->value;
    object *found = python.attribute(row->owner, row->name);
    python.decrement(found); /* only its address is needed, and the watcher keeps `value` alive */
    return found == row->value;
}

static object *is_unchanged(object *bound, object *unused) {
    (void)unused;
    const watched_row *row = (const watched_row *)python.bytes_data(python.get_item(bound, 0));
    while (row->owner && row_holds(row)) row++;
    return python.error_is_set() ? NULL : python.new_bool(!row->owner);
}

PX_EXPORT void px_python_start(const python_api *api) { python = *api; }

typedef struct {
    const char *name;
    void (*function)(void);
    int flags;
    const char *doc;
} method_definition;

PX_EXPORT object *px_python_function(object *bound) {
    static method_definition definition = {"run", (void (*)(void))run, METH_FASTCALL, NULL};
    return python.new_function(&definition, bound, NULL);
}

PX_EXPORT object *px_python_watcher(object *bound) {
    static method_definition definition = {"is_unchanged", (void (*)(void))is_unchanged, METH_NOARGS, NULL};
    return python.new_function(&definition, bound, NULL);
}

PX_EXPORT void px_python_release(model *owner) {
    while (owner->idle) {
        call *self = owner->idle;
        owner->idle = self->next;
        px_context_free(self->context);
        free(self);
    }
}
