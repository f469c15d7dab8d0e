// The Fourier transforms, stft and the Hadamard transform, as the sums that define them.
#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>

#include "conformance/references/axes.h"
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

using Complex = std::complex<Real>;

enum class Kind { Fft, Ifft, Rfft, Irfft, Hadamard };

// A number, and the sum of the magnitudes of the terms that made it.
struct Term {
  Complex value;
  Real size = 0;

  // Without the library's slow care for infinities.
  void add(const Term& term, Complex factor, Real magnitude) {
    value += Complex(term.value.real() * factor.real() - term.value.imag() * factor.imag(),
                     term.value.real() * factor.imag() + term.value.imag() * factor.real());
    size += term.size * magnitude;
  }
};

struct Signal {
  explicit Signal(const Shape& its_shape) : shape(its_shape), terms(count(its_shape)) {}
  explicit Signal(const Array& x) : Signal(x.shape) {
    for (size_t i = 0; i < terms.size(); ++i) {
      terms[i].value = is_complex(x.dtype) ? Complex(x.values[2 * i], x.values[2 * i + 1]) : x.values[i];
      terms[i].size = std::abs(terms[i].value);
    }
  }

  // Where a term is not finite, which parts of the result are is left open.
  Exact as_exact(tops_dtype type, Real length) const {
    Exact exact{type, shape};
    for (const Term& term : terms) {
      const bool is_finite = std::isfinite(term.size);
      for (int part = 0; part < part_count(type); ++part) {
        exact.values.push_back(!is_finite ? 0 : part == 0 ? term.value.real() : term.value.imag());
        exact.scales.push_back(is_finite ? term.size * (1 + std::log2(length)) : kInf);
      }
    }
    return exact;
  }

  Shape shape;
  std::vector<Term> terms;
};

// exp(-2 pi i k / n) for each k.
std::vector<Complex> roots_of_unity(int64_t n) {
  std::vector<Complex> roots(n);
  for (int64_t k = 0; k < n; ++k) roots[k] = std::polar<Real>(1, -2 * std::numbers::pi_v<Real> * k / n);
  return roots;
}

// The transform along one axis: a matrix with a row for each result, and a column for each element of x.
struct AxisMatrix {
  Real weight(int64_t column) const {
    if (column >= (is_halved ? length / 2 + 1 : length)) return 0;
    return is_halved && column != 0 && 2 * column != length ? 2 * scale : scale;
  }

  // The matrix, or its conjugate transpose, times each line.
  Signal times(const Signal& x, bool is_adjoint) const {
    Shape shape = x.shape;
    shape[axis] = is_adjoint ? columns : rows;
    Signal y(shape);
    if (y.terms.empty()) return y;
    const std::vector<Complex> roots = roots_of_unity(length);
    const int64_t inner = row_major(shape)[axis];
    for (int64_t i = 0; i < std::ssize(y.terms); ++i) {
      const int64_t k = i / inner % shape[axis];
      const int64_t first = i / inner / shape[axis] * x.shape[axis] * inner + i % inner;
      for (int64_t j = 0, power = 0; j < x.shape[axis]; ++j, power = (power + k) % length) {
        const Real factor = weight(is_adjoint ? k : j);
        if (factor == 0) continue;
        const Complex entry = kind == Kind::Hadamard
                                  ? 1 - 2 * (std::popcount(static_cast<uint64_t>(j & k)) % 2)
                              : is_inverse != is_adjoint ? std::conj(roots[power])
                                                         : roots[power];
        y.terms[i].add(x.terms[first + j * inner], entry * factor, std::abs(factor));
      }
    }
    return y;
  }

  Kind kind;
  size_t axis;
  int64_t length;
  int64_t rows;
  int64_t columns;
  bool is_inverse;
  bool is_halved;  // whether each column but the edges stands for its mirror image too
  Real scale;
};

