// The forward and backward kernels that all elementwise ops share, and the loops of the cheap families
// (TOPS_LIGHT_FAMILIES).
#include "backends/cpu/elementwise/elementwise.h"

#include "backends/cpu/elementwise/bound_loop.h"
#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/convert.h"
#include "base/checked.h"

namespace tops::cpu {
namespace {

void run(Call call, const ElementwiseLoops& op, int slot) {
  const FormulaCall formula(call, op.spec, slot);
  const BoundLoop bound =
      formula.has_positive_weights ? select_weighted_loop(formula, slot) : select_loop(op, formula, slot);
  run_elementwise(call, bound.loop, bound.inputs(), formula.output, bound.attrs.data());
  if (slot == kForward) formula.finish(call);
}

const ElementwiseLoops& op_of(Call call) { return *static_cast<const ElementwiseLoops*>(call->data); }

// Takes a float32 scalar out of the operands, if the others and the result are of one 16-bit type.
void bind_scalar(BoundLoop& bound, const ScalarLoops& loops, tops_dtype result) {
  if (!is_half(result)) return;
  const std::span inputs = bound.inputs();
  const auto differs = [result](const tops_operand* x) { return x->dtype != result; };
  const auto position = static_cast<size_t>(std::ranges::find_if(inputs, differs) - inputs.begin());
  if (std::ranges::count_if(inputs, differs) != 1 || position >= loops.size()) return;
  const tops_operand& scalar = *inputs[position];
  const LoopFn found = loops[position][result == TOPS_BFLOAT16 ? 1 : 0];
  if (found == nullptr || !is_scalar(scalar) || scalar.dtype != TOPS_FLOAT32) return;
  bound.attrs[0] = number_in<double>(scalar);
  std::shift_left(bound.operands.begin() + position, bound.operands.end(), 1);
  bound.loop = {found, bound.loop.input_count - 1, result, result, true};
}

}  // namespace

const ElementwiseSpec& spec_of(const ElementwiseLoops& op) { return op.spec; }

BoundLoop select_loop(const ElementwiseLoops& op, const FormulaCall& formula, int slot) {
  const LoopsByType& loops = slot == kForward ? op.forward : op.backward[slot];
  const tops_dtype type = loops[formula.type] != nullptr ? formula.type : TOPS_FLOAT32;
  BoundLoop bound = {{loops[type], static_cast<int>(formula.inputs().size()), type,
                      op.spec.gives_bool() ? TOPS_BOOL : type, op.is_costly || is_half(type)},
                     {},
                     formula.attrs};
  std::ranges::copy(formula.inputs(), bound.operands.begin());
  if (slot + 1 < std::ssize(op.with_scalar))
    bind_scalar(bound, op.with_scalar[slot + 1], formula.output.dtype);
  return bound;
}

const machine::FormulaSteps& select_steps(const ElementwiseLoops& op, int slot) { return op.steps[slot + 1]; }

void elementwise_forward(Call call) {
  if (!run_for_bools(call, op_of(call).spec)) run(call, op_of(call), kForward);
}

void elementwise_backward(Call call) {
  for (int slot = 0; slot < call->input_count; ++slot) {
    if (call.input_grad(slot) != nullptr) run(call, op_of(call), slot);
  }
}

const char* copy_twice(Call call) {
  const tops_operand& from = *call.output_grad();
  const int64_t count = contiguous_count(from);
  const int64_t bytes = bytes_of(count, dtype_size(from.dtype));
  const auto is_like = [&](const tops_operand* to) {
    return to != nullptr && to->dtype == from.dtype && contiguous_count(*to) == count;
  };
  if (count < 0 || 3 * bytes >= kUncachedBytes ||
      !std::all_of(call->input_grads, call->input_grads + 2, is_like))
    return "they are not two plain copies";
  static constexpr int64_t kPiece = 8 << 10;
  const std::array data = {address_of(from), address_of(*call.input_grad(0)),
                           address_of(*call.input_grad(1))};
  parallel_ranges(call, ceil_div(bytes, kPiece), 3 * bytes, [data, bytes](int64_t begin, int64_t end, int) {
    for (int64_t at = begin * kPiece; at < end * kPiece; at += kPiece) {
      for (std::byte* to : {data[1], data[2]})
        std::memcpy(to + at, data[0] + at, std::min(kPiece, bytes - at));
    }
  });
  return nullptr;
}

void add_elementwise(KernelList& kernels) {
#define TOPS_KERNEL(Formula, ...) elementwise_kernel<formula::Formula, true>(),
  static constexpr std::array kKernels = {TOPS_LIGHT_FAMILIES(TOPS_ENTRIES, TOPS_KERNEL)};
#undef TOPS_KERNEL
  kernels.add(kKernels);
}

}  // namespace tops::cpu
