// This folder holds the device code of fused chains, which run in the kernels of elementwise/map.h and
// reduce/reduce.h. This folder's arguments.h has the extra arguments that the host hands to them.
//
// The host generates a `Program`, whose run(inputs, constants) gives one element of the result. The inputs'
// types differ, so each comes as its bits, in a lane of unsigned integers.
//
// To feed a chain to a reduction, the host (gpu/fusion/fused_operand.cpp) names this as the port of x:
//
//   instance("FusedInput", "Program", type_name(program_.word), rank, inputs)
#pragma once

namespace tops {
namespace gpu {

template <class W, class T> LaneOf<W> lane_from(T element) { return Working<W>::from(number_in(element)); }

// The inverse of element_with.
template <class T> Lane<uint64_t> bits_in(T element) { return element; }
inline Lane<uint64_t> bits_in(Boolean element) { return element.byte; }
inline Lane<uint64_t> bits_in(Float16 element) { return element.bits; }
inline Lane<uint64_t> bits_in(BFloat16 element) { return element.bits; }
inline Lane<uint64_t> bits_in(Float8E4M3 element) { return element.bits; }
inline Lane<uint64_t> bits_in(Float8E5M2 element) { return element.bits; }
inline Lane<uint64_t> bits_in(float element) { return as_bits(element); }
inline Lane<uint64_t> bits_in(Float64 element) { return as_bits(element); }

// Wraps a kernel with extra arguments. The parts of the kernel that need them call extra_of.
template <class Inner, class Extra> struct WithExtra {
  using Args = Extended<typename Inner::Args, Extra>;
  using Shared = typename Inner::Shared;
  enum { kThreads = Inner::kThreads, kResidentBlocks = Inner::kResidentBlocks };
  // An entry point's parameter must be a complete type, which this makes it.
  static_assert(sizeof(Args) == sizeof(typename Inner::Args) + sizeof(Extra), "there is padding");

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    Inner::run(self, args.own, buffers, shared);
  }
};

template <class Extra, class Own> TOPS_CONSTANT const Extra& extra_of(TOPS_CONSTANT const Own& own) {
  return reinterpret_cast<TOPS_CONSTANT const Extended<Own, Extra>*>(&own)->extra;
}

// Takes the role of the port of a reduction's x, which is then computed from the chain's inputs and never
// stored. Offsets into it are row-major. `Word` holds the bits of any input.
template <class Program, class Word, int Rank, class... In> struct FusedInput {};

template <class Program, class Word, int Rank, class... In>
struct TermSource<FusedInput<Program, Word, Rank, In...>> {
  using Inputs = Operands<Program, Word, void, 0, In...>;
  template <int N> using Fetched = typename Inputs::template Values<N>;
  // Each element takes a register for every input, and a copy of the program.
  enum { kAtOnce = Inputs::kInputs == 1 ? 8 : 4 };

  TOPS_CONSTANT const ReduceArgs& args;
  TOPS_THREAD const Buffers& buffers;

  template <int N, class Index> struct Reader {
    TOPS_CONSTANT const FusedReduceArgs& chain;
    TOPS_THREAD const Buffers& buffers;
    Offsets<Index, Inputs::kInputs> offsets;
    Fetched<N> values;

    template <class P> TOPS_INLINE void read(int input) {
      const Operand from = {buffers.at[FusedReduceArgs::buffer_of(input)], {}};
      const auto pack = P::template fetch<N>(from, offsets.at[input], Index(chain.nest.strides[0][input]));
      TOPS_UNROLL for (int n = 0; n < N; ++n) values.at[n][input] = pack.at[n];
    }
  };

  // The N elements are neighbours along the nest's innermost axis.
  template <int N, class Index> TOPS_INLINE Fetched<N> fetch(Index place) const {
    TOPS_CONSTANT const FusedReduceArgs& chain = extra_of<FusedReduceArgs>(args);
    Reader<N, Index> reader = {chain, buffers, locate<Rank, Inputs::kInputs>(chain.nest, place), {}};
    Inputs::for_each_input(reader);
    return reader.values;
  }

  template <class W, class Run> TOPS_INLINE LaneOf<W> lane(TOPS_THREAD const Run& run, int n) const {
    return lane_from<W>(Program::run(run.at[n], extra_of<FusedReduceArgs>(args).constants));
  }
};

}  // namespace gpu
}  // namespace tops
