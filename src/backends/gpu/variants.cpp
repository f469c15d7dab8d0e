#include "backends/gpu/variants.h"

#include <bit>
#include <cstdlib>
#include <limits>

#include "backends/common/formulas.h"

namespace tops::gpu {
namespace {

// The kernels have no header with the codes, and number the types by their positions in this list.
#define TOPS_CODE(code, T) code,
constexpr std::array kCodes = {TOPS_ELEMENT_TYPES(TOPS_CODE)};
#undef TOPS_CODE
static_assert(std::ranges::is_sorted(kCodes) && kCodes.front() == 1 && kCodes.back() == kCodes.size());
static_assert(kMaxAxes == kMaxRank && kMaxBuffers == LoopNest::kMaxOperands);

}  // namespace

const char* type_name(tops_dtype dtype) {
#define TOPS_NAME(code, T) #T,
  static constexpr std::array kNames = {"",
                                        TOPS_ELEMENT_TYPES(TOPS_NAME) TOPS_STORAGE_TYPES(TOPS_NAME) "",
                                        "",
                                        "ExactNumber",
                                        "Ordered<false>",
                                        "Ordered<true>"};
#undef TOPS_NAME
  static_assert(kNames.size() ==
                kKeyTypeForLeast + 1);  // the complex types have no name: kernels see their parts
  return kNames[dtype];
}

View iota_view(const Dims& shape) {
  View positions({sizeof(tops_operand), TOPS_KIND_SHAPE, TOPS_INT64, 0, nullptr, nullptr, nullptr, 0});
  positions.shape = shape;
  positions.strides = row_major_strides(shape);
  return positions;
}

std::string any_port(const tops_operand& x) {
  if (x.kind == TOPS_KIND_SHAPE) return "CountingPort";
  return is_storage(x.dtype) ? port_name(x, 1, false) : kAnyPort;
}

std::string single_port(const tops_operand& x, int64_t count) {
  return count < kMinSpecialised ? any_port(x) : port_name(x, 1, false);
}

std::string port_name(const tops_operand& x, int64_t step, bool is_packed) {
  if (x.kind == TOPS_KIND_SHAPE) return any_port(x);
  const char* access = is_scalar(x) ? "kConstant"
                       : step == 0  ? "kRepeated"
                       : is_packed  ? "kPacked"
                                    : "kStrided";
  return instance("Port", type_name(x.dtype), access);
}

bool starts_pack(const tops_operand& x, int64_t width) {
  const auto alignment = static_cast<uintptr_t>(std::min<int64_t>(width * dtype_size(x.dtype), 16));
  return (reinterpret_cast<uintptr_t>(x.data) + x.byte_offset) % alignment == 0;
}

bool steps_by_packs(const LoopNest& nest, int operand, int axes, int64_t width) {
  for (int axis = 0; axis < axes; ++axis) {
    if (nest.stride(operand, axis) % width != 0) return false;
  }
  return true;
}

bool runs_are_packs(const tops_operand& x, const LoopNest& nest, int operand, int64_t width) {
  const int last = nest.rank() - 1;
  return nest.stride(operand, last) == 1 && starts_pack(x, width) &&
         steps_by_packs(nest, operand, last, width);
}

int64_t reach(const LoopNest& nest, int operand) {
  int64_t total = 0;
  for (int axis = 0; axis < nest.rank(); ++axis) {
    total += std::abs(nest.stride(operand, axis)) * std::max<int64_t>(nest.extent(axis) - 1, 0);
  }
  return total;
}

Format format_of(const tops_operand& x) {
  Format format = {x.dtype, is_scalar(x) ? 1 : 0, 0};
  if (is_scalar(x)) std::memcpy(&format.bits, address_of(x), dtype_size(x.dtype));
  return format;
}

Format parameter_format(double value, tops_dtype working_type) {
  if (working_type != TOPS_FLOAT32) return format_of(scalar_operand(value));
  return {TOPS_FLOAT32, 1, formula::as_bits(static_cast<float>(value))};
}

// Granlund and Montgomery's division by an invariant integer. Only 32-bit kernels read the last two.
Axis axis_of(int64_t extent) {
  if (extent == 0 || extent > int64_t{1} << 31) return {extent, 0, 0};
  const auto divisor = static_cast<uint64_t>(extent);
  const uint64_t power = std::bit_ceil(divisor);
  return {extent, static_cast<uint32_t>(((power - divisor) << 32) / divisor + 1),
          static_cast<uint32_t>(std::countr_zero(power))};
}

}  // namespace tops::gpu
