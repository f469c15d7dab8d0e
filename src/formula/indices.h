// Indices along an axis and a histogram's bins, on plain numbers.
#pragma once

namespace tops {
namespace formula {

// A negative index counts from the end. The result is out of range, as an unsigned number, if the index is.
inline int64_t wrapped_index(int64_t index, int64_t extent) { return index < 0 ? index + extent : index; }
inline bool is_inside(int64_t position, int64_t extent) { return uint64_t(position) < uint64_t(extent); }

// Equal parts of a range, of which the last includes its end.
struct Bins {
  Float64 origin;  // from which the ends are measured
  Float64 low;
  Float64 high;
  int64_t count;

  // A range of one point gets a width of 1, measured from that point: added to a large one, 0.5 could be
  // rounded or lost.
  static Bins between(Float64 least, Float64 most, int64_t bins) {
    if (least == most) return {least, Float64(-0.5f), Float64(0.5f), bins};
    return {Float64(0.0f), least, most, bins};
  }

  // The index of the bin that holds `number`, or `count` if none does.
  int64_t of(Float64 number) const {
    const Float64 x = number - origin;
    if (!(x >= low && x <= high)) return count;
    // A power of two keeps the widest ranges from overflowing, and rounds nothing in others.
    const Float64 scale = high - low > 1e30f ? 5.42101086e-20f * 0.125f : 1.0f;
    const Float64 position = (x * scale - low * scale) * Float64(count) / (high * scale - low * scale);
    return position < Float64(count) ? int64_t(position) : count - 1;
  }
};

}  // namespace formula
}  // namespace tops
