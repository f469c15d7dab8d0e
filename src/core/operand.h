// An operand together with what the checks need to know about it.
#pragma once

#include <tensorops/plugin.h>

#include <cstdint>

#include "base/call.h"
#include "core/error.h"

namespace tops {

// Every tops_operand in a frame is one of these. It borrows its shape, strides and memory.
struct Operand : tops_operand {
  const tops_device* device;
  int64_t count;
  // All its bytes lie in [begin, end): addresses, or offsets into a handle. Equal if it has none.
  int64_t begin;
  int64_t end;
  bool contiguous;
  bool read_only;
  bool is_symbol;  // of a graph; it is shape-only
};

inline const Operand& as_operand(const tops_operand& x) { return static_cast<const Operand&>(x); }
inline bool is_dense(const tops_operand& x) { return x.kind == TOPS_KIND_DENSE; }

// An inferred extent that depends on the data.
inline constexpr int64_t kDynamicExtent = -1;

// Fails on a rank out of range or a null array.
inline Dims read_dims(const int64_t* values, int32_t rank, const char* name) {
  if (rank < 0 || rank > kMaxRank) fail(TOPS_ERROR_SHAPE, "rank ", rank, " is not between 0 and ", kMaxRank);
  require_array(values, rank, name);
  return {values, rank};
}

// The same, in place: assigning would copy all kMaxRank entries.
inline void assign_dims(Dims& dims, const int64_t* values, int32_t rank, const char* name) {
  new (&dims) Dims(read_dims(values, rank, name));
}

inline bool has_shape(const tops_operand& x, const Dims& shape) {
  if (x.rank != shape.rank()) return false;
  for (int axis = 0; axis < x.rank; ++axis) {
    if (x.shape[axis] != shape[axis]) return false;
  }
  return true;
}

inline void check_dtype(tops_dtype dtype) {
  if (!is_dtype(dtype)) fail(TOPS_ERROR_TYPE, dtype, " is not the code of an element type");
}

// The bytes that a row-major tensor takes. Fails on a bad type or shape.
int64_t dense_bytes(tops_dtype dtype, const Dims& shape);

// Fails on a bad type or shape, or if an offset would overflow.
Operand describe(const tops_operand& x, const tops_device& device);

// `layout` with its first element `offset` bytes past that of `memory`.
Operand rebased(tops_operand layout, const Operand& memory, int64_t offset);

}  // namespace tops
