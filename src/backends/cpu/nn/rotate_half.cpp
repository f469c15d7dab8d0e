// rotate_half: swaps the halves of each row, and may negate one of them.
#include "backends/cpu/kernels.h"
#include "backends/cpu/nn/row_driver.h"
#include "backends/cpu/simd/elements.h"

namespace tops::cpu {
namespace {

// Negation on the bits, as (x ^ flip) + carry: one loop serves every type of a size, negated or not.
struct Negation {
  uint64_t flip = 0;
  uint64_t carry = 0;
};

Negation negation_of(tops_dtype dtype) {
  if (is_float(dtype)) return {uint64_t{1} << (8 * dtype_size(dtype) - 1), 0};
  return {~uint64_t{0}, 1};
}

template <class T> void swap_halves(const RowBatch& rows, int64_t half, std::array<Negation, 2> negations) {
  using V = Vec<T>;
  const int64_t body = half - half % V::kLanes;
  for (int64_t row = 0; row < rows.count; ++row) {
    for (int64_t side = 0; side < 2; ++side) {
      T* to = rows.row<T>(0, row) + side * half;
      const T* from = rows.row<const T>(1, row) + (1 - side) * half;
      const auto negated = [flip = V(negations[side].flip), carry = V(negations[side].carry)](V x) {
        return (x ^ flip) + carry;
      };
      for (int64_t i = 0; i < body; i += V::kLanes) store(to + i, negated(load(from + i)));
      if (body != half) store_first(to + body, negated(load_first<V>(from + body, half - body)), half - body);
    }
  }
}

void rotate(Call call, const tops_operand& out, const tops_operand& x, int negated_half) {
  if (x.dtype != out.dtype || x.dtype == TOPS_BOOL || !has_contiguous_rows(x) || !has_contiguous_rows(out)) {
    fail(TOPS_ERROR_UNSUPPORTED, "it takes contiguous rows of one number type");
  }
  std::array<Negation, 2> negations;
  if (call.flag("negate")) negations[negated_half] = negation_of(x.dtype);
  constexpr std::array kBySize = {swap_halves<uint8_t>, swap_halves<uint16_t>, swap_halves<uint32_t>,
                                  swap_halves<uint64_t>};
  const auto swap = kBySize[std::countr_zero(static_cast<unsigned>(dtype_size(x.dtype)))];
  const int64_t half = x.shape[x.rank - 1] / 2;
  for_each_row(call, std::array{&out, &x}, [&](const RowBatch& rows) { swap(rows, half, negations); });
}

void forward(Call call) { rotate(call, *call.output(), *call.input(0), 0); }
void backward(Call call) { rotate(call, *call.input_grad(0), *call.output_grad(), 1); }

}  // namespace

void add_rotate_half(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<forward, backward>("rotate_half")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
