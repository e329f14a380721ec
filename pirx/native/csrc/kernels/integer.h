/* Products of bytes, summed in 32-bit lanes. A lane of weights holds a quad: four neighbours along the depth.
 *
 * `add_quads` is one instruction, on processors that have it. Others take a quad as two pairs: `spread` prepares a pair
 * of inputs, `half` picks the same pair of each lane of weights, and `add_pairs` multiplies them in 16 bits or more, so
 * nothing saturates. The instructions are spelt in assembly, so that the same library runs with and without them.
 * Define PX_NO_QUADS to do without them everywhere. */
#ifndef PX_INTEGER_H
#define PX_INTEGER_H

#define PX_BITS 32
#include "vector.h"

typedef uint32_t words __attribute__((vector_size(PX_VECTOR_BYTES))); /* unsigned, since sums may wrap around */
typedef int32_t signed_words __attribute__((vector_size(PX_VECTOR_BYTES)));
typedef int16_t shorts __attribute__((vector_size(PX_VECTOR_BYTES)));
typedef uint16_t unsigned_shorts __attribute__((vector_size(PX_VECTOR_BYTES)));

#if defined(__aarch64__)

enum { INPUTS_ARE_SIGNED = 1 };
PX_INLINE uint32_t spread(uint32_t quad, int pair) { return (quad >> 16 * pair & 0xffff) * 0x10001; }
PX_INLINE words half(words b, int pair) { return (words)(pair ? vuzp2q_s16((int16x8_t)b, (int16x8_t)b) : vuzp1q_s16((int16x8_t)b, (int16x8_t)b)); }
PX_INLINE words add_pairs(words sums, words a, words b) {
    return (words)vpadalq_s16((int32x4_t)sums, vmull_s8(vget_low_s8((int8x16_t)a), vget_low_s8((int8x16_t)b)));
}

#else

enum { INPUTS_ARE_SIGNED = 0 };
PX_INLINE uint32_t spread(uint32_t quad, int pair) { return quad >> 8 * pair & 0x00ff00ff; }
PX_INLINE words half(words b, int pair) { return (words)((pair ? (shorts)b : (shorts)((unsigned_shorts)b << 8)) >> 8); }
PX_INLINE words add_pairs(words sums, words a, words b) {
#if defined(__AVX512F__)
    sums += (words)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(__AVX2__) && defined(__FMA__)
    sums += (words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    sums += (words)__builtin_ia32_pmaddwd128((shorts)a, (shorts)b);
#elif defined(__wasm_simd128__)
    sums += (words)__builtin_wasm_dot_s_i32x4_i16x8((shorts)a, (shorts)b);
#else
    sums += (a & 0xffff) * (words)((signed_words)(b << 16) >> 16) + (a >> 16) * (words)((signed_words)b >> 16);
#endif
#if defined(__x86_64__) /* or the compiler adds the two pairs to each other first, and runs out of registers */
    __asm__("" : "+v"(sums));
#endif
    return sums;
}

#endif

#if defined(__AVX2__) && defined(__FMA__) && !defined(PX_NO_QUADS)

#include <cpuid.h>
#define MAY_HAVE_QUADS 1
static int has_quads(void) {
    unsigned a, b, c, d;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX512VL) || !(c & bit_AVX512VNNI)) return 0;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return (a & 0xe6) == 0xe6; /* the system saves AVX-512's registers */
}
PX_INLINE words add_quads(words sums, words a, words b) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}

#elif defined(__aarch64__) && (defined(__linux__) || defined(__ARM_FEATURE_DOTPROD)) && !defined(PX_NO_QUADS)

#define MAY_HAVE_QUADS 1
#ifdef __ARM_FEATURE_DOTPROD
static int has_quads(void) { return 1; }
#define ALLOW_SDOT
#else
#include <sys/auxv.h>
static int has_quads(void) { return getauxval(AT_HWCAP) >> 20 & 1; } /* HWCAP_ASIMDDP */
#define ALLOW_SDOT ".arch armv8.2-a+dotprod\n"
#endif
PX_INLINE words add_quads(words sums, words a, words b) {
    __asm__(ALLOW_SDOT "sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
    return sums;
}

#else

#define MAY_HAVE_QUADS 0
static int has_quads(void) { return 0; }
#define add_quads add_pairs /* never reached */

#endif

#endif
