#include "npy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_HEADER = 4096 };
static const char *const CODES[] = {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"};

int npy_is_npy(const unsigned char *file, size_t bytes) { return bytes >= 6 && !memcmp(file, "\x93NUMPY", 6); }

/* What follows `'key':` in the header, which is a Python dict. */
static const char *entry(const char *header, const char *key) {
    const char *found = strstr(header, key);
    found = found ? strchr(found, ':') : NULL;
    return found ? found + 1 + strspn(found + 1, " ") : "";
}

static const char *read_shape(const char *text, PirxTensor *tensor, int64_t *shape, size_t available) {
    if (*text++ != '(') return "its header has no shape";
    double bytes = (double)pirx_dtype_bytes(tensor->dtype);
    for (tensor->rank = 0; *(text += strspn(text, " ,")) != ')'; tensor->rank++) {
        char *end;
        if (tensor->rank == NPY_MAX_RANK || *text < '0' || *text > '9') return "its header has a bad shape";
        shape[tensor->rank] = strtoll(text, &end, 10);
        bytes = shape[tensor->rank] ? bytes * (double)shape[tensor->rank] : 0;
        text = end;
    }
    if (bytes > (double)available) return "it is truncated";
    tensor->bytes = (size_t)bytes;
    return NULL;
}

static const char *to_row_major(unsigned char *data, const PirxTensor *tensor) {
    size_t item = pirx_dtype_bytes(tensor->dtype), count = tensor->bytes / item;
    unsigned char *copy = malloc(tensor->bytes + 1);
    if (!copy) return "there is no memory for it";
    memcpy(copy, data, tensor->bytes);
    for (size_t from = 0; from < count; from++) {
        size_t to = 0, rest = from;
        for (int axis = 0; axis < tensor->rank; rest /= (size_t)tensor->shape[axis++])
            to = to * (size_t)tensor->shape[axis] + rest % (size_t)tensor->shape[axis];
        memcpy(data + to * item, copy + from * item, item);
    }
    free(copy);
    return NULL;
}

static void swap_bytes(unsigned char *data, size_t bytes, size_t item) {
    for (unsigned char *start = data; start < data + bytes; start += item)
        for (size_t low = 0, high = item - 1; low < high; low++, high--) {
            unsigned char held = start[low];
            start[low] = start[high];
            start[high] = held;
        }
}

const char *npy_read(unsigned char *file, size_t bytes, PirxTensor *tensor, int64_t shape[NPY_MAX_RANK]) {
    if (bytes < 12) return "it is truncated";
    size_t start = file[6] == 1 ? 10 : 12, length = 0;
    for (size_t at = start; at-- > 8;) length = length << 8 | file[at];
    if (length > bytes - start) return "it is truncated";
    if (length >= MAX_HEADER) return "its header is too long";
    char header[MAX_HEADER + 8] = {0};
    memcpy(header, file + start, length);
    const char *descr = entry(header, "descr");
    int dtype = PIRX_FLOAT64;
    while (dtype >= 0 && (strlen(descr) < 5 || strncmp(descr + 2, CODES[dtype], 2) || descr[4] != descr[0])) dtype--;
    if (dtype < 0) return "its dtype is not bool, an integer or a float";
    unsigned char *data = file + start + length;
    tensor->dtype = (PirxDtype)dtype;
    tensor->shape = shape;
    tensor->data = data;
    const char *problem = read_shape(entry(header, "shape"), tensor, shape, bytes - start - length);
    if (problem) return problem;
    if (descr[1] == '>') swap_bytes(data, tensor->bytes, pirx_dtype_bytes(tensor->dtype));
    return *entry(header, "fortran_order") == 'T' ? to_row_major(data, tensor) : NULL;
}

void npy_write_header(FILE *file, const PirxTensor *tensor) {
    char header[1024];
    int length = sprintf(header, "{'descr': '<%s', 'fortran_order': False, 'shape': (", CODES[tensor->dtype]);
    for (int axis = 0; axis < tensor->rank; axis++) length += sprintf(header + length, "%" PRId64 ", ", tensor->shape[axis]);
    length += sprintf(header + length, ")}");
    int padded = (length + 11 + 63) / 64 * 64 - 10;
    fprintf(file, "\x93NUMPY\1%c%c%c%-*s\n", 0, padded & 255, padded >> 8, padded - 1, header);
}
