// The references: for each op, its definition in long double and the problems that it is tested on.
//
//   families.cpp       the list of every file's `add_NAME` function
//   elementwise.h      Formula: an elementwise op's reference, whose problems are generated for it
//   type_rules.h       the result types of elementwise ops
//   moves.h            references for ops that only copy elements
//   axes.h             shapes and slices for reductions and other ops that work along axes
//   metrics.h          the distance metrics; metric_samples.h has their test data
//   block_formats.h    the formats of quantised weights; quantised_samples.h has their test data
//   gamma.h            the relatives of the gamma function
//   other .cpp files   the ops, by family
//
// A reference shares no code with the library. An elementwise op needs only its value and its derivative,
// and an interval to sample densely:
//
//   add_formulas(references, {smooth_function("log1p", {-0.9L, 3}, [](At a) { return std::log1p(a.x); },
//                                             [](At a) { return Derivatives{1 / (1 + a.x)}; })});
//
// Any other op gives add_reference (../reference.h) three functions: one that poses problems, forward and
// backward. counts.cpp is a short example.
#pragma once

#include "conformance/reference.h"

namespace tops::conformance {

// Each file of references defines `void add_NAME(References&)`, and has a line in families.cpp. This calls
// them all.
void add_all(References& references);

}  // namespace tops::conformance
