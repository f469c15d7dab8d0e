// This folder holds the elementwise kernels. Those here apply a function to every element, and random.h has
// those that draw random numbers. `Function::apply(inputs, args)` gives a lane, a mask, or a Pair for two
// outputs.
//
// The host (gpu/elementwise/driver.cpp) generates `Function` from an expression. It names a Map by its
// operands, index type, rank, pack width and unrolling:
//
//   instance("Map", operands_name(output, name), index_, rank_argument(nest_), width, unroll)
#pragma once

namespace tops {
namespace gpu {

template <class R> R output_of(R result, int /*output*/) { return result; }
template <class V> V output_of(Pair<V> result, int output) { return output == 0 ? result.x : result.y; }

// The operands of a map: `Outputs` through one kind of port, then the inputs.
template <class Function, class W, class Out, int Outputs, class... In> struct Operands {
  using V = LaneOf<W>;
  using Working = W;
  enum { kInputs = sizeof...(In), kCount = Outputs + kInputs, kFirstInput = Outputs };

  // A thread's inputs at N positions.
  template <int N> struct Values { V at[N][kInputs]; };

  // Calls reader.read<P>(input) with each input's port.
  template <class Reader> static TOPS_INLINE void for_each_input(TOPS_THREAD Reader& reader) {
    int input = 0;
    const int in_order[] = {(reader.template read<In>(input++), 0)...};
    (void)in_order;
  }

  template <int N, class Index>
  static TOPS_INLINE void write(TOPS_CONSTANT const MapArgs& args, TOPS_THREAD const Buffers& buffers,
                                Offsets<Index, kCount> offsets, TOPS_THREAD const V (*inputs)[kInputs]) {
    decltype(output_of(Function::apply(inputs[0], args), 0)) results[Outputs][N];
    TOPS_UNROLL for (int n = 0; n < N; ++n) {
      const auto result = Function::apply(inputs[n], args);
      TOPS_UNROLL for (int output = 0; output < Outputs; ++output) results[output][n] =
          output_of(result, output);
    }
    TOPS_UNROLL for (int output = 0; output < Outputs; ++output) {
      Out::template store<N>(Operand{buffers.at[output], args.formats[output]}, offsets.at[output],
                             Index(args.steps[output]), results[output], args.saturate != 0);
    }
  }
};

// Reads `Width` neighbouring elements of each input.
template <class Ops, class Index, int Width> struct ChunkReader {
  TOPS_CONSTANT const MapArgs& args;
  TOPS_THREAD const Buffers& buffers;
  Offsets<Index, Ops::kCount> offsets;
  TOPS_THREAD typename Ops::template Values<Width>& values;

  template <class P> TOPS_INLINE void read(int input) {
    const int port = Ops::kFirstInput + input;
    const Operand from = {buffers.at[port], args.formats[port]};
    const auto pack = P::template fetch<Width>(from, offsets.at[port], Index(args.steps[port]));
    TOPS_UNROLL for (int n = 0; n < Width; ++n) {
      values.at[n][input] = P::template lane<typename Ops::Working>(pack.at[n], from.format);
    }
  }
};

// Each thread takes `Unroll` chunks of `Width` elements, and issues all the loads before it uses any.
template <class Ops, class Index, int Rank, int Width, int Unroll> struct Map {
  using Args = MapArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const Index first = Index(self.block) * (Unroll * kThreads) + self.index;
    const Index chunks = Index(args.chunks);
    Offsets<Index, Ops::kCount> offsets[Unroll];
    typename Ops::template Values<Width> values[Unroll];
    TOPS_UNROLL for (int u = 0; u < Unroll; ++u) {
      // Reading the last chunk again is cheaper than a branch between two reads.
      offsets[u] = locate<Rank, Ops::kCount>(args.nest, least<Index>(first + u * kThreads, chunks - 1));
      ChunkReader<Ops, Index, Width> reader = {args, buffers, offsets[u], values[u]};
      Ops::for_each_input(reader);
    }
    TOPS_UNROLL for (int u = 0; u < Unroll; ++u) {
      if (first + u * kThreads < chunks) Ops::template write<Width>(args, buffers, offsets[u], values[u].at);
    }
    if (Rank == 1 && Width > 1 && first < Index(args.tail)) run_one(args, buffers, chunks * Width + first);
  }

