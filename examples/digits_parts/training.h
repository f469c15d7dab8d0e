/* The optimiser, the loop over batches, and the test. */
#pragma once

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "data.h"
#include "net.h"

#ifndef EPOCHS
#define EPOCHS 12
#endif

/* Labels that are less than certain keep so small a training set from being learnt by heart. */
#define SMOOTHING 0.1

/* What changes from step to step is an input of the graph. */
enum { ROWS, RATE, STEP, INPUTS };

/* AdamW's two running means are made once, in `s`. `g` records a step that overwrites them and the weight. */
static void record_update(tops_scope* s, tops_scope* g, tops_tensor* weight, const tops_tensor* grad,
                          tops_tensor* const* inputs) {
  const tops_full_options like = {.shape = tops_tensor_shape(weight),
                                  .shape_count = tops_tensor_rank(weight)};
  tops_tensor* zero = tops_scope_float(s, 0);
  tops_tensor *m = tops_s_full(s, zero, &like), *v = tops_s_full(s, zero, &like);
  tops_s_adamw_into(g, weight, grad, inputs[RATE], m, v, inputs[STEP], weight, m, v, NULL);
}

/* Gives a plan that takes inputs like those, learns from some rows of `samples`, and gives the loss that they
 * had. */
typedef tops_plan* CompileStep(tops_scope* s, tops_tensor* const* weights, Samples samples,
                               tops_tensor* const* like);

static void train(tops_scope* s, CompileStep* compile_step, tops_tensor* const* weights, Samples samples,
                  int64_t seed, int prints) {
  int64_t rows[BATCH] = {0}, step = 0;
  float rate = 0;
  tops_tensor* inputs[INPUTS] = {[ROWS] = tops_scope_wrap(s, rows, TOPS_INT64, TOPS_DIMS(BATCH)),
                                 [RATE] = tops_scope_wrap(s, &rate, TOPS_FLOAT32, 0, NULL),
                                 [STEP] = tops_scope_wrap(s, &step, TOPS_INT64, 0, NULL)};
  tops_plan* plan = compile_step(s, weights, samples, inputs);
  tops_tensor* loss = NULL; /* the first run makes it, and the others write it */

  const int64_t count = tops_tensor_count(samples.labels), batches = count / BATCH;
  for (int epoch = 1; epoch <= EPOCHS; ++epoch) {
    const int64_t* next = tops_tensor_data(shuffled(s, count, seed, epoch));
    double total = 0;
    for (int64_t i = 0; i < batches && tops_scope_ok(s); ++i) {
      for (int j = 0; j < BATCH; ++j) rows[j] = *next++;
      rate = 0.01f * (1 - (float)step / (float)(EPOCHS * batches));
      ++step;
      tops_scope_run(s, plan, inputs, INPUTS, &loss, 1);
      total += tops_scope_item_float(s, loss);
    }
    if (prints && tops_scope_ok(s)) printf("epoch %d: loss %.4f\n", epoch, total / (double)batches);
  }
}

static void test(tops_scope* s, tops_tensor* const* weights, Samples samples) {
  tops_tensor* logits = forward(s, weights, samples.images);
  tops_tensor* guesses = tops_s_argmax(s, logits, &(tops_argmax_options){.axis = TOPS_SET(1)});
  tops_tensor* right = tops_s_count_nonzero(s, tops_s_equal(s, guesses, samples.labels, NULL), NULL);
  const int64_t hits = tops_scope_item_int(s, right), count = tops_tensor_count(guesses);
  if (!tops_scope_ok(s)) return;
  printf("held out: %" PRId64 " of %" PRId64 " right (%.1f%%)\n", hits, count,
         100.0 * (double)hits / (double)count);
}

static void check(const tops_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "digits: %s\n", tops_error_message(error));
  exit(1);
}

/* The whole program. */
static int learn_digits(int argc, char** argv, CompileStep* compile_step, int prints) {
  if (argc != 3 && argc != 4) {
    fputs("usage: digits IMAGES.npy LABELS.npy [SEED]\n", stderr);
    return 2;
  }
  tops_scope* s = tops_scope_begin(NULL);
  char *text = argc == 4 ? argv[3] : "0", *end = NULL;
  errno = 0;
  const int64_t seed = strtoll(text, &end, 10);
  require(s, errno == 0 && end != text && *end == '\0', "SEED must be a whole number");

  /* The seed also draws the fifth of the rows that is held out. */
  const Samples all = load_samples(s, argv[1], argv[2]);
  const int64_t count = tops_tensor_count(all.labels);
  tops_tensor *order = shuffled(s, count, seed, 0), *weights[WEIGHTS];
  const Samples held_out = pick(s, all, tops_scope_slice(s, order, 0, 0, count / 5, 1));
  const Samples training = pick(s, all, tops_scope_slice(s, order, 0, count / 5, count, 1));

  initialise(s, weights, seed);
  train(s, compile_step, weights, training, seed, prints);
  if (prints) test(s, weights, held_out);
  check(tops_scope_end(s));
  return 0;
}
