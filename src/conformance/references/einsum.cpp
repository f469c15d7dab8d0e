// einsum, as one loop over every combination of the labels.
#include <algorithm>
#include <complex>
#include <map>

#include "conformance/references/families.h"
#include "conformance/references/type_rules.h"

namespace tops::conformance {
namespace {

using Number = std::complex<Real>;

constexpr size_t kMaxRank = 16;

// The label of each axis. Those of an ellipsis are the last of these characters, which sort before letters.
constexpr std::string_view kUnnamed = "0123456789:;<=>?";

std::string expand(std::string term, size_t unnamed) {
  std::erase(term, ' ');
  const size_t at = term.find('*');
  if (at != std::string::npos) term.replace(at, 1, kUnnamed.substr(kUnnamed.size() - unnamed));
  if (term.find_first_of("*,|") != std::string::npos) throw Refusal{"the equation is malformed"};
  return term;
}

// With '*' for each "..." and '|' for each "->".
std::string tokens_of(std::string_view equation) {
  std::string tokens;
  while (!equation.empty()) {
    const size_t length = equation.starts_with("...") ? 3 : equation.starts_with("->") ? 2 : 1;
    const char c = equation[0];
    if (length == 1 && c != ' ' && c != ',' && !(c >= 'a' && c <= 'z') && !(c >= 'A' && c <= 'Z'))
      throw Refusal{"the equation has a stray character"};
    if (c != ' ') tokens += length == 3 ? '*' : length == 2 ? '|' : c;
    equation.remove_prefix(length);
  }
  return tokens;
}

class Terms {
 public:
  explicit Terms(const Problem& problem) : inputs_(problem.inputs) {
    const std::string tokens = tokens_of(problem.string("equation", "?"));
    const size_t arrow = tokens.find('|');
    size_t unnamed = 0;
    for (std::string rest = tokens.substr(0, arrow) + ','; !rest.empty(); rest.erase(0, rest.find(',') + 1)) {
      if (labels_.size() == inputs_.size() || !inputs_[labels_.size()])
        throw Refusal{"an operand is missing"};
      const std::string term = rest.substr(0, rest.find(','));
      const size_t rank = inputs_[labels_.size()].shape.size();
      const size_t own =
          term.find('*') != std::string::npos && term.size() <= rank ? rank + 1 - term.size() : 0;
      unnamed = std::max(unnamed, own);
      add_input(expand(term, own));
    }
    if (std::any_of(inputs_.begin() + std::ssize(labels_), inputs_.end(),
                    [](const Array& x) { return bool(x); }))
      throw Refusal{"an operand has no subscripts"};
    output_ = arrow != std::string::npos ? expand(tokens.substr(arrow + 1), unnamed) : implied(tokens);
    for (const char label : output_) {
      if (!extents_.contains(label) || std::ranges::count(output_, label) > 1)
        throw Refusal{"the result's labels are wrong"};
      shape.push_back(extents_[label]);
    }
    if (shape.size() > kMaxRank) throw Refusal{"the result has too many axes"};
  }

  size_t operands() const { return labels_.size(); }

  // Calls visit(out, indices) with the index of each term's result, and of its factor in each operand.
  template <class Visit> void for_each(Visit visit) const {
    Shape all;
    for (const auto& [label, extent] : extents_) all.push_back(extent);
    const Indices out = indices_of(output_, shape, all);
    std::vector<Indices> factors;
    factors.reserve(operands());
    for (size_t n = 0; n < operands(); ++n) factors.push_back(indices_of(labels_[n], inputs_[n].shape, all));
    Indices indices(operands());
    for (size_t term = 0; term < out.size(); ++term) {
      for (size_t n = 0; n < operands(); ++n) indices[n] = factors[n][term];
      visit(out[term], indices);
    }
  }

  Shape shape;

 private:
  void add_input(const std::string& labels) {
    const Shape& own = inputs_[labels_.size()].shape;
    if (labels.size() != own.size()) throw Refusal{"an operand has another rank than its subscripts"};
    for (size_t axis = 0; axis < own.size(); ++axis) {
      int64_t& extent = extents_.emplace(labels[axis], 1).first->second;
      if (own[axis] != own[labels.find(labels[axis])]) throw Refusal{"a diagonal is not square"};
      if (extent == 1) extent = own[axis];
      if (own[axis] != 1 && own[axis] != extent) throw Refusal{"the extents of a label differ"};
    }
    labels_.push_back(labels);
  }

  std::string implied(const std::string& tokens) const {
    std::string labels;
    for (const auto& [label, extent] : extents_) {
      if (label < 'A' || std::ranges::count(tokens, label) == 1) labels += label;
    }
    return labels;
  }

  Indices indices_of(const std::string& labels, const Shape& own, const Shape& all) const {
    const Shape steps = row_major(own);
    Shape strides(all.size());
    for (size_t axis = 0; axis < own.size(); ++axis)
      strides[std::distance(extents_.begin(), extents_.find(labels[axis]))] +=
          own[axis] == 1 ? 0 : steps[axis];
    return offsets(all, strides);
  }

