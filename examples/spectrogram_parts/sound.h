/* What the parts of spectrogram.c share. */
#pragma once

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define PI 3.14159265358979323846

typedef struct {
  double* samples; /* of one channel, with full scale at 1 */
  int64_t count;
  int64_t rate;
} Sound;

static void fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("spectrogram: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  exit(1);
}

static void* reallocate(void* memory, size_t bytes) {
  void* moved = realloc(memory, bytes);
  if (moved == NULL) fail("there is not enough memory for the sound");
  return moved;
}

/* It rises from 0 at -1 to 1 at 0, and falls again. */
static double hann_window(double x) { return fabs(x) < 1 ? 0.5 + 0.5 * cos(PI * x) : 0; }
