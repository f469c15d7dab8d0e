/* A training step as one plan: the forward pass of network.h, its gradients, and AdamW in place. */
#ifndef LLAMA_TRAINER_H
#define LLAMA_TRAINER_H

#include "adapter.h"
#include "network.h"

/* The adapters to train, as in PEFT's LoraConfig. */
typedef struct Lora {
  int64_t rank; /* 0: no adapters, and every weight is trained */
  double alpha;
  int targets[PROJECTIONS]; /* which projections of each layer get one */
  int64_t seed;
} Lora;

/* A step learns from `batch` sequences of `length` tokens. */
typedef struct Recipe {
  int64_t batch, length;
  double rate, weight_decay;
  Lora lora;
} Recipe;

/* What is trained, in float32, since a step's change is mostly too small for a 16-bit float to hold. */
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

static tops_tensor* add_parameter(tops_scope* g, Recording* r, const char* name, tops_tensor* tensor) {
  Parameters* p = &r->parameters;
  const int32_t i = p->count++;
  p->names = with_room(p->names, (size_t)i, sizeof(char*));
  p->tensors = with_room(p->tensors, (size_t)i, sizeof(tops_tensor*));
  r->symbols = with_room(r->symbols, (size_t)i, sizeof(tops_tensor*));
  p->names[i] = owned(r->eager, formatted("%s", name));
  p->tensors[i] = tensor;
  return r->symbols[i] = tops_scope_bind(g, tensor);
}

static tops_tensor* adopt_parameter(tops_scope* g, void* context, const char* name,
                                    const tops_tensor* stored) {
  Recording* r = context;
  return add_parameter(g, r, name, as_float32(r->eager, stored, NULL));
}

/* As in PEFT, a starts as the weight of a torch.nn.Linear does and b as zeros, which leaves the model as it
 * was. Each adapter has random numbers of its own, whichever others are trained. */
static void add_adapter(tops_scope* g, Recording* r, const Lora* lora, int64_t layer, int projection,
                        Linear* linear) {
  tops_scope* s = r->eager;
  const double bound = 1 / square_root(s, (double)linear->inputs);
  int64_t counter = layer * PROJECTIONS + projection;
  const tops_random_uniform_options uniform = {.counter = tops_scope_wrap(s, &counter, TOPS_INT64, 0, NULL),
                                               .shape = (int64_t[]){lora->rank, linear->inputs},
                                               .shape_count = 2,
                                               .low = TOPS_SET(-bound),
                                               .high = TOPS_SET(bound)};
  tops_tensor* a = tops_s_random_uniform(s, lora->seed, &uniform);
  tops_tensor* b = new_zeros(s, TOPS_DIMS(linear->outputs, lora->rank));
  linear->adapter.a = add_parameter(g, r, adapter_name(layer, projection, 'A').text, a);
  linear->adapter.b = add_parameter(g, r, adapter_name(layer, projection, 'B').text, b);
  linear->adapter.scale = lora->alpha / (double)lora->rank;
}

/* As in Transformers, looking up the padding token gives its row no gradient. It shows: SmolLM2 pads with the
 * token that ends each turn of a chat. */
static tops_tensor* embed_for_training(tops_scope* g, const Pass* p, const tops_tensor* ids) {
  const tops_tensor *rows = embed(g, p, ids), *column = tops_scope_reshape(g, ids, TOPS_DIMS(-1, 1));
  const tops_tensor* is_padding = tops_s_equal(g, column, tops_scope_int(g, p->config->pad_token), NULL);
  return tops_s_where(g, is_padding, tops_scope_detach(g, rows), rows, NULL);
}

static tops_tensor* record_loss(tops_scope* g, Recording* r, const Source* source, const Config* config,
                                const Recipe* recipe, tops_tensor* const* inputs) {
  const Lora* lora = &recipe->lora;
  const Weights weights = lora->rank > 0
                              ? load_weights(r->eager, source, config, NULL, NULL)
                              : load_weights(g, source, config, &(Adopter){adopt_parameter, r}, NULL);
  for (int64_t i = 0; lora->rank > 0 && i < config->layers; ++i) {
    for (int j = 0; j < PROJECTIONS; ++j) {
      if (lora->targets[j]) add_adapter(g, r, lora, i, j, &weights.layers[i].linear[j]);
    }
  }
  Pass p = {.config = config, .weights = &weights, .count = recipe->length, .is_exact = 1};
  make_rope_tables(r->eager, rope_frequencies(r->eager, config, &weights),
                   tops_s_arange(r->eager, tops_scope_int(r->eager, p.count), NULL), &p);
  const tops_tensor* logits = predict(g, &p, embed_for_training(g, &p, inputs[TOKENS]));
  return tops_s_cross_entropy(g, logits, inputs[TARGETS], NULL);
}

/* AdamW's two running means are made once, in `s`. `g` records a step that overwrites them and the weight. */
static void record_update(tops_scope* s, tops_scope* g, const Recipe* recipe, tops_tensor* weight,
                          const tops_tensor* grad, const tops_tensor* step) {
  tops_tensor* m = new_zeros(s, tops_tensor_rank(weight), tops_tensor_shape(weight));
  tops_tensor* v = new_zeros(s, tops_tensor_rank(weight), tops_tensor_shape(weight));
  tops_s_adamw_into(g, weight, grad, tops_scope_float(g, recipe->rate), m, v, step, weight, m, v,
                    &(tops_adamw_options){.weight_decay = TOPS_SET(recipe->weight_decay)});
}

static Trainer load_trainer(tops_scope* s, const Source* source, const Config* config, Recipe recipe) {
  Recording r = {.eager = s};
  tops_tensor* inputs[INPUTS];
  tops_scope* g = tops_scope_enter_graph(s);
  const int64_t rows = recipe.batch * recipe.length;
  for (int i = 0; i < INPUTS; ++i) {
    inputs[i] = tops_scope_input(g, tops_scope_shape_only(g, TOPS_INT64, i == STEP ? 0 : 1, &rows));
  }
  const tops_tensor* loss = record_loss(g, &r, source, config, &recipe, inputs);
  owned(s, r.parameters.names);
  owned(s, r.parameters.tensors);
  owned(s, r.symbols);
  tops_tensor** grads = owned(s, zeros((size_t)r.parameters.count, sizeof(tops_tensor*)));
  tops_scope_output(g, loss);
  tops_scope_grad(g, loss, NULL, r.symbols, r.parameters.count, grads);
  for (int32_t i = 0; i < r.parameters.count; ++i) {
    record_update(s, g, &recipe, r.symbols[i], grads[i], inputs[STEP]);
  }
  const Trainer trainer = {recipe, r.parameters, tops_scope_compile(s, tops_scope_graph(g), NULL)};
  check(tops_scope_end(g));
  return trainer;
}

/* Puts the adapters' rows in the order in which they are saved. No step may follow. */
static void finish_adapters(tops_scope* s, const Trainer* trainer, const Config* config) {
  const Lora* lora = &trainer->recipe.lora;
  tops_tensor** pair = trainer->parameters.tensors; /* a and b, as record_loss added them */
  for (int64_t i = 0; i < config->layers; ++i) {
    for (int j = 0; j < PROJECTIONS; ++j) {
      if (!lora->targets[j]) continue;
      pair[1] = reorder_rows(s, config, j, pair[1], AS_IN_HUGGING_FACE);
      pair += 2;
    }
  }
  check(tops_scope_error(s));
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
