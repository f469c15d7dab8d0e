// roi_align, sample by sample, and nms, pair by pair.
#include <numeric>

#include "conformance/references/families.h"
#include "conformance/references/weighted_taps.h"

namespace tops::conformance {
namespace {

// ---- roi_align

// The samples of one bin along one side of a box. Each has two taps, of which those outside have weight 0.
struct BinSide {
  std::vector<WeightedTaps> samples;  // with only one of each run that is outside the image
  int64_t count = 0;
};

// The schema has the coordinates in float64.
BinSide bin_side(const Problem& problem, Real low, Real high, int64_t bin, int64_t bins, int64_t pixels) {
  const bool is_aligned = problem.integer("aligned", 0) != 0;
  const auto scaled = [&](Real x) {
    return static_cast<double>(x) * problem.real("spatial_scale", 1) - (is_aligned ? 0.5 : 0);
  };
  if (!(std::abs(scaled(low)) <= 0x1p30 && std::abs(scaled(high)) <= 0x1p30)) return {};
  const double length = is_aligned ? scaled(high) - scaled(low) : std::max(scaled(high) - scaled(low), 1.0);
  const int64_t ratio = problem.integer("sampling_ratio", 0);
  BinSide side = {{}, ratio > 0 ? ratio : static_cast<int64_t>(std::ceil(length / bins))};
  for (int64_t n = 0; n < side.count;) {
    const double at = scaled(low) + (bin * side.count + n + 0.5) * length / (bins * side.count);
    const double outside = std::max(-1 - at, at - pixels);
    const Real clamped = std::clamp<Real>(at, 0, pixels - 1);
    const auto below = static_cast<int64_t>(clamped);
    const Real past = clamped - below;
    const WeightedTaps taps =
        outside > 0 ? WeightedTaps(2) : WeightedTaps{{below, 1 - past, 1 - past}, {below + 1, past, past}};
    if (outside <= 0 || n == 0 || side.samples.back()[0].weight != 0) side.samples.push_back(taps);
    // Samples whose number is not fixed are at most 1 apart, and rise.
    n = ratio > 0 || outside < 2 ? n + 1 : at < 0 ? n + static_cast<int64_t>(outside) - 1 : side.count;
  }
  return side;
}

class RoiPooling {
 public:
  explicit RoiPooling(const Problem& problem)
      : x_(problem.inputs[0]), mode_(problem.string("mode", "average")) {
    const Array& boxes = problem.inputs[1];
    if (!is_float(x_.dtype) || !is_float(boxes.dtype)) throw Refusal{"an input is no float"};
    shape = {boxes.shape[0], x_.shape[1], problem.entry("size", 0, 0), problem.entry("size", 1, 0)};
    const int64_t columns = boxes.shape[1];
    for (int64_t i = 0; i < count(shape); ++i) {
      const Shape at = unravel(shape, i);
      const Real* corners = &boxes.values[(at[0] + 1) * columns - 4];
      const Real image = problem.input(2) ? problem.inputs[2].values[at[0]] : columns == 5 ? corners[-1] : 0;
      if (!(image >= 0 && image < x_.shape[0]) || image != std::floor(image))
        throw Refusal{"a box is in no image"};
      add_bin(static_cast<int64_t>(image) * x_.shape[1] + at[1],
              bin_side(problem, corners[1], corners[3], at[2], shape[2], x_.shape[2]),
              bin_side(problem, corners[0], corners[2], at[3], shape[3], x_.shape[3]));
    }
  }

  Exact result() const {
    Exact exact = weighted_sums(lists_, x_, shape);
    for (size_t i = 0; i < rivals_.size(); ++i)
      exact.scales[i] += weighted_sum(rivals_[i], x_.values).magnitude();
    return exact;
  }

  // Where rounding may choose another maximum, either one's pixels may get the gradient.
  Exact gradient(const Array& grad) const {
    Exact exact = transposed_sums(lists_, x_, grad, true);
    for (const WeightedTaps& taps : rivals_) {
      for (const WeightedTap& tap : taps) {
        exact.values[tap.index] = 0;
        exact.scales[tap.index] = kInf;
      }
    }
    return exact;
  }

  Shape shape;

