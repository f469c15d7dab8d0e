// The elementwise ops on complex numbers. The elementary functions are C's in long double, which has the
// special cases and the branch cuts of the Array API standard.
#include <algorithm>
#include <numbers>
#include <string_view>

#include "conformance/references/complex_numbers.h"
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

using Z = ComplexNumber;
constexpr Z kI = {0, 1};

// C++ libraries need not pass these on to C's, and some lose digits.
__extension__ using CComplex = _Complex long double;
#define TOPS_IN_C(name)                         \
  [](Z z) {                                     \
    CComplex number = {};                       \
    __real__ number = z.real();                 \
    __imag__ number = z.imag();                 \
    number = __builtin_c##name##l(number);      \
    return Z(__real__ number, __imag__ number); \
  }
constexpr auto kExp = TOPS_IN_C(exp);
constexpr auto kLog = TOPS_IN_C(log);
constexpr auto kSqrt = TOPS_IN_C(sqrt);
constexpr auto kSin = TOPS_IN_C(sin);
constexpr auto kCos = TOPS_IN_C(cos);
constexpr auto kTan = TOPS_IN_C(tan);
constexpr auto kSinh = TOPS_IN_C(sinh);
constexpr auto kCosh = TOPS_IN_C(cosh);
constexpr auto kTanh = TOPS_IN_C(tanh);
constexpr auto kAsin = TOPS_IN_C(asin);
constexpr auto kAcos = TOPS_IN_C(acos);
constexpr auto kAtan = TOPS_IN_C(atan);
constexpr auto kAsinh = TOPS_IN_C(asinh);
constexpr auto kAcosh = TOPS_IN_C(acosh);
constexpr auto kAtanh = TOPS_IN_C(atanh);
#undef TOPS_IN_C

bool is_finite(Z z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }
bool is_nan(Z z) { return std::isnan(z.real()) || std::isnan(z.imag()); }
Z truth(bool holds) { return holds ? 1 : 0; }
Z direction(Z z) { return z == Z() ? Z() : z / std::abs(z); }
Z one_plus(Z z) { return {1 + z.real(), z.imag()}; }

// The operands at one position, and the result as the backward pass is given it.
struct At {
  Z x, y, z, out;
  const Problem* problem;
};

enum class Gives { Complex, Part, Bool };
enum class Domain {
  All,     // with infinities and NaN
  Finite,  // the standard leaves the rest open, and results out of range too
  Exact    // all, and each part by itself, with the sign of a zero
};

struct Function {
  const char* op;
  int inputs;
  Gives gives;
  Domain domain;
  std::array<double, 2> more_ulps;  // that the schema adds for complex numbers, forward and backward
  std::function<Z(At)> value;
  // The gradient of the input in that slot, given the output's.
  std::function<Z(At, Z g, size_t slot)> gradient = nullptr;
  Attrs attrs = {};

  bool is(std::string_view name) const { return op == name; }
  bool is_cast() const { return is("cast") || is("copy"); }
};

class ComplexFunction final : public Reference {
 public:
  explicit ComplexFunction(Function function) : Reference(function.op), f_(std::move(function)) {}

