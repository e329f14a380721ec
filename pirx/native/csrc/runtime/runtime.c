#define _DEFAULT_SOURCE /* for madvise */
#include "runtime.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

/* Aligned memory from plain malloc: the byte before it holds the distance back to the start of the block. */
static char *allocate(int64_t bytes) {
    if (bytes < 0 || (uint64_t)bytes > SIZE_MAX / 2) return NULL;
    char *block = malloc((size_t)bytes + PX_ALIGNMENT);
    if (!block) return NULL;
#ifdef MADV_HUGEPAGE /* as NumPy does: page faults would cost a large, fresh array more than computing it */
    const size_t skipped = 4096 - (uintptr_t)block % 4096;
    if (bytes >= 4 << 20) madvise(block + skipped, (size_t)bytes - skipped, MADV_HUGEPAGE);
#endif
    int distance = PX_ALIGNMENT - (int)((uintptr_t)block % PX_ALIGNMENT);
    block[distance - 1] = (char)distance;
    return block + distance;
}

void px_free(void *data) {
    if (data) free((char *)data - ((char *)data)[-1]);
}

void px_release(px_slot *slot) {
    if (slot->capacity) px_free(slot->data);
    slot->data = NULL;
    slot->capacity = 0;
}

void *px_grow(px_slot *slot, int64_t bytes, int64_t kept) {
    if (!kept) px_release(slot);
    int64_t capacity = px_round_up(bytes + kept / 2 + 1, PX_ALIGNMENT); /* what is appended to grows geometrically */
    char *data = allocate(capacity);
    if (!data) return NULL;
    if (kept) memcpy(data, slot->data, (size_t)kept);
    px_release(slot);
    slot->capacity = capacity;
    return slot->data = data;
}

void *px_provide(px_slot *slot, int64_t bytes, int64_t kept) { return px_reserve(slot, bytes, kept); }

px_context *px_context_new(const px_program *program) {
    px_context *context = calloc(1, sizeof(px_context) + (size_t)program->slot_count * sizeof(px_slot));
    if (!context) return NULL;
    context->threads = 1;
    context->slot_count = program->slot_count;
    return context;
}

void px_context_free(px_context *context) {
    if (!context) return;
    for (int32_t index = 0; index < context->slot_count; index++) {
        px_release(context->slots + index);
        free(context->slots[index].entries);
    }
    px_free(context->scratch.data);
    free(context);
}

px_status px_fault(px_context *context, int32_t site, int count, ...) {
    va_list values;
    va_start(values, count);
    for (int index = 0; index < count; index++) context->values[index] = va_arg(values, int64_t);
    va_end(values);
    context->site = site;
    return PX_FAULT;
}

int px_poll(px_context *context) { return context->poll && context->poll(context); }

int px_too_big(int rank, const int64_t *shape) {
    int64_t count = 1;
    int empty = 0;
    for (int axis = 0; axis < rank; axis++) {
        empty |= shape[axis] == 0;
        if (shape[axis] < 0 || __builtin_mul_overflow(count, px_max(shape[axis], 1), &count)) return 1;
    }
    return count > INT64_C(1) << (empty ? 59 : 40);
}

static int64_t item_bytes(const int64_t *shape, int rank, int size) {
    int64_t bytes = size;
    for (int axis = 0; axis < rank; axis++) bytes *= shape[axis];
    return bytes;
}

/* Move the items together into new memory with room to spare, leaving behind what was replaced or truncated. */
static int compact(px_slot *list, int rank, int size, int64_t extra) {
    int64_t live = extra;
    for (int64_t index = 0; index < list->length; index++)
        live += item_bytes(px_list_entry(list, rank, index) + 1, rank, size);
    int64_t capacity = px_max(live + (live - extra) + list->length + PX_ALIGNMENT, list->capacity);
    char *data = allocate(capacity);
    if (!data) return 0;
    list->used = 0;
    for (int64_t index = 0; index < list->length; index++) {
        int64_t *entry = list->entries + index * (rank + 1), bytes = item_bytes(entry + 1, rank, size);
        memcpy(data + list->used, list->data + entry[0], (size_t)bytes);
        entry[0] = list->used;
        list->used += bytes;
    }
    px_release(list);
    list->data = data;
    list->capacity = capacity;
    return 1;
}

void *px_list_put(px_slot *list, int rank, int size, int64_t index, const int64_t *shape) {
    int64_t bytes = item_bytes(shape, rank, size), words = (index + 1) * (rank + 1);
    if (words > list->entries_capacity) {
        int64_t *entries = realloc(list->entries, (size_t)words * 2 * sizeof(int64_t));
        if (!entries) return NULL;
        list->entries = entries;
        list->entries_capacity = words * 2;
    }
    int64_t *entry = list->entries + index * (rank + 1);
    if (index == list->length || bytes > item_bytes(entry + 1, rank, size)) {
        if (list->used + bytes >= list->capacity && !compact(list, rank, size, bytes)) return NULL;
        entry[0] = list->used;
        list->used += bytes;
        px_fence(list, entry[0], list->used);
    }
    for (int axis = 0; axis < rank; axis++) entry[axis + 1] = shape[axis];
    list->length = px_max(list->length, index + 1);
    return list->data + entry[0];
}

void px_list_truncate(px_slot *list, int64_t length) {
    list->length = length;
    if (!length) list->used = 0;
}

int px_list_copy(px_slot *to, const px_slot *from, int rank, int size) {
    px_list_truncate(to, 0);
    for (int64_t index = 0; index < from->length; index++) {
        const int64_t *entry = px_list_entry(from, rank, index);
        void *item = px_list_put(to, rank, size, index, entry + 1);
        if (!item) return 0;
        memcpy(item, from->data + entry[0], (size_t)item_bytes(entry + 1, rank, size));
    }
    return 1;
}