  const Arrays& inputs_;
  std::vector<std::string> labels_;
  std::string output_;
  std::map<char, int64_t> extents_;
};

int kind_of(tops_dtype type) { return is_complex(type) ? 3 : is_float(type) ? 2 : is_integer(type) ? 1 : 0; }

// Beside a tensor, a scalar matters only if it is of a higher kind. Integers do not matter beside floats.
tops_dtype promoted_type(const Arrays& inputs) {
  const bool has_tensor = std::ranges::any_of(inputs, [](const Array& x) { return x && !x.is_scalar; });
  const auto leads = [&](const Array& x) { return x && (!has_tensor || !x.is_scalar); };
  const bool is_inexact =
      std::ranges::any_of(inputs, [&](const Array& x) { return leads(x) && kind_of(x.dtype) >= 2; });
  tops_dtype type = TOPS_BOOL;
  for (const Array& x : inputs) {
    if (!leads(x) || (kind_of(x.dtype) >= 2) != is_inexact || x.dtype == TOPS_BOOL) continue;
    type = type == TOPS_BOOL ? part_type(x.dtype) : promote(type, part_type(x.dtype));
  }
  for (const Array& x : inputs) {
    if (x && kind_of(x.dtype) > kind_of(type))
      type = is_complex(x.dtype) ? complex_type(type) : is_float(x.dtype) ? TOPS_FLOAT32 : TOPS_INT64;
  }
  return type;
}

tops_dtype result_type(const Problem& problem) {
  const tops_dtype type =
      problem.attr("dtype") != nullptr ? problem.dtype(TOPS_BOOL) : promoted_type(problem.inputs);
  if (type == TOPS_BOOL) throw Refusal{"the result is bool"};
  for (const Array& x : problem.inputs) {
    if (x && kind_of(x.dtype) > kind_of(type))
      throw Refusal{"an operand is of a higher kind than the result"};
    if (x.is_scalar && is_integer(type) && round_to(type, x.values[0]) != x.values[0])
      throw Refusal{"a scalar does not fit"};
  }
  return type;
}

Number element(const Array& x, int64_t index) {
  return is_complex(x.dtype) ? Number(x.values[2 * index], x.values[2 * index + 1]) : x.values[index];
}

// The product of a term's factors, but for one.
Number product(const Problem& problem, const Indices& indices, size_t but = SIZE_MAX) {
  Number result = 1;
  for (size_t n = 0; n < indices.size(); ++n) {
    if (n != but) result *= element(problem.inputs[n], indices[n]);
  }
  return result;
}

// The sums of one result or gradient, at the magnitude that the op's bound names.
class Totals {
 public:
  Totals(tops_dtype type, const Shape& shape, size_t operands)
      : type_(type),
        shape_(shape),
        operands_(static_cast<Real>(operands)),
        sums_(count(shape) * part_count(type)) {}

  void add(int64_t index, Number term) {
    const Real magnitude = operands_ * (term.imag() == 0 ? std::abs(term.real()) : std::abs(term));
    sums_[index * part_count(type_)].add(term.real(), magnitude);
    if (is_complex(type_)) sums_[2 * index + 1].add(term.imag(), magnitude);
  }
  Exact exact() const { return totals(type_, shape_, sums_); }

