#include "backends/gpu/conv/non_finite.h"

#include <algorithm>

namespace tops::gpu {
namespace {

// The exponents' bits in eight bytes of elements.
uint64_t exponent_bits(tops_dtype dtype) {
  uint64_t bits = traits(dtype).infinity;
  for (int width = 8 * dtype_size(dtype); width < 64; width *= 2) bits |= bits << width;
  return bits;
}

}  // namespace

bool is_dense(const tops_operand& x) {
  int64_t span = 1;
  for (int axis = 0; axis < x.rank; ++axis) {
    if (x.shape[axis] > 1 && x.strides[axis] <= 0) return false;
    span += (x.shape[axis] - 1) * x.strides[axis];
  }
  return span == element_count(shape_of(x));  // a result's elements never overlap
}

NonFiniteFlags find_non_finite(Call call, std::initializer_list<const tops_operand*> tensors) {
  NonFiniteArgs args = {};
  BufferList buffers;
  for (const tops_operand* x : tensors) {
    if (x == nullptr) continue;
    buffers[args.count] = buffer_of(*x);
    args.bytes[args.count] = element_count(shape_of(*x)) * dtype_size(x->dtype);
    args.exponents[args.count++] = exponent_bits(x->dtype);
  }
  constexpr int64_t kBlockBytes = int64_t{16} * NonFiniteArgs::kPacksInFlight * kBlockThreads;
  args.blocks = std::min<int64_t>(std::ranges::max(args.bytes) / kBlockBytes + 1, kSearchBlocks);
  buffers.back() = scratch(call, args.blocks, sizeof(uint32_t));
  launch(call, "FindNonFinite", {args.blocks}, args, buffers);
  return {buffers.back(), args.blocks};
}

}  // namespace tops::gpu