Shape listed_axes(const Problem& problem) {
  const Attr* sizes = problem.attr("sizes");
  const auto rank = std::ssize(problem.inputs[0].shape);
  Shape axes;
  for (int64_t i = sizes != nullptr ? std::ssize(sizes->list) : 1; i > 0; --i) axes.push_back(-i);
  if (const Attr* given = problem.attr("axes")) axes = given->list;
  if (sizes != nullptr && sizes->list.size() != axes.size()) throw Refusal{"sizes and axes differ in length"};
  for (int64_t& axis : axes) {
    if (axis < -rank || axis >= rank) throw Refusal{"an axis is out of range"};
    axis = (axis + rank) % rank;
  }
  for (const int64_t axis : axes) {
    if (std::ranges::count(axes, axis) > 1) throw Refusal{"an axis is repeated"};
  }
  return axes;
}

std::vector<AxisMatrix> matrices_of(const Problem& problem, Kind kind) {
  const Shape axes = listed_axes(problem);
  if (axes.empty() && kind != Kind::Fft && kind != Kind::Ifft) throw Refusal{"there is no axis"};
  std::vector<AxisMatrix> matrices;
  for (size_t i = 0; i < axes.size(); ++i) {
    const bool is_last = i + 1 == axes.size();
    const bool is_halved = is_last && kind == Kind::Irfft;
    const bool is_inverse = kind == Kind::Ifft || kind == Kind::Irfft;
    const int64_t columns = problem.inputs[0].shape[axes[i]];
    int64_t n = problem.entry("sizes", i, -1);
    if (n == -1) n = is_halved ? 2 * (columns - 1) : columns;
    if (n < 1 || n > int64_t{1} << 40) throw Refusal{"a length is out of range"};
    if (kind == Kind::Hadamard && (n & (n - 1)) != 0) throw Refusal{"a length is no power of two"};
    const std::string_view norm = problem.string("norm", "backward");
    Real scale = norm == (is_inverse ? "backward" : "forward") ? 1 / Real(n) : 1;
    if (norm == "ortho") scale = 1 / std::sqrt(Real(n));
    if (is_last) scale *= problem.real("scale", 1);
    const int64_t rows = is_last && kind == Kind::Rfft ? n / 2 + 1 : n;
    matrices.push_back({kind, static_cast<size_t>(axes[i]), n, rows, columns, is_inverse, is_halved, scale});
  }
  return matrices;
}

Exacts transformed(const Problem& problem, Kind kind, const Array& x, tops_dtype type, bool is_adjoint) {
  Signal signal(x);
  Real length = 1;
  for (const AxisMatrix& matrix : matrices_of(problem, kind)) {
    signal = matrix.times(signal, is_adjoint);
    length *= matrix.length;
  }
  return {signal.as_exact(type, length)};
}

Exacts forward(const Problem& problem, Kind kind) {
  const Array& x = problem.inputs[0];
  if (x.is_scalar) throw Refusal{"x is a scalar"};
  if (is_complex(x.dtype) && (kind == Kind::Rfft || kind == Kind::Hadamard)) throw Refusal{"x is complex"};
  if (!std::isfinite(static_cast<float>(problem.real("scale", 1)))) throw Refusal{"the scale is not finite"};
  tops_dtype type = complex_type(x.dtype);
  if (kind == Kind::Irfft) type = compute_type(x.dtype);
  if (kind == Kind::Hadamard) type = is_float(x.dtype) ? x.dtype : TOPS_FLOAT32;
  return transformed(problem, kind, x, type, false);
}

struct Case {
  Shape shape;
  std::optional<Shape> axes{};
  std::optional<Shape> sizes{};
};

