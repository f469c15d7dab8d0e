#include "ops/nn/geometry/attention.h"

#include <cmath>

namespace tops {
namespace {

constexpr std::array kNames = {"q", "k", "v"};

int64_t extent(Call call, int slot, int axis) {
  const tops_operand& x = *call.input(slot);
  if (x.rank != 4)
    fail(TOPS_ERROR_SHAPE, kNames[slot], " has shape ", shape_of(x),
         ", but must be [batch, heads, length, width]");
  return x.shape[axis];
}

int64_t shared_extent(Call call, int first, int second, int axis, const char* what) {
  if (extent(call, first, axis) != extent(call, second, axis)) {
    fail(TOPS_ERROR_SHAPE, kNames[first], " has shape ", shape_of(*call.input(first)), " and ",
         kNames[second], " has shape ", shape_of(*call.input(second)), ", but they must have the same ",
         what);
  }
  return extent(call, first, axis);
}

}  // namespace

AttentionLayout::AttentionLayout(Call call)
    : batches(shared_extent(call, kQ, kK, 0, "batch")),
      heads(extent(call, kQ, 1)),
      key_heads(shared_extent(call, kK, kV, 1, "heads")),
      queries(extent(call, kQ, 2)),
      keys(shared_extent(call, kK, kV, 2, "length")),
      width(shared_extent(call, kQ, kK, 3, "width")),
      value_width(extent(call, kV, 3)),
      causal(call.flag("causal")),
      scale(1 / std::sqrt(static_cast<double>(std::max<int64_t>(width, 1)))),
      softcap(call.attr("softcap").real) {
  shared_extent(call, kK, kV, 0, "batch");
  if (group() * key_heads != heads)
    fail(TOPS_ERROR_SHAPE, "q has ", heads, " heads, which is no multiple of the ", key_heads, " of k and v");
  if (const tops_attr* given = call.find_attr("scale")) scale = given->real;
  // Further out it changes nothing, and could overflow.
  if (const tops_attr* given = call.find_attr("offset")) offset = std::clamp(given->integer, -queries, keys);
}

}  // namespace tops
