// The C++ type that stores each element type, in the order of their codes. Needs cast.h.
#pragma once

// clang-format off
#define TOPS_ELEMENT_TYPES(TYPE)                                                                        \
  TYPE(TOPS_BOOL, ::tops::formula::Boolean)                                                             \
  TYPE(TOPS_INT8, int8_t) TYPE(TOPS_INT16, int16_t) TYPE(TOPS_INT32, int32_t) TYPE(TOPS_INT64, int64_t) \
  TYPE(TOPS_UINT8, uint8_t) TYPE(TOPS_UINT16, uint16_t) TYPE(TOPS_UINT32, uint32_t)                     \
  TYPE(TOPS_UINT64, uint64_t)                                                                           \
  TYPE(TOPS_FLOAT16, ::tops::formula::Float16) TYPE(TOPS_BFLOAT16, ::tops::formula::BFloat16)           \
  TYPE(TOPS_FLOAT32, float) TYPE(TOPS_FLOAT64, ::tops::formula::Float64)

// Those that only casts take.
#define TOPS_STORAGE_TYPES(TYPE) \
  TYPE(TOPS_FLOAT8_E4M3FN, ::tops::formula::Float8E4M3) TYPE(TOPS_FLOAT8_E5M2, ::tops::formula::Float8E5M2)
// clang-format on
