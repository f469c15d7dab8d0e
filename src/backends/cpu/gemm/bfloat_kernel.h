// Dot products of bfloat16 rows at twice the rate of an FMA, with the very bits that float32 tiles give.
//
// One instruction does two steps of a chain, provided that each word holds two successive elements of that
// chain. It differs from two FMAs only in flushing subnormals, and those cannot arise unless an element is
// tiny.
#pragma once

#include "backends/cpu/distance/metric_fold.h"
#include "backends/cpu/gemm/dot_instructions.h"
#include "backends/cpu/gemm/micro_kernel.h"

namespace tops::cpu::pairs {

#ifdef TOPS_AVX512

class BfloatTiles {
 public:
  template <class Fold> static constexpr bool kServes = std::is_same_v<Fold, MetricFold<formula::Dot, float>>;

  // `layout` is that of the float32 tiles.
  static bool applies(const Problem& problem, const Layout& layout) {
    return problem.x.dtype() == TOPS_BFLOAT16 && problem.y.dtype() == TOPS_BFLOAT16 && layout.chains > 1 &&
           cpu_features().avx512_bf16;
  }

  BfloatTiles(const Layout& layout, BlockShape shape, Scratch& scratch)
      : tiles_(paired(layout), shape, scratch) {}

  // As Tiles::fold. False once a tiny element has been met: what the sink was given must then be done again.
  template <class Sink> bool fold(const Rows& x, Range rows, const Rows& y, Range columns, Sink sink) {
    if (tiles_.all_arranged()) tiles_.fold({}, x, rows, y, columns, sink);
    return tiles_.all_arranged();
  }

 private:
  struct Fold : AddingFold<float, 1> {
    TOPS_INLINE State step(State s, V x, V y) const { return {add_bfloat_products(s[0], x, y)}; }
  };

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

  static Layout paired(Layout layout) {
    layout.dtype = TOPS_BFLOAT16;
    layout.arrange = pair_up;
    return layout;
  }

  Tiles<Fold> tiles_;
};

#else

struct BfloatTiles {
  template <class Fold> static constexpr bool kServes = false;

  static bool applies(const Problem&, const Layout&) { return false; }
  BfloatTiles(const Layout&, BlockShape, Scratch&) {}
  template <class Sink> bool fold(const Rows&, Range, const Rows&, Range, Sink) { return false; }
};

#endif

}  // namespace tops::cpu::pairs