  void add_problems(Plan& plan) const override {
    const std::vector<std::array<Shape, 2>> shapes = {{{{}, {}}},           {{{0, 3}, {3}}},
                                                      {{{67}, {67}}},       {{{9, 35}, {9, 1}}},
                                                      {{{1, 2}, {300, 2}}}, {{{3, 17, 150}, {150}}}};
    for (const tops_dtype type : kComplexTypes) {
      plan.always([&](Random& random) { return pose(type, {{{500}, {500}}}, Values::Special, random); });
      plan.always([&](Random& random) { return pose(type, {{{5, 27}, {27}}}, Values::Ordinary, random); });
      plan.add([&](Random& random) { return pose(type, {{{99}, {99}}}, Values::Grid, random); });
      for (const auto& pair : shapes) {
        plan.add([&](Random& random) { return pose(type, pair, Values::Ordinary, random); });
        if (f_.inputs > 1 || f_.is_cast())
          plan.add([&](Random& random) { return mixed(type, pair, random); });
      }
      plan.add_big([&](Random& random) {
        return pose(type, {{{131, 259}, {259}}}, Values::Special, random);
      });
    }
    plan.always([&](Random& random) {
      Problem problem = pose(TOPS_COMPLEX128, {{{2, 3}, {3}}}, Values::Ordinary, random);
      if (f_.gradient) problem.gradients = Gradients::Differences;
      return problem;
    });
    if (std::string_view(tops_op_describe(plan.op())->family) != "complex") return;
    for (const tops_dtype type : kAllTypes)
      plan.add([&](Random& random) { return pose(type, shapes[3], Values::Ordinary, random); },
               type == TOPS_FLOAT32 ? 1 : 2);
  }

  Exacts forward(const Problem& problem) const override {
    Exact out{result_type(problem), shape_of(problem)};
    out.signed_zeros = f_.domain == Domain::Exact;
    for (const At& at : positions(problem)) {
      const Z value = f_.value(at);
      const bool is_in_range = is_finite(at.x) && is_finite(at.y) && std::abs(value) <= highest(out.dtype);
      if (f_.domain == Domain::Finite && !is_in_range) {
        append_complex(out, 0, kInf, 0);
        continue;
      }
      append_complex(out, value, f_.domain == Domain::Exact ? 0 : magnitude(value) * growth(at),
                     f_.more_ulps[0]);
      if (f_.domain == Domain::All && is_complex(out.dtype)) leave_sign_open(out, value);
    }
    return {out};
  }

  Exacts backward(const Problem& problem, const Arrays& outputs, const Arrays& grads) const override {
    const std::vector<At> all = positions(problem);
    Exacts gradients;
    for (size_t slot = 0; slot < problem.inputs.size(); ++slot) {
      const Array& input = problem.inputs[slot];
      std::vector<std::array<Sum, 2>> sums(count(input.shape));
      const Indices own = broadcast_indices(input.shape, grads[0].shape);
      for (int64_t i = 0; i < std::ssize(all); ++i) {
        At at = all[i];
        at.out = complex_at(outputs[0], i);
        const Z term = f_.gradient(at, complex_at(grads[0], i), slot);
        sums[own[i]][0].add(term.real(), std::abs(term) * growth(at));
        sums[own[i]][1].add(term.imag());
      }
      Exact& gradient = gradients.emplace_back(Exact{input.dtype, input.shape});
      gradient.summed = input.shape != grads[0].shape;
      for (const auto& [real, imag] : sums)
        append_complex(gradient, {real.value(), imag.value()}, real.magnitude(),
                       is_float(part_type(input.dtype)) ? f_.more_ulps[1] : 0);
    }
    return gradients;
  }

 private:
  Problem pose(tops_dtype type, const std::array<Shape, 2>& shapes, Values values, Random& random) const {
    Problem problem{.attrs = f_.attrs, .all_layouts = count(broadcast(shapes[0], shapes[1])) < 1000};
    if (f_.is("where")) problem.inputs.push_back(random.array(TOPS_BOOL, shapes[1], values));
    for (size_t n = 0; std::ssize(problem.inputs) < f_.inputs; ++n)
      problem.inputs.push_back(random.array(type, shapes.at(n), values));
    // Past this a power is nothing but its rounding error.
    if (f_.is("pow") && values == Values::Special)
      problem.inputs[1] = random.array(type, shapes[1], Values::Grid);
    if (values != Values::Ordinary || !f_.gradient) problem.gradients = Gradients::None;
    return problem;
  }

