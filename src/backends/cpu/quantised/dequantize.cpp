// dequantize: a block at a time, with its scales as plain numbers and sixteen of its codes in a register.
#include "backends/cpu/kernels.h"
#include "backends/cpu/quantised/spans.h"
#include "backends/cpu/simd/elements.h"
#include "formula/blocks.h"
#include "formula/plain_codes.h"

namespace tops::cpu {
namespace {

using V = Vec<float>;
using Quads = Native<uint32_t, 4>;
using Codes = std::array<uint8_t, sizeof(Quads)>;
constexpr int kCodes = sizeof(Quads);

// The reader of a block's scales and minima.
template <class Format> struct FactorReader {
  using U = uint32_t;
  using F = float;
  const uint8_t* block;

  U head() const {
    return Format::kHeadBytes == 1 ? block[Format::kHeadAt] : detail::read<uint16_t>(block + Format::kHeadAt);
  }
  U word(int n) const { return detail::read<U>(block + Format::kBodyAt + 4 * n); }
  static F number(U u) { return static_cast<F>(static_cast<int32_t>(u)); }
  static F from_bits(U u) { return std::bit_cast<F>(u); }
  static F float16(U u) {
#if defined(TOPS_AVX512) || defined(TOPS_AVX2)
    return _cvtsh_ss(static_cast<uint16_t>(u));
#else
    return Float16::decode(u);
#endif
  }
};

// The reader of its codes. Asked for quad 0 or 4 of a part, it gives that and the next three, since in every
// format they come from consecutive words or nibbles.
struct CodeReader {
  using U = Quads;
  const uint8_t* body;

  U word(int n) const { return detail::read<U>(body + 4 * n); }
  U nibble(int n, int i) const {
    const uint32_t bits = detail::read<uint32_t>(body + 4 * n) >> (4 * i);
    return (bits & U{0xf, 0xf0, 0xf00, 0xf000}) * U{0x1000, 0x100, 0x10, 1} >> 12;
  }
  static U look_up(formula::Palette palette, U codes) {
#if defined(TOPS_AVX512) || defined(TOPS_AVX2)
    return std::bit_cast<U>(_mm_shuffle_epi8(std::bit_cast<__m128i>(palette), std::bit_cast<__m128i>(codes)));
#elif defined(TOPS_NEON)
    return std::bit_cast<U>(vqtbl1q_u8(std::bit_cast<uint8x16_t>(palette), std::bit_cast<uint8x16_t>(codes)));
#else
    const auto table = std::bit_cast<Codes>(palette);
    auto bytes = std::bit_cast<Codes>(codes);
    for (uint8_t& byte : bytes) byte = table[byte];
    return std::bit_cast<U>(bytes);
#endif
  }
};

template <class Format> [[gnu::flatten]] void decode_blocks(const Span& span, const Groups& /*groups*/) {
  const uint8_t* block = span.bytes;
  const float* end = span.floats + span.count;
  for (float* to = span.floats; to != end; block += Format::kBytes) {
    const FactorReader<Format> factors{block};
    const CodeReader reader{block + Format::kBodyAt};
#pragma GCC unroll 16
    for (int group = 0; group < Format::kElements / Format::kGroup; ++group) {
      const V scale = Format::scale(factors, group);
      const V minimum = Format::minimum(factors, group);
#pragma GCC unroll 2
      for (int n = 0; n < Format::kGroup; n += kCodes) {
        const int first = group * Format::kGroup + n;
        const auto codes = std::bit_cast<Codes>(Format::quad(reader, first / 32, first % 32 / 4));
        for (int i = 0; i < kCodes; i += V::kLanes, to += V::kLanes) {
          const V code = load_as<V>(codes.data() + i);
          store(to, formula::block_weight<Format>(code, scale, minimum));
        }
      }
    }
  }
}

template <class Code> void scale_codes(const Code* codes, float* to, const Groups& groups) {
  groups.for_each([=](const Group& group) {
    const auto weights = [&](V code) {
      return formula::plain_weight<V>(code, group.scale, group.zero_point);
    };
    const int64_t end = group.start + group.count;
    int64_t i = group.start;
    for (; i + V::kLanes <= end; i += V::kLanes) store(to + i, weights(load_as<V>(codes + i)));
    if (i != end) store_first(to + i, weights(load_first<V>(codes + i, end - i)), end - i);
  });
}

template <class Code> void decode_bytes(const Span& span, const Groups& groups) {
  scale_codes(reinterpret_cast<const Code*>(span.bytes), span.floats, groups);
}

template <int SignBit> void decode_nibbles(const Span& span, const Groups& groups) {
  using Bytes = Vec<uint8_t>;
  std::array<uint8_t, kMaxSpan> codes;
  const auto extended = [](Bytes nibbles) { return ((nibbles & 15) ^ SignBit) - SignBit; };
  for (int64_t i = 0; i < span.count / 2; i += Bytes::kLanes) {
    const int64_t left = span.count / 2 - i;
    const Bytes pairs =
        left >= Bytes::kLanes ? load(span.bytes + i) : load_first<Bytes>(span.bytes + i, left);
    const Bytes low = extended(pairs);
    const Bytes high = extended(reinterpret<uint8_t>(reinterpret<uint16_t>(pairs) >> 4));
    store(&codes[2 * i], shuffle<Zip<0>>(low, high));
    store(&codes[2 * i + Bytes::kLanes], shuffle<Zip<1>>(low, high));
  }
  scale_codes(reinterpret_cast<const int8_t*>(codes.data()), span.floats, groups);
}

#define TOPS_CHECK_SIZE(Format, name)                                                     \
  static_assert(block_size(BlockFormat::Format).elements == formula::Format::kElements && \
                block_size(BlockFormat::Format).bytes == formula::Format::kBytes);
TOPS_BLOCK_FORMATS(TOPS_CHECK_SIZE)

#define TOPS_DECODER(Format, name) decode_blocks<formula::Format>,
constexpr std::array kDecoders = {TOPS_BLOCK_FORMATS(TOPS_DECODER) decode_bytes<int8_t>,
                                  decode_bytes<uint8_t>, decode_nibbles<8>, decode_nibbles<0>};

void dequantize(Call call) {
  const QuantisedMatrix matrix = quantised_matrix(call, *call.input(0), call.input(1), call.input(2));
  const auto decode = kDecoders[static_cast<size_t>(matrix.format)];
  for_each_span(call, matrix, Direction::Decode, 1,
                [decode](const Span& span, const Groups& groups) { decode(span, groups); });
}

}  // namespace

void add_dequantize(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<dequantize>("dequantize")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
