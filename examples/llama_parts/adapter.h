/* Low-rank adapters in the form in which PEFT keeps them: a folder with a configuration and the matrices. */
#ifndef LLAMA_ADAPTER_H
#define LLAMA_ADAPTER_H

#include "weights.h"

static const char adapter_config_name[] = "adapter_config.json";
static const char adapter_weights_name[] = "adapter_model.safetensors";

/* What PEFT's target_modules calls a projection, such as "q_proj". */
static inline const char* target_name(int projection) {
  return strchr(projection_names[projection].hugging_face, '.') + 1;
}

/* `matrix` is 'A' or 'B'. */
static FullName adapter_name(int64_t layer, int projection, char matrix) {
  FullName name;
  snprintf(name.text, sizeof name.text, "base_model.model.model.layers.%" PRId64 ".%s.lora_%c.weight", layer,
           projection_names[projection].hugging_face, matrix);
  return name;
}

/* Hugging Face's rope pairs the two halves of a head. A GGUF file of the llama architecture has the rows of q
 * and k reordered so that it pairs neighbours, and an adapter's b must match the weight beside it. */
typedef enum RowOrder { AS_IN_WEIGHTS, AS_IN_HUGGING_FACE } RowOrder;

static tops_tensor* reorder_rows(tops_scope* s, const Config* config, int projection, tops_tensor* b,
                                 RowOrder to) {
  if (!config->is_interleaved || (projection != Q_PROJ && projection != K_PROJ)) return b;
  const int64_t rank = tops_scope_extent(s, b, 1), outer = to == AS_IN_WEIGHTS ? 2 : config->width / 2;
  b = tops_scope_reshape(s, b, TOPS_DIMS(-1, outer, config->width / outer, rank));
  return tops_scope_reshape_or_copy(s, tops_scope_transpose(s, b, 1, 2), TOPS_DIMS(-1, rank));
}

/* These compute something else than x (w + scale * b a), or need other base weights. */
static void refuse_variants(Json file) {
  static const char* const keys[] = {"use_dora",
                                     "use_qalora",
                                     "use_bdlora",
                                     "lora_bias",
                                     "rank_pattern",
                                     "alpha_pattern",
                                     "layer_replication",
                                     "modules_to_save",
                                     "arrow_config",
                                     "target_parameters",
                                     "loftq_config",
                                     "alora_invocation_tokens",
                                     "trainable_token_indices"};
  require(file, "peft_type", "LORA", NULL);
  require(file, "bias", "none", "none");
  for (size_t i = 0; i < sizeof keys / sizeof *keys; ++i) refuse(file, keys[i]);
  const char* start = json_string_value(field(file, "init_lora_weights").value);
  if (start != NULL && !same(start, "gaussian") && !same(start, "eva") && !same(start, "orthogonal")) {
    fail("%s: init_lora_weights '%s' is not supported, since it may alter the base model", file.file, start);
  }
}

/* The examples do without the maths library. */
static double square_root(tops_scope* s, double x) {
  return tops_scope_item_float(s, tops_s_sqrt(s, tops_scope_wrap(s, &x, TOPS_FLOAT64, 0, NULL), NULL));
}

/* A copy that is no constant, so that no trade rounds it. */
static tops_tensor* load_factor(WeightFile* file, FullName name, int64_t rows, int64_t columns) {
  return as_float32(file->owner, load_tensor(file, name.text, rows, columns).tensor, NULL);
}

/* Every projection for which the folder has matrices gets them. */
static inline void load_adapters(tops_scope* s, const char* folder, const Config* config,
                                 const Weights* weights) {
  if (!has_file(folder, adapter_config_name)) {
    fail("%s is not an adapter's folder: it has no %s", folder, adapter_config_name);
  }
  const Json json = load_json(folder, adapter_config_name);
  refuse_variants(json);
  const int64_t rank = count_field(json, "r", 8);
  const double scale = positive_field(json, "lora_alpha", 8) /
                       (flag_field(json, "use_rslora", 0) ? square_root(s, (double)rank) : (double)rank);
  json_decref(json.value);

  WeightFile file = {.owner = s,
                     .safetensors = open_safetensors(folder, adapter_weights_name),
                     .describer = "this model with the adapter's rank"};
  if (tensor_count(&file) == 0) fail("%s/%s has no tensors", folder, adapter_weights_name);
  for (int64_t i = 0; i < config->layers; ++i) {
    for (int j = 0; j < PROJECTIONS; ++j) {
      Linear* linear = &weights->layers[i].linear[j];
      const FullName a = adapter_name(i, j, 'A'), b = adapter_name(i, j, 'B');
      if (!has_tensor(&file, a.text) && !has_tensor(&file, b.text)) continue;
      linear->adapter.a = load_factor(&file, a, rank, linear->inputs);
      linear->adapter.b =
          reorder_rows(s, config, j, load_factor(&file, b, linear->outputs, rank), AS_IN_WEIGHTS);
      linear->adapter.scale = scale;
    }
  }
  refuse_unread(&file, folder);
  close_weights(&file);
}

#endif
