/* What the session needs to know of its model. description.c, which is generated, defines it. */
#ifndef PX_DESCRIPTION_H
#define PX_DESCRIPTION_H

#include "pirx.h"
#include "runtime.h"

enum { PX_IDENTITY_BYTES = 32 };

/* A place that may fault. In `message`, the byte 1 stands for a signed value, 2 for an unsigned one, 3 for a float. */
typedef struct {
    PirxStatus status;
    const char *kind, *message;
} px_site;

/* What the header of a model.bin must say. */
typedef struct {
    uint32_t version;
    uint64_t bytes;
    unsigned char identity[PX_IDENTITY_BYTES];
} px_format;

typedef struct {
    int64_t offset, size;
} px_span;

typedef struct {
    int64_t from, to, bytes;
} px_copy;

/* How to make the table of weights from a smaller model.bin: some of it is copied, and a program gives the rest. */
typedef struct {
    px_format format;
    const px_program *program;
    int copy_count;
    const px_copy *copies;
    const uint64_t *weights; /* offsets in the file */
    const px_span *inputs;   /* in the file, with their numbers of elements */
    const px_span *outputs;  /* in the table, with their bytes */
} px_loader;

/* Inputs or outputs, each with its place among those of the compiled program. */
typedef struct {
    int count;
    const PirxTensor *tensors;
    const int *places;
} px_ports;

typedef struct {
    px_ports inputs, outputs, state;
    const int *next_state;              /* places among the outputs */
    const int64_t *const *first_shapes; /* of the state, whose first values follow the weights in the table */
    const char *input_types; /* as text, with the names of sizes */
    const px_site *sites;
    const uint64_t *weight_offsets;
    px_format table; /* of a model.bin that is the table itself */
    const px_loader *loader; /* optional */
} px_description;

extern const px_description px_model;
extern const px_program px_compiled, px_loading;

/* Sets this thread's message, and gives `status` back. */
__attribute__((format(printf, 2, 3))) PirxStatus px_fail(PirxStatus status, const char *format, ...);

/* Fills `memory` with the table of weights. */
PirxStatus px_load_weights(const unsigned char *buffer, size_t bytes, px_slot *memory);

#endif
