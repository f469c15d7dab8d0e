// A filter for searches with many queries, or of a constant base. It rules out most pairs by a GEMM of the
// rows quantised to 8 or 16 bits. Each pair has an error bound of its own, so no pair within its limit is
// ever ruled out.
#pragma once

#include "backends/cpu/distance/problem.h"
#include "backends/cpu/parallel/workers.h"

namespace tops::cpu::distance {

// Row i[n] of x with row j[n] of y. For any one i, j rises.
struct Candidates {
  int64_t* i;
  int64_t* j;
  int64_t count;
};

class Filter {
 public:
  virtual void set_band(Range band) = 0;

  // The pairs of a block whose keys may be within `limits`, which has an entry for each row of `x`. Null if
  // they are so many that computing the whole block is quicker.
  virtual const Candidates* find_candidates(Range x, Range y, const float* limits) = 0;

 protected:
  ~Filter() = default;
};

// Whether a filter can work, and could pay if it had enough queries or a quantised base.
bool can_filter(const Problem& problem);

// Null where a filter cannot work or would not pay.
Filter* make_filter(const Problem& problem, int64_t band_rows, BlockShape shape, Scratch& scratch);

}  // namespace tops::cpu::distance
