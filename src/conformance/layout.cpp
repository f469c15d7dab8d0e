#include "conformance/layout.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

namespace tops::conformance {
namespace {

static_assert(std::endian::native == std::endian::little, "an element is the low bytes of its Bits");

// As much as an unrolled loop over the widest vectors could overrun by.
constexpr int64_t kGuardBytes = 256;

constexpr Layout kTransposed{.order = Order::ColumnMajor};
constexpr Layout kPermuted{.order = Order::LastAxisFirst};
constexpr Layout kReversed{.flips = ~uint64_t{0}};
constexpr Layout kFenced{.fenced = true};
constexpr Layout kScattered{.order = Order::ColumnMajor, .flips = 0b101, .step = 2, .padding = 1};

constexpr Placement kPlacements[] = {
    {"contiguous"},
    {"unaligned", {.misalign = 1}, {.misalign = 3}, {.misalign = 5}},
    {"all transposed", kTransposed, kTransposed, kTransposed},
    {"first operand transposed", kTransposed},
    {"results transposed", {}, {}, kTransposed},
    {"later operands and results permuted", {}, kPermuted, kPermuted},
    {"first operand reversed", kReversed},
    {"later operands and results reversed", {}, {.flips = 1}, kReversed},
    {"operands stepped", {.step = 2}, {.step = 3}},
    {"results stepped", {}, {}, {.step = 2}},
    {"padded rows", {.padding = 1}, {.padding = 2}, {.padding = 3}},
    {"scattered", kScattered, {.order = Order::LastAxisFirst, .flips = 0b10}, {.flips = 1, .step = 3}},
    {"at the end of a page", kFenced, kFenced, kFenced},
    {"stepped to the end of a page", {.step = 2, .fenced = true}, {.flips = 1, .fenced = true}, kFenced},
    {"allocated results", {}, {}, {}, Results::Allocated},
    {"in place", {}, {}, {}, Results::InPlace},
    {"scattered in place", kScattered, kScattered, {}, Results::InPlace},
};

// The axes from the one whose elements are nearest together.
std::vector<size_t> innermost_first(size_t rank, Order order) {
  std::vector<size_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (order != Order::ColumnMajor) std::reverse(axes.begin(), axes.end());
  if (order == Order::LastAxisFirst && rank > 0) std::rotate(axes.begin(), axes.begin() + 1, axes.end());
  return axes;
}

Shape strides_for(const Array& array, const Layout& layout) {
  const size_t rank = array.shape.size();
  const Shape& extents = array.whole.empty() ? array.shape : array.whole;
  Shape strides(rank, 0);
  int64_t stride = layout.step;
  int64_t padding = layout.padding;
  for (const size_t axis : innermost_first(rank, layout.order)) {
    if (has_bit(array.repeated, axis)) continue;
    strides[axis] = has_bit(layout.flips, rank - 1 - axis) ? -stride : stride;
    stride = stride * std::max<int64_t>(extents[axis], 1) + padding;
    padding = 0;
  }
  return strides;
}

// A memcpy of a size unknown at compile time would be a call for every element.
void copy_element(void* to, const void* from, int size) {
  if (size == 1) std::memcpy(to, from, 1);
  if (size == 2) std::memcpy(to, from, 2);
  if (size == 4) std::memcpy(to, from, 4);
  if (size == 8) std::memcpy(to, from, 8);
}

}  // namespace

std::span<const Placement> placements() { return kPlacements; }

Image::Image(const Array& array, const Layout& layout, uint8_t filler)
    : dtype_(array.dtype), shape_(array.shape), strides_(strides_for(array, layout)), fenced_(layout.fenced) {
  const int size = size_of(dtype_);
  Shape byte_strides = strides_;
  int64_t before = 0;
  int64_t after = size;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    byte_strides[axis] *= size;
    const int64_t reach = byte_strides[axis] * std::max<int64_t>(shape_[axis] - 1, 0);
    (reach < 0 ? before : after) += std::abs(reach);
  }
  // A complex element need be aligned only to a part, and `offsets_` has an entry for each part.
  const int part_size = size_of(part_type(dtype_));
  origin_ = kGuardBytes + layout.misalign * part_size + before;
  Shape with_parts = shape_;
  with_parts.push_back(part_count(dtype_));
  byte_strides.push_back(part_size);
  offsets_ = offsets(with_parts, byte_strides, origin_);
  bytes_.assign(origin_ + after + (fenced_ ? 0 : kGuardBytes), filler);
  for (size_t i = 0; i < array.bits.size(); ++i)
    copy_element(&bytes_[offsets_[i]], &array.bits[i], part_size);
}

std::vector<Bits> Image::elements(const Bytes& state) const {
  const int size = size_of(part_type(dtype_));
  std::vector<Bits> bits(offsets_.size());
  for (size_t i = 0; i < bits.size(); ++i) copy_element(&bits[i], &state[offsets_[i]], size);
  return bits;
}

std::string Image::broken_guard(Bytes state) const {
  const int size = size_of(part_type(dtype_));
  for (const int64_t offset : offsets_) copy_element(&state[offset], &bytes_[offset], size);
  if (state == bytes_) return "";
  const int64_t at = std::mismatch(state.begin(), state.end(), bytes_.begin()).first - state.begin();
  return "the guard at byte " + std::to_string(at - origin_) + " from the first element (strides " +
         to_text(strides_) + ")";
}

}  // namespace tops::conformance
