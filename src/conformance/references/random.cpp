// The random ops, from the definition of their stream. tests/conformance ties that to published values.
#include <algorithm>
#include <bit>
#include <numbers>
#include <numeric>
#include <utility>

#include "conformance/references/families.h"
#include "conformance/references/philox.h"

namespace tops::conformance {
namespace {

// Two words of element `index`.
Bits word_pair(const Problem& problem, int64_t index, Bits first, Bits second) {
  const std::string_view op = problem.op;
  const Array& last = problem.input(op == "random_integers"                  ? 2
                                    : op == "dropout" || op == "multinomial" ? 1
                                                                             : 0);
  const Bits position = static_cast<Bits>(problem.integer("offset", 0)) + index;
  const Bits counter = last ? last.bits[0] : 0;
  const Bits seed = problem.integer("seed", 0);
  return philox_word(seed, counter, position, first) << 32 | philox_word(seed, counter, position, second);
}

// Number `draw` of element `index`, in [0, 1).
Real unit(const Problem& problem, tops_dtype type, int64_t index, Bits draw) {
  const Bits bits = word_pair(problem, index, draw, draw + 2);
  const int digits = type == TOPS_FLOAT64 ? 53 : 24;
  return std::ldexp(static_cast<Real>(bits >> (64 - digits)), -digits);
}

template <class Element> Exacts numbers(const Problem& problem, Element element) {
  Exact out{problem.dtype(problem.output ? problem.output.dtype : TOPS_FLOAT32),
            problem.output ? problem.output.shape : problem.attr("shape")->list};
  if (!is_float(out.dtype)) throw Refusal{"the type is no float"};
  for (int64_t n = 0; n < count(out.shape); ++n) {
    const auto [value, scale] =
        element(out.dtype, unit(problem, out.dtype, n, 0), unit(problem, out.dtype, n, 1));
    out.values.push_back(value);
    out.scales.push_back(scale);
  }
  return {out};
}

Exacts uniform(const Problem& problem) {
  return numbers(problem, [&](tops_dtype type, Real u, Real /*v*/) {
    const Real low = round_to(type, problem.real("low", 0));
    const Real high = round_to(type, problem.real("high", 1));
    const Real top = decode(type, encode(type, high) + (high > 0 ? -1 : 1));
    return std::pair(std::max(low, std::min(low + u * (high - low), top)),
                     std::max(std::abs(low), std::abs(high)));
  });
}

Exacts normal(const Problem& problem) {
  return numbers(problem, [&](tops_dtype /*type*/, Real u, Real v) {
    const Real radius = problem.real("std", 1) * std::sqrt(-2 * std::log(1 - u));
    const Real mean = problem.real("mean", 0);
    return std::pair(mean + radius * std::cos(2 * std::numbers::pi_v<Real> * v), std::abs(mean) + radius);
  });
}

bool is_kept(const Problem& problem, int64_t index) {
  return unit(problem, TOPS_FLOAT32, index, 0) >= round_to(TOPS_FLOAT32, problem.real("p", 0.5));
}

Exact dropped(const Problem& problem, const Array& from) {
  Exact out{problem.inputs[0].dtype, from.shape, from.values};
  for (int64_t n = 0; n < std::ssize(out.values); ++n)
    out.values[n] = is_kept(problem, n) ? out.values[n] / (1 - Real{problem.real("p", 0.5)}) : 0;
  return out;
}

Exacts dropout(const Problem& problem) {
  const Array& x = problem.inputs[0];
  if (!is_float(x.dtype)) throw Refusal{"x is no float"};
  Exact mask{TOPS_BOOL, x.shape};
  for (int64_t n = 0; n < std::ssize(x.values); ++n) mask.values.push_back(is_kept(problem, n) ? 1 : 0);
  return {dropped(problem, x), mask};
}

// The whole part of `values` times the element's fraction of 128 bits.
Bits below(const Problem& problem, int64_t index, __uint128_t values) {
  return static_cast<Bits>(
      (word_pair(problem, index, 0, 1) * values + (word_pair(problem, index, 2, 3) * values >> 64)) >> 64);
}

Exacts integers(const Problem& problem) {
  Exact out{problem.dtype(problem.output ? problem.output.dtype : TOPS_INT64),
            problem.output ? problem.output.shape : problem.attr("shape")->list};
  if (!is_integer(out.dtype)) throw Refusal{"the type is no integer"};
  const Real low = problem.input(1) ? problem.inputs[0].values[0] : 0;
  const Real top =
      problem.inputs[problem.input(1) ? 1 : 0].values[0] - (problem.integer("endpoint", 0) != 0 ? 0 : 1);
  if (low > top || low < lowest(out.dtype) || top > highest(out.dtype))
    throw Refusal{"the range is empty or too wide"};
  const __uint128_t values = __uint128_t{twos_complement(top) - twos_complement(low)} + 1;
  for (int64_t n = 0; n < count(out.shape); ++n) out.values.push_back(low + below(problem, n, values));
  return {out};
}

// The indices of the keys, least first.
Reals order_of(const Reals& keys) {
  Indices order = offsets({std::ssize(keys)}, {1});
  std::ranges::stable_sort(order, {}, [&](int64_t n) { return keys[n]; });
  return {order.begin(), order.end()};
}

Exacts permutation(const Problem& problem) {
  const int64_t n = problem.integer("n", 0);
  const tops_dtype type = problem.dtype(problem.output ? problem.output.dtype : TOPS_INT64);
  if (!is_integer(type) || n < 0 || n - 1 > highest(type))
    throw Refusal{"the type does not hold the indices"};
  Reals keys;
  for (int64_t i = 0; i < n; ++i) keys.push_back(word_pair(problem, i, 0, 1));
  return {{type, {n}, order_of(keys)}};
}

// Each class has an exponential clock, and they are drawn in the order in which those ring.
Reals without_replacement(const Problem& problem, const Reals& weights, int64_t row, int64_t samples) {
  Reals times;
  for (const Real weight : weights) {
    const Bits bits = word_pair(problem, row * std::ssize(weights) + std::ssize(times), 0, 1);
    times.push_back(-std::log(std::ldexp(static_cast<Real>(bits >> 11 | 1), -53)) / std::abs(weight));
  }
  Reals order = order_of(times);
  order.resize(samples);
  return order;
}

Reals with_replacement(const Problem& problem, const Reals& weights, int64_t row, int64_t samples) {
  const int bits =
      61 - static_cast<int>(std::bit_width(weights.size() - 1)) - std::ilogb(std::ranges::max(weights));
  std::vector<Bits> totals;
  for (const Real weight : weights) totals.push_back(static_cast<Bits>(std::ldexp(weight, bits)));
  std::partial_sum(totals.begin(), totals.end(), totals.begin());
  Reals drawn;
  for (int64_t n = 0; n < samples; ++n)
    drawn.push_back(std::ranges::upper_bound(totals, below(problem, row * samples + n, totals.back())) -
                    totals.begin());
  return drawn;
}

Exacts multinomial(const Problem& problem) {
  const Array& all = problem.inputs[0];
  const int64_t classes = all.shape.back();
  const int64_t samples = problem.integer("num_samples", 1);
  const bool replaces = problem.integer("replacement", 0) != 0 || samples <= 1;
  if (all.dtype == TOPS_BOOL) throw Refusal{"the weights are bool"};
  if (classes == 0 || (!replaces && samples > classes)) throw Refusal{"there are too few classes"};
  Exact out{TOPS_INT64, all.shape};
  out.shape.back() = samples;
  for (int64_t row = 0; row * samples < count(out.shape); ++row) {
    Reals weights(all.values.begin() + row * classes, all.values.begin() + (row + 1) * classes);
    for (Real& weight : weights) {
      if (!(weight >= 0 && std::isfinite(weight))) throw Refusal{"a weight is negative or not finite"};
      weight = round_to(TOPS_FLOAT64, weight);
    }
    if (classes - std::ranges::count(weights, 0) < (replaces ? 1 : samples))
      throw Refusal{"too few weights are above 0"};
    const Reals drawn = (replaces ? with_replacement : without_replacement)(problem, weights, row, samples);
    out.values.insert(out.values.end(), drawn.begin(), drawn.end());
  }
  return {out};
}

// The offsets cross the ends of Philox's words, and of the stream.
Problem with_stream_position(Problem problem, Random& random) {
  const std::array<int64_t, 6> offsets = {
      0, 1, 6, (int64_t{1} << 34) - 21, -30, static_cast<int64_t>(random.next())};
  problem.attrs.push_back(int_attr("seed", static_cast<int64_t>(random.next())));
  problem.attrs.push_back(int_attr("offset", random.pick(offsets)));
  const Real counter = random.pick(std::array<int64_t, 3>{3, -1, static_cast<int64_t>(random.next())});
  const int64_t form = random.below(4);
  if (form < 2)
    problem.inputs.push_back(form == 0 ? scalar(TOPS_INT64, counter)
                                       : from_values(TOPS_INT64, {}, {counter}));
  return problem;
}

template <class Make>
FunctionReference::AddProblems over_types(const std::vector<Attrs>& settings, Make make) {
  return [=](Plan& plan) {
    const auto maker = [&](tops_dtype type, const Shape& shape, const Attrs& setting) {
      return [&, type, shape](Random& random) {
        Problem problem = make(type, shape, random);
        problem.attrs.insert(problem.attrs.end(), setting.begin(), setting.end());
        problem.all_layouts = count(shape) < 1000;
        return with_stream_position(problem, random);
      };
    };
    for (const Attrs& setting : settings) {
      for (const tops_dtype type : {TOPS_FLOAT16, TOPS_BFLOAT16, TOPS_FLOAT32, TOPS_FLOAT64, TOPS_INT32}) {
        for (const Shape& shape : std::vector<Shape>{{}, {3, 0}, {9, 35}, {2051}})
          plan.add(maker(type, shape, setting));
      }
      plan.always(maker(TOPS_FLOAT32, {67}, setting));
    }
    plan.add_big(maker(TOPS_FLOAT32, {131, 521}, settings[0]));
  };
}

Problem of_shape(tops_dtype type, const Shape& shape, Random& random) {
  if (random.below(3) == 0) return {.output = {type, shape}};
  return {.attrs = {list_attr("shape", shape), dtype_attr("dtype", type)}};
}

Problem of_input(tops_dtype type, const Shape& shape, Random& random) {
  return {.inputs = {random.array(type, shape, Values::RareNan)}};
}

void add_integer_problems(Plan& plan) {
  const auto make = [](tops_dtype type, const Shape& shape, Real low, Real high, bool endpoint) {
    return [=](Random& random) {
      const auto bound = [](Real x) { return scalar(x > highest(TOPS_INT64) ? TOPS_UINT64 : TOPS_INT64, x); };
      Problem problem = of_shape(type, shape, random);
      problem.inputs =
          low == 0 && random.below(2) == 0 ? Arrays{bound(high), {}} : Arrays{bound(low), bound(high)};
      problem.attrs.push_back(bool_attr("endpoint", endpoint));
      problem.all_layouts = count(shape) < 1000;
      return with_stream_position(problem, random);
    };
  };
  for (const tops_dtype type : kAllTypes) {
    const Real top = is_integer(type) ? highest(type) : 1;
    for (const Shape& shape : std::vector<Shape>{{}, {3, 0}, {9, 35}})
      plan.add(make(type, shape, 0, 10, false));
    for (const bool endpoint : {false, true}) {
      plan.add(make(type, {67}, is_integer(type) ? lowest(type) : 0, top, endpoint));
      plan.add(make(type, {67}, top, top, endpoint));
      plan.add(make(type, {67}, -3, 128, endpoint));
    }
  }
  // In the second, the first word leaves a few elements undecided.
  for (const Real high : {7.0L, 2000003.0L, 0x3p61L})
    plan.always(make(TOPS_INT64, {high == 7 ? 67 : 5003}, -2, high, false));
  plan.add_big(make(TOPS_INT32, {131, 521}, 0, 1000, false));
}

void add_permutation_problems(Plan& plan) {
  const auto make = [](tops_dtype type, int64_t n) {
    return [=](Random& random) {
      return with_stream_position(
          {.attrs = {int_attr("n", n), dtype_attr("dtype", type)}, .all_layouts = n < 200}, random);
    };
  };
  for (const tops_dtype type : {TOPS_INT8, TOPS_UINT8, TOPS_INT32, TOPS_INT64, TOPS_FLOAT32}) {
    for (const int64_t n : {-1, 0, 1, 2, 128, 256, 1031}) plan.add(make(type, n));
  }
  for (const int64_t n : {67, 4099}) plan.always(make(TOPS_INT64, n));
  plan.add_big(make(TOPS_INT64, 70001));
}

// A fifth of the weights are 0, and each row of floats has a magnitude of its own.
Problem multinomial_problem(tops_dtype type, const Shape& shape, int64_t samples, bool replacement,
                            Random& random) {
  Reals weights = random.between(TOPS_FLOAT64, shape, 1, 100).values;
  Real scale = 1;
  for (int64_t n = 0; n < std::ssize(weights); ++n) {
    const int64_t column = n % shape.back();
    if (column == 0 && is_float(type))
      scale = random.pick(std::array{1.0L, highest(type) / 100, ulp(type, 0) / ulp(type, 1)});
    weights[n] *= column % 5 == 1 ? 0 : scale;
  }
  return with_stream_position(
      {.attrs = {int_attr("num_samples", samples), bool_attr("replacement", replacement)},
       .inputs = {from_values(type, shape, weights)},
       .all_layouts = count(shape) < 1000},
      random);
}

void add_multinomial_problems(Plan& plan) {
  const std::vector<std::pair<Shape, int64_t>> sizes = {{{1}, 1},     {{0, 3}, 2},     {{2, 0}, 1},
                                                        {{4, 3}, 0},  {{3}, 4},        {{2, 10}, 8},
                                                        {{2, 10}, 9}, {{2, 3, 19}, 1}, {{3, 1100}, 700}};
  for (const bool replacement : {false, true}) {
    const auto make = [=](tops_dtype type, const Shape& shape, int64_t samples) {
      return [=](Random& random) { return multinomial_problem(type, shape, samples, replacement, random); };
    };
    for (const tops_dtype type :
         {TOPS_BOOL, TOPS_INT32, TOPS_FLOAT16, TOPS_BFLOAT16, TOPS_FLOAT32, TOPS_FLOAT64}) {
      for (const auto& [shape, samples] : sizes) plan.add(make(type, shape, samples));
    }
    plan.always(make(TOPS_FLOAT32, {5, 37}, 9));
    plan.add_big(make(TOPS_FLOAT32, {67, 1031}, 50));
    for (const Real bad : {kNan, kInf, -1.0L, 0.0L}) {
      plan.add([=](Random& random) {
        Problem problem = make(TOPS_FLOAT32, {2, 3}, 2)(random);
        problem.inputs[0] = from_values(TOPS_FLOAT32, {2, 3},
                                        {1, 2, 3, std::abs(bad) > 0 ? 1.0L : 0, bad, bad != 0 ? 2.0L : 0});
        return problem;
      });
    }
  }
}

}  // namespace

void add_random(References& references) {
  add_reference(references, "random_integers", add_integer_problems, integers);
  add_reference(references, "random_permutation", add_permutation_problems, permutation);
  add_reference(references, "multinomial", add_multinomial_problems, multinomial);
  const auto between = [](double low, double high) {
    return Attrs{float_attr("low", low), float_attr("high", high)};
  };
  add_reference(references, "random_uniform",
                over_types({{}, between(-3, -0.1), between(1000, 1001), between(2, 2)}, of_shape), uniform);
  add_reference(references, "random_normal",
                over_types({{}, {float_attr("mean", -2), float_attr("std", 0.3)}}, of_shape), normal);
  add_reference(
      references, "dropout",
      over_types({{}, {float_attr("p", 0)}, {float_attr("p", 0.1)}, {float_attr("p", 1)}}, of_input), dropout,
      [](const Problem& problem, const Array& grad) {
        return Exacts{dropped(problem, grad), {}};
      });
}

}  // namespace tops::conformance
