// rotate_half and rope.
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

class RotateHalf final : public Reference {
 public:
  RotateHalf() : Reference("rotate_half") {}

  void add_problems(Plan& plan) const override {
    const std::vector<Shape> shapes = {{0}, {2}, {3, 0}, {0, 4}, {134}, {37, 2}, {19, 6}, {3, 5, 64}, {4, 7}};
    for (const bool negate : {false, true}) {
      const auto make = [negate](tops_dtype type, const Shape& shape, Random& random) {
        return Problem{.attrs = {bool_attr("negate", negate)},
                       .inputs = {random.array(type, shape, Values::Special)},
                       .all_layouts = count(shape) < 10000};
      };
      for (const tops_dtype type : kAllTypes) {
        for (const Shape& shape : shapes) plan.add([&](Random& random) { return make(type, shape, random); });
      }
      plan.add_big([&](Random& random) { return make(TOPS_FLOAT32, {1601, 130}, random); });
      plan.add_big([&](Random& random) { return make(TOPS_BFLOAT16, {300002}, random); });
      plan.always([&](Random& random) {
        Problem problem = make(TOPS_FLOAT64, {}, random);
        problem.inputs = {random.array(TOPS_FLOAT64, {3, 6}, Values::Ordinary)};
        problem.gradients = Gradients::Differences;
        return problem;
      });
    }
  }

  Exacts forward(const Problem& problem) const override {
    const Array& x = problem.inputs[0];
    if (x.shape.back() % 2 != 0) throw Refusal{"the last extent is odd"};
    if (x.dtype == TOPS_BOOL && negates(problem)) throw Refusal{"bools cannot be negated"};
    return {swapped(x.dtype, x, negates(problem), false)};
  }

  Exacts backward(const Problem& problem, const Arrays& /*outputs*/, const Arrays& grads) const override {
    return {swapped(problem.inputs[0].dtype, grads[0], false, negates(problem))};
  }

 private:
  static bool negates(const Problem& problem) { return problem.integer("negate", 0) != 0; }

  static Exact swapped(tops_dtype type, const Array& x, bool negate_first, bool negate_second) {
    Exact out{.dtype = type, .shape = x.shape, .signed_zeros = true};
    const int64_t half = x.shape.back() / 2;
    for (int64_t i = 0; i < std::ssize(x.values); ++i) {
      const bool is_first = i % (2 * half) < half;
      const Real moved = x.values[is_first ? i + half : i - half];
      const Real value = (is_first ? negate_first : negate_second) ? -moved : moved;
      out.values.push_back(is_integer(type) ? decode(type, twos_complement(value)) : value);
    }
    return out;
  }
};

enum RopeSlot : size_t { kX, kPositions, kCos, kSin };

// One pair of elements, and the angle by which it is rotated.
struct Rotation {
  int64_t a;  // indices into x
  int64_t b;
  Real cos;
  Real sin;
  int64_t cos_index = 0;
  int64_t sin_index = 0;
  Real angle_error = -1;  // the most that is allowed, or negative if the angle comes from tables
};

