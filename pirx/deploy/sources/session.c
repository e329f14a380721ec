#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __AVX2__
#include <cpuid.h>
#endif

#pragma GCC visibility push(default)
#include "pirx_MODEL.h"
#pragma GCC visibility pop

#include "description.h"
#include "pool.h"

enum { MESSAGE_BYTES = 1024 };

typedef struct {
    px_slot memory;
    int64_t shape[PX_MAX_RANK];
} held_input;

struct pirx_MODEL_session {
    px_context *context;
    px_slot weight_memory;
    const void **weights;
    held_input *held;
    px_input *inputs; /* one has no data until it is set */
    px_output *outputs;
    int has_outputs;
};

static _Thread_local char message[MESSAGE_BYTES];
static _Thread_local const char *fault;
static atomic_int open_sessions;

const char *pirx_MODEL_message(void) { return message; }
const char *pirx_MODEL_fault(void) { return fault ? fault : ""; }

PirxStatus px_fail(PirxStatus status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    fault = NULL;
    return status;
}

#define REQUIRE_POINTER(pointer) \
    if (!(pointer)) return px_fail(PIRX_INVALID_ARGUMENT, "`%s` is null", #pointer)

static int cpu_fits(void) {
#ifdef __AVX2__
    unsigned a, b, c, d;
    const unsigned basic = bit_FMA | bit_OSXSAVE | bit_F16C | bit_MOVBE, extended = bit_AVX2 | bit_BMI | bit_BMI2;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & basic) != basic) return 0;
    if (!__get_cpuid(0x80000001, &a, &b, &c, &d) || !(c & bit_LZCNT)) return 0;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & extended) == extended;
#else
    return 1;
#endif
}

/* Not inlined, so that no vector instruction runs before `cpu_fits`. */
__attribute__((noinline)) static PirxStatus create(const unsigned char *buffer, size_t bytes, int threads,
                                                   pirx_MODEL_session **created) {
    pirx_MODEL_session *session = calloc(1, sizeof *session);
    if (!session) return px_fail(PIRX_OUT_OF_MEMORY, "there is no memory for a session");
    atomic_fetch_add(&open_sessions, 1);
    session->context = px_context_new(&px_compiled);
    session->weights = calloc((size_t)px_compiled.weight_count + 1, sizeof *session->weights);
    session->held = calloc((size_t)px_compiled.input_count + 1, sizeof *session->held);
    session->inputs = calloc((size_t)px_compiled.input_count + 1, sizeof *session->inputs);
    session->outputs = calloc((size_t)px_compiled.output_count + 1, sizeof *session->outputs);
    PirxStatus status = session->context && session->weights && session->held && session->inputs && session->outputs
                            ? px_load_weights(buffer, bytes, &session->weight_memory)
                            : px_fail(PIRX_OUT_OF_MEMORY, "there is no memory for a session");
    if (status != PIRX_OK) {
        pirx_MODEL_destroy(session);
        return status;
    }
    for (int index = 0; index < px_compiled.weight_count; index++)
        session->weights[index] = session->weight_memory.data + px_model.weight_offsets[index];
    session->context->threads = (int)px_min(px_max(threads, 1), 256);
    session->context->parallel = px_pool_run;
    *created = session;
    return pirx_MODEL_reset_state(session);
}

PirxStatus pirx_MODEL_create(const void *buffer, size_t bytes, const PirxContext *context, pirx_MODEL_session **session) {
    REQUIRE_POINTER(session);
    *session = NULL;
    REQUIRE_POINTER(buffer);
    if (!cpu_fits()) return px_fail(PIRX_UNSUPPORTED_CPU, "this library needs a processor with AVX2 and FMA");
    if (context && context->threads < 0) return px_fail(PIRX_INVALID_ARGUMENT, "`threads` is %d", context->threads);
    return create(buffer, bytes, context ? context->threads : 1, session);
}

void pirx_MODEL_destroy(pirx_MODEL_session *session) {
    if (!session) return;
    for (int index = 0; session->held && index < px_compiled.input_count; index++) px_free(session->held[index].memory.data);
    px_context_free(session->context);
    px_free(session->weight_memory.data);
    free(session->weights);
    free(session->held);
    free(session->inputs);
    free(session->outputs);
    free(session);
    if (atomic_fetch_sub(&open_sessions, 1) == 1) px_pool_stop(); /* the library may now be unloaded */
}

int pirx_MODEL_input_count(void) { return px_model.inputs.count; }
int pirx_MODEL_output_count(void) { return px_model.outputs.count; }
int pirx_MODEL_state_count(void) { return px_model.state.count; }

