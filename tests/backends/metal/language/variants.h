// Variants in the forms that the host asks for. The rules about address spaces need templates instantiated,
// so the check fails if these leave out a function that has a pointer or a reference.
#pragma once

namespace tops {
namespace gpu {

template <class Kernel>
void use(Thread self, constant const typename Kernel::Args& args, thread const Buffers& buffers,
         threadgroup typename Kernel::Shared& shared) {
  // Its initialiser names the type of every member.
  const typename Kernel::Shared shared_members = {};
  static_assert(sizeof(shared_members) <= 32768, "Apple's GPUs have 32 KB of threadgroup memory");
  Kernel::run(self, args, buffers, shared);
}

#define USE(...)                                                                                   \
  template void use<__VA_ARGS__>(Thread, constant const __VA_ARGS__::Args&, thread const Buffers&, \
                                 threadgroup __VA_ARGS__::Shared&)

using Floats = Port<float, kPacked>;
using Halves = Port<Float16, kStrided>;

// ---- Maps and chains

#define FUNCTION(Name, ...)                                                                 \
  struct Name {                                                                             \
    template <class V> static auto apply(thread const V* x, constant const MapArgs& args) { \
      return __VA_ARGS__;                                                                   \
    }                                                                                       \
  }

struct Program {
  template <class V> static auto run(thread const V* x, constant const ChainConstants& c) {
    return element_of<float>(
        lane_from<float>(element_with<Float16>(x[0].value)) + lane_from<float>(element_with<float>(c.at[0])),
        false);
  }
};

FUNCTION(Less, x[0] < x[1]);
FUNCTION(Copy, x[0]);
FUNCTION(Turns, cos_and_sin(x[0] * x[1]));
FUNCTION(Slope, gradient_by<CosineDistance>(args.options.at[0], x[0], x[0], unscaled(no_sums<V>()), x[0]));
FUNCTION(Chain, bits_in(Program::run(x, extra_of<ChainConstants>(args))));

USE(Map<Operands<Slope, float, Floats, 1, Halves>, int32_t, 1, 4, 2>);
USE(Map<Operands<Copy, Ordered<true>, AnyPort, 1, CountingPort>, int64_t, 0, 1, 1>);
USE(Map<Operands<Copy, ExactNumber, AnyPort, 1, AnyPort>, int64_t, 0, 1, 1>);
USE(Map<Operands<Turns, uint64_t, Floats, 2, AnyPort, AnyPort>, int64_t, 0, 1, 1>);
USE(WithExtra<Map<Operands<Chain, uint32_t, Port<uint32_t, kPacked>, 1, AnyPort>, int32_t, 1, 1, 1>,
              ChainConstants>);
USE(TiledMap<Operands<Less, ExactNumber, Port<Boolean, kStrided>, 1, Port<int32_t, kStaged>, Floats>, int32_t,
             32>);

// ---- Reductions and scans

USE(Reduce<Euclidean, float, ElementTerms<float, Floats, Halves, int32_t, 1, 4, 4>, AnyPort, 1, false>);
USE(Reduce<Mismatches, ExactNumber, PartTerms<ExactNumber>, AnyPort, 0, true>);
USE(WithExtra<
    Reduce<Total, int64_t,
           ElementTerms<int64_t, FusedInput<Program, uint32_t, 0, AnyPort>, AnyPort, int64_t, 0, 4, 1>,
           AnyPort, 0, true>,
    FusedReduceArgs>);
USE(Scan<RunningTotal, float, Floats, Floats, 16, 4>);
USE(Scan<Product, Float64, AnyPort, AnyPort, 8, 1>);
USE(ProductGradient<float, Floats, Floats, Floats>);

// ---- Pairs of rows

using Small = TileShape<8, 8, 2, 2, 8, 1, 1>;
using Large = TileShape<16, 16, 8, 8, 8, 2, 1>;
using FloatKeys = Keys<uint32_t, float, false>;

USE(Batched<PairwiseGemm<Dot, float, Floats, Halves, Large, 1, 8, MatrixEpilogue<Floats>>>);
USE(PairwiseGemm<CosineDistance, Float64, AnyPort, AnyPort, Small, 3, 1, StatisticsEpilogue>);
USE(PairwiseGemm<Euclidean, float, Floats, Floats, Small, 1, 1, NearestEpilogue<FloatKeys>>);
USE(PairwiseGemm<Euclidean, float, Floats, Floats, Small, 1, 1, RadiusEpilogue<FloatKeys>>);
USE(ReadGroups);
USE(GroupedGemm<Dot, float, Floats, Halves, Large, 1, 8>);
USE(KeepNearest<FloatKeys>);
USE(WriteHits<FloatKeys>);
USE(SortLists);
USE(ScanListCounts);
USE(ListEdges<false>);
USE(EdgeStatistics<Euclidean, float, Floats, Floats>);
USE(Gradient<Euclidean, float, Floats, Floats, Floats, AllPartners>);
USE(Gradient<Euclidean, float, Floats, Floats, Floats, ListedPartners>);
USE(BatchedGradient<PairStatistics<Euclidean, float, Floats, Floats>>);

// ---- Networks

using Runs = RowLayout<float, int32_t, 1, 4, 16, false, Floats, Floats, Floats, Floats, FixedPort<0>>;
using AnyRow =
    RowLayout<float, int64_t, 0, 0, 32, true, FixedPort<0>, AnyPort, AnyPort, AnyPort, CountingPort>;
using Square = TileShape<16, 16, 4, 4, 16, 1, 1>;

USE(RowKernel<SoftmaxPolicy<float>, Runs, 512, false, kNoParameterGradients, false>);
USE(RowKernel<SoftmaxGradientPolicy<float>, Runs, 256, true, kNoParameterGradients, false>);
USE(RowKernel<LogSoftmaxPolicy<float>, Runs, 256, true, kNoParameterGradients, false>);
USE(RowKernel<LogSoftmaxGradientPolicy<float>, Runs, 256, true, kNoParameterGradients, false>);
USE(RowKernel<NormPolicy<float, false>, AnyRow, 256, true, kNoParameterGradients, false>);
USE(RowKernel<NormGradientPolicy<float, true, false>, Runs, 512, true, kByColumns, true>);
USE(RowKernel<NormGradientPolicy<float, true, true>, Runs, 256, false, kByRows, false>);
USE(RowKernel<LossPolicy<float, AnyPort, false>, AnyRow, 256, false, kNoParameterGradients, false>);
USE(RowKernel<LogitGradientPolicy<float, AnyPort, true>, AnyRow, 256, true, kNoParameterGradients, false>);
USE(RowKernel<TargetGradientPolicy<float, FixedPort<0>>, AnyRow, 256, true, kNoParameterGradients, false>);
USE(WeighSamples<AnyRow, AnyPort>);
USE(AttentionForward<float, Square>);
USE(MergeAttentionParts<float>);
USE(AttentionGradient<float, Square>);
USE(RecurrentStage<float>);
USE(CausalConv<float>);
USE(GatedDelta<float, 4>);
USE(GatedDeltaGradient<float, 4>);
USE(ImplicitGemmConv<float, Square, false>);
USE(RepairConv<float>);
USE(FindNonFinite);
USE(IfNonFinite<RepairConv<float>>);
USE(Resample<MaxOfSources, PoolWindow, float, Floats, Floats, int32_t, 8>);
USE(Resample<MaxPoolGradient, WindowsOfPixel, float, Floats, Floats, int32_t, 8>);
USE(Resample<WeightedSources, PoolWindow, float, Floats, Floats, int32_t, 8>);
USE(Resample<WeightedSources, WindowsOfPixel, float, Floats, Floats, int32_t, 8>);
USE(Resample<WeightedSources, UpsampleSources, float, Floats, Floats, int32_t, 8>);
USE(Resample<WeightedSources, UpsampleTargets, float, Floats, Floats, int32_t, 8>);
USE(ListFilterTaps<float>);
USE(ApplyFilters<CopyOfTap, int64_t, AnyPort, AnyPort, int64_t, 1>);
USE(ApplyFilters<SumOfTaps, float, Floats, Floats, int32_t, 4>);
USE(EachPoint<SampleGrid, float>);
USE(EachPoint<GradientOfGrid, float>);
USE(EachPoint<ListGridTaps, float>);
USE(EachPoint<SumGridTaps, float>);
USE(EachPoint<ListRoiBoxes, float>);
USE(EachPoint<PoolRois, float>);
USE(EachPoint<GradientOfRois, float>);
USE(SuppressBoxes<float>);
USE(WriteKeptBoxes);
USE(Optimise<Adam, float, 1, Floats, Floats, Floats, Halves>);

// ---- The rest

USE(BitonicSort<SortKeys<uint16_t, true>, uint32_t, 8>);
USE(BitonicSort<SortKeys<uint32_t, true>, uint32_t, 8>);
USE(BitonicSort<SortKeys<uint64_t, false>, uint64_t, 7>);
USE(CountDigits<SortKeys<uint32_t, true>, uint32_t, 16>);
USE(ScatterByDigit<SortKeys<uint32_t, true>, uint32_t, 16>);
USE(ScatterByDigit<SortKeys<uint64_t, false>, uint64_t, 8>);
USE(RadixSelect<SortKeys<uint32_t, true>, uint32_t, 16>);
USE(Take<uint32_t, int32_t, 1, 4, 4>);
USE(Scatter<AnyPort, AnyPort, int64_t, 1>);
USE(ScatterAdd<RunningTotal, float, Floats, Floats, int32_t, 4>);
USE(SearchSorted<Floats, AnyPort, int32_t, true>);
USE(WriteCoordinates);
USE(CountInBins<Floats>);
USE(FillRoots<float>);
USE(FourierPass<float>);
USE(Random<Normal, float, Floats>);
USE(DrawEach<IntegerDraw<AnyPort>>);
USE(DrawEach<TicketDraw>);
USE(DrawEach<RaceDraw<Floats>>);
USE(CheckRace);
USE(EachPiece<EncodeBlock<AnyPort>>);
USE(EachPiece<EncodeByte<Halves>>);
USE(EachPiece<DecodeQuad<QuadDecoder<kAnyFormat, AnyPort, AnyPort>, Floats>>);
USE(QuantisedProduct<QuadDecoder<kAnyFormat, Halves, AnyPort>, Floats, 2, 2>);
USE(WriteWords);

using Kernel = WriteWords;

}  // namespace gpu
}  // namespace tops
