#include "flash.cuh"

FLASH_KERNELS(float16, DType::Float16)
