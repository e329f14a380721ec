/* Drives the C API of two packages, `first` and `second`, through its errors. Built with the sanitizers. */
#undef NDEBUG
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pirx_first.h"
#include "pirx_second.h"

#define FAILS(call, status, words) \
    if ((call) != (status) || !strstr(pirx_first_message(), words)) \
    fprintf(stderr, "line %d: %s\n", __LINE__, pirx_first_message()), abort()

enum { ROWS = 600 };
static unsigned char model[1 << 16], other[1 << 16];
static size_t model_bytes, other_bytes;

static size_t read_file(const char *path, unsigned char *to) {
    FILE *file = fopen(path, "rb");
    size_t bytes = fread(to, 1, 1 << 16, file);
    fclose(file);
    return bytes;
}

/* From a buffer of just that size, which is freed at once. */
static PirxStatus create(const void *content, size_t bytes, pirx_first_session **session) {
    void *buffer = memcpy(malloc(bytes + !bytes), content, bytes);
    PirxStatus status = pirx_first_create(buffer, bytes, &(PirxContext){2}, session);
    free(buffer);
    return status;
}

static void damaged_models(void) {
    pirx_first_session *session;
    for (size_t bytes = 1; bytes < model_bytes; bytes += bytes < 80 ? 1 : 97) {
        FAILS(create(model, bytes, &session), PIRX_INVALID_MODEL, "truncated");
        assert(!session);
    }
    for (size_t at = 0; at < model_bytes; at += at < 80 ? 1 : 97) {
        model[at] ^= 4;
        FAILS(create(model, model_bytes, &session), PIRX_INVALID_MODEL, at < 64 ? "model.bin" : "checksum");
        model[at] ^= 4;
    }
    FAILS(create(model, 0, &session), PIRX_INVALID_MODEL, "empty");
    FAILS(create(model, model_bytes + 1, &session), PIRX_INVALID_MODEL, "too long");
    FAILS(create(other, other_bytes, &session), PIRX_INVALID_MODEL, "another model");
    FAILS(pirx_first_create(NULL, 9, NULL, &session), PIRX_INVALID_ARGUMENT, "`buffer` is null");
    FAILS(pirx_first_create(model, model_bytes, NULL, NULL), PIRX_INVALID_ARGUMENT, "`session` is null");
    FAILS(pirx_first_create(model, model_bytes, &(PirxContext){-1}, &session), PIRX_INVALID_ARGUMENT, "threads");
}

static PirxStatus set_rows(pirx_first_session *session, int64_t rows, float value) {
    float *x = malloc(sizeof(float) * 16 * (size_t)rows + 1);
    for (int at = 0; at < 16 * rows; at++) x[at] = value;
    PirxStatus status = pirx_first_set_input(session, &(PirxTensor){"x", PIRX_FLOAT32, 2, (int64_t[]){rows, 16}, x, 64 * (size_t)rows});
    free(x);
    return status;
}

static PirxStatus set_index(pirx_first_session *session, int64_t index) {
    return pirx_first_set_input(session, &(PirxTensor){"index", PIRX_INT64, 0, NULL, &index, 8});
}