  static TOPS_INLINE void run_one(TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                                  Index index) {
    typename Ops::template Values<1> values;
    ChunkReader<Ops, Index, 1> reader = {args, buffers, {}, values};
    TOPS_UNROLL for (int port = 0; port < Ops::kCount; ++port) reader.offsets.at[port] =
        index * Index(args.steps[port]);
    Ops::for_each_input(reader);
    Ops::template write<1>(args, buffers, reader.offsets, values.at);
  }
};

// Each block takes a square tile. A staged input is read down its columns, along which it is dense, and
// transposed in shared memory.
template <class Ops, class Index, int Side> struct TiledMap {
  using Args = MapArgs;
  using W = typename Ops::Working;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };
  enum { kLines = kThreads / Side, kEach = Side / kLines };

  struct Shared {
    Slot<typename Ops::V> tile[Side][Side + 1];  // the odd pitch spreads a column over the banks
  };

  struct Tile {
    TOPS_CONSTANT const Args& args;
    TOPS_THREAD const Buffers& buffers;
    TOPS_SHARED Shared& shared;
    Offsets<Index, Ops::kCount> corner;
    int last_row;
    int last_column;
    int along;  // the thread's position in a line of the tile
    int line;   // and its first line
    typename Ops::template Values<kEach> values;

    Index offset(int port, int row, int column) const {
      return corner.at[port] + least(row, last_row) * Index(args.row_steps[port]) +
             least(column, last_column) * Index(args.steps[port]);
    }

    template <class P> TOPS_INLINE void read(int input) {
      const int port = Ops::kFirstInput + input;
      const Operand from = {buffers.at[port], args.formats[port]};
      TOPS_UNROLL for (int n = 0; n < kEach; ++n) {
        const int other = line + n * kLines;
        values.at[n][input] =
            load_one<W, P>(from, P::kIsStaged ? offset(port, along, other) : offset(port, other, along));
      }
      if (!P::kIsStaged) return;
      if (input > 0) native::barrier();
      TOPS_UNROLL for (int n = 0; n < kEach; ++n) shared.tile[along][line + n * kLines] =
          to_slot(values.at[n][input]);
      native::barrier();  // the tile is whole
      TOPS_UNROLL for (int n = 0; n < kEach; ++n) values.at[n][input] =
          from_slot(shared.tile[line + n * kLines][along]);
    }
  };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const Index block = Index(self.block);
    const Index band = divide(block, args.nest.axes[0]);
    const Index column = (block - band * Index(args.nest.axes[0].extent)) * Side;
    const Index row = (band - divide(band, args.nest.axes[1]) * Index(args.nest.axes[1].extent)) * Side;
    Tile tile = {args,
                 buffers,
                 shared,
                 locate<0, Ops::kCount>(args.nest, block),
                 int(least<Index>(Side, Index(args.rows) - row)) - 1,
                 int(least<Index>(Side, Index(args.columns) - column)) - 1,
                 self.index % Side,
                 self.index / Side,
                 {}};
    Ops::for_each_input(tile);
    if (tile.along > tile.last_column) return;
    TOPS_UNROLL for (int n = 0; n < kEach; ++n) {
      const int line = tile.line + n * kLines;
      Offsets<Index, Ops::kCount> offsets = {};
      TOPS_UNROLL for (int port = 0; port < Ops::kFirstInput; ++port) offsets.at[port] =
          tile.offset(port, line, tile.along);
      if (line <= tile.last_row) Ops::template write<1>(args, buffers, offsets, tile.values.at + n);
    }
  }
};

// The cosine and sine of a fraction of a turn, given in units of 2^-64.
inline Pair<Lane<Float64>> cos_and_sin(Lane<uint64_t> turn) {
  const Float64 angle = Float64(int64_t(Turn::rest(turn.value))) * Turn::radians<Float64>();
  return formula::cos_and_sin(Lane<Float64>(angle), Lane<Float64>(Turn::quarters(turn.value)));
}

}  // namespace gpu
}  // namespace tops
