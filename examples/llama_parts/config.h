/* A model's sizes and settings, and how a folder's config.json gives them. */
#ifndef LLAMA_CONFIG_H
#define LLAMA_CONFIG_H

#include "json.h"
#include "source.h"

/* Frequencies are divided by `factor`. Where `trained_context` is set, as in Llama 3, that is only so for
 * pairs that turn fewer than `few_turns` times in it; those with more than `many_turns` stay, and the rest
 * blend. */
typedef struct Rope {
  double theta, factor;
  double trained_context, few_turns, many_turns;
} Rope;

typedef enum Architecture { LLAMA, QWEN2, QWEN3, ARCHITECTURES } Architecture;

typedef struct Config {
  Architecture architecture;
  int64_t vocabulary, hidden, intermediate, layers, heads, kv_heads, width, context;
  double eps;
  Rope rope;
  int is_interleaved; /* whether rope pairs neighbours, and not the two halves of a head */
  int qkv_bias, o_bias, mlp_bias, ties_head;
  int64_t pad_token; /* negative if there is none */
  Ids end_tokens;
} Config;

/* Both kinds of file call them by the same names. */
static Architecture architecture_of(const char* file, const char* key, const char* name) {
  static const char* const names[ARCHITECTURES] = {"llama", "qwen2", "qwen3"};
  for (int i = 0; i < ARCHITECTURES; ++i) {
    if (same(name, names[i])) return (Architecture)i;
  }
  fail("%s: %s '%s' is not supported, only 'llama', 'qwen2' and 'qwen3'", file, key, name);
}

/* ---- config.json, with the defaults of Transformers ---------------------------------------------------- */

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

static void refuse_sliding_windows(Json file) {
  refuse(file, "use_sliding_window");
  const Json types = field(file, "layer_types");
  for (size_t i = 0; i < length(types); ++i) {
    const char* type = json_string_value(item(types, i).value);
    if (type != NULL && same(type, "full_attention")) continue;
    fail("%s: layer_types other than 'full_attention' are not supported", file.file);
  }
}

static Config load_folder_config(const char* folder) {
  require_file(folder, "config.json");
  const Json file = load_json(folder, "config.json");
  const Architecture architecture =
      architecture_of(file.file, "model_type", text_field(file, "model_type", NULL));
  if (architecture != LLAMA) refuse_sliding_windows(file);
  require(file, "hidden_act", "silu", "silu");
  refuse(file, "quantization_config");
  Config config = {
      .architecture = architecture,
      .vocabulary = count_field(file, "vocab_size", 0),
      .hidden = count_field(file, "hidden_size", 0),
      .intermediate = count_field(file, "intermediate_size", 0),
      .layers = count_field(file, "num_hidden_layers", 0),
      .heads = count_field(file, "num_attention_heads", 0),
      .context = count_field(file, "max_position_embeddings", architecture == LLAMA ? 2048 : 32768),
      .eps = positive_field(file, "rms_norm_eps", 1e-6),
      .rope = load_rope(file),
      .o_bias = architecture != QWEN2 && flag_field(file, "attention_bias", 0),
      .mlp_bias = architecture == LLAMA && flag_field(file, "mlp_bias", 0),
      .ties_head = flag_field(file, "tie_word_embeddings", 0)};
  config.qkv_bias = architecture == QWEN2 || config.o_bias;
  config.kv_heads = count_field(file, "num_key_value_heads", config.heads);
  config.width = count_field(file, "head_dim", architecture == QWEN3 ? 128 : config.hidden / config.heads);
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
