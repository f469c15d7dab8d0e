// The ops whose elements depend only on their positions: arange and the random ones.
#include "backends/common/general_calls.h"
#include "backends/common/random_call.h"
#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/elementwise/random_stream.h"
#include "backends/cpu/elementwise/uniform.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/convert.h"
#include "backends/cpu/simd/formula_loop.h"
#include "base/checked.h"
#include "ops/elementwise/geometry/sampling.h"

namespace tops::cpu {

// The vector overload of wide_product in formula/random.h, which finds it by argument-dependent lookup.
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

constexpr int64_t kTile = RandomStream::kTile;

// `make(tile, first, length)` fills a tile, in whole vectors. `cost` is the cost of one element, as the
// number of bytes that could be moved in that time.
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

template <class T> void arange_in(Call call, const tops::Range& range) {
  using V = Vec<T>;
  const T start = number_in<T>(range.start);
  const T step = number_in<T>(range.step);
  generate<T>(call, *call.output(), 8, [=](T* tile, int64_t first, int64_t length) {
    for (int64_t i = 0; i < length; i += V::kLanes)
      store(tile + i, start + (lane_numbers<T>() + (first + i)) * step);
  });
}

void arange(Call call) {
  const tops::Range range(call);
  (range.type == TOPS_INT64 ? arange_in<int64_t> : arange_in<double>)(call, range);
}

using Words = Vec<uint32_t>;
using WordTile = std::array<uint32_t, kTile + 4 * Words::kLanes>;

struct PhiloxStream {
  uint64_t seed;
  uint64_t counter;
};

// Draws word number `part` of at least `length` positions. `position`, the first, is a multiple of four.
[[gnu::flatten]] void draw_words(WordTile& words, PhiloxStream stream, uint64_t position, int64_t length,
                                 uint32_t part) {
  for (int64_t i = 0; i < length; i += int64_t{4} * Words::kLanes) {
    const uint64_t block = (position + i) >> 2;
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

template <class T>
void draw_uniform(T* uniform, PhiloxStream stream, uint64_t position, int64_t length, uint32_t draw) {
  alignas(kCacheLine) std::array<WordTile, 2> words;
  const auto skipped = static_cast<int64_t>(position % 4);
  constexpr size_t kLast = sizeof(T) / 8;
  for (size_t n = 0; n <= kLast; ++n)
    draw_words(words[n], stream, position - skipped, length + skipped, draw + 2 * n);
  for (int64_t i = 0; i < length; ++i)
    uniform[i] = formula::unit_number(words[0][skipped + i], words[kLast][skipped + i],
                                      formula::Width<8 * sizeof(T)>());
}

template <class Distribution, class T, class Element = T>
void draw(Call call, const RandomCall& problem, const tops_operand& out) {
  using V = Vec<T>;
  const bool reads_counter = problem.counter != nullptr && !call.is_preparing();
  const PhiloxStream stream = {problem.seed, reads_counter ? number_in<uint64_t>(*problem.counter) : 0};
  generate<Element>(call, out, 32, [&](Element* tile, int64_t first, int64_t count) {
    const int64_t length = round_up(count, V::kLanes);
    alignas(kCacheLine) std::array<std::array<T, kTile>, Distribution::kDraws> uniform;
    for (uint32_t n = 0; n < uniform.size(); ++n)
      draw_uniform(uniform[n].data(), stream, problem.offset + first, length, n);
    const auto [a, b, c] = problem.parameters;
    for (int64_t i = 0; i < length; i += V::kLanes)
      store(tile + i,
            Distribution::draw(load(&uniform.front()[i]), load(&uniform.back()[i]), V(a), V(b), V(c)));
  });
}

template <class Distribution, RandomCall (*Read)(Call)> void random_numbers(Call call) {
  const RandomCall problem = Read(call);
  (problem.type == TOPS_FLOAT64 ? draw<Distribution, double> : draw<Distribution, float>)(call, problem,
                                                                                          *call.output());
}

void random_integers(Call call) {
  const IntegerRange range(call, call.output()->dtype);
  const RandomStream stream(call, 2);
  generate<int64_t>(call, *call.output(), 32, [&](int64_t* tile, int64_t first, int64_t count) {
    auto* values = reinterpret_cast<uint64_t*>(tile);
    stream.draw_up_to({first, count}, range.span, values);
    for (int64_t i = 0, low = static_cast<int64_t>(range.low); i < count; ++i) values[i] += low;
  });
}

struct DropoutKernel {
  template <class V> static auto bind(const double* scale) {
    return [factor = V(*scale)](V x, V kept) { return formula::dropout(x, kept, factor); };
  }
};

void dropout(Call call) {
  const DropoutCall problem(call);
  draw<formula::Kept, float, Boolean>(call, RandomCall::dropout(call), problem.mask);
  const Loop loop = problem.working_type() == TOPS_FLOAT64 ? formula_loop<DropoutKernel, double, 2>()
                                                           : formula_loop<DropoutKernel, float, 2>();
  run_elementwise(call, loop, std::array{&problem.from, &problem.mask}, problem.to, &problem.scale);
}

}  // namespace

void draw_floats(float* to, uint64_t seed, uint64_t counter, uint64_t position, int64_t count) {
  static_assert(kMaxDraws <= kTile);
  draw_uniform(to, {seed, counter}, position, count, 0);
}

RandomStream::RandomStream(Call call, int counter_slot) {
  const RandomCall problem(call, counter_slot, TOPS_FLOAT32, {});
  seed_ = problem.seed;
  counter_ = problem.counter != nullptr && !call.is_preparing() ? number_in<uint64_t>(*problem.counter) : 0;
  offset_ = problem.offset;
}

void RandomStream::draw_half(Range positions, uint32_t half, uint64_t* bits) const {
  alignas(kCacheLine) std::array<WordTile, 2> words;
  const uint64_t position = offset_ + positions.first;
  const auto skipped = static_cast<int64_t>(position % 4);
  for (uint32_t n = 0; n < 2; ++n)
    draw_words(words[n], {seed_, counter_}, position - skipped, positions.count + skipped, 2 * half + n);
  for (int64_t i = 0; i < positions.count; ++i)
    bits[i] = formula::joined_words(words[0][skipped + i], words[1][skipped + i]);
}

void RandomStream::draw_first_word(Range positions, uint64_t* bits) const {
  alignas(kCacheLine) WordTile words;
  const uint64_t position = offset_ + positions.first;
  const auto skipped = static_cast<int64_t>(position % 4);
  draw_words(words, {seed_, counter_}, position - skipped, positions.count + skipped, 0);
  for (int64_t i = 0; i < positions.count; ++i) bits[i] = formula::joined_words(words[skipped + i], 0);
}

formula::Fraction RandomStream::fraction_at(int64_t position) const {
  const uint64_t own = offset_ + position;
  const auto word = [&](uint32_t part) {
    return formula::stream_words(seed_, counter_, static_cast<uint32_t>(own >> 2),
                                 static_cast<uint32_t>(own >> 34), part)
        .at[own % 4];
  };
  return {formula::joined_words(word(0), word(1)), formula::joined_words(word(2), word(3))};
}

void RandomStream::draw_up_to(Range positions, uint64_t greatest, uint64_t* values) const {
  // Below this the first word nearly always decides, since the others seldom carry into the product's top.
  constexpr uint64_t kShortRange = 1 << 21;
  if (positions.count == 1) {
    *values = formula::integer_up_to(greatest, fraction_at(positions.first));
  } else if (greatest < kShortRange) {
    alignas(kCacheLine) WordTile tile;
    const uint64_t position = offset_ + positions.first;
    const uint32_t* words = tile.data() + position % 4;
    draw_words(tile, {seed_, counter_}, position - position % 4, positions.count + 3, 0);
    const auto count = static_cast<uint32_t>(greatest + 1);
    uint32_t nearest = 0;
    for (int64_t i = 0; i < positions.count; ++i) {
      values[i] = formula::wide_product(words[i], count).x;
      nearest = std::max(nearest, words[i] * count);
    }
    for (int64_t i = 0; nearest > ~count && i < positions.count; ++i) {
      if (words[i] * count > ~count)
        values[i] = formula::integer_up_to(greatest, fraction_at(positions.first + i));
    }
  } else {
    alignas(kCacheLine) std::array<uint64_t, kTile> low;
    draw_half(positions, 0, values);
    if (greatest == ~uint64_t{0}) return;
    draw_half(positions, 1, low.data());
    for (int64_t i = 0; i < positions.count; ++i)
      values[i] = formula::integer_up_to(greatest, {values[i], low[i]});
  }
}

void add_generate(KernelList& kernels) {
  static constexpr std::array kKernels = {
      kernel<arange>("arange"),
      kernel<random_numbers<formula::Uniform, RandomCall::uniform>>("random_uniform"),
      kernel<random_numbers<formula::Normal, RandomCall::normal>>("random_normal"),
      kernel<random_integers>("random_integers"), kernel<dropout, dropout>("dropout")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
