/* The draws that generated code inlines, since a call would cost as much as they do. */
#ifndef PX_DRAWS_H
#define PX_DRAWS_H

#include <math.h>

#include "engines.h"
#include "ziggurats.h"

static const double NORMAL_TAIL = 3.6541528853610088, EXPONENTIAL_TAIL = 7.69711747013105;

PX_INLINE int is_under(engine e, const layer *own, double density) {
    return (own[-1].height - own->height) * next_fraction(e) + own->height < density;
}

PX_INLINE double normal(engine e) {
    for (;;) {
        const uint64_t bits = next_word(e), units = bits >> 9 & ((UINT64_C(1) << 52) - 1);
        const layer *own = NORMAL + (bits & 255);
        const double x = (double)(int64_t)units * own->unit * (1.0 - (double)(bits >> 7 & 2));
        if (!PX_UNLIKELY(units >= own->inside)) return x;
        while (own == NORMAL) {
            const double past = -0.27366123732975828 * log1p(-next_fraction(e)), level = -log1p(-next_fraction(e));
            if (level + level > past * past) return units >> 8 & 1 ? -(NORMAL_TAIL + past) : NORMAL_TAIL + past;
        }
        if (is_under(e, own, exp(-0.5 * x * x))) return x;
    }
}

PX_INLINE double exponential(engine e) {
    for (;;) {
        const uint64_t bits = next_word(e), units = bits >> 11;
        const layer *own = EXPONENTIAL + (bits >> 3 & 255);
        const double x = (double)(int64_t)units * own->unit;
        if (!PX_UNLIKELY(units >= own->inside)) return x;
        if (own == EXPONENTIAL) return EXPONENTIAL_TAIL - log1p(-next_fraction(e));
        if (is_under(e, own, exp(-x))) return x;
    }
}

#endif
