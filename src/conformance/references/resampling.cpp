// Pooling and upsample: each result is the greatest, or a weighted sum, of a list of elements.
#include <algorithm>

#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

struct Source {
  int64_t index;
  Real weight;
};
using Sources = std::vector<Source>;

std::vector<Sources> windows_along(const Problem& problem, size_t axis, int64_t extent) {
  // Sums of extreme attributes need more than 64 bits.
  using Wide = __int128;
  const Wide kernel = problem.entry("kernel", axis, 0);
  const Wide stride = problem.entry("stride", axis, problem.entry("kernel", axis, 0));
  const Wide dilation = problem.entry("dilation", axis, 1);
  const int64_t end = extent + problem.entry("padding", axis + problem.inputs[0].shape.size() - 2, 0);
  std::vector<Sources> windows;
  for (Wide start = -problem.entry("padding", axis, 0);; start += stride) {
    const Wide overhang = start + (kernel - 1) * dilation + 1 - end;
    if (problem.integer("ceil_mode", 0) != 0 ? overhang >= stride || start >= extent : overhang > 0) break;
    Sources inside;
    for (int64_t at = 0; at < extent; ++at) {
      if (at >= start && (at - start) % dilation == 0 && (at - start) / dilation < kernel)
        inside.push_back({at, 0});
    }
    auto counted = static_cast<int64_t>(std::min(kernel, (end - 1 - start) / dilation + 1));
    if (inside.empty()) throw Refusal{"a window is all padding"};
    if (problem.integer("count_include_pad", 1) == 0) counted = std::ssize(inside);
    for (Source& source : inside) source.weight = Real{1} / counted;
    windows.push_back(inside);
  }
  if (windows.empty()) throw Refusal{"no window fits"};
  return windows;
}

std::vector<Sources> neighbours_along(const Problem& problem, size_t axis, int64_t extent) {
  if (extent == 0) throw Refusal{"there is nothing to take"};
  const int64_t size = problem.entry("size", axis, extent * problem.entry("factor", axis, 0));
  const std::string_view mode = problem.string("mode", "nearest");
  std::vector<Sources> results(size);
  for (int64_t i = 0; i < size; ++i) {
    const Real centre = (i + 0.5L) * extent / size;
    if (mode != "linear") {
      results[i] = {{mode == "nearest" ? i * extent / size : static_cast<int64_t>(centre), 1}};
      continue;
    }
    const Real coordinate = problem.integer("align_corners", 0) != 0
                                ? Real(i) * (extent - 1) / std::max<int64_t>(size - 1, 1)
                                : std::clamp<Real>(centre - 0.5L, 0, extent - 1);
    for (int64_t at = 0; at < extent; ++at) {
      if (std::abs(coordinate - at) < 1) results[i].push_back({at, 1 - std::abs(coordinate - at)});
    }
  }
  return results;
}

class Resampling {
 public:
  explicit Resampling(const Problem& problem) : x_(problem.inputs[0]), shape_{x_.shape[0], x_.shape[1]} {
    const std::string_view op = problem.op;
    if (!is_float(x_.dtype) && (op == "average_pool" || problem.string("mode", "") == "linear"))
      throw Refusal{"x is no float"};
    is_exact_ = op != "average_pool" && problem.string("mode", "") != "linear";
    for (int64_t plane = 0; plane < shape_[0] * shape_[1]; ++plane) sources_.push_back({{plane, 1}});
    for (size_t axis = 2; axis < x_.shape.size(); ++axis)
      add_axis((op == "upsample" ? neighbours_along : windows_along)(problem, axis - 2, x_.shape[axis]),
               x_.shape[axis]);
    if (op != "max_pool") return;
    for (Sources& window : sources_)
      window = {{std::ranges::max(window, [&](Source a, Source b) { return loses(a, b); }).index, 1}};
  }

