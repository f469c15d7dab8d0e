// grid_sample, point by point.
#include "conformance/references/families.h"
#include "conformance/references/weighted_taps.h"

namespace tops::conformance {
namespace {

// Mirrors x into [0, span], and changes the sign of `rate` with each mirror.
Real mirrored(Real x, Real span, Real& rate) {
  if (span == 0) return 0;
  const Real turn = std::fmod(std::abs(x), 2 * span);
  if ((x < 0) != (turn > span)) rate = -rate;
  return turn > span ? 2 * span - turn : turn;
}

class Sampler {
 public:
  explicit Sampler(const Problem& problem)
      : x_(problem.inputs[0]),
        grid_(problem.inputs[1]),
        mode_(problem.string("mode", "linear")),
        padding_(problem.string("padding", "zeros")),
        margin_(problem.integer("align_corners", 0) != 0 ? 0 : 0.5L),
        type_(x_.dtype == TOPS_FLOAT64 || grid_.dtype == TOPS_FLOAT64 ? TOPS_FLOAT64 : TOPS_FLOAT32),
        rank_(std::ssize(x_.shape) - 2) {
    if (!is_float(x_.dtype) || !is_float(grid_.dtype)) throw Refusal{"an input is no float"};
    if (count({x_.shape.begin() + 2, x_.shape.end()}) == 0) throw Refusal{"x has no pixel"};
    shape = {x_.shape[0], x_.shape[1]};
    shape.insert(shape.end(), grid_.shape.begin() + 1, grid_.shape.end() - 1);
    points_ = count({shape.begin() + 2, shape.end()});
  }

  // For each output element: the weights, or their derivatives by one of the grid's coordinates.
  std::vector<WeightedTaps> lists(int64_t by = -1) const {
    std::vector<WeightedTaps> all(count(shape));
    for (int64_t i = 0; i < std::ssize(all); ++i) {
      all[i] = {{i / points_, 1, 1}};
      for (int64_t n = rank_ - 1; n >= 0; --n) {
        const int64_t pixels = x_.shape[rank_ + 1 - n];
        all[i] = crossed(all[i], taps_along(grid_.values[entry(i, n)], pixels, n == by), pixels);
      }
    }
    return all;
  }

  Exact grid_gradient(const Array& grad) const {
    std::vector<Sum> sums(grid_.values.size());
    for (int64_t n = 0; n < rank_; ++n) {
      const std::vector<WeightedTaps> slopes = lists(n);
      for (int64_t i = 0; i < std::ssize(slopes); ++i) {
        if (slopes[i].empty()) continue;
        const Sum slope = weighted_sum(slopes[i], x_.values);
        sums[entry(i, n)].add(slope.value() * grad.values[i], slope.magnitude() * std::abs(grad.values[i]));
      }
    }
    return totals(grid_.dtype, grid_.shape, sums);
  }

  Shape shape;

 private:
  int64_t entry(int64_t output, int64_t coordinate) const {
    return (output / points_ / shape[1] * points_ + output % points_) * rank_ + coordinate;
  }

  // The schema says which steps of a coordinate are rounded.
  template <class T> static Real from_start(Real number, Real span) {
    return (static_cast<T>(number) + 1) * static_cast<T>(span / 2);
  }

  WeightedTaps taps_along(Real number, int64_t pixels, bool is_slope) const {
    const Real span = pixels - 1 + 2 * margin_;
    Real at = type_ == TOPS_FLOAT64 ? from_start<double>(number, span) : from_start<float>(number, span);
    Real rate = std::abs(at) < 0x1p23L ? span / 2 : 0;
    at = std::isnan(at) ? 0 : std::clamp(at, -0x1p23L, 0x1p23L);
    const bool is_cubic = mode_ == "cubic";
    if (!is_cubic && padding_ == "reflection") at = mirrored(at, span, rate);
    at = round_to(type_, at - margin_);
    if (!is_cubic && padding_ != "zeros" && (at <= 0 || at >= pixels - 1)) {
      at = std::clamp<Real>(at, 0, pixels - 1);
      rate = 0;
    }
    WeightedTaps taps;
    for (int n = -1; n <= 2; ++n) {
      Real pixel = std::floor(at) + n;
      const Real d = at - pixel;
      Real weight = is_slope ? (n == 0 ? -1 : n == 1 ? 1 : 0) : std::max<Real>(1 - std::abs(d), 0);
      if (is_cubic) weight = is_slope ? keys_slope(d, -0.75L) : keys_kernel(d, -0.75L);
      if (mode_ == "nearest") weight = !is_slope && pixel == std::rint(at) ? 1 : 0;
      Real ignored = 0;
      if (is_cubic && padding_ == "reflection") pixel = mirrored(pixel + margin_, span, ignored) - margin_;
      if (padding_ != "zeros") pixel = std::clamp<Real>(pixel, 0, pixels - 1);
      const Real factor = is_slope ? rate : 1;
      // Near a zero of the cubic, rounding decides whether a tap counts.
      const bool is_doubtful = is_cubic && at != std::floor(at) && std::abs(weight) < 1e-6L;
      if (pixel < 0 || pixel >= pixels || factor == 0 || (weight == 0 && !is_doubtful)) continue;
      taps.push_back({static_cast<int64_t>(pixel), weight * factor,
                      std::abs(factor) * (is_cubic && is_slope ? 1.35L : 1)});
    }
    return taps;
  }

