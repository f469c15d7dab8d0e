#include "layout/overlap.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <tuple>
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
    int position = count_++;
    for (; position > 0 && terms_[position - 1].step < term.step; --position)
      terms_[position] = terms_[position - 1];
    terms_[position] = term;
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

  // Merges each term into a finer one that fills the gaps between its values.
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

// Splits a list into groups that share no byte with each other. Operands whose ranges interleave, as columns
// do, are told apart by their ranges modulo a stride.
class PairSearch {
 public:
  using List = std::span<Footprint>;
  using Visit = FunctionRef<void(const Footprint&, const Footprint&)>;

  explicit PairSearch(Visit visit) : visit_(visit) {}

  void run(List list) const {
    for (Footprint& x : list) std::tie(x.low, x.high) = std::pair(x.begin, x.end);
    std::ranges::sort(list, {}, [](const Footprint& x) { return std::pair(x.space, x.low); });
    split(list, kMaxSpan, kMaxRank);
  }

 private:
  static constexpr size_t kShortList = 8;

  static int64_t step_of(const tops_operand& x, int axis) {
    return x.shape[axis] > 1 ? std::abs(x.strides[axis]) * dtype_size(x.dtype) : 0;
  }

  // The list is in the order of `low`.
  void split(List list, int64_t modulus, int tries) const {
    for (size_t first = 0, end = 0; first < list.size(); first = end) {
      int64_t high = list[first].high;
      for (++end; end < list.size() && list[end].space == list[first].space && list[end].low < high; ++end)
        high = std::max(high, list[end].high);
      refine(list.subspan(first, end - first), modulus, tries);
    }
  }

  // Tries the longest stride of a written operand that is below `above`.
  void refine(List list, int64_t above, int tries) const {
    if (list.size() == 1) return;
    int64_t modulus = 0;
    for (const Footprint& x : list) {
      for (int axis = 0; x.is_written && axis < x.operand->rank; ++axis) {
        const int64_t step = step_of(*x.operand, axis);
        if (step < above) modulus = std::max(modulus, step);
      }
    }
    if (list.size() <= kShortList || modulus == 0 || tries == 0) return visit_pairs(list);
    int64_t wrapped = 0;  // how far the ranges that pass the modulus reach from 0
    for (Footprint& x : list) {
      int64_t width = x.end - x.begin;
      for (int axis = 0; axis < x.operand->rank; ++axis) {
        const int64_t step = step_of(*x.operand, axis);
        if (step % modulus == 0) width -= step * (x.operand->shape[axis] - 1);
      }
      x.low = (x.begin % modulus + modulus) % modulus;
      x.high = x.low + std::min(width, modulus);
      wrapped = std::max(wrapped, x.high - modulus);
    }
    // Ranges near 0 that meet a wrapped range move up by the modulus, so that they sort after it.
    std::ranges::sort(list, {}, &Footprint::low);
    auto gap = list.begin();
    for (; gap != list.end() && gap->low < wrapped; ++gap) {
      wrapped = std::max(wrapped, gap->high);
      gap->low += modulus;
      gap->high += modulus;
    }
    if (gap == list.end()) return refine(list, modulus, tries - 1);
    std::rotate(list.begin(), gap, list.end());
    split(list, modulus, tries - 1);
  }

  // Those whose whole ranges meet.
  void visit_pairs(List list) const {
    std::ranges::sort(list, {},
                      [](const Footprint& x) { return std::tuple(!x.is_written, x.begin, x.rule, x.index); });
    const auto first_read = std::ranges::find(list, false, &Footprint::is_written);
    const List read(first_read, list.end());
    const List written = without_repeats({list.begin(), first_read});
    const auto from = [](List sorted, int64_t begin) {
      return std::ranges::lower_bound(sorted, begin, {}, &Footprint::begin);
    };
    for (auto x = written.begin(); x != written.end(); ++x) {
      for (auto y = x + 1; y != written.end() && y->begin < x->end; ++y) visit_(*y, *x);
      for (auto y = from(read, x->begin); y != read.end() && y->begin < x->end; ++y) visit_(*x, *y);
    }
    for (const Footprint& y : read) {
      for (auto x = from(written, y.begin + 1); x != written.end() && x->begin < y.end; ++x) visit_(*x, y);
    }
  }

  List without_repeats(List written) const {
    size_t kept = 0;
    for (const Footprint& x : written) {
      if (kept > 0 && written[kept - 1].rule == x.rule &&
          same_elements(*written[kept - 1].operand, *x.operand)) {
        visit_(x, written[kept - 1]);
      } else {
        written[kept++] = x;
      }
    }
    return written.first(kept);
  }

  Visit visit_;
};

}  // namespace

void for_each_near_pair(std::span<Footprint> list,
                        FunctionRef<void(const Footprint&, const Footprint&)> visit) {
  PairSearch(visit).run(list);
}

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
