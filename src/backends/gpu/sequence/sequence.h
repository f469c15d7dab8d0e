// This folder launches the kernels of lstm and gru (recurrent.cpp), causal_conv and gated_delta. This header
// gives them their arguments.
#pragma once

#include "backends/common/formulas.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/network.h"
#include "base/checked.h"
// These need the primitives that common/formulas.h brings, and each needs those before it.
// clang-format off
#include "formula/normal.h"
#include "formula/trigonometry.h"
#include "formula/activation.h"
#include "formula/recurrent.h"
#include "backends/common/recurrent_call.h"
#include "backends/gpu/kernels/sequence/arguments.h"
// clang-format on

namespace tops::gpu {

// `lengths` comes from sample_lengths.
template <class Args> void bind_lengths(const tops_operand* lengths, Args& args, BufferList& buffers) {
  args.has_lengths = lengths != nullptr ? 1 : 0;
  if (lengths != nullptr) buffers[Args::kLengths] = buffer_of(*lengths);
}

inline Grid thread_for_each(int64_t count) { return {ceil_div(count, int64_t{kBlockThreads})}; }

}  // namespace tops::gpu
