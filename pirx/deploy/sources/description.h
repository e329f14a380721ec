/* What the session needs to know of its model. description.c, which is generated, defines it. */
#ifndef PX_DESCRIPTION_H
#define PX_DESCRIPTION_H

#include "pirx.h"
#include "runtime.h"

enum { PX_IDENTITY_BYTES = 32 };

/* A place that may fault. In `message`, the byte 1 stands for a signed value, 2 for an unsigned one, 3 for a float. */
typedef struct {
    PirxStatus status;
    const char *message;
} px_site;

typedef struct {
    const PirxTensor *inputs, *outputs;
    const char *input_types; /* as text, with the names of sizes */
    const px_site *sites;
    const uint64_t *weight_offsets;
    uint64_t weight_bytes;
    unsigned char identity[PX_IDENTITY_BYTES];
} px_description;

extern const px_description px_model;
extern const px_program px_compiled;

#endif
