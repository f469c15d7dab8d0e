/* Whisper's log-mel features of a WAV file, saved as a float32 array of MELS rows and 100 columns a second.
 *
 *   spectrogram SOUND.wav FEATURES.npy [MELS]   MELS is 80, or 128 for Whisper large-v3
 *
 * Build it with: cc spectrogram.c $(pkg-config --cflags --libs tensorops) -lm
 */
#include <tensorops/io.h>
#include <tensorops/ops.h>

#include "spectrogram_parts/resample.h"
#include "spectrogram_parts/wav.h"

enum { RATE = 16000, FRAME = 400, HOP = 160, BINS = FRAME / 2 + 1, MAX_MELS = 128, MIN_SAMPLES = 30 * RATE };

/* Slaney's mel scale is linear up to 15 mels, which are 1,000 Hz, and logarithmic from there. */
static double hertz_of(double mel) { return mel < 15 ? mel * 200 / 3 : 1000 * pow(6.4, (mel - 15) / 27); }

/* Overlapping triangles of equal area, evenly spaced on that scale. */
static void fill_filters(double (*filters)[BINS], int mels) {
  const double step = (15 + 27 * log(RATE / 2000.0) / log(6.4)) / (mels + 1);
  for (int m = 0; m < mels; ++m) {
    const double low = hertz_of(m * step), peak = hertz_of((m + 1) * step), high = hertz_of((m + 2) * step);
    for (int bin = 0; bin < BINS; ++bin) {
      const double hertz = (double)bin * RATE / FRAME;
      const double height = fmin((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      filters[m][bin] = fmax(height, 0) * 2 / (high - low);
    }
  }
}

/* In float64, since the features show what is 80 dB below the loudest bin. */
static tops_tensor* log_mel(tops_scope* s, Sound sound, int mels) {
  static double hann[FRAME], triangles[MAX_MELS][BINS];
  for (int i = 0; i < FRAME; ++i) hann[i] = hann_window(2.0 * i / FRAME - 1);
  fill_filters(triangles, mels);
  tops_tensor* window = tops_scope_wrap(s, hann, TOPS_FLOAT64, TOPS_DIMS(FRAME));
  tops_tensor* filters = tops_scope_wrap(s, triangles, TOPS_FLOAT64, TOPS_DIMS(mels, BINS));

  /* Whisper pads a short sound with silence, and drops the last frame. */
  const int64_t silence = sound.count < MIN_SAMPLES ? MIN_SAMPLES - sound.count : 0;
  tops_tensor* x = tops_scope_wrap(s, sound.samples, TOPS_FLOAT64, TOPS_DIMS(sound.count));
  x = tops_s_pad(s, x, &(tops_pad_options){.after = &silence, .after_count = 1});
  x = tops_s_stft(s, x, FRAME, &(tops_stft_options){.window = window, .hop_length = TOPS_SET(HOP)});
  x = tops_scope_slice(s, x, 1, 0, tops_scope_extent(s, x, 1) - 1, 1);

  x = tops_s_matmul(s, filters, tops_s_square(s, tops_s_abs(s, x, NULL), NULL), NULL);
  x = tops_s_log10(s, tops_s_maximum(s, x, tops_scope_float(s, 1e-10), NULL), NULL);
  x = tops_s_maximum(s, x, tops_s_subtract(s, tops_s_max(s, x, NULL), tops_scope_int(s, 8), NULL), NULL);
  x = tops_s_divide(s, tops_s_add(s, x, tops_scope_int(s, 4), NULL), tops_scope_int(s, 4), NULL);
  return tops_s_cast(s, x, &(tops_cast_options){.dtype = TOPS_FLOAT32});
}

int main(int argc, char** argv) {
  const char* mels = argc == 4 ? argv[3] : "80";
  if (argc < 3 || argc > 4 || (strcmp(mels, "80") != 0 && strcmp(mels, "128") != 0)) {
    fputs("usage: spectrogram SOUND.wav FEATURES.npy [80 | 128]\n", stderr);
    return 2;
  }
  Sound sound = read_wav(argv[1]);
  resample(&sound, RATE);

  tops_scope* s = tops_scope_begin(NULL);
  tops_tensor* features = log_mel(s, sound, strcmp(mels, "80") == 0 ? 80 : MAX_MELS);
  if (!TOPS_TRY(s, tops_npy_save(argv[2], features))) fail("%s", tops_error_message(tops_scope_error(s)));
  printf("%s: %s mels by %" PRId64 " frames, from %.2f seconds of sound\n", argv[2], mels,
         tops_scope_extent(s, features, 1), (double)sound.count / RATE);
  tops_error_release(tops_scope_end(s));
  free(sound.samples);
  return 0;
}
