// How the types of an elementwise op's operands decide its result's. Each rule may throw Refusal.
#pragma once

#include <array>

#include "conformance/problem.h"

namespace tops::conformance {

inline constexpr size_t kMaxOperands = 3;

struct Typing {
  tops_dtype result = TOPS_DTYPE_NONE;
  // The type to which each operand is rounded first; none if its true value is used.
  std::array<tops_dtype, kMaxOperands> read_as{};
  // The type in which a condition takes a difference.
  tops_dtype precision = TOPS_FLOAT64;
};

using TypeRule = Typing (*)(const Problem&);

// The type of arithmetic between two tensors.
tops_dtype promote(tops_dtype a, tops_dtype b);

// The type of a sum or product of the first input.
tops_dtype accumulated(const Problem& problem);

// Whether an activation has an attribute for which it computes in float64.
bool has_extreme_factor(const Problem& problem);

Typing same_type(const Problem& problem);
// Likewise, but not bool.
Typing same_number(const Problem& problem);
Typing converted(const Problem& problem);
Typing arithmetic(const Problem& problem);
Typing true_division(const Problem& problem);
// Of one operand or two. Integers are rounded to float32.
Typing maths(const Problem& problem);
// As maths, with scalars of the result's type.
Typing signed_like(const Problem& problem);
// As maths, of three operands.
Typing loss_typing(const Problem& problem);
// Arithmetic that two bools have too.
Typing ordered(const Problem& problem);
// Of one integer or two, without bools and with them.
Typing shifted(const Problem& problem);
Typing bitwise(const Problem& problem);
// A bool, then two operands.
Typing selected(const Problem& problem);
// x, then a lower and an upper bound.
Typing bounded(const Problem& problem);
Typing comparison(const Problem& problem);
// x, a value that may replace it, and a comparand.
Typing replacement(const Problem& problem);

}  // namespace tops::conformance
