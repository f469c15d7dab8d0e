// A call's stream of random words (formula/random.h), for kernels that make integers of them.
#pragma once

#include "backends/common/random_call.h"
#include "backends/cpu/parallel/range.h"
#include "backends/cpu/simd/formulas.h"
// These need the primitives.
#include "formula/random.h"
#include "formula/sampling.h"

namespace tops::cpu {

// Positions count from the call's offset. A range has at most kTile of them.
class RandomStream {
 public:
  static constexpr int64_t kTile = 1024;

  RandomStream(Call call, int counter_slot);

  // The high (0) or low (1) half of each position's Fraction.
  void draw_half(Range positions, uint32_t half, uint64_t* bits) const;
  // The high half, but with only its first word drawn. The second is 0.
  void draw_first_word(Range positions, uint64_t* bits) const;
  formula::Fraction fraction_at(int64_t position) const;
  // Each position's integer_up_to(greatest).
  void draw_up_to(Range positions, uint64_t greatest, uint64_t* values) const;

 private:
  uint64_t seed_;
  uint64_t counter_;
  uint64_t offset_;
};

}  // namespace tops::cpu
