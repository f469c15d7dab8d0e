/* Byte-pair encoding: a word starts as its characters, and the pair of the least rank is merged until no pair
 * has one. Byte-level BPE lists its merges. SentencePiece merges any two that spell a token. */
#ifndef LLAMA_BPE_H
#define LLAMA_BPE_H

#include "vocabulary.h"

typedef struct Merge {
  int64_t pair; /* the two ids, 32 bits each */
  int32_t rank, result;
} Merge;

typedef struct Bpe {
  Vocabulary vocabulary;
  Merge* merges; /* by pair */
  size_t merge_count;
  int prefers_whole_words;
  /* And not the `tokenizers` package. Then the first of a merge that is listed twice counts, and the
   * neighbours of a byte that has no token are not a pair. */
  int follows_llama_cpp;
} Bpe;

/* ---- Loading ------------------------------------------------------------------------------------------- */

static int64_t merged_id(const Bpe* bpe, const char* spelling, size_t size, const char* file) {
  const Token* token = token_spelled(&bpe->vocabulary, spelling, size);
  if (token == NULL) fail("%s: a merge needs '%.*s', which is no token", file, (int)size, spelling);
  return token->id;
}

/* With a null `right`, `left` is both tokens with a space between them. */
static void add_merge(Bpe* bpe, const char* left, const char* right, const char* file) {
  const char* space = left != NULL && right == NULL ? strchr(left, ' ') : NULL;
  if (space != NULL) right = space + 1;
  if (left == NULL || right == NULL) fail("%s: merge %zu is not a pair of tokens", file, bpe->merge_count);
  const size_t cut = space != NULL ? (size_t)(space - left) : strlen(left), size = cut + strlen(right);
  char* both = memcpy(zeros(size, 1), left, cut);
  memcpy(both + cut, right, size - cut);
  const int64_t pair = merged_id(bpe, both, cut, file) << 32 | merged_id(bpe, right, size - cut, file);
  bpe->merges[bpe->merge_count] =
      (Merge){pair, (int32_t)bpe->merge_count, (int32_t)merged_id(bpe, both, size, file)};
  ++bpe->merge_count;
  free(both);
}

static int compare_pairs(const void* a, const void* b) {
  return compare_integers(((const Merge*)a)->pair, ((const Merge*)b)->pair);
}

/* Once all the merges are there. */
static void index_merges(Bpe* bpe) {
  qsort(bpe->merges, bpe->merge_count, sizeof(Merge), compare_pairs);
  size_t count = 0;
  for (size_t i = 0; i < bpe->merge_count; ++i) {
    const Merge merge = bpe->merges[i];
    if (count == 0 || bpe->merges[count - 1].pair != merge.pair) {
      bpe->merges[count++] = merge;
    } else if ((merge.rank < bpe->merges[count - 1].rank) == bpe->follows_llama_cpp) {
      bpe->merges[count - 1] = merge;
    }
  }
  bpe->merge_count = count;
}

static void release_bpe(Bpe* bpe) {
  free(bpe->merges);
  release_vocabulary(&bpe->vocabulary);
}

/* ---- Encoding ------------------------------------------------------------------------------------------ */

typedef struct Symbol {
  const char* spelling;
  size_t size;
  int64_t id; /* negative for a character that is no token */
  int64_t previous, next;
} Symbol;

/* A word is a linked list of symbols. A tournament tree over their places gives the next merge, so that a
 * very long word takes n log n steps and not n^2. An entry of the tree is a rank and a place, 32 bits each.
 */
typedef struct Word {
  Symbol* symbols;
  int64_t count;
  int64_t* tree;
} Word;

#define NO_MERGE INT64_MAX

