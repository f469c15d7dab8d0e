// A macro-kernel for dot products of bfloat16 rows at twice the rate of an FMA, with the same bits as
// float32's.
//
// One instruction does two steps of a chain, provided that each word holds two successive elements of that
// chain. It differs from two FMAs only in flushing subnormals, and those cannot arise unless an element is
// tiny.
#pragma once

#include "backends/cpu/gemm/dot_folds.h"
#include "backends/cpu/gemm/macro_kernel.h"

namespace tops::cpu::gemm {

#ifdef TOPS_AVX512

class BfloatMacroKernel {
 public:
  template <class Fold> static constexpr bool kServes = std::is_same_v<Fold, DotFold<float>>;

  // `layout` is that of the float32 macro-kernel.
  static bool applies(const Problem& problem, const RowLayout& layout) {
    return problem.x.dtype() == TOPS_BFLOAT16 && problem.y.dtype() == TOPS_BFLOAT16 && layout.chains > 1 &&
           cpu_features().avx512_bf16;
  }

  BfloatMacroKernel(const RowLayout& layout, BlockShape shape, Scratch& scratch)
      : macro_kernel_(paired(layout), shape, scratch) {}

  // As MacroKernel::fold. False once a tiny element has been met: the block must then be computed again in
  // float32.
  template <class Epilogue>
  bool fold(const Rows& x, Range rows, const Rows& y, Range columns, Epilogue epilogue) {
    if (macro_kernel_.all_accepted()) macro_kernel_.fold({}, x, rows, y, columns, epilogue);
    return macro_kernel_.all_accepted();
  }

 private:
  // Word k gets element k in its high half and element k + 16 in its low half.
  struct Pairing {
    static constexpr int of(int i, int lanes) { return i / 2 + (i % 2 == 0 ? lanes / 2 : 0); }
  };

  static bool pair_up(std::byte* row, int64_t vectors) {
    // Products of elements from 2^-56 up are multiples of 2^-126, and so are their sums.
    constexpr uint16_t kMinBits = (127 - 56) << 7;
    auto* elements = reinterpret_cast<uint16_t*>(row);
    Vec<uint16_t> least = 0xffff;
    for (int64_t n = 0; n < vectors; ++n, elements += kLanes<uint16_t>) {
      const Vec<uint16_t> bits = load(elements);
      least = minimum(least, (bits & 0x7fff) - 1);  // zero wraps to the top
      store(elements, shuffle<Pairing>(bits, bits));
    }
    return all(least >= kMinBits - 1);
  }

  static RowLayout paired(RowLayout layout) {
    layout.dtype = TOPS_BFLOAT16;
    layout.permute = pair_up;
    return layout;
  }

  MacroKernel<BfloatDotFold> macro_kernel_;
};

#else

struct BfloatMacroKernel {
  template <class Fold> static constexpr bool kServes = false;

  static bool applies(const Problem&, const RowLayout&) { return false; }
  BfloatMacroKernel(const RowLayout&, BlockShape, Scratch&) {}
  template <class Epilogue> bool fold(const Rows&, Range, const Rows&, Range, Epilogue) { return false; }
};

#endif

}  // namespace tops::cpu::gemm
