// Reductions of one operand, but for the sum. Each is a function of one slice.
#include <algorithm>
#include <string_view>

#include "conformance/references/axes.h"
#include "conformance/references/elementwise.h"
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

using Slice = std::span<const Real>;

struct Estimate {
  Real value = 0;
  Real scale = 0;  // at which its bound is taken, if that is more than its own magnitude
};

using Estimates = std::vector<Estimate>;

enum class Data {
  Any,        // every special value
  WideRange,  // also clustered far from 0, and near the ends of the range
  Moderate,   // ordinary numbers, zeros and ties
  Positive
};

struct Statistic {
  const char* op;
  tops_dtype (*type)(const Problem&);
  Data data;
  Estimate (*value)(Slice, const Problem&);
  Estimates (*derivatives)(Slice, const Problem&) = nullptr;
  std::vector<Attrs> settings = {{}};
  bool takes_one_axis = false;
};

tops_dtype own_type(const Problem& problem) { return problem.inputs[0].dtype; }
template <tops_dtype Type> tops_dtype always(const Problem& /*problem*/) { return Type; }

tops_dtype a_float(const Problem& problem) {
  const tops_dtype type = problem.dtype(is_float(own_type(problem)) ? own_type(problem) : TOPS_FLOAT32);
  if (!is_float(type)) throw Refusal{"dtype is no float"};
  return type;
}

template <class Term> Sum sum_of(Slice slice, Term term) {
  Sum sum;
  for (const Real x : slice) sum.add(term(x));
  return sum;
}

template <class Derivative> Estimates each_of(Slice slice, Derivative derivative) {
  Estimates derivatives;
  for (const Real x : slice) derivatives.push_back(derivative(x));
  return derivatives;
}

Real length(Slice slice) { return static_cast<Real>(slice.size()); }

template <int Sign> size_t first_extreme(Slice slice, bool zeros_differ) {
  size_t best = 0;
  for (size_t n = 1; n < slice.size() && !std::isnan(slice[best]); ++n) {
    const Real x = Sign * slice[n];
    if (std::isnan(x) || (zeros_differ ? is_below(Sign * slice[best], x) : Sign * slice[best] < x)) best = n;
  }
  return best;
}

template <int Sign> Estimate extreme(Slice slice, const Problem& /*problem*/) {
  return {slice[first_extreme<Sign>(slice, true)]};
}

template <int Sign> Estimate arg_extreme(Slice slice, const Problem& /*problem*/) {
  return {static_cast<Real>(first_extreme<Sign>(slice, false))};
}

template <int Sign> Estimates shares(Slice slice, const Problem& problem) {
  const Real best = extreme<Sign>(slice, problem).value;
  const auto ties = [best](Real x) { return x == best || std::isnan(x); };
  const auto count = static_cast<Real>(std::ranges::count_if(slice, ties));
  return each_of(slice, [&](Real x) { return Estimate{ties(x) ? 1 / count : 0}; });
}

Real nonzeros(Slice slice) { return length(slice) - static_cast<Real>(std::ranges::count(slice, 0)); }

Estimate mean(Slice slice, const Problem& /*problem*/) {
  const Sum sum = sum_of(slice, [](Real x) { return x; });
  return {sum.value() / length(slice), sum.magnitude() / length(slice)};
}

Estimate product(Slice slice, const Problem& problem) {
  const tops_dtype type = accumulated(problem);
  Real real = 1;
  Bits wrapped = 1;
  for (const Real x : slice) {
    real *= x;
    wrapped *= is_float(own_type(problem)) ? encode(type, x) : twos_complement(x);
  }
  return is_float(type) ? Estimate{real, std::abs(real) * length(slice)} : Estimate{decode(type, wrapped)};
}

