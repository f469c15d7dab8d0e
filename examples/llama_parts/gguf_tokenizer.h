/* A GGUF file's tokenizer, which gives the tokens that llama.cpp does. */
#ifndef LLAMA_GGUF_TOKENIZER_H
#define LLAMA_GGUF_TOKENIZER_H

#include "encoder.h"
#include "gguf_config.h"

/* ---- Pre-tokenizers, which a file only names ----------------------------------------------------------- */

#define CONTRACTION "'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])"
#define LEADER "[^\\r\\n\\p{L}\\p{N}]?"
#define SIGNS(trailers) "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n" trailers "]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define GPT4_PATTERN(number) CONTRACTION "|" LEADER "\\p{L}+|" number SIGNS("")
/* llama.cpp knows the case of ASCII letters only, and takes any other letter for both cases. */
#define UPPER "[\\p{L}\\p{M}&&[^a-z]]"
#define LOWER "[\\p{L}\\p{M}&&[^A-Z]]"
#define CASED_WORD LEADER "(?:" UPPER "*" LOWER "+|" UPPER "+" LOWER "*)"

typedef struct PreTokenizer {
  const char* names;
  int is_tiktoken; /* it prefers whole words, and adds a start token unless the file says otherwise */
  const char* patterns[6];
} PreTokenizer;

