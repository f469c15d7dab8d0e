/* The network over a key-value cache, which is float32. */
#ifndef LLAMA_MODEL_H
#define LLAMA_MODEL_H

#include "network.h"

typedef struct Model {
  tops_stream* stream;
  const Config* config;
  Weights weights;
  tops_tensor* frequencies;   /* [width / 2] */
  tops_tensor *keys, *values; /* [layers, kv_heads, capacity, width] */
  int64_t length;             /* positions in the cache */
} Model;

static Model load_model(tops_stream* stream, const char* folder, const Config* config, int64_t capacity) {
  Model model = {.stream = stream, .config = config, .weights = load_weights(folder, config, NULL)};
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

static tops_tensor* new_rows(Scope* s, int64_t rows, int64_t columns) {
  tops_tensor** result = slot(s);
  check(tops_tensor_create(NULL, TOPS_FLOAT32, 2, (int64_t[]){rows, columns}, result));
  return *result;
}

static void make_room(Scope* s, Pass* p) {
  const Config* c = p->config;
  const int64_t count = p->stop - p->start;
  Room* room = &p->room;
  room->x = new_rows(s, count, c->hidden);
  room->normed = new_rows(s, count, c->hidden);
  room->change = new_rows(s, count, c->hidden);
  room->q = new_rows(s, count, c->heads * c->width);
  room->k = new_rows(s, count, c->kv_heads * c->width);
  room->v = new_rows(s, count, c->kv_heads * c->width);
  room->mixed = new_rows(s, count, c->heads * c->width);
  room->gate = new_rows(s, count, c->intermediate);
  room->up = new_rows(s, count, c->intermediate);
  room->q_heads = by_head(s, p, room->q);
  room->mixed_heads = by_head(s, p, room->mixed);
}

/* Adds `count` tokens to the cache. `logits`, which may be null, gets a row for as many of the last of them
 * as it has rows. */
static void forward(Model* m, int64_t* ids, int64_t count, tops_tensor* logits) {
  Scope s = {0};
  Pass p = {.stream = m->stream,
            .config = m->config,
            .weights = &m->weights,
            .start = m->length,
            .stop = m->length + count,
            .keys = m->keys,
            .values = m->values};
  make_room(&s, &p);
  make_rope_tables(&s, m->stream, m->frequencies, &p);
  const tops_tensor* x = run_layers(&s, &p, embed(&s, &p, wrapped(&s, ids, 1, &count)));
  m->length += count;
  if (logits != NULL) predict(&p, sliced(&s, x, 0, count - tops_tensor_shape(logits)[0], count), &logits);
  release_scope(&s);
}

#endif
