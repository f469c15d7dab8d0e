// Scorers that work on integers, exactly.
#pragma once

#include "backends/cpu/gemm/kernel.h"

namespace tops::cpu::pairs {

// Whether the metric comes from integer dot products of 8-bit rows.
bool has_integer_products(const Problem& problem);

// Dot products that wrap, for types of which `has_whole_products` is true.
bool has_whole_products(tops_dtype x, tops_dtype y, tops_dtype result);
Scorer<int32_t>* whole_product_scorer(const Problem& problem, Scratch& scratch);

// Null if the rows are to be read as floats.
template <class T> ScorerMaker<T> integer_scorer(const Problem& problem);

}  // namespace tops::cpu::pairs
