#include "flash.cuh"

FLASH_KERNELS(bfloat16, DType::BFloat16)