static void bad_calls(void) {
    pirx_first_session *session;
    PirxTensor tensor;
    float x[16] = {0};
    assert(create(model, model_bytes, &session) == PIRX_OK);
    assert(pirx_first_input_count() == 2 && pirx_first_output_count() == 1);
    assert(pirx_first_describe_input(0, &tensor) == PIRX_OK && tensor.shape[0] == -1 && tensor.shape[1] == 16);
    FAILS(pirx_first_describe_output(1, &tensor), PIRX_INVALID_ARGUMENT, "out of range");
    FAILS(pirx_first_describe_input(-1, &tensor), PIRX_INVALID_ARGUMENT, "out of range");
    FAILS(pirx_first_describe_input(0, NULL), PIRX_INVALID_ARGUMENT, "null");
    FAILS(pirx_first_run(NULL), PIRX_INVALID_ARGUMENT, "null");
    FAILS(pirx_first_run(session), PIRX_INVALID_ARGUMENT, "input `x` is not set");
    FAILS(pirx_first_get_output(session, "picked", &tensor), PIRX_INVALID_ARGUMENT, "until a run succeeds");
    FAILS(pirx_first_get_output(session, "nope", &tensor), PIRX_INVALID_ARGUMENT, "no output `nope`");
    FAILS(pirx_first_get_output(session, NULL, &tensor), PIRX_INVALID_ARGUMENT, "null");
    FAILS(pirx_first_set_input(session, NULL), PIRX_INVALID_ARGUMENT, "null");
#define SET(...) pirx_first_set_input(session, &(PirxTensor){__VA_ARGS__})
    FAILS(SET(NULL, PIRX_FLOAT32, 2, (int64_t[]){1, 16}, x, 64), PIRX_INVALID_ARGUMENT, "null");
    FAILS(SET("y", PIRX_FLOAT32, 2, (int64_t[]){1, 16}, x, 64), PIRX_INVALID_ARGUMENT, "no input `y`");
    FAILS(SET("x", PIRX_INT32, 2, (int64_t[]){1, 16}, x, 64), PIRX_INVALID_ARGUMENT, "float32, not int32");
    FAILS(SET("x", PIRX_FLOAT32, 1, (int64_t[]){16}, x, 64), PIRX_INVALID_ARGUMENT, "rank 2, not 1");
    FAILS(SET("x", PIRX_FLOAT32, 2, (int64_t[]){2, 8}, x, 64), PIRX_INVALID_ARGUMENT, "size 8 along axis 1");
    FAILS(SET("x", PIRX_FLOAT32, 2, (int64_t[]){-1, 16}, x, 64), PIRX_INVALID_ARGUMENT, "size -1");
    FAILS(SET("x", PIRX_FLOAT32, 2, (int64_t[]){INT64_C(1) << 62, 16}, x, 0), PIRX_INVALID_ARGUMENT, "too big");
    FAILS(SET("x", PIRX_FLOAT32, 2, (int64_t[]){2, 16}, x, 64), PIRX_INVALID_ARGUMENT, "64 bytes");
    FAILS(SET("x", PIRX_FLOAT32, 2, NULL, x, 64), PIRX_INVALID_ARGUMENT, "null");
    FAILS(SET("x", PIRX_FLOAT32, 2, (int64_t[]){1, 16}, NULL, 64), PIRX_INVALID_ARGUMENT, "null");
    assert(set_rows(session, 3, 1) == PIRX_OK && set_index(session, 3) == PIRX_OK);
    FAILS(pirx_first_run(session), PIRX_RUN_FAULT, "index 3 is out of bounds for axis 0 with size 3");
    assert(set_index(session, -1) == PIRX_OK && pirx_first_run(session) == PIRX_OK);
    FAILS(SET("x", PIRX_INT32, 2, (int64_t[]){1, 16}, x, 64), PIRX_INVALID_ARGUMENT, "float32");
    FAILS(pirx_first_run(session), PIRX_INVALID_ARGUMENT, "not set");
    pirx_first_destroy(session);
    pirx_first_destroy(NULL);
}

/* The model's weights are all ones, so each output element is 16 times the input's. */
static void *work(void *argument) {
    float value = (float)(intptr_t)argument;
    for (int round = 0; round < 5; round++) {
        pirx_first_session *session;
        PirxTensor output;
        assert(create(model, model_bytes, &session) == PIRX_OK);
        for (int rows = 1; rows <= ROWS; rows += 299) {
            assert(set_rows(session, rows, value) == PIRX_OK && set_index(session, rows - 1) == PIRX_OK);
            assert(pirx_first_run(session) == PIRX_OK && pirx_first_get_output(session, "picked", &output) == PIRX_OK);
            assert(output.bytes == 4 * 64 && ((const float *)output.data)[63] == 16 * value + (float)rows * 1024 * value);
        }
        pirx_first_destroy(session);
    }
    return NULL;
}

int main(void) {
    model_bytes = read_file("first/model.bin", model);
    other_bytes = read_file("second/model.bin", other);
    damaged_models();
    bad_calls();
    pthread_t threads[4];
    for (intptr_t at = 0; at < 4; at++) pthread_create(&threads[at], NULL, work, (void *)(at + 1));
    pirx_second_session *second;
    PirxTensor output;
    assert(pirx_second_create(other, other_bytes, NULL, &second) == PIRX_OK);
    assert(pirx_second_set_input(second, &(PirxTensor){"x", PIRX_FLOAT32, 1, (int64_t[]){2}, (float[]){1, 2}, 8}) == PIRX_OK);
    assert(pirx_second_run(second) == PIRX_OK && pirx_second_get_output(second, "output", &output) == PIRX_OK);
    assert(((const float *)output.data)[2] == 3);
    pirx_second_destroy(second);
    for (int at = 0; at < 4; at++) pthread_join(threads[at], NULL);
}
