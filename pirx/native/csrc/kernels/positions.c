/* Arrays of positions: finding those at which a mask holds, and checking those that a program is given. */
#include "kernels.h"

#if defined(__AVX512F__)
#include <immintrin.h>
#endif

enum { CHECKED_BLOCK = 1024 };

int64_t px_nonzero(const uint8_t *mask, int64_t length, int64_t *positions) {
    int64_t count = 0, index = 0;
#if defined(__AVX512F__)
    for (; index + 64 <= length; index += 64) {
        const __m512i bytes = _mm512_loadu_si512(mask + index);
        uint64_t bits = _mm512_test_epi8_mask(bytes, bytes);
        if (!(bits & (bits - 1))) { /* one at most */
            positions[count] = index + (int64_t)_tzcnt_u64(bits);
            count += bits != 0;
            continue;
        }
        __m512i next = _mm512_set1_epi64(index) + _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7);
        for (int part = 0; part < 8; part++, bits >>= 8, next += 8) {
            _mm512_storeu_si512(positions + count, _mm512_maskz_compress_epi64((__mmask8)bits, next));
            count += __builtin_popcount(bits & 255);
        }
    }
#else
    for (; index + 16 <= length; index += 16) {
        uint64_t words[2];
        __builtin_memcpy(words, mask + index, sizeof words);
        for (int64_t at = index; (words[0] | words[1]) && at < index + 16; at++) {
            positions[count] = at;
            count += mask[at] != 0;
        }
    }
#endif
    for (; index < length; index++) {
        positions[count] = index;
        count += mask[index] != 0;
    }
    return count;
}

int64_t px_first_outside(const int64_t *indices, int64_t count, int64_t size) {
    for (int64_t first = 0; first < count; first += CHECKED_BLOCK) {
        const int64_t last = px_min(first + CHECKED_BLOCK, count);
        int64_t signs = 0; /* `i ^ i >> 63` is below `size` just if `i` is from `-size` to `size - 1` */
        _Pragma("omp simd reduction(|:signs)") for (int64_t at = first; at < last; at++)
            signs |= size - 1 - (indices[at] ^ indices[at] >> 63);
        for (int64_t at = first; signs < 0 && at < last; at++)
            if (indices[at] >= size || indices[at] < -size) return at;
    }
    return -1;
}
