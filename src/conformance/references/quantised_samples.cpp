#include "conformance/references/quantised_samples.h"

namespace tops::conformance {
namespace {

using enum QuantisedProduct::Slot;

// A float type that the build has, so that a problem is not skipped for the sake of a minor operand.
tops_dtype any_float(Random& random) {
  const tops_dtype type = random.pick(kFloatTypes);
  return tops_dtype_enabled(type) != 0 && type != TOPS_FLOAT64 ? type : TOPS_FLOAT32;
}

// Starts a problem about weights of this shape. A plain format gets scales and zero points of any form.
Problem with_factors(const BlockFormat& format, const Shape& shape, size_t scales_slot, Random& random) {
  Problem problem{.attrs = {string_attr("format", format.name)},
                  .inputs = Arrays(scales_slot + 2),
                  .all_layouts = count(shape) < 2000};
  if (!format.is_plain()) return problem;
  const int64_t size = random.pick(std::array<int64_t, 7>{1, 7, 16, 32, 32, 64, 128});
  const int64_t groups = ceil_quotient(shape.back(), size);
  const Shape grouped = with_last(shape, groups);
  const std::array shapes = {Shape(), Shape(shape.begin(), shape.end() - 1), grouped, grouped};
  if (groups == 0 || size != ceil_quotient(shape.back(), groups) || random.below(2) == 0)
    problem.attrs.push_back(int_attr("group_size", size));
  problem.inputs[scales_slot] = random.below(8) == 0
                                    ? scalar(TOPS_FLOAT64, 0.1)
                                    : random.array(any_float(random), random.pick(shapes), Values::Ordinary);
  const Real low = format.lowest_code();
  const Real high = low + std::ldexp(1.0L, format.code_bits) - 1;
  const std::array zero_points = {
      Array(), scalar(TOPS_INT64, 3),
      random.between(low < 0 ? TOPS_INT32 : TOPS_UINT8, random.pick(shapes), low, high),
      random.between(any_float(random), random.pick(shapes), low, high)};
  problem.inputs[scales_slot + 1] = random.pick(zero_points);
  return problem;
}

// Random bytes. If they are to be `tame`, their scales are neither huge nor tiny.
Array random_blocks(const BlockFormat& format, const Shape& weights, bool tame, Random& random) {
  const Shape shape = with_last(weights, weights.back() / format.elements * format.bytes);
  std::vector<Bits> bytes(count(shape));
  for (Bits& byte : bytes) byte = random.below(256);
  for (size_t first = 0; tame && first < bytes.size(); first += format.bytes) {
    for (const int64_t at : format.float16s)
      put_float16(std::span(bytes).subspan(first), at, random.symmetric() / 64);
    if (format.is("mxfp4")) bytes[first] = 120 + random.below(8);
  }
  const bool is_signed = format.is("int8") && tops_dtype_enabled(TOPS_INT8) != 0 && random.below(2) == 0;
  return from_bits(is_signed ? TOPS_INT8 : TOPS_UINT8, shape, bytes);
}

// Each run of 32 gets a size of its own, down to 2^-octaves, and some are all zeros.
Array uneven(tops_dtype type, const Shape& shape, int64_t octaves, Random& random) {
  Reals values = random.between(type, shape, -4, 4).values;
  Real size = 0;
  for (int64_t i = 0; i < count(shape); ++i) {
    if (i % shape.back() % 32 == 0)
      size = random.below(8) == 0 ? 0 : std::exp2(static_cast<Real>(-random.below(octaves)));
    values[i] *= size;
  }
  return from_values(type, shape, values);
}

// The first is the one that always runs.
std::vector<Shape> weight_shapes(const BlockFormat& format) {
  const int64_t block = format.is_plain() ? 22 + format.elements : format.elements;
  return {{5, 3 * block},           {block}, {0, block}, {3, 0}, {2, 3, 2 * block}, {19, block},
          {2, 9000 / block * block}};
}

// Poses make(format, shape, type, random) for every format.
template <class Make> void add_for_each_format(Plan& plan, Make make) {
  for (const BlockFormat& format : block_formats()) {
    const std::vector<Shape> shapes = weight_shapes(format);
    plan.always([&](Random& random) { return make(format, shapes[0], TOPS_FLOAT32, random); });
    for (const Shape& shape : shapes) {
      for (const tops_dtype type : kFloatTypes)
        plan.add([&](Random& random) { return make(format, shape, type, random); },
                 type == TOPS_FLOAT32 ? 1 : 3);
    }
    plan.add_big([&](Random& random) { return make(format, {131, 768}, TOPS_FLOAT32, random); }, 3);
  }
}

// Problems that must be refused. The inputs are three rows of five blocks of q4_0.
void add_refusals(Plan& plan, const Arrays& inputs) {
  const Array one = from_values(TOPS_FLOAT32, {}, {1});
  const auto add = [&](const char* format, const Arrays& factors, const Attrs& attrs = {}) {
    Problem problem{.attrs = attrs, .inputs = inputs};
    problem.attrs.push_back(string_attr("format", format));
    problem.inputs.insert(problem.inputs.end(), factors.begin(), factors.end());
    plan.always([&](Random& /*random*/) { return problem; });
  };
  add("q4_k", {});
  add("q4_0", {one});
  add("q4_0", {}, {int_attr("group_size", 32)});
  add("uint4", {});
  add("uint4", {one}, {int_attr("group_size", 0)});
  add("uint4", {tiled(one, {4})});
  add("uint4", {tiled(one, {3, 2})}, {int_attr("group_size", 32)});
}

Array zeros(tops_dtype type, const Shape& shape) { return from_values(type, shape, Reals(count(shape))); }

}  // namespace

void add_dequantize_problems(Plan& plan) {
  add_for_each_format(plan,
                      [](const BlockFormat& format, const Shape& shape, tops_dtype type, Random& random) {
                        Problem problem = with_factors(format, shape, 1, random);
                        problem.inputs[0] = random_blocks(format, shape, false, random);
                        if (type != TOPS_FLOAT32) problem.attrs.push_back(dtype_attr("dtype", type));
                        return problem;
                      });
  add_refusals(plan, {zeros(TOPS_UINT8, {3, 90})});
}

void add_quantize_problems(Plan& plan) {
  for (const bool is_special : {false, true}) {
    add_for_each_format(
        plan, [=](const BlockFormat& format, const Shape& shape, tops_dtype type, Random& random) {
          Problem problem = with_factors(format, shape, 1, random);
          const std::array kinds = {Values::Grid, Values::Special, Values::RareNan};
          problem.inputs[0] = is_special ? random.array(type, shape, random.pick(kinds))
                                         : uneven(type, shape, random.pick(std::array{1, 4, 30}), random);
          return problem;
        });
  }
  add_refusals(plan, {zeros(TOPS_FLOAT32, {3, 160})});
}

Problem quantised_product_problem(const BlockFormat& format, const Shape& weights, Shape batch,
                                  tops_dtype type, Random& random) {
  Problem problem = with_factors(format, weights, kScales, random);
  batch.push_back(weights[1]);
  problem.inputs[kX] = uneven(type, batch, 6, random);
  problem.inputs[kBlocks] = random_blocks(format, weights, true, random);
  if (random.below(2) == 0)
    problem.inputs[kBias] = random.array(any_float(random), {weights[0]}, Values::Ordinary);
  if (batch.size() > 1) problem.batches = {{bit(kX), 0, 0}};
  return problem;
}

void add_quantised_product_problems(Plan& plan) {
  const std::vector<Shape> batches = {{}, {0}, {1}, {2}, {5}, {2, 3}, {19}};
  add_for_each_format(
      plan, [&](const BlockFormat& format, const Shape& shape, tops_dtype type, Random& random) {
        const Shape weights = {shape.size() == 2 ? shape[0] : 1 + random.below(70), shape.back()};
        Problem problem = quantised_product_problem(format, weights, random.pick(batches), type, random);
        if (random.below(4) == 0) problem.attrs.push_back(bool_attr("exact", true));
        if (count(problem.inputs[kX].shape) > 0 && random.below(6) == 0)
          problem.inputs[kX] = with_few_not_finite(problem.inputs[kX], random);
        return problem;
      });
  for (const BlockFormat& format : block_formats()) {
    const int64_t width = format.elements == 256 ? 512 : 96;
    plan.always([&](Random& random) {
      return quantised_product_problem(format, {35, width}, {9}, TOPS_FLOAT32, random);
    });
  }
  // The decomposition takes these in several pieces.
  for (const char* name : {"q4_k", "uint4"}) {
    plan.add_big([&](Random& random) {
      Problem problem =
          quantised_product_problem(block_format(name), {530, 2048}, {3}, any_float(random), random);
      problem.attrs.push_back(bool_attr("exact", true));
      return problem;
    });
  }
  add_refusals(plan, {zeros(TOPS_FLOAT32, {160}), zeros(TOPS_UINT8, {3, 90}), Array()});
}

}  // namespace tops::conformance
