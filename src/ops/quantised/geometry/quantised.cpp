#include "ops/quantised/geometry/quantised.h"

#include "base/checked.h"
#include "layout/broadcast.h"

namespace tops {
namespace {

BlockFormat format_of(Call call) {
  const std::string_view name = call.attr("format").string;
  const auto found = std::ranges::find(kBlockSizes, name, &BlockSize::name);
  if (found == kBlockSizes.end()) fail(TOPS_ERROR_INTERNAL, "there is no format ", name);
  return static_cast<BlockFormat>(found - kBlockSizes.begin());
}

int64_t row_length(const tops_operand& x, const char* name) {
  if (x.rank == 0) fail(TOPS_ERROR_SHAPE, name, " must have at least one axis");
  return x.shape[x.rank - 1];
}

// Scales or zero points with an axis for the groups. `rows` is the blocks or their floats.
View with_group_axis(const tops_operand& factors, const tops_operand& rows) {
  View view(factors);
  return factors.rank < rows.rank ? view.insert(factors.rank) : view;
}

Dims grouped_shape(const QuantisedMatrix& matrix, const tops_operand& rows) {
  Dims shape = shape_of(rows);
  shape.back() = matrix.groups;
  return shape;
}

int64_t group_size_of(Call call, int64_t width, int64_t groups) {
  const tops_attr* given = call.find_attr("group_size");
  if (given == nullptr) return ceil_div(width, std::max<int64_t>(groups, 1));
  if (given->integer < 1) fail(TOPS_ERROR_ARGUMENT, "group_size must be 1 or more, but is ", given->integer);
  return std::min(given->integer, width);
}

QuantisedMatrix with_groups(Call call, BlockFormat format, int64_t blocks_in_row, const tops_operand& rows,
                            const tops_operand* scales, const tops_operand* zero_points) {
  const BlockSize& block = block_size(format);
  const int64_t width = checked_mul(blocks_in_row, block.elements, "the width");
  QuantisedMatrix matrix = {format, width, checked_mul(blocks_in_row, block.bytes, "the size of a row"),
                            std::max<int64_t>(width, 1), 1};
  if (!is_plain(format)) {
    if (scales == nullptr && zero_points == nullptr && call.find_attr("group_size") == nullptr) return matrix;
    fail(TOPS_ERROR_ARGUMENT, block.name, " keeps its scales in its blocks, so it takes no ",
         scales != nullptr        ? "scales"
         : zero_points != nullptr ? "zero_points"
                                  : "group_size");
  }
  if (scales == nullptr) fail(TOPS_ERROR_ARGUMENT, "the format ", block.name, " needs scales");
  if (!is_float(scales->dtype) && !is_scalar(*scales))
    fail(TOPS_ERROR_TYPE, "scales must be a float, but is ", dtype_name(scales->dtype));
  if (zero_points != nullptr && zero_points->dtype == TOPS_BOOL)
    fail(TOPS_ERROR_TYPE, "zero_points must be numbers, but is bool");

  const std::array all = {std::pair(scales, "scales"), std::pair(zero_points, "zero_points")};
  int64_t groups = 1;
  for (const auto& [factors, name] : all) {
    if (factors != nullptr) groups = std::max(groups, with_group_axis(*factors, rows).shape.back());
  }
  matrix.group_size = std::max<int64_t>(group_size_of(call, width, groups), 1);
  matrix.groups = ceil_div(width, matrix.group_size);
  const Dims shape = grouped_shape(matrix, rows);
  for (const auto& [factors, name] : all) {
    if (factors == nullptr || broadcasts_to(with_group_axis(*factors, rows).shape, shape)) continue;
    fail(TOPS_ERROR_SHAPE, name, " has shape ", shape_of(*factors),
         ", but must be one number, one for each row ", Dims(rows.shape, rows.rank - 1),
         ", or one for each group ", shape, ", as a row has ", width, " weights in groups of ",
         matrix.group_size);
  }
  return matrix;
}

}  // namespace

QuantisedMatrix quantised_matrix(Call call, const tops_operand& blocks, const tops_operand* scales,
                                 const tops_operand* zero_points) {
  const BlockFormat format = format_of(call);
  const BlockSize& block = block_size(format);
  if (blocks.dtype != TOPS_UINT8 && (blocks.dtype != TOPS_INT8 || format != BlockFormat::Int8))
    fail(TOPS_ERROR_TYPE, "blocks must be uint8, but is ", dtype_name(blocks.dtype));
  const int64_t bytes = row_length(blocks, "blocks");
  if (bytes % block.bytes != 0) {
    fail(TOPS_ERROR_SHAPE, "blocks has rows of ", bytes, " bytes (shape ", shape_of(blocks),
         "), which is not a multiple of the ", block.bytes, " bytes in a block of ", block.name);
  }
  return with_groups(call, format, bytes / block.bytes, blocks, scales, zero_points);
}

QuantisedMatrix quantised_matrix_from(Call call, const tops_operand& x, const tops_operand* scales,
                                      const tops_operand* zero_points) {
  const BlockFormat format = format_of(call);
  const BlockSize& block = block_size(format);
  const int64_t width = row_length(x, "x");
  if (width % block.elements != 0) {
    fail(TOPS_ERROR_SHAPE, "x has rows of ", width, " elements (shape ", shape_of(x),
         "), which is not a multiple of the ", block.elements, " in a ", is_plain(format) ? "byte" : "block",
         " of ", block.name);
  }
  return with_groups(call, format, width / block.elements, x, scales, zero_points);
}

View per_group(const QuantisedMatrix& matrix, const tops_operand& blocks, const tops_operand& factors) {
  return broadcast_view(*with_group_axis(factors, blocks).operand(), grouped_shape(matrix, blocks));
}

}  // namespace tops
