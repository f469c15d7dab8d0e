#include "ops/nn/geometry/rotary.h"

#include <cmath>
#include <numbers>

namespace tops {

int64_t rope_width(Call call, const tops_operand& x) {
  const tops_attr* width = call.find_attr("width");
  return width != nullptr ? width->integer : x.shape[x.rank - 1];
}

std::array<View, 2> rope_pairs(Call call, const tops_operand& x) {
  const int64_t pairs = rope_width(call, x) / 2;
  const bool interleaved = call.flag("interleaved");
  std::array<View, 2> views = {View(x).slice(x.rank - 1, 0, pairs),
                               View(x).slice(x.rank - 1, interleaved ? 1 : pairs, pairs)};
  for (View& view : views) view.strides.back() *= interleaved ? 2 : 1;
  return views;
}

View stored_positions(const tops_operand& positions) {
  View stored(positions);
  for (int axis = 0; axis < positions.rank; ++axis) {
    if (stored.strides[axis] == 0) stored.shape[axis] = 1;
  }
  return stored;
}

void rope_frequencies(double theta, int64_t pairs, std::span<uint64_t> frequencies) {
  const long double ratio =
      std::pow(static_cast<long double>(theta), -1.0L / static_cast<long double>(pairs));
  long double revolutions = 0.5L / std::numbers::pi_v<long double>;
  std::ranges::fill(frequencies, 0);
  for (int64_t i = 0; i < pairs; ++i, revolutions *= ratio) {
    const long double fraction = revolutions < 1 ? revolutions : revolutions - std::floor(revolutions);
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): never negative, and too large for llround
    frequencies[i] = static_cast<uint64_t>(fraction * 0x1p64L + 0.5L);
  }
}

}  // namespace tops
