// Defaults for the metrics and statistics, since Metal has no derived classes.
//
//   struct Mean {
//     TOPS_BASED_ON(Total, kRescales = 1);
//     template <class V> static V finish(Sums<V> s, Slice<V> slice) { ... }
//   };
//
// Mean has Total's constants but for those given, and Total's functions but for those that it defines.
#pragma once

namespace tops {
namespace formula {

// chosen_NAME<Given, Base>(0) is Given::NAME if there is one, and else Base::NAME.
#define TOPS_CHOOSER(name)                                                                           \
  template <class Given, class Base> constexpr auto chosen_##name(int)->decltype(int(Given::name)) { \
    return Given::name;                                                                              \
  }                                                                                                  \
  template <class Given, class Base> constexpr int chosen_##name(long) { return Base::name; }
TOPS_CHOOSER(kSums)
TOPS_CHOOSER(kRescales)
TOPS_CHOOSER(kLargerIsBetter)
TOPS_CHOOSER(kGradientReadsSums)
TOPS_CHOOSER(kY)
#undef TOPS_CHOOSER

}  // namespace formula
}  // namespace tops

#define TOPS_CHOSEN(name) name = chosen_##name<Given, Base>(0)

// The empty pack `None` makes this the worse overload beside the formula's own. B defers the error, where the
// base has no such function, until it is called.
#define TOPS_DEFAULT(Result, name, arguments, ...)                                    \
  template <class V, class B = Base, class... None> static Result name(__VA_ARGS__) { \
    return B::template name<V> arguments;                                             \
  }

#define TOPS_DEFAULTS(Other, ...)                                                             \
  using Base = Other;                                                                         \
  TOPS_DEFAULT(Sums<V>, start, (), None...)                                                   \
  TOPS_DEFAULT(Sums<V>, step, (s, x, y, slice), Sums<V> s, V x, V y, Slice<V> slice, None...) \
  TOPS_DEFAULT(Sums<V>, merge, (s, t), Sums<V> s, Sums<V> t, None...)                         \
  TOPS_DEFAULT(V, finish, (s, slice), Sums<V> s, Slice<V> slice, None...)                     \
  TOPS_DEFAULT(V, gradient, (x, y, s, slice), V x, V y, Sums<V> s, Slice<V> slice, None...)   \
  TOPS_DEFAULT(Sums<V>, swapped, (s), Sums<V> s, None...)                                     \
  TOPS_DEFAULT(auto, in_range, (s), Sums<V> s, None...)                                       \
  TOPS_DEFAULT(Pair<V>, magnitudes, (x, y), V x, V y, None...)                                \
  TOPS_DEFAULT(Pair<V>, rescale, (x, y, units), V x, V y, Pair<V> units, None...)             \
  TOPS_DEFAULT(Sums<V>, summary, (s, slice), Sums<V> s, Slice<V> slice, None...)              \
  TOPS_DEFAULT(V, slope, (x, y, s), V x, V y, Sums<V> s, None...)                             \
  struct Given {                                                                              \
    enum { __VA_ARGS__ };                                                                     \
  };                                                                                          \
  enum { TOPS_CHOSEN(kSums), TOPS_CHOSEN(kRescales), TOPS_CHOSEN(kLargerIsBetter) };          \
  enum { TOPS_CHOSEN(kGradientReadsSums), TOPS_CHOSEN(kY) }

// C++14 wants an argument for every `...`.
#define TOPS_BASED_ON(...) TOPS_DEFAULTS(__VA_ARGS__, kEndOfGiven)
