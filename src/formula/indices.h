// Places along an axis, on plain numbers.
#pragma once

namespace tops {
namespace formula {

// A negative index counts from the end. The result is out of range, as an unsigned number, if the index is.
inline int64_t wrapped_index(int64_t index, int64_t extent) { return index < 0 ? index + extent : index; }
inline bool is_inside(int64_t place, int64_t extent) { return uint64_t(place) < uint64_t(extent); }

// Equal parts of a range, of which the last includes its end.
struct Bins {
  Float64 low;
  Float64 high;
  int64_t count;

  // A range of one point gets a width of 1.
  static Bins between(Float64 least, Float64 most, int64_t bins) {
    const Float64 margin = least == most ? 0.5f : 0.0f;
    return {least - margin, most + margin, bins};
  }

  // `count` for a number that is in none.
  int64_t of(Float64 x) const {
    if (!(x >= low && x <= high)) return count;
    if (low == high) return count / 2;  // a point so large that the margin was lost
    // A power of two keeps the widest ranges from overflowing, and rounds nothing in others.
    const Float64 scale = high - low > 1e30f ? 5.42101086e-20f * 0.125f : 1.0f;
    const Float64 place = (x * scale - low * scale) * Float64(count) / (high * scale - low * scale);
    return place < Float64(count) ? int64_t(place) : count - 1;
  }
};

}  // namespace formula
}  // namespace tops
