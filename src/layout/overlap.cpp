#include "layout/overlap.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "base/checked.h"
#include "base/dims.h"
#include "base/dtype.h"

namespace tops {
namespace {

// Keeps every sum below within 64 bits. No machine addresses this much.
constexpr int64_t kMaxSpan = int64_t{1} << 60;
// A few milliseconds of search.
constexpr int64_t kMaxSteps = int64_t{1} << 20;

// Any of 0, step, 2 step, ... last * step.
struct Term {
  int64_t step;
  int64_t last;
};

class Terms {
 public:
  // Keeps the longest steps first.
  void add(Term term) {
    if (term.step == 0 || term.last == 0) return;
    int place = count_++;
    for (; place > 0 && terms_[place - 1].step < term.step; --place) terms_[place] = terms_[place - 1];
    terms_[place] = term;
  }

  // Returns false if the operand spans too much to reason about.
  bool add_axes(const tops_operand& x, int64_t scale) {
    int64_t span = 0;
    for (int axis = 0; axis < x.rank; ++axis) {
      if (x.shape[axis] == 1) continue;
      const int64_t last = x.shape[axis] - 1;
      const int64_t limit = (kMaxSpan - span) / scale / last;
      if (x.strides[axis] > limit || x.strides[axis] < -limit) return false;
      const int64_t step = std::abs(x.strides[axis]) * scale;
      span += step * last;
      add({step, last});
    }
    return true;
  }

  // Joins each term into a finer one that fills the gaps between its values.
  void merge() {
    for (int fine = count_ - 1; fine > 0; --fine) {
      for (int coarse = fine - 1; coarse >= 0; --coarse) {
        const int64_t ratio = terms_[coarse].step / terms_[fine].step;
        if (terms_[coarse].step % terms_[fine].step != 0 || ratio > terms_[fine].last + 1) continue;
        terms_[fine].last += ratio * terms_[coarse].last;
        std::copy(terms_.begin() + coarse + 1, terms_.begin() + count_, terms_.begin() + coarse);
        --count_;
        --fine;
      }
    }
  }

  int count() const { return count_; }
  const Term& operator[](int i) const { return terms_[i]; }

  static constexpr int kCapacity = 2 * kMaxRank;

 private:
  std::array<Term, kCapacity> terms_;
  int count_ = 0;
};

// The x in [0, modulus) with a x = 1, for `a` coprime to the modulus.
int64_t modular_inverse(int64_t a, int64_t modulus) {
  int64_t x = 1;
  int64_t next_x = 0;
  int64_t b = modulus;
  do {
    const int64_t quotient = a / b;
    a = std::exchange(b, a - quotient * b);
    x = std::exchange(next_x, x - quotient * next_x);
  } while (b != 0);
  return (x % modulus + modulus) % modulus;
}

// Decides whether a target is a sum of one value from each term, choosing the coarsest term's first. A choice
// must leave what the remaining terms can reach and what their common divisor divides; for the layouts that
// slicing and permuting give, that leaves one or two choices at each level.
class SumSearch {
 public:
  explicit SumSearch(const Terms& terms) : terms_(terms) {
    terms_.merge();
    levels_[terms_.count()] = {0, 0, 1, 0};
    for (int i = terms_.count() - 1; i >= 0; --i) {
      const Level& rest = levels_[i + 1];
      const int64_t divisor = std::gcd(terms_[i].step, rest.divisor);
      const int64_t period = std::max<int64_t>(rest.divisor / divisor, 1);
      levels_[i] = {rest.reach + terms_[i].step * terms_[i].last, divisor, period,
                    modular_inverse(terms_[i].step / divisor, period)};
    }
  }

  Overlap find(int64_t target) {
    const Level& all = levels_[0];
    if (target == 0) return Overlap::Yes;
    if (target < 0 || target > all.reach || target % all.divisor != 0) return Overlap::No;
    return descend(0, target);
  }

 private:
  // Facts about the terms from one on.
  struct Level {
    int64_t reach;    // their largest sum
    int64_t divisor;  // of all their sums
    int64_t period;   // between the multiples of the first that leave the rest something divisible
    int64_t inverse;  // of step / divisor, modulo the period
  };

