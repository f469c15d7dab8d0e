/* A model's tokenizer, from either kind of source. encoder.h has what it does. */
#ifndef LLAMA_TOKENIZER_H
#define LLAMA_TOKENIZER_H

#include "gguf_tokenizer.h"
#include "json_tokenizer.h"

static Tokenizer load_tokenizer(const Source* source) {
  if (source->gguf == NULL) require_file(source->path, "tokenizer.json");
  onig_initialize((OnigEncoding[]){ONIG_ENCODING_UTF8}, 1);
  Tokenizer tokenizer =
      source->gguf != NULL ? load_gguf_tokenizer(source) : load_json_tokenizer(source->path);
  index_added_tokens(&tokenizer.added);
  return tokenizer;
}

static void release_tokenizer(Tokenizer* tokenizer) {
  for (int i = 0; i < tokenizer->pattern_count; ++i) onig_free(tokenizer->patterns[i]);
  release_tokens(tokenizer->added.at, tokenizer->added.count);
  free(tokenizer->before.at);
  free(tokenizer->after.at);
  release_bpe(&tokenizer->bpe);
  onig_end();
}

#endif
