// The metrics between two vectors, and their gradients, straight from the definitions.
#pragma once

#include <span>

#include "conformance/references/axes.h"

namespace tops::conformance {

struct MetricRule;

// Each metric's name.
std::vector<const char*> metric_names();

// A problem's metric between the slices of two operands.
class Pairs {
 public:
  // Throws Refusal if the metric does not take the operands' types.
  Pairs(const Problem& problem, const Array& x, Slices x_slices, const Array& y, Slices y_slices);

  // Slices along the problem's `axes`, or else the last.
  static Pairs along_rows(const Problem& problem, const Array& x, const Array& y);
  static tops_dtype result_type(const Problem& problem, tops_dtype x, tops_dtype y);
  static bool is_similarity(const Problem& problem);

  int64_t x_count() const { return sides_[0].slices.number; }
  int64_t y_count() const { return sides_[1].slices.number; }

  // An output with no elements yet, and the way to give it the next.
  Exact output(const Shape& shape) const { return {result_, shape}; }
  void append(Exact& output, int64_t i, int64_t j) const;

  // Adds `weight` times the gradient of pair (i, j) to the totals. With `shared`, both operands are x.
  void add_gradient(int64_t i, int64_t j, Real weight, bool shared = false);
  // The totals, for x and for y.
  Exacts gradients() const;

 private:
  struct Side {
    const Array* array;
    Slices slices;
    std::vector<Sum> gradient{};

    std::span<const Real> slice(int64_t i) const;
  };

  const MetricRule* rule_;
  Real p_;
  Real eps_;
  tops_dtype result_;
  tops_dtype compute_;
  std::array<Side, 2> sides_;
};

// Every slice of the first input against every slice of the second.
Exact all_pairs(const Problem& problem);

}  // namespace tops::conformance
