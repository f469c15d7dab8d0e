/* Text to tokens and back: added tokens are taken out first, patterns cut the rest into words, and bpe.h
 * encodes each word. */
#ifndef LLAMA_ENCODER_H
#define LLAMA_ENCODER_H

/* The engine of the `tokenizers` package, so a file's patterns mean the same here. */
#include <oniguruma.h>

#include "added_tokens.h"
#include "bpe.h"

enum { MAX_PATTERNS = 16 };

/* Added tokens of this rank are matched in the normalised text, and those of lower ranks in the original. */
enum { NORMALISED_RANK = 1 };

#define GPT2_PATTERN "'(?:[stmd]|re|ve|ll)| ?(?:\\p{L}+|\\p{N}+|[^\\s\\p{L}\\p{N}]+)|\\s+(?!\\S)|\\s+"

typedef struct Tokenizer {
  Bpe bpe;
  AddedTokens added;
  OnigRegex patterns[MAX_PATTERNS];
  int pattern_count;
  int composes;      /* normalises to NFC */
  int adds_space;    /* before each run of text between added tokens */
  Ids before, after; /* around a text that has no chat markup */
} Tokenizer;

static void add_pattern(Tokenizer* tokenizer, const char* pattern) {
  if (tokenizer->pattern_count == MAX_PATTERNS) fail("the tokenizer has too many pre-tokenizers");
  const OnigUChar* start = (const OnigUChar*)pattern;
  OnigErrorInfo place;
  const int code = onig_new(&tokenizer->patterns[tokenizer->pattern_count++], start, start + strlen(pattern),
                            ONIG_OPTION_NONE, ONIG_ENCODING_UTF8, ONIG_SYNTAX_DEFAULT, &place);
  if (code == ONIG_NORMAL) return;
  OnigUChar message[ONIG_MAX_ERROR_MESSAGE_LEN];
  onig_error_code_to_str(message, code, &place);
  fail("%s in the tokenizer's pattern %s", (const char*)message, pattern);
}

/* ---- Encoding ------------------------------------------------------------------------------------------ */

typedef struct Encoding {
  const Tokenizer* tokenizer;
  Ids ids;
  size_t dropped_bytes;
} Encoding;

/* Each match of a pattern, and each gap between two, is a whole text to the next pattern. */
static void split_words(Encoding* encoding, int level, const char* start, const char* end) {
  const Tokenizer* tokenizer = encoding->tokenizer;
  if (start == end) return;
  if (level == tokenizer->pattern_count) {
    encoding->dropped_bytes += encode_word(&tokenizer->bpe, start, (size_t)(end - start), &encoding->ids);
    return;
  }
  OnigRegion* match = allocated(onig_region_new());
  const char* done = start;
  for (const char* from = start; from < end;) {
    const int found = onig_search(tokenizer->patterns[level], (const OnigUChar*)start, (const OnigUChar*)end,
                                  (const OnigUChar*)from, (const OnigUChar*)end, match, ONIG_OPTION_NONE);
    if (found == ONIG_MISMATCH) break;
    if (found < 0) fail("a pattern of the tokenizer gave up on the text (Oniguruma's error %d)", found);
    split_words(encoding, level + 1, done, start + found);
    done = start + match->end[0];
    split_words(encoding, level + 1, start + found, done);
    from = done == start + found && done < end ? after_character(done) : done;
  }
  split_words(encoding, level + 1, done, end);
  onig_region_free(match, 1);
}

