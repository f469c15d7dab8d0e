#include "backends/cpu/conv/filters.h"

#include "backends/common/derived_form.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/tile_transfer.h"
#include "layout/loop_nest.h"

namespace tops::cpu::conv {
namespace {

using enum ConvProduct::Role;

enum Parameter { kVectorSize, kGroups, kResult, kParameters };
enum class Direction { Pack, Unpack };

// Copies between a weight and its panels.
class FilterMover {
 public:
  FilterMover(const tops_operand& weight, ConvProduct::Role result, const FilterLayout& layout, Matrix packed)
      : layout_(layout), packed_(packed), taps_(spatial(weight)) {
    const bool is_swapped = result == kImage && (!layout.is_depthwise || layout.is_slim());
    is_in_squares_ = is_swapped && layout.is_slim();
    plain_ = {address_of(weight), weight.dtype, weight.strides[is_swapped ? 0 : 1],
              weight.strides[is_swapped ? 1 : 0]};
    group_stride_ = layout.groups > 1 ? weight.shape[0] / layout.groups * weight.strides[0] : 0;
    taps_.add_operand({weight.strides + 2, weight.rank - 2});
    taps_.merge();
    taps_.pad_to(1);
  }

  int64_t panels() const { return layout_.groups * panels_in_group(); }

  void move(int64_t panel, Direction direction) const {
    const int64_t group = panel / panels_in_group();
    const int64_t first = panel % panels_in_group() * layout_.panel_columns;
    const int64_t width = layout_.width(first);
    const int64_t columns = std::min(width, layout_.outputs - first);
    Matrix packed = packed_.at(0, layout_.offset(group, first));
    packed.row_stride = width;
    if (direction == Direction::Pack && columns < width)
      std::memset(packed.data, 0, layout_.terms() * width * element_size(packed.dtype));
    if (is_in_squares_) {
      for (int64_t n = 0; n < columns; n += layout_.channels)
        move_columns(packed.at(0, n), plain_.at(first + n, 0), layout_.channels, direction);
      return;
    }
    Matrix plain = plain_.at(0, first);
    plain.data += group * group_stride_ * element_size(plain.dtype);
    move_columns(packed, plain, columns, direction);
  }

 private:
  void move_columns(Matrix packed, Matrix plain, int64_t columns, Direction direction) const {
    const int64_t width = packed.row_stride;
    const auto copy = [&](Matrix in_panel, Matrix in_weight, int64_t rows) {
      if (direction == Direction::Unpack) std::swap(in_panel, in_weight);
      transfer_tile(in_panel, in_weight, rows, columns);
    };
    const auto shifted = [](Matrix x, int64_t elements, int64_t row_stride) {
      return Matrix{x.data + elements * element_size(x.dtype), x.dtype, row_stride, x.col_stride};
    };
    // Either way is a transpose in registers, if its rows are neighbours in the weight.
    if (taps_.rank() == 1 && taps_.stride(0, 0) == 1 && layout_.taps > 1) {
      for (int64_t channel = 0; channel < layout_.channels; ++channel) {
        copy(shifted(packed, channel * width, layout_.channels * width),
             shifted(plain, channel * plain.row_stride, 1), layout_.taps);
      }
      return;
    }
    for (int64_t tap = 0; tap < layout_.taps; ++tap) {
      copy(packed.at(tap * layout_.channels, 0), shifted(plain, taps_.offsets(tap)[0], plain.row_stride),
           layout_.channels);
    }
  }

  int64_t panels_in_group() const { return ceil_div(layout_.outputs, layout_.panel_columns); }

  const FilterLayout& layout_;
  Matrix packed_;
  Matrix plain_;  // a row for each input channel of the first group, and a column for each output
  int64_t group_stride_;
  bool is_in_squares_;  // each slim group's columns then start at rows of their own
  LoopNest taps_;
};

void unpack(const tops_operand* form, const int64_t* parameters, const tops_operand* weight) {
  const auto result = static_cast<ConvProduct::Role>(parameters[kResult]);
  const FilterLayout layout(*weight, parameters[kGroups], result, weight->dtype);
  const FilterMover mover(*weight, result, layout, row_major(address_of(*form), weight->dtype, 0));
  for (int64_t panel = 0; panel < mover.panels(); ++panel) mover.move(panel, Direction::Unpack);
}

}  // namespace

FilterLayout::FilterLayout(const tops_operand& weight, int64_t given_groups, ConvProduct::Role result,
                           tops_dtype compute)
    : multiplier(weight.shape[0] / given_groups),
      groups(given_groups),
      channels(result == kImage ? multiplier : weight.shape[1]),
      outputs(result == kImage ? weight.shape[1] : multiplier),
      taps(element_count(spatial(weight))) {
  const int64_t lanes = gemm::kVectorBytes / element_size(compute);
  const bool are_slim = kHasSlimGroups && compute == TOPS_FLOAT32 && result != kWeight &&
                        channels == outputs && outputs > 1 && lanes / 2 % outputs == 0 &&
                        groups >= lanes / outputs;
  if (are_slim) multiplier = 1;
  is_depthwise = are_slim || (groups > 1 && channels == 1 && outputs < (result == kImage ? 2 : lanes));
  if (is_depthwise) outputs *= std::exchange(groups, 1);
  padded_outputs = round_up(outputs, lanes);
  panel_columns = gemm::kPanelVectors * lanes;
  element_count({groups, padded_outputs, taps, channels, element_size(compute)});  // fails on overflow
}

const void* pack_filters(Call call, const ConvProduct& product, const FilterLayout& layout,
                         tops_dtype compute) {
  const tops_operand& weight = *product.operands[kWeight];
  const int64_t bytes = layout.size() * element_size(compute);
  if (bytes == 0) return call.scratch<std::byte>(1);
  const auto pack = [&](void* to) {
    const FilterMover mover(weight, product.result, layout, row_major(to, compute, 0));
    parallel_ranges(call, mover.panels(), bytes_of(bytes, 4), [&](int64_t begin, int64_t end, int32_t) {
      for (int64_t panel = begin; panel < end; ++panel) mover.move(panel, Direction::Pack);
    });
  };
  // Of 16-bit floats the form would take twice their memory.
  if (weight.dtype == compute) {
    const std::array<int64_t, kParameters> parameters = {gemm::kVectorBytes, product.groups, product.result};
    const auto make = [&](const tops_operand& form) { pack(address_of(form)); };
    if (const tops_operand* form =
            derived_form(call, weight, {TOPS_BUILT_IN "cpu.filters", parameters, bytes, unpack}, make))
      return address_of(*form);
  }
  need_elements(call, weight);
  void* packed = call.scratch<std::byte>(bytes);
  pack(packed);
  return packed;
}

}  // namespace tops::cpu::conv
