// Arithmetic on two operands, and on bits.
#include "conformance/references/elementwise.h"
#include "conformance/references/families.h"

namespace tops::conformance {

namespace {

Real greater(At a) { return std::isnan(a.y) || is_below(a.x, a.y) ? a.y : a.x; }
Real lesser(At a) { return std::isnan(a.y) || is_below(a.y, a.x) ? a.y : a.x; }

// A tie is shared, and a NaN passes the gradient to both.
Derivatives to_winner(Real x, Real y) {
  return x == y ? Derivatives{0.5, 0.5} : Derivatives{x < y ? 0.0L : 1, y < x ? 0.0L : 1};
}

// Two bools have these too.
Typing sum_or_product(const Problem& problem) {
  const bool has_bools = problem.inputs[0].dtype == TOPS_BOOL && problem.inputs[1].dtype == TOPS_BOOL;
  return has_bools ? Typing{TOPS_BOOL} : arithmetic(problem);
}

int width_of(At a) { return 8 * size_of(a.typing.result); }

// On the value itself: doubling, and halving with the floor.
Real shift_left(At a) {
  return a.y < 0 || a.y >= width_of(a) ? 0 : std::fmod(std::ldexp(a.x, static_cast<int>(a.y)), 0x1p64L);
}

Real shift_right(At a) {
  return std::floor(std::ldexp(a.x, a.y < 0 || a.y >= width_of(a) ? -64 : -static_cast<int>(a.y)));
}

Real invert(At a) { return a.typing.result == TOPS_BOOL ? 1 - a.x : -1 - a.x; }

}  // namespace

void add_arithmetic(References& references) {
  // clang-format off
  add_formulas(references, {
      {"add", sum_or_product, [](At a) { return a.typing.result == TOPS_BOOL ? greater(a) : a.x + a.y; }, [](At) { return Derivatives{1, 1}; },
       [](Bits x, Bits y) { return x + y; }},
      {"subtract", arithmetic, [](At a) { return a.x - a.y; }, [](At) { return Derivatives{1, -1}; },
       [](Bits x, Bits y) { return x - y; }},
      {"multiply", sum_or_product, [](At a) { return a.x * a.y; }, [](At a) { return Derivatives{a.y, a.x}; },
       [](Bits x, Bits y) { return x * y; }},
      {"divide", true_division, [](At a) { return a.x / a.y; },
       [](At a) { return Derivatives{1 / a.y, -a.x / (a.y * a.y)}; }},
      {"divide_no_nan", true_division, [](At a) { return a.y == 0 ? 0 : a.x / a.y; },
       [](At a) { return a.y == 0 ? Derivatives{} : Derivatives{1 / a.y, -a.x / (a.y * a.y)}; }},
      {.op = "squared_difference", .rule = arithmetic, .value = [](At a) { return std::pow(a.x - a.y, 2); },
       .derivatives = [](At a) { return Derivatives{2 * (a.x - a.y), 2 * (a.y - a.x)}; },
       .wrapped = [](Bits x, Bits y) { return x * x - 2 * x * y + y * y; }, .domain = {-4, 4}},
      {"maximum", ordered, greater, [](At a) { return to_winner(a.x, a.y); }},
      {"minimum", ordered, lesser, [](At a) { return to_winner(-a.x, -a.y); }},
      {"copysign", signed_like, [](At a) { return std::copysign(a.x, a.y); },
       [](At a) { return Derivatives{std::signbit(a.y) ? -sign(a.x) : sign(a.x), 0}; }},
      {"bitwise_and", bitwise, [](At a) { return a.x * a.y; }, {}, [](Bits x, Bits y) { return x & y; }},
      {"bitwise_or", bitwise, [](At a) { return a.x + a.y > 0; }, {}, [](Bits x, Bits y) { return x | y; }},
      {"bitwise_xor", bitwise, [](At a) { return a.x != a.y; }, {}, [](Bits x, Bits y) { return x ^ y; }},
      {"bitwise_invert", bitwise, invert, {}, [](Bits x, Bits) { return ~x; }},
      {"bitwise_left_shift", shifted, shift_left},
      {"bitwise_right_shift", shifted, shift_right},
  });
  // clang-format on
}

}  // namespace tops::conformance
