#include "conformance/references/metrics.h"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

namespace tops::conformance {
namespace {

// A number, with the magnitude at which its error is measured if that is more than its own.
struct Measure {
  Real value = 0;
  Real scale = 0;
};

struct Pair {
  std::span<const Real> x;
  std::span<const Real> y;
  Real p;
  Real eps;
  tops_dtype stored;   // x's type
  tops_dtype compute;  // decides ties and thresholds

  size_t size() const { return x.size(); }
  Real gap(size_t k) const { return std::abs(x[k] - y[k]); }
  Real rounded_gap(size_t k) const { return round_to(compute, gap(k)); }
  Real sign(size_t k) const { return x[k] > y[k] ? 1 : x[k] < y[k] ? -1 : 0; }

  template <class Term> Sum sum(Term term) const {
    Sum total;
    for (size_t k = 0; k < size(); ++k) total.add(term(x[k], y[k]));
    return total;
  }
};

// Derivatives with respect to each element of x. Every metric is symmetric, so swapping the vectors gives
// those for y.
using Derivatives = std::span<Measure>;

Real power(Real base, Real exponent) {
  // pow takes a hundred times as long, and these are most of the calls.
  if (exponent == 1) return base;
  if (exponent == 2) return base * base;
  return exponent == 3 ? base * base * base : std::pow(base, exponent);
}

Measure dot(const Pair& v) {
  const Sum sum = v.sum([](Real x, Real y) { return x * y; });
  return {sum.value(), sum.magnitude()};
}

void dot_derivatives(const Pair& v, Derivatives derivatives) {
  for (size_t k = 0; k < v.size(); ++k) derivatives[k] = {v.y[k]};
}

Measure sqeuclidean(const Pair& v) {
  return {v.sum([](Real x, Real y) { return (x - y) * (x - y); }).value()};
}

void sqeuclidean_derivatives(const Pair& v, Derivatives derivatives) {
  for (size_t k = 0; k < v.size(); ++k) derivatives[k] = {2 * (v.x[k] - v.y[k])};
}

Measure chebyshev(const Pair& v) {
  Real most = 0;
  for (size_t k = 0; k < v.size(); ++k) most = std::isnan(v.gap(k)) || v.gap(k) > most ? v.gap(k) : most;
  return {most};
}

void chebyshev_derivatives(const Pair& v, Derivatives derivatives) {
  const Real most = round_to(v.compute, chebyshev(v).value);
  Real ties = 0;
  for (size_t k = 0; k < v.size(); ++k) ties += v.rounded_gap(k) == most ? 1 : 0;
  for (size_t k = 0; k < v.size(); ++k)
    derivatives[k] = {std::isnan(most) ? kNan : v.rounded_gap(k) == most ? v.sign(k) / ties : 0};
}

// A Real's range holds these powers of any float64, so nothing is rescaled.
Measure minkowski(const Pair& v) {
  if (std::isinf(v.p)) return chebyshev(v);
  const Real sum = v.sum([&v](Real x, Real y) { return power(std::abs(x - y), v.p); }).value();
  return {v.p == 2 ? std::sqrt(sum) : v.p == 3 ? std::cbrt(sum) : power(sum, 1 / v.p)};
}

void minkowski_derivatives(const Pair& v, Derivatives derivatives) {
  if (std::isinf(v.p)) return chebyshev_derivatives(v, derivatives);
  const Real length = minkowski(v).value;
  for (size_t k = 0; k < v.size(); ++k) {
    derivatives[k] = {v.gap(k) == 0 || v.p == 1 ? v.sign(k) : v.sign(k) * power(v.gap(k) / length, v.p - 1)};
  }
}

struct Angle {
  explicit Angle(const Pair& v)
      : xx(v.sum([](Real x, Real) { return x * x; }).value()),
        lengths(std::sqrt(xx * v.sum([](Real, Real y) { return y * y; }).value())),
        cosine(lengths == 0 ? 0 : dot(v).value / lengths) {}

