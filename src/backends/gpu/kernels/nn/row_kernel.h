// This folder holds the kernels of the ops of neural networks.
//
//   normalise.h, cross_entropy.h               the policies of this file's kernel
//   row_arguments.h, row_elements.h, teams.h   its arguments, a row's elements, and a team's all-reduce
//   attention.h, attention_tiles.h             attention
//   optimise.h                                 an optimiser's step
//
// The host (gpu/nn/row_plan.cpp) names this file's kernel with a policy and a RowLayout:
//
//   instance("RowKernel", policy, layout(), threads_, holds_ ? "true" : "false", kNames[gradients_],
//            has_bias_grad() && gradients_ != kByRows ? "true" : "false")
//
// One kernel serves softmax, the norms and cross_entropy. It finds a row's centre (its maximum, its mean or
// 0), takes some sums about that, and writes a function of those sums and each element.
//
// A team of threads holds a row in registers if it can, and so reads it once. Otherwise each thread goes
// through its part a chunk at a time, moves its sums to the centre so far, and reads the part again to write.
// The longest rows are cut into pieces for many teams, and a launch between the two merges their sums. The
// order of all this depends on the row alone.
//
// A policy says what is computed:
//
//   Context                               what it needs for one row, from Context::of(args, row)
//   Centre                                AtZero, AtMax or AtMean
//   kSums                                 how many sums it takes
//   kTakesExp                             whether x is replaced by exp(x - centre)
//   step(s, t, centre, context)           adds an element's Terms to the sums
//   moved(summary, centre)                the summary's sums about another centre
//   finish(summary, row, context, leads)  gives an Outcome. One thread of each row `leads`
//   kHasFallback                          whether an Outcome's `is_usual` can be false
//   general(Row, context)                 the fallback, which computes such a row instead
#pragma once

