// The order in which einsum multiplies its operands: a binary tree whose leaves they are.
#pragma once

#include "ops/einsum/equation.h"

namespace tops::ops::einsum {

inline constexpr int kMaxNodes = 2 * kMaxOperands - 1;

// Of n operands, nodes 0 to n - 1 are the operands, and node n + s is the result of step s.
struct Step {
  int left;
  int right;
  Labels result;
};

using Order = std::array<Step, kMaxOperands - 1>;

// Each label of an operand must be in another too, or in `output`. Fails if every order that it tries has a
// result of too many axes.
Order choose_order(const Equation& equation, std::span<const Labels> operands, Labels output);

}  // namespace tops::ops::einsum