/* Of the symbol at `place` with the next. The result is negative if they do not merge. */
static Merge merge_of(const Bpe* bpe, const Word* word, int64_t place) {
  const Merge none = {.result = -1};
  if (word->symbols[place].next == word->count) return none;
  const Symbol *left = &word->symbols[place], *right = &word->symbols[left->next];
  if (bpe->vocabulary.is_sentencepiece) {
    const Token* token = token_spelled(&bpe->vocabulary, left->spelling, left->size + right->size);
    return token != NULL ? (Merge){0, token->rank, token->id} : none;
  }
  if (left->id < 0 || right->id < 0) return none;
  const Merge key = {.pair = left->id << 32 | right->id};
  const Merge* merge = bsearch(&key, bpe->merges, bpe->merge_count, sizeof(Merge), compare_pairs);
  return merge != NULL ? *merge : none;
}

static void rate_place(const Bpe* bpe, Word* word, int64_t place) {
  const Merge merge = merge_of(bpe, word, place);
  int64_t* tree = word->tree;
  tree[word->count + place] = merge.result >= 0 ? merge.rank * ((int64_t)1 << 32) + place : NO_MERGE;
  for (int64_t i = (word->count + place) / 2; i >= 1; i /= 2) tree[i] = least(tree[2 * i], tree[2 * i + 1]);
}

static void merge_at(const Bpe* bpe, Word* word, int64_t place) {
  Symbol* left = &word->symbols[place];
  const int64_t gone = left->next;
  left->id = merge_of(bpe, word, place).result;
  left->size += word->symbols[gone].size;
  left->next = word->symbols[gone].next;
  if (left->next < word->count) word->symbols[left->next].previous = place;
  word->symbols[gone].next = word->count;
  rate_place(bpe, word, gone);
  rate_place(bpe, word, place);
  if (left->previous >= 0) rate_place(bpe, word, left->previous);
}

/* For a character that is no token, SentencePiece has tokens of bytes. Returns how many bytes have none. */
static size_t encode_bytes(const Vocabulary* vocabulary, const Symbol* symbol, Ids* ids) {
  if (!vocabulary->is_sentencepiece) return 1;
  size_t dropped = 0;
  for (size_t i = 0; i < symbol->size; ++i) {
    char name[8];
    snprintf(name, sizeof name, "<0x%02X>", (unsigned char)symbol->spelling[i]);
    const Token* token = token_spelled(vocabulary, name, strlen(name));
    if (token != NULL) append(ids, token->id);
    dropped += token == NULL;
  }
  return dropped;
}

static size_t merge_word(const Bpe* bpe, const char* spelling, size_t most_symbols, Ids* ids) {
  Word word = {zeros(most_symbols, sizeof(Symbol)), 0, zeros(2 * most_symbols, sizeof(int64_t))};
  size_t dropped = 0;
  for (const char* at = spelling; *at != '\0'; at = after_character(at)) {
    const size_t size = (size_t)(after_character(at) - at);
    const Token* token = token_spelled(&bpe->vocabulary, at, size);
    if (token == NULL && !bpe->follows_llama_cpp) {
      ++dropped;
      continue;
    }
    word.symbols[word.count] =
        (Symbol){at, size, token != NULL ? token->id : -1, word.count - 1, word.count + 1};
    ++word.count;
  }
  for (int64_t place = 0; place < word.count; ++place) rate_place(bpe, &word, place);
  while (word.count > 1 && word.tree[1] != NO_MERGE) merge_at(bpe, &word, word.tree[1] & UINT32_MAX);
  for (const Symbol* at = word.symbols; at < word.symbols + word.count; at = word.symbols + at->next) {
    if (at->id >= 0) append(ids, at->id);
    if (at->id < 0) dropped += encode_bytes(&bpe->vocabulary, at, ids);
  }
  free(word.tree);
  free(word.symbols);
  return dropped;
}

/* Appends the word's tokens. A byte that has no token is left out, and the result is how many were. */
static size_t encode_word(const Bpe* bpe, const char* text, size_t size, Ids* ids) {
  char* spelling = spell(&bpe->vocabulary, text, size);
  const Token* whole =
      bpe->prefers_whole_words ? token_spelled(&bpe->vocabulary, spelling, strlen(spelling)) : NULL;
  if (whole != NULL) append(ids, whole->id);
  const size_t dropped = whole != NULL ? 0 : merge_word(bpe, spelling, size, ids);
  free(spelling);
  return dropped;
}

#endif
