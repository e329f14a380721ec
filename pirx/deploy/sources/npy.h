/* NumPy's .npy files, for the runner. Each function gives null, or what is wrong. */
#ifndef PX_NPY_H
#define PX_NPY_H

#include <stdio.h>

#include "pirx.h"

enum { NPY_MAX_RANK = 32 };

int npy_is_npy(const unsigned char *file, size_t bytes);

/* Fills `shape`, and all of `tensor` but its name. The data is put in row-major, little-endian order within `file`. */
const char *npy_read(unsigned char *file, size_t bytes, PirxTensor *tensor, int64_t shape[NPY_MAX_RANK]);

void npy_write_header(FILE *file, const PirxTensor *tensor);

#endif
