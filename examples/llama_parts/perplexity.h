/* How well a model predicts a text, measured so that the figure compares with that of llama-perplexity. */
#ifndef LLAMA_PERPLEXITY_H
#define LLAMA_PERPLEXITY_H

#include <math.h>

#include "model.h"

/* The logits that are held at once. */
enum { MAX_LOGITS = 6 << 20 };

static void check_window(const Ids* ids, int64_t window, const Config* config) {
  if (window > config->context) {
    fail("--perplexity is %" PRId64 ", but the model's context holds %" PRId64, window, config->context);
  }
  if (ids->count < window) {
    fail("the text has %" PRId64 " tokens, which is less than one window of %" PRId64, ids->count, window);
  }
}

/* The sum of -log(p) over the tokens after the middle one, each of which has half a window before it. */
static double window_loss(tops_scope* s, Model* model, int64_t* ids, int64_t window) {
  const int64_t most = least(greatest(MAX_LOGITS / model->config->vocabulary, 1), model->chunk);
  double loss = 0;
  model->length = 0;
  for (int64_t start = window / 2; start < window - 1; start += most) {
    const int64_t count = least(most, window - 1 - start);
    const tops_tensor* logits = new_logits(s, model->config, count);
    forward(s, model, ids, start + count, logits);
    const tops_tensor* targets = tops_scope_wrap(s, ids + start + 1, TOPS_INT64, 1, &count);
    const tops_tensor* each =
        tops_s_cross_entropy(s, logits, targets, &(tops_cross_entropy_options){.reduction = "none"});
    check(tops_scope_error(s));
    /* One by one, so that the sum does not depend on the chunks. */
    for (int64_t i = 0; i < count; ++i) loss += ((const float*)tops_tensor_data(each))[i];
    tops_scope_clear(s);
  }
  return loss;
}

/* The text is cut into windows, and what is left over is dropped. The first token of each is overwritten with
 * `start_token`, unless that is negative. */
static double perplexity(tops_scope* outer, Model* model, Ids* ids, int64_t window, int64_t start_token) {
  const int64_t windows = ids->count / window, scored = window - 1 - window / 2;
  tops_scope* s = tops_scope_enter(outer);
  double loss = 0, result = 0;
  for (int64_t i = 0; i < windows; ++i) {
    if (start_token >= 0) ids->at[i * window] = start_token;
    loss += window_loss(s, model, ids->at + i * window, window);
    if (!isfinite(loss)) fail("the logits are not finite: are the weights sound?");
    double mean = loss / (double)((i + 1) * scored);
    result = tops_scope_item_float(s, tops_s_exp(s, tops_scope_wrap(s, &mean, TOPS_FLOAT64, 0, NULL), NULL));
    fprintf(stderr, "window %" PRId64 " of %" PRId64 ": perplexity %.4f so far\n", i + 1, windows, result);
  }
  check(tops_scope_end(s));
  return result;
}

#endif
