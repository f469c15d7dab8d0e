// A conv's image, laid out so that no window need be written out.
//
// The padded image is split by the remainders of its coordinates over the strides. In each such phase, one
// position of the kernel reads neighbouring elements for neighbouring outputs. With outputs numbered on a
// phase's own grid, that holds across the ends of rows too, at the price of some that are thrown away. So
// each term of the sum is a run of one phase of one channel, at a fixed offset.
#pragma once

#include "backends/cpu/conv/images.h"
#include "backends/cpu/gemm/small_gemm.h"
#include "ops/conv/geometry/convolution.h"

namespace tops::cpu::conv {

using pairs::Range;
using pairs::Scratch;

struct Plan {
  struct KernelElement {
    int64_t phase;
    int64_t shift;
  };

  // Not if the kernel is empty, or large beside the image.
  static bool suits(const ConvProduct& product) {
    const Windows& windows = product.windows;
    double waste = 1;
    for (int axis = 0; axis < windows.rank(); ++axis)
      waste *= static_cast<double>(grid_of(windows)[axis]) / static_cast<double>(windows.positions[axis]);
    return waste <= 2.5 && element_count(shape_of(*product.operands[ConvProduct::kWeight])) > 0;
  }

  // For the features or the weight of a conv.
  Plan(Call call, const ConvProduct& product) : Plan(call, product, product.windows) {}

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

  int64_t halo() const { return kernel_elements.back().shift; }
  int64_t terms() const { return channels * std::ssize(kernel_elements); }
  // The grid in at least so many parts. Each copies the halo anew.
  pairs::Split bands(int64_t least, int64_t multiple) const {
    const int64_t count = std::max(ceil_div(positions, std::max<int64_t>(576, 2 * halo())), least);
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
  pairs::List<Triple> phases;
  pairs::List<KernelElement> kernel_elements;
  int64_t positions;  // of the grid, up to the last that is kept

 private:
  static Dims grid_of(const Windows& windows) {
    Dims extents = windows.positions;
    for (int axis = 0; axis < windows.rank(); ++axis)
      extents[axis] += (windows.span(axis) - 1) / windows.stride[axis];
    return extents;
  }

  Plan(Call call, const ConvProduct& product, const Windows& windows)
      : x(*product.operands[ConvProduct::kImage]),
        out(*product.operands[ConvProduct::kFeatures]),
        stride(triple(windows.stride, 1)),
        before(triple(windows.before, 0)),
        ends(x.extents),
        grid(triple(grid_of(windows), 1)),
        channels(product.operands[ConvProduct::kWeight]->shape[1]),
        outputs(product.operands[ConvProduct::kWeight]->shape[0] / call.attr("groups").integer),
        phases(pairs::list_with_room<Triple>(call, element_count(windows.kernel))),
        kernel_elements(pairs::list_with_room<KernelElement>(call, element_count(windows.kernel))) {
    const Triple kernel = triple(windows.kernel, 1);
    const Triple dilation = triple(windows.dilation, 1);
    for (int axis = 0; axis < windows.rank(); ++axis)
      ends[axis + 3 - windows.rank()] =
          std::min(windows.image[axis], windows.reach(axis) - windows.before[axis]);
    positions = index_of({out.extents[0] - 1, out.extents[1] - 1, out.extents[2] - 1}) + 1;
    for (int64_t n = 0; n < element_count(windows.kernel); ++n) {
      Triple shift = {n / kernel[2] / kernel[1], n / kernel[2] % kernel[1], n % kernel[2]};
      Triple phase = {};
      for (int axis = 0; axis < 3; ++axis) {
        phase[axis] = shift[axis] * dilation[axis] % stride[axis];
        shift[axis] = shift[axis] * dilation[axis] / stride[axis];
      }
      kernel_elements.push_back({std::ranges::find(phases, phase) - phases.begin(), index_of(shift)});
      if (kernel_elements.back().phase == std::ssize(phases)) phases.push_back(phase);
    }
  }

  int64_t index_of(const Triple& position) const {
    return (position[0] * grid[1] + position[1]) * grid[2] + position[2];
  }
};

// Part of one image's grid, with a row for each channel of each phase.
template <class T> class Band {
 public:
  Band(const Plan& plan, int64_t most_positions, Scratch& scratch)
      : plan_(&plan),
        rows_(round_up(plan.channels * std::ssize(plan.phases) + kTileRows, kTileRows)),
        runs_(padded<T>(scratch, rows_, most_positions + plan.halo() + Vec<T>::kLanes, false)) {}

  // What a position of the kernel reads, with a row for each channel.
  Strided<T> at(const Plan::KernelElement& kernel_element) const {
    return runs_.at(kernel_element.phase * plan_->channels, kernel_element.shift);
  }

  void fill(int64_t sample, int64_t group, Range band) {
    const Plan& plan = *plan_;
    std::fill(runs_.data, runs_.row(rows_), T{0});
    plan.for_each_row({band.first, band.count + plan.halo()},
                      [&](int64_t index, const Triple& position, int64_t count) {
                        for (int64_t phase = 0; phase < std::ssize(plan.phases); ++phase)
                          read(runs_.at(phase * plan.channels, index - band.first), sample, group,
                               plan.phases[phase], position, count);
                      });
  }

 private:
  // Copies what is not padding, of a run along the last axis.
  void read(Strided<T> to, int64_t sample, int64_t group, const Triple& phase, Triple position,
            int64_t count) const {
    const Plan& plan = *plan_;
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

  const Plan* plan_;
  int64_t rows_;
  Strided<T> runs_;
};

}  // namespace tops::cpu::conv
