#include "io/gguf_metadata.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/dtype.h"
#include "base/error.h"

namespace tops::io {
namespace {

constexpr int64_t kDefaultAlignment = 32;
constexpr int64_t kMaxAlignment = int64_t{1} << 24;

bool has_item(const tops_gguf_value& value, int64_t index) {
  return value.items != nullptr && index >= 0 && index < value.count;
}

template <class T> T item(const tops_gguf_value& value, int64_t index) {
  return static_cast<const T*>(value.items)[index];
}

const tops_gguf_value* value_for(std::span<const GgufPair> metadata, std::string_view key) {
  const auto found = std::ranges::find(metadata, key, &GgufPair::name);
  return found == metadata.end() ? nullptr : &found->value;
}

}  // namespace

tops_dtype number_type(tops_gguf_type type) {
  constexpr auto kByCode = std::to_array<tops_dtype>(
      {TOPS_UINT8, TOPS_INT8, TOPS_UINT16, TOPS_INT16, TOPS_UINT32, TOPS_INT32, TOPS_FLOAT32, TOPS_BOOL,
       TOPS_DTYPE_NONE, TOPS_DTYPE_NONE, TOPS_UINT64, TOPS_INT64, TOPS_FLOAT64});
  return type >= 0 && type < std::ssize(kByCode) ? kByCode[type] : tops_dtype{TOPS_DTYPE_NONE};
}

std::optional<int64_t> int_item(const tops_gguf_value& value, int64_t index) {
  const tops_dtype dtype = number_type(value.type);
  if (!has_item(value, index) || !(is_integer(dtype) || dtype == TOPS_BOOL)) return {};
  const int size = dtype_size(dtype);
  int64_t number = 0;
  std::memcpy(&number, static_cast<const char*>(value.items) + index * size, size);
  const int spare_bits = 64 - 8 * size;
  if (is_signed(dtype)) return (number << spare_bits) >> spare_bits;
  if (number < 0) return {};
  return number;
}

std::optional<double> float_item(const tops_gguf_value& value, int64_t index) {
  if (!has_item(value, index) || value.type == TOPS_GGUF_BOOL) return {};
  if (value.type == TOPS_GGUF_FLOAT32) return item<float>(value, index);
  if (value.type == TOPS_GGUF_FLOAT64) return item<double>(value, index);
  if (value.type == TOPS_GGUF_UINT64) return static_cast<double>(item<uint64_t>(value, index));
  return int_item(value, index);
}

std::optional<std::string_view> string_item(const tops_gguf_value& value, int64_t index) {
  if (!has_item(value, index) || value.type != TOPS_GGUF_STRING) return {};
  const char* text = item<const char*>(value, index);
  if (text == nullptr) return {};
  if (value.lengths == nullptr) return text;
  if (value.lengths[index] < 0) return {};
  return std::string_view(text, value.lengths[index]);
}

const tops_gguf_value* array_item(const tops_gguf_value& value, int64_t index) {
  if (!has_item(value, index) || value.type != TOPS_GGUF_ARRAY) return nullptr;
  const int64_t size = static_cast<const tops_gguf_value*>(value.items)->size;
  return reinterpret_cast<const tops_gguf_value*>(static_cast<const char*>(value.items) + index * size);
}

std::optional<int64_t> integer_for(std::span<const GgufPair> metadata, std::string_view key, tops_code code) {
  const tops_gguf_value* value = value_for(metadata, key);
  if (value == nullptr) return {};
  const std::optional<int64_t> number = int_item(*value, 0);
  if (value->is_array || !number) fail(code, key, " must be one integer");
  return number;
}

int64_t alignment_of(std::span<const GgufPair> metadata, tops_code code) {
  const tops_gguf_value* value = value_for(metadata, kAlignmentKey);
  if (value == nullptr) return kDefaultAlignment;
  if (value->is_array || value->type != TOPS_GGUF_UINT32) fail(code, kAlignmentKey, " must be one uint32");
  const auto alignment = item<uint32_t>(*value, 0);
  if (!std::has_single_bit(alignment) || alignment > kMaxAlignment)
    fail(code, kAlignmentKey, " is ", alignment, ", but must be a power of two up to ", kMaxAlignment);
  return alignment;
}

}  // namespace tops::io