  // The target is within this level's reach, and its divisor divides it.
  Overlap descend(int i, int64_t target) {
    if (i == terms_.count() - 1) return Overlap::Yes;
    const Term& term = terms_[i];
    const Level& level = levels_[i];
    const int64_t least = ceil_div(std::max<int64_t>(target - levels_[i + 1].reach, 0), term.step);
    const int64_t most = std::min(term.last, target / term.step);
    const auto residue =
        static_cast<int64_t>(static_cast<__int128>(target / level.divisor) * level.inverse % level.period);
    const int64_t first = least + (residue - least % level.period + level.period) % level.period;
    for (int64_t x = first; x <= most; x += level.period) {
      if (++steps_ > kMaxSteps) return Overlap::Undecided;
      const Overlap found = descend(i + 1, target - x * term.step);
      if (found != Overlap::No) return found;
    }
    return Overlap::No;
  }

  Terms terms_;
  std::array<Level, Terms::kCapacity + 1> levels_;
  int64_t steps_ = 0;
};

bool is_empty(const tops_operand& x) { return std::find(x.shape, x.shape + x.rank, 0) != x.shape + x.rank; }

uint64_t origin(const tops_operand& x) {
  return reinterpret_cast<uintptr_t>(x.data) + static_cast<uint64_t>(x.byte_offset);
}

// Bytes from the origin to the start of the lowest element (direction -1) or the highest (1).
int64_t extreme(const tops_operand& x, int direction) {
  int64_t elements = 0;
  for (int axis = 0; axis < x.rank; ++axis) {
    if ((x.strides[axis] > 0) == (direction > 0)) elements += x.strides[axis] * (x.shape[axis] - 1);
  }
  return elements * dtype_size(x.dtype);
}

}  // namespace

// Walking up from a's lowest byte and down from b's highest, the two meet in a shared byte exactly when the
// steps of both, and some bytes within the two elements, add up to the distance between those ends.
Overlap overlap(const tops_operand& a, const tops_operand& b) {
  if (is_empty(a) || is_empty(b)) return Overlap::No;
  const int a_size = dtype_size(a.dtype);
  const int b_size = dtype_size(b.dtype);
  Terms terms;
  if (!terms.add_axes(a, a_size) || !terms.add_axes(b, b_size)) return Overlap::Undecided;
  const auto apart = static_cast<int64_t>(origin(b) - origin(a));
  if (apart > 4 * kMaxSpan || apart < -4 * kMaxSpan) return Overlap::No;
  const int64_t distance = apart + extreme(b, 1) + b_size - 1 - extreme(a, -1);

  SumSearch search(terms);
  for (int within = 0; within <= a_size + b_size - 2; ++within) {
    const Overlap found = search.find(distance - within);
    if (found != Overlap::No) return found;
  }
  return Overlap::No;
}

// Two indices collide if their difference d has sum(step d) = 0. Take the coarsest axis on which they differ:
// there d is in [1, last], and on the finer ones in [-last, last]. Both ranges are shifted to start at 0.
Overlap self_overlap(const tops_operand& x) {
  if (is_empty(x)) return Overlap::No;
  for (int axis = 0; axis < x.rank; ++axis) {
    if (x.strides[axis] == 0 && x.shape[axis] > 1) return Overlap::Yes;
  }
  Terms axes;
  if (!axes.add_axes(x, 1)) return Overlap::Undecided;

  Terms finer;
  int64_t finer_reach = 0;
  for (int i = axes.count() - 1; i >= 0; --i) {
    const Term& axis = axes[i];
    if (axis.step <= finer_reach) {
      Terms terms = finer;
      terms.add({axis.step, axis.last - 1});
      const Overlap found = SumSearch(terms).find(finer_reach - axis.step);
      if (found != Overlap::No) return found;
    }
    finer.add({axis.step, 2 * axis.last});
    finer_reach += axis.step * axis.last;
  }
  return Overlap::No;
}

bool same_elements(const tops_operand& a, const tops_operand& b) {
  if (origin(a) != origin(b) || dtype_size(a.dtype) != dtype_size(b.dtype) || a.rank != b.rank) return false;
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.shape[axis] != b.shape[axis]) return false;
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

}  // namespace tops
