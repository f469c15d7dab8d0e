#include "backends/cpu/conv/non_finite.h"

#include <cmath>

#include "backends/cpu/parallel/range.h"
#include "backends/cpu/simd/elements.h"
#include "backends/cpu/simd/gather.h"
// These must follow the vector primitives.
// clang-format off
#include "formula/statistics.h"
#include "formula/convolution.h"
// clang-format on

namespace tops::cpu::conv {
namespace {

using enum ConvProduct::Role;
using V = Vec<double>;
using Total = formula::UnboundedDot<V>;

constexpr int64_t kRun = 64;
using Run = std::array<double, kRun>;

Matrix line_at(const tops_operand& x, int64_t offset, int64_t step) {
  return {address_of(x) + offset * dtype_size(x.dtype), x.dtype, 0, step};
}

void read(double* to, const tops_operand& x, int64_t offset, int64_t step, int64_t count) {
  if (x.dtype != TOPS_FLOAT32)
    return transfer(row_major(to, TOPS_FLOAT64, 0), line_at(x, offset, step), 1, count);
  // Most runs are too short to repay a call.
  const float* from = reinterpret_cast<const float*>(address_of(x)) + offset;
  for (int64_t n = 0; n < count; ++n) to[n] = from[n * step];
}

// One result's terms fill a box, whose axes are the image's and one more for the channels or the samples.
class DirectSum {
 public:
  struct Axis {
    int64_t count = 1;
    ConvProduct::Indices step = {};
  };
  using Box = std::array<Axis, 4>;

  DirectSum(const ConvProduct& product, double bias)
      : product_(product), roles_{(product.result + 1) % kRoles, (product.result + 2) % kRoles} {
    factors_[0][0] = bias;
    factors_[1][0] = 1;
  }

  double over(Box box, ConvProduct::Indices corner) {
    std::swap(box[3], *std::ranges::max_element(box, {}, &Axis::count));
    if (std::ranges::min(box, {}, &Axis::count).count > 0 && !add(box, 0, corner))
      return std::numeric_limits<double>::quiet_NaN();
    flush();
    const auto lane = [](formula::Sums<V> sums, int n) {
      return formula::Sums<V>{sums.a.raw.get(n), sums.b.raw.get(n), V(0)};
    };
    Total all = Total::none();
    for (int n = 0; n < V::kLanes; ++n) all = all.merged({lane(total_.small, n), lane(total_.large, n)});
    return all.total().raw.get(0);
  }

 private:
  // False as soon as the sum is known to be NaN, which keeps data that is full of them quick.
  bool add(const Box& box, int axis, ConvProduct::Indices at) {
    for (int64_t done = 0, count = 1; done < box[axis].count; done += count) {
      if (axis == 3) count = std::min(kRun - held_, box[axis].count - done);
      if (!(axis == 3 ? add_run(at, box[axis].step, count) : add(box, axis + 1, at))) return false;
      if (done + count == box[axis].count) break;
      for (const int role : roles_) at[role] += count * box[axis].step[role];
    }
    return true;
  }

  bool add_run(const ConvProduct::Indices& at, const ConvProduct::Indices& step, int64_t count) {
    for (const int n : {0, 1}) {
      double* run = &factors_[n][held_];
      read(run, *product_.operands[roles_[n]], at[roles_[n]], step[roles_[n]], count);
      if (std::any_of(run, run + count, [](double x) { return std::isnan(x); })) return false;
    }
    held_ += count;
    if (held_ == kRun) flush();
    return !any(isnan(total_.large.a));
  }

  void flush() {
    for (Run& run : factors_) std::fill(run.begin() + held_, run.begin() + round_up(held_, V::kLanes), 0.0);
    for (int64_t n = 0; n < held_; n += V::kLanes)
      total_ = total_.plus(load(&factors_[0][n]), load(&factors_[1][n]));
    held_ = 0;
  }

