// conv and its weight's gradient, as implicit GEMMs on bands of the image (band.h). The rest goes through
// im2col.
#include "backends/common/derived_form.h"
#include "backends/cpu/conv/band.h"
#include "backends/cpu/conv/non_finite.h"
#include "backends/cpu/gemm/prepacked.h"
#include "backends/cpu/kernels.h"
#include "layout/broadcast.h"
#include "ops/conv/geometry/im2col.h"

namespace tops::cpu::conv {
namespace {

template <class T> class Forward {
 public:
  Forward(const BandPlan& plan, int64_t max_positions, Scratch& scratch)
      : plan_(&plan),
        band_(plan, max_positions, scratch),
        sums_(gemm::padded_matrix<T>(scratch, plan.outputs, kColumns, false)),
        offsets_(scratch.take<int64_t>(plan.terms())) {
    if (scratch.is_preparing()) return;
    int64_t* next = offsets_;
    for (int64_t channel = 0; channel < plan.channels; ++channel) {
      for (const BandPlan::KernelElement& kernel_element : plan.kernel_elements)
        *next++ = band_.at(kernel_element).row(channel) - band_.at({}).data;
    }
  }

  void run(int64_t sample, int64_t group, Range positions, Strided<T> weights, const T* biases) {
    const BandPlan& plan = *plan_;
    band_.fill(sample, group, positions);
    for (int64_t first = positions.first; first < positions.end(); first += kColumns) {
      const Range block = positions.part(first, kColumns);
      for (int64_t row = 0; biases != nullptr && row < round_up(plan.outputs, kTileRows); ++row)
        std::fill_n(sums_.row(row), kColumns, row < plan.outputs ? biases[row] : T{0});
      gemm::small_gemm(sums_, weights,
                       gemm::IndirectRows<T>{band_.at({}).data + (first - positions.first), offsets_},
                       {plan.outputs, block.count, plan.terms()}, biases != nullptr);
      plan.for_each_kept(block, sample, group * plan.outputs, [&](int64_t index, Matrix to, int64_t count) {
        transfer(to, matrix_of(sums_.at(0, index - first)), plan.outputs, count);
      });
      is_finite_ = is_finite_ && has_finite_sums(block.count);
    }
  }

  // False if some result so far may be infinite or NaN.
  bool is_finite() const { return is_finite_; }

 private:
  static constexpr int64_t kColumns = 192;

  // A product with 0 is NaN unless the sum is finite. The bits of those products are gathered, which takes
  // a cycle where adding them would take four.
  bool has_finite_sums(int64_t columns) const {
    using Bits = BitsOf<T>;
    constexpr int64_t kLanes = Vec<T>::kLanes;
    Vec<Bits> seen = 0;
    for (int64_t row = 0; row < plan_->outputs; ++row) {
      const auto at = [sums = sums_.row(row)](int64_t column) { return load(sums + column); };
      int64_t n = 0;
      for (; n + 3 * kLanes < columns; n += 4 * kLanes)
        seen = seen |
               reinterpret<Bits>((at(n) + at(n + kLanes) + (at(n + 2 * kLanes) + at(n + 3 * kLanes))) * 0);
      for (; n < columns; n += kLanes) seen = seen | reinterpret<Bits>(at(n) * 0);
    }
    return !any(isnan(reinterpret<T>(seen)));
  }

  const BandPlan* plan_;
  Band<T> band_;
  Strided<T> sums_;
  int64_t* offsets_;
  bool is_finite_ = true;
};

int64_t threads_for(Call call, const BandPlan& plan, const tops_operand& features) {
  return useful_threads(
      call, static_cast<double>(element_count(shape_of(features))) * static_cast<double>(plan.terms()));
}

// A row for each filter. A group's last tile of rows runs on into the next group, or into zeros.
template <class T> Strided<T> filter_rows(Call call, const BandPlan& plan) {
  const tops_operand& weight = *call.input(1);
  const AxisSet axes = all_axes(weight.rank) - 1;
  // Of 16-bit floats the form would take twice their memory.
  if (weight.dtype == kDtypeOf<T>) {
    const int64_t stride = gemm::padded_stride<T>(plan.terms());
    if (std::byte* form = gemm::rows_form(call, weight, axes, stride, kTileRows))
      return {reinterpret_cast<T*>(form), stride};
  }
  Scratch shared(call);
  const Strided<T> rows = gemm::padded_matrix<T>(shared, weight.shape[0] + kTileRows, plan.terms(), false);
  if (call.is_preparing()) return rows;
  need_elements(call, weight);
  std::fill(rows.row(weight.shape[0]), rows.row(weight.shape[0] + kTileRows), T{0});
  gemm::Rows(weight, axes)
      .read({0, weight.shape[0]}, {0, plan.terms()}, kDtypeOf<T>, rows.data, rows.row_stride);
  return rows;
}

template <class T> void convolve(Call call, const ConvProduct& product) {
  const BandPlan plan(call, product);
  const Strided<T> weights = filter_rows<T>(call, plan);
  const T* biases =
      call.input(2) == nullptr
          ? nullptr
          : reinterpret_cast<const T*>(address_of(row_major_as(call, *call.input(2), kDtypeOf<T>)));

  const int64_t groups = call.attr("groups").integer;
  const int64_t images = call.input(0)->shape[0] * groups;
  const int64_t threads = threads_for(call, plan, *call.output());
  const Split bands = plan.bands(ceil_div(threads, std::max<int64_t>(images, 1)), kPanelColumns<T>);
  Workers<Forward<T>> workers(call, threads,
                              [&](Scratch& scratch) { return Forward<T>(plan, bands.size, scratch); });
  workers.run(images * bands.count(), [&](Forward<T>& worker, int64_t task) {
    const int64_t image = task / bands.count();
    const int64_t first = image % groups * plan.outputs;
    worker.run(image / groups, image % groups, bands[task % bands.count()], weights.at(first, 0),
               biases != nullptr ? biases + first : nullptr);
  });
  for (int64_t n = 0; n < workers.size(); ++n) {
    if (workers[n].is_finite()) continue;
    need_elements(call, *call.input(1));
    return repair(call, product);
  }
}

// The weight's gradient for a few outputs of a group, summed over the bands that it is given.
template <class T> class WeightGradient {
 public:
  static constexpr int64_t kOutputs = 64;

  WeightGradient(const BandPlan& plan, int64_t max_positions, Scratch& scratch)
      : plan_(&plan),
        rows_(round_up(plan.channels, kTileRows)),
        band_(plan, max_positions, scratch),
        g_(gemm::padded_matrix<T>(scratch, max_positions, std::min(kOutputs, plan.outputs), false)),
        sums_(gemm::padded_matrix<T>(scratch, rows_ * plan.kernel_size, std::min(kOutputs, plan.outputs))) {}

  void add(int64_t sample, int64_t group, Range outputs, Range positions) {
    const BandPlan& plan = *plan_;
    band_.fill(sample, group, positions);
    std::fill(g_.data, g_.row(positions.count), T{0});
    plan.for_each_kept(positions, sample, group * plan.outputs + outputs.first,
                       [&](int64_t index, Matrix from, int64_t count) {
                         transfer(matrix_of(g_.at(index - positions.first, 0)), from.transposed(), count,
                                  outputs.count);
                       });
    for (int64_t kernel_element = 0; kernel_element < plan.kernel_size; ++kernel_element) {
      gemm::small_gemm(sums_.at(kernel_element * rows_, 0), band_.at(plan.kernel_elements[kernel_element]),
                       Panels<T>::of(g_), {plan.channels, outputs.count, positions.count}, true);
    }
  }

  // Writes [outputs, channels, kernel elements], and starts again.
  void finish(T* to, int64_t outputs) {
    const int64_t kernel_elements = plan_->kernel_size;
    for (int64_t kernel_element = 0; kernel_element < kernel_elements; ++kernel_element) {
      transfer(Matrix{reinterpret_cast<std::byte*>(to + kernel_element), kDtypeOf<T>, kernel_elements,
                      plan_->terms()},
               matrix_of(sums_.at(kernel_element * rows_, 0)), plan_->channels, outputs);
    }
    std::fill(sums_.data, sums_.row(rows_ * kernel_elements), T{0});
  }

 private:
  const BandPlan* plan_;
  int64_t rows_;
  Band<T> band_;
  Strided<T> g_;  // a row for each position, of zeros where it is discarded
  Strided<T> sums_;
};

// Split-K: the bands are divided into parts that have sums of their own. The number of parts decides the
// rounding, so it must not depend on the number of threads.
template <class T> void write_weight_gradient(Call call, const ConvProduct& product) {
  constexpr int64_t kMinTasks = 16;
  const BandPlan plan(call, product);
  const tops_operand& to = product.out();
  const int64_t groups = call.attr("groups").integer;
  const Split blocks = {plan.outputs, WeightGradient<T>::kOutputs};
  const Split bands = plan.bands(1, 1);
  const Split parts =
      Split::into(ceil_div(kMinTasks, groups * blocks.count()), call.input(0)->shape[0] * bands.count());
  const tops_operand& all = *call.temporary(kDtypeOf<T>, View(to).insert(0, parts.count()).shape);
  const std::span sums(reinterpret_cast<T*>(address_of(all)), element_count(shape_of(all)));
  Workers<WeightGradient<T>> workers(
      call, threads_for(call, plan, *call.output_grad()),
      [&](Scratch& scratch) { return WeightGradient<T>(plan, bands.size, scratch); });
  workers.run(parts.count() * groups * blocks.count(),
              [&](WeightGradient<T>& worker, int64_t task, const StopCheck& should_stop) {
                const Range outputs = blocks[task % blocks.count()];
                const int64_t set = task / blocks.count();
                const Range part = parts[set / groups];
                for (int64_t n = part.first; n < part.end() && !should_stop(n - part.first, part.count); ++n)
                  worker.add(n / bands.count(), set % groups, outputs, bands[n % bands.count()]);
                worker.finish(&sums[(set * plan.outputs + outputs.first) * plan.terms()], outputs.count);
              });
  sum_to(call, all, to);
  check_and_repair(call, product);
}

bool is_mostly_padding(const Windows& windows) {
  double growth = 1;
  for (int axis = 0; axis < windows.rank(); ++axis)
    growth *= static_cast<double>(windows.padded()[axis]) /
              static_cast<double>(std::max<int64_t>(windows.image[axis], 1));
  return growth > 8;
}

template <bool Transposed> void run(Call call) {
  const bool is_wide = working_float(call) == TOPS_FLOAT64;
  for_each_product(call, Transposed, [&](const ConvProduct& product) {
    if (run_as_conv(call, product)) return;
    if (Transposed || product.result == ConvProduct::kImage || !BandPlan::suits(product)) {
      if (call->pass == TOPS_FORWARD) need_elements(call, *call.input(1));
      (is_mostly_padding(product.windows) ? im2col_by_regions : im2col_with_zeros)(call, product);
      check_and_repair(call, product);
    } else if (product.result == ConvProduct::kFeatures) {
      (is_wide ? convolve<double> : convolve<float>)(call, product);
    } else {
      (is_wide ? write_weight_gradient<double> : write_weight_gradient<float>)(call, product);
    }
  });
  write_bias_gradient(call);
}

}  // namespace
}  // namespace tops::cpu::conv

namespace tops::cpu {

void add_conv(KernelList& kernels) {
  constexpr uint64_t kWeightSlot = 1 << 1;
  static constexpr std::array kKernels = {
      with_derived_inputs(kernel<conv::run<false>, conv::run<false>>("conv"), kWeightSlot),
      kernel<conv::run<true>, conv::run<true>>("conv_transpose")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
