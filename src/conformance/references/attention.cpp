// attention, one query at a time.
#include <algorithm>

#include "conformance/references/families.h"
#include "conformance/references/philox.h"

namespace tops::conformance {
namespace {

enum Slot : size_t { kQ, kK, kV, kMask, kLengths, kCounter };

// A key that a query sees.
struct VisibleKey {
  int64_t key;   // its row in k and v
  int64_t mask;  // its index there
  Real weight;
  Real derivative;  // of the score with respect to q.k
  Real dropout;     // what that multiplies the weight by
};

class Attention {
 public:
  explicit Attention(const Problem& problem)
      : problem_(problem), q_(problem.inputs[kQ]), k_(problem.inputs[kK]), v_(problem.inputs[kV]) {
    if (!is_float(q_.dtype)) throw Refusal{"q is no float"};
    if (q_.shape[1] != 0 && (k_.shape[1] == 0 || q_.shape[1] % k_.shape[1] != 0))
      throw Refusal{"the heads do not divide"};
    if (problem.attr("offset") != nullptr && !is_causal()) throw Refusal{"there is an offset but no causal"};
    if (const Array& mask = problem.input(kMask))
      mask_indices_ = broadcast_indices(mask.shape, {q_.shape[0], q_.shape[1], q_.shape[2], k_.shape[2]});
  }

  Exacts forward() const {
    const int64_t width = v_.shape[3];
    std::vector<Sum> sums(rows() * width);
    for (int64_t row = 0; row < rows(); ++row) {
      Real error_factor = 0;
      for (const VisibleKey& visible : visible_keys(row, error_factor)) {
        for (int64_t n = 0; n < width; ++n) {
          const Real value = visible.dropout * v_.values[visible.key * width + n];
          sums[row * width + n].add(visible.weight * value,
                                    std::abs(value) * counted(visible.weight * error_factor));
        }
      }
    }
    return with_roundings({totals(q_.dtype, {q_.shape[0], q_.shape[1], q_.shape[2], width}, sums)}, 1);
  }

  Exacts backward(const Array& grad) const {
    GradientSums sums(problem_);
    for (int64_t row = 0; row < rows(); ++row) add_gradients(row, grad, sums);
    return with_roundings(sums.totals(bit(kMask)), 3);
  }

  // For each row of q, and then of k and v: whether it is part of any score that counts.
  std::array<std::vector<bool>, 2> used_rows() const {
    std::array<std::vector<bool>, 2> used = {std::vector<bool>(rows()),
                                             std::vector<bool>(k_.shape[0] * k_.shape[1] * k_.shape[2])};
    for (int64_t row = 0; row < rows(); ++row) {
      Real error_factor = 0;
      for (const VisibleKey& visible : visible_keys(row, error_factor))
        used[0][row] = used[1][visible.key] = true;
    }
    return used;
  }

 private:
  // cuDNN rounds the weights and their gradients to q's type.
  bool rounds() const { return problem_.for_vendor && size_of(q_.dtype) == 2; }
  Real counted(Real factor) const {
    return rounds() && q_.dtype == TOPS_FLOAT16 ? std::max<Real>(factor, 0x1p-14) : factor;
  }
  Exacts with_roundings(Exacts results, double ulps) const {
    for (Exact& result : results)
      result.vendor_ulps = rounds() ? ulps * static_cast<double>(ulp(q_.dtype, 1) / ulp(TOPS_FLOAT32, 1)) : 0;
    return results;
  }

  int64_t rows() const { return q_.shape[0] * q_.shape[1] * q_.shape[2]; }
  bool is_causal() const { return problem_.integer("causal", 0) != 0; }
  Real scale() const {
    return problem_.attr("scale") != nullptr ? problem_.real("scale", 0)
                                             : 1 / std::sqrt(std::max<Real>(q_.shape[3], 1));
  }

