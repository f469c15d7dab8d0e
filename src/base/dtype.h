// Facts about element types.
#pragma once

#include <tensorops/tensorops.h>

#include <array>
#include <bit>
#include <cstdint>

// Bit d is set if the type with code d is compiled in. CMake derives it from TENSOROPS_DTYPES.
#ifndef TOPS_DTYPE_MASK
#define TOPS_DTYPE_MASK 0xfffe
#endif

namespace tops {

enum class Category { None, Bool, Signed, Unsigned, Float, Storage };

struct DtypeFacts {
  const char* name;
  Category category;
  int size;
  int digits;          // bits of magnitude that the type holds exactly
  double largest = 0;  // of a float
};

inline constexpr int kDtypeCount = TOPS_FLOAT8_E5M2 + 1;  // one more than the highest code

inline constexpr std::array<DtypeFacts, kDtypeCount> kDtypes = {{
    {nullptr, Category::None, 0, 0},
    {"bool", Category::Bool, 1, 1},
    {"int8", Category::Signed, 1, 7},
    {"int16", Category::Signed, 2, 15},
    {"int32", Category::Signed, 4, 31},
    {"int64", Category::Signed, 8, 63},
    {"uint8", Category::Unsigned, 1, 8},
    {"uint16", Category::Unsigned, 2, 16},
    {"uint32", Category::Unsigned, 4, 32},
    {"uint64", Category::Unsigned, 8, 64},
    {"float16", Category::Float, 2, 11, 65504},
    {"bfloat16", Category::Float, 2, 8, 0x1.fep127},
    {"float32", Category::Float, 4, 24, 0x1.fffffep127},
    {"float64", Category::Float, 8, 53, 0x1.fffffffffffffp1023},
    {"float8_e4m3fn", Category::Storage, 1, 4},
    {"float8_e5m2", Category::Storage, 1, 3},
}};

constexpr bool is_dtype(int64_t code) { return code > TOPS_DTYPE_NONE && code < kDtypeCount; }
constexpr const DtypeFacts& facts(tops_dtype dtype) { return kDtypes[is_dtype(dtype) ? dtype : 0]; }
constexpr const char* dtype_name(tops_dtype dtype) { return facts(dtype).name; }
constexpr int dtype_size(tops_dtype dtype) { return facts(dtype).size; }
constexpr bool is_float(tops_dtype dtype) { return facts(dtype).category == Category::Float; }
constexpr bool is_storage(tops_dtype dtype) { return facts(dtype).category == Category::Storage; }
constexpr bool is_signed(tops_dtype dtype) { return facts(dtype).category == Category::Signed; }
constexpr bool is_unsigned(tops_dtype dtype) { return facts(dtype).category == Category::Unsigned; }
constexpr bool is_integer(tops_dtype dtype) { return is_signed(dtype) || is_unsigned(dtype); }
constexpr bool is_enabled(tops_dtype dtype) {
  return is_dtype(dtype) && ((TOPS_DTYPE_MASK >> dtype) & 1) != 0;
}

constexpr tops_dtype unsigned_of_size(int size) {
  return TOPS_UINT8 + std::countr_zero(static_cast<unsigned>(size));
}

// Backends compute in these and take scalars in them, so they have loops for them in every build.
constexpr bool is_compiled(tops_dtype dtype) {
  const bool unsigned_twin = is_unsigned(dtype) && is_enabled(dtype - TOPS_UINT8 + TOPS_INT8);
  return is_enabled(dtype) || unsigned_twin || dtype == TOPS_BOOL || dtype == TOPS_UINT8 ||
         dtype_size(dtype) >= 4;
}

// No tensor has this type. It is the one that backends compare in when no other holds both operands: see
// formula/exact.h.
inline constexpr tops_dtype kExactType = kDtypeCount;

// Bytes in an element of a tensor's type, or of kExactType.
constexpr int element_size(tops_dtype dtype) { return dtype == kExactType ? 16 : dtype_size(dtype); }

// The float type in which arithmetic on `dtype` is done: 16-bit floats compute in float32.
constexpr tops_dtype compute_float(tops_dtype dtype) {
  return dtype == TOPS_FLOAT64 ? TOPS_FLOAT64 : TOPS_FLOAT32;
}

// float32 if it holds every value of both types, else float64.
constexpr tops_dtype holding_float(tops_dtype a, tops_dtype b) {
  const int digits = facts(TOPS_FLOAT32).digits;
  return facts(a).digits > digits || facts(b).digits > digits ? TOPS_FLOAT64 : TOPS_FLOAT32;
}

// The type of arithmetic between two tensors, or TOPS_DTYPE_NONE for uint64 with a signed type.
tops_dtype promote(tops_dtype a, tops_dtype b);

// The narrowest type that holds every value of both, or TOPS_DTYPE_NONE if there is none.
tops_dtype exact_common(tops_dtype a, tops_dtype b);

}  // namespace tops
