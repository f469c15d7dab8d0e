// Arithmetic on two operands.
#include "cli/check/references/elementwise.h"
#include "cli/check/references/families.h"

namespace tops::conformance {

void add_arithmetic(References& references) {
  // clang-format off
  add_formulas(references, {
      {"add", arithmetic, [](At a) { return a.x + a.y; }, [](At) { return Slopes{1, 1}; },
       [](Bits x, Bits y) { return x + y; }},
      {"subtract", arithmetic, [](At a) { return a.x - a.y; }, [](At) { return Slopes{1, -1}; },
       [](Bits x, Bits y) { return x - y; }},
      {"multiply", arithmetic, [](At a) { return a.x * a.y; }, [](At a) { return Slopes{a.y, a.x}; },
       [](Bits x, Bits y) { return x * y; }},
      {"divide", true_division, [](At a) { return a.x / a.y; },
       [](At a) { return Slopes{1 / a.y, -a.x / (a.y * a.y)}; }},
  });
  // clang-format on
}

}  // namespace tops::conformance
