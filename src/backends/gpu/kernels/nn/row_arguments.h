// What the host hands to the kernel of softmax, the norms and cross_entropy. Include it after arguments.h.
#pragma once

namespace tops {
namespace gpu {

// ---- row_kernel.h

// The most sums that a policy keeps of a row.
enum { kMaxRowSums = 5 };

// A long row takes the last three, a launch for each.
enum RowStage { kWholeRow, kSummarisePieces, kMergePieces, kWritePieces };

// How the terms of the weight's and the bias's gradients leave the kernel.
enum ParameterGradients {
  kNoParameterGradients,
  kByRows,     // summed along each row, as the gradients themselves
  kByColumns,  // summed over the rows that a team takes in turn
  kByRuns,     // summed over each run of neighbours
  kByElements
};

struct RowArgs {
  enum { kOut, kX, kGrad, kWeight, kBias, kOperands };
  // These have an element for each row, if any. The weight's gradient is first, or a loss's labels.
  enum { kFirstExtra = kOperands, kSecondExtra, kWithExtras };
  enum { kPartials = kWithExtras, kSummaries, kFault };
  enum { kMaxRowsPerTeam = 32 };
  Nest<kWithExtras> rows;  // in bytes
  Nest<kOperands> elements;
  Format formats[kWithExtras];
  int64_t count;
  int64_t width;
  int64_t teams;
  int64_t pieces;  // of each row
  int64_t piece_length;
  int64_t partial_steps[2];  // from row to row, and along one
  int64_t bias_partials;     // where they start
  int32_t stage;
  int32_t team_bits;
  int32_t lane_bits;
  int32_t general_bits;  // of the team that takes a row on the fallback path
  int32_t run_bits;      // a thread has 2^run_bits neighbouring elements at a time
  int32_t depth;         // of a chunk
  int32_t chunks;        // for each thread of a piece
  int32_t rows_per_team;
  int32_t writes;
  int32_t has_weight_grad;
  int32_t has_bias_grad;
};

// ---- normalise.h

struct NormArgs {
  RowArgs rows;
  Format eps;
};

// ---- cross_entropy.h

// A target of probabilities is read as kGrad, and the number of each class as kBias.
struct LossArgs {
  // kEach is a sample's loss, or that loss's gradient.
  enum { kLabels = RowArgs::kFirstExtra, kEach = RowArgs::kSecondExtra, kDivisor = RowArgs::kPartials };
  RowArgs rows;
  Format kept;
  Format even;
  int64_t ignored;
  int32_t has_labels;
  int32_t is_mean;  // then kDivisor takes each sample's weight, or for the gradients gives their sum
};

}  // namespace gpu
}  // namespace tops
