/* Checks model.bin, and makes the table of weights from it. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "description.h"

/* The start of model.bin, which is little-endian. The weights follow, at offsets that the library knows. */
typedef struct {
    char magic[8];
    uint32_t version, checksum;
    uint64_t weight_bytes;
    unsigned char identity[PX_IDENTITY_BYTES], unused[8];
} header;

enum { LATEST_VERSION = 2 };

/* zlib's CRC-32, eight bytes at a time. */
static uint32_t checksum(const unsigned char *data, size_t bytes) {
    uint32_t table[8][256], sum = UINT32_MAX;
    for (int row = 0; row < 8; row++)
        for (uint32_t byte = 0; byte < 256; byte++) {
            uint32_t entry = row ? table[row - 1][byte] : byte;
            for (int bit = 0; bit < 8; bit++) entry = entry >> 1 ^ (entry & 1 ? 0xEDB88320u : 0);
            table[row][byte] = entry;
        }
    for (; bytes >= 8; bytes -= 8, data += 8) {
        uint64_t word;
        memcpy(&word, data, 8);
        word ^= sum;
        sum = 0;
        for (int byte = 0; byte < 8; byte++) sum ^= table[7 - byte][word >> 8 * byte & 255];
    }
    for (; bytes; bytes--) sum = sum >> 8 ^ table[0][(sum ^ *data++) & 255];
    return ~sum;
}

/* The format that `start` claims, if this library reads it. */
static const px_format *format_of(const header *start) {
    const px_format *format = px_model.loader && start->version > 1 ? &px_model.loader->format : &px_model.table;
    const int is_same = !memcmp(start->identity, format->identity, PX_IDENTITY_BYTES);
    return is_same && start->version == format->version && start->weight_bytes == format->bytes ? format : NULL;
}

static PirxStatus check(const header *start, const unsigned char *buffer, size_t bytes) {
    if (!bytes) return px_fail(PIRX_INVALID_MODEL, "model.bin is empty");
    if (!memcmp(start->magic, "version ", 8)) return px_fail(PIRX_INVALID_MODEL, "model.bin is a Git LFS pointer");
    if (memcmp(start->magic, "PIRXLITE", bytes < 8 ? bytes : 8)) return px_fail(PIRX_INVALID_MODEL, "this is not a model.bin");
    if (bytes < sizeof *start) return px_fail(PIRX_INVALID_MODEL, "model.bin is truncated");
    if (start->version < 1 || start->version > LATEST_VERSION)
        return px_fail(PIRX_INVALID_MODEL, "model.bin has version %" PRIu32 ", and this library reads up to version %d",
                       start->version, LATEST_VERSION);
    if (!format_of(start))
        return px_fail(PIRX_INVALID_MODEL, "model.bin belongs to another model, another target or another pirx: "
                                           "use the one that was exported with this library");
    if (bytes - sizeof *start != start->weight_bytes)
        return px_fail(PIRX_INVALID_MODEL, "model.bin is %s: it has %zu bytes, not %" PRIu64,
                       bytes - sizeof *start < start->weight_bytes ? "truncated" : "too long", bytes,
                       start->weight_bytes + sizeof *start);
    if (checksum(buffer + sizeof *start, bytes - sizeof *start) != start->checksum || memcmp(start->unused, (char[8]){0}, 8))
        return px_fail(PIRX_INVALID_MODEL, "model.bin is corrupted: its checksum does not match");
    return PIRX_OK;
}

/* Gives 0 when memory runs out, which is the only way for a loader to fail. */
static int run_loader(const px_loader *loader, const unsigned char *stored, char *table) {
    const px_program *program = loader->program;
    px_slot aligned = {0};
    if ((uintptr_t)stored % sizeof(double)) {
        if (!px_reserve(&aligned, (int64_t)loader->format.bytes, 0)) return 0;
        stored = memcpy(aligned.data, stored, (size_t)loader->format.bytes);
    }
    px_context *context = px_context_new(program);
    const void **weights = calloc((size_t)program->weight_count + 1, sizeof *weights);
    px_input *inputs = calloc((size_t)program->input_count + 1, sizeof *inputs);
    px_output *outputs = calloc((size_t)program->output_count + 1, sizeof *outputs);
    int succeeds = context && weights && inputs && outputs;
    for (int index = 0; succeeds && index < program->weight_count; index++) weights[index] = stored + loader->weights[index];
    for (int index = 0; succeeds && index < program->input_count; index++)
        inputs[index] = (px_input){stored + loader->inputs[index].offset, &loader->inputs[index].size};
    succeeds = succeeds && program->run(context, weights, inputs, outputs) == PX_OK;
    for (int index = 0; succeeds && index < program->output_count; index++) {
        px_slot *slot = outputs[index].slot;
        memcpy(table + loader->outputs[index].offset, slot->data, (size_t)loader->outputs[index].size);
        px_free(slot->data); /* at once, so that no weight is in memory three times */
        slot->data = NULL;
    }
    for (int index = 0; index < loader->copy_count; index++)
        memcpy(table + loader->copies[index].to, stored + loader->copies[index].from, (size_t)loader->copies[index].bytes);
    px_context_free(context);
    px_free(aligned.data);
    free(weights);
    free(inputs);
    free(outputs);
    return succeeds;
}

PirxStatus px_load_weights(const unsigned char *buffer, size_t bytes, px_slot *memory) {
    header start = {0};
    memcpy(&start, buffer, bytes < sizeof start ? bytes : sizeof start);
    PirxStatus status = check(&start, buffer, bytes);
    if (status != PIRX_OK) return status;
    char *table = px_reserve(memory, (int64_t)px_model.table.bytes, 0);
    if (table && format_of(&start) == &px_model.table)
        memcpy(table, buffer + sizeof start, (size_t)px_model.table.bytes);
    else if (!table || !run_loader(px_model.loader, buffer + sizeof start, table))
        return px_fail(PIRX_OUT_OF_MEMORY, "there is no memory for the weights");
    return PIRX_OK;
}
