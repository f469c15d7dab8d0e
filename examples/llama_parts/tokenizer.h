/* Text to tokens and back, as tokenizer.json describes it: added tokens are taken out first, patterns cut the
 * rest into words, and bpe.h encodes each word. */
#ifndef LLAMA_TOKENIZER_H
#define LLAMA_TOKENIZER_H

/* The engine of the `tokenizers` package, so a file's patterns mean the same here. */
#include <oniguruma.h>

#include "added_tokens.h"
#include "bpe.h"
#include "source.h"

enum { MAX_PATTERNS = 16 };

typedef struct Tokenizer {
  Bpe bpe;
  AddedTokens added;
  OnigRegex patterns[MAX_PATTERNS];
  int pattern_count;
  int is_byte_level;
  Ids before, after; /* around a text that has no chat markup */
} Tokenizer;

/* ---- Loading ------------------------------------------------------------------------------------------- */

static void add_pattern(Tokenizer* tokenizer, const char* pattern) {
  if (tokenizer->pattern_count == MAX_PATTERNS) fail("tokenizer.json has too many pre-tokenizers");
  const OnigUChar* start = (const OnigUChar*)pattern;
  OnigErrorInfo place;
  const int code = onig_new(&tokenizer->patterns[tokenizer->pattern_count++], start, start + strlen(pattern),
                            ONIG_OPTION_NONE, ONIG_ENCODING_UTF8, ONIG_SYNTAX_DEFAULT, &place);
  if (code == ONIG_NORMAL) return;
  OnigUChar message[ONIG_MAX_ERROR_MESSAGE_LEN];
  onig_error_code_to_str(message, code, &place);
  fail("tokenizer.json: %s in the pattern %s", (const char*)message, pattern);
}

