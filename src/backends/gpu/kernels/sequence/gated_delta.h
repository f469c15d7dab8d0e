// gated_delta, step by step, with the state in registers.
//
// The columns of a head's state do not depend on each other. A warp runs the whole sequence on a few of them,
// and each of its threads has every 32nd row.
#pragma once

namespace tops {
namespace gpu {

template <class W, int Rows, int Columns> struct DeltaWarp {
  using Args = DeltaArgs;
  using V = Lane<W>;

  // A thread's part of a vector that has an entry for each row of the state, or for each column.
  struct Column {
    V at[Rows];
  };
  struct Row {
    V at[Columns];
  };
  struct Tile {
    Row rows[Rows];
  };

  TOPS_CONSTANT const Args* args;
  TOPS_THREAD const Buffers* buffers;
  int64_t head;  // in the whole batch
  int64_t first_column;
  int32_t lane;
  int64_t length;

  static TOPS_INLINE DeltaWarp open(Thread self, TOPS_CONSTANT const Args& args,
                                    TOPS_THREAD const Buffers& buffers) {
    const int64_t head = self.block / args.strips;
    const int64_t warp = self.block % args.strips * (kBlockThreads / kWarp) + self.index / kWarp;
    return {&args,          &buffers,           head,
            warp * Columns, self.index % kWarp, length_of(args, buffers, head / args.heads)};
  }

  TOPS_INLINE bool has_columns() const { return first_column < args->value_width; }
  // The index of a step's beta.
  TOPS_INLINE int64_t place(int64_t step) const {
    return (head / args->heads * args->steps + step) * args->heads + head % args->heads;
  }
  TOPS_INLINE V element(int n, int64_t i) const { return W(array_at<W>(*buffers, n)[i]); }

  // Entries past the state's edges are 0.
  TOPS_INLINE Column column(int n, int64_t start, int64_t stride) const {
    Column x;
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
      x.at[r] = 0;
      if (lane + r * kWarp < args->width) x.at[r] = element(n, start + (lane + r * kWarp) * stride);
    }
    return x;
  }
  TOPS_INLINE Row row(int n, int64_t index, bool is_inside) const {
    Row x;
    TOPS_UNROLL for (int c = 0; c < Columns; ++c) {
      x.at[c] = 0;
      if (is_inside && first_column + c < args->value_width)
        x.at[c] = element(n, index * args->value_width + first_column + c);
    }
    return x;
  }
  TOPS_INLINE void write_row(TOPS_GLOBAL W* to, int64_t index, Row x) const {
    TOPS_UNROLL for (int c = 0; c < Columns; ++c) {
      if (first_column + c < args->value_width)
        to[index * args->value_width + first_column + c] = x.at[c].value;
    }
  }
  TOPS_INLINE Tile read_state(int n, bool is_given) const {
    Tile x;
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) x.rows[r] =
        row(n, head * args->width + lane + r * kWarp, is_given && lane + r * kWarp < args->width);
    return x;
  }
  TOPS_INLINE void write_state(Tile x) const {
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
      if (lane + r * kWarp < args->width)
        write_row(array_at<W>(*buffers, Args::kNewState), head * args->width + lane + r * kWarp, x.rows[r]);
    }
  }

  struct Step {
    Column q;
    Column k;
    Column decay;
    Row v;
    V beta;
  };

  TOPS_INLINE Step step_at(int64_t i) const {
    const int64_t keys = i / args->group * args->width;
    const int64_t stride = args->decays_by_row;
    return {column(Args::kQ, keys, 1), column(Args::kK, keys, 1),
            column(Args::kDecay, stride != 0 ? i * args->width : i, stride), row(Args::kV, i, true),
            element(Args::kBeta, i)};
  }

  static TOPS_INLINE Row scaled(Row x, V factor) {
    TOPS_UNROLL for (int c = 0; c < Columns; ++c) x.at[c] = x.at[c] * factor;
    return x;
  }
  static TOPS_INLINE V dot(Row x, Row y) {
    V sum = 0;
    TOPS_UNROLL for (int c = 0; c < Columns; ++c) sum = fma(x.at[c], y.at[c], sum);
    return sum;
  }
  static TOPS_INLINE Tile decayed(Tile x, Column decay) {
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) x.rows[r] = scaled(x.rows[r], decay.at[r]);
    return x;
  }
  static TOPS_INLINE Tile plus_outer(Tile x, Column left, Row right) {
    TOPS_UNROLL for (int n = 0; n < Rows * Columns; ++n) {
      TOPS_THREAD V& entry = x.rows[n / Columns].at[n % Columns];
      entry = fma(left.at[n / Columns], right.at[n % Columns], entry);
    }
    return x;
  }
  // The transpose of the state times a key. The whole warp must call.
  static TOPS_INLINE Row recall(Tile x, Column key) {
    Row sums;
    TOPS_UNROLL for (int c = 0; c < Columns; ++c) {
      V sum = 0;
      TOPS_UNROLL for (int r = 0; r < Rows; ++r) sum = fma(x.rows[r].at[c], key.at[r], sum);
      sums.at[c] = along_row<kWarp, SumOp>(sum);
    }
    return sums;
  }
  // These two take the state after its decay.
  static TOPS_INLINE Row error_of(Tile x, Step step) {
    Row error = recall(x, step.k);
    TOPS_UNROLL for (int c = 0; c < Columns; ++c) error.at[c] = step.v.at[c] - error.at[c];
    return error;
  }
  static TOPS_INLINE Tile updated(Tile x, Step step) {
    return plus_outer(x, step.k, scaled(error_of(x, step), step.beta));
  }
};

