#include "ops/nn/geometry/attention.h"

#include <cmath>

#include "layout/broadcast.h"

namespace tops {
namespace {

constexpr std::array kNames = {"q", "k", "v"};

int64_t extent(Call call, int slot, int axis) {
  const tops_operand& x = *call.input(slot);
  if (x.rank != call.input(AttentionLayout::kQ)->rank || (x.rank != 3 && x.rank != 4)) {
    fail(TOPS_ERROR_SHAPE, kNames[slot], " has shape ", shape_of(x),
         ", but q, k and v must all be [batch, heads, length, width], or all [batch, length, width]");
  }
  if (x.rank == 4 || axis == 0) return x.shape[axis];
  return axis == 1 ? 1 : x.shape[axis - 1];
}

int64_t shared_extent(Call call, int first, int second, int axis, const char* what) {
  if (extent(call, first, axis) != extent(call, second, axis)) {
    fail(TOPS_ERROR_SHAPE, kNames[first], " has shape ", shape_of(*call.input(first)), " and ",
         kNames[second], " has shape ", shape_of(*call.input(second)), ", but they must have the same ",
         what);
  }
  return extent(call, first, axis);
}

// A batch of 1 broadcasts.
int64_t whole_batch(Call call) {
  int longest = 0;
  for (const int slot : {1, 2}) {
    if (extent(call, longest, 0) == 1) longest = slot;
    if (extent(call, slot, 0) != 1) shared_extent(call, longest, slot, 0, "batch, or one of 1");
  }
  return extent(call, longest, 0);
}

}  // namespace

AttentionLayout::AttentionLayout(Call call)
    : has_heads(call.input(kQ)->rank == 4),
      batches(whole_batch(call)),
      heads(extent(call, kQ, 1)),
      key_heads(shared_extent(call, kK, kV, 1, "heads")),
      queries(extent(call, kQ, 2)),
      keys(shared_extent(call, kK, kV, 2, "length")),
      width(shared_extent(call, kQ, kK, 3, "width")),
      value_width(extent(call, kV, 3)),
      causal(call.flag("causal")),
      scale(1 / std::sqrt(static_cast<double>(std::max<int64_t>(width, 1)))),
      softcap(call.attr("softcap").real),
      dropout(call.attr("dropout").real) {
  if (group() * key_heads != heads)
    fail(TOPS_ERROR_SHAPE, "q has ", heads, " heads, which is no multiple of the ", key_heads, " of k and v");
  if (const tops_attr* given = call.find_attr("scale")) scale = given->real;
  // Further out it changes nothing, and could overflow.
  if (const tops_attr* given = call.find_attr("offset")) offset = std::clamp(given->integer, -queries, keys);
  if (dropout == 0) return;
  if (const tops_attr* given = call.find_attr("seed")) seed = static_cast<uint64_t>(given->integer);
}

View AttentionLayout::with_heads(const tops_operand& x) const {
  View view(x);
  if (!has_heads) view.insert(1);
  if (view.shape[0] != batches) view.erase(0).insert(0, batches);
  return view;
}

View AttentionLayout::mask_of(const tops_operand& mask) const {
  return with_heads(*broadcast_view(mask, as_given(scores_shape())).operand());
}

bool AttentionLayout::is_plain(Call call) const {
  const auto is_whole = [&](int slot) { return call.input(slot)->shape[0] == batches; };
  return has_heads && is_whole(kQ) && is_whole(kK) && is_whole(kV) && dropout == 0;
}

}  // namespace tops
