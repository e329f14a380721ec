/* The two bit generators. A state is laid out as pirx/ops/generators.py describes. */
#ifndef PX_ENGINES_H
#define PX_ENGINES_H

#include "runtime.h"

enum { HAS_SPARE_NORMAL, SPARE_NORMAL, ENGINE };
enum { PCG_HIGH = ENGINE, PCG_LOW, STEP_HIGH, STEP_LOW, HAS_SPARE_HALF, SPARE_HALF };
enum { POSITION = ENGINE, KEY, KEY_WORDS = 624, KEY_LAG = 397 };

typedef struct {
    uint64_t *state;
    int is_twister;
} engine;

/* O'Neill's PCG XSL RR 128/64. */
PX_INLINE uint64_t permuted_word(uint64_t *state) {
    typedef unsigned __int128 wide;
    const wide factor = (wide)0x2360ed051fc65da4u << 64 | 0x4385df649fccf645u;
    const wide next =
        ((wide)state[PCG_HIGH] << 64 | state[PCG_LOW]) * factor + ((wide)state[STEP_HIGH] << 64 | state[STEP_LOW]);
    const uint64_t high = state[PCG_HIGH] = (uint64_t)(next >> 64), low = state[PCG_LOW] = (uint64_t)next;
    const unsigned turn = (unsigned)(high >> 58);
    return (high ^ low) >> turn | (high ^ low) << (-turn & 63);
}

/* Matsumoto and Nishimura's MT19937. */
PX_OUTLINE void twist(uint64_t *key) {
    for (int at = 0; at < KEY_WORDS; at++) {
        const uint64_t pair = (key[at] & 0x80000000u) | (key[at + 1 < KEY_WORDS ? at + 1 : 0] & 0x7fffffffu);
        const int far = at + KEY_LAG < KEY_WORDS ? at + KEY_LAG : at + KEY_LAG - KEY_WORDS;
        key[at] = (uint32_t)(key[far] ^ pair >> 1 ^ (-(pair & 1) & 0x9908b0dfu));
    }
}

PX_INLINE uint32_t twisted_half(uint64_t *state) {
    if (PX_UNLIKELY(state[POSITION] >= KEY_WORDS)) twist(state + KEY), state[POSITION] = 0;
    uint32_t bits = (uint32_t)state[KEY + state[POSITION]++];
    bits ^= bits >> 11;
    bits ^= bits << 7 & 0x9d2c5680u;
    bits ^= bits << 15 & 0xefc60000u;
    return bits ^ bits >> 18;
}

PX_INLINE uint32_t next_half(engine e) {
    if (e.is_twister) return twisted_half(e.state);
    e.state[HAS_SPARE_HALF] = !e.state[HAS_SPARE_HALF];
    if (!e.state[HAS_SPARE_HALF]) return (uint32_t)e.state[SPARE_HALF];
    const uint64_t word = permuted_word(e.state);
    e.state[SPARE_HALF] = word >> 32;
    return (uint32_t)word;
}

PX_INLINE uint64_t next_word(engine e) {
    if (!e.is_twister) return permuted_word(e.state);
    const uint64_t high = twisted_half(e.state);
    return high << 32 | twisted_half(e.state);
}

/* From 0 up to, but not including, 1. */
PX_INLINE double next_fraction(engine e) {
    if (!e.is_twister) return (double)(int64_t)(permuted_word(e.state) >> 11) * 0x1p-53;
    const int64_t high = twisted_half(e.state) >> 5;
    return (double)(high << 26 | twisted_half(e.state) >> 6) * 0x1p-53;
}

#endif
