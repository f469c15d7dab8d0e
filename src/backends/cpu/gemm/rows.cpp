#include "backends/cpu/gemm/rows.h"

namespace tops::cpu::gemm {
namespace {

LoopNest nest_of(const Dims& shape, const Dims& strides, AxisSet axes) {
  LoopNest nest(pick(shape, axes));
  nest.add_operand(pick(strides, axes));
  nest.merge();
  nest.pad_to(1);
  return nest;
}

int64_t inner_stride(const LoopNest& nest) { return nest.stride(0, nest.rank() - 1); }

// The part of `range` from `index` on that lies along the nest's innermost axis.
Range inner_run(const LoopNest& nest, Range range, int64_t index) {
  const int64_t extent = nest.extent(nest.rank() - 1);
  return range.part(index, extent - index % extent);
}

}  // namespace

Rows::Rows(std::byte* data, tops_dtype dtype, const Dims& shape, const Dims& strides, AxisSet axes)
    : slices_(nest_of(shape, strides, all_axes(shape.rank()) & ~axes)),
      elements_(nest_of(shape, strides, axes)),
      count_(slices_.count()),
      width_(elements_.count()),
      // Empty rows have no memory to step through, and their address may be null.
      corner_{data, dtype, width_ == 0 ? 0 : inner_stride(slices_),
              width_ <= 1 ? 1 : inner_stride(elements_)},
      row_bytes_(corner_.row_stride * element_size(dtype)),
      plain_(slices_.rank() == 1 && elements_.rank() == 1 && corner_.col_stride == 1) {}

Rows::Rows(const tops_operand& x, AxisSet axes)
    : Rows(address_of(x), x.dtype, shape_of(x), strides_of(x), axes) {}

Rows Rows::contiguous(void* data, tops_dtype dtype, int64_t count, int64_t width) {
  return {static_cast<std::byte*>(data), dtype, {count, width}, {width, 1}, 0b10};
}

std::optional<Matrix> Rows::as_transposed(Range rows) const {
  if (!is_transposed() || inner_run(slices_, rows, rows.first) != rows) return std::nullopt;
  return corner_.at(slices_.offsets(rows.first)[0], 0);
}

// Calls visit(piece, rows, elements) for rectangles that each have one stride either way.
template <class Visit> void Rows::for_each_piece(Range rows, Range elements, Visit visit) const {
  if (elements.count == 0) return;
  if (slices_.rank() == 1 && elements_.rank() == 1) {
    return visit(corner_.at(rows.first, elements.first), rows, elements);
  }
  for (Range down = {rows.first, 0}; down.end() < rows.end();) {
    down = inner_run(slices_, rows, down.end());
    const int64_t row_offset = slices_.offsets(down.first)[0];
    for (Range along = {elements.first, 0}; along.end() < elements.end();) {
      along = inner_run(elements_, elements, along.end());
      Matrix piece = corner_;
      piece.data += (row_offset + elements_.offsets(along.first)[0]) * element_size(dtype());
      visit(piece, down, along);
    }
  }
}

void Rows::read(Range rows, Range elements, tops_dtype type, void* to, int64_t stride) const {
  const Matrix target = row_major(to, type, stride);
  for_each_piece(rows, elements, [&](Matrix piece, Range down, Range along) {
    transfer(target.at(down.first - rows.first, along.first - elements.first), piece, down.count,
             along.count);
  });
}

void Rows::write(Range rows, Range elements, tops_dtype type, const void* from, int64_t stride) const {
  const Matrix source = row_major(const_cast<void*>(from), type, stride);
  for_each_piece(rows, elements, [&](Matrix piece, Range down, Range along) {
    const Matrix part = source.at(down.first - rows.first, along.first - elements.first);
    if (piece.col_stride != 1 && piece.row_stride == 1)
      return transfer(piece.transposed(), part.transposed(), along.count, down.count);
    transfer(piece, part, down.count, along.count);
  });
}

}  // namespace tops::cpu::gemm
