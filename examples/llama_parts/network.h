/* The Llama network, once for answering and for training. Activations are float32, whatever the weights. */
#ifndef LLAMA_NETWORK_H
#define LLAMA_NETWORK_H

#include "weights.h"

static tops_tensor* rope_frequencies(tops_scope* s, const Rope* rope, int64_t width) {
  const tops_arange_options exact = {.dtype = TOPS_FLOAT64};
  tops_tensor* f = tops_s_arange(s, tops_scope_float(s, (double)width / 2), &exact);
  f = tops_s_multiply(s, f, tops_scope_float(s, -2 / (double)width), NULL);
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
  return tops_s_divide(s, f, tops_scope_float(s, rope->factor), NULL);
}

/* Where every layer puts its activations, a row for each token. In a graph all are null: each command then
 * makes a new symbol, and the plan finds room for it. */
typedef struct Room {
  tops_tensor *x, *normed, *q, *k, *v, *mixed, *gate, *up, *change;
  tops_tensor *q_heads, *mixed_heads; /* views, as by_head gives them */
} Room;

/* One pass over the positions from `start` to `stop`, of one sequence or of several. */
typedef struct Pass {
  const Config* config;
  const Weights* weights;
  int64_t start, stop;
  tops_tensor *cos, *sin;
  tops_tensor *keys, *values; /* the cache, [layers, kv_heads, capacity, width]; null if there is none */
  Room room;
} Pass;

/* The angles are float64, so that a late position's keeps its digits. */
static void make_rope_tables(tops_scope* s, const tops_tensor* frequencies, Pass* p) {
  const tops_arange_options range = {.stop = tops_scope_float(s, (double)p->stop), .dtype = TOPS_FLOAT64};
  const tops_cast_options narrow = {.dtype = TOPS_FLOAT32};
  tops_tensor* positions = tops_s_arange(s, tops_scope_float(s, (double)p->start), &range);
  tops_tensor* angles =
      tops_s_multiply(s, tops_scope_reshape(s, positions, TOPS_DIMS(-1, 1)), frequencies, NULL);
  p->cos = tops_s_cast(s, tops_s_cos(s, angles, NULL), &narrow);
  p->sin = tops_s_cast(s, tops_s_sin(s, angles, NULL), &narrow);
}

/* A view of rows as [sequences, heads, positions, width]. */
static tops_tensor* by_head(tops_scope* s, const Pass* p, const tops_tensor* rows) {
  const int64_t width = p->config->width, heads = tops_scope_extent(s, rows, 1) / width;
  rows = tops_scope_reshape(s, rows, TOPS_DIMS(-1, p->stop - p->start, heads, width));
  return tops_scope_transpose(s, rows, 1, 2);
}

/* The way back, which takes a copy unless `heads` came from by_head. */
static tops_tensor* by_row(tops_scope* s, const Pass* p, const tops_tensor* heads) {
  const int64_t size = p->config->heads * p->config->width;
  return tops_scope_reshape_or_copy(s, tops_scope_transpose(s, heads, 1, 2), TOPS_DIMS(-1, size));
}

static tops_tensor* project(tops_scope* s, const Linear* linear, const tops_tensor* x, tops_tensor* out) {
  return tops_s_matmul_into(s, x, linear->weight, out, &(tops_matmul_options){.bias = linear->bias});
}

static tops_tensor* normalise(tops_scope* s, const Pass* p, const tops_tensor* weight, const tops_tensor* x,
                              tops_tensor* out) {
  const tops_rms_norm_options options = {.weight = weight, .eps = TOPS_SET(p->config->eps)};
  return tops_s_rms_norm_into(s, x, out, &options);
}

/* A view of one layer's part of the cache, from the position `start` to the end of the pass. */
static tops_tensor* cached(tops_scope* s, const Pass* p, const tops_tensor* cache, int64_t index,
                           int64_t start) {
  return tops_scope_slice(s, tops_scope_slice(s, cache, 0, index, index + 1, 1), 2, start, p->stop, 1);
}

static tops_tensor* attend(tops_scope* s, const Pass* p, int64_t index, const tops_tensor* x) {
  const Layer* layer = &p->weights->layers[index];
  const Room* room = &p->room;
  const tops_rope_options rope = {.cos = p->cos, .sin = p->sin};
  const tops_tensor* normed = normalise(s, p, layer->attention_norm, x, room->normed);
  const tops_tensor* q = by_head(s, p, project(s, &layer->q, normed, room->q));
  const tops_tensor* k = by_head(s, p, project(s, &layer->k, normed, room->k));
  const tops_tensor* v = by_head(s, p, project(s, &layer->v, normed, room->v));
  q = tops_s_rope_into(s, q, room->q_heads, &rope);
  if (p->keys == NULL) {
    k = tops_s_rope(s, k, &rope);
  } else {
    tops_s_rope_into(s, k, cached(s, p, p->keys, index, p->start), &rope);
    tops_s_copy_into(s, v, cached(s, p, p->values, index, p->start), NULL);
    k = cached(s, p, p->keys, index, 0);
    v = cached(s, p, p->values, index, 0);
  }
  const tops_attention_options causal = {.causal = 1};
  const tops_tensor* mixed = by_row(s, p, tops_s_attention_into(s, q, k, v, room->mixed_heads, &causal));
  return tops_s_add_into(s, x, project(s, &layer->o, mixed, room->change), room->x, NULL);
}

static tops_tensor* feed_forward(tops_scope* s, const Pass* p, const Layer* layer, const tops_tensor* x) {
  const Room* room = &p->room;
  const tops_tensor* normed = normalise(s, p, layer->mlp_norm, x, room->normed);
  const tops_tensor* gate = project(s, &layer->gate, normed, room->gate);
  gate = tops_s_swiglu_into(s, gate, project(s, &layer->up, normed, room->up), room->gate, NULL);
  return tops_s_add_into(s, x, project(s, &layer->down, gate, room->change), room->x, NULL);
}

/* A row for each of a vector of token ids, in the weights' type. */
static tops_tensor* embed(tops_scope* s, const Pass* p, const tops_tensor* ids) {
  return tops_s_take(s, p->weights->embedding, ids, &(tops_take_options){.axis = TOPS_SET(0)});
}

static tops_tensor* run_layers(tops_scope* s, const Pass* p, const tops_tensor* embedded) {
  tops_tensor* x = tops_s_cast_into(s, embedded, p->room.x, &(tops_cast_options){.dtype = TOPS_FLOAT32});
  for (int64_t i = 0; i < p->config->layers; ++i) {
    x = feed_forward(s, p, &p->weights->layers[i], attend(s, p, i, x));
  }
  return x;
}

/* From rows that have been through the layers to their logits, which go to `out` unless that is null. */
static tops_tensor* predict(tops_scope* s, const Pass* p, const tops_tensor* x, tops_tensor* out) {
  return project(s, &p->weights->head, normalise(s, p, p->weights->norm, x, NULL), out);
}

#endif
