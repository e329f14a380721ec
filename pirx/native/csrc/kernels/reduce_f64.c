#define PX_BITS 64
#include "reduce.inc"
