// The Row of formula/normalise.h. A warp or a whole block shares a row, and each pass reads it anew.
#pragma once

namespace tops {
namespace gpu {

template <class V> struct WarpResults { Slot<Pair<V>> at[kBlockThreads / kWarp]; };

struct Adding {
  template <class V> static Pair<V> merge(Pair<V> a, Pair<V> b) { return {a.x + b.x, a.y + b.y}; }
};
struct Greatest {
  template <class V> static Pair<V> merge(Pair<V> a, Pair<V> b) { return {maximum(a.x, b.x), a.y}; }
};

// `Change` gives the x that passes see.
template <class W, class Ports, class Change> struct TeamRow {
  using V = LaneOf<W>;
  using Args = NormArgs;

  Thread self;
  TOPS_CONSTANT const Args* args;
  TOPS_THREAD const Buffers* buffers;
  TOPS_SHARED WarpResults<V>* results;
  Offsets<int64_t, Args::kOperands> start;
  Change change;

  V length() const { return V(args->width); }
  bool writes() const { return args->writes != 0; }

  template <class Pass> TOPS_INLINE Sums<V> sum(Pass pass) const {
    Cascade<Metric, V, kMostLevels> cascade;
    cascade.clear();
    int64_t i = first();
    TOPS_ROLLED for (int64_t leaf = 1; i < args->width; ++leaf) {
      Sums<V> sums = no_sums<V>();
      TOPS_ROLLED for (int n = 0; n < kLeafDepth && i < args->width; ++n, i += args->team) sums =
          pass.step(sums, terms(i));
      cascade.add(sums, leaf);
    }
    const Sums<V> own = cascade.total();
    const Pair<V> total = agree<Adding>(Pair<V>{own.a, Pass::kSums > 1 ? V(own.b) : V(0)});
    return {total.x, total.y, V(0)};
  }

  template <class Function> TOPS_INLINE V greatest(Function function) const {
    V best = V::lowest();
    for (int64_t i = first(); i < args->width; i += args->team)
      best = max_unordered(best, function(terms(i)));
    return agree<Greatest>(Pair<V>{best, V(0)}).x;
  }

  template <class Function> TOPS_INLINE Pair<V> front(Function function) const {
    Pair<V> own = {V(0), V(0)};
    if (first() == 0) own = function(terms(0));
    return agree<Adding>(own);
  }

  template <class Function> TOPS_INLINE void rarely(Function function) const { function(*this); }

  template <class Function> TOPS_INLINE TeamRow<W, Ports, Function> with(Function function) const {
    return {self, args, buffers, results, start, function};
  }

  template <class Function> TOPS_INLINE void share(Function function) const {
    if (args->shares) put<Port<W, kStrided>>(Args::kShare, function);
  }

  template <class Function> TOPS_INLINE void write(Function function) const {
    put<typename Ports::Out>(Args::kOut, function);
  }

  // ---- Its own steps

  int64_t first() const { return self.index % args->team; }
  Operand operand(int n) const { return {buffers->at[n], args->formats[n]}; }

  TOPS_INLINE int64_t offset(int n, int64_t i) const {
    return start.at[n] + locate<Ports::kRank, Args::kOperands>(args->elements, i).at[n];
  }

  template <class P> TOPS_INLINE V read(int n, int64_t i) const {
    return load_one<W, P>(operand(n), offset(n, i));
  }

  TOPS_INLINE Terms<V> terms(int64_t i) const {
    Terms<V> t = {read<typename Ports::X>(Args::kX, i), read<typename Ports::G>(Args::kGrad, i),
                  read<typename Ports::Weight>(Args::kWeight, i), read<typename Ports::Bias>(Args::kBias, i)};
    t.x = change(t);
    return t;
  }

  // An element is only ever read by the thread that writes it, so the output may be an input.
  template <class P, class Function> TOPS_INLINE void put(int n, Function function) const {
    for (int64_t i = first(); i < args->width; i += args->team)
      store_one<P>(operand(n), offset(n, i), function(terms(i)));
  }

  // Every thread of the team gets the same bits.
  template <class M> TOPS_INLINE Pair<V> agree(Pair<V> own) const {
    TOPS_UNROLL for (int distance = 1; distance < kWarp; distance *= 2) {
      own = M::merge(own, Pair<V>{exchange(own.x, distance), exchange(own.y, distance)});
    }
    if (args->team == kWarp) return own;
    if (self.index % kWarp == 0) results->at[self.index / kWarp] = to_slot(own);
    native::barrier();
    own = from_slot(results->at[0]);
    TOPS_UNROLL for (int warp = 1; warp < kBlockThreads / kWarp; ++warp) {
      own = M::merge(own, from_slot(results->at[warp]));
    }
    native::barrier();
    return own;
  }
};

template <int Rank, class OutPort, class XPort, class GPort, class WeightPort, class BiasPort>
struct NormPorts {
  enum { kRank = Rank };
  using Out = OutPort;
  using X = XPort;
  using G = GPort;
  using Weight = WeightPort;
  using Bias = BiasPort;
};

template <template <class> class Formula, bool Forward, class W, class Ports> struct Normalise {
  using Args = NormArgs;
  using V = LaneOf<W>;
  using Shared = WarpResults<V>;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const int64_t index = self.in_grid() / args.team;
    if (index >= args.count) return;
    const TeamRow<W, Ports, Plain> row = {
        self, &args, &buffers, &shared, locate<0, Args::kOperands>(args.rows, index), {}};
    if (Forward) {
      Formula<V>::forward(row, parameter_in<W>(args.eps));
    } else {
      Formula<V>::backward(row, parameter_in<W>(args.eps));
    }
  }
};

}  // namespace gpu
}  // namespace tops