  // With one operand of another type, or a scalar.
  Problem mixed(tops_dtype type, const std::array<Shape, 2>& shapes, Random& random) const {
    constexpr std::array kOthers = {TOPS_INT8,    TOPS_INT64,     TOPS_FLOAT16,   TOPS_FLOAT32,
                                    TOPS_FLOAT64, TOPS_COMPLEX64, TOPS_COMPLEX128};
    Problem problem = pose(type, shapes, Values::Ordinary, random);
    Array& changed = problem.inputs[f_.inputs - 1 - (f_.inputs > 1 ? random.below(2) : 0)];
    const tops_dtype other = random.pick(kOthers);
    changed = random.below(4) == 0 ? complex_scalar(1.5, -0.25) : random.between(other, changed.shape, 1, 4);
    if (f_.is_cast())
      problem.output = {random.below(5) == 0 && is_complex(other) ? TOPS_BOOL : type,
                        broadcast(shapes[0], shapes[1])};
    return problem;
  }

  tops_dtype result_type(const Problem& problem) const {
    if (problem.output) return problem.output.dtype;
    if (f_.gives == Gives::Bool) return TOPS_BOOL;
    const tops_dtype x = problem.inputs[0].dtype;
    if (f_.is("angle") && x == TOPS_BOOL) throw Refusal{"x is bool"};
    if (f_.is("angle") && is_integer(x)) return TOPS_FLOAT32;
    if (f_.inputs == 1) return f_.gives == Gives::Part ? part_type(x) : x;
    const auto is_wide = [](const Array& input) {
      return !input.is_scalar && part_type(input.dtype) == TOPS_FLOAT64;
    };
    return std::ranges::any_of(problem.inputs, is_wide) ? TOPS_COMPLEX128 : TOPS_COMPLEX64;
  }

  static Shape shape_of(const Problem& problem) {
    Shape shape = problem.output.shape;
    for (const Array& input : problem.inputs) shape = broadcast(shape, input.shape);
    return shape;
  }

  static std::vector<At> positions(const Problem& problem) {
    const Shape shape = shape_of(problem);
    std::vector<At> all(count(shape), {{}, {}, {}, {}, &problem});
    constexpr std::array kMembers = {&At::x, &At::y, &At::z};
    for (size_t slot = 0; slot < problem.inputs.size(); ++slot) {
      const Indices own = broadcast_indices(problem.inputs[slot].shape, shape);
      for (size_t i = 0; i < all.size(); ++i)
        all[i].*kMembers.at(slot) = complex_at(problem.inputs[slot], own[i]);
    }
    return all;
  }

  // Of the finite parts.
  static Real magnitude(Z value) {
    return std::hypot(std::isfinite(value.real()) ? value.real() : 0,
                      std::isfinite(value.imag()) ? value.imag() : 0);
  }

  Real growth(const At& at) const {
    return f_.is("pow") && at.x != Z() ? 1 + std::abs(at.y) + std::abs(at.y * kLog(at.x)) : 1;
  }

  // Beside a NaN, C does not say what sign the other part has, unless that is 0.
  static void leave_sign_open(Exact& out, Z value) {
    const size_t other = out.values.size() - (std::isnan(value.real()) ? 1 : 2);
    if (!is_nan(value) || std::isnan(out.values[other])) return;
    out.margins[other] += 2 * std::abs(out.values[other]);
  }

  Function f_;
};

constexpr std::array<double, 2> kSame = {0, 0};
constexpr std::array<double, 2> kArithmetic = {4, 8};
constexpr std::array<double, 2> kElementary = {8, 8};

// The gradient through a complex derivative is the output's, times that derivative's conjugate.
Function analytic(const char* op, Z (*value)(Z), Z (*slope)(At), Domain domain = Domain::All,
                  std::array<double, 2> more_ulps = kElementary) {
  return {op,
          1,
          Gives::Complex,
          domain,
          more_ulps,
          [value](At a) { return value(a.x); },
          [slope](At a, Z g, size_t) { return g * std::conj(slope(a)); }};
}

Function binary(const char* op, Domain domain, std::array<double, 2> more_ulps, Z (*value)(At),
                Z (*slope)(At, size_t)) {
  return {op, 2, Gives::Complex, domain, more_ulps, value, [slope](At a, Z g, size_t slot) {
            return g * std::conj(slope(a, slot));
          }};
}