static const PreTokenizer pre_tokenizers[] = {
    {"default", 0, {"[\\p{P}$+<=>^~|]+", GPT2_PATTERN, "\\p{N}+", "[0-9]{3}"}},
    {"gpt-2 phi-2", 0, {GPT2_PATTERN}},
    {"smollm starcoder refact command-r minerva-7b", 0, {"\\p{N}", GPT2_PATTERN}},
    {"llama-bpe llama3 llama-v3 falcon3", 1, {GPT4_PATTERN("\\p{N}{1,3}")}},
    {"smaug-bpe dbrx", 0, {GPT4_PATTERN("\\p{N}{1,3}")}},
    {"qwen2 deepseek-r1-qwen megrez", 0, {GPT4_PATTERN("\\p{N}")}},
    {"tekken pixtral", 1, {CASED_WORD "|\\p{N}" SIGNS("/")}},
    {"gpt-4o", 0, {CASED_WORD "(?:" CONTRACTION ")?|\\p{N}{1,3}" SIGNS("/")}},
    {"deepseek-coder",
     0,
     {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", "[\\x{800}-\\x{9FA5}\\x{AC00}-\\x{D7FF}&&\\S]+", "\\p{N}"}}};

static const PreTokenizer* find_pre_tokenizer(Keys keys) {
  const char* name = text_key(keys, "pre", "");
  if (*name == '\0') {
    fputs(PROGRAM
          ": warning: the file names no pre-tokenizer, so its tokens may be wrong. Convert it again\n",
          stderr);
    return pre_tokenizers;
  }
  for (size_t i = 0; i < sizeof pre_tokenizers / sizeof *pre_tokenizers; ++i) {
    if (is_among(name, pre_tokenizers[i].names)) return &pre_tokenizers[i];
  }
  fail(
      "%s: the pre-tokenizer '%s' is not supported: docs/tokenizers.md lists those that are. "
      "With --ids, a model needs no tokenizer",
      keys.source->path, name);
}

/* ---- Tokens -------------------------------------------------------------------------------------------- */

static const tops_gguf_value* strings_key(Keys keys, const char* key) {
  const tops_gguf_value* value = find_key(keys, key);
  if (value == NULL || !value->is_array || value->type != TOPS_GGUF_STRING || value->count > INT32_MAX) {
    refuse_key(keys, key, "must be an array of strings");
  }
  return value;
}

/* Null if the file has none. */
static const tops_gguf_value* numbers_key(Keys keys, const char* key, int64_t token_count) {
  const tops_gguf_value* value = find_key(keys, key);
  if (value != NULL && (value->count < token_count || !tops_gguf_value_float(value, 0, &(double){0}))) {
    refuse_key(keys, key, "must have a number for each token");
  }
  return value;
}

/* The bits of a positive float are in the order of its value. */
static int32_t rank_of_score(float score) {
  int32_t bits = 0;
  memcpy(&bits, &score, sizeof bits);
  return bits < 0 ? bits & INT32_MAX : -bits;
}

static Vocabulary load_gguf_vocabulary(Keys keys, int is_sentencepiece) {
  const tops_gguf_value* spellings = strings_key(keys, "tokens");
  const tops_gguf_value* types = numbers_key(keys, "token_type", spellings->count);
  const tops_gguf_value* scores = is_sentencepiece ? numbers_key(keys, "scores", spellings->count) : NULL;
  Vocabulary v = {.tokens = zeros((size_t)spellings->count, sizeof(Token)),
                  .is_sentencepiece = is_sentencepiece};
  for (int64_t id = 0; id < spellings->count; ++id) {
    int64_t size = 0, type = NORMAL_TOKEN;
    double score = 0;
    const char* spelling = tops_gguf_value_string(spellings, id, &size);
    if (types != NULL && !tops_gguf_value_int(types, id, &type))
      refuse_key(keys, "token_type", "must be integers");
    tops_gguf_value_float(scores, id, &score);
    if (isnan(score)) refuse_key(keys, "scores", "has a NaN");
    if (type < NORMAL_TOKEN || type > BYTE_TOKEN) type = UNUSED_TOKEN;
    if (is_end_text(spelling)) type = CONTROL_TOKEN;
    if (type == BYTE_TOKEN &&
        (strncmp(spelling, "<0x", 3) != 0 || strspn(spelling + 3, "0123456789ABCDEFabcdef") != 2)) {
      fail("%s: the token '%s' has the type of a byte, but is not like <0x0A>", keys.source->path, spelling);
    }
    v.tokens[v.count] = new_token(spelling, (size_t)size, id, (TokenType)type);
    v.tokens[v.count++].rank = rank_of_score((float)score);
  }
  index_vocabulary(&v, keys.source->path);
  return v;
}

/* The token with a role, such as "bos_token_id", or null. `fallback` is SentencePiece's id for it. */
static const Token* token_in_role(Keys keys, const Vocabulary* v, const char* key, int64_t fallback) {
  if (find_key(keys, key) == NULL) return v->is_sentencepiece ? token_with_id(v, fallback) : NULL;
  const Token* token = token_with_id(v, integer_key(keys, key, 0, 0));
  if (token == NULL) refuse_key(keys, key, "is past the end of the vocabulary");
  return token;
}

static const Token* start_token_of(Keys keys, const Vocabulary* v) {
  return token_in_role(keys, v, "bos_token_id", 1);
}
static const Token* end_token_of(Keys keys, const Vocabulary* v) {
  return token_in_role(keys, v, "eos_token_id", 2);
}

static void add_if_asked(Ids* side, const Token* token, Keys keys, const char* key, int fallback) {
  if (!integer_key(keys, key, 0, fallback)) return;
  if (token == NULL) fail("%s: %s is on, but the file gives that token no id", keys.source->path, key);
  append(side, token->id);
}

/* ---- The two kinds ------------------------------------------------------------------------------------- */

/* SentencePiece has no words. But most vocabularies have spaces only at the start of a token, and then a text
 * can be cut before its spaces, which takes far less memory. */
static int joins_words(const Vocabulary* v) {
  for (size_t i = 0; i < v->count; ++i) {
    const char* at = v->tokens[i].spelling;
    while (strncmp(at, SPACE_MARK, strlen(SPACE_MARK)) == 0) at += strlen(SPACE_MARK);
    if (strstr(at, SPACE_MARK) != NULL) return 1;
  }
  return 0;
}

static void load_gguf_merges(Bpe* bpe, Keys keys) {
  const tops_gguf_value* merges = strings_key(keys, "merges");
  bpe->merges = zeros((size_t)merges->count, sizeof(Merge));
  for (int64_t i = 0; i < merges->count; ++i) {
    add_merge(bpe, tops_gguf_value_string(merges, i, NULL), NULL, keys.source->path);
  }
  index_merges(bpe);
}

static Tokenizer load_gguf_tokenizer(const Source* source) {
  const Keys keys = {source, "tokenizer.ggml"};
  const char* model = text_key(keys, "model", NULL);
  if (!is_among(model, "gpt2 llama")) {
    fail("%s: the tokenizer '%s' is not supported, only 'gpt2' and 'llama'", source->path, model);
  }
  if (!same(text_key(keys, "metaspace.prepend_scheme", "never"), "never") && same(model, "gpt2")) {
    refuse_key(keys, "metaspace.prepend_scheme", "is not supported");
  }
  const PreTokenizer* pre = same(model, "gpt2") ? find_pre_tokenizer(keys) : NULL;
  Tokenizer tokenizer = {
      .bpe = {.vocabulary = load_gguf_vocabulary(keys, pre == NULL), .follows_llama_cpp = 1}};
  const Vocabulary* v = &tokenizer.bpe.vocabulary;
  if (pre != NULL) {
    for (const char* const* pattern = pre->patterns; *pattern != NULL; ++pattern)
      add_pattern(&tokenizer, *pattern);
    tokenizer.bpe.prefers_whole_words = pre->is_tiktoken;
    load_gguf_merges(&tokenizer.bpe, keys);
  } else {
    if (!joins_words(v)) add_pattern(&tokenizer, "[ " SPACE_MARK "]*+[^ " SPACE_MARK "]*+");
    tokenizer.adds_space = integer_key(keys, "add_space_prefix", 0, 1) != 0;
  }
  /* Longer tokens are taken out first. One with a null byte is in no text. */
  for (const Token* token = v->tokens; token < v->tokens + v->count; ++token) {
    const int is_special =
        token->type == UNKNOWN_TOKEN || token->type == CONTROL_TOKEN || token->type == USER_TOKEN;
    if (!is_special || token->size == 0 || strlen(token->spelling) < token->size) continue;
    add_token(&tokenizer.added, token->spelling, token->id, (int32_t)-token->size, source->path);
  }
  add_if_asked(&tokenizer.before, start_token_of(keys, v), keys, "add_bos_token",
               pre == NULL || pre->is_tiktoken);
  add_if_asked(&tokenizer.after, end_token_of(keys, v), keys, "add_eos_token", 0);
  return tokenizer;
}

#endif
