/* The Llama network, once for answering and for training. Activations are float32, whatever the weights. */
#ifndef LLAMA_NETWORK_H
#define LLAMA_NETWORK_H

#include <tensorops/ops.h>

#include "scope.h"
#include "weights.h"

static tops_tensor* rope_frequencies(tops_stream* stream, const Rope* rope, int64_t width) {
  Scope s = {0};
  tops_tensor *f = NULL, **kept = slot(&s);
  check(
      tops_arange(stream, number(&s, (double)width / 2), &f, &(tops_arange_options){.dtype = TOPS_FLOAT64}));
  check(tops_multiply(stream, f, number(&s, -2 / (double)width), &f, NULL));
  check(tops_pow(stream, number(&s, rope->theta), f, &f, NULL));
  if (rope->trained_context > 0) {
    const tops_clip_options unit = {.min = number(&s, 0), .max = number(&s, 1)};
    check(tops_multiply(stream, f, number(&s, rope->trained_context / 6.283185307179586), kept, NULL));
    check(tops_subtract(stream, *kept, number(&s, rope->few_turns), kept, NULL));
    check(tops_divide(stream, *kept, number(&s, rope->many_turns - rope->few_turns), kept, NULL));
    check(tops_clip(stream, *kept, kept, &unit));
    check(tops_multiply(stream, *kept, number(&s, rope->factor - 1), kept, NULL));
    check(tops_add(stream, *kept, number(&s, 1), kept, NULL));
    check(tops_multiply(stream, f, *kept, &f, NULL));
  }
  check(tops_divide(stream, f, number(&s, rope->factor), &f, NULL));
  release_scope(&s);
  return f;
}

/* Where every layer puts its activations, a row for each token. In a graph all are null: each command then
 * makes a new symbol, and the plan finds room for it. */
typedef struct Room {
  tops_tensor *x, *normed, *q, *k, *v, *mixed, *gate, *up, *change;
  tops_tensor *q_heads, *mixed_heads; /* views, as by_head gives them */
} Room;

/* One pass over the positions from `start` to `stop`, of one sequence or of several. */
typedef struct Pass {
  tops_stream* stream;
  const Config* config;
  const Weights* weights;
  int64_t start, stop;
  tops_tensor *cos, *sin;
  tops_tensor *keys, *values; /* the cache, [layers, kv_heads, capacity, width]; null if there is none */
  Room room;
} Pass;

/* A handle for a result, which goes to `room` unless that is null. */
static tops_tensor** into(Scope* s, tops_tensor* room) {
  tops_tensor** result = slot(s);
  *result = tops_tensor_retain(room);
  return result;
}

/* The angles are float64, so that a late position's keeps its digits. */
static void make_rope_tables(Scope* owner, tops_stream* stream, const tops_tensor* frequencies, Pass* p) {
  Scope s = {0};
  tops_tensor **positions = slot(&s), **column = slot(&s), **angles = slot(&s), **exact = slot(&s);
  tops_tensor **cosines = slot(owner), **sines = slot(owner);
  const tops_arange_options range = {.stop = number(&s, (double)p->stop), .dtype = TOPS_FLOAT64};
  const tops_cast_options narrow = {.dtype = TOPS_FLOAT32};
  check(tops_arange(stream, number(&s, (double)p->start), positions, &range));
  check(tops_tensor_reshape(*positions, 2, (int64_t[]){-1, 1}, column));
  check(tops_multiply(stream, *column, frequencies, angles, NULL));
  check(tops_cos(stream, *angles, exact, NULL));
  check(tops_cast(stream, *exact, cosines, &narrow));
  check(tops_sin(stream, *angles, exact, NULL));
  check(tops_cast(stream, *exact, sines, &narrow));
  p->cos = *cosines;
  p->sin = *sines;
  release_scope(&s);
}

/* A view of rows as [sequences, heads, positions, width]. */
static tops_tensor* by_head(Scope* s, const Pass* p, const tops_tensor* rows) {
  tops_tensor **split = slot(s), **view = slot(s);
  const int64_t width = p->config->width, heads = tops_tensor_shape(rows)[1] / width;
  check(tops_tensor_reshape(rows, 4, (int64_t[]){-1, p->stop - p->start, heads, width}, split));
  check(tops_tensor_permute(*split, 4, (int64_t[]){0, 2, 1, 3}, view));
  return *view;
}

/* The way back, which takes a copy unless `heads` came from by_head. */
static tops_tensor* by_row(Scope* s, const Pass* p, const tops_tensor* heads) {
  tops_tensor **view = slot(s), **copy = slot(s), **rows = slot(s);
  check(tops_tensor_permute(heads, 4, (int64_t[]){0, 2, 1, 3}, view));
  if (!tops_tensor_is_contiguous(*view)) check(tops_copy(p->stream, *view, copy, NULL));
  const int64_t shape[] = {-1, p->config->heads * p->config->width};
  check(tops_tensor_reshape(*copy != NULL ? *copy : *view, 2, shape, rows));
  return *rows;
}

