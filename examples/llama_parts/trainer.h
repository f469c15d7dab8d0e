/* A training step as one plan: the forward pass of network.h, its gradients, and AdamW in place. */
#ifndef LLAMA_TRAINER_H
#define LLAMA_TRAINER_H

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
} Trainer;

/* What changes from step to step. */
enum { TOKENS, TARGETS, STEP, INPUTS };

/* ---- Recording ----------------------------------------------------------------------------------------- */

typedef struct Recording {
  tops_scope* eager; /* for what is computed once, and not recorded */
  Parameters parameters;
  tops_tensor** symbols; /* one for each parameter */
} Recording;

static tops_tensor* adopt_parameter(tops_scope* g, void* context, const char* name,
                                    const tops_tensor* stored) {
  Recording* r = context;
  Parameters* p = &r->parameters;
  const int32_t i = p->count++;
  p->names[i] = owned(r->eager, formatted("%s", name));
  p->tensors[i] = tops_s_cast(r->eager, stored, &(tops_cast_options){.dtype = TOPS_FLOAT32});
  return r->symbols[i] = tops_scope_bind(g, p->tensors[i]);
}

/* As in Transformers, looking up the padding token gives its row no gradient. It shows: SmolLM2 pads with the
 * token that ends each turn of a chat. */
static tops_tensor* embed_for_training(tops_scope* g, const Pass* p, const tops_tensor* ids) {
  const tops_tensor *rows = embed(g, p, ids), *column = tops_scope_reshape(g, ids, TOPS_DIMS(-1, 1));
  const tops_tensor* is_padding = tops_s_equal(g, column, tops_scope_int(g, p->config->pad_token), NULL);
  return tops_s_where(g, is_padding, tops_scope_detach(g, rows), rows, NULL);
}

static tops_tensor* record_loss(tops_scope* g, Recording* r, const char* folder, const Config* config,
                                int64_t length, tops_tensor* const* inputs) {
  const Weights weights = load_weights(g, folder, config, &(Adopter){adopt_parameter, r});
  Pass p = {.config = config, .weights = &weights, .stop = length};
  make_rope_tables(r->eager, rope_frequencies(r->eager, &config->rope, config->width), &p);
  const tops_tensor* x = run_layers(g, &p, embed_for_training(g, &p, inputs[TOKENS]));
  return tops_s_cross_entropy(g, predict(g, &p, x, NULL), inputs[TARGETS], NULL);
}

/* AdamW's two running means are made once, in `s`. `g` records a step that overwrites them and the weight. */
static void record_update(tops_scope* s, tops_scope* g, const Recipe* recipe, tops_tensor* weight,
                          const tops_tensor* grad, const tops_tensor* step) {
  const tops_full_options like = {.shape = tops_tensor_shape(weight),
                                  .shape_count = tops_tensor_rank(weight)};
  tops_tensor* zero = tops_scope_float(s, 0);
  tops_tensor *m = tops_s_full(s, zero, &like), *v = tops_s_full(s, zero, &like);
  tops_s_adamw_into(g, weight, grad, tops_scope_float(g, recipe->rate), m, v, step, weight, m, v,
                    &(tops_adamw_options){.weight_decay = TOPS_SET(recipe->weight_decay)});
}

static Trainer load_trainer(tops_scope* s, const char* folder, const Config* config, Recipe recipe) {
  /* Room for a pointer to every weight, which is what the Layers and Weights have. */
  const size_t bytes = (size_t)config->layers * sizeof(Layer) + sizeof(Weights);
  Recording r = {s, {owned(s, zeros(bytes, 1)), owned(s, zeros(bytes, 1)), 0}, owned(s, zeros(bytes, 1))};
  tops_tensor *inputs[INPUTS], **grads = owned(s, zeros(bytes, 1));
  tops_scope* g = tops_scope_enter_graph(s);
  const int64_t rows = recipe.batch * recipe.length;
  for (int i = 0; i < INPUTS; ++i) {
    inputs[i] = tops_scope_input(g, tops_scope_shape_only(g, TOPS_INT64, i == STEP ? 0 : 1, &rows));
  }
  const tops_tensor* loss = record_loss(g, &r, folder, config, recipe.length, inputs);
  tops_scope_output(g, loss);
  tops_scope_grad(g, loss, NULL, r.symbols, r.parameters.count, grads);
  for (int32_t i = 0; i < r.parameters.count; ++i) {
    record_update(s, g, &recipe, r.symbols[i], grads[i], inputs[STEP]);
  }
  const Trainer trainer = {recipe, r.parameters, tops_scope_compile(s, tops_scope_graph(g), NULL)};
  check(tops_scope_end(g));
  return trainer;
}

/* ---- Running ------------------------------------------------------------------------------------------- */

/* `step` counts from 1. The result is the mean loss of the targets, before the weights changed. */
static double train_step(const Trainer* trainer, int64_t* tokens, int64_t* targets, int64_t step) {
  const int64_t rows = trainer->recipe.batch * trainer->recipe.length;
  tops_scope* s = tops_scope_begin(NULL);
  tops_tensor* inputs[INPUTS] = {[TOKENS] = tops_scope_wrap(s, tokens, TOPS_INT64, 1, &rows),
                                 [TARGETS] = tops_scope_wrap(s, targets, TOPS_INT64, 1, &rows),
                                 [STEP] = tops_scope_wrap(s, &step, TOPS_INT64, 0, NULL)};
  tops_tensor* loss = NULL;
  tops_scope_run(s, trainer->plan, inputs, INPUTS, &loss, 1);
  const double value = tops_scope_item_float(s, loss);
  check(tops_scope_end(s));
  return value;
}

#endif
