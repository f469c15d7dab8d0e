/* The choice of the next token. */
#ifndef LLAMA_SAMPLE_H
#define LLAMA_SAMPLE_H

#include <math.h>
#include <tensorops/ops.h>

#include "scope.h"

typedef struct Sampling {
  double temperature; /* 0: always the likeliest */
  int64_t top_k, seed;
} Sampling;

/* The greatest of logits plus Gumbel noise, -log(-log(u)), is a draw from their softmax. */
static int64_t draw(tops_stream* stream, const Sampling* sampling, const tops_tensor* logits, int64_t step) {
  Scope s = {0};
  tops_tensor **noise = slot(&s), **place = slot(&s);
  const int64_t count = tops_tensor_count(logits);
  const tops_random_uniform_options options = {
      .shape = &count, .shape_count = 1, .dtype = TOPS_FLOAT64, .offset = TOPS_SET(step * count)};
  check(tops_random_uniform(stream, sampling->seed, noise, &options));
  check(tops_log(stream, *noise, noise, NULL));
  check(tops_negative(stream, *noise, noise, NULL));
  check(tops_log(stream, *noise, noise, NULL));
  check(tops_multiply(stream, *noise, number(&s, sampling->temperature), noise, NULL));
  check(tops_subtract(stream, logits, *noise, noise, NULL));
  check(tops_argmax(stream, *noise, place, NULL));
  const int64_t result = *(const int64_t*)tops_tensor_data(*place);
  release_scope(&s);
  return result;
}

/* `logits` is one row. Each `step` has random numbers of its own. */
static int64_t choose(tops_stream* stream, const Sampling* sampling, const tops_tensor* logits,
                      int64_t step) {
  Scope s = {0};
  tops_tensor **row = slot(&s), **best = slot(&s), **ids = slot(&s);
  const int64_t count = tops_tensor_count(logits);
  const int64_t k = sampling->temperature == 0 ? 1 : sampling->top_k < count ? sampling->top_k : count;
  check(tops_tensor_reshape(logits, 1, &count, row));
  check(tops_topk(stream, *row, k, best, ids, NULL));
  /* NaN sorts first. */
  if (!isfinite(*(const float*)tops_tensor_data(*best)))
    fail("the logits are not finite: are the weights sound?");
  const int64_t id =
      ((const int64_t*)tops_tensor_data(*ids))[k == 1 ? 0 : draw(stream, sampling, *best, step)];
  release_scope(&s);
  return id;
}

#endif
