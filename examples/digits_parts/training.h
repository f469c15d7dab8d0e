/* The optimiser, the loop over batches, and the test. */
#pragma once

#include "data.h"
#include "net.h"

#ifndef EPOCHS
#define EPOCHS 12
#endif

/* Labels that are less than certain keep so small a training set from being learnt by heart. */
#define SMOOTHING 0.1

/* What changes from step to step is an input of the graph. */
enum { ROWS, RATE, STEP, INPUTS };

/* The weight and AdamW's two running means are overwritten at every run. The graph keeps the means alive. */
static void record_update(tops_stream* recorder, tops_tensor* weight, const tops_tensor* grad,
                          tops_tensor* const* inputs) {
  tops_tensor *zero = NULL, *m = NULL, *v = NULL;
  const tops_full_options like = {.shape = tops_tensor_shape(weight),
                                  .shape_count = tops_tensor_rank(weight)};
  check(tops_scalar_float(0, &zero));
  check(tops_full(NULL, zero, &m, &like));
  check(tops_full(NULL, zero, &v, &like));
  check(tops_adamw(recorder, weight, grad, inputs[RATE], m, v, inputs[STEP], &weight, &m, &v, NULL));
  release_all((tops_tensor*[]){zero, m, v}, 3);
}

/* Gives a plan that takes inputs like those, learns from some rows of `samples`, and gives the loss that they
 * had. */
typedef tops_plan* CompileStep(tops_tensor* const* weights, Samples samples, tops_tensor* const* like);

static void train(CompileStep* compile_step, tops_tensor* const* weights, Samples samples, int64_t seed,
                  int prints) {
  int64_t rows[BATCH] = {0}, step = 0;
  float rate = 0;
  tops_tensor *inputs[INPUTS], *loss = NULL;
  check(tops_tensor_wrap(rows, TOPS_INT64, 1, (int64_t[]){BATCH}, NULL, NULL, &inputs[ROWS]));
  check(tops_tensor_wrap(&rate, TOPS_FLOAT32, 0, NULL, NULL, NULL, &inputs[RATE]));
  check(tops_tensor_wrap(&step, TOPS_INT64, 0, NULL, NULL, NULL, &inputs[STEP]));
  tops_plan* plan = compile_step(weights, samples, inputs);

  const int64_t count = tops_tensor_count(samples.labels), batches = count / BATCH;
  for (int epoch = 1; epoch <= EPOCHS; ++epoch) {
    tops_tensor* order = shuffled(count, seed, epoch);
    const int64_t* next = tops_tensor_data(order);
    double total = 0;
    for (int64_t i = 0; i < batches; ++i) {
      for (int j = 0; j < BATCH; ++j) rows[j] = *next++;
      rate = 0.01f * (1 - (float)step / (float)(EPOCHS * batches));
      ++step;
      /* The first run makes `loss`, and the others write it. */
      check(tops_plan_run(plan, (const tops_tensor* const*)inputs, INPUTS, &loss, 1));
      total += *(const float*)tops_tensor_data(loss);
    }
    if (prints) printf("epoch %d: loss %.4f\n", epoch, total / (double)batches);
    tops_tensor_release(order);
  }
  tops_plan_release(plan);
  tops_tensor_release(loss);
  release_all(inputs, INPUTS);
}

static void test(tops_tensor* const* weights, Samples samples) {
  tops_tensor *logits = forward(NULL, weights, samples.images), *guesses = NULL;
  check(tops_argmax(NULL, logits, &guesses, &(tops_argmax_options){.axis = TOPS_SET(1)}));
  const int64_t *guess = tops_tensor_data(guesses), *label = tops_tensor_data(samples.labels);
  const int64_t count = tops_tensor_count(guesses);
  int64_t hits = 0;
  for (int64_t i = 0; i < count; ++i) hits += guess[i] == label[i];
  printf("held out: %" PRId64 " of %" PRId64 " right (%.1f%%)\n", hits, count,
         100.0 * (double)hits / (double)count);
  release_all((tops_tensor*[]){logits, guesses}, 2);
}

/* The whole program. */
static int learn_digits(int argc, char** argv, CompileStep* compile_step, int prints) {
  if (argc != 3 && argc != 4) {
    fputs("usage: digits IMAGES.npy LABELS.npy [SEED]\n", stderr);
    return 2;
  }
  char *text = argc == 4 ? argv[3] : "0", *end = NULL;
  errno = 0;
  const int64_t seed = strtoll(text, &end, 10);
  require(errno == 0 && end != text && *end == '\0', "SEED must be a whole number");

  /* The seed also draws the fifth of the rows that is held out. */
  const Samples all = load_samples(argv[1], argv[2]);
  const int64_t count = tops_tensor_count(all.labels);
  tops_tensor *order = shuffled(count, seed, 0), *fifth = NULL, *rest = NULL, *weights[WEIGHTS] = {NULL};
  check(tops_tensor_slice(order, 0, 0, count / 5, 1, &fifth));
  check(tops_tensor_slice(order, 0, count / 5, count, 1, &rest));
  const Samples held_out = pick(NULL, all, fifth), training = pick(NULL, all, rest);

  initialise(weights, seed);
  train(compile_step, weights, training, seed, prints);
  if (prints) test(weights, held_out);

  release_all(weights, WEIGHTS);
  release_all((tops_tensor*[]){order, fifth, rest}, 3);
  release_samples(training);
  release_samples(held_out);
  release_samples(all);
  return 0;
}
