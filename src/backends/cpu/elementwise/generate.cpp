// The ops whose elements follow from their places: arange and the random ones.
#include "backends/common/general_calls.h"
#include "backends/common/random_call.h"
#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/convert.h"
#include "backends/cpu/simd/formula_loop.h"
#include "base/checked.h"
// It needs the primitives.
#include "formula/random.h"

namespace tops::cpu {

// As in formula/random.h, which finds this by its argument.
inline formula::Pair<Vec<uint32_t>> wide_product(Vec<uint32_t> a, uint32_t b) {
  const auto times = [b](Vec<uint64_t> x) -> Vec<uint64_t> {
    using Batch = Vec<uint64_t>::Batch;
#if defined(TOPS_AVX512)
    return Batch(_mm512_mul_epu32(x.raw, Batch(b)));
#elif defined(TOPS_AVX2)
    return Batch(_mm256_mul_epu32(x.raw, Batch(b)));
#elif defined(TOPS_SSE2)
    return Batch(_mm_mul_epu32(x.raw, Batch(b)));
#else
    return Batch(vmull_n_u32(vmovn_u64(x.raw), b));
#endif
  };
  constexpr uint64_t kLow = 0xffffffff;
  const Vec<uint64_t> even = times(reinterpret<uint64_t>(a));
  const Vec<uint64_t> odd = times(reinterpret<uint64_t>(a) >> 32);
  return {reinterpret<uint32_t>((even >> 32) | (odd & ~kLow)),
          reinterpret<uint32_t>((even & kLow) | (odd << 32))};
}

namespace {

constexpr int64_t kTile = 1024;

// `make(tile, first, length)` fills a tile, in whole vectors. `cost` is that of one, in bytes moved.
template <class T, class Make> void generate(Call call, const tops_operand& out, int64_t cost, Make make) {
  write_row_major(call, out, [&](const tops_operand& flat) {
    const int64_t count = contiguous_count(flat);
    parallel_ranges(
        call, ceil_div(count, kTile), bytes_of(count, cost), [&](int64_t begin, int64_t end, int) {
          alignas(kCacheLine) std::array<T, kTile> tile;
          for (int64_t first = begin * kTile; first < std::min(count, end * kTile); first += kTile) {
            const int64_t length = std::min(kTile, count - first);
            make(tile.data(), first, length);
            convert(address_of(flat) + first * dtype_size(flat.dtype), flat.dtype, tile.data(), kDtypeOf<T>,
                    length);
          }
        });
  });
}

template <class T> void count_up(Call call, const Range& range) {
  using V = Vec<T>;
  const T start = number_in<T>(range.start);
  const T step = number_in<T>(range.step);
  generate<T>(call, *call.output(), 8, [=](T* tile, int64_t first, int64_t length) {
    for (int64_t i = 0; i < length; i += V::kLanes)
      store(tile + i, start + (lane_numbers<T>() + (first + i)) * step);
  });
}

void arange(Call call) {
  const Range range(call);
  (range.type == TOPS_INT64 ? count_up<int64_t> : count_up<double>)(call, range);
}

using Words = Vec<uint32_t>;
using WordTile = std::array<uint32_t, kTile + 4 * Words::kLanes>;

struct Stream {
  uint64_t seed;
  uint64_t counter;
};

// The words of one part, for `length` places or more from a multiple of four.
[[gnu::flatten]] void draw_words(WordTile& words, Stream stream, uint64_t place, int64_t length,
                                 uint32_t part) {
  for (int64_t i = 0; i < length; i += int64_t{4} * Words::kLanes) {
    const uint64_t block = (place + i) >> 2;
    const Words low = lane_numbers<uint32_t>() + block;
    const Words high = (select(low < block, Words(1), Words(0)) + (block >> 32)) & 0x3fffffff;
    const auto [out] = formula::stream_words(stream.seed, stream.counter, low, high, part);
    const std::array<Words, 4> pairs = {shuffle<Zip<0>>(out[0], out[2]), shuffle<Zip<0>>(out[1], out[3]),
                                        shuffle<Zip<1>>(out[0], out[2]), shuffle<Zip<1>>(out[1], out[3])};
    for (int n = 0; n < 4; n += 2) {
      store(&words[i + n * Words::kLanes], shuffle<Zip<0>>(pairs[n], pairs[n + 1]));
      store(&words[i + (n + 1) * Words::kLanes], shuffle<Zip<1>>(pairs[n], pairs[n + 1]));
    }
  }
}

template <class T> void draw_units(T* units, Stream stream, uint64_t place, int64_t length, uint32_t draw) {
  alignas(kCacheLine) std::array<WordTile, 2> words;
  const auto skipped = static_cast<int64_t>(place % 4);
  constexpr size_t kLast = sizeof(T) / 8;
  for (size_t n = 0; n <= kLast; ++n)
    draw_words(words[n], stream, place - skipped, length + skipped, draw + 2 * n);
  for (int64_t i = 0; i < length; ++i)
    units[i] = formula::unit_number(words[0][skipped + i], words[kLast][skipped + i],
                                    formula::Width<8 * sizeof(T)>());
}

template <class Distribution, class T, class Element = T>
void draw(Call call, const RandomCall& asked, const tops_operand& out) {
  using V = Vec<T>;
  const Stream stream = {asked.seed, asked.counter != nullptr ? number_in<uint64_t>(*asked.counter) : 0};
  generate<Element>(call, out, 32, [&](Element* tile, int64_t first, int64_t count) {
    const int64_t length = round_up(count, V::kLanes);
    alignas(kCacheLine) std::array<std::array<T, kTile>, Distribution::kDraws> units;
    for (uint32_t n = 0; n < units.size(); ++n)
      draw_units(units[n].data(), stream, asked.offset + first, length, n);
    const auto [a, b, c] = asked.parameters;
    for (int64_t i = 0; i < length; i += V::kLanes)
      store(tile + i, Distribution::draw(load(&units.front()[i]), load(&units.back()[i]), V(a), V(b), V(c)));
  });
}

template <class Distribution, RandomCall (*Read)(Call)> void random_numbers(Call call) {
  const RandomCall asked = Read(call);
  (asked.type == TOPS_FLOAT64 ? draw<Distribution, double> : draw<Distribution, float>)(call, asked,
                                                                                        *call.output());
}

struct DropoutKernel {
  template <class V> static auto bind(const double* scale) {
    return [factor = V(*scale)](V x, V kept) { return formula::dropout(x, kept, factor); };
  }
};

void dropout(Call call) {
  const DropoutCall asked(call);
  draw<formula::Kept, float, Boolean>(call, RandomCall::dropout(call), asked.mask);
  const Loop loop = asked.working_type() == TOPS_FLOAT64 ? formula_loop<DropoutKernel, double, 2>()
                                                         : formula_loop<DropoutKernel, float, 2>();
  map(call, loop, std::array{&asked.from, &asked.mask}, asked.to, &asked.scale);
}

}  // namespace

void add_generate(KernelList& kernels) {
  static constexpr std::array kKernels = {
      kernel<arange>("arange"),
      kernel<random_numbers<formula::Uniform, RandomCall::uniform>>("random_uniform"),
      kernel<random_numbers<formula::Normal, RandomCall::normal>>("random_normal"),
      kernel<dropout, dropout>("dropout")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
