// conv and conv_transpose, term by term.
#include "conformance/references/families.h"
#include "conformance/references/type_rules.h"

namespace tops::conformance {
namespace {

enum Slot : size_t { kX, kWeight, kBias };

class Terms {
 public:
  Terms(const Problem& problem, bool transposed)
      : transposed_(transposed),
        x_(problem.inputs[kX].shape),
        weight_(problem.inputs[kWeight].shape),
        groups_(problem.integer("groups", 1)) {
    if (!is_float(problem.inputs[kX].dtype)) throw Refusal{"x is no float"};
    const bool has_batch = x_.size() == weight_.size();
    if (!has_batch) x_.insert(x_.begin(), 1);
    shape = {x_[0], transposed ? weight_[1] * groups_ : weight_[0]};
    const size_t rank = x_.size() - 2;
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t stride = problem.entry("stride", axis, 1);
      const int64_t dilation = problem.entry("dilation", axis, 1);
      const int64_t given = x_[axis + 2];
      const int64_t span = dilation * (weight_[axis + 2] - 1) + 1;
      int64_t before = problem.entry("padding", axis, 0);
      int64_t spare = before + problem.entry("padding", axis + rank, 0) - span;
      if (const std::string_view rule = problem.string("auto_pad", "none"); rule != "none" && given > 0) {
        const int64_t total = std::max<int64_t>((given - 1) / stride * stride - given + span, 0);
        before = total / 2 + (rule == "same_lower" ? total % 2 : 0);
        spare = total - span;
      }
      const int64_t grown =
          !transposed ? 0 : (given - 1) * stride - spare + problem.entry("output_padding", axis, 0);
      if (transposed ? given == 0 || grown < 0 : given + spare < 0) throw Refusal{"no window fits"};
      shape.push_back(transposed ? grown : (given + spare) / stride + 1);
      add_axis(transposed ? given : shape.back(), transposed ? shape.back() : given, weight_[axis + 2],
               [&](int64_t position, int64_t kernel_element) {
                 return position * stride + kernel_element * dilation - before;
               });
    }
    if (!has_batch) shape.erase(shape.begin());
  }

  // Calls visit(out, x, weight) with the indices of each term.
  template <class Visit> void for_each(Visit visit) const {
    for (int64_t plane = 0; plane < x_[0] * weight_[0]; ++plane) {
      const int64_t filter = plane % weight_[0];
      const int64_t group = plane / weight_[0] * groups_ + filter / (weight_[0] / groups_);
      for (int64_t channel = 0; channel < weight_[1]; ++channel) {
        for (const TermIndices& term : terms_) {
          const int64_t feature = plane * sizes_.position + term.position;
          const int64_t pixel = (group * weight_[1] + channel) * sizes_.pixel + term.pixel;
          visit(transposed_ ? pixel : feature, transposed_ ? feature : pixel,
                (filter * weight_[1] + channel) * sizes_.kernel_element + term.kernel_element);
        }
      }
    }
  }

  int64_t channel_of(int64_t out) const {
    return out / (transposed_ ? sizes_.pixel : sizes_.position) %
           (transposed_ ? weight_[1] * groups_ : weight_[0]);
  }

  Shape shape;

 private:
  // Indices within one channel.
  struct TermIndices {
    int64_t position;
    int64_t pixel;
    int64_t kernel_element;
  };

  template <class PixelAt>
  void add_axis(int64_t positions, int64_t pixels, int64_t kernel_elements, PixelAt pixel_at) {
    std::vector<TermIndices> longer;
    for (const TermIndices& term : terms_) {
      for (int64_t n = 0; n < positions * kernel_elements; ++n) {
        const int64_t pixel = pixel_at(n / kernel_elements, n % kernel_elements);
        if (pixel >= 0 && pixel < pixels)
          longer.push_back({term.position * positions + n / kernel_elements, term.pixel * pixels + pixel,
                            term.kernel_element * kernel_elements + n % kernel_elements});
      }
    }
    terms_ = longer;
    sizes_ = {sizes_.position * positions, sizes_.pixel * pixels, sizes_.kernel_element * kernel_elements};
  }

