// This folder holds convolution and pooling. docs/internals/network.md describes the methods.
//
//   band.h         an image laid out for an implicit GEMM
//   conv.cpp       conv, conv_transpose and their gradients: by implicit GEMM, or else by im2col
//   non_finite.h   recomputes the results that came out as infinity or NaN
//   pool.cpp       the gradient of max_pool
//   images.h       operands of one to three spatial axes, seen alike
//
// The implicit GEMM needs no im2col. The padded image is split into phases, by the remainders of its
// coordinates over the strides. Within a phase, one element of the filter reads neighbouring pixels for
// neighbouring outputs. If outputs are numbered on the phase's own grid, that also holds across the ends of
// rows, at the price of some outputs that are discarded. So each row of the im2col matrix is a contiguous run
// of one phase of one channel, at a fixed offset. A band is a range of that grid, small enough for the cache.
//
// To add what one element of the filter gives to a band's outputs, with `weights` as [outputs, channels]:
//
//   const BandPlan plan(call, product);
//   Band<float> band(plan, positions.count, scratch);
//   band.fill(sample, group, positions);
//   gemm::small_gemm(sums, weights, Panels<float>::of(band.at(plan.kernel_elements[0])),
//                    {plan.outputs, positions.count, plan.channels}, true);
#pragma once

#include <numeric>

#include "backends/cpu/conv/images.h"
#include "backends/cpu/gemm/small_gemm.h"
#include "ops/conv/geometry/convolution.h"

namespace tops::cpu::conv {

using gemm::kPanelColumns;
using gemm::kTileRows;
using gemm::Panels;
using gemm::Strided;

// The geometry of the phases and their grid, which all threads share.
struct BandPlan {
  struct KernelElement {
    int64_t phase;
    int64_t shift;
  };

  // False if the filter is empty, or so large beside the image that most outputs would be discarded.
  static bool suits(const ConvProduct& product) {
    const Windows& windows = product.windows;
    double waste = 1;
    for (int axis = 0; axis < windows.rank(); ++axis)
      waste *= static_cast<double>(grid_of(windows)[axis]) / static_cast<double>(windows.positions[axis]);
    return waste <= 2.5 && element_count(shape_of(*product.operands[ConvProduct::kWeight])) > 0;
  }

  // For the features or the weight of a conv.
  BandPlan(Call call, const ConvProduct& product) : BandPlan(call, product, product.windows) {}

  // Calls visit(index, position, count) for the parts of a range of the grid that each lie in one row.
  template <class Visit> void for_each_row(Range range, Visit visit) const {
    for (int64_t index = range.first, count = 0; index < range.end(); index += count) {
      const Triple position = {index / grid[2] / grid[1], index / grid[2] % grid[1], index % grid[2]};
      count = std::min(grid[2] - position[2], range.end() - index);
      visit(index, position, count);
    }
  }

  // Calls visit(index, features, count) for the runs of a range that are kept, with the channels from `first`
  // on.
  template <class Visit> void for_each_kept(Range range, int64_t sample, int64_t first, Visit visit) const {
    for_each_row(range, [&](int64_t index, const Triple& position, int64_t count) {
      const int64_t kept = std::min(count, out.extents[2] - position[2]);
      if (kept > 0 && position[1] < out.extents[1]) visit(index, out.at(sample, first, position, 1), kept);
    });
  }

  int64_t terms() const { return channels * kernel_size; }
  // Cuts the grid into at least `least` bands. Each band copies the halo again.
  Split bands(int64_t least, int64_t multiple) const {
    const int64_t count = std::max(ceil_div(positions, std::max<int64_t>(576, 2 * halo)), least);
    return {positions, round_up(ceil_div(positions, count), multiple)};
  }

  Images x;
  Images out;  // or its gradient
  Triple stride;
  Triple before;
  Triple ends;  // of the pixels that windows reach
  Triple grid;
  int64_t channels;  // of a group
  int64_t outputs;
  int64_t kernel_size;
  int64_t phase_count = 1;
  int64_t halo;  // how far past its last position a band reads
  // These two stay empty while the call is being prepared.
  List<Triple> phases;
  List<KernelElement> kernel_elements;
  int64_t positions;  // of the grid, up to the last that is kept

 private:
  static Dims grid_of(const Windows& windows) {
    Dims extents = windows.positions;
    for (int axis = 0; axis < windows.rank(); ++axis)
      extents[axis] += (windows.span(axis) - 1) / windows.stride[axis];
    return extents;
  }

