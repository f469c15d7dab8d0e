// A convolution's filters, packed for its micro-kernels: as a derived form if they are a constant.
//
// A panel holds a few output channels of one group, with a row for each term (regions.h). The last panel of a
// group may be narrower, and is filled up with zeros to whole vectors.
#pragma once

#include "backends/cpu/gemm/register_tile.h"
#include "ops/conv/geometry/convolution.h"

namespace tops::cpu::conv {

// A *slim* group has as many outputs as input channels, and a few such groups fill one vector. These tiers
// can spread one channel of each group over that group's lanes in one instruction.
#if defined(TOPS_AVX2) || defined(TOPS_AVX512)
inline constexpr bool kHasSlimGroups = true;
#else
inline constexpr bool kHasSlimGroups = false;
#endif

// The filters as a product sees them. One whose result is the weight sees them as the forward one does, but
// with no slim groups.
struct FilterLayout {
  // The sums are of type `compute`.
  FilterLayout(const tops_operand& weight, int64_t given_groups, ConvProduct::Role result,
               tops_dtype compute);

  int64_t terms() const { return taps * channels; }
  int64_t size() const { return groups * padded_outputs * terms(); }
  // The time that one pixel takes, in multiply-adds. A depthwise term waits for its load, and every result
  // for its epilogue.
  double cost() const {
    return static_cast<double>(groups * padded_outputs) *
           static_cast<double>((is_depthwise ? 2 : 1) * terms() + 8);
  }
  // Of the panel that starts at an output channel of a group.
  int64_t offset(int64_t group, int64_t output) const { return (group * padded_outputs + output) * terms(); }
  int64_t width(int64_t output) const { return std::min(panel_columns, padded_outputs - output); }

  bool is_slim() const { return is_depthwise && channels > 1; }

  // Whether each vector of output channels reads one vector of input channels: an output has one input
  // channel, or the groups are slim. All the groups then count as one.
  bool is_depthwise;
  int64_t multiplier;  // if so: how many neighbouring outputs have the same input
  int64_t groups;
  int64_t channels;  // of a group's input
  int64_t outputs;
  int64_t taps;
  int64_t padded_outputs;
  int64_t panel_columns;
};

// `layout.size()` elements of type `compute`.
const void* pack_filters(Call call, const ConvProduct& product, const FilterLayout& layout,
                         tops_dtype compute);

}  // namespace tops::cpu::conv
