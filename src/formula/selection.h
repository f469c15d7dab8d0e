// Elementwise tests of one number, and choices between numbers. base/elementwise.h explains the list at the
// end.
#pragma once

namespace tops {
namespace formula {

struct IsNan {
  template <class V> static auto forward(V x) { return isnan(x); }
};

struct IsInf {
  template <class V> static auto forward(V x) { return isinf(x); }
};

struct IsFinite {
  template <class V> static auto forward(V x) { return isfinite(x); }
};

struct Signbit {
  template <class V> static auto forward(V x) { return signbit(x); }
};

struct NanToNum {
  template <class V> static V forward(V x, V nan, V posinf, V neginf) {
    return select(isnan(x), nan, select(isinf(x), select(x > 0, posinf, neginf), x));
  }
  template <class V> static V backward(V g, V x, V /*nan*/, V /*posinf*/, V /*neginf*/) {
    return select(isfinite(x), g, V(0));
  }
};

struct Where {
  template <class V> static V forward(V condition, V x, V y) { return select(condition != 0, x, y); }
  template <class V> static V backward_second(V g, V condition) { return select(condition != 0, g, V(0)); }
  template <class V> static V backward_third(V g, V condition) { return select(condition != 0, V(0), g); }
};

}  // namespace formula
}  // namespace tops

// clang-format off
#define TOPS_SELECTION_OPS(OP) \
  OP(IsNan, "isnan", Typing::Classify, x_only(), ulps(0), "Whether x is NaN.") \
  OP(IsInf, "isinf", Typing::Classify, x_only(), ulps(0), "Whether x is an infinity.") \
  OP(IsFinite, "isfinite", Typing::Classify, x_only(), ulps(0), "Whether x is neither NaN nor an infinity.") \
  OP(Signbit, "signbit", Typing::Classify, x_only(), ulps(0), "Whether x has a minus sign, as -0 has.") \
  OP(NanToNum, "nan_to_num", Typing::Number, x_only(kReadsX), ulps(0), \
     "x, with numbers in place of NaN and the infinities.", \
     {real("nan", 0, "What replaces NaN."), \
      or_largest("posinf", 1, "What replaces infinity. Omitted: the type's greatest finite value."), \
      or_largest("neginf", -1, "What replaces -infinity. Omitted: the type's least finite value.")}) \
  OP(Where, "where", Typing::Select, inputs({"condition"}, {"x", kReadsX}, {"y", kReadsX}), ulps(0), \
     "x where the condition, a bool, holds, and y elsewhere.")
// clang-format on
