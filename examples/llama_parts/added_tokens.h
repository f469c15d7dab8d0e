/* The tokens that are taken out of a text before it is cut into words. As in Transformers, they are those of
 * tokenizer.json, and then any others that tokenizer_config.json lists or names. */
#ifndef LLAMA_ADDED_TOKENS_H
#define LLAMA_ADDED_TOKENS_H

#include "bpe.h"
#include "input.h"

typedef struct AddedToken {
  Token token;
  int pass; /* those that are matched in the original text come before those for the normalised text */
} AddedToken;

typedef struct AddedTokens {
  AddedToken* at;
  size_t count;
  int64_t next_id; /* past every token's so far */
} AddedTokens;

/* An entry is a token's text, or an object that has it. `id` is for one that the vocabulary lacks. */
static void add_token(AddedTokens* tokens, Json vocab, Json entry, int64_t id) {
  const char* content = json_string_value(entry.value);
  if (content == NULL) content = text_field(entry, "content", NULL);
  if (*content == '\0') return;
  for (size_t i = 0; i < tokens->count; ++i) {
    if (same((const char*)tokens->at[i].token.bytes, content)) return;
  }
  refuse(entry, "lstrip");
  refuse(entry, "rstrip");
  refuse(entry, "single_word");
  if (has(vocab, content)) id = as_integer(field(vocab, content), "an id", 0);
  if (id >= tokens->next_id) tokens->next_id = id + 1;
  const Token token = {(const unsigned char*)formatted("%s", content), strlen(content), id};
  tokens->at = allocated(realloc(tokens->at, (tokens->count + 1) * sizeof(AddedToken)));
  tokens->at[tokens->count++] = (AddedToken){token, flag_field(entry, "normalized", 0)};
}

static void add_configured_tokens(AddedTokens* tokens, Json vocab, Json config) {
  const char* key = NULL;
  json_t* entry = NULL;
  json_object_foreach(field(config, "added_tokens_decoder").value, key, entry) {
    const int64_t id = parse_integer("a key of added_tokens_decoder", key, 0, INT32_MAX);
    add_token(tokens, vocab, (Json){entry, config.file}, id);
  }
  const char* roles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                         "pad_token", "cls_token", "mask_token"};
  for (size_t i = 0; i < sizeof roles / sizeof *roles; ++i) {
    if (has(config, roles[i])) add_token(tokens, vocab, field(config, roles[i]), tokens->next_id);
  }
  const Json extra = field(config, "extra_special_tokens");
  const Json list = length(extra) > 0 ? extra : field(config, "additional_special_tokens");
  json_object_foreach(extra.value, key, entry) {
    add_token(tokens, vocab, (Json){entry, config.file}, tokens->next_id);
  }
  for (size_t i = 0; i < length(list); ++i) add_token(tokens, vocab, item(list, i), tokens->next_id);
}

/* `file` is tokenizer.json, and `bpe` is its model. */
static AddedTokens load_added_tokens(const char* folder, Json file, const Bpe* bpe) {
  AddedTokens tokens = {.next_id = bpe->by_id[bpe->token_count - 1].id + 1};
  const Json vocab = field(field(file, "model"), "vocab"), listed = field(file, "added_tokens");
  for (size_t i = 0; i < length(listed); ++i) {
    add_token(&tokens, vocab, item(listed, i), as_integer(field(item(listed, i), "id"), "id", 0));
  }
  if (has_file(folder, "tokenizer_config.json")) {
    const Json config = load_json(folder, "tokenizer_config.json");
    add_configured_tokens(&tokens, vocab, config);
    json_decref(config.value);
  }
  return tokens;
}

static void release_added_tokens(AddedTokens* tokens) {
  for (size_t i = 0; i < tokens->count; ++i) free((void*)tokens->at[i].token.bytes);
  free(tokens->at);
}

/* The longest of a pass's tokens with which a text of `room` bytes starts, or null. */
static const Token* longest_added(const AddedTokens* tokens, int pass, const unsigned char* text,
                                  size_t room) {
  const Token* best = NULL;
  for (size_t i = 0; i < tokens->count; ++i) {
    const Token* token = &tokens->at[i].token;
    if (tokens->at[i].pass != pass || token->bytes[0] != *text || token->size > room) continue;
    if (memcmp(token->bytes, text, token->size) == 0 && (best == NULL || token->size > best->size))
      best = token;
  }
  return best;
}

#endif
