#include "tensor_product.cuh"

TENSOR_PRODUCTS(float16, u16, DType::Float16, 2)
