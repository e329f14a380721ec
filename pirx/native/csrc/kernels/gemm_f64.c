#define PX_BITS 64
#include "gemm.inc"
