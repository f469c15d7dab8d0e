// The elements of one row of a softmax, a norm or a loss: in memory, and in a thread's registers.
#pragma once

namespace tops {
namespace gpu {

// An operand that was not given, whose every element is `Value`.
template <int Value> struct FixedPort {
  using Stored = uint8_t;

  template <int N, class Index> static TOPS_INLINE Pack<uint8_t, N> fetch(Operand, Index, Index) {
    return {};
  }
  template <class W> static LaneOf<W> lane(uint8_t, Format) { return Value; }
  template <int N, class Index, class V>
  static TOPS_INLINE void store(Operand, Index, Index, TOPS_THREAD const V*, bool) {}
};

// A thread holds `Depth` elements at once, and moves `Run` neighbours at a time. With a Run of 0 it has the
// same elements, and moves them one by one in loops that are not unrolled, which compiles faster. With
// `HasScalarParameters` a row has one weight and one bias for all its elements.
template <class Work, class I, int Rank, int Run, int Depth, bool HasScalarParameters, class OutPort,
          class XPort, class GPort, class WeightPort, class BiasPort>
struct RowLayout {
  enum {
    kRank = Rank,
    kUnrolls = Run != 0,
    kRun = Run != 0 ? Run : 1,
    kDepth = Depth,
    kHasScalarParameters = HasScalarParameters
  };
  using W = Work;
  using Index = I;
  using Out = OutPort;
  using X = XPort;
  using G = GPort;
  using Weight = WeightPort;
  using Bias = BiasPort;
};

// It is kept out of line, since a row's kernel would have a hundred copies of it.
template <class Index>
TOPS_OUTLINE Index offset_in_any(TOPS_CONSTANT const Nest<RowArgs::kOperands>& nest, int operand,
                                 Index index) {
  Index offset = 0;
  int axis = 0;
  TOPS_ROLLED for (; axis + 1 < nest.rank; ++axis) {
    const Index outer = divide(index, nest.axes[axis]);
    offset += (index - outer * Index(nest.axes[axis].extent)) * Index(nest.strides[axis][operand]);
    index = outer;
  }
  return offset + index * Index(nest.strides[axis][operand]);
}

template <class L> struct RowInMemory {
  using W = typename L::W;
  using V = Lane<W>;
  using Index = typename L::Index;

  TOPS_CONSTANT const RowArgs* args;
  TOPS_THREAD const Buffers* buffers;
  Offsets<int64_t, RowArgs::kWithExtras> start;
  int64_t number;

  static TOPS_INLINE RowInMemory at(TOPS_CONSTANT const RowArgs& args, TOPS_THREAD const Buffers& buffers,
                                    int64_t number) {
    RowInMemory row = {&args, &buffers, {}, number};
    int axis = 0;
    TOPS_ROLLED for (; axis + 1 < args.rows.rank; ++axis) {
      const int64_t outer = number / args.rows.axes[axis].extent;
      row.advance(axis, number - outer * args.rows.axes[axis].extent);
      number = outer;
    }
    row.advance(axis, number);
    return row;
  }

  TOPS_INLINE void advance(int axis, int64_t steps) {
    TOPS_UNROLL for (int n = 0; n < RowArgs::kWithExtras; ++n) {
      start.at[n] += steps * args->rows.strides[axis][n];
    }
  }

  V length() const { return V(args->width); }
  Operand operand(int n) const { return {buffers->at[n] + start.at[n], args->formats[n]}; }
  Index step(int n) const { return Index(args->elements.strides[0][n]); }
  TOPS_INLINE Index offset(int n, Index i) const {
    if (L::kRank != 0) return locate<L::kRank, RowArgs::kOperands>(args->elements, i).at[n];
    return args->elements.rank == 1 ? i * step(n) : offset_in_any(args->elements, n, i);
  }

  template <class P> TOPS_INLINE V lane(int n, typename P::Stored element) const {
    return P::template lane<W>(element, args->formats[n]);
  }
  template <class P> TOPS_INLINE V read(int n, Index i) const {
    return load_one<W, P>(operand(n), offset(n, i));
  }

  TOPS_INLINE Terms<V> terms(Index i) const {
    return {read<typename L::X>(RowArgs::kX, i), read<typename L::G>(RowArgs::kGrad, i),
            read<typename L::Weight>(RowArgs::kWeight, i), read<typename L::Bias>(RowArgs::kBias, i)};
  }

  template <int N> TOPS_INLINE void store(Index at, TOPS_THREAD const V* values) const {
    L::Out::template store<N>(operand(RowArgs::kOut), at, step(RowArgs::kOut), values, false);
  }

  // For kByRows.
  TOPS_INLINE void store_gradients(V of_weight, V of_bias) const {
    if (args->has_weight_grad) AnyFloat<W>::store(operand(RowArgs::kFirstExtra), 0, of_weight);
    if (args->has_bias_grad) AnyFloat<W>::store(operand(RowArgs::kSecondExtra), 0, of_bias);
  }

  // For the other kinds of ParameterGradients: where the weight's partial sum `index` of a row or a team
  // goes.
  TOPS_INLINE int64_t partial_offset(int64_t owner, Index index) const {
    return owner * args->partial_steps[0] + index * args->partial_steps[1];
  }
  Operand partials() const { return {buffers->at[RowArgs::kPartials], Format{}}; }
};

// The runs of a row that one thread holds. Its x and g are read once. The weight and the bias are read where
// they are used, since many rows share them and so keep them in the cache.
template <class L> struct RowChunk {
  using V = Lane<typename L::W>;
  using Index = typename L::Index;
  enum { kRun = L::kRun, kRuns = L::kDepth / kRun, kGroup = L::kUnrolls && kRun < 4 ? 8 / kRun : 1 };
  struct Run {
    Terms<V> at[kRun];
  };

  Index first;
  int32_t run_bits;
  int32_t step_bits;
  int32_t held;  // how many of its runs are in the row
  int32_t last;
  V x[L::kDepth];
  V g[L::kDepth];
  V weight;  // if the row has only one
  V bias;

  // Selects this thread's elements from those in [start, end).
  TOPS_INLINE void select_range(TOPS_CONSTANT const RowArgs& args, Team team, Index start, Index end) {
    run_bits = args.run_bits;
    step_bits = team.bits + run_bits;
    first = start + (Index(team.member()) << run_bits);
    const Index runs = first < end ? ((end - first - 1) >> step_bits) + 1 : 0;
    // A bound that the compiler knew would let it unroll.
    held = int32_t(L::kUnrolls ? least<Index>(runs, kRuns) : least<Index>(runs << run_bits, args.depth));
    last = held == 0 ? 0 : held - 1;
    if (held == 0) first = 0;
  }

  // The bound of each loop over the runs.
  int runs() const { return L::kUnrolls ? int(kRuns) : int(held); }

  Index position(int n) const {
    if (L::kUnrolls) return first + Index(n) * (Index(1) << step_bits);
    return first + (Index(n >> run_bits) << step_bits) + (n & ((1 << run_bits) - 1));
  }

  // Short runs are not worth a branch each. So a loop stops at the first group that is wholly past the row's
  // end, and within a group only a sum asks whether the row `has` the run.
  bool stops_at(int n) const { return n % kGroup == 0 && n >= held; }
  bool has(int n) const { return n % kGroup == 0 || n < held; }

  // A run that is not there repeats the last that is, so that no access needs a branch.
  TOPS_INLINE Index offset(TOPS_THREAD const RowInMemory<L>& row, int operand, int n) const {
    n = least<int>(n, last);
    if (L::kRank != 1) return row.offset(operand, position(n));
    return first * row.step(operand) + Index(n) * (row.step(operand) * (Index(1) << step_bits));
  }

  template <class P>
  TOPS_INLINE Pack<typename P::Stored, kRun> fetch(TOPS_THREAD const RowInMemory<L>& row, int operand,
                                                   int n) const {
    return P::template fetch<kRun>(row.operand(operand), offset(row, operand, n), row.step(operand));
  }

  // Every element is asked for before the first is looked at.
  TOPS_INLINE void load(TOPS_THREAD const RowInMemory<L>& row) {
    using X = typename L::X;
    using G = typename L::G;
    Pack<typename X::Stored, kRun> xs[kRuns];
    Pack<typename G::Stored, kRun> gs[kRuns];
    TOPS_UNROLL for (int n = 0; n < runs(); ++n) {
      xs[n] = fetch<X>(row, RowArgs::kX, n);
      gs[n] = fetch<G>(row, RowArgs::kGrad, n);
    }
    if (L::kHasScalarParameters) {
      weight = row.template read<typename L::Weight>(RowArgs::kWeight, 0);
      bias = row.template read<typename L::Bias>(RowArgs::kBias, 0);
    }
    TOPS_UNROLL for (int n = 0; n < runs() * kRun; ++n) {
      x[n] = row.template lane<X>(RowArgs::kX, xs[n / kRun].at[n % kRun]);
      g[n] = row.template lane<G>(RowArgs::kGrad, gs[n / kRun].at[n % kRun]);
    }
  }

  TOPS_INLINE Run terms(TOPS_THREAD const RowInMemory<L>& row, int n) const {
    using Weight = typename L::Weight;
    using Bias = typename L::Bias;
    const auto weights = fetch<Weight>(row, RowArgs::kWeight, n);
    const auto biases = fetch<Bias>(row, RowArgs::kBias, n);
    Run run;
    TOPS_UNROLL for (int k = 0; k < kRun; ++k) {
      run.at[k] = Terms<V>{
          x[n * kRun + k], g[n * kRun + k],
          L::kHasScalarParameters ? V(weight) : row.template lane<Weight>(RowArgs::kWeight, weights.at[k]),
          L::kHasScalarParameters ? V(bias) : row.template lane<Bias>(RowArgs::kBias, biases.at[k])};
    }
    return run;
  }

  // An element is only ever read by the thread that writes it, so the output may be an input.
  template <class Function>
  TOPS_INLINE void write(TOPS_THREAD const RowInMemory<L>& row, Function function) const {
    TOPS_UNROLL for (int n = 0; n < runs(); ++n) {
      if (stops_at(n)) break;
      const Run run = terms(row, n);
      V values[kRun];
      TOPS_UNROLL for (int k = 0; k < kRun; ++k) values[k] = function(run.at[k]);
      row.template store<kRun>(offset(row, RowArgs::kOut, n), values);
    }
  }
};

// The Row of formula/normalise.h, for the fallback path. Each pass reads it anew. `Change` gives the x that
// passes see, and `How` is one of ParameterGradients.
template <class L, int How, class Change> struct GeneralRow {
  using W = typename L::W;
  using V = Lane<W>;
  using Index = typename L::Index;

  RowInMemory<L> row;
  Team team;
  TOPS_SHARED Slot<V>* workspace;
  int64_t left_by;  // which team
  Change change;

  V length() const { return row.length(); }
  bool writes() const { return row.args->writes != 0; }

  template <class Pass> TOPS_INLINE Sums<V> sum(Pass pass) const {
    Cascade<Metric, V, kMaxLevels> cascade;
    cascade.clear();
    Index i = team.member();
    TOPS_ROLLED for (int64_t leaf = 1; i < width(); ++leaf) {
      Sums<V> sums = no_sums<V>();
      TOPS_ROLLED for (int n = 0; n < kLeafDepth && i < width(); ++n, i += team.size()) {
        sums = pass.step(sums, terms(i));
      }
      cascade.add(sums, leaf);
    }
    const Sums<V> own = cascade.total();
    const Pair<V> both = total(Pair<V>{own.a, Pass::kSums > 1 ? V(own.b) : V(0)});
    return {both.x, both.y, V(0)};
  }

  template <class Function> TOPS_INLINE V greatest(Function function) const {
    V best = V::lowest();
    TOPS_ROLLED for (Index i = team.member(); i < width(); i += team.size()) {
      best = max_unordered(best, function(terms(i)));
    }
    return team.all_reduce_one<MaxOp>(best, workspace);
  }

  template <class Function> TOPS_INLINE Pair<V> front(Function function) const {
    Pair<V> own = {V(0), V(0)};
    if (team.member() == 0) own = function(terms(0));
    return total(own);
  }

  template <class Function> TOPS_INLINE void rarely(Function function) const { function(*this); }

  template <class Function> TOPS_INLINE GeneralRow<L, How, Function> with(Function function) const {
    return {row, team, workspace, left_by, function};
  }

  template <class Function> struct GradientTerms {
    enum { kSums = 2 };
    Function function;
    Sums<V> step(Sums<V> s, Terms<V> t) const { return {s.a + function(t), s.b + t.g, s.c}; }
  };

  template <class Function> TOPS_INLINE void share(Function function) const {
    const GradientTerms<Function> both = {function};
    if (How == kNoParameterGradients) return;
    if (How == kByRows) {
      const Sums<V> sums = sum(both);
      if (team.member() == 0) row.store_gradients(sums.a, sums.b);
      return;
    }
    enum { kEach = How == kByRuns ? int(L::kRun) : 1 };
    const int64_t owner = How == kByColumns ? int64_t(left_by) : int64_t(row.number);
    TOPS_ROLLED for (Index index = team.member(); index < width() / kEach; index += team.size()) {
      Sums<V> sums = no_sums<V>();
      TOPS_ROLLED for (int k = 0; k < kEach; ++k) sums = both.step(sums, terms(index * kEach + k));
      put_partial(row.partial_offset(owner, index), sums.a);
      if (row.args->has_bias_grad)
        put_partial(row.partial_offset(owner, index) + row.args->bias_partials, sums.b);
    }
  }

  template <class Function> TOPS_INLINE void write(Function function) const {
    TOPS_ROLLED for (Index i = team.member(); i < width(); i += team.size()) {
      const V value = function(terms(i));
      row.template store<1>(row.offset(RowArgs::kOut, i), &value);
    }
  }

  // ---- Its own steps

  Index width() const { return Index(row.args->width); }

  TOPS_INLINE Terms<V> terms(Index i) const {
    Terms<V> t = row.terms(i);
    t.x = change(t);
    return t;
  }

  TOPS_INLINE Pair<V> total(Pair<V> own) const {
    const Accumulators<V, 2> sums = team.all_reduce<SumOp>(Accumulators<V, 2>{{own.x, own.y}}, workspace);
    return {sums.at[0], sums.at[1]};
  }

  TOPS_INLINE void put_partial(int64_t offset, V share) const {
    if (How == kByColumns) share = share + load_one<W, Port<W, kStrided>>(row.partials(), offset);
    store_one<Port<W, kStrided>>(row.partials(), offset, share);
  }
};

}  // namespace gpu
}  // namespace tops