static tops_tensor* project(const Pass* p, const Linear* linear, const tops_tensor* x, tops_tensor** out) {
  check(tops_matmul(p->stream, x, linear->weight, out, &(tops_matmul_options){.bias = linear->bias}));
  return *out;
}

static tops_tensor* normalise(const Pass* p, const tops_tensor* weight, const tops_tensor* x,
                              tops_tensor** out) {
  const tops_rms_norm_options options = {.weight = weight, .eps = TOPS_SET(p->config->eps)};
  check(tops_rms_norm(p->stream, x, out, &options));
  return *out;
}

static tops_tensor* rotate(const Pass* p, const tops_tensor* heads, tops_tensor** out) {
  check(tops_rope(p->stream, heads, out, &(tops_rope_options){.cos = p->cos, .sin = p->sin}));
  return *out;
}

/* Replaces the handle `x` by one for the sum. */
static void add_change(const Pass* p, tops_tensor** x, const tops_tensor* change) {
  tops_tensor* sum = tops_tensor_retain(p->room.x);
  check(tops_add(p->stream, *x, change, &sum, NULL));
  tops_tensor_release(*x);
  *x = sum;
}

static void attend(const Pass* p, int64_t index, tops_tensor** x) {
  const Layer* layer = &p->weights->layers[index];
  const Room* room = &p->room;
  Scope s = {0};
  const tops_tensor* normed = normalise(p, layer->attention_norm, *x, into(&s, room->normed));
  const tops_tensor* q = by_head(&s, p, project(p, &layer->q, normed, into(&s, room->q)));
  const tops_tensor* k = by_head(&s, p, project(p, &layer->k, normed, into(&s, room->k)));
  const tops_tensor* v = by_head(&s, p, project(p, &layer->v, normed, into(&s, room->v)));
  q = rotate(p, q, into(&s, room->q_heads));
  if (p->keys == NULL) {
    k = rotate(p, k, slot(&s));
  } else {
    const tops_tensor* keys = sliced(&s, sliced(&s, p->keys, 0, index, index + 1), 2, 0, p->stop);
    const tops_tensor* values = sliced(&s, sliced(&s, p->values, 0, index, index + 1), 2, 0, p->stop);
    tops_tensor* new_keys = sliced(&s, keys, 2, p->start, p->stop);
    tops_tensor* new_values = sliced(&s, values, 2, p->start, p->stop);
    rotate(p, k, &new_keys);
    check(tops_copy(p->stream, v, &new_values, NULL));
    k = keys;
    v = values;
  }
  tops_tensor** mixed = into(&s, room->mixed_heads);
  check(tops_attention(p->stream, q, k, v, mixed, &(tops_attention_options){.causal = 1}));
  const tops_tensor* rows = by_row(&s, p, *mixed);
  add_change(p, x, project(p, &layer->o, rows, into(&s, room->change)));
  release_scope(&s);
}

static void feed_forward(const Pass* p, const Layer* layer, tops_tensor** x) {
  const Room* room = &p->room;
  Scope s = {0};
  const tops_tensor* normed = normalise(p, layer->mlp_norm, *x, into(&s, room->normed));
  const tops_tensor* gate = project(p, &layer->gate, normed, into(&s, room->gate));
  const tops_tensor* up = project(p, &layer->up, normed, into(&s, room->up));
  tops_tensor** gated = into(&s, room->gate);
  check(tops_swiglu(p->stream, gate, up, gated, NULL));
  add_change(p, x, project(p, &layer->down, *gated, into(&s, room->change)));
  release_scope(&s);
}

/* A row for each of a vector of token ids, in the weights' type. */
static tops_tensor* embed(Scope* s, const Pass* p, const tops_tensor* ids) {
  tops_tensor** rows = slot(s);
  check(tops_take(p->stream, p->weights->embedding, ids, rows, &(tops_take_options){.axis = TOPS_SET(0)}));
  return *rows;
}

static tops_tensor* run_layers(Scope* s, const Pass* p, const tops_tensor* embedded) {
  tops_tensor** x = into(s, p->room.x);
  check(tops_cast(p->stream, embedded, x, &(tops_cast_options){.dtype = TOPS_FLOAT32}));
  for (int64_t i = 0; i < p->config->layers; ++i) {
    attend(p, i, x);
    feed_forward(p, &p->weights->layers[i], x);
  }
  return *x;
}

/* From rows that have been through the layers to their logits. */
static void predict(const Pass* p, const tops_tensor* x, tops_tensor** logits) {
  Scope s = {0};
  project(p, &p->weights->head, normalise(p, p->weights->norm, x, slot(&s)), logits);
  release_scope(&s);
}

#endif
