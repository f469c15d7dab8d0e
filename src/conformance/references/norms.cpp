// The four norms, which differ in how they cut x into slices and in whether they take off the mean.
#include <algorithm>

#include "conformance/references/axes.h"
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

enum Slot : size_t { kX, kWeight, kBias, kMean, kVar };
enum class Kind { Rms, Layer, Group, Batch };

bool has_channels(Kind kind) { return kind == Kind::Group || kind == Kind::Batch; }

Slices slices_of(Kind kind, const Problem& problem) {
  Array x = problem.inputs[kX];
  const size_t rank = x.shape.size();
  if (!is_float(x.dtype)) throw Refusal{"x is no float"};
  if (rank < (has_channels(kind) ? 2 : 1) && problem.attr("axes") == nullptr)
    throw Refusal{"x has too few axes"};
  if (kind == Kind::Batch) return {x, x.shape, bit(rank) - 1 - bit(1)};
  if (kind != Kind::Group) return {x, x.shape, axes_of(problem, rank, bit(rank) >> 1)};
  const int64_t groups = problem.integer("groups", 0);
  if (groups < 1 || x.shape[1] % groups != 0) throw Refusal{"the groups do not divide the channels"};
  x.shape = {x.values.empty() ? 0 : x.shape[0] * groups,
             count({x.shape.begin() + 1, x.shape.end()}) / groups};
  return {x, x.shape, bit(1)};
}

// Another input, element by element of x.
class Parameter {
 public:
  Parameter(Kind kind, const Problem& problem, size_t slot, Real if_absent)
      : array_(problem.input(slot)), if_absent_(if_absent) {
    const Shape& whole = problem.inputs[kX].shape;
    Shape shape = array_.shape;
    if (has_channels(kind)) shape.resize(whole.size() - 1, 1);
    if (array_) indices_ = broadcast_indices(shape, whole);
    sums_.resize(array_.values.size());
  }

  Real operator[](int64_t at) const { return array_ ? array_.values[indices_[at]] : if_absent_; }
  void add(int64_t at, Real term, Real magnitude) {
    if (array_) sums_[indices_[at]].add(term, magnitude);
  }
  Exact gradient() const {
    Exact exact = totals(array_.dtype, array_.shape, sums_);
    exact.summed = true;
    return exact;
  }

 private:
  const Array& array_;
  Real if_absent_;
  Indices indices_;
  std::vector<Sum> sums_;
};

// A slice with its mean taken off, and times its gain.
struct Standardised {
  Reals values;
  Reals sizes;
  Real gain;
};

Real mean_of(const Reals& values) {
  Sum sum;
  for (const Real value : values) sum.add(value);
  return sum.value() / static_cast<Real>(values.size());
}

Standardised standardised(Kind kind, const Problem& problem, const Slices& slices, int64_t slice) {
  Reals values(slices[slice].begin(), slices[slice].end());
  const bool is_wide = problem.inputs[kX].dtype == TOPS_FLOAT64;
  const Real eps = problem.real("eps", kind != Kind::Rms ? 1e-5 : is_wide ? 0x1p-52 : 0x1p-23);
  const bool is_fixed = static_cast<bool>(problem.input(kMean));
  const auto given = [&](size_t slot) {
    const Array& x = problem.inputs[slot];
    return x.is_scalar ? round_to(compute_type(problem.inputs[kX].dtype), x.values[0]) : x.values[slice];
  };
  // The second round takes off what rounding the first mean left.
  for (int round = 0; round < (kind == Kind::Rms ? 0 : is_fixed ? 1 : 2); ++round) {
    const Real mean = is_fixed ? given(kMean) : mean_of(values);
    for (Real& value : values) value -= mean;
  }
  Reals sizes = values;
  for (Real& size : sizes) size *= size;
  const Real variance = eps + (is_fixed ? given(kVar) : mean_of(sizes));
  const Real gain = variance == 0 ? 0 : 1 / std::sqrt(variance);
  for (size_t n = 0; n < values.size(); ++n) {
    values[n] *= gain;
    sizes[n] = std::abs(values[n]) + (kind == Kind::Rms || is_fixed ? 0 : 1);
  }
  return {values, sizes, gain};
}

