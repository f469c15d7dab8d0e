// What the host hands to the kernels of lstm, gru, causal_conv and gated_delta. Include it after
// ../arguments.h and formula/recurrent.h.
#pragma once

namespace tops {
namespace gpu {

// The first buffers are the arrays of formula/recurrent.h.
struct CellArgs {
  enum { kLengths = formula::kCellArrays };
  int64_t sample_strides[formula::kCellArrays];
  int64_t step_strides[formula::kCellArrays];
  Format limit;
  int64_t units;
  int64_t count;  // of the units of all samples
  int64_t steps;
  int64_t step;
  int64_t earlier;  // the step that was run before it
  int32_t stage;
  int32_t has_peephole;
  int32_t has_lengths;
  int32_t saves;
};

// [batch, rows, channels]
struct SequenceFormat {
  Format format;
  int64_t sample;
  int64_t row;
  int64_t channel;
};

struct CausalConvArgs {
  // A row of kWeight is a tap. An absent operand has a type of 0.
  enum { kX, kState, kWeight, kBias, kGrad, kStateGrad, kOut, kStateOut, kOperands, kLengths = kOperands };
  // What a launch writes to kOut, to kStateOut, or for kContextGradient to both.
  enum Result { kResults, kNewState, kSiluGradient, kContextGradient, kTapSums };
  // How many rows a thread takes: for kTapSums, and otherwise.
  enum { kSummedRows = 128, kRows = 8 };
  SequenceFormat operands[kOperands];
  int64_t steps;
  int64_t channels;
  int64_t taps;
  int64_t parts;  // of a sample's channel, each for one thread
  int64_t count;  // of the threads
  int32_t result;
  int32_t silu;
  int32_t has_lengths;
};

// All operands are row-major.
struct DeltaArgs {
  // Backward, kOut is the result's gradient, and kNewState the state's, which is updated in place.
  enum { kQ, kK, kV, kDecay, kBeta, kLengths, kState, kOut, kNewState, kWork };
  // Where in kWork the gradients start. Those of q, k, the decay and beta have a part for each strip.
  enum { kQParts, kKParts, kDecayParts, kBetaParts, kVGradient, kHistory, kRegions };
  // How many of the state's columns a warp has. A block's columns are called a strip.
  enum { kForwardColumns = 4, kBackwardColumns = 8 };
  int64_t regions[kRegions];
  Format scale;
  int64_t steps;
  int64_t heads;
  int64_t group;
  int64_t width;
  int64_t value_width;
  int64_t strips;
  int64_t segment;
  int64_t segments;
  int32_t decays_by_row;
  int32_t has_lengths;
  int32_t has_state;
};

}  // namespace gpu
}  // namespace tops
