// The random ops, from the definition of their stream. tests/conformance ties that to published values.
#include <algorithm>
#include <numbers>
#include <utility>

#include "conformance/references/families.h"
#include "conformance/references/philox.h"

namespace tops::conformance {
namespace {

// Number `draw` of element `index`, in [0, 1).
Real unit(const Problem& problem, tops_dtype type, int64_t index, Bits draw) {
  const Array& last = problem.input(std::string_view(problem.op) == "dropout" ? 1 : 0);
  const Bits position = static_cast<Bits>(problem.integer("offset", 0)) + index;
  const Bits counter = last ? last.bits[0] : 0;
  const Bits seed = problem.integer("seed", 0);
  const Bits bits =
      philox_word(seed, counter, position, draw) << 32 | philox_word(seed, counter, position, draw + 2);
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

}  // namespace

void add_random(References& references) {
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
