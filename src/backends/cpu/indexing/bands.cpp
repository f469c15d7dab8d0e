#include "backends/cpu/indexing/bands.h"

#include <cstdlib>

#include "backends/cpu/parallel/tasks.h"
#include "base/checked.h"
#include "layout/axes.h"

namespace tops::cpu {
namespace {

constexpr int64_t kBandElements = 4096;
constexpr int64_t kShortLoop = 8;

}  // namespace

Bands::Bands(const tops_operand& table, const tops_operand& indices, const tops_operand& list,
             const Dims& shape, int axis)
    : outer_({}), element_sizes_{dtype_size(table.dtype), dtype_size(indices.dtype), dtype_size(list.dtype)} {
  const Lines lines(shape, axis, {&table, &indices, &list});
  outer_ = lines.nest;
  // The table of a gather may be broadcast.
  for (int other = 0; other < outer_.rank(); ++other) {
    if (outer_.stride(0, other) == 0) outer_.sort_by(2);
  }
  outer_.pad_to(2);
  const int last = outer_.rank() - 1;
  const auto operand = [&](int n, const tops_operand& x) {
    return Band::Operand{address_of(x), {outer_.stride(n, last - 1), outer_.stride(n, last), lines.steps[n]}};
  };
  whole_ = {operand(0, table), operand(1, indices),
            operand(2, list),  {outer_.extent(last - 1), outer_.extent(last), shape[axis]},
            table.shape[axis], {}};
  outer_.drop_innermost(2);
  outer_count_ = outer_.count();
  const auto distance = [&](Band::Axis along) {
    return std::abs(whole_.list.strides[along]) + std::abs(whole_.indices.strides[along]);
  };
  has_rows_ = whole_.extents[Band::kInner] > 1 &&
              (shape[axis] == 1 || distance(Band::kInner) < distance(Band::kAlong));
  const bool moves_rows = has_rows_ && rows_share_indices() && row_width() >= kShortLoop;
  bytes_ = bytes_of(element_count(shape), moves_rows ? 2 * element_sizes_[0] + kCacheLine / row_width() : 32);
}

void Bands::cut(int64_t threads, int64_t length, int64_t max_width, int64_t max_lines) {
  const Band::PerAxis& extents = whole_.extents;
  const int64_t lines = std::clamp<int64_t>(kBandElements / length, 1, max_lines);
  // A row is cut only so that each thread gets a part, of whole cache lines.
  const int64_t parts = ceil_div(threads, outer_count_ * extents[Band::kOuter]);
  const int64_t wanted = has_rows_ ? std::max(round_up(ceil_div(row_width(), parts), 16), lines) : lines;
  const int64_t width = std::min({extents[Band::kInner], wanted, max_width, max_lines});
  set_sizes({std::clamp<int64_t>(lines / width, 1, extents[Band::kOuter]), width, extents[Band::kAlong]});
}

void Bands::cut_rows(int64_t threads, int64_t max_width) {
  cut(threads, kBandElements, max_width, max_width);
}

void Bands::cut_lines_too() {
  const Band::PerAxis& extents = whole_.extents;
  const int64_t length = std::clamp<int64_t>(kBandElements / row_width(), 1, extents[Band::kAlong]);
  const int64_t width = std::min(kBandElements / length, extents[Band::kInner]);
  set_sizes({std::min(kBandElements / length / width, extents[Band::kOuter]), width, length});
}

// The loops follow the list's memory. But a band fits the cache, so a short loop can give its place to a long
// one.
void Bands::set_sizes(const Band::PerAxis& sizes) {
  sizes_ = sizes;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    pieces_[axis] = ceil_div(whole_.extents[axis], sizes[axis]);
  std::array<Band::Axis, 3>& order = whole_.order;
  order = {Band::kOuter, Band::kInner, Band::kAlong};
  if (has_rows_) std::swap(order[1], order[2]);
  const bool fits = sizes[0] * sizes[1] * sizes[2] <= kBandElements;
  for (const int level : {1, 0}) {
    if (sizes[order[2]] < (fits ? kShortLoop : 2) && sizes[order[level]] > sizes[order[2]])
      std::swap(order[level], order[2]);
  }
}

Band Bands::operator[](int64_t index) const {
  Band band = whole_;
  const std::array operands = {&band.table, &band.indices, &band.list};
  for (const Band::Axis axis : {Band::kAlong, Band::kInner, Band::kOuter}) {
    if (pieces_[axis] == 1) continue;
    const int64_t first = index % pieces_[axis] * sizes_[axis];
    index /= pieces_[axis];
    band.extents[axis] = std::min(sizes_[axis], band.extents[axis] - first);
    for (int n = axis == Band::kAlong ? 1 : 0; n < 3; ++n)
      operands[n]->data += first * operands[n]->strides[axis] * element_sizes_[n];
  }
  const LoopNest::Offsets offsets = outer_.offsets(index);
  for (int n = 0; n < 3; ++n) operands[n]->data += offsets[n] * element_sizes_[n];
  return band;
}

void for_each_scattered_band(Call call, const tops_operand& table, const tops_operand& indices,
                             const tops_operand& list, const Dims& shape,
                             FunctionRef<void(const Band&)> visit) {
  if (element_count(shape) == 0) return;
  const int axis = axis_of(call);
  Bands bands(table, indices, list, shape, axis);
  constexpr int64_t kAny = int64_t{1} << 40;
  bands.cut(threads_for_bytes(call, bands.bytes()), shape[axis], kAny, kAny);
  parallel_ranges(call, bands.count(), bands.bytes(), [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t n = begin; n < end; ++n) visit(bands[n]);
  });
}

}  // namespace tops::cpu