Problem problem_of(const Case& each, Kind kind, tops_dtype type, Random& random) {
  Problem problem{.inputs = {random.array(type, each.shape, Values::Ordinary)},
                  .all_layouts = count(each.shape) < 200};
  if (each.axes) problem.attrs.push_back(list_attr("axes", *each.axes));
  if (each.sizes) problem.attrs.push_back(list_attr("sizes", *each.sizes));
  problem.attrs.push_back(kind == Kind::Hadamard
                              ? float_attr("scale", random.pick(std::array{1.0, -0.3}))
                              : string_attr("norm", random.pick(std::array{"backward", "ortho", "forward"})));
  if (each.shape.size() == 2 && !each.axes && (!each.sizes || each.sizes->size() == 1))
    problem.batches = {{}};
  if (each.shape.size() == 2 && each.axes == Shape{0}) problem.batches = {{1, 1, 1}};
  return problem;
}

// Every radix, with the even and odd lengths of real transforms; then lines that are transformed as matrices,
// by Bluestein's algorithm, and in several passes on a GPU. Most of a long one is padding, or is cut.
std::vector<Case> fourier_cases() {
  std::vector<Case> cases = {{{0, 4}},
                             {{3, 0}},
                             {{3, 0}, {}, Shape{4}},
                             {{}},
                             {{4}, Shape{}},
                             {{4}, Shape{1}},
                             {{4, 4}, Shape{0, -2}},
                             {{4}, {}, Shape{0}},
                             {{4, 4}, Shape{0}, Shape{4, 4}},
                             {{6, 5}, Shape{0, 1}},
                             {{5, 3, 8}, Shape{2, 0}, Shape{5, 7}},
                             {{4, 6, 3}, {}, Shape{3, -1, 10}},
                             {{3, 12, 3}, Shape{1}},
                             {{20, 19}, Shape{0}},
                             {{2, 9, 17}, Shape{1}, Shape{6}}};
  for (const int64_t n : {1, 2, 3, 4, 7, 8, 16, 30, 33, 64}) cases.push_back({{n < 10 ? 35 : 3, n}});
  for (const int64_t n : {127, 131, 262, 400}) cases.push_back({{2, n}, {}, Shape{n}});
  for (const int64_t n : {675, 1042, 1280}) cases.push_back({{2, 21}, {}, Shape{n}});
  cases.push_back({{5, 9}, Shape{0}, Shape{1050}});
  return cases;
}

void add_problems(Plan& plan, Kind kind) {
  const bool takes_real = kind == Kind::Rfft || kind == Kind::Hadamard;
  const tops_dtype narrow = takes_real ? TOPS_FLOAT32 : TOPS_COMPLEX64;
  const tops_dtype wide = takes_real ? TOPS_FLOAT64 : TOPS_COMPLEX128;
  const auto make = [kind](const Case& each, tops_dtype type) {
    return [=](Random& random) { return problem_of(each, kind, type, random); };
  };
  const std::vector<Case> powers = {{{0, 4}},  {{3, 6}},   {{4}, Shape{}},       {{5, 1}},
                                    {{35, 2}}, {{17, 32}}, {{16, 19}, Shape{0}}, {{4, 3, 8}, Shape{0, 2}}};
  for (const Case& each : kind == Kind::Hadamard ? powers : fourier_cases()) {
    plan.add(make(each, narrow));
    plan.add(make(each, wide), 2);
  }
  for (const tops_dtype type :
       {TOPS_BOOL, TOPS_INT16, TOPS_FLOAT16, TOPS_BFLOAT16, TOPS_FLOAT32, TOPS_COMPLEX64})
    plan.add(make({{3, 8}}, type));
  plan.always(make({{3, 16}}, narrow));
  plan.always(make({{2, 4}}, TOPS_FLOAT32));
  plan.add_big(make({{2048}}, narrow));
  if (kind == Kind::Hadamard) return;
  plan.always(make({{2, 9}, {}, Shape{139}}, narrow));
  plan.add_big(make({{2, 40}, {}, Shape{6000}}, narrow));
  plan.add_big(make({{30}, {}, Shape{2062}}, wide));
}

