// quantize, dequantize and quantized_matmul.
#include <algorithm>

#include "conformance/references/block_formats.h"
#include "conformance/references/families.h"
#include "conformance/references/quantised_samples.h"

namespace tops::conformance {
namespace {

using enum QuantisedProduct::Slot;

Real single(Real value) { return round_to(TOPS_FLOAT32, value); }
const BlockFormat& format_of(const Problem& problem) { return block_format(problem.string("format", "")); }

int64_t blocks_in_row(const Array& rows, int64_t block) {
  if (rows.shape.empty() || rows.shape.back() % block != 0) throw Refusal{"a row is not whole blocks"};
  return rows.shape.back() / block;
}

// The scale and the zero point of each weight of a plain format, and nothing for another.
std::array<Reals, 2> factors_of(const Problem& problem, size_t scales_slot, const Shape& shape) {
  std::array given = {problem.input(scales_slot), problem.input(scales_slot + 1)};
  if (!format_of(problem).is_plain()) {
    if (given[0] || given[1] || problem.attr("group_size") != nullptr)
      throw Refusal{"the format has its own scales"};
    return {};
  }
  if (!given[0] || (!is_float(given[0].dtype) && !given[0].is_scalar))
    throw Refusal{"there are no float scales"};
  if (given[1].dtype == TOPS_BOOL) throw Refusal{"the zero points are bools"};
  if (!given[1]) given[1] = scalar(TOPS_INT64, 0);
  for (Array& factors : given) {
    if (factors.shape.size() < shape.size()) factors.shape.push_back(1);
  }
  const int64_t width = shape.back();
  const int64_t groups = std::max<int64_t>({given[0].shape.back(), given[1].shape.back(), 1});
  const int64_t size = problem.integer("group_size", std::max<int64_t>(ceil_quotient(width, groups), 1));
  if (size < 1) throw Refusal{"a group has no weights"};
  const Shape grouped = with_last(shape, ceil_quotient(width, size));
  std::array<Reals, 2> each;
  for (size_t n = 0; n < given.size(); ++n) {
    if (!broadcasts_to(given[n].shape, grouped)) throw Refusal{"the scales do not fit the groups"};
    const Indices from = broadcast_indices(given[n].shape, grouped);
    for (int64_t i = 0; i < count(shape); ++i)
      each[n].push_back(single(given[n].values[from[i / width * grouped.back() + i % width / size]]));
  }
  return each;
}

struct Weights {
  Shape shape;
  std::vector<Weight> all{};
};

Weights weights_of(const Problem& problem, size_t blocks_slot, size_t scales_slot) {
  const BlockFormat& format = format_of(problem);
  const Array& blocks = problem.inputs[blocks_slot];
  if (blocks.dtype != TOPS_UINT8 && (blocks.dtype != TOPS_INT8 || !format.is("int8")))
    throw Refusal{"the blocks are not bytes"};
  const int64_t width = blocks_in_row(blocks, format.bytes) * format.elements;
  Weights weights{with_last(blocks.shape, width)};
  const auto [scales, zero_points] = factors_of(problem, scales_slot, weights.shape);
  for (int64_t i = 0; i < count(weights.shape); ++i) {
    const auto block = std::span(blocks.bits).subspan(i / format.elements * format.bytes);
    const Weight weight = weight_in(format, block, i % format.elements);
    weights.all.push_back(format.is_plain() ? Weight{scales[i], single(weight.level - zero_points[i])}
                                            : weight);
  }
  return weights;
}

Exacts dequantize(const Problem& problem) {
  const Weights weights = weights_of(problem, 0, 1);
  Exact out{.dtype = problem.dtype(TOPS_FLOAT32), .shape = weights.shape, .signed_zeros = !problem.flushes};
  if (!is_float(out.dtype)) throw Refusal{"dtype is no float"};
  for (const Weight& weight : weights.all) {
    out.values.push_back(weight.value());
    const bool is_subnormal = weight.scale != 0 && std::abs(weight.scale) < std::numeric_limits<float>::min();
    out.scales.push_back(problem.flushes && is_subnormal ? kInf : 0);
  }
  return {out};
}

Real largest_magnitude(std::span<const Real> values) {
  Real largest = 0;
  for (const Real value : values) largest = std::max(largest, std::isnan(value) ? kInf : std::abs(value));
  return largest;
}

void encode_mxfp4(const BlockFormat& format, std::span<const Real> x, std::span<Bits> block) {
  const Real power = std::clamp<Real>(std::floor(single(std::log2(largest_magnitude(x)))) - 2, -127, 125);
  block[0] = static_cast<Bits>(power + 127);
  for (int64_t i = 0; i < format.elements; ++i) {
    const auto miss = [&](int64_t code) { return std::abs(std::exp2(power) * four_bit_float(code) - x[i]); };
    int64_t best = 0;
    for (int64_t code = 1; code < 16; ++code) best = miss(code) < miss(best) ? code : best;
    put_code(format, block, i, best);
  }
}

// GGUF's package fixes these bytes, with every step rounded to float32.
void encode_directly(const BlockFormat& format, std::span<const Real> x, std::span<Bits> block) {
  if (format.is("mxfp4")) return encode_mxfp4(format, x, block);
  const Real codes = std::ldexp(1.0L, format.code_bits);
  const Real low = *std::ranges::min_element(x);
  const Real extreme = *std::ranges::max_element(x, {}, [](Real value) { return std::abs(value); });
  const Real scale = single(format.is("q8_0")      ? std::abs(extreme) / 127
                            : format.has_minimum() ? single(*std::ranges::max_element(x) - low) / (codes - 1)
                                                   : extreme / (-codes / 2));
  const Real inverse = std::abs(scale) < std::numeric_limits<float>::min() ? 0 : single(1 / scale);
  put_float16(block, 0, scale);
  if (format.has_minimum()) put_float16(block, 2, low);
  for (int64_t i = 0; i < format.elements; ++i) {
    const Real steps = single((format.has_minimum() ? single(x[i] - low) : x[i]) * inverse);
    const Real code =
        format.is("q8_0")
            ? std::round(steps)
            : std::min(single(steps + (format.has_minimum() ? 0.5L : (codes + 1) / 2)), codes - 1);
    put_code(format, block, i, static_cast<int64_t>(code));
  }
}

// Rounding to an even grid over a block's range has a root-mean-square error of 0.29 steps. A search must not
// do much worse in any block.
std::string fault_of_searched(const BlockFormat& format, std::span<const Real> x,
                              std::span<const Bits> block) {
  const auto [low, high] = std::ranges::minmax(x);
  const Real range = format.has_minimum() ? high - std::min<Real>(low, 0) : 2 * largest_magnitude(x);
  const Real step = range / (std::ldexp(1.0L, format.code_bits) - 1);
  // No scale is finer than the least float16, and iq4_nl's levels are 16 apart on average.
  const Real finest = ulp(TOPS_FLOAT16, 0) * (format.is("iq4_nl") ? 16 : 1);
  const Real bound = 0.4L * step + finest / 2 + largest_magnitude(x) / 2048;
  Real squares = 0;
  for (int64_t i = 0; i < format.elements; ++i)
    squares += std::pow(weight_in(format, block, i).value() - x[i], 2);
  const Real error = std::sqrt(squares / static_cast<Real>(format.elements));
  return error <= bound ? "" : "has an error of " + to_text(error) + ", which is over " + to_text(bound);
}

// The largest magnitude that a searched format takes.
Real limit_of(const BlockFormat& format) {
  const Real units = format.is("q2_k")     ? 15
                     : format.is("q3_k")   ? 128
                     : format.is("q6_k")   ? 4096
                     : format.is("iq4_nl") ? 127
                                           : 63;
  return highest(TOPS_FLOAT16) * units;
}

std::string fault_of_block(const BlockFormat& format, std::span<const Real> x, std::span<const Bits> block) {
  const Real limit = format.is_searched() ? limit_of(format)
                     : format.is("mxfp4") ? highest(TOPS_FLOAT32)
                                          : 1e38F;
  if (largest_magnitude(x) > limit) {
    for (int64_t i = 0; i < format.elements; ++i) {
      if (std::isfinite(weight_in(format, block, i).value()))
        return "is out of range, but has a finite weight";
    }
    return "";
  }
  if (format.is_searched()) return fault_of_searched(format, x, block);
  std::vector<Bits> expected(format.bytes);
  encode_directly(format, x, expected);
  const auto wrong = std::ranges::mismatch(expected, block).in1;
  return wrong == expected.end() ? "" : "has a wrong byte at " + std::to_string(wrong - expected.begin());
}

Exacts quantize(const Problem& problem) {
  const BlockFormat& format = format_of(problem);
  const Array& given = problem.inputs[0];
  if (!is_float(given.dtype)) throw Refusal{"x is no float"};
  const int64_t row_bytes = blocks_in_row(given, format.elements) * format.bytes;
  const Shape shape = with_last(given.shape, row_bytes);
  const auto [scales, zero_points] = factors_of(problem, 1, given.shape);
  const Reals x = from_values(TOPS_FLOAT32, given.shape, given.values).values;
  std::vector<Bits> bytes(count(shape));
  for (int64_t i = 0; i < std::ssize(scales); ++i) {
    const Real quotient = single(x[i] / scales[i]);
    const Real whole = std::floor(zero_points[i]);
    const Real code =
        std::nearbyint(single((std::isnan(quotient) ? 0 : quotient) + single(zero_points[i] - whole))) +
        whole;
    const Real low = format.lowest_code();
    put_code(format, std::span(bytes).subspan(i / format.elements), i % format.elements,
             std::isnan(code)
                 ? 0
                 : static_cast<int64_t>(std::clamp(code, low, low + std::ldexp(1.0L, format.code_bits) - 1)));
  }
  Exact out{TOPS_UINT8, shape, from_bits(TOPS_UINT8, shape, bytes).values};
  if (format.is_plain()) return {out};
  out.find_fault = [&format, x](const Array& blocks) -> std::string {
    for (int64_t n = 0; n < std::ssize(x) / format.elements; ++n) {
      const std::string fault =
          fault_of_block(format, std::span(x).subspan(n * format.elements, format.elements),
                         std::span(blocks.bits).subspan(n * format.bytes, format.bytes));
      if (!fault.empty()) return "has a block, number " + std::to_string(n) + ", that " + fault;
    }
    return "";
  };
  return {out};
}

// What rounding a row of x to 8 bits may add to the error of one result.
Real rounding_margin(std::span<const Real> x, std::span<const Weight> weights, Real magnitude) {
  constexpr int64_t kRun = 32;
  Real margin = 0;
  for (int64_t first = 0; first < std::ssize(x); first += kRun) {
    const int64_t length = std::min<int64_t>(kRun, std::ssize(x) - first);
    const Real half_step = largest_magnitude(x.subspan(first, length)) / 254;
    if (std::isinf(half_step)) return kInf;
    for (const Weight& weight : weights.subspan(first, length))
      margin += half_step * std::abs(weight.value());
    margin += ulp(TOPS_FLOAT32, magnitude);
  }
  return margin;
}

Exacts product(const Problem& problem) {
  const Array& x = problem.inputs[kX];
  const Array& bias = problem.input(kBias);
  if (!is_float(x.dtype) || (bias && !is_float(bias.dtype))) throw Refusal{"x or the bias is no float"};
  const Weights weights = weights_of(problem, kBlocks, kScales);
  if (weights.shape.size() != 2 || x.shape.empty() || x.shape.back() != weights.shape[1] ||
      (bias && bias.shape != Shape{weights.shape[0]}))
    throw Refusal{"the shapes do not fit"};
  const int64_t rows = weights.shape[0];
  const int64_t width = weights.shape[1];
  const bool may_round = problem.integer("exact", 0) == 0 && x.dtype != TOPS_FLOAT64;
  Reals values;
  for (const Weight& weight : weights.all) values.push_back(weight.value());
  Exact out{x.dtype, with_last(x.shape, rows)};
  for (int64_t n = 0; n < count(out.shape); ++n) {
    const auto row = std::span(x.values).subspan(n / rows * width, width);
    const int64_t first = n % rows * width;
    Sum sum;
    if (bias) sum.add(bias.values[n % rows]);
    for (int64_t i = 0; i < width; ++i)
      sum.add(row[i] * values[first + i], std::abs(row[i]) * weights.all[first + i].magnitude());
    out.values.push_back(sum.value());
    out.scales.push_back(sum.magnitude());
    if (may_round)
      out.margins.push_back(rounding_margin(row, std::span(weights.all).subspan(first), sum.magnitude()));
  }
  return {out};
}

Exacts product_gradients(const Problem& problem, const Array& grad) {
  const Weights weights = weights_of(problem, kBlocks, kScales);
  const int64_t rows = weights.shape[0];
  const int64_t width = weights.shape[1];
  Reals values;
  for (const Weight& weight : weights.all) values.push_back(weight.value());
  GradientSums sums(problem);
  for (int64_t n = 0; n < count(grad.shape); ++n) {
    if (problem.input(kBias)) sums[kBias][n % rows].add(grad.values[n]);
    for (int64_t i = 0; i < width; ++i)
      sums[kX][n / rows * width + i].add(grad.values[n] * values[n % rows * width + i]);
  }
  return sums.totals(bit(kBias));
}

}  // namespace

void add_quantised(References& references) {
  add_reference(references, "quantize", add_quantize_problems, quantize);
  add_reference(references, "dequantize", add_dequantize_problems, dequantize);
  add_reference(references, "quantized_matmul", add_quantised_product_problems, product, product_gradients);
}

}  // namespace tops::conformance
