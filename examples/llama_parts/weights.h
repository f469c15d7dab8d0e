/* A model's weights, from its folder or its GGUF file. Those are constants, so the library may keep each in
 * the form that suits its products. */
#ifndef LLAMA_WEIGHTS_H
#define LLAMA_WEIGHTS_H

#include "config.h"
#include "weight_file.h"

/* A low-rank adapter (LoRA), which adds scale * b a to a weight. */
typedef struct Adapter {
  tops_tensor* a; /* [rank, inputs]; null if there is no adapter */
  tops_tensor* b; /* [outputs, rank] */
  double scale;
} Adapter;

typedef struct Linear {
  int64_t inputs, outputs;
  Stored weight;     /* [outputs, inputs] */
  tops_tensor* bias; /* or null */
  Adapter adapter;
} Linear;

enum { Q_PROJ, K_PROJ, V_PROJ, O_PROJ, GATE_PROJ, UP_PROJ, DOWN_PROJ, PROJECTIONS };

typedef struct Layer {
  tops_tensor *attention_norm, *mlp_norm;
  tops_tensor *q_norm, *k_norm; /* or null */
  Linear linear[PROJECTIONS];
} Layer;

typedef struct Weights {
  Stored embedding;
  Layer* layers;
  tops_tensor* norm;
  Linear head;
  tops_tensor* rope_divisors; /* one for each frequency, or null */
} Weights;

/* Is given each projection as soon as it has been loaded, unless its weight is the embedding. */
typedef struct Packer {
  void (*pack)(void* context, const Linear* linear);
  void* context;
} Packer;

/* ---- Names --------------------------------------------------------------------------------------------- */

typedef struct Name {
  const char *hugging_face, *gguf;
} Name;

