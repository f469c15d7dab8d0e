/* Two convolutions and a dense layer. */
#pragma once

#include <tensorops/ops.h>

enum { CONV1, BIAS1, CONV2, BIAS2, DENSE, BIAS3, WEIGHTS };

static const struct {
  int32_t rank;
  int64_t shape[4];
  double bound; /* of the first values: 1 / sqrt(inputs of a unit) */
} layout[WEIGHTS] = {[CONV1] = {4, {16, 1, 3, 3}, 0.333},  [BIAS1] = {1, {16}, 0.333},
                     [CONV2] = {4, {32, 16, 3, 3}, 0.083}, [BIAS2] = {1, {32}, 0.083},
                     [DENSE] = {2, {512, 10}, 0.044},      [BIAS3] = {1, {10}, 0.044}};

static void initialise(tops_scope* s, tops_tensor** weights, int64_t seed) {
  for (int i = 0; i < WEIGHTS; ++i) {
    const tops_random_uniform_options options = {.shape = layout[i].shape,
                                                 .shape_count = layout[i].rank,
                                                 .low = TOPS_SET(-layout[i].bound),
                                                 .high = TOPS_SET(layout[i].bound),
                                                 .offset = TOPS_SET((int64_t)(i + 1) << 48)};
    weights[i] = tops_s_random_uniform(s, seed, &options);
  }
}

/* From [n, 1, 8, 8] images to [n, 10] logits. In a graph's scope it records, and in any other it computes. */
static tops_tensor* forward(tops_scope* s, tops_tensor* const* weights, const tops_tensor* x) {
  tops_conv_options conv = {.padding = (int64_t[]){1}, .padding_count = 1, .bias = weights[BIAS1]};
  x = tops_s_relu(s, tops_s_conv(s, x, weights[CONV1], &conv), NULL);
  conv.bias = weights[BIAS2];
  x = tops_s_relu(s, tops_s_conv(s, x, weights[CONV2], &conv), NULL);
  x = tops_scope_reshape(s, tops_s_max_pool(s, x, (int64_t[]){2, 2}, 2, NULL), TOPS_DIMS(-1, 512));
  return tops_s_matmul(s, x, weights[DENSE], &(tops_matmul_options){.bias = weights[BIAS3]});
}
