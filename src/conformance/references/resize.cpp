// resize and adaptive_average_pool, from ONNX's and PyTorch's definitions.
#include <map>
#include <optional>

#include "conformance/references/families.h"
#include "conformance/references/weighted_taps.h"

namespace tops::conformance {
namespace {

struct AxisRule {
  int64_t pixels;
  int64_t size;
  Real to = 1;  // the scale is to / from
  Real from = 1;
  bool is_exact = true;
  double start = 0;
  double end = 1;
};

Shape resized_axes(const Problem& problem) {
  const int64_t rank = std::ssize(problem.inputs[0].shape);
  Shape axes;
  if (const Attr* given = problem.attr("axes")) {
    for (const int64_t axis : given->list) axes.push_back(axis < 0 ? axis + rank : axis);
  } else {
    for (int64_t axis = 2; axis < rank; ++axis) axes.push_back(axis);
  }
  return axes;
}

// One for each axis of x.
std::vector<AxisRule> rules_of(const Problem& problem) {
  std::vector<AxisRule> rules;
  for (const int64_t extent : problem.inputs[0].shape) rules.push_back({extent, extent});
  const Shape axes = resized_axes(problem);
  const std::string_view aspect = problem.string("aspect", "stretch");
  AxisRule chosen = {};
  for (size_t n = 0; n < axes.size(); ++n) {
    AxisRule& rule = rules[axes[n]];
    if (const Attr* scales = problem.attr("scales")) {
      const double scale = scales->reals[n % scales->reals.size()];
      rule = {rule.pixels, problem.entry("size", n, static_cast<int64_t>(scale * rule.pixels)), scale, 1,
              false};
    } else {
      rule.to = rule.size = problem.entry("size", n, 0);
      rule.from = rule.pixels;
    }
    if (const Attr* roi = problem.attr("roi")) {
      rule.start = roi->reals[n];
      rule.end = roi->reals[n + axes.size()];
    }
    if (n == 0 || (rule.to * chosen.from < chosen.to * rule.from) == (aspect == "not_larger")) chosen = rule;
  }
  for (const int64_t axis : aspect != "stretch" ? axes : Shape{}) {
    AxisRule& rule = rules[axis];
    if (std::ranges::any_of(axes, [&](int64_t n) { return rules[n].pixels == 0; }))
      throw Refusal{"an empty axis has no scale"};
    rule.to = chosen.to;
    rule.from = chosen.from;
    rule.size = static_cast<int64_t>(
        std::floor(static_cast<double>(rule.to) / static_cast<double>(rule.from) * rule.pixels + 0.5));
  }
  return rules;
}

// A coordinate as a fraction, so that whole distances are known to be whole.
struct Coordinate {
  Real over;
  Real under = 1;
};

Coordinate coordinate_of(std::string_view kind, const AxisRule& rule, int64_t i) {
  const int64_t last = rule.pixels - 1;
  if (kind == "tf_crop_and_resize") {
    const double along = rule.size == 1 ? (rule.end - rule.start) * last / 2
                                        : i * (rule.end - rule.start) * last / (rule.size - 1);
    return {along + rule.start * last};
  }
  if (rule.size == 1 && (kind == "align_corners" || kind == "pytorch_half_pixel")) return {0};
  if (kind == "align_corners") return {Real(i) * last, Real(rule.size - 1)};
  const double centre = kind == "asymmetric" ? 0 : 0.5;
  const double back = kind == "tf_half_pixel_for_nn" ? 0 : centre;
  const bool is_moved =
      kind == "half_pixel_symmetric" && (!rule.is_exact || rule.size * rule.from != rule.pixels * rule.to);
  if (rule.is_exact && !is_moved) return {(i + centre) * rule.from - back * rule.to, rule.to};
  const double scale = static_cast<double>(rule.to) / static_cast<double>(rule.from);
  const double offset = is_moved ? rule.pixels / 2.0 * (1 - rule.size / (scale * rule.pixels)) : 0;
  return {offset + (i + centre) / scale - back};
}

WeightedTaps nearest_tap(std::string_view rounding, Real at, int64_t pixels) {
  const Real pixel = rounding == "floor"               ? std::floor(at)
                     : rounding == "ceil"              ? std::ceil(at)
                     : rounding == "round_prefer_ceil" ? std::floor(at + 0.5L)
                                                       : std::ceil(at - 0.5L);
  return {{static_cast<int64_t>(std::clamp<Real>(pixel, 0, pixels - 1)), 1, 1}};
}

WeightedTaps filter_taps(const Problem& problem, const AxisRule& rule, Coordinate at) {
  const bool is_cubic = problem.string("mode", "") == "cubic";
  const bool widens = problem.integer("antialias", 0) != 0 && rule.to < rule.from;
  const auto reach = static_cast<int64_t>(widens ? 2 * rule.from / rule.to : 2) + 2;
  const auto middle = static_cast<int64_t>(at.over / at.under);
  std::map<int64_t, WeightedTap> merged;
  Real total = 0;
  for (int64_t pixel = middle - reach; pixel <= middle + reach; ++pixel) {
    const int64_t taken = std::clamp<int64_t>(pixel, 0, rule.pixels - 1);
    const Real d =
        std::abs(pixel * at.under - at.over) * (widens ? rule.to : 1) / (at.under * (widens ? rule.from : 1));
    const Real weight = is_cubic ? keys_kernel(d, problem.real("cubic_a", -0.75)) : std::max<Real>(1 - d, 0);
    // A coordinate that was rounded may put a pixel on either side of a zero of the kernel.
    const Real off = std::abs(d - (is_cubic && d > 1.5L ? 2 : 1));
    const bool is_doubtful = (off > 0 || (widens && !rule.is_exact)) && off < 1e-14L;
    if ((weight == 0 && !is_doubtful) || (taken != pixel && problem.integer("exclude_outside", 0) != 0))
      continue;
    WeightedTap& tap = merged.try_emplace(taken, WeightedTap{taken, 0, 0}).first->second;
    tap.weight += is_doubtful ? 0 : weight;
    tap.magnitude += 1;
    total += weight;
  }
  WeightedTaps taps;
  for (const auto& [pixel, tap] : merged) {
    if (total != 0) taps.push_back({pixel, tap.weight / total, tap.magnitude / std::abs(total)});
  }
  return taps;
}

// Nothing for a position outside x.
std::optional<WeightedTaps> taps_of(const Problem& problem, const AxisRule& rule, int64_t i) {
  if (rule.size == rule.pixels && rule.to == rule.from && rule.start == 0 && rule.end == 1)
    return {{{i, 1, 1}}};
  if (rule.pixels == 0) throw Refusal{"there is nothing to take"};
  if (problem.op == std::string_view("adaptive_average_pool")) {
    WeightedTaps window;
    for (int64_t pixel = 0; pixel < rule.pixels; ++pixel) {
      if ((pixel + 1) * rule.size > i * rule.pixels && pixel * rule.size < (i + 1) * rule.pixels)
        window.push_back({pixel, 0, 0});
    }
    for (WeightedTap& tap : window) tap.weight = tap.magnitude = Real{1} / std::ssize(window);
    return window;
  }
  const std::string_view kind = problem.string("coordinates", "half_pixel");
  const Coordinate at = coordinate_of(kind, rule, i);
  if (kind == "tf_crop_and_resize" && (at.over < 0 || at.over > rule.pixels - 1)) return std::nullopt;
  if (problem.string("mode", "nearest") != "nearest") return filter_taps(problem, rule, at);
  return nearest_tap(problem.string("rounding", ""), at.over / at.under, rule.pixels);
}

struct Resized {
  explicit Resized(const Problem& problem) {
    const std::vector<AxisRule> rules = rules_of(problem);
    for (const AxisRule& rule : rules) shape.push_back(rule.size);
    if (count(shape) == 0) return;
    lists = {{{0, 1, 1}}};
    is_outside = {false};
    for (const AxisRule& rule : rules) {
      std::vector<std::optional<WeightedTaps>> line(rule.size);
      for (int64_t i = 0; i < rule.size; ++i) line[i] = taps_of(problem, rule, i);
      std::vector<WeightedTaps> finer;
      std::vector<bool> outside;
      for (size_t n = 0; n < lists.size(); ++n) {
        for (const std::optional<WeightedTaps>& inner : line) {
          finer.push_back(crossed(lists[n], inner.value_or(WeightedTaps{}), rule.pixels));
          outside.push_back(is_outside[n] || !inner);
        }
      }
      lists = std::move(finer);
      is_outside = std::move(outside);
    }
  }

