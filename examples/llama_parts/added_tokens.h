/* The tokens that are taken out of a text before it is cut into words. That goes in passes: each takes out
 * the tokens of one rank, from left to right, and the longest where several start together. */
#ifndef LLAMA_ADDED_TOKENS_H
#define LLAMA_ADDED_TOKENS_H

#include "vocabulary.h"

/* It bounds the passes, and the work at each byte of a text. */
enum { MAX_ADDED_SIZE = 256 };

typedef struct AddedTokens {
  Token* at; /* by rank, then by spelling */
  size_t count;
} AddedTokens;

static void add_token(AddedTokens* tokens, const char* text, int64_t id, int32_t rank, const char* file) {
  if (!is_utf8(text) || strlen(text) > MAX_ADDED_SIZE) {
    fail("%s: the special token %" PRId64 " must be UTF-8 of at most %d bytes", file, id, MAX_ADDED_SIZE);
  }
  tokens->at = with_room(tokens->at, tokens->count, sizeof(Token));
  tokens->at[tokens->count] = new_token(text, strlen(text), id, USER_TOKEN);
  tokens->at[tokens->count++].rank = rank;
}

static int compare_added(const void* a, const void* b) {
  const Token *x = a, *y = b;
  return x->rank != y->rank ? compare_integers(x->rank, y->rank) : strcmp(x->spelling, y->spelling);
}

/* Once all are there. */
static void index_added_tokens(AddedTokens* tokens) {
  if (tokens->count > 0) qsort(tokens->at, tokens->count, sizeof(Token), compare_added);
}

/* The first token from `low` up to `high` whose key is at least `key`. A token's key is its byte at `place`,
 * or with a negative place its rank. */
static const Token* first_from(const Token* low, const Token* high, int64_t place, int key) {
  while (low < high) {
    const Token* middle = low + (high - low) / 2;
    if ((place < 0 ? middle->rank : (unsigned char)middle->spelling[place]) < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/* The longest of one pass's tokens with which a text of `room` bytes starts, or null. */
static const Token* longest_added(const Token* low, const Token* high, const char* text, int64_t room) {
  const Token* best = NULL;
  for (int64_t i = 0; i < room && low < high; ++i) {
    low = first_from(low, high, i, (unsigned char)text[i]);
    high = first_from(low, high, i, (unsigned char)text[i] + 1);
    if (low < high && low->spelling[i + 1] == '\0') best = low;
  }
  return best;
}

#endif
