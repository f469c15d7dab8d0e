/* config.json. Its defaults are those of Transformers' LlamaConfig. */
#ifndef LLAMA_CONFIG_H
#define LLAMA_CONFIG_H

#include "json.h"

/* Frequencies are divided by `factor`. Where `trained_context` is set, as in Llama 3, that is only so for
 * pairs that turn fewer than `few_turns` times in it; those with more than `many_turns` stay, and the rest
 * blend. */
typedef struct Rope {
  double theta, factor;
  double trained_context, few_turns, many_turns;
} Rope;

typedef struct Config {
  int64_t vocabulary, hidden, intermediate, layers, heads, kv_heads, width, context;
  double eps;
  Rope rope;
  int attention_bias, mlp_bias, ties_head;
  int64_t pad_token; /* negative if there is none */
  Ids end_tokens;
} Config;

static Rope load_rope(Json file) {
  const Json json = field(file, has(file, "rope_scaling") ? "rope_scaling" : "rope_parameters");
  const char* type = text_field(json, "rope_type", text_field(json, "type", "default"));
  if (positive_field(json, "partial_rotary_factor", positive_field(file, "partial_rotary_factor", 1)) != 1) {
    fail("%s: partial_rotary_factor is not supported", file.file);
  }
  refuse(file, "rope_interleaved");
  Rope rope = {.theta = positive_field(json, "rope_theta", positive_field(file, "rope_theta", 1e4)),
               .factor = 1};
  if (same(type, "default")) return rope;
  if (!same(type, "linear") && !same(type, "llama3")) {
    fail("%s: rope scaling '%s' is not supported, only 'linear' and 'llama3'", file.file, type);
  }
  rope.factor = positive_field(json, "factor", 0);
  if (same(type, "linear")) return rope;
  rope.trained_context = positive_field(json, "original_max_position_embeddings", 0);
  rope.few_turns = positive_field(json, "low_freq_factor", 0);
  rope.many_turns = positive_field(json, "high_freq_factor", 0);
  if (rope.many_turns <= rope.few_turns) fail("%s: high_freq_factor must exceed low_freq_factor", file.file);
  return rope;
}

static void add_end_tokens(Ids* ids, Json file) {
  const Json json = field(file, "eos_token_id");
  if (json.value != NULL && !json_is_array(json.value)) append(ids, as_integer(json, "eos_token_id", 0));
  for (size_t i = 0; i < length(json); ++i) append(ids, as_integer(item(json, i), "eos_token_id", 0));
}

/* Some files say -1, which Transformers counts from the end. */
static int64_t load_pad_token(Json file, int64_t vocabulary) {
  if (!has(file, "pad_token_id")) return -1;
  const int64_t id = as_integer(field(file, "pad_token_id"), "pad_token_id", INT32_MIN);
  return id < 0 ? id + vocabulary : id;
}

static Config load_config(const char* folder) {
  if (!has_file(folder, "config.json")) {
    fail("%s is not a model's folder: it has no config.json", folder);
  }
  const Json file = load_json(folder, "config.json");
  require(file, "model_type", "llama", NULL);
  require(file, "hidden_act", "silu", "silu");
  refuse(file, "quantization_config");
  Config config = {.vocabulary = count_field(file, "vocab_size", 0),
                   .hidden = count_field(file, "hidden_size", 0),
                   .intermediate = count_field(file, "intermediate_size", 0),
                   .layers = count_field(file, "num_hidden_layers", 0),
                   .heads = count_field(file, "num_attention_heads", 0),
                   .context = count_field(file, "max_position_embeddings", 2048),
                   .eps = positive_field(file, "rms_norm_eps", 1e-6),
                   .rope = load_rope(file),
                   .attention_bias = flag_field(file, "attention_bias", 0),
                   .mlp_bias = flag_field(file, "mlp_bias", 0),
                   .ties_head = flag_field(file, "tie_word_embeddings", 0)};
  config.kv_heads = count_field(file, "num_key_value_heads", config.heads);
  config.width = count_field(file, "head_dim", config.hidden / config.heads);
  config.pad_token = load_pad_token(file, config.vocabulary);
  if (config.heads % config.kv_heads != 0) {
    fail("%s: num_key_value_heads must divide num_attention_heads", file.file);
  }
  if (config.width % 2 != 0) fail("%s: head_dim must be even", file.file);

  if (has_file(folder, "generation_config.json")) {
    const Json generation = load_json(folder, "generation_config.json");
    add_end_tokens(&config.end_tokens, generation);
    json_decref(generation.value);
  }
  if (config.end_tokens.count == 0) add_end_tokens(&config.end_tokens, file);
  json_decref(file.value);
  return config;
}

#endif