// ---- stft

struct Frames {
  explicit Frames(const Problem& problem)
      : x(problem.inputs[0]), window(problem.input(1)), length(problem.integer("n_fft", 0)) {
    if (x.shape.empty() || length < 1 || length > int64_t{1} << 40) throw Refusal{"there is no frame"};
    hop = problem.integer("hop_length", std::max<int64_t>(length / 4, 1));
    if (hop < 1) throw Refusal{"the hop is not positive"};
    if (window && (window.shape.size() != 1 || window.shape[0] < 1 || window.shape[0] > length ||
                   is_complex(window.dtype)))
      throw Refusal{"the window is no real vector that fits a frame"};
    width = window ? window.shape[0] : length;
    samples = x.shape.back();
    margin = problem.integer("center", 1) != 0 ? length / 2 : 0;
    mode = problem.string("pad_mode", "reflect");
    const bool is_short = mode == "reflect"    ? samples <= margin
                          : mode == "circular" ? samples < margin
                                               : samples == 0;
    if (margin > 0 && mode != "constant" && is_short) throw Refusal{"x is too short to pad"};
    if (samples + 2 * margin < length) throw Refusal{"x is shorter than a frame"};
    shape = x.shape;
    shape.back() = is_complex(x.dtype) || problem.integer("twosided", 0) != 0 ? length : length / 2 + 1;
    shape.push_back((samples + 2 * margin - length) / hop + 1);
    scale = problem.integer("normalized", 0) != 0 ? 1 / std::sqrt(Real(length)) : 1;
  }

  // The sample at a position that may lie in the padding, or -1 for a zero.
  int64_t sample_at(int64_t i) const {
    if (i >= 0 && i < samples) return i;
    if (mode == "reflect") return i < 0 ? -i : 2 * (samples - 1) - i;
    if (mode == "circular") return (i + samples) % samples;
    return mode == "replicate" ? std::clamp<int64_t>(i, 0, samples - 1) : -1;
  }

  Real weight(int64_t tap) const { return window ? window.values[tap] : 1; }

  // Calls visit(result, sample, tap, factor) for each term: x[sample] * window[tap] * factor.
  template <class Visit> void for_each_term(Visit visit) const {
    if (count(shape) == 0) return;
    const std::vector<Complex> roots = roots_of_unity(length);
    const int64_t frames = shape.back();
    const int64_t bins = shape[shape.size() - 2];
    for (int64_t i = 0; i < count(shape); ++i) {
      for (int64_t tap = 0; tap < width; ++tap) {
        const int64_t j = (length - width) / 2 + tap;
        const int64_t sample = sample_at(i % frames * hop + j - margin);
        if (sample >= 0)
          visit(i, i / frames / bins * samples + sample, tap, roots[i / frames % bins * j % length] * scale);
      }
    }
  }

  const Array& x;
  const Array& window;
  int64_t length;
  int64_t hop = 0;
  int64_t width = 0;
  int64_t samples = 0;
  int64_t margin = 0;
  std::string_view mode;
  Shape shape;
  Real scale = 1;
};

Exacts stft_forward(const Problem& problem) {
  const Frames frames(problem);
  const Signal x(frames.x);
  Signal y(frames.shape);
  frames.for_each_term([&](int64_t i, int64_t sample, int64_t tap, Complex factor) {
    y.terms[i].add(x.terms[sample], factor * frames.weight(tap), frames.scale * std::abs(frames.weight(tap)));
  });
  // An infinite weight spoils the zeros of the padding too.
  if (!std::ranges::all_of(frames.window.values, [](Real weight) { return std::isfinite(weight); }))
    std::ranges::fill(y.terms, Term{0, kInf});
  const bool is_wide = frames.window.dtype == TOPS_FLOAT64;
  return {y.as_exact(is_wide ? TOPS_COMPLEX128 : complex_type(frames.x.dtype), frames.length)};
}