 private:
  void add_bin(int64_t plane, const BinSide& rows, const BinSide& columns) {
    const Real share = mode_ == "average" ? Real{1} / rows.count / columns.count : 1;
    std::vector<WeightedTaps> candidates;
    for (const WeightedTaps& row : rows.samples) {
      for (const WeightedTaps& column : columns.samples) {
        if (mode_ == "max" || (mode_ == "average" && candidates.empty())) candidates.emplace_back();
        for (const WeightedTap& tap :
             crossed(crossed({{plane, share, share}}, row, x_.shape[2]), column, x_.shape[3])) {
          if (mode_ == "max_term") candidates.emplace_back();
          if (tap.weight != 0) candidates.back().push_back(tap);
        }
      }
    }
    if (candidates.empty()) candidates.emplace_back();
    const auto sum = [&](const WeightedTaps& taps) { return weighted_sum(taps, x_.values); };
    lists_.push_back(std::ranges::max(candidates, [&](const WeightedTaps& a, const WeightedTaps& b) {
      return !std::isnan(sum(a).value()) && !(sum(b).value() <= sum(a).value());
    }));
    WeightedTaps& rivals = rivals_.emplace_back();
    const WeightedTaps& best = lists_.back();
    for (const WeightedTaps& other : candidates) {
      const auto is_same = [](WeightedTap a, WeightedTap b) {
        return a.index == b.index && a.weight == b.weight;
      };
      const Real gap = std::abs(sum(other).value() - sum(best).value());
      if (std::ranges::equal(other, best, is_same) ||
          !(gap < 1e-6L * (sum(other).magnitude() + sum(best).magnitude())))
        continue;
      for (const WeightedTaps* taps : {&other, &best})
        rivals.insert(rivals.end(), taps->begin(), taps->end());
    }
  }

