/* The choice of the next token. */
#ifndef LLAMA_SAMPLE_H
#define LLAMA_SAMPLE_H

#include <math.h>

#include "common.h"

typedef struct Sampling {
  double temperature; /* 0: always the likeliest */
  int64_t top_k, seed;
} Sampling;

/* The greatest of logits plus Gumbel noise, -log(-log(u)), is a draw from their softmax. */
static int64_t draw(tops_scope* s, const Sampling* sampling, const tops_tensor* logits, int64_t step) {
  const int64_t count = tops_tensor_count(logits);
  const tops_random_uniform_options options = {
      .shape = &count, .shape_count = 1, .dtype = TOPS_FLOAT64, .offset = TOPS_SET(step * count)};
  tops_tensor* u = tops_s_random_uniform(s, sampling->seed, &options);
  tops_tensor* noise = tops_s_log(s, tops_s_negative(s, tops_s_log(s, u, NULL), NULL), NULL);
  noise = tops_s_multiply(s, noise, tops_scope_float(s, sampling->temperature), NULL);
  return tops_scope_item_int(s, tops_s_argmax(s, tops_s_subtract(s, logits, noise, NULL), NULL));
}

/* `logits` is one row. Each `step` has random numbers of its own. */
static int64_t choose(tops_scope* s, const Sampling* sampling, const tops_tensor* logits, int64_t step) {
  const int64_t k = sampling->temperature == 0 ? 1 : least(sampling->top_k, tops_tensor_count(logits));
  const tops_s_topk_outputs best = tops_s_topk(s, tops_scope_reshape(s, logits, TOPS_DIMS(-1)), k, NULL);
  /* NaN sorts first. */
  if (!isfinite(tops_scope_item_float(s, tops_scope_slice(s, best.values, 0, 0, 1, 1))))
    fail("the logits are not finite: are the weights sound?");
  const int64_t place = k == 1 ? 0 : draw(s, sampling, best.values, step);
  return tops_scope_item_int(s, tops_scope_slice(s, best.indices, 0, place, place + 1, 1));
}

#endif
