/* A folder's tokenizer: the byte-level BPE that tokenizer.json describes. */
#ifndef LLAMA_JSON_TOKENIZER_H
#define LLAMA_JSON_TOKENIZER_H

#include "encoder.h"
#include "input.h"
#include "json.h"

/* ---- The steps before and after the model -------------------------------------------------------------- */

static void load_normalizer(Tokenizer* tokenizer, Json step) {
  const char* type = text_field(step, "type", "none");
  if (same(type, "Sequence")) {
    const Json steps = field(step, "normalizers");
    for (size_t i = 0; i < length(steps); ++i) load_normalizer(tokenizer, item(steps, i));
  } else if (same(type, "NFC")) {
    tokenizer->composes = 1;
  } else if (step.value != NULL) {
    fail("%s: the normalizer '%s' is not supported, only 'NFC'", step.file, type);
  }
}

static void load_pre_tokenizer(Tokenizer* tokenizer, Json step, int* is_byte_level) {
  const char* type = text_field(step, "type", "none");
  if (*is_byte_level) fail("%s: a pre-tokenizer after ByteLevel is not supported", step.file);
  if (same(type, "Sequence")) {
    const Json steps = field(step, "pretokenizers");
    for (size_t i = 0; i < length(steps); ++i) load_pre_tokenizer(tokenizer, item(steps, i), is_byte_level);
  } else if (same(type, "Digits")) {
    add_pattern(tokenizer, flag_field(step, "individual_digits", 0) ? "\\p{N}" : "\\p{N}+");
  } else if (same(type, "Split")) {
    require(step, "behavior", "Isolated", NULL);
    add_pattern(tokenizer, text_field(field(step, "pattern"), "Regex", NULL));
  } else if (same(type, "ByteLevel")) {
    refuse(step, "add_prefix_space");
    *is_byte_level = 1;
    if (flag_field(step, "use_regex", 1)) add_pattern(tokenizer, GPT2_PATTERN);
  } else {
    fail("%s: the pre-tokenizer '%s' is not supported, only byte-level BPE. SentencePiece needs a GGUF file",
         step.file, type);
  }
}

static void load_template(Tokenizer* tokenizer, Json step) {
  const Json pieces = field(step, "single");
  if (tokenizer->before.count + tokenizer->after.count > 0) {
    fail("%s: a second TemplateProcessing is not supported", step.file);
  }
  Ids* side = &tokenizer->before;
  for (size_t i = 0; i < length(pieces); ++i) {
    if (has(item(pieces, i), "Sequence")) {
      side = &tokenizer->after;
      continue;
    }
    const char* name = text_field(field(item(pieces, i), "SpecialToken"), "id", NULL);
    const Json ids = field(field(field(step, "special_tokens"), name), "ids");
    for (size_t j = 0; j < length(ids); ++j) append(side, as_integer(item(ids, j), "an id", 0));
  }
}

static void load_post_processor(Tokenizer* tokenizer, Json step) {
  const char* type = text_field(step, "type", "none");
  if (same(type, "Sequence")) {
    const Json steps = field(step, "processors");
    for (size_t i = 0; i < length(steps); ++i) load_post_processor(tokenizer, item(steps, i));
  } else if (same(type, "TemplateProcessing")) {
    load_template(tokenizer, step);
  } else if (!same(type, "none") && !same(type, "ByteLevel")) {
    fail("%s: the post-processor '%s' is not supported", step.file, type);
  }
}

/* ---- The model ----------------------------------------------------------------------------------------- */

static Bpe load_bpe(Json model) {
  require(model, "type", "BPE", "BPE");
  const char* refused[] = {"byte_fallback", "continuing_subword_prefix", "dropout", "end_of_word_suffix",
                           "unk_token"};
  for (size_t i = 0; i < sizeof refused / sizeof *refused; ++i) refuse(model, refused[i]);

  const Json vocab = field(model, "vocab"), merges = field(model, "merges");
  if (!json_is_array(merges.value)) fail("%s has no list of merges", model.file);
  Bpe bpe = {.vocabulary.tokens = zeros(json_object_size(vocab.value), sizeof(Token)),
             .merges = zeros(length(merges), sizeof(Merge)),
             .prefers_whole_words = flag_field(model, "ignore_merges", 0)};
  const char* spelling = NULL;
  json_t* entry = NULL;
  json_object_foreach(vocab.value, spelling, entry) {
    const int64_t id = as_integer((Json){entry, vocab.file}, "an id", 0);
    bpe.vocabulary.tokens[bpe.vocabulary.count++] = new_token(spelling, strlen(spelling), id, NORMAL_TOKEN);
  }
  index_vocabulary(&bpe.vocabulary, model.file);
  /* A merge is written as "left right" or as ["left", "right"]. */
  for (size_t i = 0; i < length(merges); ++i) {
    const Json merge = item(merges, i), left = length(merge) > 1 ? item(merge, 0) : merge;
    add_merge(&bpe, json_string_value(left.value), json_string_value(item(merge, 1).value), model.file);
  }
  index_merges(&bpe);
  return bpe;
}

