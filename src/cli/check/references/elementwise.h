// References for elementwise ops. An op is one Formula; its problems follow from its slots in the registry.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "cli/check/reference.h"
#include "cli/check/references/type_rules.h"

namespace tops::conformance {

// One element of each operand, in slot order. An absent operand is 0.
struct Point {
  Real x = 0;
  Real y = 0;
  Real z = 0;
  const Problem* problem = nullptr;
  Typing typing{};
};

using At = const Point&;
using Slopes = std::array<Real, kMostOperands>;

struct Formula {
  const char* op = "";
  TypeRule rule = nullptr;
  // The true value. For an integer result it is truncated and wrapped.
  std::function<Real(At)> value{};
  // The derivative by each operand, for an op that has one.
  std::function<Slopes(At)> slopes{};
  // Replaces `value` for integers where a Real cannot hold the true result: arithmetic modulo 2^64.
  Bits (*wrapped)(Bits x, Bits y) = nullptr;
  Attrs attrs{};
  bool signed_zeros = true;
  // Problems that only this op needs. `attrs` are not added to them.
  void (*pose_more)(Plan& plan, const Attrs& attrs) = nullptr;
};

// Formulas for one op, with different attributes, share out the costlier problems among them.
void add_formulas(References& references, const std::vector<Formula>& formulas);

// The problems that every elementwise op gets. One in `share` of the costlier ones is run.
void pose_elementwise(Plan& plan, const Attrs& attrs, int64_t share);

}  // namespace tops::conformance
