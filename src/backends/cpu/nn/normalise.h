// The passes of normalise.cpp that batch_norm shares.
#pragma once

#include "backends/cpu/nn/contiguous_row.h"

namespace tops::cpu {

// formula::ByVariance on one row, for float or double.
template <class T> void normalise_row(const ContiguousRow<T>& row, T eps, bool is_forward);

}  // namespace tops::cpu