  Exact result() const {
    std::vector<Sum> sums(sources_.size());
    for (size_t i = 0; i < sums.size(); ++i) {
      for (const Source& source : sources_[i]) sums[i].add(source.weight * x_.values[source.index]);
    }
    Exact exact = totals(x_.dtype, shape_, sums);
    exact.no_tolerance = is_exact_;
    return exact;
  }

  // Of max_pool.
  Exact indices() const {
    Exact exact{TOPS_INT64, shape_};
    const int64_t pixels = count({x_.shape.begin() + 2, x_.shape.end()});
    for (const Sources& window : sources_) exact.values.push_back(window[0].index % pixels);
    return exact;
  }

  Exact gradient(const Array& grad) const {
    std::vector<Sum> sums(x_.values.size());
    for (size_t i = 0; i < sources_.size(); ++i) {
      for (const Source& source : sources_[i]) sums[source.index].add(source.weight * grad.values[i]);
    }
    return totals(x_.dtype, x_.shape, sums);
  }

 private:
  bool loses(Source held, Source later) const {
    const Real a = x_.values[held.index];
    const Real b = x_.values[later.index];
    return a < b || (std::isnan(b) && !std::isnan(a));
  }

  void add_axis(const std::vector<Sources>& line, int64_t extent) {
    std::vector<Sources> finer;
    for (const Sources& outer : sources_) {
      for (const Sources& inner : line) {
        Sources& both = finer.emplace_back();
        for (const Source& a : outer) {
          for (const Source& b : inner) both.push_back({a.index * extent + b.index, a.weight * b.weight});
        }
      }
    }
    sources_ = std::move(finer);
    shape_.push_back(std::ssize(line));
  }

  const Array& x_;
  Shape shape_;
  std::vector<Sources> sources_;
  bool is_exact_;
};

Attrs attrs_for(std::string_view op, int64_t rank, Random& random) {
  Attrs attrs;
  const auto add_list = [&](const char* name, int64_t least, int64_t choices, int64_t most_each = 1) {
    Shape values(std::max<int64_t>(random.below(most_each + 1) * rank, 1));
    for (int64_t& value : values) value = least + random.below(choices);
    attrs.push_back(list_attr(name, values));
  };
  const auto by_chance = [&] { return random.below(2) == 0; };
  if (op == "upsample") {
    by_chance() ? add_list("size", 1, 19) : add_list("factor", 1, 3);
    attrs.push_back(
        string_attr("mode", random.pick(std::array{"nearest", "nearest_exact", "linear", "linear"})));
    if (std::string_view(attrs.back().string) == "linear")
      attrs.push_back(bool_attr("align_corners", by_chance()));
    return attrs;
  }
  add_list("kernel", 1 + random.below(2), 3);
  if (by_chance()) add_list("stride", 1, 3);
  if (by_chance()) add_list("padding", 0, 2, 2);
  if (by_chance()) add_list("dilation", 1, 2);
  attrs.push_back(bool_attr("ceil_mode", by_chance()));
  if (op == "average_pool" && by_chance()) attrs.push_back(bool_attr("count_include_pad", false));
  return attrs;
}