std::vector<Rotation> rotations_of(const Problem& problem) {
  const Shape& shape = problem.inputs[kX].shape;
  const int64_t half = problem.integer("width", shape.back()) / 2;
  const bool interleaved = problem.integer("interleaved", 0) != 0;
  Shape pairs = shape;
  pairs.back() = half;
  std::vector<Rotation> rotations(count(pairs));
  for (int64_t n = 0; n < std::ssize(rotations); ++n) {
    rotations[n].a = n / half * shape.back() + (interleaved ? 2 : 1) * (n % half);
    rotations[n].b = rotations[n].a + (interleaved ? 1 : half);
  }
  if (const Array& positions = problem.input(kPositions)) {
    const Indices rows = broadcast_indices(positions.shape, {shape.begin(), shape.end() - 1});
    Reals frequencies;
    for (int64_t i = 0; i < half; ++i)
      frequencies.push_back(std::pow(Real{problem.real("theta", 1e4)}, -Real(i) / half));
    for (int64_t n = 0; n < std::ssize(rotations); ++n) {
      const Real position = positions.values[rows[n / half]];
      const Real angle = position * frequencies[n % half];
      rotations[n].cos = std::cos(angle);
      rotations[n].sin = std::sin(angle);
      rotations[n].angle_error = std::abs(position) * 0x1p-58L;
      if (position != std::floor(position))
        rotations[n].angle_error += ulp(compute_type(problem.inputs[kX].dtype), 1);
    }
    return rotations;
  }
  const Indices cos = broadcast_indices(problem.inputs[kCos].shape, pairs);
  const Indices sin = broadcast_indices(problem.inputs[kSin].shape, pairs);
  for (size_t n = 0; n < rotations.size(); ++n) {
    rotations[n] = {rotations[n].a,
                    rotations[n].b,
                    problem.inputs[kCos].values[cos[n]],
                    problem.inputs[kSin].values[sin[n]],
                    cos[n],
                    sin[n]};
  }
  return rotations;
}

// `direction` is 1, or -1 for the inverse rotation, which is also the adjoint.
Exact rotated(tops_dtype type, const Array& x, const std::vector<Rotation>& rotations, Real direction) {
  Exact out{type, x.shape, x.values, Reals(x.values.size())};
  for (const Rotation& rotation : rotations) {
    const Real a = x.values[rotation.a];
    const Real b = x.values[rotation.b];
    out.values[rotation.a] = a * rotation.cos - direction * b * rotation.sin;
    out.values[rotation.b] = b * rotation.cos + direction * a * rotation.sin;
    out.scales[rotation.a] = std::abs(a * rotation.cos) + std::abs(b * rotation.sin);
    out.scales[rotation.b] = std::abs(b * rotation.cos) + std::abs(a * rotation.sin);
    if (rotation.angle_error < 0) continue;
    // An error in the angle moves either result by up to that much of the pair's length.
    const Real ulps_of_angle = rotation.angle_error / ulp(compute_type(type), 1);
    out.scales[rotation.a] = out.scales[rotation.b] = (std::abs(a) + std::abs(b)) * (1 + ulps_of_angle / 2);
  }
  return out;
}

struct RopeShapes {
  Shape x;
  Shape rows;          // of the positions or the tables
  int64_t width = -1;  // or the whole axis
};

class Rope final : public Reference {
 public:
  Rope() : Reference("rope") {}

  void add_problems(Plan& plan) const override {
    const std::vector<RopeShapes> small = {
        {{2}, {}},          {{0, 4}, {0}},   {{3, 0}, {3}},        {{37, 2}, {37}},
        {{19, 6}, {}},      {{5, 134}, {5}}, {{2, 3, 5, 32}, {5}}, {{2, 5, 3, 20}, {2, 5, 1}},
        {{7, 41}, {7}, 18}, {{3, 4}, {3}, 0}};
    for (const bool tables : {false, true}) {
      for (const bool interleaved : {false, true}) {
        const auto maker = [&](tops_dtype type, const RopeShapes& shapes) {
          return [&, type](Random& random) { return make(type, shapes, tables, interleaved, random); };
        };
        for (const tops_dtype type : kFloatTypes) {
          for (const RopeShapes& shapes : small) plan.add(maker(type, shapes));
        }
        plan.always([&](Random& random) {
          Problem problem = make(TOPS_FLOAT32, {{5, 8}, {5}}, false, interleaved, random);
          problem.inputs[kPositions] =
              from_values(TOPS_FLOAT32, {5}, {0.5, -2.25, 70000.75, 3, random.pick(std::array{kInf, kNan})});
          return problem;
        });
        plan.add(maker(TOPS_INT32, {{3, 4}, {3}}));
        plan.add_big(maker(interleaved ? TOPS_BFLOAT16 : TOPS_FLOAT32, {{8, 201, 128}, {201}}));
        plan.always([&](Random& random) {
          Problem problem = make(TOPS_FLOAT64, {{2, 3, 7}, {3}, 4}, tables, interleaved, random);
          if (!tables) problem.inputs[kPositions] = random.between(TOPS_FLOAT64, {3}, -50, 50);
          for (Array& input : problem.inputs) {
            if (is_float(input.dtype)) input = from_values(TOPS_FLOAT64, input.shape, input.values);
          }
          problem.gradients = Gradients::Differences;
          return problem;
        });
      }
    }
  }

