/* Independent fused multiply-adds on full vectors, as many as the processor can overlap. */
#define PX_BITS 32
#include "vector.h"

enum { CHAINS = 12 };

/* Gives the number of floating-point operations done. `sink` keeps the compiler from dropping them. */
PX_EXPORT int64_t spin(int64_t turns, float *sink) {
    vector sums[CHAINS], factor = splat(*sink), total = splat(0);
    UNROLLED for (int i = 0; i < CHAINS; i++) sums[i] = splat((float)i);
    for (int64_t turn = 0; turn < turns; turn++)
        UNROLLED for (int i = 0; i < CHAINS; i++) sums[i] = multiply_add(factor, factor, sums[i]);
    UNROLLED for (int i = 0; i < CHAINS; i++) total += sums[i];
    *sink = sum_lanes(total);
    return turns * CHAINS * LANES * 2;
}
