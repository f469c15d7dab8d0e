// Runs a function on every element of some operands.
#pragma once

#include <span>
#include <string>

#include "backends/gpu/variants.h"

namespace tops::gpu {

using OperandList = std::span<const tops_operand* const>;

struct MapFunction {
  // Kernel source. The inputs are x[0], x[1], ..., of type V; the choices and flags are options.at[0], ....
  std::string expression;
  tops_dtype working_type;
  Options options = {};
  bool saturate = false;
};

// The inputs broadcast to the outputs, which share one shape and one type. An output may be exactly an input.
void map(Call call, const MapFunction& function, OperandList outputs, OperandList inputs);

void copy(Call call, const tops_operand& to, const tops_operand& from, bool saturate = false);

inline void fill(Call call, const tops_operand& to, double value) { copy(call, to, scalar_operand(value)); }

}  // namespace tops::gpu
