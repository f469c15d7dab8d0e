/* The images and their labels. */
#pragma once

#include "common.h"

#ifndef BATCH
#define BATCH 32
#endif

typedef struct Samples {
  tops_tensor *images, *labels;
} Samples;

static void release_samples(Samples samples) {
  tops_tensor_release(samples.images);
  tops_tensor_release(samples.labels);
}

static Samples load_samples(const char* images_path, const char* labels_path) {
  tops_tensor *pixels = NULL, *labels = NULL, *floats = NULL, *most = NULL;
  Samples samples = {NULL, NULL};
  check(tops_npy_load(images_path, &pixels));
  check(tops_npy_load(labels_path, &labels));
  const int64_t count = tops_tensor_count(labels);
  require(tops_tensor_rank(labels) == 1 && tops_tensor_count(pixels) == 64 * count,
          "there must be a vector of labels, and 64 pixels for each");
  require(count - count / 5 >= BATCH, "there are too few samples for a batch");
  check(tops_cast(NULL, pixels, &floats, &(tops_cast_options){.dtype = TOPS_FLOAT32}));
  check(tops_scalar_int(16, &most));
  check(tops_divide(NULL, floats, most, &floats, NULL));
  check(tops_tensor_reshape(floats, 4, (int64_t[]){count, 1, 8, 8}, &samples.images));
  check(tops_cast(NULL, labels, &samples.labels, &(tops_cast_options){.dtype = TOPS_INT64}));
  release_all((tops_tensor*[]){pixels, labels, floats, most}, 4);
  return samples;
}

/* The numbers below `count`, in another order for each `round`. */
static tops_tensor* shuffled(int64_t count, int64_t seed, int64_t round) {
  tops_tensor *keys = NULL, *order = NULL;
  const tops_random_uniform_options options = {
      .shape = &count, .shape_count = 1, .offset = TOPS_SET(round << 32)};
  check(tops_random_uniform(NULL, seed, &keys, &options));
  check(tops_argsort(NULL, keys, &order, NULL));
  tops_tensor_release(keys);
  return order;
}

static Samples pick(tops_stream* stream, Samples from, const tops_tensor* rows) {
  const tops_take_options options = {.axis = TOPS_SET(0)};
  Samples picked = {NULL, NULL};
  check(tops_take(stream, from.images, rows, &picked.images, &options));
  check(tops_take(stream, from.labels, rows, &picked.labels, &options));
  return picked;
}
