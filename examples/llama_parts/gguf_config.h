/* A model's sizes and settings from a GGUF file's metadata. Its defaults are those of llama.cpp. */
#ifndef LLAMA_GGUF_CONFIG_H
#define LLAMA_GGUF_CONFIG_H

#include <math.h>

#include "config.h"
#include "end_tokens.h"

/* The keys that start with one word, such as the architecture's name. */
typedef struct Keys {
  const Source* source;
  const char* prefix;
} Keys;

static const tops_gguf_value* find_key(Keys keys, const char* key) {
  char* name = formatted("%s.%s", keys.prefix, key);
  const tops_gguf_value* value = tops_gguf_metadata(keys.source->gguf, name);
  free(name);
  return value;
}

__attribute__((noreturn)) static void refuse_key(Keys keys, const char* key, const char* complaint) {
  fail("%s: %s.%s %s", keys.source->path, keys.prefix, key,
       find_key(keys, key) != NULL ? complaint : "is missing");
}

/* In the three below, a fallback that would itself be refused makes the key required. */

static int64_t integer_key(Keys keys, const char* key, int64_t least, int64_t fallback) {
  const tops_gguf_value* value = find_key(keys, key);
  int64_t number = fallback;
  const int is_read = value == NULL || (!value->is_array && tops_gguf_value_int(value, 0, &number));
  if (is_read && number >= least && number <= INT32_MAX) return number;
  char complaint[64];
  snprintf(complaint, sizeof complaint, "must be one whole number from %" PRId64 " to %d", least, INT32_MAX);
  refuse_key(keys, key, complaint);
}

static double number_key(Keys keys, const char* key, int may_be_zero, double fallback) {
  const tops_gguf_value* value = find_key(keys, key);
  double number = fallback;
  const int is_read = value == NULL || (!value->is_array && tops_gguf_value_float(value, 0, &number));
  if (is_read && isfinite(number) && (number > 0 || (may_be_zero && number == 0))) return number;
  refuse_key(keys, key, "must be a number above 0");
}

static const char* text_key(Keys keys, const char* key, const char* fallback) {
  const tops_gguf_value* value = find_key(keys, key);
  const char* text = value == NULL     ? fallback
                     : value->is_array ? NULL
                                       : tops_gguf_value_string(value, 0, NULL);
  if (text == NULL) refuse_key(keys, key, "must be a string");
  return text;
}

/* Llama 3's scaling is a tensor among the weights. */
static Rope load_gguf_rope(Keys keys, int64_t width) {
  if (integer_key(keys, "rope.dimension_count", 0, width) != width) {
    refuse_key(keys, "rope.dimension_count", "is not the width of a head, which is not supported");
  }
  const char* type = text_key(keys, "rope.scaling.type", "linear");
  if (!same(type, "linear") && !same(type, "none")) {
    fail("%s: rope scaling '%s' is not supported, only 'linear'", keys.source->path, type);
  }
  if (number_key(keys, "rope.scaling.attn_factor", 1, 1) != 1) {
    refuse_key(keys, "rope.scaling.attn_factor", "is not supported");
  }
  /* The second key is the first one's old name, and 0 stands for no scaling. */
  const double factor =
      number_key(keys, "rope.scaling.factor", 1, number_key(keys, "rope.scale_linear", 1, 0));
  return (Rope){.theta = number_key(keys, "rope.freq_base", 0, 1e4),
                .factor = factor == 0 || same(type, "none") ? 1 : factor};
}

/* Only some architectures state it, and a tokenizer may have fewer tokens. */
static int64_t embedding_rows(const Source* source) {
  const char* name = "token_embd.weight";
  if (tops_gguf_count(source->gguf) == 0)
    fail("%s has no weights, so it is only good for --tokenize", source->path);
  if (!tops_gguf_has(source->gguf, name)) fail("%s has no tensor %s", source->path, name);
  tops_scope* s = tops_scope_begin(NULL);
  const int64_t rows = tops_scope_extent(s, TOPS_MAKE(s, tops_gguf_describe, source->gguf, name), 0);
  check(tops_scope_end(s));
  if (rows == 0) fail("%s: %s is empty", source->path, name);
  return rows;
}

static Config load_gguf_config(const Source* source) {
  const Keys general = {source, "general"}, keys = {source, text_key(general, "architecture", NULL)};
  Config c = {.architecture = architecture_of(source->path, "the architecture", keys.prefix), .ties_head = 1};
  if (same(text_key(general, "type", "model"), "adapter"))
    fail("%s is an adapter, not a model", source->path);
  if (integer_key(keys, "expert_count", 0, 0) > 0) fail("%s: experts are not supported", source->path);
  if (!integer_key(keys, "attention.causal", 0, 1)) refuse_key(keys, "attention.causal", "must be true");
  c.vocabulary = embedding_rows(source);
  c.is_interleaved = c.architecture == LLAMA;
  c.hidden = integer_key(keys, "embedding_length", 1, 0);
  c.intermediate = integer_key(keys, "feed_forward_length", 1, 0);
  c.layers = integer_key(keys, "block_count", 1, 0);
  c.context = integer_key(keys, "context_length", 1, 0);
  c.heads = integer_key(keys, "attention.head_count", 1, 0);
  c.kv_heads = integer_key(keys, "attention.head_count_kv", 1, c.heads);
  c.width = integer_key(keys, "attention.key_length", 1, c.hidden / c.heads);
  c.eps = number_key(keys, "attention.layer_norm_rms_epsilon", 0, 0);
  if (c.heads % c.kv_heads != 0) refuse_key(keys, "attention.head_count_kv", "must divide the head_count");
  if (c.width % 2 != 0) fail("%s: the width of a head must be even", source->path);
  if (integer_key(keys, "attention.value_length", 1, c.width) != c.width) {
    refuse_key(keys, "attention.value_length", "is not the key_length, which is not supported");
  }
  c.rope = load_gguf_rope(keys, c.width);
  c.pad_token = -1;
  c.end_tokens = load_gguf_end_tokens(source);
  return c;
}

static Config load_config(const Source* source) {
  return source->gguf != NULL ? load_gguf_config(source) : load_folder_config(source->path);
}

#endif