  Real dropout_factor(int64_t position) const {
    const double chance = problem_.real("dropout", 0);
    if (chance == 0) return 1;
    const Array& counter = problem_.input(kCounter);
    const Bits word = philox_word(problem_.integer("seed", 0), counter ? counter.bits[0] : 0, position, 0);
    return std::ldexp(Real(word >> 8), -24) >= round_to(TOPS_FLOAT32, chance) ? 1 / (1 - Real{chance}) : 0;
  }

  static Sum dot(const Array& x, int64_t i, const Array& y, int64_t j) {
    const int64_t width = x.shape[3];
    Sum sum;
    for (int64_t n = 0; n < width; ++n) sum.add(x.values[i * width + n] * y.values[j * width + n]);
    return sum;
  }

  // Sets `error_factor` to 1 + m, by which the op's bound multiplies each softmax weight of the row.
  std::vector<VisibleKey> visible_keys(int64_t row, Real& error_factor) const {
    const Shape coordinates = unravel({q_.shape[0], q_.shape[1], q_.shape[2]}, row);
    const int64_t keys = k_.shape[2];
    const int64_t first =
        (coordinates[0] * k_.shape[1] + coordinates[1] / (q_.shape[1] / k_.shape[1])) * keys;
    const Array& lengths = problem_.input(kLengths);
    const Array& mask = problem_.input(kMask);
    const auto length = static_cast<int64_t>(
        lengths ? std::clamp<Real>(lengths.values[lengths.values.size() == 1 ? 0 : coordinates[0]], 0, keys)
                : keys);
    const int64_t offset = problem_.integer("offset", length - q_.shape[2]);
    const Real cap = problem_.real("softcap", 0);

    std::vector<VisibleKey> seen;
    Real top = -kInf;
    for (int64_t key = 0; key < length && (!is_causal() || key - coordinates[2] <= offset); ++key) {
      const int64_t at = mask ? mask_indices_[row * keys + key] : 0;
      const Real added = !mask                  ? 0
                         : is_float(mask.dtype) ? mask.values[at]
                         : mask.values[at] != 0 ? 0
                                                : -kInf;
      if (added == -kInf) continue;
      const Sum product = dot(q_, row, k_, first + key);
      const Real score = product.value() * scale();
      seen.push_back({first + key, at, added + (cap > 0 ? cap * std::tanh(score / cap) : score),
                      cap > 0 ? scale() / std::pow(std::cosh(score / cap), 2) : scale(),
                      dropout_factor(row * keys + key)});
      top = std::max(top, seen.back().weight);
      error_factor = std::max(error_factor, 1 + product.magnitude() * std::abs(scale()) + std::abs(added));
    }
    Sum total;
    for (VisibleKey& visible : seen) total.add(visible.weight = std::exp(visible.weight - top));
    for (VisibleKey& visible : seen) visible.weight /= total.value();
    return seen;
  }

  void add_gradients(int64_t row, const Array& grad, GradientSums& sums) const {
    const auto add_row = [&](size_t slot, int64_t to, const Array& x, int64_t from, Real factor, Real size) {
      const int64_t width = x.shape[3];
      for (int64_t n = 0; n < width; ++n) {
        const Real element = x.values[from * width + n];
        sums[slot][to * width + n].add(factor * element, counted(std::abs(size)) * std::abs(element));
      }
    };
    Real error_factor = 0;
    const std::vector<VisibleKey> seen = visible_keys(row, error_factor);
    std::vector<Sum> weight_grads;
    Sum mean;
    for (const VisibleKey& visible : seen) {
      const Sum product = dot(grad, row, v_, visible.key);
      weight_grads.emplace_back().add(visible.dropout * product.value(),
                                      visible.dropout * product.magnitude());
      mean.add(visible.weight * weight_grads.back().value(),
               visible.weight * weight_grads.back().magnitude());
    }
    for (size_t n = 0; n < seen.size(); ++n) {
      const VisibleKey& visible = seen[n];
      const Real by_score = visible.weight * (weight_grads[n].value() - mean.value());
      const Real size = visible.weight * (weight_grads[n].magnitude() + mean.magnitude()) * error_factor;
      const Real kept = visible.dropout * visible.weight;
      add_row(kV, visible.key, grad, row, kept, kept * error_factor);
      add_row(kQ, row, k_, visible.key, by_score * visible.derivative, size * scale());
      add_row(kK, visible.key, q_, row, by_score * visible.derivative, size * scale());
      if (problem_.input(kMask)) sums[kMask][visible.mask].add(by_score, size);
    }
  }