  bool transposed_;
  Shape x_;
  Shape weight_;
  int64_t groups_;
  std::vector<TermIndices> terms_ = {{0, 0, 0}};
  TermIndices sizes_ = {1, 1, 1};
};

Exacts forward(const Problem& problem, bool transposed) {
  const Terms terms(problem, transposed);
  const Array& x = problem.inputs[kX];
  const Array& weight = problem.inputs[kWeight];
  std::vector<Sum> sums(count(terms.shape));
  terms.for_each([&](int64_t out, int64_t i, int64_t j) { sums[out].add(x.values[i] * weight.values[j]); });
  for (int64_t out = 0; problem.input(kBias) && out < std::ssize(sums); ++out)
    sums[out].add(problem.inputs[kBias].values[terms.channel_of(out)]);
  return {totals(promote(x.dtype, weight.dtype), terms.shape, sums)};
}

Exacts backward(const Problem& problem, const Array& grad, bool transposed) {
  const Terms terms(problem, transposed);
  GradientSums sums(problem);
  terms.for_each([&](int64_t out, int64_t i, int64_t j) {
    sums[kX][i].add(grad.values[out] * problem.inputs[kWeight].values[j]);
    sums[kWeight][j].add(grad.values[out] * problem.inputs[kX].values[i]);
  });
  for (int64_t out = 0; problem.input(kBias) && out < std::ssize(grad.values); ++out)
    sums[kBias][terms.channel_of(out)].add(grad.values[out]);
  return sums.totals(bit(kBias));
}

struct Layer {
  Shape x;
  int64_t outputs;
  Shape kernel;
  int64_t groups = 1;
};

Problem problem_of(bool transposed, tops_dtype type, const Layer& layer, Random& random) {
  Shape weight = transposed ? Shape{layer.x[1], layer.outputs / layer.groups}
                            : Shape{layer.outputs, layer.x[1] / layer.groups};
  weight.insert(weight.end(), layer.kernel.begin(), layer.kernel.end());
  const tops_dtype weight_type = type == TOPS_FLOAT32 && random.below(4) == 0 ? TOPS_BFLOAT16 : type;
  Problem problem{.attrs = {int_attr("groups", layer.groups)},
                  .inputs = {random.array(type, layer.x, Values::Ordinary),
                             random.array(weight_type, weight, Values::Ordinary)},
                  .all_layouts = count(layer.x) < 100,
                  .batches = {{}}};
  if (random.below(2) == 0) problem.inputs.push_back(random.array(type, {layer.outputs}, Values::Ordinary));
  const auto add_list = [&](const char* name, int64_t least, int64_t choices, int64_t most_each) {
    if (random.below(3) == 0) return;
    Shape values(std::max<int64_t>(random.below(most_each + 1) * std::ssize(layer.kernel), 1));
    for (int64_t& value : values) value = least + random.below(choices);
    problem.attrs.push_back(list_attr(name, values));
  };
  add_list("stride", 1, 3, 1);
  add_list("dilation", 1, 2, 1);
  add_list("padding", 0, 3, 2);
  if (transposed) add_list("output_padding", 0, 2, 1);
  return problem;
}

// Padding, and the pixels that no window holds, must keep an infinity or a NaN out of the other sums.
void add_not_finite_problems(Plan& plan, bool transposed) {
  struct Geometry {
    Layer layer;
    Shape stride;
    Shape dilation;
    Shape padding;
  };
  const std::vector<Geometry> geometries = {{{{2, 2, 6, 7}, 4, {3, 3}, 2}, {1}, {1}, {1}},
                                            {{{1, 3, 9, 8}, 5, {3, 2}}, {2, 3}, {1}, {1, 0}},
                                            {{{2, 2, 3, 4}, 3, {3, 3}}, {1, 2}, {1, 2}, {2}},
                                            {{{2, 2, 2, 2}, 2, {5, 4}, 2}, {1, 2}, {1}, {2, 1, 3, 3}},
                                            {{{3, 2, 300}, 3, {3}}, {1}, {2}, {2}},
                                            {{{1, 2, 3, 4, 5}, 2, {2, 3, 2}}, {1, 1, 2}, {2, 1, 1}, {1}}};
  for (const Geometry& geometry : geometries) {
    // The slot after the weight stands for the output's gradient.
    for (const size_t slot : {kX, kWeight, kBias}) {
      const auto make = [&](Random& random) {
        Problem problem =
            problem_of(transposed, random.below(3) == 0 ? random.pick(kFloatTypes) : TOPS_FLOAT32,
                       geometry.layer, random);
        problem.attrs = {int_attr("groups", geometry.layer.groups), list_attr("stride", geometry.stride),
                         list_attr("dilation", geometry.dilation), list_attr("padding", geometry.padding)};
        if (slot == kBias) {
          problem.gradients = Gradients::NotFinite;
        } else {
          problem.inputs[slot] = with_few_not_finite(problem.inputs[slot], random);
        }
        return problem;
      };
      &geometry == geometries.data() ? plan.always(make) : plan.add(make);
    }
  }
}

void add_problems(Plan& plan, bool transposed) {
  const std::vector<Layer> small = {{{0, 2, 5}, 3, {2}},
                                    {{2, 0, 5}, 3, {2}},
                                    {{2, 2, 5}, 0, {2}},
                                    {{2, 2, 0}, 2, {1}},
                                    {{1, 1, 2}, 1, {5}},
                                    {{2, 3, 37}, 7, {4}},
                                    {{2, 3, 7, 9}, 5, {3, 3}},
                                    {{3, 4, 6, 5}, 6, {2, 1}, 2},
                                    {{2, 3, 8, 7}, 6, {3, 2}, 3},
                                    {{1, 19, 4, 5}, 9, {1, 1}},
                                    {{2, 2, 4, 5, 6}, 3, {2, 3, 2}}};
  const std::vector<Layer> big = {{{2, 4, 151, 140}, 4, {5, 3}, 4},
                                  {{9, 6, 60, 61}, 6, {3, 3}, 6},
                                  {{2, 16, 19, 23}, 24, {3, 3}},
                                  {{3, 6, 9, 8}, 140, {2, 2}, 2}};
  const auto make = [transposed](tops_dtype type, const Layer& layer) {
    return [=](Random& random) { return problem_of(transposed, type, layer, random); };
  };
  for (const Layer& layer : small) {
    for (const tops_dtype type : kFloatTypes) plan.add(make(type, layer), type == TOPS_FLOAT32 ? 1 : 2);
  }
  // With strides of 1: several chains of terms, depthwise with more than a panel, and few outputs in a group.
  // Then groups that share a vector: with more than a panel, and with a chain that ends within a tap.
  for (const Layer& layer : {Layer{{1, 33, 4, 5}, 21, {3, 3}}, Layer{{1, 70, 5, 8}, 70, {3, 3}, 70},
                             Layer{{2, 4, 9, 13}, 4, {2, 3}, 2}, Layer{{1, 68, 4, 5}, 68, {2, 3}, 17},
                             Layer{{1, 24, 6, 6}, 24, {7, 7}, 3}}) {
    plan.add([=](Random& random) {
      Problem problem = problem_of(transposed, TOPS_FLOAT32, layer, random);
      problem.attrs = {int_attr("groups", layer.groups), list_attr("padding", {1, 0, 1, 2})};
      return problem;
    });
  }
  // Whole vectors of channels, and a stride of 1 along the last axis: the taps share the pixels that they
  // read.
  for (const Layer& layer : {Layer{{3, 16, 6, 5}, 16, {3, 3}}, Layer{{1, 32, 8, 4}, 32, {3, 4}, 2}}) {
    plan.add([=](Random& random) {
      Problem problem = problem_of(transposed, TOPS_FLOAT32, layer, random);
      problem.attrs = {int_attr("groups", layer.groups), list_attr("padding", {1, 2, 2, 1}),
                       list_attr("stride", {layer.groups, 1}), list_attr("dilation", {2, 1})};
      return problem;
    });
  }
  plan.add(make(TOPS_INT32, small.back()));
  for (const Layer& layer : big) plan.add_big(make(TOPS_FLOAT32, layer));
  plan.always(make(TOPS_FLOAT32, {{2, 4, 7, 6}, 6, {3, 2}, 2}));
  plan.always([transposed](Random& random) {
    Problem problem = problem_of(transposed, TOPS_FLOAT64, {{1, 2, 5, 4}, 2, {2, 2}}, random);
    problem.gradients = Gradients::Differences;
    return problem;
  });
  add_not_finite_problems(plan, transposed);
  // With no batch axis, with the padding that keeps the size, or with both.
  for (const Layer& layer :
       {Layer{{1, 3, 11}, 4, {4}}, Layer{{1, 4, 7, 6}, 6, {2, 3}, 2}, Layer{{1, 2, 4, 5, 3}, 3, {3, 2, 2}}}) {
    for (const char* rule : {"none", "same", "same_lower"}) {
      const auto make_other = [&](Random& random) {
        Problem problem = problem_of(transposed, TOPS_FLOAT32, layer, random);
        if (!transposed && rule != std::string_view("none")) {
          std::erase_if(problem.attrs,
                        [](const Attr& attr) { return attr.name == std::string_view("padding"); });
          problem.attrs.push_back(string_attr("auto_pad", rule));
          if (random.below(2) == 0) return problem;
        }
        problem.inputs[kX].shape.erase(problem.inputs[kX].shape.begin());
        problem.batches.clear();
        return problem;
      };
      layer.groups > 1 ? plan.always(make_other) : plan.add(make_other);
    }
  }
}

}  // namespace

void add_convolutions(References& references) {
  for (const bool transposed : {false, true}) {
    add_reference(
        references, transposed ? "conv_transpose" : "conv",
        [=](Plan& plan) { add_problems(plan, transposed); },
        [=](const Problem& problem) { return forward(problem, transposed); },
        [=](const Problem& problem, const Array& grad) { return backward(problem, grad, transposed); });
  }
}

}  // namespace tops::conformance