  Shape shape;
  std::vector<WeightedTaps> lists;
  std::vector<bool> is_outside;
};

Exacts forward(const Problem& problem) {
  const Array& x = problem.inputs[0];
  const bool is_pool = problem.op == std::string_view("adaptive_average_pool");
  const bool copies = !is_pool && problem.string("mode", "nearest") == "nearest";
  if (!copies && !is_float(x.dtype) && (is_pool || x.dtype == TOPS_BOOL || size_of(x.dtype) == 8))
    throw Refusal{"x's type cannot be interpolated"};
  const Resized resized(problem);
  Exact exact = weighted_sums(resized.lists, x, resized.shape);
  exact.no_tolerance = copies;
  for (size_t i = 0; i < exact.values.size(); ++i) {
    Real& value = exact.values[i];
    if (resized.is_outside[i]) value = problem.real("extrapolation", 0);
    if (is_float(x.dtype)) continue;
    // Within the bound of a tie, an integer may round either way.
    const Real error =
        copies ? 0 : 24 * ulp(size_of(x.dtype) == 4 ? TOPS_FLOAT64 : TOPS_FLOAT32, exact.scales[i]);
    exact.scales[i] = std::isfinite(value) && std::rint(value - error) != std::rint(value + error) ? kInf : 0;
    value = x.dtype == TOPS_BOOL ? Real(value != 0) : round_to(x.dtype, std::rint(value));
  }
  return {exact};
}

Exacts backward(const Problem& problem, const Array& grad) {
  return {transposed_sums(Resized(problem).lists, problem.inputs[0], grad, false)};
}

Attrs resize_attrs(int64_t axes, const char* mode, Random& random) {
  Attrs attrs = {string_attr("mode", mode)};
  const int64_t kind = random.below(5);
  Shape size(axes);
  std::vector<double> scales(axes);
  std::vector<double> roi(2 * axes);
  for (int64_t& extent : size) extent = 1 + random.below(axes > 2 ? 7 : 21);
  for (double& scale : scales)
    scale = random.pick(std::array{0.5, 0.6, 0.75, 1.0, 1.5, axes > 2 ? 1.25 : 2.3});
  for (double& end : roi) end = static_cast<double>(random.below(15) - 2) / 10;
  if (kind < 4) attrs.push_back(list_attr("size", size));
  if (kind > 2) attrs.push_back(reals_attr("scales", scales));
  if (kind == 0 && axes < 3)
    attrs.push_back(string_attr("aspect", random.pick(std::array{"not_larger", "not_smaller"})));
  const std::string_view coordinates =
      random.pick(std::array{"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                             "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  attrs.push_back(string_attr("coordinates", coordinates.data()));
  if (coordinates == "tf_crop_and_resize")
    attrs.insert(attrs.end(), {reals_attr("roi", roi), float_attr("extrapolation", 7.5)});
  if (mode == std::string_view("nearest")) {
    attrs.push_back(string_attr(
        "rounding", random.pick(std::array{"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})));
  } else {
    attrs.insert(attrs.end(), {bool_attr("antialias", random.below(2) == 0),
                               bool_attr("exclude_outside", kind != 3 && random.below(2) == 0),
                               float_attr("cubic_a", random.below(2) == 0 ? -0.5 : -0.75)});
  }
  return attrs;
}

struct Image {
  Shape shape;
  std::optional<Shape> axes{};
};

void add_problems(Plan& plan, bool is_pool) {
  const auto make = [is_pool](tops_dtype type, const Image& image, const char* mode,
                              bool is_poisoned = false) {
    return [=](Random& random) {
      const int64_t axes = image.axes ? std::ssize(*image.axes) : std::ssize(image.shape) - 2;
      Problem problem{.attrs = resize_attrs(axes, mode, random),
                      .inputs = {random.array(type, image.shape, Values::Ordinary)},
                      .all_layouts = count(image.shape) < 100};
      if (is_pool) problem.attrs = {list_attr("size", {1 + random.below(9)})};
      if (image.axes) problem.attrs.push_back(list_attr("axes", *image.axes));
      if (!image.axes) problem.batches = {{}};
      if (is_poisoned) {
        problem.inputs[0] = with_few_not_finite(problem.inputs[0], random);
        problem.gradients = Gradients::NotFinite;
      }
      return problem;
    };
  };
  const std::vector<Image> images = {{{0, 2, 9}},
                                     {{2, 2, 0}},
                                     {{1, 1, 2}},
                                     {{2, 3, 37}},
                                     {{2, 1, 7, 6}},
                                     {{2, 3, 23, 19}},
                                     {{1, 19, 9, 11}},
                                     {{1, 2, 7, 5, 8}},
                                     {{2, 4, 3, 5}, Shape{0, 1, 2, 3}},
                                     {{2, 9, 8, 3}, Shape{2, -3}},
                                     {{3, 2, 7, 5}, Shape{2}},
                                     {{5}, Shape{}}};
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    for (const Image& image : images) {
      plan.add(make(TOPS_FLOAT32, image, mode));
      plan.add(make(TOPS_FLOAT32, image, mode, count(image.shape) > 0));
      for (const tops_dtype type : kFloatTypes) plan.add(make(type, image, mode), 2);
      plan.add(make(TOPS_UINT8, image, mode), is_pool ? 20 : 1);
    }
    for (const tops_dtype type : kAllTypes) plan.add(make(type, {{2, 3, 9, 7}}, mode), is_pool ? 20 : 1);
    plan.always(make(TOPS_FLOAT32, {{2, 3, 9, 8}}, mode));
  }
  // Several bands of rows and of columns, and enough work for threads.
  const auto fixed = [is_pool](tops_dtype type, const Shape& shape, const Shape& size, const char* mode) {
    return [=](Random& random) {
      Problem problem{.attrs = {list_attr("size", size)},
                      .inputs = {random.array(type, shape, Values::Ordinary)}};
      if (!is_pool)
        problem.attrs.insert(
            problem.attrs.end(),
            {string_attr("mode", mode), bool_attr("antialias", mode != std::string_view("nearest"))});
      return problem;
    };
  };
  plan.add_big(fixed(TOPS_FLOAT32, {1, 3, 21, 730}, {35, 301}, "linear"));
  plan.add_big(fixed(TOPS_FLOAT32, {1, 16, 50, 49}, {48, 67}, "linear"));
  plan.add_big(fixed(TOPS_UINT8, {1, 3, 90, 130}, {37, 41}, "cubic"));
  plan.add_big(fixed(TOPS_FLOAT32, {2, 4, 31, 29}, {70, 90}, "nearest"));
  plan.add(fixed(TOPS_FLOAT32, {2, 5, 40, 33}, {1}, "linear"));
  plan.always([&](Random& random) {
    Problem problem = fixed(TOPS_FLOAT64, {1, 2, 5, 4}, {7, 3}, "cubic")(random);
    problem.gradients = Gradients::Differences;
    return problem;
  });
}

}  // namespace

void add_resize(References& references) {
  for (const bool is_pool : {false, true}) {
    add_reference(
        references, is_pool ? "adaptive_average_pool" : "resize",
        [=](Plan& plan) { add_problems(plan, is_pool); }, forward, backward);
  }
}

}  // namespace tops::conformance