Estimates products_of_others(Slice slice, const Problem& /*problem*/) {
  Estimates derivatives(slice.size());
  Real before = 1;
  for (size_t n = 0; n < slice.size(); before *= slice[n++]) derivatives[n].value = before;
  Real after = 1;
  for (size_t n = slice.size(); n-- > 0; after *= slice[n]) {
    const Real value = std::isfinite(slice[n]) ? derivatives[n].value * after : kNan;
    derivatives[n] = {value, std::abs(value) * length(slice)};
  }
  return derivatives;
}

Real freedom(Slice slice, const Problem& problem) {
  const Real left = length(slice) - problem.real("correction", 0);
  return left > 0 ? left : kNan;
}

// Measured from the first element, so that not even a Real's rounding of the mean shows.
Reals deviations(Slice slice) {
  const Real shift = sum_of(slice, [&](Real x) { return x - slice[0]; }).value() / length(slice);
  Reals list;
  for (const Real x : slice) list.push_back(std::isfinite(shift) ? x - slice[0] - shift : kNan);
  return list;
}

template <bool Root> Estimate variance(Slice slice, const Problem& problem) {
  const Real value =
      sum_of(deviations(slice), [](Real d) { return d * d; }).value() / freedom(slice, problem);
  return {Root ? std::sqrt(value) : value};
}

template <bool Root> Estimates variance_derivatives(Slice slice, const Problem& problem) {
  const Real root = variance<true>(slice, problem).value;
  const Real factor = (!Root ? 2 : root == 0 ? 0 : 1 / root) / freedom(slice, problem);
  const Reals list = deviations(slice);
  Real furthest = 0;
  for (const Real d : list) furthest = std::max(furthest, std::abs(d));
  return each_of(list, [&](Real d) { return Estimate{d * factor, furthest * factor}; });
}

Reals magnitudes(Slice slice) {
  Reals list;
  for (const Real x : slice) list.push_back(std::abs(x));
  return list;
}

Estimate norm(Slice slice, const Problem& problem) {
  const Real ord = problem.real("ord", 2);
  if (ord == 0 || slice.empty()) return {nonzeros(slice)};
  if (std::isinf(ord)) return (ord > 0 ? extreme<1> : extreme<-1>)(magnitudes(slice), problem);
  return {std::pow(sum_of(slice, [ord](Real x) { return std::pow(std::abs(x), ord); }).value(), 1 / ord)};
}

Estimates norm_derivatives(Slice slice, const Problem& problem) {
  const Real ord = problem.real("ord", 2);
  const Real whole = norm(slice, problem).value;
  Estimates derivatives =
      std::isinf(ord) ? (ord > 0 ? shares<1> : shares<-1>)(magnitudes(slice), problem)
                      : each_of(slice, [&](Real x) {
                          return Estimate{x == 0 || whole == 0 ? 0 : std::pow(std::abs(x) / whole, ord - 1)};
                        });
  for (size_t n = 0; n < slice.size(); ++n)
    derivatives[n].value = ord == 0 ? 0 : derivatives[n].value * sign(slice[n]);
  return derivatives;
}

Estimate log_sum_exp(Slice slice, const Problem& problem) {
  const Real most = slice.empty() ? -kInf : extreme<1>(slice, problem).value;
  if (std::isinf(most)) return {most};
  const Real value = most + std::log(sum_of(slice, [most](Real x) { return std::exp(x - most); }).value());
  return {value, 1 + std::abs(most) + std::abs(value)};
}

Estimates softmax(Slice slice, const Problem& problem) {
  const Real most = extreme<1>(slice, problem).value;
  const Real sum = sum_of(slice, [most](Real x) { return std::exp(x - most); }).value();
  return each_of(slice, [&](Real x) { return Estimate{most == -kInf ? 0 : std::exp(x - most) / sum}; });
}

Estimate entropy(Slice slice, const Problem& /*problem*/) {
  const Sum sum = sum_of(slice, [](Real x) { return x == 0 ? 0 : -x * std::log(x); });
  return {sum.value(), sum.magnitude()};
}

