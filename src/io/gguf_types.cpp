#include "io/gguf_types.h"

#include <algorithm>
#include <array>

#include "base/checked.h"
#include "base/dtype.h"

namespace tops::io {
namespace {

constexpr GgmlType plain(uint32_t code, tops_dtype dtype) {
  return {code, nullptr, 1, dtype_size(dtype), dtype};
}

// The codes that are missing were withdrawn.
constexpr auto kTypes = std::to_array<GgmlType>({
    plain(0, TOPS_FLOAT32),   plain(1, TOPS_FLOAT16),   {2, "q4_0", 32, 18},
    {3, "q4_1", 32, 20},      {6, "q5_0", 32, 22},      {7, "q5_1", 32, 24},
    {8, "q8_0", 32, 34},      {9, "q8_1", 32, 36},      {10, "q2_k", 256, 84},
    {11, "q3_k", 256, 110},   {12, "q4_k", 256, 144},   {13, "q5_k", 256, 176},
    {14, "q6_k", 256, 210},   {15, "q8_k", 256, 292},   {16, "iq2_xxs", 256, 66},
    {17, "iq2_xs", 256, 74},  {18, "iq3_xxs", 256, 98}, {19, "iq1_s", 256, 50},
    {20, "iq4_nl", 32, 18},   {21, "iq3_s", 256, 110},  {22, "iq2_s", 256, 82},
    {23, "iq4_xs", 256, 136}, plain(24, TOPS_INT8),     plain(25, TOPS_INT16),
    plain(26, TOPS_INT32),    plain(27, TOPS_INT64),    plain(28, TOPS_FLOAT64),
    {29, "iq1_m", 256, 56},   plain(30, TOPS_BFLOAT16), {34, "tq1_0", 256, 54},
    {35, "tq2_0", 256, 66},   {39, "mxfp4", 32, 17},    {40, "nvfp4", 64, 36},
    {41, "q1_0", 128, 18},    {42, "q2_0", 64, 18},     plain(43, TOPS_FLOAT8_E4M3FN),
});

template <class Predicate> const GgmlType* type_where(Predicate matches) {
  const auto found = std::ranges::find_if(kTypes, matches);
  return found == kTypes.end() ? nullptr : &*found;
}

// A block is `from` of the row's `units`, and becomes `to`.
Dims with_row_scaled(const GgmlType& type, Dims shape, int64_t from, int64_t to, const char* units) {
  if (type.format == nullptr) return shape;
  if (shape.rank() == 0) fail(TOPS_ERROR_SHAPE, "it has no axes, so it cannot be blocks of ", type.format);
  if (shape.back() % from != 0) {
    fail(TOPS_ERROR_SHAPE, "its rows have ", shape.back(), " ", units, ", which is not a multiple of the ",
         from, " in a block of ", type.format);
  }
  shape.back() = checked_mul(shape.back() / from, to, "the size of a row");
  return shape;
}

}  // namespace

const GgmlType* ggml_type_with_code(uint32_t code) {
  return type_where([&](const GgmlType& type) { return type.code == code; });
}

const GgmlType* ggml_block_format(std::string_view format) {
  return type_where([&](const GgmlType& type) { return type.format != nullptr && type.format == format; });
}

const GgmlType* ggml_plain_type(tops_dtype dtype) {
  return type_where([&](const GgmlType& type) { return type.format == nullptr && type.dtype == dtype; });
}

Dims stored_shape(const GgmlType& type, Dims weights) {
  return with_row_scaled(type, weights, type.block_elements, type.block_bytes, "weights");
}

Dims weights_shape(const GgmlType& type, Dims stored) {
  return with_row_scaled(type, stored, type.block_bytes, type.block_elements, "bytes");
}

}  // namespace tops::io
