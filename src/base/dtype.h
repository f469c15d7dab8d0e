// The traits of the element types, in one row for each.
//
// A new type needs its code in tensorops.h, a row here, and its C++ type and conversions in src/formula. Two
// users of the C API cannot see this table, and have small ones of their own: the Python package, and the
// conformance references, which must be able to catch a mistake here.
#pragma once

#include <tensorops/tensorops.h>

#include <array>
#include <bit>
#include <cfloat>
#include <cstdint>

// Bit d is set if the type with code d is compiled in. CMake derives it from TENSOROPS_DTYPES.
#ifndef TOPS_DTYPE_MASK
#define TOPS_DTYPE_MASK 0x3fffe
#endif

namespace tops {

enum class Category { None, Bool, Signed, Unsigned, Float, Storage, Complex };

struct DtypeTraits {
  const char* name;
  Category category;
  int size;
  int digits;               // bits of magnitude that the type, or each of its parts, holds exactly
  uint8_t dlpack;           // its DLDataTypeCode
  const char* safetensors;  // its name in a .safetensors header; null if the format lacks the type
  const char* npy;          // its kind and size in a .npy header; null if NumPy lacks the type
  const char* npy_letter;   // which NumPy reads as well
  double largest = 0;       // of a Float
  uint64_t infinity = 0;    // the bits of a Float's positive infinity, which are its exponent's too
};

inline constexpr int kDtypeCount = TOPS_COMPLEX128 + 1;  // one more than the highest code

// clang-format off
inline constexpr std::array<DtypeTraits, kDtypeCount> kDtypes = {{
    {nullptr,         Category::None,     0, 0,  0,  nullptr,   nullptr, nullptr},
    {"bool",          Category::Bool,     1, 1,  6,  "BOOL",    "b1", "?"},
    {"int8",          Category::Signed,   1, 7,  0,  "I8",      "i1", "b"},
    {"int16",         Category::Signed,   2, 15, 0,  "I16",     "i2", "h"},
    {"int32",         Category::Signed,   4, 31, 0,  "I32",     "i4", "i"},
    {"int64",         Category::Signed,   8, 63, 0,  "I64",     "i8", "q"},
    {"uint8",         Category::Unsigned, 1, 8,  1,  "U8",      "u1", "B"},
    {"uint16",        Category::Unsigned, 2, 16, 1,  "U16",     "u2", "H"},
    {"uint32",        Category::Unsigned, 4, 32, 1,  "U32",     "u4", "I"},
    {"uint64",        Category::Unsigned, 8, 64, 1,  "U64",     "u8", "Q"},
    {"float16",       Category::Float,    2, 11, 2,  "F16",     "f2", "e",        65504,   0x7c00},
    {"bfloat16",      Category::Float,    2, 8,  4,  "BF16",    nullptr, nullptr, 0x1.fep127, 0x7f80},
    {"float32",       Category::Float,    4, 24, 2,  "F32",     "f4", "f",        FLT_MAX, 0x7f800000},
    {"float64",       Category::Float,    8, 53, 2,  "F64",     "f8", "d",        DBL_MAX, 0x7ff0000000000000},
    {"float8_e4m3fn", Category::Storage,  1, 4,  10, "F8_E4M3", nullptr, nullptr},
    {"float8_e5m2",   Category::Storage,  1, 3,  12, "F8_E5M2", nullptr, nullptr},
    {"complex64",     Category::Complex,  8, 24, 5,  "C64",     "c8", "F"},
    {"complex128",    Category::Complex, 16, 53, 5,  nullptr,   "c16", "D"},
}};
// clang-format on

constexpr bool is_dtype(int64_t code) { return code > TOPS_DTYPE_NONE && code < kDtypeCount; }
constexpr const DtypeTraits& traits(tops_dtype dtype) { return kDtypes[is_dtype(dtype) ? dtype : 0]; }
constexpr const char* dtype_name(tops_dtype dtype) { return traits(dtype).name; }
constexpr int dtype_size(tops_dtype dtype) { return traits(dtype).size; }
constexpr bool is_float(tops_dtype dtype) { return traits(dtype).category == Category::Float; }
constexpr bool is_half(tops_dtype dtype) { return is_float(dtype) && dtype_size(dtype) == 2; }
constexpr bool is_storage(tops_dtype dtype) { return traits(dtype).category == Category::Storage; }
constexpr bool is_complex(tops_dtype dtype) { return traits(dtype).category == Category::Complex; }
// Whether a tensor of this type can have a gradient.
constexpr bool is_inexact(tops_dtype dtype) { return is_float(dtype) || is_complex(dtype); }
constexpr bool is_signed(tops_dtype dtype) { return traits(dtype).category == Category::Signed; }
constexpr bool is_unsigned(tops_dtype dtype) { return traits(dtype).category == Category::Unsigned; }
constexpr bool is_integer(tops_dtype dtype) { return is_signed(dtype) || is_unsigned(dtype); }
constexpr bool is_enabled(tops_dtype dtype) {
  return is_dtype(dtype) && ((TOPS_DTYPE_MASK >> dtype) & 1) != 0;
}

// The type of a complex type's real and imaginary parts. Any other type is its own.
constexpr tops_dtype part_type(tops_dtype dtype) {
  return !is_complex(dtype) ? dtype : dtype == TOPS_COMPLEX64 ? TOPS_FLOAT32 : TOPS_FLOAT64;
}

// complex128 for float64 and for itself, and otherwise complex64.
constexpr tops_dtype complex_type(tops_dtype dtype) {
  return part_type(dtype) == TOPS_FLOAT64 ? TOPS_COMPLEX128 : TOPS_COMPLEX64;
}

constexpr int dtype_alignment(tops_dtype dtype) { return dtype_size(part_type(dtype)); }

// The first type whose traits satisfy `matches`, or TOPS_DTYPE_NONE.
template <class Predicate> constexpr tops_dtype dtype_where(Predicate matches) {
  for (tops_dtype dtype = TOPS_BOOL; dtype < kDtypeCount; ++dtype) {
    if (matches(kDtypes[dtype])) return dtype;
  }
  return TOPS_DTYPE_NONE;
}

constexpr tops_dtype unsigned_of_size(int size) {
  return TOPS_UINT8 + std::countr_zero(static_cast<unsigned>(size));
}

// Backends compute in these and take scalars in them, so they have loops for them in every build.
constexpr bool is_compiled(tops_dtype dtype) {
  if (is_complex(dtype)) return is_enabled(dtype);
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
  return part_type(dtype) == TOPS_FLOAT64 ? TOPS_FLOAT64 : TOPS_FLOAT32;
}

// float32 if it holds every value of both types, else float64.
constexpr tops_dtype holding_float(tops_dtype a, tops_dtype b) {
  const int digits = traits(TOPS_FLOAT32).digits;
  return traits(a).digits > digits || traits(b).digits > digits ? TOPS_FLOAT64 : TOPS_FLOAT32;
}

// The type of arithmetic between two tensors, or TOPS_DTYPE_NONE for uint64 with a signed type.
tops_dtype promote(tops_dtype a, tops_dtype b);

// The narrowest type that holds every value of both, or TOPS_DTYPE_NONE if there is none.
tops_dtype exact_common(tops_dtype a, tops_dtype b);

}  // namespace tops
