/* The network of Llama, Qwen2 and Qwen3, recorded once for answering and for training. Activations are
 * float32, whatever the weights. */
#ifndef LLAMA_NETWORK_H
#define LLAMA_NETWORK_H

#include "weights.h"

/* One pass over some consecutive positions, of one sequence or of several. The three integers may be tokens
 * from tops_scope_size, so nothing here does arithmetic on them. */
typedef struct Pass {
  const Config* config;
  const Weights* weights;
  int64_t count;
  tops_tensor *cos, *sin;
  int is_exact; /* whether products by blocks leave their activations unrounded */
  /* The rest is for a pass over a cache. Positions are data, so that the next token has the same shapes. */
  tops_tensor *keys, *values; /* [layers, kv_heads, capacity, width] */
  tops_tensor* positions;     /* [1, 1, count, 1] */
  tops_tensor* length;        /* [1]: the positions that are filled, with this pass's */
  int64_t span;               /* the positions that attention is given: at least `length` */
  int64_t first_wanted;       /* the rows before this one get no logits */
} Pass;

/* ---- Positions ----------------------------------------------------------------------------------------- */

static tops_tensor* rope_frequencies(tops_scope* s, const Config* config, const Weights* weights) {
  const Rope* rope = &config->rope;
  const tops_arange_options exact = {.dtype = TOPS_FLOAT64};
  tops_tensor* f = tops_s_arange(s, tops_scope_float(s, (double)config->width / 2), &exact);
  f = tops_s_multiply(s, f, tops_scope_float(s, -2 / (double)config->width), NULL);
  f = tops_s_pow(s, tops_scope_float(s, rope->theta), f, NULL);
  if (rope->trained_context > 0) {
    const tops_clip_options unit = {.min = tops_scope_float(s, 0), .max = tops_scope_float(s, 1)};
    tops_tensor* t =
        tops_s_multiply(s, f, tops_scope_float(s, rope->trained_context / 6.283185307179586), NULL);
    t = tops_s_subtract(s, t, tops_scope_float(s, rope->few_turns), NULL);
    t = tops_s_divide(s, t, tops_scope_float(s, rope->many_turns - rope->few_turns), NULL);
    t = tops_s_multiply(s, tops_s_clip(s, t, &unit), tops_scope_float(s, rope->factor - 1), NULL);
    f = tops_s_multiply(s, f, tops_s_add(s, t, tops_scope_float(s, 1), NULL), NULL);
  }
  if (weights->rope_divisors != NULL) f = tops_s_divide(s, f, weights->rope_divisors, NULL);
  return tops_s_divide(s, f, tops_scope_float(s, rope->factor), NULL);
}

/* The angles are float64, so that a late position's keeps its digits. */
static void make_rope_tables(tops_scope* s, const tops_tensor* frequencies, const tops_tensor* positions,
                             Pass* p) {
  const tops_cast_options narrow = {.dtype = TOPS_FLOAT32};
  tops_tensor* angles =
      tops_s_multiply(s, tops_scope_reshape(s, positions, TOPS_DIMS(-1, 1)), frequencies, NULL);
  p->cos = tops_s_cast(s, tops_s_cos(s, angles, NULL), &narrow);
  p->sin = tops_s_cast(s, tops_s_sin(s, angles, NULL), &narrow);
}

/* ---- Parts of a layer ---------------------------------------------------------------------------------- */

static tops_tensor* times_transpose(tops_scope* s, const tops_tensor* x, const tops_tensor* matrix,
                                    const tops_tensor* bias) {
  return tops_s_matmul(s, x, tops_scope_transpose(s, matrix, 0, 1), &(tops_matmul_options){.bias = bias});
}

static tops_tensor* project(tops_scope* s, const Pass* p, const Linear* linear, const tops_tensor* x) {
  const Stored* weight = &linear->weight;
  const tops_quantized_matmul_options options = {.bias = linear->bias, .exact = p->is_exact};
  tops_tensor* y = weight->format != NULL
                       ? tops_s_quantized_matmul(s, x, weight->tensor, weight->format, &options)
                       : times_transpose(s, x, weight->tensor, linear->bias);
  const Adapter* adapter = &linear->adapter;
  if (adapter->a == NULL) return y;
  const tops_tensor* narrow = times_transpose(s, x, adapter->a, NULL);
  narrow = tops_s_multiply(s, narrow, tops_scope_float(s, adapter->scale), NULL);
  return tops_s_add(s, y, times_transpose(s, narrow, adapter->b, NULL), NULL);
}

static tops_tensor* normalise(tops_scope* s, const Pass* p, const tops_tensor* weight, const tops_tensor* x) {
  return tops_s_rms_norm(s, x, &(tops_rms_norm_options){.weight = weight, .eps = TOPS_SET(p->config->eps)});
}

