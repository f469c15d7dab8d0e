// The 8-bit form of a constant base, which a search reads in place of the base itself. It is made once, by
// the filter's own quantiser, and lies in panels as the GEMM's micro-kernel takes them.
#pragma once

#include <optional>

#include "backends/cpu/distance/quantiser.h"
#include "backends/cpu/gemm/micro_kernel.h"

namespace tops::cpu::distance {

class QuantisedBase {
 public:
  static constexpr int kPerWord = 4;
  static constexpr int kBias = 128;  // of each integer, so that it is an unsigned byte
  static constexpr int64_t kPanelRows = gemm::kPanelVectors * kLanes<float>;

  // Whether a form would serve the problem's search, and repay its memory.
  static bool suits(const Problem& problem);
  // Empty if the search's base is no constant, or there is no memory for its form.
  static std::optional<QuantisedBase> of(Call call, const Problem& problem);

  const float* centre() const { return centre_; }
  // Of the rows from `first` on. They are padded to whole panels.
  RowBounds bounds(int64_t first) const;
  // For each word of a row, that word of all the panel's rows. `first` is a multiple of kPanelRows.
  int32_t* panel(int64_t first) const { return words_ + first * words_in_row_; }

 private:
  QuantisedBase(const Problem& problem, std::byte* form);

  void fill(Call call, const Problem& problem) const;

  int64_t rows_;
  int64_t words_in_row_;
  float* centre_;
  float* bounds_;
  int32_t* words_;
};

}  // namespace tops::cpu::distance
