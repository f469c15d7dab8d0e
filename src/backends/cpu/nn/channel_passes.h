// The two passes of batch_norm over its operands: one sums each channel, and one writes each element.
#pragma once

#include "backends/cpu/nn/channel_tiles.h"

namespace tops::cpu {

// A table has a row for each of a few quantities, and a column for each channel. Its rows are padded to whole
// vectors.
template <class T> struct ChannelTable {
  ChannelTable(Call call, int64_t rows, int64_t channels)
      : stride(round_up(channels, Vec<T>::kLanes)),
        data(call.scratch<T>(checked_mul(rows, stride, "the size of the channels' sums"))) {}

  T* operator[](int64_t row) const { return data + row * stride; }

  int64_t stride;
  T* data;
};

// The rows of the sums, where d is x - centre. A forward pass has only the first two.
enum ChannelSum { kSumD, kSumDD, kSumG, kSumGD, kSumGG, kChannelSums };

// The order of each sum depends only on the shape. `g` may be null.
template <class T>
ChannelTable<T> sum_channels(Call call, const ChannelShape& shape, const ChannelOperand& x,
                             const ChannelOperand* g, const T* centres);

// What is written, from the rows of a table of coefficients. A factor of NaN marks a channel that is rare.
enum class ChannelMap {
  kNormalise,  // (x - centre - rest) factor + offset, or x in a rare channel
  kGradient,   // (g + (x - centre) slope + offset) factor, or g in a rare channel
  kGiven  // formula::ByGivenVariance, with the centre as its mean, the scale as its weight and the offset
          // as its bias. The factor is gain times scale
};
enum ChannelCoefficient {
  kCentre,
  kFactor,
  kOffset,
  kSlope,
  kGain = kSlope,
  kRest = kSlope,
  kScale,
  kCoefficients
};

// `g` is only for kGradient. `out` may be x or g.
template <class T>
void map_channels(Call call, const ChannelShape& shape, ChannelMap map, const ChannelTable<T>& coefficients,
                  const ChannelOperand& x, const ChannelOperand* g, const ChannelOperand& out);

// Out of line, so as not to slow the loops that seldom need it.
template <class V> [[gnu::noinline]] V by_given_variance(V x, V mean, V gain, V weight, V bias) {
  return formula::ByGivenVariance::forward(x, mean, gain, weight, bias);
}

// The same, given gain times weight, or NaN where that lost digits. These are the formula's own steps,
// wherever it has nothing to rescale. `of` gives a row of the coefficients.
template <class V, class Coefficients> TOPS_INLINE V by_given_factor(V x, Coefficients of) {
  const V product = (x - of(kCentre)) * of(kFactor);
  if (all(isfinite(product))) [[likely]]
    return product + of(kOffset);
  return by_given_variance(x, of(kCentre), of(kGain), of(kScale), of(kOffset));
}

}  // namespace tops::cpu
