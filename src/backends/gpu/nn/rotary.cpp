// rotate_half and rope, as maps that write both elements of a pair.
#include "ops/nn/geometry/rotary.h"

#include <vector>

#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/kernels.h"

namespace tops::gpu {
namespace {

void swap_halves(Call call, const tops_operand& out, const tops_operand& x, const char* negating) {
  const int last = x.rank - 1;
  const int64_t half = x.shape[last] / 2;
  const auto part = [&](const tops_operand& whole, int side) {
    return View(whole).slice(last, side * half, half);
  };
  map(call, {call.flag("negate") ? negating : "Pair<V>{x[1], x[0]}", x.dtype},
      std::array{part(out, 0).operand(), part(out, 1).operand()},
      std::array{part(x, 0).operand(), part(x, 1).operand()});
}

void rotate_half_forward(Call call) {
  swap_halves(call, *call.output(), *call.input(0), "Pair<V>{-x[1], x[0]}");
}
void rotate_half_backward(Call call) {
  swap_halves(call, *call.input_grad(0), *call.output_grad(), "Pair<V>{x[1], -x[0]}");
}

enum Slot { kRotated, kPositions, kCos, kSin };

using Tables = std::array<const tops_operand*, 2>;

const tops_operand* frequencies_on_device(Call call, int64_t pairs) {
  const tops_operand* table = call.temporary(TOPS_UINT64, {pairs});
  if (call.is_preparing()) pairs = 1;  // enough to compile the kernel
  std::vector<uint64_t> frequencies(pairs);
  rope_frequencies(call.attr("theta").real, pairs, frequencies);
  for (int64_t first = 0; first < pairs; first += WordArgs::kMaxWords) {
    WordArgs args = {std::min<int64_t>(WordArgs::kMaxWords, pairs - first), {}};
    std::copy_n(frequencies.begin() + first, args.count, args.words);
    launch(call, "WriteWords", {1}, args, {buffer_of(*View(*table).slice(0, first, args.count).operand())});
  }
  return table;
}

Tables tables_from_positions(Call call, int64_t pairs, tops_dtype dtype) {
  View positions = stored_positions(*call.input(kPositions));
  Dims shape = positions.shape;
  shape.push_back(pairs);
  positions.shape.push_back(1);
  positions.strides.push_back(0);
  const Tables tables = {call.temporary(dtype, shape), call.temporary(dtype, shape)};
  const tops_operand* frequencies = frequencies_on_device(call, pairs);
  const tops_operand* given = positions.operand();
  if (!is_float(given->dtype)) {
    map(call, {"cos_and_sin(x[0] * x[1])", TOPS_UINT64}, tables, std::array{given, frequencies});
    return tables;
  }
  // A float position is a whole number, whose angles wrap exactly, and a fraction.
  const tops_dtype lane = holding_float(given->dtype, dtype);
  const tops_operand* whole = call.temporary(TOPS_INT64, positions.shape);
  const tops_operand* rest = call.temporary(TOPS_INT64, shape);
  map(call, {"rint(x[0])", lane}, std::array{whole}, std::array{given});
  map(call, {"(x[0] - rint(x[0])) * x[1]", lane}, std::array{rest}, std::array{given, frequencies});
  map(call, {"cos_and_sin(x[0] * x[1] + x[2])", TOPS_UINT64}, tables, std::array{whole, frequencies, rest});
  map(call, {"select(isfinite(x[1]), x[0], not_a_number<V>())", lane}, std::array{tables[0]},
      std::array{tables[0], given});
  return tables;
}

// `sin` is the source text of the sine to rotate by.
void rotate_pairs(Call call, const tops_operand& out, const tops_operand& x, const char* sin) {
  const int last = x.rank - 1;
  const int64_t width = rope_width(call, x);
  const auto rest = [&](const tops_operand& whole) {
    return View(whole).slice(last, width, x.shape[last] - width);
  };
  copy(call, *rest(out).operand(), *rest(x).operand());
  if (width == 0) return;
  const tops_dtype lane = holding_float(x.dtype, out.dtype);
  const Tables tables = call.input(kPositions) != nullptr ? tables_from_positions(call, width / 2, lane)
                                                          : Tables{call.input(kCos), call.input(kSin)};
  auto [a, b] = rope_pairs(call, x);
  auto [first, second] = rope_pairs(call, out);
  const std::string operands = concat("(x[0], x[1], x[2], ", sin, ")");
  map(call, {concat("Pair<V>{Rotation::first", operands, ", Rotation::second", operands, "}"), lane},
      std::array{first.operand(), second.operand()},
      std::array{a.operand(), b.operand(), tables[0], tables[1]});
}

void table_gradient(Call call, Slot table, const char* formula) {
  const tops_operand* gradient = call.input_grad(table);
  if (gradient == nullptr) return;
  const tops_operand& x = *call.input(kRotated);
  auto [ga, gb] = rope_pairs(call, *call.output_grad());
  auto [a, b] = rope_pairs(call, x);
  const tops_dtype lane = holding_float(holding_float(x.dtype, call.output_grad()->dtype), gradient->dtype);
  map(call, {concat(formula, "(x[0], x[1], x[2], x[3])"), lane}, std::array{gradient},
      std::array{ga.operand(), gb.operand(), a.operand(), b.operand()});
}

void rope_forward(Call call) { rotate_pairs(call, *call.output(), *call.input(kRotated), "x[3]"); }

// x's gradient comes last, because it may overwrite the output's.
void rope_backward(Call call) {
  table_gradient(call, kCos, "Rotation::cos_gradient");
  table_gradient(call, kSin, "Rotation::sin_gradient");
  if (const tops_operand* gradient = call.input_grad(kRotated))
    rotate_pairs(call, *gradient, *call.output_grad(), "-x[3]");
}

constexpr std::array kKernels = {gpu_kernel<rotate_half_forward, rotate_half_backward>("rotate_half"),
                                 gpu_kernel<rope_forward, rope_backward>("rope")};

}  // namespace

void add_rotary(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