  Total total_ = Total::none();
  const ConvProduct& product_;
  std::array<int, 2> roles_;
  std::array<Run, 2> factors_;
  int64_t held_ = 1;
};

// The result with that index along each axis.
double sum_at(const ConvProduct& product, int64_t groups, const Dims& index) {
  const auto [image, weight, features] = product.operands;
  const int64_t filters = weight->shape[0] / groups;
  const int64_t channels = weight->shape[1];
  const ConvProduct::Role result = product.result;
  const int64_t group =
      result == kWeight ? index[0] / filters : index[1] / (result == kImage ? channels : filters);
  // The one of these three that is summed over starts at its first.
  const int64_t sample = result == kWeight ? 0 : index[0];
  const int64_t filter = result == kImage ? group * filters : index[result == kWeight ? 0 : 1];
  const int64_t channel = result == kFeatures ? 0 : index[1] % channels;
  ConvProduct::Indices corner = {
      sample * image->strides[0] + (group * channels + channel) * image->strides[1],
      filter * weight->strides[0] + channel * weight->strides[1],
      sample * features->strides[0] + filter * features->strides[1]};
  DirectSum::Box box;
  if (result == kImage) box[0] = {filters, {0, weight->strides[0], features->strides[1]}};
  if (result == kWeight) box[0] = {image->shape[0], {image->strides[0], 0, features->strides[0]}};
  if (result == kFeatures) box[0] = {channels, {image->strides[1], weight->strides[1], 0}};
  for (int axis = 0; axis < product.windows.rank(); ++axis) {
    const ConvProduct::Terms terms = product.terms(axis, index[axis + 2]);
    box[axis + 1].count = terms.count;
    for (int role = 0; role < kRoles; ++role) {
      corner[role] += terms.first[role] * product.operands[role]->strides[axis + 2];
      box[axis + 1].step[role] = terms.step[role] * product.operands[role]->strides[axis + 2];
    }
  }
  double bias = 0;
  if (product.bias != nullptr) read(&bias, *product.bias, index[1] * product.bias->strides[0], 0, 1);
  return DirectSum(product, bias).over(box, corner);
}

// Rows lie along the last axis.
void repair_row(const ConvProduct& product, int64_t groups, int64_t row) {
  const tops_operand& out = product.out();
  const int last = out.rank - 1;
  Dims index = Dims::filled(out.rank, 0);
  int64_t start = 0;
  for (int axis = last - 1; axis >= 0; row /= out.shape[axis--]) {
    index[axis] = row % out.shape[axis];
    start += index[axis] * out.strides[axis];
  }
  for (int64_t first = 0; first < out.shape[last]; first += kRun) {
    const int64_t count = std::min(kRun, out.shape[last] - first);
    const int64_t offset = start + first * out.strides[last];
    Run values;
    read(values.data(), out, offset, out.strides[last], count);
    bool has_changed = false;
    for (int64_t n = 0; n < count; ++n) {
      if (std::isfinite(values[n])) continue;
      index[last] = first + n;
      values[n] = sum_at(product, groups, index);
      has_changed = true;
    }
    if (has_changed)
      transfer(line_at(out, offset, out.strides[last]), row_major(values.data(), TOPS_FLOAT64, 0), 1, count);
  }
}

}  // namespace

void repair(Call call, const ConvProduct& product) {
  constexpr int64_t kMaxTasks = 1 << 14;  // many, since a few rows may have all the work
  const tops_operand& out = product.out();
  const int64_t groups = product.groups;
  const Split rows = Split::into(kMaxTasks, element_count({out.shape, out.rank - 1}));
  call.parallel_for(rows.count(), [&](int64_t task, int32_t /*worker*/) {
    for (int64_t row = rows[task].first; row < rows[task].end(); ++row) repair_row(product, groups, row);
  });
}

void check_and_repair(Call call, const ConvProduct& product) {
  const tops_dtype type = compute_float(product.out().dtype);
  const tops_operand& sum = *call.temporary(type, {});
  call.run("sum", {&product.out()}, &sum, {dtype_attr(type)});
  if (call.is_preparing()) return;
  double value = 0;
  read(&value, sum, 0, 0, 1);
  if (!std::isfinite(value)) repair(call, product);
}

}  // namespace tops::cpu::conv
