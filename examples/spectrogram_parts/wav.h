/* Reads a WAV file of integers or floats, and averages its channels. */
#pragma once

#include <errno.h>
#include <string.h>

#include "sound.h"

#define CONVERT "Convert it first, as with: ffmpeg -i FILE sound.wav"

enum { WAV_INTEGERS = 1, WAV_FLOATS = 3, WAV_EXTENSIBLE = 0xfffe, MIN_RATE = 1000, MAX_RATE = 768000 };

typedef struct {
  const unsigned char* at;
  size_t size;
} Bytes;

typedef struct {
  int encoding, channels, width; /* the bytes of one sample */
  int64_t rate;
} WavFormat;

static uint64_t little_endian(const unsigned char* bytes, int width) {
  uint64_t value = 0;
  while (width-- > 0) value = value << 8 | bytes[width];
  return value;
}

static int has_tag(Bytes bytes, size_t offset, const char* tag) {
  return offset + strlen(tag) <= bytes.size && memcmp(bytes.at + offset, tag, strlen(tag)) == 0;
}

static void check_header(const char* path, Bytes file) {
  static const char* const others[][2] = {{"ID3", "MP3"},
                                          {"\xff\xfb", "MP3"},
                                          {"fLaC", "FLAC"},
                                          {"OggS", "Ogg"},
                                          {"FORM", "AIFF"},
                                          {"RIFX", "big-endian WAV"},
                                          {"\x1a\x45\xdf\xa3", "WebM"}};
  const int is_riff = has_tag(file, 0, "RIFF") || has_tag(file, 0, "RF64") || has_tag(file, 0, "BW64");
  if (is_riff && has_tag(file, 8, "WAVE")) return;
  if (file.size == 0) fail("%s is empty", path);
  if (has_tag(file, 4, "ftyp")) fail("%s is MP4 or M4A. " CONVERT, path);
  for (size_t i = 0; i < sizeof others / sizeof *others; ++i) {
    if (has_tag(file, 0, others[i][0])) fail("%s is %s. " CONVERT, path, others[i][1]);
  }
  fail("%s is not a WAV file: it does not start with RIFF and WAVE. " CONVERT, path);
}

/* It may be a pipe, whose size is not known. */
static unsigned char* read_file(const char* path, size_t* size) {
  FILE* file = fopen(path, "rb");
  if (file == NULL) fail("cannot open %s: %s", path, strerror(errno));
  unsigned char* bytes = NULL;
  size_t room = 2048;
  *size = 0;
  do {
    bytes = reallocate(bytes, room *= 2);
    *size += fread(bytes + *size, 1, room - *size, file);
    if (ferror(file)) fail("cannot read %s: %s", path, strerror(errno));
    check_header(path, (Bytes){bytes, *size});
  } while (*size == room);
  fclose(file);
  return bytes;
}

/* Whether there is a name, and then a size that is plausible. */
static int starts_chunk(Bytes file, size_t at) {
  if (has_tag(file, at, "data")) return 1;
  return at + 8 <= file.size && file.at[at] >= ' ' &&
         little_endian(file.at + at + 4, 4) <= file.size - at - 8 && !has_tag(file, at + 1, "data") &&
         !has_tag(file, at + 1, "fmt ");
}

/* The contents of the first chunk of that name, as far as the file has them. */
static Bytes find_chunk(const char* path, Bytes file, const char* name) {
  for (size_t at = 12; at + 8 <= file.size;) {
    const size_t size = little_endian(file.at + at + 4, 4), left = file.size - at - 8;
    if (has_tag(file, at, name)) return (Bytes){file.at + at + 8, size < left ? size : left};
    at += 8 + size;
    /* A byte pads an odd size, though some programs forget it. */
    if (size % 2 == 1 && !starts_chunk(file, at)) ++at;
  }
  fail("%s has no '%s' chunk: it is cut short or damaged", path, name);
  return file;
}

static Bytes find_samples(const char* path, Bytes file) {
  Bytes data = find_chunk(path, file, "data");
  const size_t left = file.size - (size_t)(data.at - file.at);
  uint64_t size = data.size;
  /* RF64 has the real size in a chunk of its own. */
  if (has_tag(file, 12, "ds64") && file.size >= 36) size = little_endian(file.at + 28, 8);
  /* A program that writes to a pipe, or is killed, leaves sizes that are too large or 0. */
  const int is_unfinished = size == 0 && little_endian(file.at + 4, 4) + 8 != file.size;
  data.size = is_unfinished || size > left ? left : size;
  return data;
}

static WavFormat read_format(const char* path, Bytes chunk) {
  if (chunk.size < 16) fail("%s has a 'fmt ' chunk of only %zu bytes", path, chunk.size);
  WavFormat format = {(int)little_endian(chunk.at, 2), (int)little_endian(chunk.at + 2, 2), 0,
                      (int64_t)little_endian(chunk.at + 4, 4)};
  if (format.encoding == WAV_EXTENSIBLE && chunk.size >= 26)
    format.encoding = (int)little_endian(chunk.at + 24, 2);
  if (format.encoding != WAV_INTEGERS && format.encoding != WAV_FLOATS) {
    fail("%s is compressed (format %#x), and only PCM and floats are read. " CONVERT, path, format.encoding);
  }
  const int frame = (int)little_endian(chunk.at + 12, 2), bits = (int)little_endian(chunk.at + 14, 2);
  format.width = (bits + 7) / 8;
  const int is_known = format.encoding == WAV_FLOATS ? bits == 32 || bits == 64 : bits >= 8 && bits <= 32;
  if (!is_known)
    fail("%s has samples of %d bits: integers may have 8 to 32, and floats 32 or 64", path, bits);
  if (format.channels == 0 || frame != format.channels * format.width)
    fail("%s is damaged: it has %d channels of %d bits in frames of %d bytes", path, format.channels, bits,
         frame);
  if (format.rate < MIN_RATE || format.rate > MAX_RATE)
    fail("%s has %" PRId64 " samples a second, but must have from %d to %d", path, format.rate, MIN_RATE,
         MAX_RATE);
  return format;
}

static double sample_at(const unsigned char* bytes, WavFormat format) {
  const uint64_t bits = little_endian(bytes, format.width);
  if (format.encoding == WAV_FLOATS) {
    const union {
      uint32_t bits;
      float value;
    } narrow = {(uint32_t)bits};
    const union {
      uint64_t bits;
      double value;
    } wide = {bits};
    return format.width == 4 ? narrow.value : wide.value;
  }
  /* Single bytes are unsigned, with silence at 128. Wider integers are in two's complement. */
  const double value = (double)bits / (double)(UINT64_C(1) << (8 * format.width - 1));
  return format.width == 1 ? value - 1 : value < 1 ? value : value - 2;
}

static Sound read_wav(const char* path) {
  size_t size = 0;
  unsigned char* bytes = read_file(path, &size);
  const WavFormat format = read_format(path, find_chunk(path, (Bytes){bytes, size}, "fmt "));
  Bytes data = find_samples(path, (Bytes){bytes, size});
  const int64_t count = (int64_t)data.size / format.width / format.channels;
  if (count == 0) fail("%s has no samples", path);
  double* samples = reallocate(NULL, count * sizeof *samples);
  for (int64_t i = 0; i < count; ++i) {
    double sum = 0;
    for (int channel = 0; channel < format.channels; ++channel, data.at += format.width)
      sum += sample_at(data.at, format);
    if (!isfinite(sum)) fail("%s has an infinity or a NaN at sample %" PRId64, path, i);
    samples[i] = sum / format.channels;
  }
  free(bytes);
  return (Sound){samples, count, format.rate};
}
