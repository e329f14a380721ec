/* Loads its input as the model.bin of the package `fuzzed`, and runs it. A .npy file goes to the runner's reader. */
#include <stdlib.h>
#include <string.h>

#include "npy.h"
#include "pirx_fuzzed.h"

enum { CHECKSUM_AT = 12, HEADER_BYTES = 64 };

#define EXPECT(condition) ((condition) ? (void)0 : abort())

static volatile unsigned char sink;

static void touch(const PirxTensor *tensor) {
    for (size_t at = 0; at < tensor->bytes; at++) sink = ((const unsigned char *)tensor->data)[at];
}

static void read_npy(const uint8_t *data, size_t bytes) {
    unsigned char *copy = memcpy(malloc(bytes), data, bytes);
    int64_t shape[NPY_MAX_RANK];
    PirxTensor tensor;
    if (!npy_read(copy, bytes, &tensor, shape)) touch(&tensor);
    free(copy);
}

/* The model indexes with its weights, so weights that pass the checksum may still make it fault. */
static void run(pirx_fuzzed_session *session) {
    static const float x[2 * 4] = {1, 2, 3, 4, -1, -2, -3, -4};
    PirxTensor tensor = {"x", PIRX_FLOAT32, 2, (const int64_t[]){2, 4}, x, sizeof x};
    EXPECT(pirx_fuzzed_set_input(session, &tensor) == PIRX_OK);
    PirxStatus status = pirx_fuzzed_run(session);
    EXPECT(status == PIRX_OK || status == PIRX_RUN_FAULT);
    if (pirx_fuzzed_get_output(session, "output", &tensor) == PIRX_OK) touch(&tensor);
    else EXPECT(status != PIRX_OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    if (npy_is_npy(data, bytes)) read_npy(data, bytes);
    pirx_fuzzed_session *session;
    PirxStatus status = pirx_fuzzed_create(data, bytes, NULL, &session);
    if (status == PIRX_OK) run(session);
    else EXPECT(status == PIRX_INVALID_MODEL && !session && *pirx_fuzzed_message());
    pirx_fuzzed_destroy(session);
    sink = (unsigned char)status;
    return 0;
}

#ifdef REPLAY
/* Without libFuzzer: takes files, and prints the status of loading each. */
int main(int count, char **paths) {
    static uint8_t data[1 << 16];
    for (int index = 1; index < count; index++) {
        FILE *file = fopen(paths[index], "rb");
        EXPECT(file);
        LLVMFuzzerTestOneInput(data, fread(data, 1, sizeof data, file));
        printf("%d\n", sink);
        fclose(file);
    }
    return 0;
}
#else
size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t most);

/* Half of the inputs get a checksum that matches. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t most, unsigned seed) {
    bytes = LLVMFuzzerMutate(data, bytes, most);
    if (seed % 2 || bytes < HEADER_BYTES || npy_is_npy(data, bytes)) return bytes;
    uint32_t sum = UINT32_MAX;
    for (size_t at = HEADER_BYTES; at < bytes; at++) {
        sum ^= data[at];
        for (int bit = 0; bit < 8; bit++) sum = sum >> 1 ^ (sum & 1 ? 0xEDB88320u : 0);
    }
    sum = ~sum;
    memcpy(data + CHECKSUM_AT, &sum, sizeof sum);
    return bytes;
}
#endif
