// Loads of complex numbers as a vector of real parts and one of imaginary parts.
#pragma once

#include "backends/cpu/simd/lanes.h"

namespace tops::cpu {

// Unzip, within each run of `Group` lanes. ZipInGroups undoes it.
template <int Parity, int Group> struct UnzipInGroups {
  static constexpr int of(int i, int lanes) {
    return i / Group * Group + 2 * (i % (Group / 2)) + Parity + (i % Group < Group / 2 ? 0 : lanes);
  }
};

// The numbers stay in order if the group is a whole vector. A segment is cheaper.
template <int Group, class T> TOPS_INLINE formula::Pair<Vec<T>> load_parts(const T* from) {
  const Vec<T> low = load(from);
  const Vec<T> high = load(from + Vec<T>::kLanes);
  return {shuffle<UnzipInGroups<0, Group>>(low, high), shuffle<UnzipInGroups<1, Group>>(low, high)};
}

}  // namespace tops::cpu