/* Runs the passes of the added tokens from number `first` on, and then cuts what is left into words. */
static void split_added(Encoding* encoding, size_t first, int is_normal, const char* start, const char* end) {
  const Tokenizer* tokenizer = encoding->tokenizer;
  const AddedTokens* added = &tokenizer->added;
  if (start == end) return;
  if (!is_normal && (first == added->count || added->at[first].rank == NORMALISED_RANK)) {
    char* text = tokenizer->composes ? composed(start, end) : formatted(" %.*s", (int)(end - start), start);
    split_added(encoding, first, 1, text, text + strlen(text));
    free(text);
    return;
  }
  if (first == added->count) {
    split_words(encoding, 0, start, end);
    return;
  }
  const Token *low = added->at + first, *high = first_from(low, added->at + added->count, -1, low->rank + 1);
  const size_t next = (size_t)(high - added->at);
  for (const char* at = start; at < end;) {
    const Token* token = longest_added(low, high, at, end - at);
    if (token == NULL) {
      ++at;
      continue;
    }
    split_added(encoding, next, is_normal, start, at);
    append(&encoding->ids, token->id);
    start = at += token->size;
  }
  split_added(encoding, next, is_normal, start, end);
}

static int holds_at(const Ids* ids, int64_t start, const Ids* part) {
  if (start < 0 || start + part->count > ids->count) return 0;
  return part->count == 0 || memcmp(ids->at + start, part->at, (size_t)part->count * sizeof *part->at) == 0;
}

/* Puts tokens at each end where the text has not spelled them out. It frees `text`. */
static Ids enclose(const Ids* before, Ids text, const Ids* after) {
  const int is_opened = holds_at(&text, 0, before);
  const int is_closed = text.count >= (is_opened ? before->count : 0) + after->count &&
                        holds_at(&text, text.count - after->count, after);
  Ids ids = {0};
  for (int64_t i = 0; !is_opened && i < before->count; ++i) append(&ids, before->at[i]);
  for (int64_t i = 0; i < text.count; ++i) append(&ids, text.at[i]);
  for (int64_t i = 0; !is_closed && i < after->count; ++i) append(&ids, after->at[i]);
  free(text.at);
  return ids;
}

/* `name` is for messages. */
static Ids encode(const Tokenizer* tokenizer, const char* text, const char* name, int has_markup) {
  if (!is_utf8(text)) fail("%s is not valid UTF-8", name);
  /* Oniguruma counts in ints, and normalising makes a text at most three times as long. */
  const int most = tokenizer->composes ? INT32_MAX / 3 : INT32_MAX - 1;
  if (strlen(text) > (size_t)most)
    fail("%s is over %d bytes, which is more than Oniguruma searches", name, most);
  Encoding encoding = {.tokenizer = tokenizer};
  split_added(&encoding, 0, !tokenizer->composes && !tokenizer->adds_space, text, text + strlen(text));
  if (encoding.dropped_bytes > 0) {
    fprintf(stderr, PROGRAM ": warning: bytes of %s that have no token, and are left out: %zu\n", name,
            encoding.dropped_bytes);
  }
  if (!has_markup) return enclose(&tokenizer->before, encoding.ids, &tokenizer->after);
  /* Transformers leaves the start token to the template, and llama.cpp adds it where the template has not. */
  return tokenizer->bpe.follows_llama_cpp ? enclose(&tokenizer->before, encoding.ids, &(Ids){0})
                                          : encoding.ids;
}

/* ---- Decoding ------------------------------------------------------------------------------------------ */

/* A model may have more rows than its tokenizer has tokens. Those have no text. */
static inline void print_token(const Tokenizer* tokenizer, int64_t id, Utf8Printer* printer) {
  const Token* token = token_with_id(&tokenizer->bpe.vocabulary, id);
  const int may_be_added = !tokenizer->bpe.follows_llama_cpp; /* in GGUF, a token's type says so */
  for (size_t i = 0; may_be_added && i < tokenizer->added.count; ++i) {
    if (tokenizer->added.at[i].id == id) token = &tokenizer->added.at[i];
  }
  if (token == NULL) return;
  unsigned char* text = zeros(token->size, 1);
  print_bytes(printer, text, unspell(&tokenizer->bpe.vocabulary, token, text));
  free(text);
}

#endif