  BandPlan(Call call, const ConvProduct& product, const Windows& windows)
      : x(*product.operands[ConvProduct::kImage]),
        out(*product.operands[ConvProduct::kFeatures]),
        stride(triple(windows.stride, 1)),
        before(triple(windows.before, 0)),
        ends(x.extents),
        grid(triple(grid_of(windows), 1)),
        channels(product.operands[ConvProduct::kWeight]->shape[1]),
        outputs(product.operands[ConvProduct::kWeight]->shape[0] / call.attr("groups").integer),
        kernel_size(element_count(windows.kernel)),
        phases(reserved_list<Triple>(call, kernel_size)),
        kernel_elements(reserved_list<KernelElement>(call, kernel_size)) {
    const Triple kernel = triple(windows.kernel, 1);
    const Triple dilation = triple(windows.dilation, 1);
    for (int axis = 0; axis < windows.rank(); ++axis)
      ends[axis + 3 - windows.rank()] =
          std::min(windows.image[axis], windows.reach(axis) - windows.before[axis]);
    positions = index_of({out.extents[0] - 1, out.extents[1] - 1, out.extents[2] - 1}) + 1;
    halo = index_of({grid[0] - out.extents[0], grid[1] - out.extents[1], grid[2] - out.extents[2]});
    // Along each axis, the phases of the filter's elements repeat after so many.
    Triple periods = {};
    for (int axis = 0; axis < 3; ++axis) {
      periods[axis] = std::min(kernel[axis], stride[axis] / std::gcd(stride[axis], dilation[axis]));
      phase_count *= periods[axis];
    }
    if (call.is_preparing()) return;
    for (int64_t n = 0; n < kernel_size; ++n) {
      Triple shift = {n / kernel[2] / kernel[1], n / kernel[2] % kernel[1], n % kernel[2]};
      Triple phase = {};
      int64_t number = 0;
      for (int axis = 0; axis < 3; ++axis) {
        number = number * periods[axis] + shift[axis] % periods[axis];
        phase[axis] = shift[axis] * dilation[axis] % stride[axis];
        shift[axis] = shift[axis] * dilation[axis] / stride[axis];
      }
      kernel_elements.push_back({number, index_of(shift)});
      if (number == std::ssize(phases)) phases.push_back(phase);
    }
  }

  int64_t index_of(const Triple& position) const {
    return (position[0] * grid[1] + position[1]) * grid[2] + position[2];
  }
};

// Part of one image's grid, with a row for each channel of each phase.
template <class T> class Band {
 public:
  Band(const BandPlan& plan, int64_t max_positions, Scratch& scratch)
      : plan_(&plan),
        rows_(round_up(plan.channels * plan.phase_count + kTileRows, kTileRows)),
        runs_(gemm::padded_matrix<T>(scratch, rows_, max_positions + plan.halo + Vec<T>::kLanes, false)) {}

  // What one element of the filter reads, with a row for each channel.
  Strided<T> at(const BandPlan::KernelElement& kernel_element) const {
    return runs_.at(kernel_element.phase * plan_->channels, kernel_element.shift);
  }

  void fill(int64_t sample, int64_t group, Range band) {
    const BandPlan& plan = *plan_;
    std::fill(runs_.data, runs_.row(rows_), T{0});
    plan.for_each_row({band.first, band.count + plan.halo},
                      [&](int64_t index, const Triple& position, int64_t count) {
                        for (int64_t phase = 0; phase < plan.phase_count; ++phase)
                          read(runs_.at(phase * plan.channels, index - band.first), sample, group,
                               plan.phases[phase], position, count);
                      });
  }

 private:
  // Copies what is not padding, of a run along the last axis.
  void read(Strided<T> to, int64_t sample, int64_t group, const Triple& phase, Triple position,
            int64_t count) const {
    const BandPlan& plan = *plan_;
    for (int axis = 0; axis < 3; ++axis) {
      position[axis] = position[axis] * plan.stride[axis] + phase[axis] - plan.before[axis];
      if (position[axis] >= plan.ends[axis] || (axis < 2 && position[axis] < 0)) return;
    }
    const int64_t step = plan.stride[2];
    const int64_t skipped = ceil_div(std::max<int64_t>(-position[2], 0), step);
    const int64_t end = std::min(count, ceil_div(plan.ends[2] - position[2], step));
    if (skipped >= end) return;
    position[2] += skipped * step;
    transfer(matrix_of(to.at(0, skipped)), plan.x.at(sample, group * plan.channels, position, step),
             plan.channels, end - skipped);
  }

  const BandPlan* plan_;
  int64_t rows_;
  Strided<T> runs_;
};

}  // namespace tops::cpu::conv
