// How a product of two factors is seen as a matmul, with as little copying as will keep it fast.
#pragma once

#include "ops/einsum/contraction.h"

namespace tops::ops::einsum {

enum Role { kLeft, kRight, kResult };
using Factors = std::array<Factor, 3>;

// Some of x's labels, from its outermost to its innermost.
Dims in_memory_order(const Factor& x, Labels labels);

// Each axis of the matrices is a run of labels that one stride steps through. The other labels are batch
// axes.
class Matrices {
 public:
  // The result may have no memory yet.
  Matrices(const Equation& equation, const Factors& factors);

  // Whether the factor must first be given new memory, in the order of `layout`.
  bool moves(Role role) const { return (moved_ >> role & 1) != 0; }
  Dims layout(Role role) const;

  // Once the factors have moved.
  std::array<View, 3> views() const;

 private:
  void choose_inner();
  bool arrange(unsigned moved);
  Dims choose_run(Role side) const;
  bool continues(Role role, int64_t outer, int64_t inner) const;
  bool is_efficient() const;
  int64_t count(const Dims& run) const;
  const Dims& down(Role role) const { return role == kRight ? inner_ : runs_[kLeft]; }
  const Dims& across(Role role) const { return role == kLeft ? inner_ : runs_[kRight]; }
  Labels free_labels(Role side) const { return factors_[side].labels & ~factors_[1 - side].labels; }
  Labels batch_labels() const;

  const Equation& equation_;
  const Factors& factors_;
  std::array<Labels, 3> innermost_ = {};  // of each factor, as it was given
  unsigned moved_ = 0;                    // a bit for each role
  std::array<Dims, 2> runs_;              // the result's rows and its columns
  Dims inner_;
};

}  // namespace tops::ops::einsum
