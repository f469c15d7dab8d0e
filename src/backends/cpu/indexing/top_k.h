// The indices of the first k elements of long lines, for a k that is far below their length.
#pragma once

#include "backends/cpu/indexing/sort_keys.h"

namespace tops::cpu {

inline bool selects_top_k(int64_t length, int64_t k) { return length > 128 && k <= length / 16; }

template <class Key> void select_top_k(const SortProblem<Key>& problem);

}  // namespace tops::cpu
