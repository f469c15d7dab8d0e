// A factorisation's reference, made from its definition for one matrix.
#include <algorithm>

#include "conformance/references/linalg/definition.h"
#include "conformance/references/type_rules.h"

namespace tops::conformance::linalg {
namespace {

// Each element of an input costs four factorisations, or eight. Larger gradients are left unspecified.
constexpr size_t kMaxDifferenced = 30;

// Where the matrices of a tensor lie.
struct Stack {
  // Of the last `rank` axes, one is a column and none is a single element.
  Stack(const Shape& shape, int rank, bool transposes = false)
      : batch(shape.begin(), shape.end() - rank),
        rows(rank == 0 ? 1 : shape[batch.size() + (transposes ? 1 : 0)]),
        columns(rank < 2 ? 1 : shape[batch.size() + (transposes ? 0 : 1)]),
        is_transposed(transposes) {}

  // The index among a tensor's values of the first part of an element.
  int64_t index(tops_dtype type, int64_t matrix, int64_t i, int64_t j) const {
    return (matrix * rows * columns + (is_transposed ? j * rows + i : i * columns + j)) * part_count(type);
  }

  Matrix read(const Array& x, int64_t matrix) const {
    return tabulate(rows, columns, [&](int64_t i, int64_t j) {
      const int64_t at = index(x.dtype, matrix, i, j);
      return Number(x.values[at], is_complex(x.dtype) ? x.values[at + 1] : 0);
    });
  }

  Shape batch;
  int64_t rows;
  int64_t columns;
  bool is_transposed;
};

// A problem as a list of cases.
class Cases {
 public:
  Cases(const Definition& definition, const Problem& problem) : definition_(definition), problem_(problem) {
    const Array& a = problem.inputs[0];
    if (a.shape.size() < 2) throw Refusal{"the first input is no matrix"};
    const bool is_right = problem.integer("left", 1) == 0;
    inputs.emplace_back(a.shape, 2, is_right);
    if (definition.form != Form::Any && inputs[0].rows != inputs[0].columns)
      throw Refusal{"it is not square"};
    is_upper_ = (problem.integer("upper", 0) != 0) != is_right;
    batch = inputs[0].batch;
    type = a.dtype;
    if (definition.is_system) add_sides(problem.inputs[1], is_right);
    if (!is_float(part_type(type))) type = TOPS_FLOAT32;
    for (const Stack& stack : inputs) sources.push_back(broadcast_indices(stack.batch, batch));
    add_outputs(is_right);
  }

  int64_t size() const { return count(batch); }

  Case operator[](int64_t n) const {
    return {&problem_, filled_in(inputs[0].read(problem_.inputs[0], sources[0][n])),
            definition_.is_system ? inputs[1].read(problem_.inputs[1], sources[1][n]) : Matrix(),
            ulp(compute_type(type), 1)};
  }

  // Adds to one element of an input, in a way that keeps its form.
  Case moved(Case c, size_t slot, int64_t i, int64_t j, Number step) const {
    if (slot == 1) {
      c.b(i, j) += step;
    } else if (is_hermitian()) {
      c.a(i, j) += step / Real{2};
      c.a(j, i) += conj(step) / Real{2};
    } else {
      c.a(i, j) += step;
      c.a = filled_in(c.a);
    }
    return c;
  }

  Shape batch;
  tops_dtype type;
  std::vector<Stack> inputs;
  std::vector<Indices> sources;  // which matrix of each input a case has
  std::vector<Stack> outputs;
  Exacts forms;  // the outputs' types and shapes

 private:
  bool is_hermitian() const {
    return definition_.form == Form::Hermitian || definition_.form == Form::Definite;
  }

  void add_sides(const Array& b, bool is_right) {
    if (b.shape.empty()) throw Refusal{"b has no axes"};
    const bool is_vector = b.shape.size() == 1;
    inputs.emplace_back(b.shape, is_vector ? 1 : 2, is_right && !is_vector);
    if (inputs[1].rows != inputs[0].rows) throw Refusal{"b does not fit a"};
    const Shape& other = inputs[1].batch;
    for (size_t back = 1; back <= std::min(batch.size(), other.size()); ++back) {
      const int64_t own = batch[batch.size() - back];
      const int64_t its = other[other.size() - back];
      if (own != its && own != 1 && its != 1) throw Refusal{"the batches do not broadcast"};
    }
    batch = broadcast(batch, other);
    const bool is_whole = !is_float(part_type(type)) && !is_float(part_type(b.dtype));
    const tops_dtype real = is_whole ? TOPS_FLOAT32 : promote(part_type(type), part_type(b.dtype));
    type = is_complex(type) || is_complex(b.dtype) ? complex_type(real) : real;
  }