Exacts forward(Kind kind, const Problem& problem) {
  const Array& x = problem.inputs[kX];
  const Slices slices = slices_of(kind, problem);
  const Parameter weight(kind, problem, kWeight, 1);
  const Parameter bias(kind, problem, kBias, 0);
  std::vector<Sum> sums(x.values.size());
  for (int64_t slice = 0; slice < slices.number; ++slice) {
    const Standardised z = standardised(kind, problem, slices, slice);
    for (int64_t n = 0; n < slices.width; ++n) {
      const int64_t at = slices.indices[slice * slices.width + n];
      sums[at].add(z.values[n] * weight[at], z.sizes[n] * std::abs(weight[at]));
      sums[at].add(bias[at]);
    }
  }
  return {totals(x.dtype, x.shape, sums)};
}

Exacts backward(Kind kind, const Problem& problem, const Array& grad) {
  const Array& x = problem.inputs[kX];
  const Slices slices = slices_of(kind, problem);
  Parameter weight(kind, problem, kWeight, 1);
  Parameter bias(kind, problem, kBias, 0);
  std::vector<Sum> sums(x.values.size());
  for (int64_t slice = 0; slice < slices.number; ++slice) {
    const Standardised z = standardised(kind, problem, slices, slice);
    const std::span indices = std::span(slices.indices).subspan(slice * slices.width, slices.width);
    Sum mean;
    Sum along;
    for (int64_t n = 0; n < slices.width; ++n) {
      const Real g = grad.values[indices[n]];
      weight.add(indices[n], g * z.values[n], std::abs(g) * z.sizes[n]);
      bias.add(indices[n], g, std::abs(g));
      const Real term = g * weight[indices[n]] * z.gain;
      sums[indices[n]].add(term);
      if (kind != Kind::Rms) mean.add(term / static_cast<Real>(slices.width));
      along.add(term * z.values[n] / static_cast<Real>(slices.width),
                std::abs(term) * z.sizes[n] / static_cast<Real>(slices.width));
    }
    for (int64_t n = 0; n < slices.width && !problem.input(kMean); ++n) {
      sums[indices[n]].add(-mean.value(), mean.magnitude());
      sums[indices[n]].add(-along.value() * z.values[n], along.magnitude() * z.sizes[n]);
    }
    // A lone element is its own mean, so its gradient is 0 with no error.
    const bool is_lone = slices.width == 1 && kind != Kind::Rms && !problem.input(kMean);
    if (is_lone && sums[indices[0]].value() == 0) sums[indices[0]] = Sum();
  }
  Exacts gradients = {totals(x.dtype, x.shape, sums), weight.gradient(), bias.gradient()};
  gradients.resize(problem.inputs.size());
  return gradients;
}

// Ordinary, far from 0, all equal, or with squares out of range.
Array activations(tops_dtype type, const Shape& shape, Random& random) {
  const Real huge = std::min(highest(type), highest(TOPS_FLOAT32)) / 1024;
  const std::array<std::array<Real, 2>, 5> ranges = {
      {{60000, 60010}, {3, 3}, {-huge, huge}, {-1 / huge, 1 / huge}, {0, 5}}};
  if (!is_float(type) || random.below(2) == 0) return random.array(type, shape, Values::Ordinary);
  const auto [low, high] = random.pick(ranges);
  return random.between(type, shape, low, high);
}

// `axes` is for the kinds without channels.
Problem problem_of(Kind kind, Array x, const Reduction& cut, Random& random) {
  const tops_dtype type = is_float(x.dtype) ? x.dtype : TOPS_FLOAT32;
  const size_t rank = cut.shape.size();
  Problem problem{.inputs = {std::move(x), {}, {}}, .all_layouts = count(cut.shape) < 1000};
  if (cut.axes && !has_channels(kind)) problem.attrs.push_back(list_attr("axes", *cut.axes));
  if (random.below(3) == 0) problem.attrs.push_back(float_attr("eps", 0.125));
  if (kind == Kind::Group) problem.attrs.push_back(int_attr("groups", random.pick(std::array{1, 3, 3, 6})));
  if (rank < (has_channels(kind) ? 2 : 1)) return problem;

  const uint64_t axes = axes_of(problem, rank, bit(rank - 1));
  const bool varies_by_slice = random.below(6) == 0;
  const Shape shape = has_channels(kind) ? Shape{cut.shape[1]}
                      : varies_by_slice  ? cut.shape
                                         : reduced_shape(cut.shape, ~axes, true);
  for (const size_t slot : {kWeight, kBias}) {
    const tops_dtype its_type = random.below(4) == 0 && type != TOPS_FLOAT64 ? TOPS_BFLOAT16 : type;
    if (random.below(3) != 0) problem.inputs[slot] = random.array(its_type, shape, Values::Ordinary);
  }
  if (kind == Kind::Group) problem.batches = {{}};
  if (!has_channels(kind) && !varies_by_slice) problem.batches = kept_batch(1, rank, axes, true);
  if (kind == Kind::Batch && random.below(3) == 0) {
    problem.inputs.push_back(random.array(type, shape, Values::Ordinary));
    problem.inputs.push_back(random.between(type, shape, 0.1L, 4));
  }
  return problem;
}

