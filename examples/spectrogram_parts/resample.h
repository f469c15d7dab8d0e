/* Changes a sound's rate, by interpolating with a windowed sinc. */
#pragma once

#include "sound.h"

/* The zeros of the sinc on each side. With this many, and the square of Hann's window, the filter goes from
 * flat to 80 dB down between 94% and 106% of half the lower rate. */
enum { SINC_ZEROS = 64 };

static double windowed_sinc(double x) {
  const double window = hann_window(x / SINC_ZEROS);
  return x == 0 ? 1 : sin(PI * x) / (PI * x) * window * window;
}

static void resample(Sound* sound, int64_t rate) {
  if (sound->rate == rate) return;
  const int64_t count = (sound->count * rate + sound->rate - 1) / sound->rate;
  const double cutoff = fmin((double)rate / (double)sound->rate, 1);
  const int64_t reach = (int64_t)(SINC_ZEROS / cutoff) + 1;
  double* samples = reallocate(NULL, count * sizeof *samples);
  double* taps = reallocate(NULL, (2 * reach + 1) * sizeof *taps);

  /* New samples that are a period apart lie equally far past an old one, and so have the same taps. */
  int64_t period = 1;
  while (period * sound->rate % rate != 0) ++period;
  for (int64_t phase = 0; phase < period && phase < count; ++phase) {
    const double past = (double)(phase * sound->rate % rate) / (double)rate;
    for (int64_t j = -reach; j <= reach; ++j)
      taps[j + reach] = cutoff * windowed_sinc(cutoff * ((double)j - past));
    for (int64_t i = phase; i < count; i += period) {
      const int64_t first = i * sound->rate / rate - reach;
      double sum = 0;
      for (int64_t j = first < 0 ? -first : 0; j <= 2 * reach && first + j < sound->count; ++j)
        sum += taps[j] * sound->samples[first + j];
      samples[i] = sum;
    }
  }
  free(taps);
  free(sound->samples);
  *sound = (Sound){samples, count, rate};
}