  // The extents are those that the definition gives for a matrix of zeros.
  void add_outputs(bool is_right) {
    Matrices example;
    if (!definition_.is_system)
      example = definition_.factorise({&problem_, Matrix(inputs[0].rows, inputs[0].columns), {}, 0});
    for (size_t slot = 0; slot < definition_.outputs.size(); ++slot) {
      const Output& output = definition_.outputs[slot];
      Shape extents;
      if (definition_.is_system) {
        const Shape& b = problem_.inputs[1].shape;
        extents.assign(b.begin() + std::ssize(inputs[1].batch), b.end());
      } else {
        extents = {example[slot].rows, example[slot].columns};
        extents.resize(output.rank);
      }
      Shape shape = batch;
      shape.insert(shape.end(), extents.begin(), extents.end());
      outputs.emplace_back(shape, static_cast<int>(extents.size()), is_right && extents.size() == 2);
      forms.push_back({output.type == Output::Same   ? type
                       : output.type == Output::Part ? part_type(type)
                                                     : complex_type(type),
                       shape});
    }
  }

  Matrix filled_in(const Matrix& a) const {
    if (!is_hermitian() && definition_.form != Form::Triangular) return a;
    const bool has_ones = problem_.integer("unitriangular", 0) != 0;
    return tabulate(a.rows, a.columns, [&](int64_t i, int64_t j) -> Number {
      if (i == j) return has_ones ? 1 : is_hermitian() ? a(i, i).real() : a(i, i);
      if ((i < j) == is_upper_) return a(i, j);
      return is_hermitian() ? conj(a(j, i)) : 0;
    });
  }

  const Definition& definition_;
  const Problem& problem_;
  bool is_upper_;
};

// One case's exact outputs.
struct Answer {
  Answer(const Definition& definition, const Cases& cases, Case given) : c(std::move(given)) {
    for (int64_t j = 0; j < c.b.columns; ++j) {
      is_spoilt.push_back(!std::isfinite(column_dot(c.b, j, c.b, j).real()));
      for (int64_t i = 0; i < c.b.rows && is_spoilt.back(); ++i) c.b(i, j) = 0;
    }
    const size_t count = definition.outputs.size();
    if (std::isinf(largest(c.a))) {
      sensitivity = {.scales = Reals(count), .failure = Reals(count, kNan)};
    } else {
      exact = definition.factorise(c);
      sensitivity = c.a.elements.empty() ? Sensitivity{Reals(count), 1} : definition.assess(c, exact);
    }
    exact.resize(count);
    for (size_t slot = 0; slot < sensitivity.failure.size(); ++slot) {
      const Real value = sensitivity.failure[slot];
      exact[slot] = Matrix(cases.outputs[slot].rows, cases.outputs[slot].columns);
      std::ranges::fill(exact[slot].elements, Number(value, value));
    }
  }

  bool is_regular() const { return sensitivity.failure.empty() && std::ranges::count(is_spoilt, true) == 0; }

  Case c;
  std::vector<bool> is_spoilt;  // the columns of b that are not finite
  Matrices exact;
  Sensitivity sensitivity;
};

class Factorisation final : public ResidualReference {
 public:
  explicit Factorisation(Definition definition)
      : ResidualReference(definition.op), definition_(std::move(definition)) {}

  void add_problems(Plan& plan) const override { linalg::add_problems(definition_, plan); }

  Exacts forward(const Problem& problem) const override {
    const Cases cases(definition_, problem);
    Exacts outputs = cases.forms;
    for (Exact& output : outputs)
      output.values = output.scales = Reals(count(output.shape) * part_count(output.dtype));
    for (int64_t n = 0; n < cases.size(); ++n) {
      const Answer answer(definition_, cases, cases[n]);
      for (size_t slot = 0; slot < outputs.size(); ++slot)
        write(answer, slot, cases.outputs[slot], n, outputs[slot]);
    }
    return outputs;
  }

  Test residual_test(const Problem& problem, double ulps) const override {
    const Cases cases(definition_, problem);
    std::vector<Answer> answers;
    for (int64_t n = 0; n < cases.size() && definition_.residual != nullptr; ++n)
      answers.emplace_back(definition_, cases, cases[n]);
    return [this, cases, answers, ulps](const Arrays& outputs) -> std::string {
      Arrays decoded;
      for (const Array& output : outputs)
        decoded.push_back(from_bits(output.dtype, output.shape, output.bits));
      for (int64_t n = 0; n < std::ssize(answers); ++n) {
        const Real residual = residual_ulps(cases, answers[n], decoded, n);
        if (!(residual <= ulps))
          return "matrix " + std::to_string(n) + " has a residual of " + to_text(residual, TOPS_FLOAT32) +
                 " ULPs";
      }
      return "";
    };
  }

  Exacts backward(const Problem& problem, const Arrays& /*outputs*/, const Arrays& grads) const override {
    const Cases cases(definition_, problem);
    Exacts gradients;
    for (const Array& x : problem.inputs) {
      const Reals zeros(x.values.size());
      gradients.push_back(
          {.dtype = x.dtype, .shape = x.shape, .values = zeros, .scales = zeros, .margins = zeros});
    }
    for (int64_t n = 0; n < cases.size(); ++n) {
      const Answer answer(definition_, cases, cases[n]);
      Matrices seeds;
      for (size_t slot = 0; slot < grads.size(); ++slot)
        seeds.push_back(cases.outputs[slot].read(grads[slot], n));
      for (size_t slot = 0; slot < gradients.size(); ++slot)
        add_gradient(cases, answer, seeds, slot, n, gradients[slot]);
    }
    return gradients;
  }