 private:
  tops_dtype type_;
  Shape shape_;
  Real operands_;
  std::vector<Sum> sums_;
};

Exacts forward(const Problem& problem) {
  const Terms terms(problem);
  const tops_dtype type = result_type(problem);
  if (!is_integer(type)) {
    Totals sums(type, terms.shape, terms.operands());
    terms.for_each([&](int64_t out, const Indices& indices) { sums.add(out, product(problem, indices)); });
    return {sums.exact()};
  }
  std::vector<Bits> sums(count(terms.shape));
  terms.for_each([&](int64_t out, const Indices& indices) {
    Bits term = 1;
    for (size_t n = 0; n < indices.size(); ++n) term *= twos_complement(problem.inputs[n].values[indices[n]]);
    sums[out] += term;
  });
  Exact exact{type, terms.shape};
  for (const Bits sum : sums) exact.values.push_back(decode(type, sum));
  return {exact};
}

Exacts backward(const Problem& problem, const Array& grad) {
  const Terms terms(problem);
  Exacts gradients(problem.inputs.size());
  for (size_t n = 0; n < terms.operands(); ++n) {
    Totals sums(problem.inputs[n].dtype, problem.inputs[n].shape, terms.operands());
    terms.for_each([&](int64_t out, const Indices& indices) {
      sums.add(indices[n], element(grad, out) * std::conj(product(problem, indices, n)));
    });
    gradients[n] = sums.exact();
  }
  return gradients;
}

struct Example {
  const char* equation;
  std::vector<Shape> shapes;
  std::vector<Batch> batches = {};
};

// The operands take the two types in turn.
Plan::Maker maker(const Example& example, tops_dtype first, tops_dtype second) {
  return [=](Random& random) {
    Problem problem{.attrs = {string_attr("equation", example.equation)}, .batches = example.batches};
    const Values values = is_integer(first) && is_integer(second) ? Values::Special : Values::Ordinary;
    int64_t elements = 0;
    for (const Shape& shape : example.shapes) {
      problem.inputs.push_back(random.array(problem.inputs.size() % 2 == 0 ? first : second, shape, values));
      elements += count(shape);
    }
    problem.all_layouts = elements < 300;
    if (first == TOPS_FLOAT64 && second == first && elements < 60) problem.gradients = Gradients::Differences;
    return problem;
  };
}

void add_problems(Plan& plan) {
  const std::vector<Example> small = {
      {"", {{}}},
      {"ii", {{5, 5}}},
      {"iji->ji", {{3, 4, 3}}},
      {"bA c", {{2, 3, 4}}},
      {"i...j->...", {{3, 2, 4, 5}}},
      {"i,i", {{67}, {67}}},
      {"i,j", {{3}, {19}}},
      {",i->i", {{}, {5}}},
      {"ij,ij->i", {{5, 70}, {5, 70}}, {{3, 0, 0}}},
      {"ij,j", {{5, 70}, {70}}, {{1, 0, 0}}},
      {"ij,jk->ki", {{7, 9}, {9, 18}}, {{1, 0, 1}}},
      {"ij,jk", {{3, 0}, {0, 2}}},
      {"ij,jk->k", {{0, 3}, {3, 2}}},
      {"ij,jk", {{3, 1}, {4, 2}}},
      {"...ij, ...jk -> ...ik", {{2, 1, 3, 4}, {3, 4, 2}}},
      {"iij,kjl->ki", {{3, 3, 4}, {2, 4, 5}}},
      {"abcd,dceb->ea", {{2, 3, 2, 4}, {4, 2, 5, 3}}, {{1, 0, 1}}},
      {"bi,oij,bj->bo", {{3, 4}, {2, 4, 5}, {3, 5}}},
      {"i,j,k,ijk", {{2}, {3}, {4}, {2, 3, 4}}},
      {"ab,bc,cd,de,ef,fg,gh,hi,ia->",
       {{2, 2}, {2, 2}, {2, 2}, {2, 2}, {2, 2}, {2, 2}, {2, 2}, {2, 2}, {2, 2}}},
      {"ij,jk", {{2, 3}, {4, 2}}},
      {"ii", {{2, 3}}},
      {"ij->ii", {{2, 2}}},
      {"i,j", {{2}}},
      {"i..->i", {{2}}}};
  // These have too many terms to be left in the layouts that they come in.
  const std::vector<Example> large = {{"ijb,jkb->ikb", {{9, 17, 5}, {17, 8, 5}}},
                                      {"aibj,cjdi->acbd", {{3, 4, 5, 3}, {4, 3, 7, 4}}},
                                      {"bik,kj->ibj", {{2, 65, 5}, {5, 9}}},
                                      {"ij,jk,kl->il", {{12, 20}, {20, 21}, {21, 3}}}};
  for (const Example& example : small) {
    plan.add(maker(example, TOPS_FLOAT32, TOPS_FLOAT32));
    for (const tops_dtype type : {TOPS_BFLOAT16, TOPS_FLOAT64, TOPS_COMPLEX64, TOPS_INT8})
      plan.add(maker(example, type, type), 3);
    plan.add(maker(example, TOPS_FLOAT32, TOPS_COMPLEX128), 6);
  }
  for (const Example& example : large) plan.add(maker(example, TOPS_FLOAT32, TOPS_FLOAT32));
  const Example mixed = {"ij,jk,k->ik", {{3, 5}, {5, 4}, {4}}};
  for (const tops_dtype first : kAllTypes) {
    for (const tops_dtype second : kAllTypes) plan.add(maker(mixed, first, second), 6);
  }
  plan.add([&](Random& random) {
    Problem problem = maker({"ij,->j", {{3, 4}}}, TOPS_FLOAT32, TOPS_FLOAT32)(random);
    problem.inputs.push_back(scalar(TOPS_FLOAT64, 1.5));
    problem.attrs.push_back(dtype_attr("dtype", random.pick(kFloatTypes)));
    return problem;
  });
  plan.always(maker(mixed, TOPS_FLOAT32, TOPS_FLOAT32));
  plan.always(maker({"iij,jk->k", {{2, 2, 3}, {3, 4}}}, TOPS_FLOAT64, TOPS_FLOAT64));
}

}  // namespace

void add_einsum(References& references) {
  add_reference(references, "einsum", add_problems, forward, backward);
}

}  // namespace tops::conformance