  const Problem& problem_;
  const Array& q_;
  const Array& k_;
  const Array& v_;
  Indices mask_indices_;
};

// A problem whose q, k and v have four axes and the whole batch.
class Expanded {
 public:
  explicit Expanded(const Problem& given) : given_(given), whole_(given) {
    Shape batch = {1};
    for (const size_t slot : {kQ, kK, kV}) batch = broadcast(batch, {given.inputs[slot].shape[0]});
    for (size_t slot = 0; slot <= kMask && slot < given.inputs.size(); ++slot) {
      Array& x = whole_.inputs[slot];
      if (!has_heads() && x.shape.size() == 3) x.shape.insert(x.shape.begin() + 1, 1);
      if (slot != kMask && x.shape[0] != batch[0])
        x = tiled(x, {batch[0], x.shape[1], x.shape[2], x.shape[3]});
    }
  }

  Exacts forward() const {
    Exacts outputs = Attention(whole_).forward();
    if (!has_heads()) outputs[0].shape.erase(outputs[0].shape.begin() + 1);
    return outputs;
  }

  Exacts backward(Array grad) const {
    if (!has_heads()) grad.shape.insert(grad.shape.begin() + 1, 1);
    Exacts gradients = Attention(whole_).backward(grad);
    for (size_t slot = 0; slot <= kMask && slot < gradients.size(); ++slot) {
      Exact& gradient = gradients[slot];
      const Array& x = given_.inputs[slot];
      if (!gradient) continue;
      gradient.shape = x.shape;
      if (gradient.values.size() == x.values.size()) continue;
      std::vector<Sum> sums(x.values.size());
      for (size_t i = 0; i < gradient.values.size(); ++i)
        sums[i % sums.size()].add(gradient.values[i], gradient.scales[i]);
      gradient = totals(x.dtype, x.shape, sums);
      gradient.summed = true;
    }
    return gradients;
  }

 private:
  bool has_heads() const { return given_.inputs[kQ].shape.size() == 4; }