  Real xx;
  Real lengths;
  Real cosine;
};

Measure cosine_similarity(const Pair& v) { return {Angle(v).cosine, 1}; }
Measure cosine_distance(const Pair& v) { return {1 - Angle(v).cosine, 1}; }

void cosine_similarity_derivatives(const Pair& v, Derivatives derivatives) {
  const Angle angle(v);
  for (size_t k = 0; k < v.size(); ++k) {
    const Real along_y = v.y[k] / angle.lengths;
    const Real along_x = v.x[k] / angle.xx;
    derivatives[k] = angle.lengths == 0
                         ? Measure{}
                         : Measure{along_y - angle.cosine * along_x, std::abs(along_y) + std::abs(along_x)};
  }
}

void cosine_distance_derivatives(const Pair& v, Derivatives derivatives) {
  cosine_similarity_derivatives(v, derivatives);
  for (Measure& derivative : derivatives) derivative.value = -derivative.value;
}

// The sums of the lesser and of the greater elements.
std::pair<Sum, Sum> overlap(const Pair& v) {
  return {v.sum([](Real x, Real y) { return x < y || std::isnan(x) ? x : y; }),
          v.sum([](Real x, Real y) { return x > y || std::isnan(x) ? x : y; })};
}

Measure jaccard(const Pair& v) {
  const auto [least, most] = overlap(v);
  if (most.value() == 0) return {0, 1};
  return {1 - least.value() / most.value(), 1};
}

// Like the cosine, the ratio of the sums counts at a magnitude of 1.
void jaccard_derivatives(const Pair& v, Derivatives derivatives) {
  const auto [least, most] = overlap(v);
  for (size_t k = 0; k < v.size(); ++k) {
    const Real in_most = (1 + v.sign(k)) / 2;
    const Real up = in_most * least.value() / (most.value() * most.value());
    const Real down = (1 - in_most) / most.value();
    derivatives[k] = most.value() == 0 ? Measure{} : Measure{up - down, 1 / most.value()};
  }
}

Measure hamming(const Pair& v) {
  return {v.sum([](Real x, Real y) { return x != y ? 1 : 0; }).value() / std::max<size_t>(v.size(), 1)};
}

Measure bit_hamming(const Pair& v) {
  const int spare = 64 - 8 * size_of(v.stored);
  return {v.sum([=](Real x, Real y) {
             return std::popcount((twos_complement(x) ^ twos_complement(y)) << spare);
           }).value()};
}

Measure mismatches(const Pair& v) {
  const Real eps = round_to(v.compute, v.eps);
  return {v.sum([&](Real x, Real y) {
             return x == y || round_to(v.compute, std::abs(x - y)) <= eps ? 0 : 1;
           }).value()};
}

}  // namespace

struct MetricRule {
  const char* name;
  Measure (*measure)(const Pair&);
  void (*derivatives)(const Pair&, Derivatives) = nullptr;  // null: zeros
  Real p = 0;                                               // if the name fixes it
  bool is_similarity = false;
};

namespace {

constexpr MetricRule kMetrics[] = {
    {"dot", dot, dot_derivatives, 0, true},
    {"manhattan", minkowski, minkowski_derivatives, 1},
    {"euclidean", minkowski, minkowski_derivatives, 2},
    {"sqeuclidean", sqeuclidean, sqeuclidean_derivatives},
    {"chebyshev", chebyshev, chebyshev_derivatives},
    {"minkowski", minkowski, minkowski_derivatives},
    {"cosine_similarity", cosine_similarity, cosine_similarity_derivatives, 0, true},
    {"cosine_distance", cosine_distance, cosine_distance_derivatives},
    {"jaccard", jaccard, jaccard_derivatives},
    {"hamming", hamming},
    {"bit_hamming", bit_hamming},
    {"mismatches", mismatches},
};

const MetricRule& rule_of(const Problem& problem) {
  for (const MetricRule& rule : kMetrics) {
    if (problem.string("metric", "euclidean") == rule.name) return rule;
  }
  throw std::runtime_error("the metric has no reference");
}

tops_dtype default_result(tops_dtype x, tops_dtype y) {
  const auto is_wide = [](tops_dtype type) { return size_of(type) >= (is_float(type) ? 8 : 4); };
  return is_wide(x) || is_wide(y) ? TOPS_FLOAT64 : TOPS_FLOAT32;
}

}  // namespace

std::vector<const char*> metric_names() {
  std::vector<const char*> names;
  for (const MetricRule& rule : kMetrics) names.push_back(rule.name);
  return names;
}

Pairs Pairs::along_rows(const Problem& problem, const Array& x, const Array& y) {
  const auto rows = [&problem](const Array& array) {
    const size_t rank = array.shape.size();
    return Slices(array, array.shape, axes_of(problem, rank, bit(rank) >> 1));
  };
  return {problem, x, rows(x), y, rows(y)};
}

tops_dtype Pairs::result_type(const Problem& problem, tops_dtype x, tops_dtype y) {
  return problem.dtype(default_result(x, y));
}

bool Pairs::is_similarity(const Problem& problem) { return rule_of(problem).is_similarity; }

Pairs::Pairs(const Problem& problem, const Array& x, Slices x_slices, const Array& y, Slices y_slices)
    : rule_(&rule_of(problem)),
      p_(rule_->p != 0 ? rule_->p : problem.real("p", 2)),
      eps_(problem.real("eps", 1e-5)),
      result_(result_type(problem, x.dtype, y.dtype)),
      compute_(result_ == TOPS_FLOAT64 ? result_ : default_result(x.dtype, y.dtype)),
      sides_{{{&x, std::move(x_slices)}, {&y, std::move(y_slices)}}} {
  const bool counts_bits = rule_->measure == bit_hamming;
  if (counts_bits && (!is_integer(x.dtype) || x.dtype != y.dtype))
    throw Refusal{"the operands are not of one integer type"};
  if (!is_float(result_)) throw Refusal{"dtype is no float"};
  for (Side& side : sides_) {
    side.gradient.resize(side.array->values.size());
    // The counting metrics, which have no derivatives, compare true values.
    if (rule_->derivatives == nullptr || is_float(side.array->dtype)) continue;
    for (Real& value : side.slices.values) value = round_to(compute_, value);
  }
}

std::span<const Real> Pairs::Side::slice(int64_t i) const {
  return std::span(slices.values).subspan(i * slices.width, slices.width);
}

void Pairs::append(Exact& output, int64_t i, int64_t j) const {
  const Measure measure =
      rule_->measure({sides_[0].slice(i), sides_[1].slice(j), p_, eps_, sides_[0].array->dtype, compute_});
  output.values.push_back(measure.value);
  output.scales.push_back(measure.scale);
}

void Pairs::add_gradient(int64_t i, int64_t j, Real weight, bool shared) {
  if (rule_->derivatives == nullptr) return;
  const std::array<int64_t, 2> rows = {i, j};
  std::vector<Measure> derivatives(sides_[0].slices.width);
  for (const size_t own : {0, 1}) {
    const Side& side = sides_[own];
    rule_->derivatives(
        {side.slice(rows[own]), sides_[1 - own].slice(rows[1 - own]), p_, eps_, side.array->dtype, compute_},
        derivatives);
    std::vector<Sum>& gradient = sides_[shared ? 0 : own].gradient;
    for (size_t k = 0; k < derivatives.size(); ++k) {
      const Real scale = std::max(std::abs(derivatives[k].value), derivatives[k].scale);
      gradient[side.slices.indices[rows[own] * derivatives.size() + k]].add(weight * derivatives[k].value,
                                                                            std::abs(weight) * scale);
    }
  }
}

Exacts Pairs::gradients() const {
  Exacts list;
  for (const Side& side : sides_) list.push_back(totals(side.array->dtype, side.array->shape, side.gradient));
  return list;
}

Exact all_pairs(const Problem& problem) {
  const Pairs pairs = Pairs::along_rows(problem, problem.inputs[0], problem.inputs[1]);
  Exact out = pairs.output({pairs.x_count(), pairs.y_count()});
  for (int64_t i = 0; i < pairs.x_count(); ++i) {
    for (int64_t j = 0; j < pairs.y_count(); ++j) pairs.append(out, i, j);
  }
  return out;
}

}  // namespace tops::conformance
