/* The types that the packages of all models share. */
#ifndef PIRX_H
#define PIRX_H

#include <stddef.h>
#include <stdint.h>

typedef enum {
    PIRX_OK = 0,
    PIRX_INVALID_ARGUMENT = 1, /* a null pointer, an unknown name, or an input that is missing or does not fit */
    PIRX_INVALID_MODEL = 2,    /* the buffer is not this library's model.bin, or is damaged */
    PIRX_OUT_OF_MEMORY = 3,
    PIRX_RUN_FAULT = 4,        /* such as an index out of range. The session can run again. */
    PIRX_UNSUPPORTED_CPU = 5
} PirxStatus;

typedef enum {
    PIRX_BOOL = 0, /* one byte */
    PIRX_INT8, PIRX_INT16, PIRX_INT32, PIRX_INT64,
    PIRX_UINT8, PIRX_UINT16, PIRX_UINT32, PIRX_UINT64,
    PIRX_FLOAT16, PIRX_FLOAT32, PIRX_FLOAT64
} PirxDtype;

typedef struct {
    int threads; /* the most that one run uses; 0 counts as 1 */
} PirxContext;

typedef struct {
    const char *name;
    PirxDtype dtype;
    int rank;
    const int64_t *shape;
    const void *data; /* row-major */
    size_t bytes;
} PirxTensor;

static inline size_t pirx_dtype_bytes(PirxDtype dtype) {
    static const unsigned char bytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8};
    return (unsigned)dtype <= PIRX_FLOAT64 ? bytes[dtype] : 0;
}

static inline const char *pirx_dtype_name(PirxDtype dtype) {
    static const char *const names[] = {"bool",   "int8",   "int16",  "int32",   "int64",   "uint8",
                                        "uint16", "uint32", "uint64", "float16", "float32", "float64"};
    return (unsigned)dtype <= PIRX_FLOAT64 ? names[dtype] : "no dtype";
}

#endif
