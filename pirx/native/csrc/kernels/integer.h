/* Products of bytes, summed in 32-bit lanes. A lane holds a quad: four neighbours along the depth.
 *
 * Some processors multiply quads in one instruction. Others take a quad as two pairs: `input_half` and `weight_half`
 * pick the same pair of each lane, `spread` is the first for a single quad, and `add_pairs` multiplies them in 16 bits
 * or more, so nothing saturates. The instructions are spelt in assembly, so that the same library runs with and without
 * them. Define PX_NO_QUADS to do without them everywhere, or PX_NO_AVX512_VNNI to run as on a processor that lacks it. */
#ifndef PX_INTEGER_H
#define PX_INTEGER_H

#define PX_BITS 32
#include "vector.h"

typedef uint32_t words __attribute__((vector_size(PX_VECTOR_BYTES))); /* unsigned, since sums may wrap around */
typedef int32_t signed_words __attribute__((vector_size(PX_VECTOR_BYTES)));
typedef int16_t shorts __attribute__((vector_size(PX_VECTOR_BYTES)));
typedef uint16_t unsigned_shorts __attribute__((vector_size(PX_VECTOR_BYTES)));

/* The ways to multiply. AVX-VNNI has the instruction of AVX-512 VNNI, but encodes it with a VEX prefix. */
enum { BY_PAIRS, BY_QUADS, BY_VEX_QUADS };

PX_INLINE words load_words(const void *from) { return (words)load(from); }

#if defined(__aarch64__)

enum { INPUTS_ARE_SIGNED = 1 };
PX_INLINE uint32_t spread(uint32_t quad, int pair) { return (quad >> 16 * pair & 0xffff) * 0x10001; }
PX_INLINE words weight_half(words b, int pair) {
    return (words)(pair ? vuzp2q_s16((int16x8_t)b, (int16x8_t)b) : vuzp1q_s16((int16x8_t)b, (int16x8_t)b));
}
PX_INLINE words input_half(words a, int pair) { return weight_half(a, pair); }
PX_INLINE words add_pairs(words sums, words a, words b) {
    return (words)vpadalq_s16((int32x4_t)sums, vmull_s8(vget_low_s8((int8x16_t)a), vget_low_s8((int8x16_t)b)));
}

#else

enum { INPUTS_ARE_SIGNED = 0 };
PX_INLINE uint32_t spread(uint32_t quad, int pair) { return quad >> 8 * pair & 0x00ff00ff; }
PX_INLINE words weight_half(words b, int pair) {
    return (words)((pair ? (shorts)b : (shorts)((unsigned_shorts)b << 8)) >> 8);
}
PX_INLINE words input_half(words a, int pair) { return pair ? (words)((unsigned_shorts)a >> 8) : a & 0x00ff00ff; }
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

/* EACH_METHOD(X) is X(name, method) for each that this target may have, in their order. */
#if defined(__AVX2__) && defined(__FMA__) && !defined(PX_NO_QUADS)

#include <cpuid.h>
#if !defined(__AVX512F__) && (__GNUC__ >= 11 || __clang_major__ >= 13) /* older assemblers lack it */
#define MAY_HAVE_VEX_QUADS 1
#define EACH_METHOD(X) X(pairs, BY_PAIRS) X(quads, BY_QUADS) X(vex_quads, BY_VEX_QUADS)
#else
#define MAY_HAVE_VEX_QUADS 0
#define EACH_METHOD(X) X(pairs, BY_PAIRS) X(quads, BY_QUADS)
#endif
PX_INLINE int find_method(void) {
    enum { AVX_VNNI = 1 << 4, AVX512_STATE = 0xe6 };
    unsigned last_subleaf, a, b, c, d;
    if (!__get_cpuid_count(7, 0, &last_subleaf, &b, &c, &d)) return BY_PAIRS;
#ifndef PX_NO_AVX512_VNNI
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if (b & bit_AVX512VL && c & bit_AVX512VNNI && (a & AVX512_STATE) == AVX512_STATE) return BY_QUADS;
#endif
    const int has_vex = last_subleaf >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & AVX_VNNI;
    return MAY_HAVE_VEX_QUADS && has_vex ? BY_VEX_QUADS : BY_PAIRS;
}
PX_INLINE words add_quads(words sums, words a, words b, const int method) {
#if MAY_HAVE_VEX_QUADS
    if (method == BY_VEX_QUADS) __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#endif
    if (method == BY_QUADS) __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}

#elif defined(__aarch64__) && (defined(__linux__) || defined(__ARM_FEATURE_DOTPROD)) && !defined(PX_NO_QUADS)

#define EACH_METHOD(X) X(pairs, BY_PAIRS) X(quads, BY_QUADS)
#ifdef __ARM_FEATURE_DOTPROD
PX_INLINE int find_method(void) { return BY_QUADS; }
#define ALLOW_SDOT
#else
#include <sys/auxv.h>
PX_INLINE int find_method(void) { return getauxval(AT_HWCAP) >> 20 & 1 ? BY_QUADS : BY_PAIRS; } /* HWCAP_ASIMDDP */
#define ALLOW_SDOT ".arch armv8.2-a+dotprod\n"
#endif
PX_INLINE words add_quads(words sums, words a, words b, const int method) {
    (void)method;
    __asm__(ALLOW_SDOT "sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
    return sums;
}

#else

#define EACH_METHOD(X) X(pairs, BY_PAIRS)
PX_INLINE int find_method(void) { return BY_PAIRS; }
#define add_quads(sums, a, b, method) add_pairs(sums, a, b) /* never reached */

#endif

/* `a` and `b` are quads, or by pairs their halves. */
PX_INLINE words add_products(words sums, words a, words b, const int method) {
    return method == BY_PAIRS ? add_pairs(sums, a, b) : add_quads(sums, a, b, method);
}

/* What both integer kernels work out before they start. They leave sums in rows of a panel's width, some at a time. */
typedef struct {
    const px_codes *codes;
    const px_epilogue *epilogue;
    void *c;
    int64_t columns;
    int method, has_b_zeros;
    uint32_t flip, zero; /* what turns a quad of inputs into what the instructions take, and their zero point as such */
    float low, high;     /* of the epilogue */
    float per_step, lowest_steps, highest_steps;
} px_sums;

px_sums px_plan_sums(const px_codes *codes, const px_epilogue *epilogue, void *c, int64_t columns);

/* What the sums of a vector of columns start from. */
PX_INLINE words first_sums(const px_sums *plan, int64_t column) {
    const px_codes *codes = plan->codes;
    const words start = load_words(codes->column_sums + column) * -plan->zero;
    return codes->bias ? start + load_words(codes->bias + column) : start;
}

/* Makes the result of `sums`, which it may write over. They belong at `row` and at the panel that starts at `column`. */
void px_finish_sums(const px_sums *plan, words (*sums)[PX_PANEL_VECTORS], int64_t row, int64_t rows, int64_t column);

#endif
