// A metric's values for blocks and lists of pairs: all that cdist and the searches see of the engine.
#pragma once

#include <functional>
#include "backends/cpu/gemm/problem.h"
#include "backends/cpu/parallel/workers.h"

namespace tops::cpu::pairs {

// The most rows of x about which a worker keeps anything.
inline constexpr int64_t kMaxBandRows = 2048;

// Up to this many rows of x, packing y costs more than tiles save.
inline constexpr int64_t kFewRows = 4;

// Each lives in the scratch of one worker. A pair's value has the same bits however it is asked for.
template <class T> class BlockScorer {
 public:
  // The largest block.
  virtual BlockShape block_shape() const = 0;

  // The rows of x that the next blocks will come from.
  virtual void set_band(Range /*band*/) {}

  // Writes a matrix whose rows are `stride` apart. Consecutive calls with the same `y` share the work of
  // preparing it.
  virtual void score_block(Range x, Range y, T* values, int64_t stride) = 0;

 protected:
  ~BlockScorer() = default;
};

template <class T> class Scorer : public BlockScorer<T> {
 public:
  // Row i[n] of x against row j[n] of y.
  virtual void score_pairs(const int64_t* i, const int64_t* j, int64_t count, T* values) = 0;

 protected:
  ~Scorer() = default;
};

template <class T> using ScorerMaker = Scorer<T>* (*)(const Problem&, Scratch&);
template <class T> using BlockScorerMaker = std::function<BlockScorer<T>*(const Problem&, Scratch&)>;

// T is the problem's compute type. The problem must outlive the scorer.
template <class T> Scorer<T>* make_scorer(const Problem& problem, Scratch& scratch);

}  // namespace tops::cpu::pairs
