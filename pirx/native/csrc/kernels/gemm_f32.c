#define PX_BITS 32
#include "gemm.inc"
