/* A model's weights, from its .safetensors file or its shards. Those are constants, so the library may keep
 * each in the form that suits its products. */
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
  Linear head;
} Weights;

/* Is given each stored tensor once, and returns a tensor of `s` to use in its place. */
typedef struct Adopter {
  tops_tensor* (*adopt)(tops_scope* s, void* context, const char* name, const tops_tensor* stored);
  void* context;
} Adopter;

typedef struct WeightFile {
  tops_scope* owner;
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
  tops_scope* s = tops_scope_enter(stored->owner);
  tops_tensor* tensor = TOPS_MAKE(s, tops_safetensors_tensor, stored->file, name);
  check(tops_scope_error(s));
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
  if (stored->adopter != NULL) tensor = stored->adopter->adopt(s, stored->adopter->context, name, tensor);
  return tops_scope_leave(s, tensor);
}

static tops_tensor* load_part(const WeightFile* stored, int64_t layer, const char* part, const char* kind,
                              int64_t rows, int64_t columns) {
  char name[96];
  snprintf(name, sizeof name, "model.layers.%" PRId64 ".%s.%s", layer, part, kind);
  return load_tensor(stored, name, rows, columns);
}

static Linear load_linear(const WeightFile* stored, int64_t layer, const char* part, int64_t inputs,
                          int64_t outputs, int has_bias) {
  tops_tensor* weight = load_part(stored, layer, part, "weight", outputs, inputs);
  return (Linear){tops_scope_transpose(stored->owner, weight, 0, 1),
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
  tops_scope* s = tops_scope_begin(NULL);
  const tops_tensor* a = TOPS_MAKE(s, tops_safetensors_tensor, file, name);
  const tops_tensor* b = TOPS_MAKE(s, tops_safetensors_tensor, file, other_name);
  check(tops_scope_error(s));
  const size_t size = (size_t)(tops_tensor_count(a) * tops_dtype_size(tops_tensor_dtype(a)));
  const int is_same = tops_tensor_dtype(a) == tops_tensor_dtype(b) &&
                      tops_tensor_count(a) == tops_tensor_count(b) &&
                      memcmp(allocated(tops_tensor_data(a)), allocated(tops_tensor_data(b)), size) == 0;
  check(tops_scope_end(s));
  return is_same;
}

static Weights load_weights(tops_scope* s, const char* folder, const Config* config, const Adopter* adopter) {
  const WeightFile stored = {s, open_weights(folder), adopter};
  const char *embedding = "model.embed_tokens.weight", *head = "lm_head.weight";
  /* As in Transformers, a stored head that differs from the embedding overrules config.json. Whether one that
   * is equal counts as tied matters only to an adopter, so no other caller pays for reading both. */
  const int is_tied =
      config->ties_head && (!tops_safetensors_has(stored.file, head) ||
                            (adopter != NULL && is_stored_twice(stored.file, embedding, head)));
  Weights weights = {.layers = owned(s, zeros((size_t)config->layers, sizeof(Layer)))};
  weights.embedding = load_tensor(&stored, embedding, config->vocabulary, config->hidden);
  for (int64_t i = 0; i < config->layers; ++i) weights.layers[i] = load_layer(&stored, config, i);
  char* surplus = formatted("model.layers.%" PRId64 ".input_layernorm.weight", config->layers);
  if (tops_safetensors_has(stored.file, surplus)) {
    fail("the weights have more than the %" PRId64 " layers of config.json", config->layers);
  }
  free(surplus);
  weights.norm = load_tensor(&stored, "model.norm.weight", config->hidden, 0);
  tops_tensor* rows =
      is_tied ? weights.embedding : load_tensor(&stored, head, config->vocabulary, config->hidden);
  weights.head.weight = tops_scope_transpose(s, rows, 0, 1);
  tops_safetensors_release(stored.file);
  return weights;
}

#endif