  const Problem& given_;
  Problem whole_;
};

struct Sizes {
  int64_t batch;
  int64_t heads;
  int64_t key_heads;
  int64_t queries;
  int64_t keys;
  int64_t width;
  int64_t value_width;
};

Array mask_for(tops_dtype type, const Sizes& s, Random& random) {
  const Shape shape = random.pick(std::vector<Shape>{
      {s.queries, s.keys}, {s.batch, 1, 1, s.keys}, {s.batch, s.heads, s.queries, s.keys}});
  if (random.below(2) == 0) return random.array(TOPS_BOOL, shape, Values::Grid);
  Reals values = random.between(TOPS_FLOAT64, shape, -2, 2).values;
  for (Real& value : values) value = random.below(5) == 0 ? -kInf : value;
  return from_values(type, shape, values);
}

// What lies past a sample's length is NaN, and must not show.
void add_lengths(Problem& problem, const Sizes& s, Random& random) {
  const Array lengths =
      random.between(random.pick(std::array{TOPS_INT32, TOPS_INT64}), {s.batch}, -1.5L, s.keys + 3);
  for (const size_t slot : {kK, kV}) {
    Array& x = problem.inputs[slot];
    for (int64_t i = 0; i < std::ssize(x.values); ++i) {
      const Shape coordinates = unravel(x.shape, i);
      if (coordinates[2] >= lengths.values[coordinates[0]]) x.values[i] = kNan;
    }
    x = from_values(x.dtype, x.shape, x.values);
  }
  problem.inputs[kLengths] = lengths;
}

Problem problem_of(tops_dtype type, const Sizes& s, Random& random) {
  const tops_dtype cache = type == TOPS_FLOAT32 && random.below(3) == 0 ? TOPS_FLOAT16 : type;
  Problem problem{.inputs = {random.between(type, {s.batch, s.heads, s.queries, s.width}, -2, 2),
                             random.between(cache, {s.batch, s.key_heads, s.keys, s.width}, -2, 2),
                             random.between(cache, {s.batch, s.key_heads, s.keys, s.value_width}, -2, 2),
                             {},
                             {}},
                  .all_layouts = s.queries * s.keys < 50};
  const bool is_causal = random.below(3) != 0;
  if (is_causal) problem.attrs.push_back(bool_attr("causal", true));
  if (random.below(is_causal ? 3 : 20) == 0)
    problem.attrs.push_back(
        int_attr("offset", random.pick(std::array<int64_t, 6>{0, 0, 2, -3, INT64_MAX, INT64_MIN})));
  if (random.below(3) == 0) problem.attrs.push_back(float_attr("scale", random.pick(std::array{0.3, -0.25})));
  if (random.below(4) == 0) problem.attrs.push_back(float_attr("softcap", 1.5));
  if (random.below(3) == 0) problem.inputs[kMask] = mask_for(is_float(type) ? type : TOPS_FLOAT32, s, random);
  if (is_float(type) && random.below(4) == 0) add_lengths(problem, s, random);
  if (problem.inputs[kMask]) return problem;
  problem.batches = {{bit(kQ) | bit(kK) | bit(kV) | (problem.inputs[kLengths] ? bit(kLengths) : 0)}};
  // The default offset goes by the last query.
  if (problem.attr("offset") == nullptr) problem.batches.push_back({bit(kQ), 2, 2});
  return problem;
}

enum class Masking { BoolMask, AddedMask, Causal };

// Queries that see nothing and keys that nothing sees hold NaN, infinities and huge numbers. One key and one
// value that only some queries see hold a NaN, and so does one query.
Problem poisoned_problem(tops_dtype type, const Sizes& s, Masking masking, Random& random) {
  Problem problem = problem_of(type, s, random);
  std::erase_if(problem.attrs, [](const Attr& attr) { return attr.type != TOPS_ATTR_FLOAT; });
  problem.batches = {};
  problem.inputs[kMask] = {};
  if (masking == Masking::Causal) {
    problem.attrs.insert(problem.attrs.end(), {bool_attr("causal", true), int_attr("offset", -2)});
  } else {
    const Real seen = masking == Masking::BoolMask ? 1 : 0.5;
    const Real hidden = masking == Masking::BoolMask ? 0 : -kInf;
    Reals entries(s.queries * s.keys);
    for (int64_t i = 0; i < std::ssize(entries); ++i)
      entries[i] = i / s.keys % 5 == 1 || i % s.keys % 4 == 2 || random.below(3) != 0 ? hidden : seen;
    problem.inputs[kMask] =
        from_values(masking == Masking::BoolMask ? TOPS_BOOL : type, {s.queries, s.keys}, entries);
  }
  const std::array used = Attention(problem).used_rows();
  for (const size_t slot : {kQ, kK, kV}) {
    Array& x = problem.inputs[slot];
    for (int64_t i = 0; i < std::ssize(x.values); ++i) {
      if (!used[slot == kQ ? 0 : 1][i / x.shape[3]] && random.below(2) == 0)
        x.values[i] = random.pick(std::array{kNan, kInf, -kInf, highest(x.dtype)});
    }
    if (random.below(2) == 0) x.values[random.below(std::ssize(x.values))] = kNan;
    x = from_values(x.dtype, x.shape, x.values);
  }
  return problem;
}

void add_poisoned_problems(Plan& plan) {
  for (const Masking masking : {Masking::BoolMask, Masking::AddedMask, Masking::Causal}) {
    const auto make = [masking](tops_dtype type, const Sizes& sizes) {
      return [=](Random& random) { return poisoned_problem(type, sizes, masking, random); };
    };
    plan.always(make(TOPS_FLOAT32, {1, 2, 1, 7, 11, 5, 6}));
    for (const tops_dtype type : kFloatTypes) plan.add(make(type, {2, 4, 2, 9, 21, 19, 18}));
    plan.add_big(make(TOPS_FLOAT32, {1, 2, 1, 140, 150, 9, 70}));
  }
}

enum Feature { kCausal = 1, kOffset = 2, kMasked = 4, kCached = 8 };

Problem fused_problem(tops_dtype type, const Sizes& s, int features, Random& random) {
  Problem problem{.inputs = {random.between(type, {s.batch, s.heads, s.queries, s.width}, -2, 2),
                             random.between(type, {s.batch, s.key_heads, s.keys, s.width}, -2, 2),
                             random.between(type, {s.batch, s.key_heads, s.keys, s.value_width}, -2, 2),
                             {},
                             {}}};
  if ((features & kCausal) != 0) problem.attrs.push_back(bool_attr("causal", true));
  if ((features & kOffset) != 0) problem.attrs.push_back(int_attr("offset", 3 * random.below(2)));
  if ((features & kMasked) != 0) problem.inputs[kMask] = mask_for(type, s, random);
  if ((features & kCached) != 0) add_lengths(problem, s, random);
  return problem;
}

// 16-bit floats with widths that are multiples of 8, which is what fused kernels on tensor cores take.
void add_fused_problems(Plan& plan) {
  for (const tops_dtype type : {TOPS_BFLOAT16, TOPS_FLOAT16}) {
    plan.always([=](Random& random) {
      return poisoned_problem(type, {1, 2, 1, 5, 9, 8, 8}, Masking::BoolMask, random);
    });
  }
  for (const int features :
       std::to_array<int>({0, kCausal, kCausal | kOffset, kMasked, kMasked | kCausal, kCached,
                           kCached | kCausal, kCached | kCausal | kOffset, kCached | kMasked})) {
    const auto make = [features](const Sizes& sizes) {
      return [=](Random& random) {
        return fused_problem(random.pick(std::array{TOPS_BFLOAT16, TOPS_FLOAT16}), sizes, features, random);
      };
    };
    plan.always(make({2, 2, 1, 5, 13, 16, 8}));
    for (const Sizes& sizes : {Sizes{2, 2, 2, 9, 9, 8, 16}, {2, 4, 1, 1, 37, 16, 16}})
      plan.add(make(sizes), 3);
    if (features == kCausal || features == (kCached | kMasked))
      plan.add_big(make({2, 2, 1, 70, 203, 64, 64}), 3);
  }
}

enum Form { kNoHeads = 1, kSharedSample = 2, kDropout = 4 };

// Changes a problem to have those forms.
Problem in_forms(Problem problem, int forms, Random& random) {
  problem.batches = {};
  if ((forms & kSharedSample) != 0) {
    Array& x = problem.inputs[problem.inputs[kLengths] ? kQ : random.pick(std::array{kQ, kK, kV})];
    x = tiled(slice(x, 0, 0, 1), {1, x.shape[1], x.shape[2], x.shape[3]});
  }
  for (Array& x : problem.inputs) {
    if ((forms & kNoHeads) != 0 && x.shape.size() == 4) x.shape.erase(x.shape.begin() + 1);
  }
  if ((forms & kDropout) == 0) return problem;
  problem.attrs.push_back(float_attr("dropout", random.pick(std::array{0.1, 0.3, 0.5, 0.5, 0.9, 1.0})));
  problem.attrs.push_back(int_attr("seed", static_cast<int64_t>(random.next())));
  const Array counter = from_bits(TOPS_INT64, {}, {random.next()});
  problem.inputs.push_back(random.pick(std::array{Array(), counter, scalar(TOPS_INT64, 7)}));
  return problem;
}

void add_other_forms(Plan& plan) {
  for (int forms = 1; forms < 2 * kDropout; ++forms) {
    const auto make = [forms](tops_dtype type, Sizes sizes) {
      if ((forms & kNoHeads) != 0) sizes.heads = sizes.key_heads = 1;
      return [=](Random& random) { return in_forms(problem_of(type, sizes, random), forms, random); };
    };
    plan.always(make(forms == kNoHeads ? TOPS_BFLOAT16 : TOPS_FLOAT32, {2, 4, 2, 3, 7, 8, 8}));
    for (const tops_dtype type : kFloatTypes) plan.add(make(type, {3, 2, 1, 9, 21, 5, 6}), 3);
  }
  plan.add([](Random& random) {
    return in_forms(poisoned_problem(TOPS_FLOAT32, {1, 2, 1, 7, 11, 5, 6}, Masking::BoolMask, random),
                    kDropout, random);
  });
  for (const Sizes& sizes : {Sizes{2, 2, 1, 2, 1101, 4, 4}, {1, 2, 1, 131, 70, 4, 4}})
    plan.add_big(
        [=](Random& random) { return in_forms(problem_of(TOPS_FLOAT32, sizes, random), kDropout, random); });
}

void add_problems(Plan& plan) {
  const std::vector<Sizes> small = {
      {0, 2, 1, 3, 3, 4, 4},    {2, 0, 1, 3, 3, 4, 4},  {1, 2, 2, 0, 3, 4, 4},    {1, 2, 1, 3, 0, 4, 4},
      {1, 1, 1, 3, 4, 0, 2},    {1, 1, 1, 3, 4, 2, 0},  {1, 3, 2, 2, 2, 2, 2},    {2, 2, 2, 5, 5, 3, 7},
      {2, 6, 2, 1, 37, 16, 16}, {1, 2, 1, 19, 7, 9, 5}, {3, 4, 1, 7, 23, 20, 33}, {1, 1, 1, 35, 70, 8, 8}};
  const std::vector<Sizes> big = {{1, 4, 2, 131, 131, 32, 24},
                                  {1, 3, 1, 301, 150, 5, 9},
                                  {2, 2, 2, 3, 2101, 64, 64},
                                  {1, 1, 1, 40, 67, 200, 136}};
  const auto make = [](tops_dtype type, const Sizes& sizes) {
    return [=](Random& random) { return problem_of(type, sizes, random); };
  };
  for (const Sizes& sizes : small) {
    for (const tops_dtype type : {TOPS_FLOAT32, TOPS_FLOAT32, TOPS_BFLOAT16, TOPS_FLOAT16, TOPS_FLOAT64})
      plan.add(make(type, sizes), type == TOPS_FLOAT32 ? 1 : 2);
  }
  plan.add(make(TOPS_INT32, small.back()));
  for (const Sizes& sizes : big) {
    for (const tops_dtype type : {TOPS_FLOAT32, TOPS_FLOAT64})
      plan.add_big(make(type, sizes), type == TOPS_FLOAT32 ? 1 : 3);
  }
  plan.always(make(TOPS_FLOAT32, {1, 2, 1, 9, 20, 16, 8}));
  plan.always([](Random& random) {
    Problem problem{.attrs = {bool_attr("causal", true), float_attr("softcap", 2)},
                    .gradients = Gradients::Differences};
    for (const Shape& shape : {Shape{1, 2, 3, 2}, Shape{1, 1, 4, 2}, Shape{1, 1, 4, 3}, Shape{3, 4}})
      problem.inputs.push_back(random.between(TOPS_FLOAT64, shape, -2, 2));
    return problem;
  });
  add_poisoned_problems(plan);
  add_fused_problems(plan);
  add_other_forms(plan);
}

}  // namespace

void add_attention(References& references) {
  add_reference(
      references, "attention", add_problems,
      [](const Problem& problem) { return Expanded(problem).forward(); },
      [](const Problem& problem, const Array& grad) { return Expanded(problem).backward(grad); });
}

}  // namespace tops::conformance
