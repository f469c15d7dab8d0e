// Scorers that work on integers, exactly.
#pragma once

#include "backends/cpu/all_pairs/scorer.h"

namespace tops::cpu::pairs {

// Whether the metric comes from integer dot products of 8-bit rows.
bool has_integer_products(const Problem& problem);

// Null if the rows are to be read as floats.
template <class T> ScorerMaker<T> integer_scorer(const Problem& problem);

}  // namespace tops::cpu::pairs