Function test(const char* op, int inputs, Z (*value)(At), Attrs attrs = {}) {
  return {op, inputs, Gives::Bool, Domain::Exact, kSame, value, nullptr, std::move(attrs)};
}

Z accurate_expm1(Z z) {
  if (std::abs(z.real()) < 1 && std::isfinite(z.imag())) return 2.0L * kSinh(z / 2.0L) * kExp(z / 2.0L);
  return kExp(z) - 1.0L;
}

Z accurate_log1p(Z z) { return std::abs(z) < 0.5L ? 2.0L * kAtanh(z / (2.0L + z)) : kLog(one_plus(z)); }

Z power(Z x, Z y) { return y == Z() ? Z(1) : kExp(y * kLog(x)); }

Z is_close(At a) {
  const Real allowed = a.problem->real("atol", 0) + a.problem->real("rtol", 0) * std::abs(a.y);
  return truth(a.x == a.y || (is_finite(a.x) && is_finite(a.y) && std::abs(a.x - a.y) <= allowed) ||
               (is_nan(a.x) && is_nan(a.y)));
}

// clang-format off
std::vector<Function> parts_and_tests() {
  using enum Domain;
  const auto unchanged = [](At, Z g, size_t) { return g; };
  const auto flat = [](At, Z, size_t) { return Z(); };
  const auto converted = [](At a) { return a.problem->output.dtype == TOPS_BOOL ? truth(a.x != Z()) : a.x; };
  return {
      {"cast", 1, Gives::Complex, Exact, kSame, converted, unchanged},
      {"copy", 1, Gives::Complex, Exact, kSame, converted, unchanged},
      {"ones_like", 1, Gives::Complex, Exact, kSame, [](At) { return Z(1); }, flat},
      {"real", 1, Gives::Part, Exact, kSame, [](At a) { return a.x; }, unchanged},
      {"imag", 1, Gives::Part, Exact, kSame, [](At a) { return Z(a.x.imag()); }, [](At, Z g, size_t) { return g * kI; }},
      {"conj", 1, Gives::Complex, Exact, kSame, [](At a) { return std::conj(a.x); },
       [](At, Z g, size_t) { return std::conj(g); }},
      {"angle", 1, Gives::Part, Exact, kSame, [](At a) { return Z(std::atan2(a.x.imag(), a.x.real())); },
       [](At a, Z g, size_t) { return a.x == Z() || !is_complex(a.problem->inputs[0].dtype) ? Z() : g * kI * a.x / std::norm(a.x); }},
      {"abs", 1, Gives::Part, All, kArithmetic, [](At a) { return Z(std::hypot(a.x.real(), a.x.imag())); },
       [](At a, Z g, size_t) { return g * direction(a.x); }},
      {"sign", 1, Gives::Complex, Finite, kArithmetic, [](At a) { return direction(a.x); }},
      {"round", 1, Gives::Complex, Exact, kSame, [](At a) { return Z(std::rint(a.x.real()), std::rint(a.x.imag())); }, flat},
      {"round", 1, Gives::Complex, Exact, kSame, [](At a) { return Z(std::round(a.x.real()), std::round(a.x.imag())); }, flat,
       {string_attr("ties", "away")}},
      {"where", 3, Gives::Complex, Exact, kSame, [](At a) { return a.x != Z() ? a.y : a.z; },
       [](At a, Z g, size_t slot) { return (a.x != Z()) == (slot == 1) ? g : Z(); }},
      test("isnan", 1, [](At a) { return truth(is_nan(a.x)); }),
      test("isinf", 1, [](At a) { return truth(std::isinf(a.x.real()) || std::isinf(a.x.imag())); }),
      test("isfinite", 1, [](At a) { return truth(is_finite(a.x)); }),
      test("equal", 2, [](At a) { return truth(a.x == a.y); }),
      test("not_equal", 2, [](At a) { return truth(a.x != a.y); }),
      // No two samples lie just so far apart.
      test("isclose", 2, is_close, {float_attr("rtol", 0.713), float_attr("atol", 0.317), bool_attr("equal_nan", true)}),
  };
}

