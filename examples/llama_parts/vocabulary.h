/* A tokenizer's tokens, by id and by spelling. A spelling is a token's text as the model's file has it. */
#ifndef LLAMA_VOCABULARY_H
#define LLAMA_VOCABULARY_H

#include "utf8.h"

/* With the codes that they have in GGUF. */
typedef enum TokenType {
  NORMAL_TOKEN = 1,
  UNKNOWN_TOKEN,
  CONTROL_TOKEN,
  USER_TOKEN,
  UNUSED_TOKEN,
  BYTE_TOKEN /* spelled like <0x0A> */
} TokenType;

typedef struct Token {
  char* spelling;
  size_t size;
  int32_t id;
  int32_t rank; /* of the merge that makes a SentencePiece token, or of an added token's pass; least first */
  TokenType type;
} Token;

typedef struct Vocabulary {
  Token* tokens; /* by id */
  size_t count;
  const Token** table; /* a hash table of the spellings, with linear probing */
  size_t table_size;
  uint64_t seed;
  int is_sentencepiece;
} Vocabulary;

static Token new_token(const char* spelling, size_t size, int64_t id, TokenType type) {
  return (Token){memcpy(zeros(size, 1), spelling, size), size, (int32_t)id, 0, type};
}

static void release_tokens(Token* tokens, size_t count) {
  for (size_t i = 0; i < count; ++i) free(tokens[i].spelling);
  free(tokens);
}

static int compare_integers(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int compare_ids(const void* a, const void* b) {
  return compare_integers(((const Token*)a)->id, ((const Token*)b)->id);
}

/* ---- Looking up ---------------------------------------------------------------------------------------- */

/* The entry of the table that has the spelling, or else the empty one where it belongs. */
static const Token** entry_for(const Vocabulary* v, const char* spelling, size_t size) {
  uint64_t hash = v->seed;
  for (size_t i = 0; i < size; ++i) {
    hash = (hash ^ (unsigned char)spelling[i]) * 0x9E3779B97F4A7C15U;
    hash ^= hash >> 32;
  }
  for (size_t i = hash % v->table_size;; i = (i + 1) % v->table_size) {
    const Token* token = v->table[i];
    if (token == NULL || (token->size == size && memcmp(token->spelling, spelling, size) == 0))
      return &v->table[i];
  }
}

/* These two give null if there is none. */

static const Token* token_spelled(const Vocabulary* v, const char* spelling, size_t size) {
  return *entry_for(v, spelling, size);
}

static const Token* token_with_id(const Vocabulary* v, int64_t id) {
  return bsearch(&(Token){.id = (int32_t)id}, v->tokens, v->count, sizeof(Token), compare_ids);
}

/* Once all the tokens are there. The seed keeps a file from choosing spellings that collide. */
static void index_vocabulary(Vocabulary* v, const char* file) {
  if (v->count == 0) fail("%s has no vocabulary", file);
  qsort(v->tokens, v->count, sizeof(Token), compare_ids);
  v->table_size = 2 * v->count;
  v->table = zeros(v->table_size, sizeof(Token*));
  v->seed = (uint64_t)(now() * 1e9);
  for (const Token* token = v->tokens; token < v->tokens + v->count; ++token) {
    const Token** entry = entry_for(v, token->spelling, token->size);
    if (*entry != NULL && token->size > 0) fail("%s has the token '%s' twice", file, token->spelling);
    *entry = token;
  }
}

static void release_vocabulary(Vocabulary* v) {
  release_tokens(v->tokens, v->count);
  free(v->table);
}

/* ---- Spelling ------------------------------------------------------------------------------------------ */

/* SentencePiece spells a space as U+2581, and all else as it is. */
#define SPACE_MARK "\xE2\x96\x81"

/* Byte-level BPE spells each byte as a visible character: its own in Latin-1, or else one from U+0100 up. */
static int character_of(int byte) {
  return byte <= 0x20                   ? 0x100 + byte
         : byte >= 0x7F && byte <= 0xA0 ? 0x121 + byte - 0x7F
         : byte == 0xAD                 ? 0x143
                                        : byte;
}

/* Negative if the character spells none. */
static int byte_of(int character) {
  const int byte = character < 0x100    ? character
                   : character <= 0x120 ? character - 0x100
                   : character < 0x143  ? character - 0x121 + 0x7F
                                        : 0xAD;
  return character_of(byte) == character ? byte : -1;
}

/* In new memory. */
static char* spell(const Vocabulary* v, const char* text, size_t size) {
  char *spelling = zeros(3 * size, 1), *end = spelling;
  for (size_t i = 0; i < size; ++i) {
    if (v->is_sentencepiece && text[i] != ' ') {
      *end++ = text[i];
    } else {
      const int character =
          v->is_sentencepiece ? character_at(SPACE_MARK) : character_of((unsigned char)text[i]);
      end += utf8proc_encode_char(character, (utf8proc_uint8_t*)end);
    }
  }
  return spelling;
}

/* Writes a token's text, which is no longer than its spelling, and returns its size. A spelling that is not
 * of the vocabulary's form stands for itself. */
static inline size_t unspell(const Vocabulary* v, const Token* token, unsigned char* text) {
  if (token->type == UNUSED_TOKEN) return 0;
  if (token->type == BYTE_TOKEN) {
    *text = (unsigned char)strtol(token->spelling + 1, NULL, 16);
    return 1;
  }
  int is_spelled = token->type == NORMAL_TOKEN;
  size_t size = 0;
  for (const char *at = token->spelling, *end = at + token->size; is_spelled && at < end;) {
    if (v->is_sentencepiece) {
      const int is_space = strncmp(at, SPACE_MARK, strlen(SPACE_MARK)) == 0;
      text[size++] = is_space ? ' ' : (unsigned char)*at;
      at += is_space ? strlen(SPACE_MARK) : 1;
    } else {
      int32_t character = -1;
      const int64_t used = utf8proc_iterate((const utf8proc_uint8_t*)at, end - at, &character);
      is_spelled = used > 0 && byte_of(character) >= 0;
      text[size++] = (unsigned char)byte_of(character);
      at += is_spelled ? used : 0;
    }
  }
  if (!is_spelled) memcpy(text, token->spelling, token->size);
  return is_spelled ? size : token->size;
}

#endif
