/* The network over a key-value cache, as one plan for every number of tokens and every position. */
#ifndef LLAMA_MODEL_H
#define LLAMA_MODEL_H

#include <sys/mman.h>

#include "adapter.h"
#include "network.h"

typedef struct Settings {
  const char* adapter;   /* a folder, or null */
  tops_dtype cache_type; /* 0: float16 for a GGUF file, and float32 for a folder */
  int is_exact;          /* whether products must leave their activations unrounded */
  int64_t chunk;         /* the most tokens in a run, or 0 for the default */
} Settings;

typedef struct Model {
  const Config* config;
  tops_plan* plan;
  int64_t chunk, capacity;
  int64_t length; /* positions in the cache */
} Model;

/* ---- The cache ----------------------------------------------------------------------------------------- */

typedef struct Mapping {
  void* at;
  size_t size;
} Mapping;

static void unmap(void* handle) {
  Mapping* mapping = handle;
  munmap(mapping->at, mapping->size);
  free(mapping);
}

/* Keys or values. A page takes memory once a position in it is written. The library would ask for huge pages,
 * of which every head's first position would fill one. */
static tops_tensor* new_cache(tops_scope* s, const Config* c, tops_dtype type, int64_t capacity) {
  const double bytes =
      (double)c->layers * (double)(c->kv_heads * c->width) * (double)capacity * (double)tops_dtype_size(type);
  Mapping* mapping = zeros(1, sizeof(Mapping));
  mapping->size = bytes < 0x1p53 ? (size_t)bytes : SIZE_MAX;
  mapping->at =
      mmap(NULL, mapping->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping->at == MAP_FAILED) fail("there is no room for a cache of %" PRId64 " positions", capacity);
#ifdef MADV_NOHUGEPAGE
  madvise(mapping->at, mapping->size, MADV_NOHUGEPAGE);
#endif
  void* data = mapping->at;
  tops_scope_defer(s, unmap, mapping);
  return tops_scope_wrap(s, data, type, TOPS_DIMS(c->layers, c->kv_heads, capacity, c->width));
}

/* ---- The plan ------------------------------------------------------------------------------------------ */

/* What all the plans of one model share, so that they want the same forms of its weights. */
typedef struct Compiler {
  tops_scope* scope;
  int is_exact;
  tops_compile_options options;
} Compiler;

/* Like llama.cpp, round the activations that meet bfloat16 weights. But that trade would round float32
 * weights too. */
static tops_trade trades_for(const tops_gguf* file) {
  int has_bfloat16 = 0, has_float32 = 0;
  for (int32_t i = 0; i < tops_gguf_count(file); ++i) {
    tops_tensor* like = NULL;
    check(tops_gguf_describe(file, tops_gguf_name(file, i), &like));
    has_bfloat16 |= tops_tensor_rank(like) == 2 && tops_tensor_dtype(like) == TOPS_BFLOAT16;
    has_float32 |= tops_tensor_rank(like) == 2 && tops_tensor_dtype(like) == TOPS_FLOAT32;
    tops_tensor_release(like);
  }
  return has_bfloat16 && !has_float32 ? TOPS_TRADE_BFLOAT16 : 0;
}

/* A weight is packed by its first product, so this runs one on zeros. */
static void pack_weight(void* context, const Linear* linear) {
  const Compiler* compiler = context;
  tops_scope* s = tops_scope_enter(compiler->scope);
  tops_scope* g = tops_scope_enter_graph(s);
  const tops_tensor* x = new_zeros(s, TOPS_DIMS(1, linear->inputs));
  tops_scope_output(g, project(g, &(Pass){.is_exact = compiler->is_exact}, linear, x));
  tops_tensor* y = NULL;
  tops_scope_run(s, tops_scope_compile(s, tops_scope_graph(g), &compiler->options), NULL, 0, &y, 1);
  check(tops_scope_end(s));
}

/* The part of the cache that a run is given. Only a new span or a new number of tokens makes the plan prepare
 * itself again, and it keeps what it has prepared, so spans are few: they double. */
static int64_t span_for(int64_t length, int64_t capacity) {
  int64_t span = 256;
  while (span < length) span *= 2;
  return least(span, capacity);
}

/* The token ids, the position of the first, the span, and how many of the last tokens are to get logits. */
enum { IDS, START, SPAN, WANTED, MODEL_INPUTS };