void add_problems(Plan& plan, std::string_view op) {
  const auto make = [op](tops_dtype type, const Shape& shape) {
    return [=](Random& random) {
      Array x = random.array(type, shape, Values::Ordinary);
      if (op == "max_pool" && is_float(type) && random.below(2) == 0) {
        for (Real& value : x.values)
          value = random.pick(std::array{-kInf, -kInf, -kInf, -1.0L, 2.0L, random.below(9) == 0 ? kNan : 2});
        x = from_values(type, shape, x.values);
      }
      return Problem{.attrs = attrs_for(op, std::ssize(shape) - 2, random),
                     .inputs = {x},
                     .all_layouts = count(shape) < 100,
                     .batches = {{}}};
    };
  };
  for (const Shape& shape : std::vector<Shape>{{0, 2, 9},
                                               {2, 2, 0},
                                               {1, 1, 1},
                                               {2, 3, 8},
                                               {2, 1, 67},
                                               {2, 1, 7, 6},
                                               {2, 19, 9, 11},
                                               {1, 2, 7, 5, 8}}) {
    for (const tops_dtype type : kFloatTypes) plan.add(make(type, shape));
    plan.add(make(TOPS_FLOAT32, shape));
    plan.add(make(TOPS_INT8, shape), 2);
  }
  plan.add_big(make(TOPS_FLOAT32, {2, 5, 71, 90}));
  plan.always([op](Random& random) {
    return Problem{.attrs = op == "upsample" ? Attrs{list_attr("size", {7, 3}), string_attr("mode", "linear")}
                                             : Attrs{list_attr("kernel", {3}), list_attr("stride", {2}),
                                                     list_attr("padding", {1})},
                   .inputs = {random.between(TOPS_FLOAT64, {1, 2, 5, 4}, -9, 9)},
                   .gradients = Gradients::Differences};
  });
  plan.always(make(TOPS_FLOAT32, {2, 3, 9, 8}));
  plan.add(make(TOPS_FLOAT32, {1, 9, 5, 37}));
  plan.add(make(TOPS_FLOAT32, {1, 8, 4, 5, 6}));
  plan.add(make(TOPS_INT32, {2, 9, 6, 5}));
  plan.add(make(TOPS_INT64, {2, 3, 6, 5}));
  plan.add_big(make(TOPS_FLOAT32, {1, 83, 37, 41}));
  // Long lists of terms, whose errors must not add up, and whose sums must not overflow.
  for (const tops_dtype type : {TOPS_FLOAT32, TOPS_FLOAT64}) {
    for (const Real size : {1.0L, highest(type)}) {
      plan.add([=](Random& random) {
        return Problem{
            .attrs = op == "upsample" ? Attrs{list_attr("factor", {19, 11}), string_attr("mode", "linear")}
                                      : Attrs{list_attr("kernel", {17, 11}), list_attr("stride", {1}),
                                              list_attr("padding", {2})},
            .inputs = {random.between(type, op == "upsample" ? Shape{1, 8, 3, 4} : Shape{1, 8, 20, 15},
                                      size * 0.99L, size)}};
      });
    }
  }
  // What has no weight in a result must not reach it, whatever it holds.
  const auto poison = [](Problem problem, Random& random) {
    problem.inputs[0] = with_few_not_finite(problem.inputs[0], random);
    problem.gradients = Gradients::NotFinite;
    return problem;
  };
  for (const Shape& shape : std::vector<Shape>{{2, 3, 8}, {2, 1, 7, 6}, {1, 9, 6, 5}, {1, 2, 7, 5, 8}}) {
    for (const tops_dtype type : kFloatTypes)
      plan.add([&](Random& random) { return poison(make(type, shape)(random), random); });
  }
  plan.always([&](Random& random) {
    return poison(
        {.attrs = op == "upsample" ? Attrs{list_attr("size", {15, 2}), string_attr("mode", "linear")}
                                   : Attrs{list_attr("kernel", {2}), list_attr("stride", {3}),
                                           list_attr("padding", {1}), list_attr("dilation", {1, 2})},
         .inputs = {random.array(TOPS_FLOAT32, {1, 2, 5, 6}, Values::Ordinary)}},
        random);
  });
}

}  // namespace

void add_resampling(References& references) {
  for (const char* op : {"max_pool", "average_pool", "upsample"}) {
    add_reference(
        references, op, [=](Plan& plan) { add_problems(plan, op); },
        [=](const Problem& problem) {
          const Resampling resampling(problem);
          return op == std::string_view("max_pool") ? Exacts{resampling.result(), resampling.indices()}
                                                    : Exacts{resampling.result()};
        },
        [](const Problem& problem, const Array& grad) { return Exacts{Resampling(problem).gradient(grad)}; });
  }
}

}  // namespace tops::conformance
