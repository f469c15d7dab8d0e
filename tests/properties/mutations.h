// Random changes to a problem: to its slots, shapes, kinds, types, elements and attributes.
#pragma once

#include "conformance/problem.h"
#include "conformance/samples.h"

namespace tops::conformance {

struct Mutant {
  Problem problem;
  // The library is shown `huge` for each extent of `stretched`, with a stride of 0. A reference is not.
  int64_t stretched = -1;
  int64_t huge = 0;

  Shape shown(Shape shape) const;
};

Mutant mutated(const Problem& problem, Random& random);

// These serve for the outputs and the gradients too. Each keeps the elements as far as it can.
Array with_other_shape(const Array& array, Random& random);
Array with_other_type(const Array& array, Random& random);
// With an element at or past the end of some range.
Array with_odd_element(const Array& array, Random& random);

inline bool one_in(int64_t chances, Random& random) { return random.below(chances) == 0; }

}  // namespace tops::conformance