static tops_plan* compile_model(const Compiler* compiler, const Config* config, const Weights* weights,
                                tops_dtype cache_type, int64_t capacity) {
  tops_scope* s = compiler->scope;
  Pass p = {.config = config, .weights = weights, .is_exact = compiler->is_exact};
  const tops_tensor* frequencies = rope_frequencies(s, config, weights);
  const tops_tensor* keys = new_cache(s, config, cache_type, capacity);
  const tops_tensor* values = new_cache(s, config, cache_type, capacity);

  tops_scope* g = tops_scope_enter_graph(s);
  tops_tensor* ids = tops_scope_input(g, tops_scope_shape_only(g, TOPS_INT64, TOPS_DIMS(1)));
  tops_scope_name_axis(g, ids, 0, "count");
  const tops_tensor* start = tops_scope_input(g, tops_scope_shape_only(g, TOPS_INT64, TOPS_DIMS(1)));
  tops_scope_name_axis(g, tops_scope_input(g, tops_scope_int(g, 1)), 0, "span");
  tops_scope_name_axis(g, tops_scope_input(g, tops_scope_int(g, 1)), 0, "wanted");
  p.count = tops_scope_size(g, "count");
  p.span = tops_scope_size(g, "span");
  const tops_tensor* positions =
      tops_s_add(g, start, tops_s_arange(g, tops_scope_int(g, p.count), NULL), NULL);
  p.positions = tops_scope_reshape(g, positions, TOPS_DIMS(1, 1, -1, 1));
  p.length = tops_s_add(g, start, tops_scope_int(g, p.count), NULL);
  p.first_wanted = tops_scope_size(g, "count - wanted");
  p.keys = tops_scope_bind(g, keys);
  p.values = tops_scope_bind(g, values);
  make_rope_tables(g, frequencies, positions, &p);
  tops_scope_output(g, predict(g, &p, embed(g, &p, ids)));

  tops_plan* plan = tops_scope_compile(s, tops_scope_graph(g), &compiler->options);
  check(tops_scope_end(g));
  return plan;
}

static tops_tensor* new_logits(tops_scope* s, const Config* config, int64_t rows) {
  return tops_scope_create(s, TOPS_FLOAT32, TOPS_DIMS(rows, config->vocabulary));
}

/* Runs the tokens from the end of the cache up to `stop`, a chunk at a time. As many of the last of them as
 * `logits` has rows get one. */
static void forward(tops_scope* outer, Model* m, int64_t* ids, int64_t stop, const tops_tensor* logits) {
  tops_scope* s = tops_scope_enter(outer);
  const int64_t first_wanted = stop - tops_scope_extent(s, logits, 0);
  double last_report = now();
  while (m->length < stop && tops_scope_ok(s)) {
    if (now() - last_report >= 2) {
      fprintf(stderr, "read %" PRId64 " of %" PRId64 " tokens\n", m->length, stop);
      last_report = now();
    }
    int64_t start = m->length;
    const int64_t count = least(m->chunk, stop - start);
    const int64_t from = greatest(start - first_wanted, 0), to = greatest(start + count - first_wanted, 0);
    const int64_t span = span_for(start + count, m->capacity);
    tops_tensor* inputs[MODEL_INPUTS] = {[IDS] = tops_scope_wrap(s, ids + start, TOPS_INT64, 1, &count),
                                         [START] = tops_scope_wrap(s, &start, TOPS_INT64, TOPS_DIMS(1)),
                                         [SPAN] = tops_scope_int(s, span),
                                         [WANTED] = tops_scope_int(s, to - from)};
    tops_tensor* rows = tops_scope_slice(s, logits, 0, from, to, 1);
    tops_scope_run(s, m->plan, inputs, MODEL_INPUTS, &rows, 1);
    m->length += count;
    tops_scope_clear(s);
  }
  check(tops_scope_end(s));
}

/* The chunk bounds the memory of the activations, of which the widest are a feed-forward layer's. */
static int64_t default_chunk(const Config* c) {
  enum { ACTIVATION_BYTES = 48 << 20, STEP = 32, MOST = 256 };
  const int64_t token_bytes = 2 * (c->intermediate + c->hidden) * (int64_t)sizeof(float);
  return least(greatest(ACTIVATION_BYTES / token_bytes / STEP * STEP, STEP), MOST);
}

static Model load_model(tops_scope* s, const Source* source, const Config* config, Settings settings,
                        int64_t capacity) {
  const double start = now();
  if (settings.cache_type == 0) settings.cache_type = source->gguf != NULL ? TOPS_FLOAT16 : TOPS_FLOAT32;
  if (settings.chunk == 0) settings.chunk = default_chunk(config);
  Compiler compiler = {s, settings.is_exact, {.size = sizeof(tops_compile_options)}};
  if (source->gguf != NULL && !settings.is_exact) compiler.options.trades = trades_for(source->gguf);
  const Weights weights = load_weights(s, source, config, NULL, &(Packer){pack_weight, &compiler});
  if (settings.adapter != NULL) load_adapters(s, settings.adapter, config, &weights);
  Model model = {config, compile_model(&compiler, config, &weights, settings.cache_type, capacity),
                 settings.chunk, capacity, 0};
  /* Whatever else a first run sets up belongs to loading too. */
  forward(s, &model, (int64_t[]){0}, 1, new_logits(s, config, 1));
  model.length = 0;
  fprintf(stderr, "load: %.3f s\n", now() - start);
  return model;
}

#endif
