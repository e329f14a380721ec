/* Generated code turns every dtype into unsigned keys of the same order, so one sort serves them all. */
#include "kernels.h"

enum { INSERTION_RUN = 16, RADIX_LENGTH = 512 };

typedef struct {
    uint64_t key, index;
} item;

static item *merge_sort(item *from, item *to, int64_t length) {
    for (int64_t i = 1; i < length; i++) {
        item next = from[i];
        int64_t j = i;
        for (; j % INSERTION_RUN && from[j - 1].key > next.key; j--) from[j] = from[j - 1];
        from[j] = next;
    }
    for (int64_t run = INSERTION_RUN; run < length; run *= 2) {
        for (int64_t start = 0; start < length; start += 2 * run) {
            int64_t middle = px_min(start + run, length), end = px_min(start + 2 * run, length);
            int64_t left = start, right = middle, out = start;
            while (left < middle && right < end) {
                int takes_right = from[right].key < from[left].key;
                to[out++] = from[takes_right ? right : left];
                right += takes_right;
                left += !takes_right;
            }
            while (left < middle) to[out++] = from[left++];
            while (right < end) to[out++] = from[right++];
        }
        item *held = from;
        from = to;
        to = held;
    }
    return from;
}

static item *radix_sort(item *from, item *to, int64_t length) {
    uint64_t differing = 0;
    for (int64_t i = 1; i < length; i++) differing |= from[i].key ^ from[0].key;
    for (int shift = 0; shift < 64; shift += 8) {
        if (!(differing >> shift & 255)) continue;
        int64_t starts[257] = {0};
        for (int64_t i = 0; i < length; i++) starts[(from[i].key >> shift & 255) + 1]++;
        for (int digit = 1; digit < 256; digit++) starts[digit] += starts[digit - 1];
        for (int64_t i = 0; i < length; i++) to[starts[from[i].key >> shift & 255]++] = from[i];
        item *held = from;
        from = to;
        to = held;
    }
    return from;
}

int px_argsort(px_context *context, uint64_t *keys, int64_t rows, int64_t length) {
    if (!rows) return 1;
    item *items = px_reserve(&context->scratch, 2 * length * (int64_t)sizeof(item), 0);
    if (!items) return 0;
    for (; rows > 0 && length; rows--, keys += length) {
        for (int64_t i = 0; i < length; i++) items[i] = (item){keys[i], (uint64_t)i};
        const item *sorted = (length < RADIX_LENGTH ? merge_sort : radix_sort)(items, items + length, length);
        for (int64_t i = 0; i < length; i++) keys[i] = sorted[i].index;
    }
    return 1;
}
