// Elementwise comparisons, conditions and logic. base/elementwise.h explains the list at the end.
#pragma once

namespace tops {
namespace formula {

struct Equal {
  template <class V> static auto forward(V x, V y) { return x == y; }
};

struct NotEqual {
  template <class V> static auto forward(V x, V y) { return x != y; }
};

struct Less {
  template <class V> static auto forward(V x, V y) { return x < y; }
};

struct LessEqual {
  template <class V> static auto forward(V x, V y) { return x <= y; }
};

struct Greater {
  template <class V> static auto forward(V x, V y) { return x > y; }
};

struct GreaterEqual {
  template <class V> static auto forward(V x, V y) { return x >= y; }
};

struct IsClose {
  template <class V> static auto forward(V x, V y, V rtol, V atol, bool equal_nan) {
    const V gap = abs(x - y);
    const auto within = gap <= atol + rtol * abs(y);
    if (!any(!isfinite(gap))) return x == y || within;
    // Both sides may have overflowed.
    const V h = 0.5f;
    const auto holds = isfinite(gap) || abs(x * h - y * h) <= atol * h + rtol * (abs(y) * h);
    const auto close = x == y || (isfinite(x) && isfinite(y) && within && holds);
    if (equal_nan) return close || (isnan(x) && isnan(y));
    return close;
  }
};

// In the order of the enum below.
#define TOPS_CONDITIONS                                                                   \
  "within_eps beyond_eps equal not_equal less less_equal greater greater_equal abs_less " \
  "abs_less_equal abs_greater abs_greater_equal infinite nan finite not_finite"

struct Match {
  enum Condition {
    kWithinEps,
    kBeyondEps,
    kEqual,
    kNotEqual,
    kLess,
    kLessEqual,
    kGreater,
    kGreaterEqual,
    kAbsLess,
    kAbsLessEqual,
    kAbsGreater,
    kAbsGreaterEqual,
    kInfinite,
    kNan,
    kFinite,
    kNotFinite
  };

  // clang-format off
  template <class V> static auto forward(V x, V y, int condition, V eps) {
    switch (condition) {
      case kWithinEps:       return abs(x - y) <= eps;
      case kBeyondEps:       return abs(x - y) > eps;
      case kEqual:           return x == y;
      case kNotEqual:        return x != y;
      case kLess:            return x < y;
      case kLessEqual:       return x <= y;
      case kGreater:         return x > y;
      case kGreaterEqual:    return x >= y;
      case kAbsLess:         return abs(x) < y;
      case kAbsLessEqual:    return abs(x) <= y;
      case kAbsGreater:      return abs(x) > y;
      case kAbsGreaterEqual: return abs(x) >= y;
      case kInfinite:        return isinf(x);
      case kNan:             return isnan(x);
      case kFinite:          return isfinite(x);
      default:               return !isfinite(x);
    }
  }
  // clang-format on
};

struct ReplaceIf {
  template <class V> static V forward(V x, V value, V comparand, int condition, V eps) {
    return select(Match::forward(x, comparand, condition, eps), value, x);
  }
  template <class V> static V backward(V g, V x, V comparand, int condition, V eps) {
    return select(Match::forward(x, comparand, condition, eps), V(0), g);
  }
  template <class V> static V backward_second(V g, V x, V comparand, int condition, V eps) {
    return select(Match::forward(x, comparand, condition, eps), g, V(0));
  }
  template <class V> static V backward_third(V /*g*/, int /*condition*/, V /*eps*/) { return V(0); }
};

struct LogicalAnd {
  template <class V> static auto forward(V x, V y) { return x != 0 && y != 0; }
};

struct LogicalOr {
  template <class V> static auto forward(V x, V y) { return x != 0 || y != 0; }
};

struct LogicalXor {
  template <class V> static auto forward(V x, V y) { return (x != 0 && y == 0) || (x == 0 && y != 0); }
};

struct LogicalNot {
  template <class V> static auto forward(V x) { return x == 0; }
};

}  // namespace formula
}  // namespace tops

// clang-format off
#define TOPS_CONDITION_ATTRS                                                                             \
  {required(choice("condition", TOPS_CONDITIONS,                                                         \
                   "What is tested of a value v and its comparand c: |v - c| against eps, v against c, " \
                   "|v| against c, or v alone.")),                                                       \
   tolerance("eps", 1e-5, "The bound on |v - c| for within_eps and beyond_eps.")}

#define TOPS_COMPARE_OPS(OP)                                                                                    \
  OP(Equal, "equal", Typing::Compare, x_and_y(), ulps(0), "x == y.")                                            \
  OP(NotEqual, "not_equal", Typing::Compare, x_and_y(), ulps(0), "x != y, which holds for NaN.")                \
  OP(Less, "less", Typing::Compare, x_and_y(), ulps(0), "x < y.")                                               \
  OP(LessEqual, "less_equal", Typing::Compare, x_and_y(), ulps(0), "x <= y.")                                   \
  OP(Greater, "greater", Typing::Compare, x_and_y(), ulps(0), "x > y.")                                         \
  OP(GreaterEqual, "greater_equal", Typing::Compare, x_and_y(), ulps(0), "x >= y.")                             \
  OP(IsClose, "isclose", Typing::Measure, x_and_y(), ulps(0),                                                   \
     "Whether x == y, or both are finite and |x - y| <= atol + rtol |y|.",                                      \
     {tolerance("rtol", 1e-5, "The relative tolerance."), tolerance("atol", 1e-8, "The absolute tolerance."),   \
      flag("equal_nan", "Whether two NaNs are close.")})                                                        \
  OP(Match, "match", Typing::Measure, inputs({"x"}, {"y", kNone, Absent::Zero}), ulps(0),                       \
     "Whether a condition holds of x, with y as its comparand.", TOPS_CONDITION_ATTRS)                          \
  OP(ReplaceIf, "replace_if", Typing::Replace,                                                                  \
     inputs({"x", kReadsX | kReadsZ}, {"value", kReadsX | kReadsZ},                                             \
            {"comparand", kReadsNothing, Absent::Zero}),                                                        \
     ulps(0), "value where a condition holds of x, and x elsewhere.", TOPS_CONDITION_ATTRS)                     \
  OP(LogicalAnd, "logical_and", Typing::Logical, x_and_y(), ulps(0), "Whether both x and y are nonzero.")       \
  OP(LogicalOr, "logical_or", Typing::Logical, x_and_y(), ulps(0), "Whether x or y is nonzero.")                \
  OP(LogicalXor, "logical_xor", Typing::Logical, x_and_y(), ulps(0), "Whether just one of x and y is nonzero.") \
  OP(LogicalNot, "logical_not", Typing::Logical, x_only(), ulps(0), "Whether x is zero.")
// clang-format on
