#include "backends/cpu/gemm/rows.h"

#include "backends/cpu/simd/loop.h"
#include "backends/cpu/simd/tile_transfer.h"
#include "layout/loop_nest.h"

namespace tops::cpu::gemm {

Rows::Walk::Walk(const Dims& all_extents, const Dims& all_strides, AxisSet axes) {
  LoopNest nest(pick(all_extents, axes));
  nest.add_operand(pick(all_strides, axes));
  nest.merge();
  nest.pad_to(1);
  count = nest.count();
  for (int axis = 0; axis < nest.rank(); ++axis) {
    extents.push_back(nest.extent(axis));
    strides.push_back(nest.stride(0, axis));
  }
}

int64_t Rows::Walk::offset(int64_t index) const {
  int64_t offset = 0;
  for (int axis = rank() - 1; axis > 0; index /= extents[axis--])
    offset += index % extents[axis] * strides[axis];
  return offset + index * strides[0];
}

Range Rows::Walk::inner_run(Range range, int64_t index) const {
  return range.part(index, extents.back() - index % extents.back());
}

Rows::Rows(std::byte* data, tops_dtype dtype, const Dims& shape, const Dims& strides, AxisSet axes)
    : slices_(shape, strides, all_axes(shape.rank()) & ~axes),
      elements_(shape, strides, axes),
      // Empty rows have no memory to step through, and their address may be null.
      corner_{data, dtype, width() == 0 ? 0 : slices_.strides.back(),
              width() <= 1 ? 1 : elements_.strides.back()},
      row_bytes_(corner_.row_stride * element_size(dtype)),
      plain_(slices_.rank() == 1 && elements_.rank() == 1 && corner_.col_stride == 1) {}

Rows::Rows(const tops_operand& x, AxisSet axes)
    : Rows(address_of(x), x.dtype, shape_of(x), strides_of(x), axes) {}

Rows Rows::contiguous(void* data, tops_dtype dtype, int64_t count, int64_t width) {
  return {static_cast<std::byte*>(data), dtype, {count, width}, {width, 1}, 0b10};
}

std::optional<Matrix> Rows::as_transposed(Range rows) const {
  if (!is_transposed() || slices_.inner_run(rows, rows.first) != rows) return std::nullopt;
  return corner_.at(slices_.offset(rows.first), 0);
}

bool Rows::is_scattered() const {
  if (slices_.rank() == 1 && elements_.rank() == 1) return false;
  constexpr int64_t kSmallPiece = 512;
  return (corner_.row_stride != 1 && corner_.col_stride != 1) ||
         std::min<int64_t>(slices_.extents.back(), kBlock) * elements_.extents.back() < kSmallPiece;
}

// Calls visit(piece, rows, elements) for rectangles that each have one stride either way.
template <class Visit> void Rows::for_each_piece(Range rows, Range elements, Visit visit) const {
  if (elements.count == 0) return;
  if (slices_.rank() == 1 && elements_.rank() == 1) {
    return visit(corner_.at(rows.first, elements.first), rows, elements);
  }
  for (Range down = {rows.first, 0}; down.end() < rows.end();) {
    down = slices_.inner_run(rows, down.end());
    const int64_t row_offset = slices_.offset(down.first);
    for (Range along = {elements.first, 0}; along.end() < elements.end();) {
      along = elements_.inner_run(elements, along.end());
      Matrix piece = corner_;
      piece.data += (row_offset + elements_.offset(along.first)) * element_size(dtype());
      visit(piece, down, along);
    }
  }
}

void Rows::read(Range rows, Range elements, Matrix to) const {
  for_each_piece(rows, elements, [&](Matrix piece, Range down, Range along) {
    transfer_tile(to.at(down.first - rows.first, along.first - elements.first), piece, down.count,
                  along.count);
  });
}

void Rows::write(Range rows, Range elements, Matrix from) const {
  for_each_piece(rows, elements, [&](Matrix piece, Range down, Range along) {
    transfer_tile(piece, from.at(down.first - rows.first, along.first - elements.first), down.count,
                  along.count);
  });
}

}  // namespace tops::cpu::gemm
