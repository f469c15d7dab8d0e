/* The Llama forward pass over a key-value cache. Activations and the cache are float32, whatever the weights.
 */
#ifndef LLAMA_MODEL_H
#define LLAMA_MODEL_H

#include <tensorops/ops.h>

#include "scope.h"
#include "weights.h"

typedef struct Model {
  tops_stream* stream;
  const Config* config;
  Weights weights;
  tops_tensor* frequencies;   /* [width / 2] in float64, so that a late position's angle keeps its digits */
  tops_tensor *keys, *values; /* [layers, kv_heads, capacity, width] */
  int64_t length;             /* positions in the cache */
} Model;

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

static Model load_model(tops_stream* stream, const char* folder, const Config* config, int64_t capacity) {
  Model model = {.stream = stream, .config = config, .weights = load_weights(folder, config)};
  model.frequencies = rope_frequencies(stream, &config->rope, config->width);
  const int64_t shape[] = {config->layers, config->kv_heads, capacity, config->width};
  check(tops_tensor_create(NULL, TOPS_FLOAT32, 4, shape, &model.keys));
  check(tops_tensor_create(NULL, TOPS_FLOAT32, 4, shape, &model.values));
  return model;
}

static void release_model(Model* model) {
  tops_tensor_release(model->values);
  tops_tensor_release(model->keys);
  tops_tensor_release(model->frequencies);
  release_weights(&model->weights);
}

/* The activations of the positions from `start` to `stop`, a row each. Every layer writes the same ones. */
typedef struct Pass {
  int64_t start, stop;
  tops_tensor *x, *normed, *q, *k, *v, *mixed, *gate, *up, *change, *cos, *sin;
  tops_tensor *q_heads, *k_heads, *v_heads, *mixed_heads; /* views as [1, heads, positions, width] */
} Pass;

static tops_tensor* new_rows(Scope* s, int64_t rows, int64_t columns) {
  tops_tensor** result = slot(s);
  check(tops_tensor_create(NULL, TOPS_FLOAT32, 2, (int64_t[]){rows, columns}, result));
  return *result;
}

static tops_tensor* by_head(Scope* s, const tops_tensor* rows, int64_t width) {
  tops_tensor **split = slot(s), **view = slot(s);
  check(tops_tensor_reshape(rows, 4, (int64_t[]){1, tops_tensor_shape(rows)[0], -1, width}, split));
  check(tops_tensor_permute(*split, 4, (int64_t[]){0, 2, 1, 3}, view));
  return *view;
}

static Pass new_pass(Scope* s, const Config* c, int64_t start, int64_t count) {
  Pass p = {.start = start, .stop = start + count};
  p.x = new_rows(s, count, c->hidden);
  p.normed = new_rows(s, count, c->hidden);
  p.change = new_rows(s, count, c->hidden);
  p.q = new_rows(s, count, c->heads * c->width);
  p.k = new_rows(s, count, c->kv_heads * c->width);
  p.v = new_rows(s, count, c->kv_heads * c->width);
  p.mixed = new_rows(s, count, c->heads * c->width);
  p.gate = new_rows(s, count, c->intermediate);
  p.up = new_rows(s, count, c->intermediate);
  p.cos = new_rows(s, count, c->width / 2);
  p.sin = new_rows(s, count, c->width / 2);
  p.q_heads = by_head(s, p.q, c->width);
  p.k_heads = by_head(s, p.k, c->width);
  p.v_heads = by_head(s, p.v, c->width);
  p.mixed_heads = by_head(s, p.mixed, c->width);
  return p;
}

static void embed(const Model* m, Pass* p, int64_t* ids) {
  Scope s = {0};
  tops_tensor **indices = slot(&s), **rows = slot(&s);
  check(tops_tensor_wrap(ids, TOPS_INT64, 1, (int64_t[]){p->stop - p->start}, NULL, NULL, indices));
  check(
      tops_take(m->stream, m->weights.embedding, *indices, rows, &(tops_take_options){.axis = TOPS_SET(0)}));
  check(tops_cast(m->stream, *rows, &p->x, NULL));
  release_scope(&s);
}

