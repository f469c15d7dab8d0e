#include "ops/einsum/matrices.h"

#include <cmath>

#include "layout/loop_nest.h"

namespace tops::ops::einsum {
namespace {

constexpr std::array kRoles = {kLeft, kRight, kResult};
constexpr unsigned kAllRoles = 0b111;

// In a product of so few terms a copy costs more than any strides do.
constexpr double kFewTerms = 1 << 12;
// With this many rows or columns a GEMM gains little from more.
constexpr int64_t kAmpleRun = 64;

Labels set_of(const Dims& labels) {
  Labels set = 0;
  for (const int64_t label : labels) set |= only(label);
  return set;
}

Labels innermost_of(const Factor& x) {
  if (x.memory == nullptr) return 0;
  Labels found = 0;
  for (const int64_t label : in_memory_order(x, x.labels)) found = x.stride(label) != 0 ? only(label) : found;
  return found;
}

}  // namespace

Dims in_memory_order(const Factor& x, Labels labels) {
  Dims list = list_labels(labels);
  for (int n = 1; n < list.rank(); ++n) {
    for (int at = n; at > 0 && std::abs(x.stride(list[at - 1])) < std::abs(x.stride(list[at])); --at)
      std::swap(list[at - 1], list[at]);
  }
  return list;
}

Matrices::Matrices(const Equation& equation, const Factors& factors)
    : equation_(equation), factors_(factors) {
  if (equation.size(factors[kLeft].labels | factors[kRight].labels) > kFewTerms)
    std::ranges::transform(factors, innermost_.begin(), innermost_of);
  choose_inner();
  const unsigned needed = moved_ | (factors[kResult].memory == nullptr ? 1U << kResult : 0);
  if (arrange(needed)) return;
  unsigned best = kAllRoles;
  double least = HUGE_VAL;
  for (unsigned moved = needed + 1; moved <= kAllRoles; ++moved) {
    double elements = 0;
    for (const Role role : kRoles)
      elements += (moved >> role & 1) != 0 ? equation.size(factors[role].labels) : 0;
    if ((moved & needed) != needed || elements >= least || !arrange(moved)) continue;
    best = moved;
    least = elements;
  }
  arrange(best);
}

// The order of these labels is that of the summation, so it does not follow the other labels' extents.
void Matrices::choose_inner() {
  const Labels labels = factors_[kLeft].labels & factors_[kRight].labels & ~factors_[kResult].labels;
  const auto is_run = [&](Role role) {
    for (int n = 1; n < inner_.rank(); ++n) {
      if (!continues(role, inner_[n - 1], inner_[n])) return false;
    }
    return true;
  };
  inner_ = in_memory_order(factors_[kLeft], labels);
  if (!is_run(kLeft)) inner_ = in_memory_order(factors_[kRight], labels);
  for (const Role side : {kLeft, kRight}) moved_ |= is_run(side) ? 0 : 1U << side;
}

// Returns whether moving those factors is enough.
bool Matrices::arrange(unsigned moved) {
  moved_ = moved;
  for (const Role side : {kLeft, kRight}) runs_[side] = choose_run(side);
  return std::popcount(batch_labels()) <= kMaxRank - 2 && is_efficient();
}

bool Matrices::continues(Role role, int64_t outer, int64_t inner) const {
  int64_t next = 0;
  return moves(role) ||
         (!__builtin_mul_overflow(factors_[role].stride(inner), equation_.extent(inner), &next) &&
          next == factors_[role].stride(outer));
}

// The longest run of a side's own labels, of those that hold an innermost label if any do.
Dims Matrices::choose_run(Role side) const {
  const Dims labels =
      in_memory_order(factors_[moves(side) && !moves(kResult) ? kResult : side], free_labels(side));
  const Labels wanted = (moves(side) ? 0 : innermost_[side]) | (moves(kResult) ? 0 : innermost_[kResult]);
  const auto merit = [&](const Dims& run) { return std::pair((set_of(run) & wanted) != 0, count(run)); };
  Dims best;
  for (int first = 0, end = 1; end <= labels.rank(); ++end) {
    if (end < labels.rank() && continues(side, labels[end - 1], labels[end]) &&
        continues(kResult, labels[end - 1], labels[end]))
      continue;
    const Dims run(labels.data() + first, end - first);
    if (first == 0 || merit(run) > merit(best)) best = run;
    first = end;
  }
  return best;
}

// Kernels want large matrices, whose neighbours in memory are in the same matrix.
bool Matrices::is_efficient() const {
  if (innermost_ == std::array<Labels, 3>{}) return true;
  const Labels batch = batch_labels();
  return std::ranges::none_of(kRoles, [&](Role role) {
    const bool is_short =
        role != kResult && (free_labels(role) & batch) != 0 && count(runs_[role]) < kAmpleRun;
    return is_short || (!moves(role) && (innermost_[role] & batch) != 0);
  });
}

int64_t Matrices::count(const Dims& run) const {
  int64_t product = 1;
  for (const int64_t label : run) product *= equation_.extent(label);
  return product;
}

Labels Matrices::batch_labels() const {
  return factors_[kResult].labels & ~set_of(runs_[kLeft]) & ~set_of(runs_[kRight]);
}

// The innermost label stays in the last axis, since a copy that transposes is slower.
Dims Matrices::layout(Role role) const {
  const bool is_transposed = (innermost_[role] & set_of(down(role))) != 0;
  Dims labels = list_labels(factors_[role].labels & batch_labels());
  for (const int64_t label : is_transposed ? across(role) : down(role)) labels.push_back(label);
  for (const int64_t label : is_transposed ? down(role) : across(role)) labels.push_back(label);
  return labels;
}

std::array<View, 3> Matrices::views() const {
  const Dims batch = list_labels(batch_labels());
  const auto each = [&](auto value_of) {
    Dims values;
    for (const int64_t label : batch) values.push_back(value_of(label));
    return values;
  };
  LoopNest nest(each([&](int64_t label) { return equation_.extent(label); }));
  for (const Factor& x : factors_) nest.add_operand(each([&](int64_t label) { return x.stride(label); }));
  nest.merge();
  const auto view_of = [&](Role role) {
    const Factor& x = factors_[role];
    View view(*x.memory);
    view.shape = view.strides = {};
    for (int axis = 0; axis < nest.rank(); ++axis) {
      // matmul broadcasts from its other operand, and needs one of the two to have the extent.
      const bool is_shared = role != kResult && nest.stride(role, axis) == 0 &&
                             (role == kRight || nest.stride(kRight, axis) != 0);
      view.shape.push_back(is_shared ? 1 : nest.extent(axis));
      view.strides.push_back(nest.stride(role, axis));
    }
    for (const Dims* run : {&down(role), &across(role)}) {
      view.shape.push_back(count(*run));
      view.strides.push_back(run->rank() == 0 ? 1 : x.stride(run->back()));
    }
    return view;
  };
  return {view_of(kLeft), view_of(kRight), view_of(kResult)};
}

}  // namespace tops::ops::einsum
