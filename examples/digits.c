/* A small convolutional net learns handwritten digits, and is tested on rows that it has never seen.
 *
 *   digits data/digits.npy data/digits_labels.npy [SEED]
 *
 * Only the forward pass is written out. Recorded in a graph, it becomes one plan with its gradients and the
 * optimiser's step. The test calls the same function on an ordinary stream.
 *
 * Build it with: cc digits.c $(pkg-config --cflags --libs tensorops)
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensorops/graph.h>
#include <tensorops/io.h>
#include <tensorops/ops.h>

static void require(int condition, const char* message) {
  if (condition) return;
  fprintf(stderr, "digits: %s\n", message);
  exit(1);
}

static void check(tops_error* error) { require(error == NULL, tops_error_message(error)); }

static void release_all(tops_tensor** tensors, int count) {
  for (int i = 0; i < count; ++i) tops_tensor_release(tensors[i]);
}

/* ---- The net ------------------------------------------------------------------------------------------- */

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
  check(tops_tensor_reshape(x[4], 2, (int64_t[]){-1, 512}, &x[5]));
  check(tops_matmul(stream, x[5], weights[DENSE], &logits, &(tops_matmul_options){.bias = weights[BIAS3]}));
  release_all(x, 6);
  return logits;
}

/* ---- The data ------------------------------------------------------------------------------------------ */

enum { BATCH = 32, EPOCHS = 12 };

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

/* ---- Training ------------------------------------------------------------------------------------------ */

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

/* A plan that learns from some rows of `samples`, and gives the loss that they had. */
static tops_plan* compile_step(tops_tensor* const* weights, Samples samples, tops_tensor* const* like) {
  tops_graph* graph = NULL;
  tops_tensor *inputs[INPUTS], *bound[WEIGHTS], *grads[WEIGHTS], *loss = NULL;
  check(tops_graph_create(NULL, &graph));
  tops_stream* recorder = tops_graph_stream(graph);
  for (int i = 0; i < INPUTS; ++i) check(tops_graph_input(graph, like[i], &inputs[i]));
  for (int i = 0; i < WEIGHTS; ++i) check(tops_graph_bind(graph, weights[i], &bound[i]));

  const Samples batch = pick(recorder, samples, inputs[ROWS]);
  tops_tensor* logits = forward(recorder, bound, batch.images);
  /* Labels that are less than certain keep so small a training set from being learnt by heart. */
  check(tops_cross_entropy(recorder, logits, batch.labels, &loss,
                           &(tops_cross_entropy_options){.label_smoothing = TOPS_SET(0.1)}));
  check(tops_graph_output(graph, loss));

  check(tops_graph_grad(graph, loss, NULL, (const tops_tensor* const*)bound, WEIGHTS, grads));
  for (int i = 0; i < WEIGHTS; ++i) record_update(recorder, bound[i], grads[i], inputs);

  tops_plan* plan = NULL;
  check(tops_graph_compile(graph, NULL, NULL, &plan));
  release_samples(batch);
  release_all((tops_tensor*[]){logits, loss}, 2);
  release_all(inputs, INPUTS);
  release_all(bound, WEIGHTS);
  release_all(grads, WEIGHTS);
  tops_graph_release(graph);
  return plan;
}

static void train(tops_tensor* const* weights, Samples samples, int64_t seed) {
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
    printf("epoch %d: loss %.4f\n", epoch, total / (double)batches);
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

int main(int argc, char** argv) {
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
  train(weights, training, seed);
  test(weights, held_out);

  release_all(weights, WEIGHTS);
  release_all((tops_tensor*[]){order, fifth, rest}, 3);
  release_samples(training);
  release_samples(held_out);
  release_samples(all);
  return 0;
}
