/* The network over a key-value cache, which is float32. */
#ifndef LLAMA_MODEL_H
#define LLAMA_MODEL_H

#include "network.h"

typedef struct Model {
  const Config* config;
  Weights weights;
  tops_tensor* frequencies;   /* [width / 2] */
  tops_tensor *keys, *values; /* [layers, kv_heads, capacity, width] */
  int64_t length;             /* positions in the cache */
} Model;

static Model load_model(tops_scope* s, const char* folder, const Config* config, int64_t capacity) {
  const int64_t shape[] = {config->layers, config->kv_heads, capacity, config->width};
  Model model = {.config = config, .weights = load_weights(s, folder, config, NULL)};
  model.frequencies = rope_frequencies(s, &config->rope, config->width);
  model.keys = tops_scope_create(s, TOPS_FLOAT32, 4, shape);
  model.values = tops_scope_create(s, TOPS_FLOAT32, 4, shape);
  return model;
}

static tops_tensor* new_rows(tops_scope* s, int64_t rows, int64_t columns) {
  return tops_scope_create(s, TOPS_FLOAT32, TOPS_DIMS(rows, columns));
}

static void make_room(tops_scope* s, Pass* p) {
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
static void forward(tops_scope* s, Model* m, int64_t* ids, int64_t count, tops_tensor* logits) {
  Pass p = {.config = m->config,
            .weights = &m->weights,
            .start = m->length,
            .stop = m->length + count,
            .keys = m->keys,
            .values = m->values};
  make_room(s, &p);
  make_rope_tables(s, m->frequencies, &p);
  const tops_tensor* x = run_layers(s, &p, embed(s, &p, tops_scope_wrap(s, ids, TOPS_INT64, 1, &count)));
  m->length += count;
  if (logits == NULL) return;
  predict(s, &p, tops_scope_slice(s, x, 0, count - tops_scope_extent(s, logits, 0), count, 1), logits);
}

#endif
