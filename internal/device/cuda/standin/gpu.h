// All that a kernel sees of the stand-in. It takes the place of kernels/hardware.cuh.

#pragma once
#define STAND_IN

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

using i64 = long long;
using u64 = unsigned long long;
using u32 = unsigned;
using u16 = unsigned short;

#include "../kernels/arguments.cuh"
#include "intrinsics.h"
#include "memory.h"
#include "threads.h"
#include "warps.h"
