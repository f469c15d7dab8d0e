/* A model's weights, from its .safetensors file or its shards. */
#ifndef LLAMA_WEIGHTS_H
#define LLAMA_WEIGHTS_H

#include <tensorops/io.h>

#include "config.h"

typedef struct Linear {
  tops_tensor* weight; /* [inputs, outputs]: the file's, transposed */
  tops_tensor* bias;   /* or null */
} Linear;

typedef struct Layer {
  tops_tensor *attention_norm, *mlp_norm;
  Linear q, k, v, o, gate, up, down;
} Layer;

typedef struct Weights {
  tops_tensor *embedding, *norm;
  Layer* layers;
  int64_t layer_count;
  Linear head;
} Weights;

/* Is given each stored tensor once, takes over its handle, and returns one to use in its place. */
typedef struct Adopter {
  tops_tensor* (*adopt)(void* context, const char* name, tops_tensor* stored);
  void* context;
} Adopter;

typedef struct WeightFile {
  tops_safetensors* file;
  const Adopter* adopter; /* or null */
} WeightFile;

static tops_safetensors* open_weights(const char* folder) {
  const char *whole = "model.safetensors", *index = "model.safetensors.index.json";
  char* path =
      formatted("%s/%s", folder, has_file(folder, whole) || !has_file(folder, index) ? whole : index);
  tops_safetensors* file = NULL;
  check(tops_safetensors_open(path, &file));
  free(path);
  return file;
}

/* `columns` is 0 for a vector. */
static tops_tensor* load_tensor(const WeightFile* stored, const char* name, int64_t rows, int64_t columns) {
  if (!tops_safetensors_has(stored->file, name))
    fail("the weights lack %s, which config.json calls for", name);
  tops_tensor* tensor = NULL;
  check(tops_safetensors_tensor(stored->file, name, &tensor));
  const tops_dtype type = tops_tensor_dtype(tensor);
  if (type != TOPS_BFLOAT16 && type != TOPS_FLOAT16 && type != TOPS_FLOAT32) {
    fail("%s is %s, but weights must be bfloat16, float16 or float32", name, tops_dtype_name(type));
  }
  const int64_t* shape = tops_tensor_shape(tensor);
  if (columns == 0 && (tops_tensor_rank(tensor) != 1 || shape[0] != rows)) {
    fail("%s does not have the shape [%" PRId64 "] that config.json calls for", name, rows);
  }
  if (columns != 0 && (tops_tensor_rank(tensor) != 2 || shape[0] != rows || shape[1] != columns)) {
    fail("%s does not have the shape [%" PRId64 ", %" PRId64 "] that config.json calls for", name, rows,
         columns);
  }
  return stored->adopter != NULL ? stored->adopter->adopt(stored->adopter->context, name, tensor) : tensor;
}

/* Takes over the handle. */
static tops_tensor* transposed(tops_tensor* matrix) {
  tops_tensor* view = NULL;
  check(tops_tensor_permute(matrix, 2, (int64_t[]){1, 0}, &view));
  tops_tensor_release(matrix);
  return view;
}

static tops_tensor* load_part(const WeightFile* stored, int64_t layer, const char* part, const char* kind,
                              int64_t rows, int64_t columns) {
  char name[96];
  snprintf(name, sizeof name, "model.layers.%" PRId64 ".%s.%s", layer, part, kind);
  return load_tensor(stored, name, rows, columns);
}

static Linear load_linear(const WeightFile* stored, int64_t layer, const char* part, int64_t inputs,
                          int64_t outputs, int has_bias) {
  return (Linear){transposed(load_part(stored, layer, part, "weight", outputs, inputs)),
                  has_bias ? load_part(stored, layer, part, "bias", outputs, 0) : NULL};
}