static PirxStatus describe(const px_ports *ports, int index, PirxTensor *description) {
    REQUIRE_POINTER(description);
    if (index < 0 || index >= ports->count)
        return px_fail(PIRX_INVALID_ARGUMENT, "index %d is out of range: there are %d", index, ports->count);
    *description = ports->tensors[index];
    return PIRX_OK;
}

PirxStatus pirx_MODEL_describe_input(int index, PirxTensor *description) { return describe(&px_model.inputs, index, description); }
PirxStatus pirx_MODEL_describe_output(int index, PirxTensor *description) { return describe(&px_model.outputs, index, description); }
PirxStatus pirx_MODEL_describe_state(int index, PirxTensor *description) { return describe(&px_model.state, index, description); }

static int find(const px_ports *ports, const char *name) {
    int index = ports->count;
    while (index-- && strcmp(ports->tensors[index].name, name)) continue;
    return index;
}

static uint64_t bytes_of(PirxDtype dtype, int rank, const int64_t *shape) {
    uint64_t bytes = pirx_dtype_bytes(dtype);
    for (int axis = 0; axis < rank; axis++) bytes *= (uint64_t)shape[axis];
    return bytes;
}

static PirxStatus check_tensor(const char *role, const PirxTensor *input, const PirxTensor *wanted) {
    const char *name = wanted->name;
    if (input->dtype != wanted->dtype)
        return px_fail(PIRX_INVALID_ARGUMENT, "%s `%s` should be %s, not %s", role, name, pirx_dtype_name(wanted->dtype),
                       pirx_dtype_name(input->dtype));
    if (input->rank != wanted->rank)
        return px_fail(PIRX_INVALID_ARGUMENT, "%s `%s` should have rank %d, not %d", role, name, wanted->rank, input->rank);
    if (input->rank) REQUIRE_POINTER(input->shape);
    for (int axis = 0; axis < input->rank; axis++)
        if (input->shape[axis] < 0 || (wanted->shape[axis] >= 0 && input->shape[axis] != wanted->shape[axis]))
            return px_fail(PIRX_INVALID_ARGUMENT, "%s `%s` has size %" PRId64 " along axis %d; the inputs are %s", role, name,
                           input->shape[axis], axis, px_model.input_types);
    if (px_too_big(input->rank, input->shape)) return px_fail(PIRX_INVALID_ARGUMENT, "the shape of %s `%s` is too big", role, name);
    uint64_t bytes = bytes_of(input->dtype, input->rank, input->shape);
    if (input->bytes != bytes)
        return px_fail(PIRX_INVALID_ARGUMENT, "%s `%s` has %zu bytes, but its shape takes %" PRIu64, role, name, input->bytes, bytes);
    if (bytes) REQUIRE_POINTER(input->data);
    return PIRX_OK;
}

/* Makes `memory` the compiled program's input `place`, and leaves in it the memory that this input had. */
static void hold(pirx_MODEL_session *session, int place, px_slot *memory, int rank, const int64_t *shape) {
    held_input *held = &session->held[place];
    const px_slot old = held->memory;
    held->memory = (px_slot){.data = memory->data, .capacity = memory->capacity};
    memory->data = old.data, memory->capacity = old.capacity;
    for (int axis = 0; axis < rank; axis++) held->shape[axis] = shape[axis];
    session->inputs[place] = (px_input){held->memory.data, held->shape};
}

static PirxStatus copy(const PirxTensor *tensor, px_slot *memory) {
    unsigned char *data = px_reserve(memory, (int64_t)tensor->bytes, 0);
    if (!data) return px_fail(PIRX_OUT_OF_MEMORY, "there is no memory for `%s`", tensor->name);
    if (tensor->bytes) memcpy(data, tensor->data, tensor->bytes);
    for (size_t at = 0; tensor->dtype == PIRX_BOOL && at < tensor->bytes; at++) data[at] = data[at] != 0;
    return PIRX_OK;
}

PirxStatus pirx_MODEL_set_input(pirx_MODEL_session *session, const PirxTensor *input) {
    REQUIRE_POINTER(session);
    REQUIRE_POINTER(input);
    REQUIRE_POINTER(input->name);
    int index = find(&px_model.inputs, input->name);
    if (index < 0)
        return px_fail(PIRX_INVALID_ARGUMENT, "there is no input `%s`; the inputs are %s", input->name, px_model.input_types);
    const int place = px_model.inputs.places[index];
    px_slot *memory = &session->held[place].memory;
    session->inputs[place].data = NULL; /* after a failure, a run must not go on with the data from before */
    PirxStatus status = check_tensor("input", input, &px_model.inputs.tensors[index]);
    if (status == PIRX_OK) status = copy(input, memory);
    if (status == PIRX_OK) hold(session, place, memory, input->rank, input->shape);
    return status;
}

