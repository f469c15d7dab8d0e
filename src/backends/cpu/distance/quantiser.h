// Rows rounded to small integers, with bounds on what the rounding lost.
#pragma once

#include "backends/cpu/distance/problem.h"
#include "backends/cpu/gemm/unpacked_kernel.h"

namespace tops::cpu::distance {

using gemm::kLanes;

inline constexpr int64_t kMaxQuantisedWidth = 4096;

// A relative margin that covers every float32 rounding in these bounds and in their use. The longest sum, of
// a row's squares on four lanes, errs by a quarter of it.
inline constexpr float kMargin = 0x1p-12F;

// An array for each fact about some quantised rows. With v a row after normalising and centring, and q its
// integers:
struct RowBounds {
  float* scale;    // v is about scale * q. NaN if the row is not finite, or too large to bound.
  float* error;    // at least |v - scale * q| + kMargin * norm
  float* norm;     // at least |v| and |scale * q|
  float* squared;  // at most |v|^2 (1 - kMargin / 2)
};

struct Quantised : RowBounds {
  Quantised(int64_t rows, int64_t words_in_row, Scratch& scratch);

  int64_t words;  // in each row of q
  int32_t* q;
};

class Quantiser {
 public:
  // `per_word` is 4 for bytes or 2 for int16. With `normalise`, each row is first divided by its length.
  Quantiser(int64_t width, int per_word, bool normalise, Scratch& scratch);

  static int64_t padded_width(int64_t width, int per_word) {
    return round_up(width, per_word * kLanes<float>);
  }
  int64_t words() const { return padded_width_ / per_word_; }

  // A point near the middle of `rows`, which need only be near for the bounds to be tight.
  void find_centre(const Rows& rows);
  void set_centre(const float* centre) { std::copy_n(centre, padded_width_, centre_); }
  const float* centre() const { return centre_; }

  // Adds `bias` to each integer. Elements are permuted within a row, the same way in every row.
  void quantise(const Rows& rows, Range range, bool centred, int bias, Quantised& to);

 private:
  using V = Vec<float>;

  V inverse_lengths(const std::byte* const* pointers) const;
  template <int PerWord>
  void quantise_group(const std::byte* const* pointers, const float* centre, int bias, Quantised& to,
                      int64_t first, const RowSelection& next) const;

  int64_t padded_width_;
  int per_word_;
  bool normalise_;
  float levels_;
  gemm::RowReader reader_;
  float* centre_;
  float* origin_;
};

}  // namespace tops::cpu::distance
