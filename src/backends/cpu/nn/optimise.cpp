// The optimisers' driver: one pass over a parameter, its gradient and its states.
#include <optional>

#include "backends/common/step_call.h"
#include "backends/cpu/gemm/rows.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/nn/contiguous_row.h"
#include "backends/cpu/parallel/tasks.h"
// This needs the primitives.
#include "formula/optimise.h"

namespace tops::cpu {
namespace {

constexpr int64_t kTile = 512;

template <class T> struct Tile {
  int64_t count;
  std::array<const T*, 5> inputs;
  std::array<T*, 4> outputs;
};

// An operand as one row, in the order of the parameter's memory.
template <class T> class FlatOperand {
 public:
  FlatOperand(const tops_operand& x, const Dims& shape, const Dims& order)
      : rows_(*ordered(broadcast_view(x, shape), order).operand(), all_axes(shape.rank())) {}

  T* address(Range range, T* buffer) const {
    return rows_.is_plain(kDtypeOf<T>) ? reinterpret_cast<T*>(rows_.row(0)) + range.first : buffer;
  }

  const T* read(Range range, T* buffer) const {
    if (address(range, buffer) == buffer) rows_.read({0, 1}, range, kDtypeOf<T>, buffer, kTile);
    return address(range, buffer);
  }

  void write(Range range, T* buffer) const {
    if (address(range, buffer) == buffer) rows_.write({0, 1}, range, kDtypeOf<T>, buffer, kTile);
  }

 private:
  static View ordered(View view, const Dims& order) {
    const View given = view;
    for (int axis = 0; axis < order.rank(); ++axis) {
      view.shape[axis] = given.shape[order[axis]];
      view.strides[axis] = given.strides[order[axis]];
    }
    return view;
  }

  gemm::Rows rows_;
};

template <class T> formula::Settings<Vec<T>> settings_of(const StepCall& step) {
  const auto number = [](const tops_operand& x, const StepNumber& rule) {
    T buffer;
    const T value = *FlatOperand<T>(x, {}, {}).read({0, 1}, &buffer);
    rule.check(value, kDtypeOf<T>);
    return Vec<T>(value);
  };
  formula::Settings<Vec<T>> settings = {number(*step.lr, kLearningRate), number(*step.step, kStepCount), {}};
  for (int n = 0; n < formula::kMaxSettings; ++n)
    settings.at[n] = {Vec<T>(step.settings[n]), Vec<T>(1 - step.settings[n])};
  return settings;
}

// Calls apply(tile) for every tile.
template <class T, class Apply> void for_each_tile(Call call, const StepCall& step, const Apply& apply) {
  Dims order = list_of(all_axes(step.shape.rank()));
  std::ranges::sort(std::span(&order[0], order.rank()), std::greater(),
                    [&](int64_t axis) { return call.output()->strides[axis]; });
  std::array<std::optional<FlatOperand<T>>, 5> inputs;
  std::array<std::optional<FlatOperand<T>>, 4> outputs;
  const size_t written = outputs.size() - (step.keeps_third ? 0 : 1);
  for (size_t n = 0; n < inputs.size(); ++n) {
    if (step.inputs[n] != constant<0>()) inputs[n].emplace(*step.inputs[n], step.shape, order);
    if (n < written && step.outputs[n] != nullptr) outputs[n].emplace(*step.outputs[n], step.shape, order);
  }
  const Split tiles = {element_count(step.shape), kTile};
  const int64_t bytes = bytes_of(element_count(step.shape), 4 * sizeof(T));
  parallel_ranges(call, tiles.count(), bytes, [&](int64_t begin, int64_t end, int) {
    static constexpr std::array<T, kTile> kZeros = {};
    alignas(kCacheLine) T buffer[5][kTile];
    for (int64_t i = begin; i < end; ++i) {
      const Range range = tiles[i];
      Tile<T> tile = {range.end() - range.first, {}, {}};
      for (size_t n = 0; n < inputs.size(); ++n)
        tile.inputs[n] = inputs[n] ? inputs[n]->read(range, buffer[n]) : kZeros.data();
      for (size_t n = 0; n < outputs.size(); ++n)
        tile.outputs[n] = outputs[n] ? outputs[n]->address(range, buffer[n]) : buffer[n];
      apply(tile);
      for (size_t n = 0; n < outputs.size(); ++n) {
        if (outputs[n]) outputs[n]->write(range, buffer[n]);
      }
    }
  });
}

template <class Optimiser, class T>
[[gnu::flatten]] void step_tile(const Optimiser optimiser, const Tile<T> tile) {
  for_each_vector<T>(0, tile.count, [&](int64_t i, int64_t count) {
    const auto in = [&](int n) { return load_part(tile.inputs[n] + i, count); };
    const formula::OptimiserState<Vec<T>> next =
        optimiser.apply({in(0), in(1), in(2), Optimiser::kHasThird ? in(4) : Vec<T>(0)}, in(3));
    store_part(tile.outputs[0] + i, next.param, count);
    store_part(tile.outputs[1] + i, next.first, count);
    store_part(tile.outputs[2] + i, next.second, count);
    if constexpr (Optimiser::kHasThird) store_part(tile.outputs[3] + i, next.third, count);
  });
}

template <template <class> class Formula, class T> void run_as(Call call, const StepCall& step) {
  const auto optimiser = Formula<Vec<T>>::with(settings_of<T>(step));
  for_each_tile<T>(call, step, [&](const Tile<T>& tile) { step_tile(optimiser, tile); });
}

template <template <class> class Formula> void run_formula(Call call, const StepCall& step) {
  if (element_count(step.shape) == 0 || call.is_preparing()) return;
  step.type == TOPS_FLOAT64 ? run_as<Formula, double>(call, step) : run_as<Formula, float>(call, step);
}

template <template <class> class Formula, template <class> class Extended> void run(Call call) {
  const StepCall step(call);
  step.keeps_third ? run_formula<Extended>(call, step) : run_formula<Formula>(call, step);
  step.finish(call);
}

}  // namespace

void add_optimiser(KernelList& kernels) {
#define TOPS_KERNEL(Formula, Extended, name) kernel<run<formula::Formula, formula::Extended>>(name),
  static constexpr std::array kKernels = {TOPS_OPTIMISERS(TOPS_KERNEL)};
#undef TOPS_KERNEL
  kernels.add(kKernels);
}

}  // namespace tops::cpu
