#include "tensor_product.cuh"

TENSOR_PRODUCTS(bfloat16, u16, DType::BFloat16, 2)