static Layer load_layer(const WeightFile* stored, const Config* c, int64_t i) {
  const int64_t q_size = c->heads * c->width, kv_size = c->kv_heads * c->width;
  return (Layer){.attention_norm = load_part(stored, i, "input_layernorm", "weight", c->hidden, 0),
                 .mlp_norm = load_part(stored, i, "post_attention_layernorm", "weight", c->hidden, 0),
                 .q = load_linear(stored, i, "self_attn.q_proj", c->hidden, q_size, c->attention_bias),
                 .k = load_linear(stored, i, "self_attn.k_proj", c->hidden, kv_size, c->attention_bias),
                 .v = load_linear(stored, i, "self_attn.v_proj", c->hidden, kv_size, c->attention_bias),
                 .o = load_linear(stored, i, "self_attn.o_proj", q_size, c->hidden, c->attention_bias),
                 .gate = load_linear(stored, i, "mlp.gate_proj", c->hidden, c->intermediate, c->mlp_bias),
                 .up = load_linear(stored, i, "mlp.up_proj", c->hidden, c->intermediate, c->mlp_bias),
                 .down = load_linear(stored, i, "mlp.down_proj", c->intermediate, c->hidden, c->mlp_bias)};
}

static int is_stored_twice(const tops_safetensors* file, const char* name, const char* other_name) {
  if (!tops_safetensors_has(file, name) || !tops_safetensors_has(file, other_name)) return 0;
  tops_tensor *a = NULL, *b = NULL;
  check(tops_safetensors_tensor(file, name, &a));
  check(tops_safetensors_tensor(file, other_name, &b));
  const size_t size = (size_t)(tops_tensor_count(a) * tops_dtype_size(tops_tensor_dtype(a)));
  const int is_same = tops_tensor_dtype(a) == tops_tensor_dtype(b) &&
                      tops_tensor_count(a) == tops_tensor_count(b) &&
                      memcmp(tops_tensor_data(a), tops_tensor_data(b), size) == 0;
  tops_tensor_release(a);
  tops_tensor_release(b);
  return is_same;
}

static Weights load_weights(const char* folder, const Config* config, const Adopter* adopter) {
  const WeightFile stored = {open_weights(folder), adopter};
  const char *embedding = "model.embed_tokens.weight", *head = "lm_head.weight";
  /* As in Transformers, a stored head that differs from the embedding overrules config.json. Whether one that
   * is equal counts as tied matters only to an adopter, so no other caller pays for reading both. */
  const int is_tied =
      config->ties_head && (!tops_safetensors_has(stored.file, head) ||
                            (adopter != NULL && is_stored_twice(stored.file, embedding, head)));
  Weights weights = {.layers = zeros((size_t)config->layers, sizeof(Layer)), .layer_count = config->layers};
  weights.embedding = load_tensor(&stored, embedding, config->vocabulary, config->hidden);
  for (int64_t i = 0; i < config->layers; ++i) weights.layers[i] = load_layer(&stored, config, i);
  char* surplus = formatted("model.layers.%" PRId64 ".input_layernorm.weight", config->layers);
  if (tops_safetensors_has(stored.file, surplus)) {
    fail("the weights have more than the %" PRId64 " layers of config.json", config->layers);
  }
  free(surplus);
  weights.norm = load_tensor(&stored, "model.norm.weight", config->hidden, 0);
  weights.head.weight = transposed(is_tied ? tops_tensor_retain(weights.embedding)
                                           : load_tensor(&stored, head, config->vocabulary, config->hidden));
  tops_safetensors_release(stored.file);
  return weights;
}

static void release_weights(Weights* weights) {
  for (const Layer* layer = weights->layers; layer < weights->layers + weights->layer_count; ++layer) {
    const Linear parts[] = {layer->q, layer->k, layer->v, layer->o, layer->gate, layer->up, layer->down};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; ++i) {
      tops_tensor_release(parts[i].weight);
      tops_tensor_release(parts[i].bias);
    }
    tops_tensor_release(layer->attention_norm);
    tops_tensor_release(layer->mlp_norm);
  }
  tops_tensor_release(weights->head.weight);
  tops_tensor_release(weights->norm);
  tops_tensor_release(weights->embedding);
  free(weights->layers);
}

#endif