/* Rows as [sequences, heads, positions, width]. `norm` is the weight of each head's own norm, or null. */
static tops_tensor* by_head(tops_scope* s, const Pass* p, const tops_tensor* rows, const tops_tensor* norm) {
  const int64_t width = p->config->width, heads = tops_scope_extent(s, rows, 1) / width;
  rows = tops_scope_reshape(s, rows, TOPS_DIMS(-1, p->count, heads, width));
  return tops_scope_transpose(s, norm != NULL ? normalise(s, p, norm, rows) : rows, 1, 2);
}

static tops_tensor* by_row(tops_scope* s, const Pass* p, const tops_tensor* heads) {
  const int64_t size = p->config->heads * p->config->width;
  return tops_scope_reshape_or_copy(s, tops_scope_transpose(s, heads, 1, 2), TOPS_DIMS(-1, size));
}

/* Writes a pass's keys or values into one layer's part of the cache, and gives a view of that part. */
static tops_tensor* remember(tops_scope* s, const Pass* p, const tops_tensor* cache, int64_t index,
                             const tops_tensor* x) {
  tops_tensor* part =
      tops_scope_slice(s, tops_scope_slice(s, cache, 0, index, index + 1, 1), 2, 0, p->span, 1);
  const tops_dtype type = tops_tensor_dtype(cache);
  if (type != TOPS_FLOAT32) x = tops_s_cast(s, x, &(tops_cast_options){.dtype = type});
  return tops_s_scatter_into(s, part, p->positions, x, part, &(tops_scatter_options){.axis = TOPS_SET(2)});
}

static tops_tensor* attend(tops_scope* s, const Pass* p, int64_t index, const tops_tensor* x) {
  const Layer* layer = &p->weights->layers[index];
  const tops_rope_options rope = {.cos = p->cos, .sin = p->sin, .interleaved = p->config->is_interleaved};
  const tops_tensor* normed = normalise(s, p, layer->attention_norm, x);
  const tops_tensor* q = project(s, p, &layer->linear[Q_PROJ], normed);
  const tops_tensor* k = project(s, p, &layer->linear[K_PROJ], normed);
  const tops_tensor* v = project(s, p, &layer->linear[V_PROJ], normed);
  q = tops_s_rope(s, by_head(s, p, q, layer->q_norm), &rope);
  k = tops_s_rope(s, by_head(s, p, k, layer->k_norm), &rope);
  v = by_head(s, p, v, NULL);
  if (p->keys != NULL) {
    k = remember(s, p, p->keys, index, k);
    v = remember(s, p, p->values, index, v);
  }
  return by_row(s, p,
                tops_s_attention(s, q, k, v, &(tops_attention_options){.lengths = p->length, .causal = 1}));
}

static tops_tensor* feed_forward(tops_scope* s, const Pass* p, const Layer* layer, const tops_tensor* x) {
  const tops_tensor* normed = normalise(s, p, layer->mlp_norm, x);
  const tops_tensor* gate = project(s, p, &layer->linear[GATE_PROJ], normed);
  const tops_tensor* up = project(s, p, &layer->linear[UP_PROJ], normed);
  return project(s, p, &layer->linear[DOWN_PROJ], tops_s_swiglu(s, gate, up, NULL));
}

/* ---- The whole ----------------------------------------------------------------------------------------- */

/* A row for each of a vector of token ids. */
static tops_tensor* embed(tops_scope* s, const Pass* p, const tops_tensor* ids) {
  const Stored* table = &p->weights->embedding;
  const tops_tensor* rows = tops_s_take(s, table->tensor, ids, &(tops_take_options){.axis = TOPS_SET(0)});
  return as_float32(s, rows, table->format);
}

/* From embedded tokens to their logits. */
static tops_tensor* predict(tops_scope* s, const Pass* p, const tops_tensor* x) {
  for (int64_t i = 0; i < p->config->layers; ++i) {
    const Layer* layer = &p->weights->layers[i];
    const tops_tensor* mixed = attend(s, p, i, x);
    /* Once the last layer's keys and values are in the cache, a row serves only its own logits. */
    if (p->keys != NULL && i == p->config->layers - 1) {
      mixed = tops_scope_slice(s, mixed, 0, p->first_wanted, p->count, 1);
      x = tops_scope_slice(s, x, 0, p->first_wanted, p->count, 1);
    }
    x = tops_s_add(s, x, project(s, p, &layer->linear[O_PROJ], mixed), NULL);
    x = tops_s_add(s, x, feed_forward(s, p, layer, x), NULL);
  }
  return project(s, p, &p->weights->head, normalise(s, p, p->weights->norm, x));
}

#endif