 private:
  static void write(const Answer& answer, size_t slot, const Stack& stack, int64_t n, Exact& output) {
    const bool has_failed = !answer.sensitivity.failure.empty();
    for (int64_t at = 0; at < stack.rows * stack.columns * part_count(output.dtype); ++at) {
      const int64_t part = at % part_count(output.dtype);
      const int64_t i = at / part_count(output.dtype) / stack.columns;
      const int64_t j = at / part_count(output.dtype) % stack.columns;
      const Number element = answer.exact[slot](i, j);
      const Real value = part == 0 ? element.real() : element.imag();
      const bool is_known =
          has_failed || (std::isfinite(value) && (answer.is_spoilt.empty() || !answer.is_spoilt[j]));
      const int64_t index = stack.index(output.dtype, n, i, j) + part;
      output.values[index] = is_known ? value : 0;
      output.scales[index] = is_known ? answer.sensitivity.scales[slot] : kInf;
    }
  }

  // 0 where there is nothing to judge: the outputs are NaN, or lie outside the normal range of their type.
  Real residual_ulps(const Cases& cases, const Answer& answer, const Arrays& outputs, int64_t n) const {
    if (!answer.is_regular()) return 0;
    Matrices results;
    Real rounding = 0;
    for (size_t slot = 0; slot < outputs.size(); ++slot) {
      const tops_dtype type = part_type(outputs[slot].dtype);
      const Real size = largest(answer.exact[slot]);
      results.push_back(cases.outputs[slot].read(outputs[slot], n));
      if (answer.sensitivity.may_fail && std::isinf(largest(results.back()))) return 0;
      if (std::isfinite(size) && size != 0 &&
          (size > highest(type) / 2 || size * ulp(type, 1) < ulp(type, 0)))
        return 0;
      if (type != compute_type(type)) rounding += ulp(type, 1);
    }
    if (answer.c.a.elements.empty() && answer.c.side() == 0) return 0;
    const Real residual = definition_.residual(answer.c, answer.exact, results) / answer.c.side();
    return std::max<Real>(residual - rounding, 0) / answer.c.epsilon;
  }

  // The sum of the outputs' changes, each times its gradient.
  Real loss(const Case& c, const Matrices& exact, const Matrices& seeds) const {
    Matrices moved = definition_.factorise(c);
    if (definition_.align != nullptr) definition_.align(exact, moved);
    Real sum = 0;
    for (size_t slot = 0; slot < seeds.size(); ++slot) {
      const Matrix change = moved[slot] - exact[slot];
      for (int64_t j = 0; j < change.columns; ++j) sum += column_dot(seeds[slot], j, change, j).real();
    }
    return sum;
  }

  // By central differences of the fourth order, which share no formula with the library.
  void add_gradient(const Cases& cases, const Answer& answer, const Matrices& seeds, size_t slot, int64_t n,
                    Exact& gradient) const {
    const Matrix& x = slot == 0 ? answer.c.a : answer.c.b;
    const Real condition = answer.sensitivity.condition;
    const bool is_known = answer.is_regular() && condition * answer.c.epsilon < 0x1p-8L && largest(x) > 0 &&
                          x.elements.size() <= kMaxDifferenced;
    const Real step = 0x1p-14L * largest(x) / condition;
    const int parts = part_count(gradient.dtype);
    Real scale = is_known ? 0 : kInf;
    for (size_t i = 0; i < seeds.size() && is_known; ++i) {
      const Real size = largest(answer.exact[i]) + (definition_.outputs[i].rank == 0 ? 1 : 0);
      scale += answer.c.side() * condition * largest(seeds[i]) * size / largest(x);
    }
    // The differences have errors of their own, and the library is given rounded outputs.
    const Real rounding = part_type(cases.type) == compute_type(cases.type) ? 0 : ulp(cases.type, 1);
    const Real margin =
        is_known ? scale * (condition * 0x1p15L * std::numeric_limits<Real>::epsilon() + rounding) : 0;
    for (int64_t at = 0; at < std::ssize(x.elements) * parts; ++at) {
      const int64_t i = at / parts / x.columns;
      const int64_t j = at / parts % x.columns;
      const int64_t index =
          cases.inputs[slot].index(gradient.dtype, cases.sources[slot][n], i, j) + at % parts;
      gradient.scales[index] += scale;
      gradient.margins[index] += margin;
      if (!is_known) continue;
      const Number direction = at % parts == 0 ? Number(step) : Number(0, step);
      const auto rise = [&](Real steps) {
        return loss(cases.moved(answer.c, slot, i, j, steps * direction), answer.exact, seeds) -
               loss(cases.moved(answer.c, slot, i, j, -steps * direction), answer.exact, seeds);
      };
      gradient.values[index] += (8 * rise(1) - rise(2)) / (12 * step);
    }
  }

  Definition definition_;
};

}  // namespace

void add_definition(References& references, Definition definition) {
  references.push_back(std::make_unique<Factorisation>(std::move(definition)));
}

}  // namespace tops::conformance::linalg
