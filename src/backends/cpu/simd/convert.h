// Conversion between element types, on contiguous elements.
#pragma once

#include "backends/cpu/simd/elements.h"
#include "backends/cpu/simd/loop.h"
#include "base/call.h"

namespace tops::cpu {

// The loop of a cast. Either type may be kExactType.
Loop cast_loop(tops_dtype to, tops_dtype from, bool saturate = false);

void convert(void* to, tops_dtype to_type, const void* from, tops_dtype from_type, int64_t count);

// Fills a block with one element, converted.
void fill_block(std::byte* block, tops_dtype type, const std::byte* element, tops_dtype its_type);

// The first element of an operand, converted to T.
template <class T> T number_in(const tops_operand& x) {
  T value = 0;
  convert(&value, kDtypeOf<T>, address_of(x), x.dtype, 1);
  return value;
}

}  // namespace tops::cpu