void add_problems(Kind kind, Plan& plan) {
  const std::vector<Reduction> small_images = {{{6}},         {{0, 6}},         {{2, 0, 3}},
                                               {{2, 6, 0}},   {{37, 6}},        {{5, 7, 3}},
                                               {{3, 12, 35}}, {{2, 6, 19, 17}}, {{2, 18, 3, 1, 5}}};
  const std::vector<Reduction> big_images = {{{3, 6, 101, 103}}, {{3001, 18, 2}}};
  const auto make = [kind](tops_dtype type, const Reduction& cut) {
    return
        [=](Random& random) { return problem_of(kind, activations(type, cut.shape, random), cut, random); };
  };
  for (const tops_dtype type : kFloatTypes) {
    for (const Reduction& cut : has_channels(kind) ? small_images : small_reductions())
      plan.add(make(type, cut));
  }
  plan.add(make(TOPS_INT32, {{3, 6}}));
  for (const Reduction& cut : has_channels(kind) ? big_images : big_reductions())
    plan.add_big(make(TOPS_FLOAT32, cut), 2);
  plan.add_big(make(TOPS_FLOAT32, {{601, 132}}));
  plan.always(make(TOPS_FLOAT32, {{3, 6, 600}}));
  // Ordinary channels beside extreme ones, in more than one vector of them.
  const auto mixed = [kind](tops_dtype type, const Shape& shape) {
    return [=](Random& random) {
      const int64_t plane = count({shape.begin() + 2, shape.end()});
      Reals values(count(shape));
      for (int64_t channel = 0; channel < shape[1]; ++channel) {
        const Array own = activations(type, {shape[0], plane}, random);
        for (int64_t n = 0; n < shape[0] * plane; ++n)
          values[(n / plane * shape[1] + channel) * plane + n % plane] = own.values[n];
      }
      return problem_of(kind, from_values(type, shape, values), {shape}, random);
    };
  };
  if (kind == Kind::Batch) {
    for (const tops_dtype type : kFloatTypes) plan.add(mixed(type, {3, 21, 7, 7}));
    plan.always(mixed(TOPS_FLOAT32, {45, 19}));
    plan.add_big(mixed(TOPS_FLOAT32, {3, 70, 23, 21}));
  }
  plan.always([kind](Random& random) {
    Problem problem =
        problem_of(kind, random.array(TOPS_FLOAT64, {3, 6, 4}, Values::Ordinary), {{3, 6, 4}}, random);
    problem.gradients = Gradients::Differences;
    return problem;
  });
  plan.always([kind](Random& random) {
    const Shape shape = {1, 6, 1};
    Problem problem{.attrs = {float_attr("eps", 1e-12)},
                    .inputs = {random.array(TOPS_FLOAT32, shape, Values::Ordinary),
                               random.array(TOPS_FLOAT32, {has_channels(kind) ? 6 : 1}, Values::Ordinary)}};
    if (kind == Kind::Group) problem.attrs.push_back(int_attr("groups", 6));
    return problem;
  });
}

}  // namespace

void add_norms(References& references) {
  constexpr std::array kNames = {"rms_norm", "layer_norm", "group_norm", "batch_norm"};
  for (const Kind kind : {Kind::Rms, Kind::Layer, Kind::Group, Kind::Batch}) {
    add_reference(
        references, kNames[static_cast<size_t>(kind)], [=](Plan& plan) { add_problems(kind, plan); },
        [=](const Problem& problem) { return forward(kind, problem); },
        [=](const Problem& problem, const Array& grad) { return backward(kind, problem, grad); });
  }
}

}  // namespace tops::conformance