  const Array& x_;
  const Array& grid_;
  std::string_view mode_;
  std::string_view padding_;
  Real margin_;
  tops_dtype type_;
  int64_t rank_;
  int64_t points_;
};

Exacts forward(const Problem& problem) {
  const Sampler sampler(problem);
  Exact exact = weighted_sums(sampler.lists(), problem.inputs[0], sampler.shape);
  exact.no_tolerance = problem.string("mode", "") == "nearest";
  return {exact};
}

Exacts backward(const Problem& problem, const Array& grad) {
  const Sampler sampler(problem);
  return {transposed_sums(sampler.lists(), problem.inputs[0], grad, true), sampler.grid_gradient(grad)};
}

struct Warp {
  Shape x;
  Shape points;
};

Problem problem_of(tops_dtype type, const Warp& warp, const char* mode, Random& random) {
  Shape shape = {warp.x[0]};
  shape.insert(shape.end(), warp.points.begin(), warp.points.end());
  shape.push_back(std::ssize(warp.points));
  const Real reach = random.pick(std::array{1.0L, 1.3L, 7.0L});
  return {
      .attrs = {string_attr("mode", mode),
                string_attr("padding", random.pick(std::array{"zeros", "border", "reflection"})),
                bool_attr("align_corners", random.below(2) == 0)},
      .inputs = {random.array(type, warp.x, Values::Ordinary), random.between(type, shape, -reach, reach)},
      .all_layouts = count(warp.x) < 100,
      .batches = {{.inputs = 3}}};
}

void add_problems(Plan& plan) {
  const std::vector<Warp> warps = {
      {{0, 2, 3, 3}, {2, 2}},   {{2, 0, 3, 3}, {2, 2}},      {{2, 2, 3, 3}, {0, 2}}, {{1, 2, 0, 3}, {2, 2}},
      {{2, 1, 1, 1}, {3, 2}},   {{2, 3, 9}, {70}},           {{2, 3, 5, 8}, {9, 8}}, {{1, 19, 4, 5}, {3, 7}},
      {{1, 5, 30, 40}, {1, 2}}, {{2, 2, 3, 4, 5}, {2, 3, 2}}};
  for (const char* mode : {"linear", "nearest", "cubic"}) {
    for (const Warp& warp : warps) {
      for (const tops_dtype type : kFloatTypes)
        plan.add([&](Random& random) { return problem_of(type, warp, mode, random); },
                 type == TOPS_FLOAT32 ? 1 : 2);
      if (count(warp.x) == 0 || count(warp.points) == 0) continue;
      // Points on pixels and on edges give weights of 0, which must keep out what is not finite.
      plan.add([&](Random& random) {
        Problem problem = problem_of(TOPS_FLOAT32, warp, mode, random);
        Reals numbers = problem.inputs[1].values;
        for (Real& number : numbers) number = (random.below(25) - 12) / 8.0L;
        problem.inputs = {
            with_few_not_finite(problem.inputs[0], random),
            with_few_not_finite(from_values(TOPS_FLOAT32, problem.inputs[1].shape, numbers), random)};
        problem.gradients = Gradients::NotFinite;
        return problem;
      });
    }
    plan.always([&](Random& random) {
      return problem_of(TOPS_FLOAT32, {{2, 3, 5, 6}, {4, 3}}, mode, random);
    });
  }
  plan.add_big([](Random& random) {
    return problem_of(TOPS_FLOAT32, {{1, 133, 9, 8}, {11, 13}}, "linear", random);
  });
  plan.add([](Random& random) { return problem_of(TOPS_INT32, {{1, 1, 2, 2}, {1, 1}}, "linear", random); });
  plan.always([](Random& random) {
    Problem problem = problem_of(TOPS_FLOAT64, {{1, 2, 5, 4}, {2, 3}}, "cubic", random);
    problem.gradients = Gradients::Differences;
    return problem;
  });
}

}  // namespace

void add_grid_sample(References& references) {
  add_reference(references, "grid_sample", add_problems, forward, backward);
}

}  // namespace tops::conformance