Exacts stft_backward(const Problem& problem, const Array& grad) {
  const Frames frames(problem);
  const Signal x(frames.x);
  const Signal g(grad);
  Signal by_x(x.shape);
  Signal by_window(Shape{frames.width});
  frames.for_each_term([&](int64_t i, int64_t sample, int64_t tap, Complex factor) {
    const Real weight = frames.weight(tap);
    by_x.terms[sample].add(g.terms[i], std::conj(factor) * weight, frames.scale * std::abs(weight));
    by_window.terms[tap].add(g.terms[i], std::conj(factor * x.terms[sample].value),
                             frames.scale * x.terms[sample].size);
  });
  return {by_x.as_exact(frames.x.dtype, frames.length),
          frames.window ? by_window.as_exact(frames.window.dtype, frames.length) : Exact()};
}

void add_stft_problems(Plan& plan) {
  // The shape of x, n_fft, the hop and the window's width. 0 stands for what is omitted.
  struct Framing {
    Shape shape;
    int64_t length, hop, width;
  };
  const auto make = [](const Framing& each, tops_dtype type, const char* mode) {
    return [=](Random& random) {
      Problem problem{.attrs = {int_attr("n_fft", each.length), bool_attr("center", mode != nullptr),
                                bool_attr("normalized", random.below(2) == 0),
                                bool_attr("twosided", random.below(4) == 0)},
                      .inputs = {random.array(type, each.shape, Values::Ordinary)},
                      .all_layouts = count(each.shape) < 50};
      if (mode != nullptr) problem.attrs.push_back(string_attr("pad_mode", mode));
      if (each.hop != 0) problem.attrs.push_back(int_attr("hop_length", each.hop));
      const tops_dtype weights = type == TOPS_FLOAT64 || type == TOPS_FLOAT16 ? type : TOPS_FLOAT32;
      if (each.width != 0) problem.inputs.push_back(random.array(weights, {each.width}, Values::Ordinary));
      if (each.shape.size() > 1) problem.batches = {{}};
      return problem;
    };
  };
  const std::vector<Framing> framings = {{{40}, 8, 0, 0},     {{2, 31}, 9, 2, 6}, {{2, 2, 20}, 4, 7, 4},
                                         {{3, 7}, 12, 1, 12}, {{0, 9}, 4, 2, 4},  {{4}, 8, 3, 0},
                                         {{5}, 1, 1, 1},      {{9}, 4, -1, 0},    {{9}, 4, 1, 5}};
  for (const Framing& each : framings) {
    for (const char* mode :
         std::initializer_list<const char*>{nullptr, "reflect", "constant", "replicate", "circular"})
      plan.add(make(each, TOPS_FLOAT32, mode));
  }
  for (const tops_dtype type : {TOPS_INT16, TOPS_FLOAT16, TOPS_FLOAT64, TOPS_COMPLEX64, TOPS_COMPLEX128})
    plan.add(make(framings[1], type, "reflect"));
  plan.always(make({{2, 50}, 10, 4, 10}, TOPS_FLOAT32, "reflect"));
}

}  // namespace

void add_fourier(References& references) {
  for (const auto& [name, which] :
       {std::pair("fft", Kind::Fft), std::pair("ifft", Kind::Ifft), std::pair("rfft", Kind::Rfft),
        std::pair("irfft", Kind::Irfft), std::pair("hadamard", Kind::Hadamard)}) {
    const Kind kind = which;
    add_reference(
        references, name, [=](Plan& plan) { add_problems(plan, kind); },
        [=](const Problem& problem) { return forward(problem, kind); },
        [=](const Problem& problem, const Array& grad) {
          return transformed(problem, kind, grad, problem.inputs[0].dtype, true);
        });
  }
  add_reference(references, "stft", add_stft_problems, stft_forward, stft_backward);
}

}  // namespace tops::conformance
