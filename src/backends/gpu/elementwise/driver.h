// This folder launches the elementwise kernels. Its entry point is map(), which evaluates an expression on
// every element of some operands. The other families use it too.
//
//   elementwise.h, elementwise.cpp   casts, and a kernel for each entry in src/formula's elementwise lists
//   generate.cpp                     arange, the random ops and dropout
//
// The expression is kernel source. The backward pass of distance multiplies the output's gradient, which is
// its first input, by the source text in `slope`:
//
//   map(call, {"x[0] * " + slope, metric.working_type}, std::array{call.input_grad(slot)}, inputs);
#pragma once

#include <span>
#include <string>

#include "backends/gpu/variants.h"

namespace tops::gpu {

using OperandList = std::span<const tops_operand* const>;

struct MapFunction {
  // Kernel source. The inputs are x[0], x[1], ..., of type V; the choices and flags are
  // args.options.at[0], ....
  std::string expression;
  tops_dtype working_type;
  Options options = {};
  bool saturate = false;
  std::string_view definitions = {};          // of what the expression names
  const ChainConstants* constants = nullptr;  // to it they are extra_of<ChainConstants>(args)
};

// The short floats compute in float32.
inline tops_dtype lane_type(tops_dtype dtype) {
  return is_float(dtype) || is_storage(dtype) ? compute_float(dtype) : dtype;
}

// Whether a cast keeps every bit.
inline bool is_pure_move(tops_dtype to, tops_dtype from, bool saturate) {
  return to == from && to != TOPS_BOOL && !saturate;
}

// The inputs broadcast to the outputs, which share one shape and one type. An output may be exactly an input.
void map(Call call, const MapFunction& function, OperandList outputs, OperandList inputs);

void copy(Call call, const tops_operand& to, const tops_operand& from, bool saturate = false);

inline void fill(Call call, const tops_operand& to, double value) { copy(call, to, scalar_operand(value)); }

}  // namespace tops::gpu
