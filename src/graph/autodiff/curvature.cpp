#include "graph/autodiff/curvature.h"

#include <cmath>
#include <numbers>

namespace tops::graph {
namespace {

// ---- Elementwise ops
// ---------------------------------------------------------------------------------------

using At = const Point&;

template <int Number> Term constant(At) { return Number; }

// For a factor of something that has underflowed to 0 by then, since infinity times 0 is NaN.
Term bounded(Term x) { return apply("clip", {x, -1e3, 1e3}); }
Term finite(Term x) { return apply("nan_to_num", {x}); }

// The sigmoid's derivative, accurate in both tails.
Term bell(Term x) { return apply("sigmoid", {x}) * apply("sigmoid", {-x}); }

// Of x sigmoid(z), given z and its first two derivatives.
Term gated(Term x, Term z, Term dz, Term ddz) {
  return bell(z) * (dz * 2 + x * ddz - x * dz * dz * apply("tanh", {z * 0.5}));
}

Term silu(At p) {
  const Term x = bounded(p.x);
  return gated(x, x, p.builder.widened(Term(1)), 0);
}

Term gelu(At p) {
  constexpr double kPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  constexpr double kLinear = 4 * kPeak;
  constexpr double kCubic = 0.044715 * kLinear;
  const Term x = bounded(p.x);
  const Term xx = square(x);
  if (p.attr(0).integer == 0) return apply("exp", {xx * -0.5}) * kPeak * (2 - xx);
  return gated(x, x * (xx * kCubic + kLinear), xx * (3 * kCubic) + kLinear, x * (6 * kCubic));
}

Term mish(At p) {
  const Term x = bounded(p.x);
  const Term soft = apply("softplus", {x});
  const Term gate = apply("sigmoid", {x});
  return bell(soft * 2) * gate * 4 * (2 + x * (1 - gate - gate * apply("tanh", {soft}) * 2));
}

Term exponential_side(At p) { return where(p.x > 0, 0, p.slope()); }
Term logarithm(At p) { return -p.slope() / p.x; }
Term error_function(At p) { return bounded(p.x) * p.slope() * -2; }

// x slope^power
Term x_times_slope(At p, int power) {
  const Term slope = p.slope();
  Term product = finite(p.x);
  for (int i = 0; i < power; ++i) product = product * slope;
  return product;
}

Term inverse_sine(At p) { return x_times_slope(p, 3); }
Term inverse_hyperbolic(At p) { return -x_times_slope(p, 3); }

Term quotient_xy(At p) { return -p.slope() / p.y; }
Term quotient_yy(At p) { return p.slope(1) / p.y * -2; }

// Where x and y are both 0, the slope is 0 and x^-2 is not.
Term power_xx(At p) {
  return p.y * p.slope_at(0, {p.x, where(both(equal(p.x, 0), equal(p.y, 0)), 0, p.y - 1), 1});
}

Term power_xy(At p) {
  const Term is_pole = both(equal(p.x, 0), p.y < 1);
  const Term x = where(is_pole, 1, p.x);
  const Term lower = p.y - 1;
  return where(is_pole, 0, apply("pow", {x, lower}) + p.y * p.slope_at(1, {x, lower, 1}));
}

Term power_yy(At p) {
  const Term is_flat = both(equal(p.x, 0), apply("greater_equal", {p.y, 0}));
  return p.slope(1) * apply("log", {where(is_flat, 1, p.x)});
}

Term over_hypot(At p, Term terms) { return over(terms, apply("hypot", {p.x, p.y})); }
Term both_slopes(At p) { return p.slope(0) * p.slope(1); }

// terms / y, but 0 where xlogy's slopes are.
Term over_y(At p, Term terms) {
  const Term is_flat = both(equal(p.x, 0), apply("less_equal", {p.y, 0}));
  return where(is_flat, 0, terms / where(is_flat, 1, p.y));
}

Term smooth_l1(At p) {
  const double beta = p.attr(0).real;
  return where(apply("abs", {p.x - p.y}) < beta, beta > 0 ? 1 / beta : 0, 0);
}

Term cross_entropy_xx(At p) {
  constexpr double kMinDivisor = 1e-12;
  const Term yes = (p.w.is_number() ? p.y : p.y * p.w) * p.attr(1).real;
  const Term no = 1 - p.y;
  Term curvature = 0;
  if (p.attr(0).integer != 0) {
    curvature = (yes + no) * bell(p.x);
  } else {
    const Term is_bounded = apply("times_one_minus", {p.x}) < kMinDivisor;
    const Term x = where(is_bounded, 0.5, p.x);
    curvature = where(is_bounded, (yes + no) / kMinDivisor, yes / square(x) + no / square(1 - x));
  }
  // A weight of 0 leaves an element out, whatever it holds.
  return p.z.is_number() ? curvature : p.z * where(equal(p.z, 0), finite(curvature), curvature);
}

// The slope is linear in the positive weights.
Term cross_entropy_xw(At p) {
  const auto slope_with = [&](double weights) {
    Point other = p;
    other.w = weights;
    return other.slope();
  };
  return slope_with(1) - slope_with(0);
}

// The second derivative of digamma: by its recurrence, and then its asymptotic series. A negative x is
// reflected.
Term tetragamma(At p) {
  constexpr int kSteps = 12;
  constexpr std::array kSeries = {35.0 / 2, -691.0 / 210, 5.0 / 6, -0.3, 1.0 / 6, -1.0 / 6, 0.5};
  constexpr double kPi = std::numbers::pi;
  const Term is_negative = p.x < 0;
  const Term y = where(is_negative, 1 - p.x, p.x);
  const Term inverse = 1 / (y + kSteps);
  const Term z = square(inverse);
  Term sum = z * kSeries[0];
  for (size_t n = 1; n < kSeries.size(); ++n) sum = (sum + kSeries[n]) * z;
  sum = (sum + inverse + 1) * z;
  for (int n = kSteps - 1; n >= 0; --n) sum = sum + apply("cube", {1 / (y + n)}) * 2;
  const Term cotangent = 1 / apply("tan", {where(is_negative, p.x - apply("round", {p.x}), 0.25) * kPi});
  return where(is_negative, cotangent * (square(cotangent) + 1) * (-2 * kPi * kPi * kPi), 0) - sum;
}

// The incomplete gamma functions, whose a is p.x and whose x is p.y.
[[noreturn]] Term gamma_ratio_aa(At p) {
  fail(TOPS_ERROR_UNSUPPORTED, p.command.op->info.name,
       ": it has no second derivative by a alone; detach a to take it as a constant");
}

// The density times a factor that may be infinite where the density is 0.
Term times_density(At p, Term factor) {
  const Term density = p.slope(1);
  return density * where(equal(density, 0), finite(factor), factor);
}

Term gamma_ratio_ax(At p) { return times_density(p, apply("log", {p.y}) - apply("digamma", {p.x})); }

// At x = 0, the density over x is a multiple of the density for a - 1.
Term gamma_ratio_xx(At p) {
  const Term is_limit = both(equal(p.y, 0), apply("greater_equal", {p.x, 1}));
  const Term limit =
      where(equal(p.x, 1), 0, p.slope_at(1, {where(both(is_limit, p.x > 1), p.x - 1, 1), 0, 1}));
  return where(is_limit, limit, times_density(p, (p.x - 1) / where(is_limit, 1, p.y))) - p.slope(1);
}

// clang-format off
constexpr std::array kCurvatures = std::to_array<Curvature>({
    // These are linear between their kinks.
    {"abs"}, {"clip"}, {"maximum"}, {"minimum"}, {"copysign"}, {"replace_if"}, {"nan_to_num"}, {"where"},
    {"remainder"}, {"fmod"}, {"relu"}, {"leaky_relu"}, {"hard_sigmoid"},

    {"square", constant<2>},
    {"cube", [](At p) { return p.x * 6; }},
    {"reciprocal", [](At p) { return p.slope() / p.x * -2; }},
    {"times_one_minus", constant<-2>},
    {"multiply", nullptr, constant<1>},
    {"divide", nullptr, quotient_xy, quotient_yy},
    {"divide_no_nan", nullptr, [](At p) { return over(-p.slope(), p.y); }, [](At p) { return over(p.slope(1), p.y) * -2; }},
    {"squared_difference", constant<2>, constant<-2>, constant<2>},

    {"exp", constant<1>},
    {"expm1", [](At p) { return p.slope(); }},
    {"log", logarithm},
    {"log2", logarithm},
    {"log10", logarithm},
    {"log1p", [](At p) { return -square(p.slope()); }},
    {"sqrt", [](At p) { return -0.5 / p.out / p.out; }},
    {"rsqrt", [](At p) { return square(p.out) * -1.5; }},
    {"erf", error_function},
    {"erfc", error_function},
    {"pow", power_xx, power_xy, power_yy},
    {"hypot", [](At p) { return over_hypot(p, square(p.slope(1))); },
              [](At p) { return over_hypot(p, -both_slopes(p)); },
              [](At p) { return over_hypot(p, square(p.slope(0))); }},
    {"logaddexp", both_slopes, [](At p) { return -both_slopes(p); }, both_slopes},
    {"xlogy", nullptr, [](At p) { return over_y(p, 1); }, [](At p) { return over_y(p, -p.slope(1)); }},

    {"sin", [](At p) { return -apply("sin", {p.x}); }},
    {"cos", [](At p) { return -apply("cos", {p.x}); }},
    {"tan", [](At p) { return p.out * 2; }},
    {"asin", inverse_sine},
    {"acos", inverse_sine},
    {"atan", [](At p) { return x_times_slope(p, 2) * -2; }},
    {"atan2", [](At p) { return both_slopes(p) * 2; },
              [](At p) { return square(p.slope(1)) - square(p.slope(0)); },
              [](At p) { return both_slopes(p) * -2; }},
    {"sinh", [](At p) { return apply("sinh", {p.x}); }},
    {"cosh", [](At p) { return apply("cosh", {p.x}); }},
    {"tanh", [](At p) { return p.out * -2; }},
    {"asinh", inverse_hyperbolic},
    {"acosh", inverse_hyperbolic},
    {"atanh", [](At p) { return x_times_slope(p, 2) * 2; }},

    {"lgamma", [](At p) { return p.slope_of("digamma", p.x); }},
    {"digamma", tetragamma},
    {"igamma", gamma_ratio_aa, gamma_ratio_ax, gamma_ratio_xx},
    {"igammac", gamma_ratio_aa, gamma_ratio_ax, gamma_ratio_xx},
    {"erfinv", [](At p) { return p.out * apply("exp", {square(p.out)}) * (1 / std::numbers::inv_sqrtpi); }},

    {"prelu", nullptr, [](At p) { return where(p.x > 0, 0, 1); }},
    {"elu", exponential_side},
    {"selu", exponential_side},
    {"gelu", gelu},
    {"silu", silu},
    {"swiglu", [](At p) { return silu(p) * p.y; }, [](At p) { return p.slope_of("silu", p.x); }},
    {"mish", mish},
    {"sigmoid", [](At p) { return 1 - p.out * 2; }},
    {"log_sigmoid", [](At p) { return -bell(p.x); }},
    {"softplus", [](At p) { return bell(p.x * p.attr(0).real) * p.attr(0).real; }},
    {"softsign", [](At p) { return apply("sign", {p.x}) * p.slope() / (apply("abs", {p.x}) + 1) * -2; }},
    {"hard_swish", [](At p) { return where(apply("abs", {p.x}) < 3, 1.0 / 3, 0); }},

    {"mse_loss", constant<2>, constant<-2>, constant<2>},
    {"smooth_l1_loss", smooth_l1, [](At p) { return -smooth_l1(p); }, smooth_l1},
    // It is linear in the target and in either kind of weight.
    {"binary_cross_entropy", cross_entropy_xx,
        [](At p) { return p.slope_at(0, {p.x, 1, p.z}) - p.slope_at(0, {p.x, 0, p.z}); },
        nullptr,
        [](At p) { return p.slope_at(0, {p.x, p.y, 1}); },
        [](At p) { return p.slope_at(1, {p.x, p.y, 1}); },
        cross_entropy_xw,
        [](At p) { return p.slope_at(3, {p.x, 1, p.z}); },
        [](At p) { return p.slope_at(3, {p.x, p.y, 1}); }},
});
// clang-format on

// ---- Reductions
// --------------------------------------------------------------------------------------------

using Over = const Slices&;

// The variance's slope is linear in x.
Term variance(Over s, Term v) {
  const Dims axes = list_of(s.axes);
  return s.slope_at(command_of("var", {list_attr("axes", axes), flag_attr("keepdims"),
                                       float_attr("correction", s.parameter())}),
                    v);
}

Term deviation(Over s, Term v) {
  const Term slope = s.slope();
  return over(variance(s, v) * 0.5 - slope * s.sum(v * slope), s.reduced(s.x));
}

Term log_sum_exp(Over s, Term v) {
  const Term slope = s.slope();
  return slope * (v - s.sum(v * slope));
}

Term norm(Over s, Term v) {
  const double ord = s.parameter();
  if (ord == 0 || ord == 1 || std::isinf(ord)) return 0;
  const Term size = s.reduced(s.x);
  const Term slope = s.slope();
  Term own = v;
  if (ord != 2) {
    const Term is_regular = both(s.x, size);
    const Term ratio = where(is_regular, over(apply("abs", {s.x}), size), 1);
    own = where(is_regular, v * apply("pow", {ratio, ord - 2}), 0);
  }
  return over(own - slope * s.sum(v * slope), size) * (ord - 1);
}

// Marks the first element of least magnitude in each slice. Unlike `min`, a norm takes empty slices.
Term first_least(Over s, Term x) {
  const Dims axes = list_of(s.axes);
  const Term inverse = where(equal(x, 0), INFINITY, finite(1 / apply("abs", {x})));
  Term marks =
      equal(inverse, apply("vector_norm", {inverse},
                           {list_attr("axes", axes), flag_attr("keepdims"), float_attr("ord", INFINITY)}));
  for (const int64_t each : axes) {
    const auto axis = static_cast<int>(each);
    const Term has_mark = reduce("any", marks, s.axes & ~(AxisSet{1} << axis));
    const Term so_far = apply("cumulative_sum", {has_mark}, {axis_attr(axis), dtype_attr(s.builder.type())});
    marks = both(marks, equal(so_far, 1));
  }
  return marks;
}

// The plain rule divides by x, which fails at a zero and loses digits near one. So the least element is taken
// out of each slice as a factor, `Factors` times over, by the product rule. A zero that is still left is
// multiplied by all of those, so this and its next `Factors - 1` derivatives are right with any number of
// zeros.
template <int Factors> Term product(Over s, Term x, Term v) {
  if constexpr (Factors == 0) {
    const Term safe = where(equal(x, 0), 1, x);
    const Term ratios = v / safe;
    return s.slope_at(s.command, safe) * (s.sum(ratios) - ratios);
  } else {
    const Term is_taken = first_least(s, x);
    const Term rest = where(is_taken, 1, x);
    const Term rest_v = where(is_taken, 0, v);
    const Term slope = s.slope_at(s.command, rest);
    const Term factor = s.reduced(where(is_taken, x, 1));
    return where(is_taken, s.sum(rest_v * slope),
                 s.sum(where(is_taken, v, 0)) * slope + factor * product<Factors - 1>(s, rest, rest_v));
  }
}

constexpr std::array kHessians = std::to_array<Hessian>({
    {"sum"},
    {"mean"},
    {"max"},
    {"min"},
    {"prod", [](Over s, Term v) { return product<2>(s, s.x, v); }, 1},
    {"var", variance},
    {"std", deviation},
    {"vector_norm", norm},
    {"logsumexp", log_sum_exp},
    {"entropy", [](Over s, Term v) { return -v / s.x; }},
});

template <class Table> const Table::value_type* entry_for(const Table& table, const tops_op& op) {
  const auto found = std::ranges::find_if(table, [&](const auto& entry) { return op.is(entry.op); });
  return found != table.end() ? &*found : nullptr;
}

}  // namespace

Term Point::slope_at(int input, const std::array<Term, 3>& inputs) const {
  std::vector<Id> values(command.op->inputs.count, kNoId);
  const bool needs_w = input == std::ssize(inputs) || !w.is_number() || w.number != 1;
  // A backward command sums each gradient down to the shape of its input.
  for (size_t i = 0; i < values.size(); ++i) {
    if (i < inputs.size() || needs_w)
      values[i] = builder.broadcast(i < inputs.size() ? inputs[i] : w, shape).value;
  }
  return builder.backward(command, input, builder.broadcast(1, shape).value, std::move(values));
}

Term Point::slope_of(const char* op, Term input) const {
  return builder.backward(make_command(op), 0, builder.broadcast(1, input.value).value, {input.value});
}

Curvature::Rule Curvature::by(int first, int second) const {
  const std::array<std::array<Rule, 4>, 4> rules = {
      {{xx, xy, xz, xw}, {xy, yy, yz, yw}, {xz, yz, nullptr, zw}, {xw, yw, zw, nullptr}}};
  return rules[first][second];
}

Term Slices::slope_at(const tops_command& reduction, Term input) const {
  return builder.backward(reduction, 0, ones.value, {input.value}, out);
}

const Curvature* curvature_of(const tops_op& op) { return entry_for(kCurvatures, op); }
const Hessian* hessian_of(const tops_op& op) { return entry_for(kHessians, op); }

}  // namespace tops::graph