static void fill_rope_tables(const Model* m, Pass* p) {
  Scope s = {0};
  tops_tensor **positions = slot(&s), **column = slot(&s), **angles = slot(&s), **exact = slot(&s);
  const tops_arange_options range = {.stop = number(&s, (double)p->stop), .dtype = TOPS_FLOAT64};
  check(tops_arange(m->stream, number(&s, (double)p->start), positions, &range));
  check(tops_tensor_reshape(*positions, 2, (int64_t[]){-1, 1}, column));
  check(tops_multiply(m->stream, *column, m->frequencies, angles, NULL));
  check(tops_cos(m->stream, *angles, exact, NULL));
  check(tops_cast(m->stream, *exact, &p->cos, NULL));
  check(tops_sin(m->stream, *angles, exact, NULL));
  check(tops_cast(m->stream, *exact, &p->sin, NULL));
  release_scope(&s);
}

static void project(const Model* m, const Linear* linear, const tops_tensor* x, tops_tensor* out) {
  check(tops_matmul(m->stream, x, linear->weight, &out, &(tops_matmul_options){.bias = linear->bias}));
}

static void normalise(const Model* m, const tops_tensor* weight, const tops_tensor* x, tops_tensor* out) {
  const tops_rms_norm_options options = {.weight = weight, .eps = TOPS_SET(m->config->eps)};
  check(tops_rms_norm(m->stream, x, &out, &options));
}

static void attend(const Model* m, int64_t index, Pass* p) {
  const Layer* layer = &m->weights.layers[index];
  Scope s = {0};
  tops_tensor* keys = sliced(&s, sliced(&s, m->keys, 0, index, index + 1), 2, 0, p->stop);
  tops_tensor* values = sliced(&s, sliced(&s, m->values, 0, index, index + 1), 2, 0, p->stop);
  tops_tensor* new_keys = sliced(&s, keys, 2, p->start, p->stop);
  tops_tensor* new_values = sliced(&s, values, 2, p->start, p->stop);
  const tops_rope_options tables = {.cos = p->cos, .sin = p->sin};

  normalise(m, layer->attention_norm, p->x, p->normed);
  project(m, &layer->q, p->normed, p->q);
  project(m, &layer->k, p->normed, p->k);
  project(m, &layer->v, p->normed, p->v);
  check(tops_rope(m->stream, p->q_heads, &p->q_heads, &tables));
  check(tops_rope(m->stream, p->k_heads, &new_keys, &tables));
  check(tops_copy(m->stream, p->v_heads, &new_values, NULL));
  check(tops_attention(m->stream, p->q_heads, keys, values, &p->mixed_heads,
                       &(tops_attention_options){.causal = 1}));
  project(m, &layer->o, p->mixed, p->change);
  check(tops_add(m->stream, p->x, p->change, &p->x, NULL));
  release_scope(&s);
}

static void feed_forward(const Model* m, const Layer* layer, Pass* p) {
  normalise(m, layer->mlp_norm, p->x, p->normed);
  project(m, &layer->gate, p->normed, p->gate);
  project(m, &layer->up, p->normed, p->up);
  check(tops_swiglu(m->stream, p->gate, p->up, &p->gate, NULL));
  project(m, &layer->down, p->gate, p->change);
  check(tops_add(m->stream, p->x, p->change, &p->x, NULL));
}

/* Adds `count` tokens to the cache. `logits`, which may be null, gets a row for as many of the last of them
 * as it has rows. */
static void forward(Model* m, int64_t* ids, int64_t count, tops_tensor* logits) {
  Scope s = {0};
  Pass p = new_pass(&s, m->config, m->length, count);
  embed(m, &p, ids);
  fill_rope_tables(m, &p);
  for (int64_t i = 0; i < m->config->layers; ++i) {
    attend(m, i, &p);
    feed_forward(m, &m->weights.layers[i], &p);
  }
  m->length += count;
  if (logits != NULL) {
    tops_tensor* last = sliced(&s, p.x, 0, count - tops_tensor_shape(logits)[0], count);
    normalise(m, m->weights.norm, last, last);
    project(m, &m->weights.head, last, logits);
  }
  release_scope(&s);
}

#endif
