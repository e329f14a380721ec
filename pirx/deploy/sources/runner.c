/* Runs the model on files. */
#define _XOPEN_SOURCE 700
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "npy.h"
#include "pirx_MODEL.h"

enum { FAILED = 1, MISUSED = 2, MAX_BENCH_RUNS = 1000 };

typedef struct {
    const char *program;
    char **files; /* model.bin, the inputs, then the outputs */
    int input_count, output_count, threads, bench;
} options;

/* Names and messages come from the model's file, and must not steer the terminal. */
static void print_text(FILE *to, const char *text) {
    for (const unsigned char *next = (const unsigned char *)text; *next; next++) {
        int is_c1 = next[0] == 0xC2 && next[1] >= 0x80 && next[1] < 0xA0;
        fputc(*next < 32 || *next == 127 || is_c1 ? '?' : *next, to);
        next += is_c1;
    }
}

static int complain(const char *subject, const char *problem) {
    fputs("error: ", stderr);
    print_text(stderr, subject);
    fputs(": ", stderr);
    print_text(stderr, problem);
    fputc('\n', stderr);
    return FAILED;
}

static void print_type(FILE *to, const PirxTensor *tensor) {
    print_text(to, tensor->name);
    fprintf(to, ": %s[", pirx_dtype_name(tensor->dtype));
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] < 0) fprintf(to, "%s?", axis ? "," : "");
        else fprintf(to, "%s%" PRId64, axis ? "," : "", tensor->shape[axis]);
    fputs("]\n", to);
}

static int usage(FILE *to, const char *program) {
    fprintf(to, "usage: %s model.bin INPUT... [-o OUTPUT...] [--threads N] [--bench]\n", program);
    fputs("Give one file for each input, and after -o one for each output; with no -o they are printed.\n"
          "A file is .npy, or .bin for the bare elements of an input of fixed shape.\n", to);
    PirxTensor tensor;
    for (int index = 0; pirx_MODEL_describe_input(index, &tensor) == PIRX_OK; index++) {
        fputs("  input  ", to);
        print_type(to, &tensor);
    }
    for (int index = 0; pirx_MODEL_describe_output(index, &tensor) == PIRX_OK; index++) {
        fputs("  output ", to);
        print_type(to, &tensor);
    }
    return to == stderr ? MISUSED : 0;
}

static int ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

/* Null, with errno set, if it cannot be read. */
static unsigned char *read_file(const char *path, size_t *bytes) {
    FILE *file = fopen(path, "rb");
    unsigned char *content = NULL;
    *bytes = 0;
    for (size_t capacity = 1 << 16; file && !feof(file); capacity *= 2) {
        unsigned char *grown = ferror(file) ? NULL : realloc(content, capacity);
        if (!grown) {
            free(content);
            content = NULL;
            break;
        }
        content = grown;
        *bytes += fread(content + *bytes, 1, capacity - *bytes, file);
    }
    int cause = errno;
    if (file) fclose(file);
    errno = cause;
    return content;
}

static int set_input(pirx_MODEL_session *session, int index, const char *path) {
    PirxTensor tensor;
    int64_t shape[NPY_MAX_RANK];
    pirx_MODEL_describe_input(index, &tensor);
    unsigned char *content = read_file(path, &tensor.bytes);
    if (!content) return complain(path, strerror(errno));
    const char *problem = NULL;
    tensor.data = content;
    if (npy_is_npy(content, tensor.bytes)) problem = npy_read(content, tensor.bytes, &tensor, shape);
    else if (ends_with(path, ".npy") || ends_with(path, ".npz")) problem = "it is not a .npy file";
    else
        for (int axis = 0; axis < tensor.rank; axis++)
            if (tensor.shape[axis] < 0) problem = "this input's shape varies, so it needs a .npy file";
    if (!problem && pirx_MODEL_set_input(session, &tensor) != PIRX_OK) problem = pirx_MODEL_message();
    free(content);
    return problem ? complain(path, problem) : 0;
}

static double from_half(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31 ? (fraction ? NAN : INFINITY) : ldexp(exponent ? fraction + 1024 : 2 * fraction, exponent - 25);
    return bits >> 15 ? -size : size;
}

static void print_values(const PirxTensor *tensor) {
    size_t item = pirx_dtype_bytes(tensor->dtype), row = tensor->rank ? (size_t)tensor->shape[tensor->rank - 1] : 1;
    print_type(stdout, tensor);
    for (size_t index = 0; index < tensor->bytes / item; index++) {
        union { uint64_t u; float f; double d; } value = {0};
        memcpy(&value, (const char *)tensor->data + index * item, item);
        int spare = 64 - 8 * (int)item;
        if (tensor->dtype == PIRX_FLOAT64) printf("%.17g", value.d);
        else if (tensor->dtype == PIRX_FLOAT32) printf("%.9g", value.f);
        else if (tensor->dtype == PIRX_FLOAT16) printf("%.5g", from_half((uint16_t)value.u));
        else if (tensor->dtype >= PIRX_UINT8) printf("%" PRIu64, value.u);
        else printf("%" PRId64, (int64_t)(value.u << spare) >> spare);
        putchar((index + 1) % row ? ' ' : '\n');
    }
}

