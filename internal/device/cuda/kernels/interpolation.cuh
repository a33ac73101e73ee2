// What resampling shares in two dimensions and in three.

#pragma once
#include "common.cuh"

template <class T> INLINE T mix(T p, T q, T share) { return p + (q - p) * share; }
