// quantize: a GGUF block in each lane of a vector, or a plain format's codes along it.
#include "backends/cpu/kernels.h"
#include "backends/cpu/quantised/spans.h"
#include "backends/cpu/simd/convert.h"
// clang-format off
#include "formula/blocks.h"
#include "formula/block_search.h"
#include "formula/block_encoders.h"
#include "formula/plain_codes.h"
// clang-format on

namespace tops::cpu {
namespace {

using Words = Vec<uint32_t>;
constexpr int kLanes = Vec<float>::kLanes;

// The E of block_encoders.h.
struct BlockLanes {
  using V = Vec<float>;
  const V* weights;
  Words* words;

  V x(int i) const { return weights[i]; }
  static V to_float16(V v) { return Float16::decode(Float16::encode(v)); }
  void put_float16(int at, V v) const { put_bits(at, 0, Float16::encode(v)); }
  void put(int at, int bit, V v, int from, int bits) const {
    const Words whole = reinterpret<uint32_t>(Vec<int32_t>(xsimd::to_int(v.raw)));
    put_bits(at, bit, (whole >> from) & ((1U << bits) - 1));
  }
  void put_bits(int at, int bit, Words field) const {
    words[at >> 2] = words[at >> 2] | field << (8 * (at & 3) + bit);
  }
};

template <class Format> [[gnu::flatten]] void encode_blocks(const Span& span, const Groups& /*groups*/) {
  constexpr int64_t kWords = (Format::kBytes + 3) / 4;
  const int64_t blocks = span.count / Format::kElements;
  for (int64_t first = 0; first < blocks; first += kLanes) {
    const int64_t count = std::min<int64_t>(kLanes, blocks - first);
    std::array<Vec<float>, Format::kElements> weights;
    if (count < kLanes) weights.fill(0);
    transfer(row_major(weights.data(), TOPS_FLOAT32, kLanes),
             row_major(span.floats + first * Format::kElements, TOPS_FLOAT32, Format::kElements).transposed(),
             Format::kElements, count);
    std::array<Words, kWords> words;
    words.fill(0);
    formula::encode_block<Format>(BlockLanes{weights.data(), words.data()});
    std::array<uint32_t, kLanes * kWords> encoded;
    transfer(row_major(encoded.data(), TOPS_UINT32, kWords),
             row_major(words.data(), TOPS_UINT32, kLanes).transposed(), count, kWords);
    for (int64_t n = 0; n < count; ++n)
      std::memcpy(span.bytes + (first + n) * Format::kBytes, &encoded[n * kWords], Format::kBytes);
  }
}

template <int Bits, bool IsSigned> void encode_plain(const Span& span, const Groups& groups) {
  using V = Vec<float>;
  constexpr int kLow = IsSigned ? -(1 << (Bits - 1)) : 0;
  // A group's last vector runs over into the next group, which then overwrites it.
  std::array<int32_t, kMaxSpan + kLanes> codes;
  groups.for_each([&](const Group& group) {
    for (int64_t i = group.start; i < group.start + group.count; i += kLanes) {
      const V x =
          i + kLanes <= span.count ? load(span.floats + i) : load_first<V>(span.floats + i, span.count - i);
      const V code = formula::plain_code<V>(x, group.scale, group.zero_point, kLow, kLow + (1 << Bits) - 1);
      store(&codes[i], Vec<int32_t>(xsimd::to_int(code.raw)));
    }
  });
  const int64_t count = span.count * Bits / 8;
  for (int64_t i = 0; Bits == 4 && i < count; i += kLanes) {
    using Codes = Vec<int32_t>;
    const int64_t left = span.count - 2 * i;
    const Codes first = load(&codes[2 * i]);
    const Codes second = left > kLanes ? load(&codes[2 * i + kLanes]) : first;
    store(&codes[i], (shuffle<Unzip<0>>(first, second) & 15) | (shuffle<Unzip<1>>(first, second) & 15) << 4);
  }
  convert(span.bytes, TOPS_UINT8, codes.data(), TOPS_INT32, count);
}

#define TOPS_ENCODER(Format, name) encode_blocks<formula::Format>,
constexpr std::array kEncoders = {TOPS_BLOCK_FORMATS(TOPS_ENCODER) encode_plain<8, true>,
                                  encode_plain<8, false>, encode_plain<4, true>, encode_plain<4, false>};

void quantize(Call call) {
  constexpr int64_t kCostOfSearch = 16;
  const QuantisedMatrix matrix = quantised_matrix_from(call, *call.input(0), call.input(1), call.input(2));
  const bool searches = matrix.format >= BlockFormat::Q2_K && matrix.format <= BlockFormat::IQ4_NL;
  const auto encode = kEncoders[static_cast<size_t>(matrix.format)];
  for_each_span(call, matrix, Direction::Encode, searches ? kCostOfSearch : 1,
                [encode](const Span& span, const Groups& groups) { encode(span, groups); });
}

}  // namespace

void add_quantize(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<quantize>("quantize")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
