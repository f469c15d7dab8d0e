// The matrices that the factorisations are tested on.
#include <algorithm>

#include "conformance/references/linalg/definition.h"

namespace tops::conformance::linalg {
namespace {

// What is odd about the second matrix of a batch. The others stay ordinary, and must not be affected.
enum class Oddity {
  None,
  Zero,
  ZeroColumn,
  Repeats,
  LowRank,
  Negated,
  Shift,
  Huge,
  Tiny,
  Graded,
  Infinite,
  Nan,
  NanInB
};

struct Sample {
  tops_dtype type;
  Shape batch;
  int64_t rows;
  int64_t columns;  // of b, if the first input is square
  Oddity oddity = Oddity::None;
};

Matrix noise(tops_dtype type, int64_t rows, int64_t columns, Random& random) {
  return tabulate(rows, columns, [&](int64_t, int64_t) {
    const Real real = random.symmetric();
    return Number(real, is_complex(type) ? random.symmetric() : 0);
  });
}

Matrix ordinary(Form form, tops_dtype type, int64_t rows, int64_t columns, Random& random) {
  const Matrix x = noise(type, rows, columns, random);
  const Real root = std::sqrt(static_cast<Real>(rows));
  return tabulate(rows, columns, [&](int64_t i, int64_t j) -> Number {
    if (form == Form::Triangular) return i == j ? x(i, i) + Real{2} : x(i, j) / root;
    if (form == Form::Any || form == Form::Square) return x(i, j);
    return x(i, j) + conj(x(j, i)) + (i == j && form == Form::Definite ? 3 * root : 0);
  });
}

Matrix made_odd(const Matrix& x, Oddity oddity, tops_dtype type) {
  const Real top = highest(part_type(type));
  return tabulate(x.rows, x.columns, [&](int64_t i, int64_t j) -> Number {
    const bool is_last = i == x.least() - 1 && j == i;
    switch (oddity) {
      case Oddity::Zero:
        return 0;
      case Oddity::ZeroColumn:
        return i == 1 || j == 1 ? 0 : x(i, j);
      case Oddity::Repeats:
        return i == j ? 3 : 0;
      case Oddity::LowRank:
        return static_cast<Real>((i + 1) * (j + 1));
      case Oddity::Negated:
        return is_last ? -x(i, j) : x(i, j);
      case Oddity::Shift:
        return j == i + 1 ? 1 : 0;
      case Oddity::Huge:
        return x(i, j) * (top / 256);
      case Oddity::Tiny:
        return x(i, j) * (2 / top);
      case Oddity::Graded:
        return x(i, j) * std::pow(Real{0.125}, static_cast<int>(i + j));
      case Oddity::Infinite:
        return i == x.rows - 1 && j == 0 ? -kInf : i == 0 && j == x.columns - 1 ? kInf : x(i, j);
      case Oddity::Nan:
        return is_last ? kNan : x(i, j);
      default:
        return x(i, j);
    }
  });
}

Array stacked(tops_dtype type, Shape shape, int64_t rows, int64_t columns,
              const std::function<Matrix(int64_t)>& make) {
  Reals values;
  for (int64_t n = 0; n < count(shape); ++n) {
    for (const Number& element : make(n).elements) {
      values.push_back(element.real());
      if (is_complex(type)) values.push_back(element.imag());
    }
  }
  shape.insert(shape.end(), {rows, columns});
  return from_values(type, shape, values);
}

// Puts NaN wherever the op must not read.
Matrix with_traps(Matrix x, Form form, const Problem& problem) {
  if (form == Form::Any || form == Form::Square) return x;
  const bool is_upper = problem.integer("upper", 0) != 0;
  for (int64_t i = 0; i < x.rows; ++i) {
    for (int64_t j = 0; j < i; ++j) (is_upper ? x(i, j) : x(j, i)) = {kNan, kNan};
    if (form != Form::Triangular) x(i, i).imag(kNan);
    if (problem.integer("unitriangular", 0) != 0) x(i, i) = kNan;
  }
  return x;
}

Array sides(const Problem& problem, const Sample& sample, Random& random) {
  const bool is_left = problem.integer("left", 1) != 0;
  const int64_t rows = is_left ? sample.rows : sample.columns;
  const int64_t columns = is_left ? sample.columns : sample.rows;
  return stacked(sample.type, sample.batch, rows, columns, [&](int64_t n) {
    Matrix b = noise(sample.type, rows, columns, random);
    if (n == 1 && sample.oddity == Oddity::NanInB) b(1, 1) = kNan;
    const bool is_scaled = sample.oddity == Oddity::Huge || sample.oddity == Oddity::Tiny;
    return n == 1 && is_scaled ? made_odd(b, sample.oddity, sample.type) : b;
  });
}

Problem pose(const Definition& definition, const Attrs& attrs, const Sample& sample, Random& random) {
  const int64_t columns = definition.form == Form::Any ? sample.columns : sample.rows;
  const bool is_plain = sample.oddity == Oddity::None && sample.rows <= 8;
  Problem problem{.attrs = attrs, .gradients = is_plain ? Gradients::Analytic : Gradients::None};
  problem.inputs.push_back(stacked(sample.type, sample.batch, sample.rows, columns, [&](int64_t n) {
    const Matrix x = ordinary(definition.form, sample.type, sample.rows, columns, random);
    return with_traps(n == 1 ? made_odd(x, sample.oddity, sample.type) : x, definition.form, problem);
  }));
  if (definition.is_system) problem.inputs.push_back(sides(problem, sample, random));
  if (!sample.batch.empty()) problem.batches = {{.inputs = definition.is_system ? 3U : 1U}};
  problem.all_layouts = is_plain;
  return problem;
}

// Batches that broadcast, vectors, and inputs of two types.
void add_systems(const Definition& definition, Plan& plan) {
  const std::vector<std::pair<Shape, Shape>> batches = {
      {{}, {3}}, {{2, 1}, {3}}, {{2}, {}}, {{1}, {0}}, {{3}, {2}}};
  for (const Attrs& attrs : definition.settings) {
    for (const auto& pair : batches) {
      plan.add([&](Random& random) {
        Problem problem = pose(definition, attrs, {TOPS_FLOAT32, pair.first, 3, 2}, random);
        const tops_dtype other = random.pick(std::array{TOPS_FLOAT32, TOPS_FLOAT64, TOPS_COMPLEX64});
        problem.inputs[1] = sides(problem, {other, pair.second, 3, 2}, random);
        problem.batches.clear();
        return problem;
      });
    }
    plan.add([&](Random& random) {
      Problem problem = pose(definition, attrs, {TOPS_FLOAT64, {4}, 4, 1}, random);
      problem.inputs[1] = random.array(TOPS_FLOAT64, {4}, Values::Ordinary);
      problem.batches.clear();
      return problem;
    });
  }
}

}  // namespace

void add_problems(const Definition& definition, Plan& plan) {
  const auto maker = [&](const Sample& sample) {
    return [&definition, sample](Random& random) {
      return pose(definition, random.pick(definition.settings), sample, random);
    };
  };
  plan.always(maker({TOPS_FLOAT32, {2}, 3, 2}));
  plan.always(maker({TOPS_COMPLEX128, {}, 2, 3}));
  plan.always(maker({TOPS_FLOAT32, {3}, 3, 3, Oddity::Nan}));
  plan.always(maker({TOPS_FLOAT32, {3}, 3, 3, Oddity::ZeroColumn}));
  for (const tops_dtype type : {TOPS_FLOAT32, TOPS_FLOAT64, TOPS_COMPLEX64, TOPS_COMPLEX128}) {
    for (const Sample& sample : std::initializer_list<Sample>{{type, {}, 1, 1},
                                                              {type, {}, 4, 2},
                                                              {type, {2, 1}, 2, 5},
                                                              {type, {}, 5, 5},
                                                              {type, {2}, 11, 7},
                                                              {type, {}, 18, 21}})
      plan.add(maker(sample));
    for (int oddity = 1; oddity <= static_cast<int>(definition.is_system ? Oddity::NanInB : Oddity::Nan);
         ++oddity) {
      const int64_t rows = oddity % 2 == type % 2 ? 4 : 9;
      plan.add(maker({type, {3}, rows, 6, static_cast<Oddity>(oddity)}), 2);
    }
    // Past the sizes at which LAPACK works in blocks, or divides and conquers.
    plan.add_big(maker({type, {}, 67, 35}), 2);
  }
  for (const tops_dtype type : {TOPS_FLOAT16, TOPS_BFLOAT16}) plan.add(maker({type, {2}, 3, 4}));
  for (const Sample& empty : std::initializer_list<Sample>{
           {TOPS_FLOAT32, {0}, 3, 3}, {TOPS_FLOAT32, {2}, 0, 3}, {TOPS_COMPLEX64, {2}, 3, 0}})
    plan.add(maker(empty));
  for (const Shape& shape : std::vector<Shape>{{3}, {2, 3}, {3, 3}}) {
    plan.add([&](Random& random) {
      return Problem{.inputs =
                         Arrays(definition.is_system ? 2 : 1, random.array(TOPS_INT32, shape, Values::Grid))};
    });
  }
  if (definition.is_system) add_systems(definition, plan);
}

}  // namespace tops::conformance::linalg
