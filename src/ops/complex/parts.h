// Complex operands as real ones.
#pragma once

#include "base/call.h"

namespace tops::ops {

// Fails if x is complex and `result` is a type of real numbers.
void require_both_parts(const tops_operand& x, const char* name, tops_dtype result);

// The real (0) or imaginary (1) parts of any operand. Those of a real one are itself, and the scalar 0.
View part_of(const tops_operand& x, int which);

// What an input's gradient `to` takes of an output's: all of it, or its real part if the input is real.
View gradient_for(const tops_operand& to, View gradient);

// The decomposition of an op that is linear in its complex operands and treats their parts alike. The op runs
// again on the parts. It may have an attribute `axis` or `axes`, and real operands, such as indices, that
// broadcast with the first.
void run_on_parts(Call call);

// Runs the call's op again, with its attributes, on another first input.
void run_again_on(Call call, const tops_operand& x);

void cast_parts(Call call);

}  // namespace tops::ops