PirxStatus pirx_MODEL_set_state(pirx_MODEL_session *session, const PirxTensor *state) {
    REQUIRE_POINTER(session);
    REQUIRE_POINTER(state);
    REQUIRE_POINTER(state->name);
    int index = find(&px_model.state, state->name);
    if (index < 0) return px_fail(PIRX_INVALID_ARGUMENT, "there is no state `%s`", state->name);
    px_slot memory = {0};
    PirxStatus status = check_tensor("state", state, &px_model.state.tensors[index]);
    if (status == PIRX_OK) status = copy(state, &memory);
    if (status == PIRX_OK) hold(session, px_model.state.places[index], &memory, state->rank, state->shape);
    px_free(memory.data);
    return status;
}

PirxStatus pirx_MODEL_reset_state(pirx_MODEL_session *session) {
    REQUIRE_POINTER(session);
    for (int index = 0; index < px_model.state.count; index++) {
        const char *first = session->weight_memory.data + px_model.weight_offsets[px_compiled.weight_count + index];
        session->inputs[px_model.state.places[index]] = (px_input){first, px_model.first_shapes[index]};
    }
    return PIRX_OK;
}

static PirxStatus report_fault(const px_context *context) {
    const px_site *site = &px_model.sites[context->site];
    const int64_t *value = context->values;
    size_t length = 0;
    for (const char *next = site->message; *next && length + 32 < sizeof message; next++) {
        px_word word = {.i = *next >= 1 && *next <= 3 ? *value++ : 0};
        if (*next == 1) length += (size_t)snprintf(message + length, 32, "%" PRId64, word.i);
        else if (*next == 2) length += (size_t)snprintf(message + length, 32, "%" PRIu64, word.u);
        else if (*next == 3) length += (size_t)snprintf(message + length, 32, "%g", word.d);
        else message[length++] = *next;
    }
    message[length] = 0;
    fault = site->kind;
    return site->status;
}

PirxStatus pirx_MODEL_run(pirx_MODEL_session *session) {
    REQUIRE_POINTER(session);
    session->has_outputs = 0;
    for (int index = 0; index < px_model.inputs.count; index++)
        if (!session->inputs[px_model.inputs.places[index]].data)
            return px_fail(PIRX_INVALID_ARGUMENT, "input `%s` is not set", px_model.inputs.tensors[index].name);
    px_status status = px_compiled.run(session->context, session->weights, session->inputs, session->outputs);
    if (status == PX_FAULT) return report_fault(session->context);
    if (status != PX_OK)
        return px_fail(PIRX_INVALID_ARGUMENT, "the sizes of the inputs do not agree with %s", px_model.input_types);
    for (int index = 0; index < px_model.state.count; index++) {
        px_output *next = &session->outputs[px_model.next_state[index]];
        hold(session, px_model.state.places[index], next->slot, px_model.state.tensors[index].rank, next->shape);
    }
    session->has_outputs = 1;
    return PIRX_OK;
}

static PirxStatus show(const PirxTensor *described, const int64_t *shape, const void *data, PirxTensor *tensor) {
    *tensor = *described;
    tensor->shape = shape;
    tensor->data = data;
    tensor->bytes = (size_t)bytes_of(tensor->dtype, tensor->rank, shape);
    return PIRX_OK;
}

PirxStatus pirx_MODEL_get_output(const pirx_MODEL_session *session, const char *name, PirxTensor *output) {
    REQUIRE_POINTER(session);
    REQUIRE_POINTER(name);
    REQUIRE_POINTER(output);
    int index = find(&px_model.outputs, name);
    if (index < 0) return px_fail(PIRX_INVALID_ARGUMENT, "there is no output `%s`", name);
    if (!session->has_outputs) return px_fail(PIRX_INVALID_ARGUMENT, "there are no outputs until a run succeeds");
    const px_output *found = &session->outputs[px_model.outputs.places[index]];
    return show(&px_model.outputs.tensors[index], found->shape, found->slot->data, output);
}

PirxStatus pirx_MODEL_get_state(const pirx_MODEL_session *session, const char *name, PirxTensor *state) {
    REQUIRE_POINTER(session);
    REQUIRE_POINTER(name);
    REQUIRE_POINTER(state);
    int index = find(&px_model.state, name);
    if (index < 0) return px_fail(PIRX_INVALID_ARGUMENT, "there is no state `%s`", name);
    const px_input *found = &session->inputs[px_model.state.places[index]];
    return show(&px_model.state.tensors[index], found->shape, found->data, state);
}
