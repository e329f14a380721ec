/* Generated code turns every dtype into unsigned keys of the same order, so one sort serves them all. */
#include "kernels.h"

/* A short run is sorted by counting, with vectors and no branch, how many of its keys come before each. */
enum { SHORT_RUN = PX_VECTOR_BYTES, RANKED = PX_VECTOR_BYTES / 8, RADIX_LENGTH = 512 };
typedef int64_t words __attribute__((vector_size(PX_VECTOR_BYTES)));

typedef struct {
    uint64_t key, index;
} item;

static void sort_short_run(const uint64_t *keys, int64_t first, int64_t count, item *to) {
    int64_t ordered[SHORT_RUN + RANKED]; /* signed, since not every processor compares unsigned vectors */
    words lanes = {0};
    for (int lane = 0; lane < RANKED; lane++) lanes[lane] = lane, ordered[count + lane] = 0;
    for (int64_t i = 0; i < count; i++) ordered[i] = (int64_t)(keys[first + i] ^ UINT64_C(1) << 63);
    for (int64_t start = 0; start < count; start += RANKED) {
        const int64_t end = px_min(start + RANKED, count);
        words own, ranks = (words){0} + start;
        __builtin_memcpy(&own, ordered + start, sizeof own);
        for (int64_t j = 0; j < start; j++) ranks += own < ordered[j]; /* true is -1 */
        for (int64_t j = start; j < end; j++) ranks -= (own > ordered[j]) | ((own == ordered[j]) & (lanes > j - start));
        for (int64_t j = end; j < count; j++) ranks -= own > ordered[j];
        for (int64_t i = start; i < end; i++) to[first + ranks[i - start]] = (item){keys[first + i], (uint64_t)(first + i)};
    }
}

static item *merge_sort(const uint64_t *keys, item *from, item *to, int64_t length) {
    for (int64_t first = 0; first < length; first += SHORT_RUN)
        sort_short_run(keys, first, px_min(SHORT_RUN, length - first), from);
    for (int64_t run = SHORT_RUN; run < length; run *= 2) {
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

static item *radix_sort(const uint64_t *keys, item *from, item *to, int64_t length) {
    for (int64_t i = 0; i < length; i++) from[i] = (item){keys[i], (uint64_t)i};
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

/* Keys that lie close together share one word with their positions, so `keys` itself is one of the two buffers. */
static void radix_sort_in_words(uint64_t *keys, uint64_t *to, int64_t length, uint64_t least, uint64_t spread, int bits) {
    uint64_t *from = keys;
    for (int64_t i = 0; i < length; i++) keys[i] = (keys[i] - least) << bits | (uint64_t)i;
    for (int shift = bits; spread; shift += 8, spread >>= 8) {
        int64_t starts[257] = {0};
        for (int64_t i = 0; i < length; i++) starts[(from[i] >> shift & 255) + 1]++;
        for (int digit = 1; digit < 256; digit++) starts[digit] += starts[digit - 1];
        for (int64_t i = 0; i < length; i++) to[starts[from[i] >> shift & 255]++] = from[i];
        uint64_t *held = from;
        from = to;
        to = held;
    }
    for (int64_t i = 0; i < length; i++) keys[i] = from[i] & ((UINT64_C(1) << bits) - 1);
}

int px_argsort(px_context *context, uint64_t *keys, int64_t rows, int64_t length) {
    for (; rows > 0 && length; rows--, keys += length) {
        const int bits = 64 - __builtin_clzll((uint64_t)length);
        uint64_t least = keys[0], most = keys[0];
        for (int64_t i = 1; length >= RADIX_LENGTH && i < length; i++) {
            least = keys[i] < least ? keys[i] : least;
            most = keys[i] > most ? keys[i] : most;
        }
        const int fits_words = length >= RADIX_LENGTH && !((most - least) >> (64 - bits));
        item *items = px_reserve(&context->scratch, length * (int64_t)(fits_words ? sizeof *keys : 2 * sizeof(item)), 0);
        if (!items) return 0;
        if (fits_words) {
            radix_sort_in_words(keys, (uint64_t *)items, length, least, most - least, bits);
            continue;
        }
        const item *sorted = (length < RADIX_LENGTH ? merge_sort : radix_sort)(keys, items, items + length, length);
        for (int64_t i = 0; i < length; i++) keys[i] = sorted[i].index;
    }
    return 1;
}