namespace tops {
namespace gpu {

// A Centre reduces the elements to a `guess` (their maximum or sum), and finds the centre from that and their
// count.
struct AtZero {
  enum { kPools = 0, kCounts = 0 };
  using Pool = SumOp;
  template <class V> static V start() { return 0; }
  template <class V> static V step(V guess, V /*x*/) { return guess; }
  template <class V> static V of(V /*guess*/, V /*count*/) { return 0; }
};

// As formula::peak has it.
struct AtMax {
  enum { kPools = 1, kCounts = 0 };
  using Pool = MaxOp;
  template <class V> static V start() { return V::lowest(); }
  template <class V> static V step(V guess, V x) { return max_unordered(guess, x); }
  template <class V> static V of(V guess, V /*count*/) { return select(guess == V::lowest(), V(0), guess); }
};

struct AtMean {
  enum { kPools = 1, kCounts = 1 };
  using Pool = SumOp;
  template <class V> static V start() { return 0; }
  template <class V> static V step(V guess, V x) { return guess + x; }
  template <class V> static V of(V guess, V count) { return guess / at_least(count, V(1)); }
};

// The statistics of some of a row's elements.
template <class V, int N> struct RowSummary {
  V guess;
  V count;
  V centre;
  Accumulators<V, N> sums;
};

template <class Function> struct Outcome {
  Function function;  // of an element's Terms
  bool is_usual;
};

// The formulas' exp takes so many instructions that rows of 16-bit floats would wait for it.
template <class V> TOPS_INLINE V quick_exp(V x) { return exp(x); }
#ifdef TOPS_HAS_NATIVE_EXP
TOPS_INLINE Lane<float> quick_exp(Lane<float> x) { return native::exp(x.value); }
#endif

template <int N> struct Case {};

// `How` is one of ParameterGradients, and covers the bias too if `HasBiasGrad`. With `Holds`, the row fits
// the team's registers, so a thread has one chunk.
template <class Policy, class L, int Threads, bool Holds, int How, bool HasBiasGrad> struct RowKernel {
  using Context = typename Policy::Context;
  using Centre = typename Policy::Centre;
  using Args = typename Context::Args;
  using W = typename L::W;
  using V = Lane<W>;
  using Index = typename L::Index;
  using Row = RowInMemory<L>;
  using Chunk = RowChunk<L>;
  using Summary = RowSummary<V, Policy::kSums>;
  // What a thread needs not to spill, of a multiprocessor's 65,536.
  enum { kUsualRegisters = Holds || Threads > kBlockThreads ? 64 : 80 };
  enum { kRegisters = How == kByColumns || sizeof(W) == 8 ? 128 : int(kUsualRegisters) };
  enum { kThreads = Threads, kResidentBlocks = 65536 / kRegisters / Threads };
  enum { kRun = L::kRun, kLanes = 3 + Policy::kSums };
  enum { kWorkspaceSlots = kBlockThreads * (Policy::kSums > 2 ? int(Policy::kSums) : 2) };

  struct Shared {
    Slot<V> workspace[kWorkspaceSlots];
    uint32_t
        needs_fallback[Policy::kHasFallback ? int(kBlockThreads) : 1];  // a bit for each row of each team
  };

  // With kByColumns, a thread's partial sums of the parameters' gradients. Otherwise it only holds those of
  // one run.
  struct Columns {
    V weight[L::kDepth];
    V bias[L::kDepth];
  };

  // ---- Summaries

  static TOPS_INLINE Summary nothing() {
    return {Centre::template start<V>(), V(0), V(0), zero_accumulators<V, Policy::kSums>()};
  }

  static TOPS_INLINE Summary about(Summary from, V guess, V count) {
    const V centre = Centre::of(guess, count);
    return {guess, count, centre, Policy::moved(from, centre)};
  }

  static TOPS_INLINE Summary merged(Summary a, Summary b) {
    a = about(a, Centre::Pool::merge(a.guess, b.guess), a.count + b.count);
    a.sums = merge_each<SumOp>(a.sums, Policy::moved(b, a.centre));
    return a;
  }

  static TOPS_INLINE V guess_of(TOPS_THREAD const Chunk& chunk) {
    V guess = Centre::template start<V>();
    TOPS_UNROLL for (int n = 0; n < chunk.runs(); ++n) {
      if (chunk.stops_at(n)) break;
      TOPS_UNROLL for (int k = 0; k < kRun; ++k) {
        guess = select(chunk.has(n), Centre::step(guess, chunk.x[n * kRun + k]), guess);
      }
    }
    return guess;
  }

  static TOPS_INLINE void raise(TOPS_THREAD Chunk& chunk, int n, V centre) {
    TOPS_UNROLL for (int k = 0; k < kRun; ++k) {
      if (Policy::kTakesExp) chunk.x[n * kRun + k] = quick_exp(chunk.x[n * kRun + k] - centre);
    }
  }

  static TOPS_INLINE Accumulators<V, Policy::kSums> sums_of(TOPS_THREAD Chunk& chunk,
                                                            TOPS_THREAD const Row& row, V centre,
                                                            Context context) {
    Accumulators<V, Policy::kSums> sums = zero_accumulators<V, Policy::kSums>();
    TOPS_UNROLL for (int n = 0; n < chunk.runs(); ++n) {
      if (chunk.stops_at(n)) break;
      raise(chunk, n, centre);
      const typename Chunk::Run run = chunk.terms(row, n);
      Accumulators<V, Policy::kSums> more = sums;
      TOPS_UNROLL for (int k = 0; k < kRun; ++k) more = Policy::step(more, run.at[k], centre, context);
      TOPS_UNROLL for (int k = 0; k < Policy::kSums; ++k) {
        sums.at[k] = select(chunk.has(n), more.at[k], sums.at[k]);
      }
    }
    return sums;
  }

  static TOPS_INLINE Summary of_team(Summary own, Team team, TOPS_SHARED Shared& shared) {
    if (Centre::kPools) {
      const V guess = team.all_reduce_one<typename Centre::Pool>(own.guess, shared.workspace);
      own =
          about(own, guess, Centre::kCounts ? team.all_reduce_one<SumOp>(own.count, shared.workspace) : V(0));
    }
    own.sums = team.all_reduce<SumOp>(own.sums, shared.workspace);
    return own;
  }

  // The summaries of all pieces come first, row by row, and then those of the rows.
  static TOPS_INLINE TOPS_GLOBAL Slot<V>* summary_at(TOPS_THREAD const Buffers& buffers, int64_t index) {
    return array_at<Slot<V>>(buffers, RowArgs::kSummaries) + index * kLanes;
  }

  static TOPS_INLINE void save(Summary summary, TOPS_GLOBAL Slot<V>* to) {
    to[0] = to_slot(summary.guess);
    to[1] = to_slot(summary.count);
    to[2] = to_slot(summary.centre);
    TOPS_UNROLL for (int n = 0; n < Policy::kSums; ++n) to[3 + n] = to_slot(summary.sums.at[n]);
  }

  static TOPS_INLINE Summary saved(TOPS_GLOBAL Slot<V>* from) {
    Summary summary = {from_slot(from[0]), from_slot(from[1]), from_slot(from[2]),
                       zero_accumulators<V, Policy::kSums>()};
    TOPS_UNROLL for (int n = 0; n < Policy::kSums; ++n) summary.sums.at[n] = from_slot(from[3 + n]);
    return summary;
  }

  // A member's share of a row's pieces.
  static TOPS_INLINE Summary of_pieces(TOPS_THREAD const Row& row, Team team) {
    const int64_t pieces = row.args->pieces;
    Summary own = nothing();
    TOPS_ROLLED for (int64_t piece = team.member(); piece < pieces;) {
      Summary leaf = nothing();
      TOPS_ROLLED for (int n = 0; n < kMergeDepth && piece < pieces; ++n, piece += team.size()) {
        leaf = merged(leaf, saved(summary_at(*row.buffers, row.number * pieces + piece)));
      }
      own = merged(own, leaf);
    }
    return own;
  }

  // ---- The terms of the weight's and the bias's gradients

  template <class Function, int Other>
  static TOPS_INLINE void share(TOPS_THREAD const Chunk&, TOPS_THREAD const Row&, Function,
                                TOPS_THREAD Columns&, Case<Other>) {}

  template <class Function>
  static TOPS_INLINE void share(TOPS_THREAD const Chunk& chunk, TOPS_THREAD const Row& row, Function function,
                                TOPS_THREAD Columns& columns, Case<true>) {
    enum { kEach = How == kByRuns ? 1 : int(kRun) };
    TOPS_UNROLL for (int n = 0; n < chunk.runs(); ++n) {
      if (n >= chunk.held) continue;
      const int first = How == kByColumns ? n * kRun : 0;
      TOPS_UNROLL for (int k = 0; k < kRun; ++k) {
        const int to = first + k % kEach;
        const bool adds = How == kByColumns || k >= kEach;
        const V g = chunk.g[n * kRun + k];
        columns.weight[to] =
            fma(g, function.standard.of(chunk.x[n * kRun + k]), adds ? V(columns.weight[to]) : V(0));
        if (HasBiasGrad) columns.bias[to] = adds ? columns.bias[to] + g : V(g);
      }
      if (How != kByColumns)
        store_partials<kEach>(row, row.number, chunk.position(n) / (kRun / kEach), columns, 0);
    }
  }

  template <int N>
  static TOPS_INLINE void store_partials(TOPS_THREAD const Row& row, int64_t owner, Index index,
                                         TOPS_THREAD const Columns& columns, int first) {
    const int64_t offset = row.partial_offset(owner, index);
    Port<W, kPacked>::template store<N>(row.partials(), offset, offset, columns.weight + first, false);
    if (!HasBiasGrad) return;
    Port<W, kPacked>::template store<N>(row.partials(), offset + row.args->bias_partials, offset,
                                        columns.bias + first, false);
  }

  template <class Function>
  static TOPS_INLINE void write(TOPS_THREAD const Chunk& chunk, TOPS_THREAD const Row& row, Function function,
                                TOPS_THREAD Columns& columns) {
    share(chunk, row, function, columns, Case<(How > kByRows)>());
    if (row.args->writes) chunk.write(row, function);
  }

  // ---- A team's work. Teams past the last take no element, but keep up with the others.

  struct Job {
    int64_t row;
    int64_t piece;
    bool exists;
  };

  static TOPS_INLINE Job job_of(TOPS_CONSTANT const RowArgs& args, int64_t team, int turn) {
    if (team >= args.teams) return {0, 0, false};
    if (Holds || args.stage == kWholeRow || args.stage == kMergePieces) {
      const int64_t row = team + turn * args.teams;
      return {least<int64_t>(row, args.count - 1), 0, row < args.count};
    }
    // What was read last is likely still in the cache.
    if (args.stage == kWritePieces) team = args.teams - 1 - team;
    if (args.lane_bits != 0) return {team % args.count, team / args.count, true};
    return {team / args.pieces, team % args.pieces, true};
  }

  // Each returns whether the row needs the fallback.
  static TOPS_INLINE bool take(TOPS_CONSTANT const Args& args, TOPS_THREAD const Row& row, Job job, Team team,
                               TOPS_SHARED Shared& shared, TOPS_THREAD Columns& columns, Case<true>) {
    Chunk chunk;
    chunk.select_range(args.rows, team, 0, job.exists ? Index(args.rows.width) : 0);
    chunk.load(row);
    const Context context = Context::of(args, row);
    Summary summary = nothing();
    if (Centre::kPools)
      summary.guess = team.all_reduce_one<typename Centre::Pool>(guess_of(chunk), shared.workspace);
    summary.centre = Centre::of(summary.guess, row.length());
    summary.sums = team.all_reduce<SumOp>(sums_of(chunk, row, summary.centre, context), shared.workspace);
    const auto outcome = Policy::finish(summary, row, context, job.exists && team.member() == 0);
    if (outcome.is_usual) write(chunk, row, outcome.function, columns);
    return job.exists && !outcome.is_usual;
  }

  static TOPS_INLINE bool take(TOPS_CONSTANT const Args& args, TOPS_THREAD const Row& row, Job job, Team team,
                               TOPS_SHARED Shared& shared, TOPS_THREAD Columns& columns, Case<false>) {
    TOPS_CONSTANT const RowArgs& rows = args.rows;
    const Index start = Index(job.piece * rows.piece_length);
    const Index end = job.exists ? Index(least<int64_t>(start + rows.piece_length, rows.width)) : 0;
    const Index span = Index(L::kDepth) << team.bits;
    const bool leads = job.exists && team.member() == 0;
    const Context context = Context::of(args, row);
    const int64_t of_row = rows.count * rows.pieces + row.number;
    Chunk chunk;

    Summary summary = nothing();
    if (rows.stage == kWritePieces) {
      summary = saved(summary_at(*row.buffers, of_row));
    } else {
      if (rows.stage == kMergePieces) summary = of_pieces(row, team);
      TOPS_ROLLED for (int n = 0; n < rows.chunks; ++n) {
        chunk.select_range(rows, team, start + n * span, end);
        chunk.load(row);
        summary = about(summary, Centre::Pool::merge(summary.guess, guess_of(chunk)),
                        summary.count + V(chunk.held * kRun));
        summary.sums = merge_each<SumOp>(summary.sums, sums_of(chunk, row, summary.centre, context));
      }
      summary = of_team(summary, team, shared);
      if (rows.stage != kWholeRow) {
        const int64_t index =
            rows.stage == kMergePieces ? int64_t(of_row) : row.number * rows.pieces + job.piece;
        if (leads) save(summary, summary_at(*row.buffers, index));
        return false;
      }
    }

    const auto outcome = Policy::finish(summary, row, context, leads && job.piece == 0);
    if (!outcome.is_usual) return job.exists && job.piece == 0;
    if (!rows.writes && How <= kByRows) return false;
    TOPS_ROLLED for (int n = rows.chunks - 1; n >= 0; --n) {
      chunk.select_range(rows, team, start + n * span, end);
      chunk.load(row);
      TOPS_UNROLL for (int k = 0; k < chunk.runs(); ++k) {
        if (chunk.stops_at(k)) break;
        raise(chunk, k, summary.centre);
      }
      write(chunk, row, outcome.function, columns);
    }
    return false;
  }

  // ---- The fallback, for rows that the policy declined. A warp or the whole block takes each.

  static TOPS_INLINE void run_fallback(Thread, TOPS_CONSTANT const Args&, TOPS_THREAD const Buffers&,
                                       TOPS_SHARED Shared&, Team, uint32_t, Case<false>) {}

  static TOPS_INLINE void run_fallback(Thread self, TOPS_CONSTANT const Args& args,
                                       TOPS_THREAD const Buffers& buffers, TOPS_SHARED Shared& shared,
                                       Team team, uint32_t fallback_rows, Case<true>) {
    if (team.member() == 0) shared.needs_fallback[team.number()] = fallback_rows;
    native::barrier();
    const int teams = Threads >> team.bits;
    const Team fallback_team = {self.index, args.rows.general_bits, 0};
    TOPS_ROLLED for (int number = fallback_team.number(); number < teams;
                     number += Threads >> fallback_team.bits) {
      const int64_t owner = int64_t(self.block) * teams + number;
      int turn = 0;
      TOPS_ROLLED for (uint32_t left = shared.needs_fallback[number]; left != 0; left >>= 1, ++turn) {
        if ((left & 1) == 0) continue;
        const Row row = Row::at(args.rows, buffers, job_of(args.rows, owner, turn).row);
        const GeneralRow<L, How, Plain> general = {row, fallback_team, shared.workspace, owner, {}};
        Policy::general(general, Context::of(args, row));
      }
    }
  }

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    TOPS_CONSTANT const RowArgs& rows = args.rows;
    const Team team = {self.index, rows.team_bits, rows.lane_bits};
    const int64_t number = int64_t(self.block) * (Threads >> team.bits) + team.number();
    Columns columns;
    TOPS_UNROLL for (int n = 0; n < (How == kByColumns ? int(L::kDepth) : 0); ++n) {
      columns.weight[n] = 0;
      columns.bias[n] = 0;
    }
    uint32_t needs_fallback = 0;
    TOPS_ROLLED for (int turn = 0; turn < (How == kByColumns ? int(rows.rows_per_team) : 1); ++turn) {
      const Job job = job_of(rows, number, turn);
      const Row row = Row::at(rows, buffers, job.row);
      if (take(args, row, job, team, shared, columns, Case<Holds>())) needs_fallback |= 1u << turn;
    }
    if (How == kByColumns && number < rows.teams) {
      const Row row = Row::at(rows, buffers, 0);
      Chunk chunk;
      chunk.select_range(rows, team, 0, Index(rows.width));
      TOPS_UNROLL for (int n = 0; n < chunk.runs(); ++n) {
        if (n < chunk.held) store_partials<kRun>(row, number, chunk.position(n), columns, n * kRun);
      }
    }
    run_fallback(self, args, buffers, shared, team, needs_fallback, Case<Policy::kHasFallback>());
  }
};

}  // namespace gpu
}  // namespace tops
