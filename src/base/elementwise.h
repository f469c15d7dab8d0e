// The vocabulary of the lists that end each elementwise family's file in src/formula. An entry is
//
//   OP(Formula, "name", typing, inputs, error bounds, "documentation", {attributes}, "op for bools")
//
// and all after the formula makes an ElementwiseSpec. The registry and every backend read the same entry.
//
// `Formula::forward` takes the inputs, then the attributes: a float as a V, a choice as its index, a flag as
// a bool. `backward`, `backward_second` and `backward_third` give the gradient of each input. They take the
// output's gradient, then whatever that input's entry says they read, then the attributes.
#pragma once

#include <tensorops/plugin.h>

#include <array>
#include <span>

#include "base/attr_spec.h"
#include "base/dtype.h"

namespace tops {

enum class Typing {
  Number,    // any type but bool; the result has the promoted type
  Float,     // likewise, but integers give float32
  Maths,     // likewise, and they are rounded to float32 first
  Loss,      // as Maths, and then reduced as a further attribute, `reduction`, says
  Bits,      // integers; the result has the promoted type
  Select,    // a bool, then any types; the result has the promoted type of those
  Classify,  // any type; gives bool
  Compare,   // any types, by their true values; gives bool
  Measure,   // likewise, with differences taken in a float type
  Replace,   // the first and third inputs as for Measure; the result has the promoted type of the first two
  Logical,   // any types, read as bool; gives bool
};

// How an input's gradient is found: by a formula that reads some of the forward's values, or with none.
using Gradient = unsigned;
enum : Gradient {
  kReadsNothing = 0,
  kReadsX = 1,  // the first input
  kReadsY = 2,
  kReadsZ = 4,
  kReadsBoth = kReadsX | kReadsY,
  kReadsAll = kReadsX | kReadsY | kReadsZ,
  kReadsOutput = 8,
  kNone = 16,  // not differentiable
  kZero,
  kIdentity,  // the output's gradient
  kNegated,
};

constexpr bool has_formula(Gradient gradient) { return gradient < kNone; }

// What stands for an input that the caller leaves out.
enum class Absent { Refused, Zero, One, Lowest, Highest };

struct ElementwiseInput {
  const char* name = nullptr;
  Gradient gradient = kNone;
  Absent absent = Absent::Refused;
};

struct ErrorBounds {
  double forward = 0;
  double backward = 0;
  const char* note = nullptr;  // where they are not taken at the exact result
};

template <class List> constexpr int count_named(const List& list) {
  int count = 0;
  for (const auto& item : list) count += item.name != nullptr ? 1 : 0;
  return count;
}

struct ElementwiseSpec {
  using Inputs = std::array<ElementwiseInput, 3>;

  const char* name;
  Typing typing;
  Inputs inputs;
  ErrorBounds bounds;
  const char* doc;
  std::array<AttrSpec, 3> attrs = {};
  const char* for_bools = nullptr;  // the op that runs instead if all operands are bool

  constexpr int input_count() const { return count_named(inputs); }
  constexpr int attr_count() const { return count_named(attrs); }
  constexpr bool gives_bool() const {
    return typing == Typing::Compare || typing == Typing::Measure || typing == Typing::Logical ||
           typing == Typing::Classify;
  }
  // An op's gradients all have formulas, or none has.
  constexpr bool has_backward_formulas() const { return has_formula(inputs[input_count() - 1].gradient); }
  constexpr bool is_differentiable() const { return inputs[input_count() - 1].gradient != kNone; }
};

constexpr ElementwiseSpec::Inputs inputs(ElementwiseInput x, ElementwiseInput y = {},
                                         ElementwiseInput z = {}) {
  return {x, y, z};
}
constexpr ElementwiseSpec::Inputs x_only(Gradient x = kNone) { return inputs({"x", x}); }
constexpr ElementwiseSpec::Inputs x_and_y(Gradient x = kNone, Gradient y = kNone) {
  return inputs({"x", x}, {"y", y});
}
constexpr ErrorBounds ulps(double forward, double backward = 0, const char* note = nullptr) {
  return {forward, backward, note};
}

// The element type in which a formula runs, for these operands (null ones are passed over) and this result.
tops_dtype working_type(Typing typing, std::span<const tops_operand* const> operands, tops_dtype result);

// Whether working_type can give `dtype`.
constexpr bool works_in(Typing typing, tops_dtype dtype) {
  switch (typing) {
    case Typing::Number:
    case Typing::Select:
      return is_integer(dtype) || is_float(dtype);
    case Typing::Float:
    case Typing::Maths:
    case Typing::Loss:
    case Typing::Classify:
      return is_float(dtype);
    case Typing::Bits:
      return is_integer(dtype);
    case Typing::Compare:
      return dtype != TOPS_BOOL;
    case Typing::Logical:
      return dtype == TOPS_BOOL;
    default:
      return is_float(dtype) || dtype == kExactType;
  }
}

}  // namespace tops