/* ---- Added tokens: those of tokenizer.json, then any others of tokenizer_config.json ------------------- */

static const char* const token_roles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                          "pad_token", "cls_token", "mask_token"};

/* An entry is a token's text, or an object that has it. */
static const char* content_of(Json entry) {
  return json_is_string(entry.value) ? json_string_value(entry.value) : text_field(entry, "content", NULL);
}

typedef struct Adding {
  Tokenizer* tokenizer;
  json_t* seen;    /* has the texts as keys */
  int64_t next_id; /* past every token's so far */
} Adding;

/* `id` is for a token that the vocabulary lacks. */
static void add_entry(Adding* adding, Json entry, int64_t id) {
  const char* content = content_of(entry);
  if (*content == '\0' || json_object_get(adding->seen, content) != NULL) return;
  json_object_set(adding->seen, content, json_null());
  refuse(entry, "lstrip");
  refuse(entry, "rstrip");
  refuse(entry, "single_word");
  const Token* known = token_spelled(&adding->tokenizer->bpe.vocabulary, content, strlen(content));
  if (known != NULL) id = known->id;
  if (id > INT32_MAX) fail("%s: no id is left for the token '%s'", entry.file, content);
  if (id >= adding->next_id) adding->next_id = id + 1;
  const int32_t rank = flag_field(entry, "normalized", 0) ? NORMALISED_RANK : 0;
  add_token(&adding->tokenizer->added, content, id, rank, entry.file);
}

static void add_configured_tokens(Adding* adding, Json config) {
  const char* key = NULL;
  json_t* entry = NULL;
  json_object_foreach(field(config, "added_tokens_decoder").value, key, entry) {
    add_entry(adding, (Json){entry, config.file},
              parse_integer("a key of added_tokens_decoder", key, 0, INT32_MAX));
  }
  for (size_t i = 0; i < sizeof token_roles / sizeof *token_roles; ++i) {
    if (has(config, token_roles[i])) add_entry(adding, field(config, token_roles[i]), adding->next_id);
  }
  const Json extra = field(config, "extra_special_tokens");
  const Json list = length(extra) > 0 ? extra : field(config, "additional_special_tokens");
  json_object_foreach(extra.value, key, entry) add_entry(adding, (Json){entry, config.file}, adding->next_id);
  for (size_t i = 0; i < length(list); ++i) add_entry(adding, item(list, i), adding->next_id);
}

static void load_added_tokens(Tokenizer* tokenizer, Json listed, const char* folder) {
  const Vocabulary* vocabulary = &tokenizer->bpe.vocabulary;
  Adding adding = {tokenizer, allocated(json_object()),
                   (int64_t)vocabulary->tokens[vocabulary->count - 1].id + 1};
  for (size_t i = 0; i < length(listed); ++i) {
    add_entry(&adding, item(listed, i), as_integer(field(item(listed, i), "id"), "id", 0));
  }
  if (has_file(folder, "tokenizer_config.json")) {
    const Json config = load_json(folder, "tokenizer_config.json");
    add_configured_tokens(&adding, config);
    json_decref(config.value);
  }
  json_decref(adding.seen);
}

static Tokenizer load_json_tokenizer(const char* folder) {
  const Json file = load_json(folder, "tokenizer.json");
  Tokenizer tokenizer = {0};
  int is_byte_level = 0;
  load_pre_tokenizer(&tokenizer, field(file, "pre_tokenizer"), &is_byte_level);
  if (!is_byte_level) fail("%s: only byte-level BPE is supported", file.file);
  load_normalizer(&tokenizer, field(file, "normalizer"));
  load_post_processor(&tokenizer, field(file, "post_processor"));
  tokenizer.bpe = load_bpe(field(file, "model"));
  load_added_tokens(&tokenizer, field(file, "added_tokens"), folder);
  json_decref(file.value);
  return tokenizer;
}

#endif