template <class W, int Rows> struct GatedDelta {
  using Args = DeltaArgs;
  using Warp = DeltaWarp<W, Rows, Args::kForwardColumns>;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const Warp warp = Warp::open(self, args, buffers);
    if (!warp.has_columns()) return;
    typename Warp::Tile state = warp.read_state(Args::kState, args.has_state != 0);
    int64_t place = warp.place(0);
    typename Warp::Step next = {};
    if (warp.length > 0) next = warp.step_at(place);
    TOPS_ROLLED for (int64_t n = 0; n < warp.length; ++n, place += args.heads) {
      // The next step's operands arrive while this one is computed.
      const typename Warp::Step step = next;
      if (n + 1 < warp.length) next = warp.step_at(place + args.heads);
      state = Warp::updated(Warp::decayed(state, step.decay), step);
      const typename Warp::Row result =
          Warp::scaled(Warp::recall(state, step.q), parameter_in<W>(args.scale));
      if (warp.lane == 0) warp.write_row(array_at<W>(buffers, Args::kOut), place, result);
    }
    warp.write_state(state);
  }
};

// A first run of the sequence saves the state at the start of each segment. Then each segment, from the last,
// is run again to save its states, and is walked backwards.
template <class W, int Rows> struct GatedDeltaGradient {
  using Args = DeltaArgs;
  using V = Lane<W>;
  using Warp = DeltaWarp<W, Rows, Args::kBackwardColumns>;
  using Tile = typename Warp::Tile;
  using Row = typename Warp::Row;
  using Step = typename Warp::Step;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1, kWarps = kBlockThreads / kWarp };
  enum { kColumns = Args::kBackwardColumns, kParts = Args::kBetaParts + 1 };

  struct Shared {
    Slot<V> parts[kParts][kWarps][kWarp];
  };

  // A thread's terms of the gradients that are summed over the columns.
  struct Terms {
    V at[Rows][kParts];
  };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const Warp warp = Warp::open(self, args, buffers);
    const int64_t segments = (warp.length + args.segment - 1) / args.segment;
    Tile state = warp.read_state(Args::kState, args.has_state != 0);
    TOPS_ROLLED for (int64_t n = 0; warp.has_columns() && n < segments; ++n) {
      save(saved(self, warp, args.segment + n), state);
      if (n + 1 < segments) state = run_segment(self, warp, state, n * args.segment, args.segment, false);
    }
    Tile grad = warp.read_state(Args::kNewState, true);
    TOPS_ROLLED for (int64_t n = segments - 1; n >= 0; --n) {
      const int64_t first = n * args.segment;
      const int64_t count = least<int64_t>(args.segment, warp.length - first);
      if (warp.has_columns())
        run_segment(self, warp, restore(saved(self, warp, args.segment + n)), first, count, true);
      TOPS_ROLLED for (int64_t i = count - 1; i >= 0; --i) {
        Terms terms = {};
        if (warp.has_columns())
          terms = step_back(warp, warp.place(first + i), restore(saved(self, warp, i)), grad);
        write_sums(self, warp, warp.place(first + i), terms, shared);
      }
    }
    warp.write_state(grad);
  }

  static TOPS_INLINE TOPS_GLOBAL W* region(Warp warp, int n) {
    return array_at<W>(*warp.buffers, Args::kWork) + warp.args->regions[n];
  }

  // A block has room for one segment's states, and then for each segment's first. No thread reads another's.
  static TOPS_INLINE TOPS_GLOBAL W* saved(Thread self, Warp warp, int64_t n) {
    const int64_t index = self.block * (warp.args->segment + warp.args->segments) + n;
    return region(warp, Args::kHistory) + index * (Rows * kColumns * kThreads) + self.index;
  }
  static TOPS_INLINE void save(TOPS_GLOBAL W* to, Tile x) {
    TOPS_UNROLL for (int n = 0; n < Rows * kColumns; ++n) to[n * kThreads] =
        x.rows[n / kColumns].at[n % kColumns].value;
  }
  static TOPS_INLINE Tile restore(TOPS_GLOBAL const W* from) {
    Tile x;
    TOPS_UNROLL for (int n = 0; n < Rows * kColumns; ++n) x.rows[n / kColumns].at[n % kColumns] =
        W(from[n * kThreads]);
    return x;
  }

  static TOPS_INLINE Tile run_segment(Thread self, Warp warp, Tile state, int64_t first, int64_t count,
                                      bool saves) {
    TOPS_ROLLED for (int64_t i = 0; i < count; ++i) {
      const Step step = warp.step_at(warp.place(first + i));
      state = Warp::decayed(state, step.decay);
      if (saves) save(saved(self, warp, i), state);
      state = Warp::updated(state, step);
    }
    return state;
  }

  // Takes `grad` from after a step to before it. `old` is the state after that step's decay.
  static TOPS_INLINE Terms step_back(Warp warp, int64_t place, Tile old, TOPS_THREAD Tile& grad) {
    const Step step = warp.step_at(place);
    const Row error = Warp::error_of(old, step);
    const Row change = Warp::scaled(error, step.beta);
    const Row by_result = Warp::scaled(warp.row(Args::kOut, place, true), parameter_in<W>(warp.args->scale));
    const Tile state = Warp::plus_outer(old, step.k, change);
    const Tile by_state = Warp::plus_outer(grad, step.q, by_result);
    const Row by_change = Warp::recall(by_state, step.k);
    const Row by_value = Warp::scaled(by_change, step.beta);
    const Tile by_old = Warp::plus_outer(by_state, step.k, Warp::scaled(by_value, V(-1)));
    if (warp.lane == 0) warp.write_row(region(warp, Args::kVGradient), place, by_value);
    grad = Warp::decayed(by_old, step.decay);
    Terms terms;
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
      terms.at[r][Args::kQParts] = Warp::dot(state.rows[r], by_result);
      terms.at[r][Args::kKParts] = Warp::dot(by_state.rows[r], change) - Warp::dot(old.rows[r], by_value);
      terms.at[r][Args::kDecayParts] = Warp::dot(by_old.rows[r], old.rows[r]);
      terms.at[r][Args::kBetaParts] = Warp::dot(by_change, error);
    }
    return terms;
  }

  // Adds up the warps' terms, in a fixed order. The whole block must call.
  static TOPS_INLINE void write_sums(Thread self, Warp warp, int64_t place, Terms terms,
                                     TOPS_SHARED Shared& shared) {
    const int own = self.index / kWarp;
    const int64_t strip = place * warp.args->strips + self.block % warp.args->strips;
    const int64_t extent = own == Args::kBetaParts ? 1 : warp.args->width;
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
      if (r * kWarp >= warp.args->width) continue;
      TOPS_UNROLL for (int n = 0; n < kParts; ++n) shared.parts[n][own][warp.lane] = to_slot(terms.at[r][n]);
      native::barrier();
      if (own < kParts && warp.lane + r * kWarp < extent) {
        V sum = 0;
        TOPS_UNROLL for (int n = 0; n < kWarps; ++n) sum = sum + from_slot(shared.parts[own][n][warp.lane]);
        region(warp, own)[strip * extent + warp.lane + r * kWarp] = sum.value;
      }
      native::barrier();
    }
  }
};

}  // namespace gpu
}  // namespace tops
