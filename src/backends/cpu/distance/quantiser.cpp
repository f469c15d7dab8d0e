#include "backends/cpu/distance/quantiser.h"

#include <cmath>
#include <limits>

#include "backends/cpu/distance/metric_fold.h"
#include "backends/cpu/gemm/dot_folds.h"

namespace tops::cpu::distance {
namespace {

constexpr int64_t kWidth = kLanes<float>;
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
// Between these, no square or product of two elements or scales leaves the range of normal floats.
constexpr float kSmallest = 0x1p-40F;
constexpr float kLargest = 0x1p40F;
// Stands for whatever underflow took from a norm, and its square for what it took from an exact value.
constexpr float kUnderflow = 0x1p-50F;

using Sum = gemm::AddingFold<float, 1>;
using Max = MetricFold<formula::Chebyshev, float>;
using PerRow = std::array<Sum::State, kWidth>;

// One slab, however wide, padded for the last word of integers.
gemm::RowLayout whole_rows(int64_t width, int64_t padded_width) {
  gemm::RowLayout layout = gemm::RowLayout::of<float>(TOPS_FLOAT32, width);
  layout.slab_elements = width;
  layout.padding = padded_width * int64_t{sizeof(float)} / gemm::kVectorBytes - layout.vectors(0);
  return layout;
}

const float* floats(const std::byte* row) { return reinterpret_cast<const float*>(row); }

}  // namespace

Quantised::Quantised(int64_t rows, int64_t words_in_row, Scratch& scratch)
    : RowBounds(), words(words_in_row) {
  const int64_t padded = round_up(rows, kWidth);
  q = scratch.take<int32_t>(padded * words);
  for (float** array : {&scale, &error, &norm, &squared}) *array = scratch.take_zeroed<float>(padded);
}

Quantiser::Quantiser(int64_t width, int per_word, bool normalise, Scratch& scratch)
    : padded_width_(padded_width(width, per_word)),
      per_word_(per_word),
      normalise_(normalise),
      // A dot product of int16 must fit int32.
      levels_(per_word == 4 ? 127.0F : std::floor(std::sqrt(0x1p30F / static_cast<float>(width)))),
      reader_(whole_rows(width, padded_width_), scratch),
      centre_(scratch.take_zeroed<float>(2 * padded_width_)),
      origin_(centre_ + padded_width_) {}

Vec<float> Quantiser::inverse_lengths(const std::byte* const* pointers) const {
  if (!normalise_) return 1;
  const V squared = gemm::fold_along<float>(gemm::DotFold<float>{}, pointers, pointers, kWidth,
                                            padded_width_ / kWidth, kWidth, 0)[0];
  return select(squared >= kSmallest * kSmallest && squared <= kLargest * kLargest, 1 / sqrt(squared),
                V(kNaN));
}

void Quantiser::find_centre(const Rows& rows) {
  constexpr int64_t kSamples = 64;
  std::fill_n(centre_, padded_width_, 0.0F);
  for (int64_t first = 0; first < kSamples; first += kWidth) {
    std::array<int64_t, kWidth> picked;
    for (int64_t n = 0; n < kWidth; ++n) picked[n] = (first + n) * (rows.count() / kSamples);
    const std::byte* const* pointers = reader_.read(RowSelection::listed(rows, picked.data()), kWidth, 0);
    const V factors = inverse_lengths(pointers);
    for (int64_t n = 0; n < kWidth; ++n) {
      for (int64_t k = 0; k < padded_width_; k += kWidth) {
        const V element = load(floats(pointers[n]) + k) * broadcast_lane(factors, n);
        store(centre_ + k, load(centre_ + k) + select(abs(element) < kLargest, element / kSamples, V(0)));
      }
    }
  }
}

void Quantiser::quantise(const Rows& rows, Range range, bool centred, int bias, Quantised& to) {
  for (int64_t first = 0; first < range.count; first += kWidth) {
    const Range group = range.part(range.first + first, kWidth);
    const std::byte* const* pointers = reader_.read(RowSelection::run(rows, group.first), group.count, 0);
    const float* centre = centred ? centre_ : origin_;
    const RowSelection next = RowSelection::run(rows, group.end());
    per_word_ == 4 ? quantise_group<4>(pointers, centre, bias, to, first, next)
                   : quantise_group<2>(pointers, centre, bias, to, first, next);
  }
}

template <int PerWord>
void Quantiser::quantise_group(const std::byte* const* pointers, const float* centre, int bias, Quantised& to,
                               int64_t first, const RowSelection& next) const {
  const int64_t width = padded_width_;
  const V factors = inverse_lengths(pointers);
  const auto element = [&](int64_t n, int64_t k) {
    return fma(load(floats(pointers[n]) + k), broadcast_lane(factors, n), -load(centre + k));
  };

  PerRow largest;
  PerRow squares;
  for (int64_t n = 0; n < kWidth; ++n) {
    V top[2] = {0, 0};
    V sum[2] = {0, 0};
    for (int64_t k = 0; k < width; k += 2 * kWidth) {
      TOPS_UNROLL for (int half = 0; half < 2; ++half) {
        const V v = element(n, k + half * kWidth);
        top[half] = max_magnitude(top[half], v);
        sum[half] = fma(v, v, sum[half]);
      }
    }
    largest[n] = {max_magnitude(top[0], top[1])};
    squares[n] = {sum[0] + sum[1]};
  }
  const V top = gemm::merge_lanes<Max>(largest.data())[0];
  const V squared = gemm::merge_lanes<Sum>(squares.data())[0];
  const V scale = select(top <= kLargest, max_unordered(top, V(kSmallest)) / levels_, V(kNaN));
  const V inverse = 1 / scale;

  // Beside this number a float's last place is 1, so adding it rounds, and leaves the integer in the low
  // bits.
  const V whole = 0x1.8p23F + static_cast<float>(bias);
  constexpr int kBits = 32 / PerWord;
  for (int64_t n = 0; n < kWidth; ++n) {
    auto* words = reinterpret_cast<uint32_t*>(to.q + (first + n) * to.words);
    if (next[n] < next.rows->count()) reader_.prefetch(*next.rows, {next[n], 1}, 0);
    V lost[2] = {0, 0};
    for (int64_t k = 0; k < width; k += PerWord * kWidth, words += kWidth) {
      Vec<uint32_t> word = 0;
      TOPS_UNROLL for (int part = 0; part < PerWord; ++part) {
        const V exact = element(n, k + part * kWidth) * broadcast_lane(inverse, n);
        const V rounded = exact + whole;
        const V rest = exact - (rounded - whole);
        lost[part % 2] = fma(rest, rest, lost[part % 2]);
        word = word | ((as_bits(rounded) & ((1U << kBits) - 1)) << (part * kBits));
      }
      store(words, word);
    }
    squares[n] = {lost[0] + lost[1]};
  }

  const V lost = sqrt(gemm::merge_lanes<Sum>(squares.data())[0]) * scale * (1 + kMargin) + kUnderflow;
  const V norm = (sqrt(squared) + lost) * (1 + kMargin);
  store(to.scale + first, scale);
  store(to.error + first, lost + 2 * kMargin * norm);
  store(to.norm + first, norm);
  store(to.squared + first, squared * (1 - kMargin));
}

}  // namespace tops::cpu::distance
