// Conversion between element types, on contiguous elements.
#pragma once

#include "backends/cpu/loop.h"

namespace tops::cpu {

// Either type may be kExactType.
Loop cast_loop(tops_dtype to, tops_dtype from, bool saturate = false);

void convert(void* to, tops_dtype to_type, const void* from, tops_dtype from_type, int64_t count);

}  // namespace tops::cpu