  Exacts forward(const Problem& problem) const override {
    const Array& x = problem.inputs[kX];
    if (!is_float(x.dtype)) throw Refusal{"x is no float"};
    return {rotated(x.dtype, x, rotations_of(problem), 1)};
  }

  Exacts backward(const Problem& problem, const Arrays& /*outputs*/, const Arrays& grads) const override {
    const std::vector<Rotation> rotations = rotations_of(problem);
    Exacts gradients(problem.inputs.size());
    gradients[kX] = rotated(problem.inputs[kX].dtype, grads[0], rotations, -1);
    if (problem.input(kPositions)) return gradients;

    const Reals& x = problem.inputs[kX].values;
    const Reals& grad = grads[0].values;
    std::vector<Sum> cos(problem.inputs[kCos].values.size());
    std::vector<Sum> sin(problem.inputs[kSin].values.size());
    for (const Rotation& rotation : rotations) {
      cos[rotation.cos_index].add(grad[rotation.a] * x[rotation.a]);
      cos[rotation.cos_index].add(grad[rotation.b] * x[rotation.b]);
      sin[rotation.sin_index].add(-grad[rotation.a] * x[rotation.b]);
      sin[rotation.sin_index].add(grad[rotation.b] * x[rotation.a]);
    }
    for (const RopeSlot slot : {kCos, kSin}) {
      gradients[slot] =
          totals(problem.inputs[slot].dtype, problem.inputs[slot].shape, slot == kCos ? cos : sin);
      gradients[slot].summed = gradients[slot].values.size() < rotations.size();
    }
    return gradients;
  }

 private:
  // Up to a context of a million.
  static Array positions(const Shape& shape, Random& random) {
    const tops_dtype type = random.pick(
        std::array{TOPS_INT64, TOPS_INT32, TOPS_UINT16, TOPS_INT8, TOPS_FLOAT32, TOPS_FLOAT64, TOPS_FLOAT16});
    Reals values(count(shape));
    for (Real& value : values) value = random.below(random.pick(std::array{8, 4096, 1 << 20})) - 2;
    for (Real& value : values) value += is_float(type) ? random.symmetric() : 0;
    return from_values(type, shape, values);
  }

  static Problem make(tops_dtype type, const RopeShapes& shapes, bool tables, bool interleaved,
                      Random& random) {
    Problem problem{.inputs = {random.array(type, shapes.x, Values::Ordinary), {}},
                    .all_layouts = count(shapes.x) < 10000};
    if (interleaved) problem.attrs.push_back(bool_attr("interleaved", true));
    if (shapes.width >= 0) problem.attrs.push_back(int_attr("width", shapes.width));
    if (tables) {
      Shape shape = shapes.rows;
      shape.push_back(problem.integer("width", shapes.x.back()) / 2);
      const tops_dtype table_type = random.below(2) == 0 && is_float(type) ? type : random.pick(kFloatTypes);
      problem.inputs.push_back(random.array(table_type, shape, Values::Ordinary));
      problem.inputs.push_back(random.array(table_type, shape, Values::Ordinary));
    } else {
      problem.inputs[kPositions] = positions(shapes.rows, random);
      if (random.below(2) == 0) problem.attrs.push_back(float_attr("theta", 500000));
    }
    if (shapes.x.size() == 2 && shapes.rows.size() == 1) problem.batches = {{tables ? 0b1101U : 0b11U}};
    return problem;
  }
};

}  // namespace

void add_rotary(References& references) {
  references.push_back(std::make_unique<RotateHalf>());
  references.push_back(std::make_unique<Rope>());
}

}  // namespace tops::conformance
