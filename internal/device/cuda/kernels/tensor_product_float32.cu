#include "tensor_product.cuh"

TENSOR_PRODUCTS(float32, float, DType::Float32, 1)