Estimates entropy_derivatives(Slice slice, const Problem& /*problem*/) {
  return each_of(slice, [](Real x) { return Estimate{-std::log(x) - 1, std::abs(std::log(x)) + 1}; });
}

// ---- Problems

Array sample(Data data, tops_dtype type, const Shape& shape, Random& random) {
  const int64_t kind = random.below(6);
  if (data == Data::Any)
    return random.array(type, shape, std::array{Values::Grid, Values::RareNan, Values::Special}[kind % 3]);
  if (data == Data::Positive && kind != 0) return random.between(type, shape, 0, is_float(type) ? 1 : 9);
  if (data != Data::WideRange || kind < 3 || !is_float(type))
    return random.array(type, shape,
                        kind == 0   ? Values::Grid
                        : kind == 1 ? Values::RareNan
                                    : Values::Ordinary);
  if (kind == 3) return random.between(type, shape, 60000, 60008);
  const Real size = kind == 4 ? highest(type) / 4 : std::pow(highest(type), -0.7L);
  return random.between(type, shape, -size / 2, size);
}

bool is_finite(const Array& x) {
  return std::ranges::all_of(x.values,
                             [](Real value) { return std::abs(value) < highest(TOPS_FLOAT32) / 0x1p20L; });
}

Problem problem_for(const Statistic& statistic, const Attrs& setting, Array x, Reduction reduction,
                    Random& random) {
  if (statistic.takes_one_axis && reduction.axes && reduction.axes->size() != 1) reduction.axes.reset();
  Problem problem = reduction_of(std::move(x), reduction, random);
  if (statistic.takes_one_axis && reduction.axes)
    problem.attrs[0] = int_attr("axis", reduction.axes->front());
  problem.attrs.insert(problem.attrs.end(), setting.begin(), setting.end());
  // A norm that is not finite has no direction.
  if (std::string_view(statistic.op) == "vector_norm" && !is_finite(problem.inputs[0]))
    problem.gradients = Gradients::None;
  return problem;
}

void add_problems(Plan& plan, const Statistic& statistic) {
  const auto make = [&](tops_dtype type, const Reduction& reduction) {
    return [&statistic, type, reduction](Random& random) {
      const Attrs& setting = random.pick(statistic.settings);
      Problem problem = problem_for(statistic, setting, sample(statistic.data, type, reduction.shape, random),
                                    reduction, random);
      problem.all_layouts = count(reduction.shape) < 1000 && random.below(2) == 0;
      return problem;
    };
  };
  for (const tops_dtype type : kAllTypes) {
    for (const Reduction& reduction : small_reductions()) {
      for (int again = 0; again < (is_float(type) ? 3 : 1); ++again)
        plan.add(make(type, reduction), is_float(type) ? 1 : 2);
    }
  }
  for (const Reduction& reduction : big_reductions()) {
    plan.add_big([&](Random& random) {
      return make(random.below(2) == 0 ? TOPS_FLOAT32 : random.pick(kAllTypes), reduction)(random);
    });
  }
  for (const Attrs& setting : statistic.settings) {
    for (const tops_dtype type : {TOPS_FLOAT32, TOPS_FLOAT64}) {
      plan.always([&](Random& random) {
        const Reduction reduction{{3, 4, 5}, Shape{0, 2}};
        Problem problem = problem_for(statistic, setting, random.between(type, reduction.shape, 0.5, 1.5),
                                      reduction, random);
        problem.gradients = Gradients::Differences;
        return problem;
      });
    }
  }
}

// ---- Answers

bool needs_an_element(const Statistic& statistic, const Problem& problem) {
  return statistic.type == own_type || statistic.takes_one_axis || problem.real("ord", 0) < 0;
}