static const Name projection_names[PROJECTIONS] = {
    {"self_attn.q_proj", "attn_q"},      {"self_attn.k_proj", "attn_k"}, {"self_attn.v_proj", "attn_v"},
    {"self_attn.o_proj", "attn_output"}, {"mlp.gate_proj", "ffn_gate"},  {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"}};

typedef struct FullName {
  char text[128];
} FullName;

/* `layer` is negative for a tensor outside the layers. */
static FullName full_name(const WeightFile* file, int64_t layer, Name part, const char* kind) {
  FullName name;
  const char* own = file->gguf != NULL ? part.gguf : part.hugging_face;
  if (layer < 0) {
    snprintf(name.text, sizeof name.text, "%s.%s", own, kind);
  } else {
    snprintf(name.text, sizeof name.text, "%s.%" PRId64 ".%s.%s", file->gguf != NULL ? "blk" : "model.layers",
             layer, own, kind);
  }
  return name;
}

/* ---- Loading ------------------------------------------------------------------------------------------- */

static tops_tensor* load_vector(WeightFile* file, int64_t layer, Name part, const char* kind, int64_t size) {
  const Stored stored = load_tensor(file, full_name(file, layer, part, kind).text, 0, size);
  return stored.format != NULL ? as_float32(file->owner, stored.tensor, stored.format) : stored.tensor;
}

/* `has_bias` is what config.json says. A GGUF file shows it only by having the tensor. */
static Linear load_linear(WeightFile* file, int64_t layer, Name part, int64_t inputs, int64_t outputs,
                          int has_bias) {
  Linear linear = {.inputs = inputs, .outputs = outputs};
  linear.weight = load_tensor(file, full_name(file, layer, part, "weight").text, outputs, inputs);
  if (file->gguf != NULL) has_bias = has_tensor(file, full_name(file, layer, part, "bias").text);
  if (has_bias) linear.bias = load_vector(file, layer, part, "bias", outputs);
  return linear;
}

/* The outputs of a fused projection from `first` on, as views. */
static Linear part_of(tops_scope* s, Linear whole, int64_t first, int64_t outputs) {
  whole.outputs = outputs;
  whole.weight.tensor = tops_scope_slice(s, whole.weight.tensor, 0, first, first + outputs, 1);
  if (whole.bias != NULL) whole.bias = tops_scope_slice(s, whole.bias, 0, first, first + outputs, 1);
  return whole;
}

static const Name attention_norm_name = {"input_layernorm", "attn_norm"};

static Layer load_layer(WeightFile* file, const Config* c, int64_t i) {
  const int64_t q_size = c->heads * c->width, kv_size = c->kv_heads * c->width;
  const struct {
    int64_t inputs, outputs;
    int has_bias;
  } shapes[PROJECTIONS] = {[Q_PROJ] = {c->hidden, q_size, c->qkv_bias},
                           [K_PROJ] = {c->hidden, kv_size, c->qkv_bias},
                           [V_PROJ] = {c->hidden, kv_size, c->qkv_bias},
                           [O_PROJ] = {q_size, c->hidden, c->o_bias},
                           [GATE_PROJ] = {c->hidden, c->intermediate, c->mlp_bias},
                           [UP_PROJ] = {c->hidden, c->intermediate, c->mlp_bias},
                           [DOWN_PROJ] = {c->intermediate, c->hidden, c->mlp_bias}};
  Layer layer = {.attention_norm = load_vector(file, i, attention_norm_name, "weight", c->hidden)};
  layer.mlp_norm = load_vector(file, i, (Name){"post_attention_layernorm", "ffn_norm"}, "weight", c->hidden);
  const Name qkv = {NULL, "attn_qkv"};
  const int is_fused = file->gguf != NULL && has_tensor(file, full_name(file, i, qkv, "weight").text);
  if (is_fused) {
    const Linear whole = load_linear(file, i, qkv, c->hidden, q_size + 2 * kv_size, 0);
    layer.linear[Q_PROJ] = part_of(file->owner, whole, 0, q_size);
    layer.linear[K_PROJ] = part_of(file->owner, whole, q_size, kv_size);
    layer.linear[V_PROJ] = part_of(file->owner, whole, q_size + kv_size, kv_size);
  }
  for (int j = is_fused ? O_PROJ : Q_PROJ; j < PROJECTIONS; ++j) {
    layer.linear[j] =
        load_linear(file, i, projection_names[j], shapes[j].inputs, shapes[j].outputs, shapes[j].has_bias);
  }
  if (c->architecture == QWEN3) {
    layer.q_norm = load_vector(file, i, (Name){"self_attn.q_norm", "attn_q_norm"}, "weight", c->width);
    layer.k_norm = load_vector(file, i, (Name){"self_attn.k_norm", "attn_k_norm"}, "weight", c->width);
  }
  return layer;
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

/* As in Transformers, a stored head that differs from the embedding overrules config.json. Whether one that
 * is equal counts as tied matters only to an adopter, so no other caller pays for reading both. */
static int is_tied(const WeightFile* file, const Config* config, const char* embedding, const char* head) {
  if (!config->ties_head) return 0;
  return !has_tensor(file, head) ||
         (file->adopter != NULL && is_stored_twice(file->safetensors, embedding, head));
}

static WeightFile open_weights(tops_scope* s, const Source* source, const Adopter* adopter) {
  WeightFile file = {.owner = s, .gguf = source->gguf, .adopter = adopter, .describer = "the metadata"};
  if (source->gguf != NULL) {
    check_formats(source->gguf, source->path);
    return file;
  }
  const char *whole = "model.safetensors", *index = "model.safetensors.index.json";
  const int is_whole = has_file(source->path, whole) || !has_file(source->path, index);
  file.safetensors = open_safetensors(source->path, is_whole ? whole : index);
  file.describer = "config.json";
  return file;
}

/* `adopter` and `packer` may be null, and only a folder's weights can have the first.
 *
 * A matrix takes its memory twice while it is being packed. So the largest, the output layer, comes first,
 * and the embedding, which is never packed, comes last: the peak is then no higher than the end. */
static Weights load_weights(tops_scope* s, const Source* source, const Config* c, const Adopter* adopter,
                            const Packer* packer) {
  WeightFile file = open_weights(s, source, adopter);
  const Name head = {"lm_head", "output"}, divisors = {NULL, "rope_freqs"};
  const FullName embedding = full_name(&file, -1, (Name){"model.embed_tokens", "token_embd"}, "weight");
  const int ties = is_tied(&file, c, embedding.text, full_name(&file, -1, head, "weight").text);
  Weights weights = {0};
  if (!ties) weights.head = load_linear(&file, -1, head, c->hidden, c->vocabulary, 0);
  if (!ties && packer != NULL) packer->pack(packer->context, &weights.head);
  /* A count that no file could back must end in a tensor that is lacking, and not in a lack of memory. */
  weights.layers = owned(s, zeros((size_t)least(c->layers, tensor_count(&file)), sizeof(Layer)));
  for (int64_t i = 0; i < c->layers; ++i) {
    weights.layers[i] = load_layer(&file, c, i);
    for (int j = 0; packer != NULL && j < PROJECTIONS; ++j) {
      packer->pack(packer->context, &weights.layers[i].linear[j]);
    }
  }
  if (has_tensor(&file, full_name(&file, c->layers, attention_norm_name, "weight").text)) {
    fail("the weights have more than the %" PRId64 " layers of %s", c->layers, file.describer);
  }
  weights.norm = load_vector(&file, -1, (Name){"model.norm", "output_norm"}, "weight", c->hidden);
  weights.embedding = load_tensor(&file, embedding.text, c->vocabulary, c->hidden);
  if (ties) weights.head.weight = weights.embedding;
  if (file.gguf != NULL) {
    if (has_tensor(&file, full_name(&file, -1, divisors, "weight").text)) {
      weights.rope_divisors = load_vector(&file, -1, divisors, "weight", c->width / 2);
    }
    refuse_unread(&file, source->path);
  }
  close_weights(&file);
  return weights;
}

#endif
