// Which elements `rope` pairs, and each pair's rotation frequency.
#pragma once

#include <array>
#include <span>

#include "base/call.h"

namespace tops {

// How many elements of the last axis of `x` are rotated.
int64_t rope_width(Call call, const tops_operand& x);

// The first and the second element of every pair of `x`.
std::array<View, 2> rope_pairs(Call call, const tops_operand& x);

// The positions without the repeats along any axis that the caller has broadcast.
View stored_positions(const tops_operand& positions);

// Each pair's angle per position, in units of 2^-64 of a circle, and zeros in the rest of `frequencies`. A
// wrapping product with a position is then the angle, with no loss however large the position is.
void rope_frequencies(double theta, int64_t pairs, std::span<uint64_t> frequencies);

}  // namespace tops
