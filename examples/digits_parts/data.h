/* The images and their labels. */
#pragma once

#include <tensorops/io.h>
#include <tensorops/ops.h>

#ifndef BATCH
#define BATCH 32
#endif

typedef struct Samples {
  tops_tensor *images, *labels;
} Samples;

static void require(tops_scope* s, int condition, const char* message) {
  if (!condition) tops_scope_fail(s, TOPS_ERROR_ARGUMENT, message);
}

static Samples load_samples(tops_scope* s, const char* images_path, const char* labels_path) {
  tops_tensor* pixels = TOPS_MAKE(s, tops_npy_load, images_path);
  tops_tensor* labels = TOPS_MAKE(s, tops_npy_load, labels_path);
  const int64_t count = tops_tensor_count(labels);
  require(s, tops_tensor_rank(labels) == 1 && tops_tensor_count(pixels) == 64 * count,
          "there must be a vector of labels, and 64 pixels for each");
  require(s, count - count / 5 >= BATCH, "there are too few samples for a batch");
  pixels = tops_s_cast(s, pixels, &(tops_cast_options){.dtype = TOPS_FLOAT32});
  pixels = tops_s_divide(s, pixels, tops_scope_int(s, 16), NULL);
  return (Samples){tops_scope_reshape(s, pixels, TOPS_DIMS(count, 1, 8, 8)),
                   tops_s_cast(s, labels, &(tops_cast_options){.dtype = TOPS_INT64})};
}

/* The numbers below `count`, in another order for each `round`. */
static tops_tensor* shuffled(tops_scope* s, int64_t count, int64_t seed, int64_t round) {
  const tops_random_uniform_options options = {
      .shape = &count, .shape_count = 1, .offset = TOPS_SET(round << 32)};
  return tops_s_argsort(s, tops_s_random_uniform(s, seed, &options), NULL);
}

static Samples pick(tops_scope* s, Samples from, const tops_tensor* rows) {
  const tops_take_options options = {.axis = TOPS_SET(0)};
  return (Samples){tops_s_take(s, from.images, rows, &options), tops_s_take(s, from.labels, rows, &options)};
}
