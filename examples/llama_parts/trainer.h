/* A training step as one plan: the forward pass of network.h, its gradients, and AdamW in place. */
#ifndef LLAMA_TRAINER_H
#define LLAMA_TRAINER_H

#include <tensorops/graph.h>

#include "network.h"

/* A step learns from `batch` sequences of `length` tokens. */
typedef struct Recipe {
  int64_t batch, length;
  double rate, weight_decay;
} Recipe;

/* The weights in float32, since a step's change is mostly too small for a 16-bit float to hold. */
typedef struct Parameters {
  char** names;
  tops_tensor** tensors;
  int32_t count;
} Parameters;

typedef struct Trainer {
  Recipe recipe;
  Parameters parameters;
  tops_plan* plan;
  tops_tensor* loss;
} Trainer;

/* What changes from step to step. */
enum { TOKENS, TARGETS, STEP, INPUTS };

/* ---- Recording ----------------------------------------------------------------------------------------- */

typedef struct Recording {
  tops_stream* stream; /* for what is computed once, and not recorded */
  tops_graph* graph;
  Parameters parameters;
  tops_tensor** symbols; /* one for each parameter */
} Recording;

static tops_tensor* adopt_parameter(void* context, const char* name, tops_tensor* stored) {
  Recording* r = context;
  Parameters* p = &r->parameters;
  const size_t i = (size_t)p->count++;
  p->names = allocated(realloc(p->names, (i + 1) * sizeof(char*)));
  p->tensors = allocated(realloc(p->tensors, (i + 1) * sizeof(tops_tensor*)));
  r->symbols = allocated(realloc(r->symbols, (i + 1) * sizeof(tops_tensor*)));
  p->names[i] = formatted("%s", name);
  p->tensors[i] = NULL;
  check(tops_cast(r->stream, stored, &p->tensors[i], &(tops_cast_options){.dtype = TOPS_FLOAT32}));
  tops_tensor_release(stored);
  check(tops_graph_bind(r->graph, p->tensors[i], &r->symbols[i]));
  return tops_tensor_retain(r->symbols[i]);
}

/* As in Transformers, looking up the padding token gives its row no gradient. It shows: SmolLM2 pads with the
 * token that ends each turn of a chat. */
static tops_tensor* embed_for_training(Scope* s, tops_graph* graph, const Pass* p, const tops_tensor* ids) {
  const tops_tensor* rows = embed(s, p, ids);
  tops_tensor **column = slot(s), **padding = slot(s), **is_padding = slot(s), **frozen = slot(s),
              **out = slot(s);
  check(tops_tensor_reshape(ids, 2, (int64_t[]){-1, 1}, column));
  check(tops_scalar_int(p->config->pad_token, padding));
  check(tops_equal(p->stream, *column, *padding, is_padding, NULL));
  check(tops_graph_detach(graph, rows, frozen));
  check(tops_where(p->stream, *is_padding, *frozen, rows, out, NULL));
  return *out;
}

static tops_tensor* record_loss(Scope* s, Recording* r, const char* folder, const Config* config,
                                int64_t length, tops_tensor* const* inputs) {
  Weights weights = load_weights(folder, config, &(Adopter){adopt_parameter, r});
  Pass p = {.stream = tops_graph_stream(r->graph), .config = config, .weights = &weights, .stop = length};
  tops_tensor **frequencies = slot(s), **logits = slot(s), **loss = slot(s);
  *frequencies = rope_frequencies(r->stream, &config->rope, config->width);
  make_rope_tables(s, r->stream, *frequencies, &p);
  predict(&p, run_layers(s, &p, embed_for_training(s, r->graph, &p, inputs[TOKENS])), logits);
  check(tops_cross_entropy(p.stream, *logits, inputs[TARGETS], loss, NULL));
  release_weights(&weights);
  return *loss;
}

/* The graph keeps AdamW's two running means alive. */
static void record_update(const Recording* r, const Recipe* recipe, tops_tensor* weight,
                          const tops_tensor* grad, const tops_tensor* step) {
  Scope s = {0};
  tops_tensor **m = slot(&s), **v = slot(&s);
  const tops_full_options like = {.shape = tops_tensor_shape(weight),
                                  .shape_count = tops_tensor_rank(weight)};
  check(tops_full(r->stream, number(&s, 0), m, &like));
  check(tops_full(r->stream, number(&s, 0), v, &like));
  check(tops_adamw(tops_graph_stream(r->graph), weight, grad, number(&s, recipe->rate), *m, *v, step, &weight,
                   m, v, &(tops_adamw_options){.weight_decay = TOPS_SET(recipe->weight_decay)}));
  release_scope(&s);
}

static Trainer load_trainer(tops_stream* stream, const char* folder, const Config* config, Recipe recipe) {
  Recording r = {.stream = stream};
  check(tops_graph_create(NULL, &r.graph));
  Scope s = {0};
  tops_tensor* inputs[INPUTS];
  const int64_t rows = recipe.batch * recipe.length;
  for (int i = 0; i < INPUTS; ++i) {
    tops_tensor **like = slot(&s), **symbol = slot(&s);
    check(tops_tensor_shape_only(TOPS_INT64, i == STEP ? 0 : 1, &rows, like));
    check(tops_graph_input(r.graph, *like, symbol));
    inputs[i] = *symbol;
  }
  const tops_tensor* loss = record_loss(&s, &r, folder, config, recipe.length, inputs);
  check(tops_graph_output(r.graph, loss));

  tops_tensor** grads = zeros((size_t)r.parameters.count, sizeof(tops_tensor*));
  check(
      tops_graph_grad(r.graph, loss, NULL, (const tops_tensor* const*)r.symbols, r.parameters.count, grads));
  for (int32_t i = 0; i < r.parameters.count; ++i) {
    record_update(&r, &recipe, r.symbols[i], grads[i], inputs[STEP]);
    tops_tensor_release(grads[i]);
    tops_tensor_release(r.symbols[i]);
  }
  Trainer trainer = {.recipe = recipe, .parameters = r.parameters};
  check(tops_graph_compile(r.graph, stream, NULL, &trainer.plan));
  free(grads);
  free(r.symbols);
  release_scope(&s);
  tops_graph_release(r.graph);
  return trainer;
}

static void release_trainer(Trainer* trainer) {
  for (int32_t i = 0; i < trainer->parameters.count; ++i) {
    free(trainer->parameters.names[i]);
    tops_tensor_release(trainer->parameters.tensors[i]);
  }
  free(trainer->parameters.names);
  free(trainer->parameters.tensors);
  tops_tensor_release(trainer->loss);
  tops_plan_release(trainer->plan);
}

/* ---- Running ------------------------------------------------------------------------------------------- */

/* `step` counts from 1. The result is the mean loss of the targets, before the weights changed. */
static double train_step(Trainer* trainer, int64_t* tokens, int64_t* targets, int64_t step) {
  Scope s = {0};
  const int64_t rows = trainer->recipe.batch * trainer->recipe.length;
  const tops_tensor* inputs[INPUTS];
  inputs[TOKENS] = wrapped(&s, tokens, 1, &rows);
  inputs[TARGETS] = wrapped(&s, targets, 1, &rows);
  inputs[STEP] = wrapped(&s, &step, 0, NULL);
  check(tops_plan_run(trainer->plan, inputs, INPUTS, &trainer->loss, 1));
  release_scope(&s);
  return *(const float*)tops_tensor_data(trainer->loss);
}

#endif