/* A file is written in full beside its place, and then renamed. A device, such as /dev/stdout, is written to. */
static int write_output(const PirxTensor *tensor, const char *path) {
    char resolved[PATH_MAX], draft[PATH_MAX + 32];
    struct stat old;
    int exists = !stat(path, &old), is_direct = exists ? !S_ISREG(old.st_mode) : !lstat(path, &old);
    const char *target = realpath(path, resolved) ? resolved : path;
    is_direct |= !strncmp(path, "/dev/std", 8);
    snprintf(draft, sizeof draft, "%s.%ld.tmp", target, (long)getpid());
    FILE *file = exists && access(path, W_OK) ? NULL : is_direct ? fopen(path, "wb") : fopen(draft, "wbx");
    if (!file) return complain(path, strerror(errno));
    if (exists && !is_direct) fchmod(fileno(file), old.st_mode & 07777);
    if (!ends_with(path, ".bin")) npy_write_header(file, tensor);
    if (tensor->bytes) fwrite(tensor->data, 1, tensor->bytes, file);
    int failed = ferror(file);
    if (!fclose(file) && !failed && (is_direct || !rename(draft, target))) return 0;
    complain(path, strerror(errno));
    if (!is_direct) remove(draft);
    return FAILED;
}

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* At least five runs, and as many more as fit in a second. */
static int bench(pirx_MODEL_session *session) {
    double times[MAX_BENCH_RUNS], end = milliseconds() + 1000;
    int runs = 0;
    for (; runs < MAX_BENCH_RUNS && (runs < 5 || milliseconds() < end); runs++) {
        double start = milliseconds();
        if (pirx_MODEL_run(session) != PIRX_OK) return complain("the run failed", pirx_MODEL_message());
        times[runs] = milliseconds() - start;
    }
    qsort(times, (size_t)runs, sizeof *times, ascending);
    printf("%d runs: median %.4f ms, fastest %.4f ms\n", runs, times[runs / 2], times[0]);
    return 0;
}

static int run(pirx_MODEL_session *session, const options *chosen) {
    for (int index = 0; index < chosen->input_count; index++)
        if (set_input(session, index, chosen->files[1 + index])) return FAILED;
    if (pirx_MODEL_run(session) != PIRX_OK) return complain("the run failed", pirx_MODEL_message());
    PirxTensor tensor;
    for (int index = 0; pirx_MODEL_describe_output(index, &tensor) == PIRX_OK; index++) {
        pirx_MODEL_get_output(session, tensor.name, &tensor);
        if (chosen->output_count && write_output(&tensor, chosen->files[1 + chosen->input_count + index])) return FAILED;
        if (!chosen->output_count && !chosen->bench) print_values(&tensor);
    }
    return chosen->bench ? bench(session) : 0;
}

int main(int count, char **arguments) {
    options chosen = {arguments[0], arguments, -1, 0, 1, 0};
    int files = 0, after_o = 0;
    for (int at = 1; at < count; at++) {
        char *argument = arguments[at];
        if (!strcmp(argument, "-h") || !strcmp(argument, "--help")) return usage(stdout, chosen.program);
        if (!strcmp(argument, "-o")) after_o = 1;
        else if (!strcmp(argument, "--bench")) chosen.bench = 1;
        else if (!strcmp(argument, "--threads") && ++at < count && (chosen.threads = atoi(arguments[at])) > 0) continue;
        else if (argument[0] == '-') return usage(stderr, chosen.program);
        else {
            chosen.files[files++] = argument;
            ++*(chosen.input_count < 0 || !after_o ? &chosen.input_count : &chosen.output_count);
        }
    }
    if (chosen.input_count != pirx_MODEL_input_count() || (after_o && chosen.output_count != pirx_MODEL_output_count()))
        return usage(stderr, chosen.program);

    size_t bytes;
    unsigned char *model = read_file(chosen.files[0], &bytes);
    if (!model) return complain(chosen.files[0], strerror(errno));
    pirx_MODEL_session *session;
    PirxStatus status = pirx_MODEL_create(model, bytes, &(PirxContext){chosen.threads}, &session);
    free(model);
    if (status != PIRX_OK) return complain(chosen.files[0], pirx_MODEL_message());
    int result = run(session, &chosen);
    pirx_MODEL_destroy(session);
    return result;
}
