// The inner loop of resampling, which folds lists of taps. A lane is a channel or a row.
#pragma once

#include <bit>

#include "backends/cpu/resample/axis.h"

namespace tops::cpu::resample {

enum class Fold {
  kMax,      // which copies a lone tap exactly
  kMean,     // a weighted sum that lies between its least and greatest source
  kSum,      // one that may not
  kGradient  // a sum's transpose
};

// Pixel p of `to` is the fold of lists[p * list_step] at pixel p of `from`. Steps count elements. A pixel
// that is narrower than a vector is read and written as a whole one.
template <class T, class Source = T> struct Step {
  T* to;
  int64_t to_step;
  const Source* from;
  int64_t from_step;
  int64_t tap_stride;
  const TapList<T>* lists;
  int64_t list_step;
  int64_t pixels;
  int64_t width;
  T divisor = 1;  // beside each list's own
  bool streams = false;
};

// Returns false if a sum may not be finite.
template <class T, bool TakesMax, class Source = T> bool run_step(const Step<T, Source>& given);

// A power of two. No partial sum of so many taps overflows if their weights are divided by it.
template <class T> T overflow_unit(int64_t taps) {
  return 2 * static_cast<T>(std::bit_ceil(static_cast<uint64_t>(taps)));
}

// Replaces each result that is not finite with the one that was summed in that unit.
template <class T> void restore_sums(T* results, const T* rescaled, int64_t count, T unit, Fold fold);

// For results that will be stored as integers.
template <class T> void round_to_whole(T* results, int64_t count);

}  // namespace tops::cpu::resample