Exacts forward(const Statistic& statistic, const Problem& problem) {
  const Array& x = problem.inputs[0];
  const Slices slices(x, x.shape, reduced_axes(problem));
  if (slices.width == 0 && needs_an_element(statistic, problem)) throw Refusal{"a slice is empty"};
  Exact out{statistic.type(problem),
            reduced_shape(x.shape, reduced_axes(problem), problem.integer("keepdims", 0) != 0)};
  out.signed_zeros = statistic.type == own_type;
  for (int64_t n = 0; n < slices.number; ++n) {
    const Estimate estimate = statistic.value(slices[n], problem);
    out.values.push_back(estimate.value);
    out.scales.push_back(estimate.scale);
  }
  return {out};
}

Exacts backward(const Statistic& statistic, const Problem& problem, const Array& grad) {
  const Array& x = problem.inputs[0];
  const Slices slices(x, x.shape, reduced_axes(problem));
  Exact gradient{x.dtype, x.shape, Reals(x.values.size()), Reals(x.values.size())};
  for (int64_t n = 0; n < slices.number && slices.width > 0; ++n) {
    const Estimates derivatives = statistic.derivatives(slices[n], problem);
    for (int64_t i = 0; i < slices.width; ++i) {
      const int64_t at = slices.indices[n * slices.width + i];
      gradient.values[at] = grad.values[n] * derivatives[i].value;
      gradient.scales[at] = std::abs(grad.values[n]) * derivatives[i].scale;
    }
  }
  return {gradient};
}

}  // namespace

void add_statistics(References& references) {
  const std::vector<Attrs> types = {{},
                                    {},
                                    {dtype_attr("dtype", TOPS_FLOAT32)},
                                    {dtype_attr("dtype", TOPS_FLOAT64)},
                                    {dtype_attr("dtype", TOPS_INT16)}};
  const std::vector<Attrs> corrections = {{}, {float_attr("correction", 1)}};
  std::vector<Attrs> orders = {{}, {}};
  for (const double ord : {0.0, 0.5, 1.0, 3.0, 8.0, -1.0, -2.5, HUGE_VAL, -HUGE_VAL})
    orders.push_back({float_attr("ord", ord)});
  // clang-format off
  const std::vector<Statistic> statistics = {
      {"prod", accumulated, Data::Moderate, product, products_of_others, types},
      {"max", own_type, Data::Any, extreme<1>, shares<1>},
      {"min", own_type, Data::Any, extreme<-1>, shares<-1>},
      {"argmax", always<TOPS_INT64>, Data::Any, arg_extreme<1>, nullptr, {{}}, true},
      {"argmin", always<TOPS_INT64>, Data::Any, arg_extreme<-1>, nullptr, {{}}, true},
      {"any", always<TOPS_BOOL>, Data::Any,
       [](Slice s, const Problem&) { return Estimate{nonzeros(s) > 0 ? 1.0L : 0}; }},
      {"all", always<TOPS_BOOL>, Data::Any,
       [](Slice s, const Problem&) { return Estimate{nonzeros(s) == length(s) ? 1.0L : 0}; }},
      {"count_nonzero", always<TOPS_INT64>, Data::Any, [](Slice s, const Problem&) { return Estimate{nonzeros(s)}; }},
      {"mean", a_float, Data::WideRange, mean,
       [](Slice s, const Problem&) { return Estimates(s.size(), {1 / length(s)}); }, types},
      {"var", a_float, Data::WideRange, variance<false>, variance_derivatives<false>, corrections},
      {"std", a_float, Data::WideRange, variance<true>, variance_derivatives<true>, corrections},
      {"vector_norm", a_float, Data::WideRange, norm, norm_derivatives, orders},
      {"logsumexp", a_float, Data::WideRange, log_sum_exp, softmax},
      {"entropy", a_float, Data::Positive, entropy, entropy_derivatives},
  };
  // clang-format on
  for (const Statistic& each : statistics) {
    add_reference(
        references, each.op, [each](Plan& plan) { add_problems(plan, each); },
        [each](const Problem& problem) { return forward(each, problem); },
        [each](const Problem& problem, const Array& grad) { return backward(each, problem, grad); });
  }
}

}  // namespace tops::conformance
