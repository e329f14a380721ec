#define PX_BITS 32
#include "reduce.inc"
