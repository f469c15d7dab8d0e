// Products of many complex numbers that overflow or underflow only if their result does.
#pragma once

#include "base/call.h"

namespace tops::cpu {

// Of `count` contiguous numbers, one after another. T is the type of a part.
template <class T> void multiply_in_range(T* to, const T* from, int64_t count);

// The kernels of prod and cumulative_prod, for either pass and any strides.
const char* complex_prod(Call call);
const char* complex_cumulative_prod(Call call);

}  // namespace tops::cpu