  const Array& x_;
  std::string_view mode_;
  std::vector<WeightedTaps> lists_;
  std::vector<WeightedTaps> rivals_;  // of each maximum, the taps of those that nearly tie
};

Problem roi_problem(tops_dtype type, const Shape& shape, int64_t count, const char* mode, Random& random) {
  const int64_t form = shape[0] == 1 ? random.below(3) : 1 + random.below(2);
  Reals corners;
  Reals images;
  for (int64_t box = 0; box < count; ++box) {
    images.push_back(random.below(shape[0]));
    if (form == 1) corners.push_back(images.back());
    const Real left = (random.symmetric() + 0.6L) * shape[3] / 2;
    const Real top = (random.symmetric() + 0.6L) * shape[2] / 2;
    for (const Real number : {left, top, left + (random.symmetric() + 0.8L) * shape[3] / 2,
                              top + (random.symmetric() + 0.8L) * shape[2] / 2})
      corners.push_back(box % 3 == 2 ? std::rint(number) : number);
  }
  Problem problem{
      .attrs = {list_attr("size", {1 + random.below(4), 1 + random.below(4)}), string_attr("mode", mode),
                float_attr("spatial_scale", random.pick(std::array{1.0, 0.75})),
                int_attr("sampling_ratio", random.below(3)), bool_attr("aligned", random.below(2) == 0)},
      .inputs = {random.array(type, shape, Values::Ordinary),
                 from_values(type, {count, form == 1 ? 5 : 4}, corners)},
      .all_layouts = shape[1] < 3};
  if (form == 2)
    problem.inputs.push_back(from_values(random.below(2) == 0 ? TOPS_INT64 : TOPS_INT32, {count}, images));
  return problem;
}

void add_roi_problems(Plan& plan) {
  for (const char* mode : {"average", "max", "max_term"}) {
    for (const Shape& shape : std::vector<Shape>{
             {2, 0, 3, 3}, {1, 1, 1, 1}, {1, 2, 6, 7}, {3, 3, 9, 5}, {2, 35, 5, 6}, {1, 3, 60, 70}}) {
      for (const tops_dtype type : kFloatTypes)
        plan.add(
            [&](Random& random) {
              return roi_problem(type, shape, shape[2] > 9 ? 1 : random.below(7), mode, random);
            },
            type == TOPS_FLOAT32 ? 1 : 2);
    }
    plan.always([&](Random& random) { return roi_problem(TOPS_FLOAT32, {2, 3, 7, 8}, 4, mode, random); });
    plan.add([&](Random& random) {
      Problem problem = roi_problem(TOPS_FLOAT32, {2, 3, 7, 8}, 6, mode, random);
      problem.inputs[0] = with_few_not_finite(problem.inputs[0], random);
      problem.gradients = Gradients::NotFinite;
      return problem;
    });
    // Boxes that are far larger than the image, or that have no place at all.
    plan.add([&](Random& random) {
      return Problem{
          .attrs = {list_attr("size", {2, 3}), string_attr("mode", mode)},
          .inputs = {random.array(TOPS_FLOAT32, {1, 2, 5, 6}, Values::Ordinary),
                     from_values(TOPS_FLOAT32, {4, 4},
                                 {-1e8, -900, 1e8, 700, kNan, 0, 3, 3, 0, 0, kInf, 2, 0, 1, 3e9, 4})}};
    });
    plan.add_big([&](Random& random) { return roi_problem(TOPS_FLOAT32, {2, 260, 6, 5}, 5, mode, random); });
  }
}

// ---- nms

// The schema has each step rounded to T.
template <class T> bool overlaps_much(const Real* p, const Real* q, const Problem& problem) {
  const auto side = [&](const Real* box, int n) {
    const auto a = static_cast<T>(box[n]);
    const auto b = static_cast<T>(box[n + 2]);
    return problem.integer("centred", 0) != 0 ? std::array{a - b / 2, a + b / 2}
           : a < b                            ? std::array{a, b}
                                              : std::array{b, a};
  };
  std::array<T, 3> areas = {1, 1, 1};
  for (int n = 0; n < 2; ++n) {
    const auto [p_low, p_high] = side(p, n);
    const auto [q_low, q_high] = side(q, n);
    areas[0] *= p_high - p_low;
    areas[1] *= q_high - q_low;
    areas[2] *= std::max<T>(std::min(p_high, q_high) - std::max(p_low, q_low), 0);
  }
  return areas[2] / (areas[0] + areas[1] - areas[2]) > static_cast<T>(problem.real("iou_threshold", 0.5));
}

Exacts suppress(const Problem& problem) {
  const Array& boxes = problem.inputs[0];
  const Array& scores = problem.inputs[1];
  const Reals& classes = problem.input(2).values;
  const bool is_wide = boxes.dtype == TOPS_FLOAT64 || scores.dtype == TOPS_FLOAT64;
  const bool is_batched = boxes.shape.size() == 3;
  const int64_t length = scores.shape.back();
  const int64_t per_image = is_batched ? scores.shape[1] : 1;
  Exact exact{TOPS_INT64};
  for (int64_t line = 0; line * length < std::ssize(scores.values); ++line) {
    const Real* score = &scores.values[line * length];
    const Real* box = &boxes.values[line / per_image * length * 4];
    Indices order(length);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(
        order, [&](int64_t a, int64_t b) { return !std::isnan(score[b]) && !(score[a] <= score[b]); });
    Indices kept;
    for (const int64_t i : order) {
      const Real least = round_to(is_wide ? TOPS_FLOAT64 : TOPS_FLOAT32, problem.real("score_threshold", 0));
      const auto suppresses = [&](int64_t j) {
        return (classes.empty() || classes[i] == classes[j]) &&
               (is_wide ? overlaps_much<double> : overlaps_much<float>)(box + 4 * j, box + 4 * i, problem);
      };
      if ((problem.attr("score_threshold") != nullptr && !(score[i] > least)) ||
          std::ssize(kept) == problem.integer("limit", length) || std::ranges::any_of(kept, suppresses))
        continue;
      kept.push_back(i);
      const int64_t image = is_batched ? line / per_image : 0;
      if (is_batched) exact.values.insert(exact.values.end(), {Real(image), Real(line % per_image)});
      exact.values.push_back(i);
    }
  }
  exact.shape = is_batched ? Shape{std::ssize(exact.values) / 3, 3} : Shape{std::ssize(exact.values)};
  return {exact};
}

void add_nms_problems(Plan& plan) {
  const auto make = [](tops_dtype type, const Shape& shape, Values values) {
    return [=](Random& random) {
      const Shape boxes = shape.size() == 3 ? Shape{shape[0], shape[2], 4} : Shape{shape[0], 4};
      Problem problem{.attrs = {float_attr("iou_threshold", random.pick(std::array{0.0, 0.25, 0.3, 0.5})),
                                bool_attr("centred", random.below(3) == 0)},
                      .inputs = {random.array(type, boxes, values), random.array(type, shape, values)},
                      .all_layouts = count(shape) < 30};
      if (random.below(2) == 0)
        problem.attrs.push_back(float_attr("score_threshold", random.pick(std::array{-1.0, 0.0, 0.3})));
      if (random.below(3) == 0) problem.attrs.push_back(int_attr("limit", random.below(9)));
      if (shape.size() == 1 && random.below(2) == 0)
        problem.inputs.push_back(random.array(TOPS_INT32, shape, Values::Grid));
      return problem;
    };
  };
  for (const Shape& shape :
       std::vector<Shape>{{0}, {1}, {17}, {300}, {0, 2, 3}, {2, 0, 3}, {2, 2, 0}, {2, 3, 21}}) {
    for (const Values values : {Values::Ordinary, Values::Grid, Values::RareNan})
      plan.add(make(TOPS_FLOAT32, shape, values));
    for (const tops_dtype type : kFloatTypes) plan.add(make(type, shape, Values::Ordinary), 2);
  }
  plan.always(make(TOPS_FLOAT32, {40}, Values::Ordinary));
  plan.always(make(TOPS_FLOAT32, {2, 2, 9}, Values::Grid));
  plan.add_big(make(TOPS_FLOAT32, {2, 4, 600}, Values::Ordinary));
}

}  // namespace

void add_detection(References& references) {
  add_reference(
      references, "roi_align", add_roi_problems,
      [](const Problem& problem) { return Exacts{RoiPooling(problem).result()}; },
      [](const Problem& problem, const Array& grad) {
        return Exacts{RoiPooling(problem).gradient(grad), {}, {}};
      });
  add_reference(references, "nms", add_nms_problems, suppress);
}

}  // namespace tops::conformance
