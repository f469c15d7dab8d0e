// The stream of the random ops, from its definition.
#pragma once

#include "conformance/number.h"

namespace tops::conformance {

inline Bits philox_word(Bits seed, Bits counter, Bits position, Bits part) {
  constexpr Bits kLow = 0xffffffff;
  std::array<Bits, 4> state = {position >> 2 & kLow, (position >> 34) + (counter >> 62 << 30),
                               part + 4 * (counter << 2 >> 34), counter & kLow};
  for (Bits round = 0; round < 10; ++round) {
    const Bits a = state[0] * 0xd2511f53;
    const Bits b = state[2] * 0xcd9e8d57;
    state = {((b >> 32) ^ state[1] ^ (seed + round * 0x9e3779b9)) & kLow, b & kLow,
             ((a >> 32) ^ state[3] ^ ((seed >> 32) + round * 0xbb67ae85)) & kLow, a & kLow};
  }
  return state[position % 4];
}

}  // namespace tops::conformance