static void load_pre_tokenizer(Tokenizer* tokenizer, Json step) {
  const char* type = text_field(step, "type", "none");
  if (tokenizer->is_byte_level) fail("%s: a pre-tokenizer after ByteLevel is not supported", step.file);
  if (same(type, "Sequence")) {
    const Json steps = field(step, "pretokenizers");
    for (size_t i = 0; i < length(steps); ++i) load_pre_tokenizer(tokenizer, item(steps, i));
  } else if (same(type, "Digits")) {
    add_pattern(tokenizer, flag_field(step, "individual_digits", 0) ? "\\p{N}" : "\\p{N}+");
  } else if (same(type, "Split")) {
    require(step, "behavior", "Isolated", NULL);
    add_pattern(tokenizer, text_field(field(step, "pattern"), "Regex", NULL));
  } else if (same(type, "ByteLevel")) {
    refuse(step, "add_prefix_space");
    tokenizer->is_byte_level = 1;
    if (!flag_field(step, "use_regex", 1)) return;
    add_pattern(tokenizer, "'(?:[stmd]|re|ve|ll)| ?(?:\\p{L}+|\\p{N}+|[^\\s\\p{L}\\p{N}]+)|\\s+(?!\\S)|\\s+");
  } else {
    fail("%s: the pre-tokenizer '%s' is not supported, only byte-level BPE", step.file, type);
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

static Tokenizer load_tokenizer(const Source* source) {
  const char* folder = source->path;
  const Json file = load_json(folder, "tokenizer.json");
  Tokenizer tokenizer = {0};
  onig_initialize((OnigEncoding[]){ONIG_ENCODING_UTF8}, 1);
  load_pre_tokenizer(&tokenizer, field(file, "pre_tokenizer"));
  if (!tokenizer.is_byte_level) fail("%s: only byte-level BPE is supported", file.file);
  refuse(file, "normalizer");
  load_post_processor(&tokenizer, field(file, "post_processor"));
  tokenizer.bpe = load_bpe(field(file, "model"));
  tokenizer.added = load_added_tokens(folder, file, &tokenizer.bpe);
  json_decref(file.value);
  return tokenizer;
}

static void release_tokenizer(Tokenizer* tokenizer) {
  for (int i = 0; i < tokenizer->pattern_count; ++i) onig_free(tokenizer->patterns[i]);
  release_added_tokens(&tokenizer->added);
  free(tokenizer->before.at);
  free(tokenizer->after.at);
  release_bpe(&tokenizer->bpe);
  onig_end();
}

/* ---- Encoding ------------------------------------------------------------------------------------------ */

typedef struct Encoding {
  const Tokenizer* tokenizer;
  Ids ids;
  size_t dropped_bytes;
} Encoding;

/* Each match of a pattern, and each gap between two, is a whole text to the next pattern. */
static void split_words(Encoding* encoding, int level, const unsigned char* start, const unsigned char* end) {
  const Tokenizer* tokenizer = encoding->tokenizer;
  if (start == end) return;
  if (level == tokenizer->pattern_count) {
    encoding->dropped_bytes += encode_word(&tokenizer->bpe, start, (size_t)(end - start), &encoding->ids);
    return;
  }
  OnigRegion* match = allocated(onig_region_new());
  const unsigned char* done = start;
  for (const unsigned char* from = start; from < end;) {
    const int found = onig_search(tokenizer->patterns[level], start, end, from, end, match, ONIG_OPTION_NONE);
    if (found == ONIG_MISMATCH) break;
    if (found < 0) fail("a pattern of tokenizer.json gave up on the text (Oniguruma's error %d)", found);
    split_words(encoding, level + 1, done, start + found);
    done = start + match->end[0];
    split_words(encoding, level + 1, start + found, done);
    from = done == start + found && done < end ? done + utf8_size(*done) : done;
  }
  split_words(encoding, level + 1, done, end);
  onig_region_free(match, 1);
}

static void split_added(Encoding* encoding, int pass, const unsigned char* start, const unsigned char* end) {
  if (pass == 2) {
    split_words(encoding, 0, start, end);
    return;
  }
  for (const unsigned char* at = start; at < end;) {
    const Token* token = longest_added(&encoding->tokenizer->added, pass, at, (size_t)(end - at));
    if (token == NULL) {
      ++at;
      continue;
    }
    split_added(encoding, pass + 1, start, at);
    append(&encoding->ids, token->id);
    start = at += token->size;
  }
  split_added(encoding, pass + 1, start, end);
}

static int holds_at(const Ids* ids, int64_t start, const Ids* part) {
  if (start < 0 || start + part->count > ids->count) return 0;
  return part->count == 0 || memcmp(ids->at + start, part->at, (size_t)part->count * sizeof *part->at) == 0;
}

/* Puts the post-processor's tokens at each end where the text has not spelled them out. It frees `text`. */
static Ids enclose(const Tokenizer* tokenizer, Ids text) {
  const Ids *before = &tokenizer->before, *after = &tokenizer->after;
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

/* A text with chat markup has its special tokens already. `name` is for messages. */
static Ids encode(const Tokenizer* tokenizer, const char* text, const char* name, int has_markup) {
  if (!is_utf8(text)) fail("%s is not valid UTF-8", name);
  if (strlen(text) > INT32_MAX) fail("%s is over 2 GB, which is more than Oniguruma searches", name);
  Encoding encoding = {.tokenizer = tokenizer};
  split_added(&encoding, 0, (const unsigned char*)text, (const unsigned char*)text + strlen(text));
  if (encoding.dropped_bytes > 0) {
    fprintf(stderr, PROGRAM ": warning: bytes of %s that have no token, and are left out: %zu\n", name,
            encoding.dropped_bytes);
  }
  return has_markup ? encoding.ids : enclose(tokenizer, encoding.ids);
}

/* ---- Decoding ------------------------------------------------------------------------------------------ */

/* A model may have more rows than its tokenizer has tokens. Those have no text. */
static inline void print_token(const Tokenizer* tokenizer, int64_t id, Utf8Printer* printer) {
  const Token* token = token_with_id(&tokenizer->bpe, id);
  for (size_t i = 0; i < tokenizer->added.count; ++i) {
    if (tokenizer->added.at[i].token.id == id) token = &tokenizer->added.at[i].token;
  }
  if (token != NULL) print_bytes(printer, token->bytes, token->size);
}

#endif
