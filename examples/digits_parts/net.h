/* Two convolutions and a dense layer. */
#pragma once

#include "common.h"

enum { CONV1, BIAS1, CONV2, BIAS2, DENSE, BIAS3, WEIGHTS };

static const struct {
  int32_t rank;
  int64_t shape[4];
  double bound; /* of the first values: 1 / sqrt(inputs of a unit) */
} layout[WEIGHTS] = {[CONV1] = {4, {16, 1, 3, 3}, 0.333},  [BIAS1] = {1, {16}, 0.333},
                     [CONV2] = {4, {32, 16, 3, 3}, 0.083}, [BIAS2] = {1, {32}, 0.083},
                     [DENSE] = {2, {512, 10}, 0.044},      [BIAS3] = {1, {10}, 0.044}};

static void initialise(tops_tensor** weights, int64_t seed) {
  for (int i = 0; i < WEIGHTS; ++i) {
    const tops_random_uniform_options options = {.shape = layout[i].shape,
                                                 .shape_count = layout[i].rank,
                                                 .low = TOPS_SET(-layout[i].bound),
                                                 .high = TOPS_SET(layout[i].bound),
                                                 .offset = TOPS_SET((int64_t)(i + 1) << 48)};
    check(tops_random_uniform(NULL, seed, &weights[i], &options));
  }
}

/* From [n, 1, 8, 8] images to [n, 10] logits. On a graph's stream it records, and on any other it computes.
 */
static tops_tensor* forward(tops_stream* stream, tops_tensor* const* weights, const tops_tensor* images) {
  tops_tensor *x[6] = {NULL}, *logits = NULL;
  tops_conv_options conv = {.padding = (int64_t[]){1}, .padding_count = 1, .bias = weights[BIAS1]};
  check(tops_conv(stream, images, weights[CONV1], &x[0], &conv));
  check(tops_relu(stream, x[0], &x[1], NULL));
  conv.bias = weights[BIAS2];
  check(tops_conv(stream, x[1], weights[CONV2], &x[2], &conv));
  check(tops_relu(stream, x[2], &x[3], NULL));
  check(tops_max_pool(stream, x[3], (int64_t[]){2, 2}, 2, &x[4], NULL));
  check(tops_tensor_reshape(x[4], 2, (int64_t[]){tops_tensor_shape(images)[0], 512}, &x[5]));
  check(tops_matmul(stream, x[5], weights[DENSE], &logits, &(tops_matmul_options){.bias = weights[BIAS3]}));
  release_all(x, 6);
  return logits;
}
