/* The tokens at which a GGUF model's answer ends. */
#ifndef LLAMA_END_TOKENS_H
#define LLAMA_END_TOKENS_H

#include "source.h"

/* A file has room for only one end token of each kind, so llama.cpp knows the others by their texts, whatever
 * their types. These are the ones that Llama and Qwen models have. The last five end a completion of code. */
static int is_end_text(const char* text) {
  return text != NULL && *text == '<' &&
         is_among(text,
                  "</s> <|endoftext|> <|im_end|> <|end_of_text|> <|eot_id|> <|eom_id|> <|eot|> <|end|> <EOT> "
                  "<eos> "
                  "<end_of_turn> <\uFF5Cend\u2581of\u2581sentence\uFF5C> "
                  "<|fim_pad|> <fim_pad> <|repo_name|> <reponame> <|file_sep|>");
}

static Ids load_gguf_end_tokens(const Source* source) {
  static const char* const keys[] = {"tokenizer.ggml.eos_token_id",     "tokenizer.ggml.eot_token_id",
                                     "tokenizer.ggml.eom_token_id",     "tokenizer.ggml.fim_pad_token_id",
                                     "tokenizer.ggml.fim_rep_token_id", "tokenizer.ggml.fim_sep_token_id"};
  Ids ends = {0};
  for (size_t i = 0; i < sizeof keys / sizeof *keys; ++i) {
    int64_t id = 0;
    if (tops_gguf_value_int(tops_gguf_metadata(source->gguf, keys[i]), 0, &id)) append(&ends, id);
  }
  const tops_gguf_value* tokens = tops_gguf_metadata(source->gguf, "tokenizer.ggml.tokens");
  for (int64_t id = 0; tokens != NULL && id < tokens->count; ++id) {
    if (is_end_text(tops_gguf_value_string(tokens, id, NULL))) append(&ends, id);
  }
  return ends;
}

#endif