std::vector<Function> arithmetic_and_elementary() {
  using enum Domain;
  using std::numbers::ln10_v, std::numbers::ln2_v;
  return {
      analytic("negative", [](Z z) { return -z; }, [](At) { return Z(-1); }, Exact, kSame),
      binary("add", Exact, kSame, [](At a) { return a.x + a.y; }, [](At, size_t) { return Z(1); }),
      binary("subtract", Exact, kSame, [](At a) { return a.x - a.y; }, [](At, size_t slot) { return Z(slot == 0 ? 1 : -1); }),
      binary("multiply", Finite, kArithmetic, [](At a) { return a.x * a.y; },
             [](At a, size_t slot) { return slot == 0 ? a.y : a.x; }),
      binary("divide", Finite, kArithmetic, [](At a) { return a.x / a.y; },
             [](At a, size_t slot) { return slot == 0 ? 1.0L / a.y : -a.x / (a.y * a.y); }),
      binary("pow", Finite, kElementary, [](At a) { return power(a.x, a.y); },
             [](At a, size_t slot) { return slot == 0 ? a.y * power(a.x, a.y - 1.0L) : power(a.x, a.y) * kLog(a.x); }),
      analytic("square", [](Z z) { return z * z; }, [](At a) { return 2.0L * a.x; }, Finite, kArithmetic),
      analytic("reciprocal", [](Z z) { return 1.0L / z; }, [](At a) { return -1.0L / (a.x * a.x); }, Finite, kArithmetic),
      analytic("exp", kExp, [](At a) { return a.out; }),
      analytic("expm1", accurate_expm1, [](At a) { return kExp(a.x); }),
      analytic("log", kLog, [](At a) { return 1.0L / a.x; }),
      analytic("log1p", accurate_log1p, [](At a) { return 1.0L / one_plus(a.x); }),
      analytic("log2", [](Z z) { return kLog(z) / ln2_v<Real>; }, [](At a) { return 1 / ln2_v<Real> / a.x; }),
      analytic("log10", [](Z z) { return kLog(z) / ln10_v<Real>; }, [](At a) { return 1 / ln10_v<Real> / a.x; }),
      analytic("sqrt", kSqrt, [](At a) { return 0.5L / a.out; }),
      analytic("sin", kSin, [](At a) { return kCos(a.x); }),
      analytic("cos", kCos, [](At a) { return -kSin(a.x); }),
      analytic("tan", kTan, [](At a) { return (a.out + kI) * (a.out - kI); }),
      analytic("sinh", kSinh, [](At a) { return kCosh(a.x); }),
      analytic("cosh", kCosh, [](At a) { return kSinh(a.x); }),
      analytic("tanh", kTanh, [](At a) { return (1.0L - a.out) * (1.0L + a.out); }),
      analytic("asin", kAsin, [](At a) { return 1.0L / kCos(kAsin(a.x)); }),
      analytic("acos", kAcos, [](At a) { return -1.0L / kSin(kAcos(a.x)); }),
      analytic("atan", kAtan, [](At a) { return 1.0L / ((a.x + kI) * (a.x - kI)); }),
      analytic("asinh", kAsinh, [](At a) { return 1.0L / kCosh(kAsinh(a.x)); }),
      analytic("acosh", kAcosh, [](At a) { return 1.0L / kSinh(kAcosh(a.x)); }),
      analytic("atanh", kAtanh, [](At a) { return 1.0L / ((1.0L - a.x) * (1.0L + a.x)); }),
  };
}
// clang-format on

}  // namespace

void add_complex_functions(References& references) {
  for (const auto list : {parts_and_tests, arithmetic_and_elementary}) {
    for (Function& function : list())
      references.push_back(std::make_unique<ComplexFunction>(std::move(function)));
  }
}

}  // namespace tops::conformance
