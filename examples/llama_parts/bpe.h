/* Byte-level byte-pair encoding: the vocabulary of tokenizer.json, and the tokens of one word. */
#ifndef LLAMA_BPE_H
#define LLAMA_BPE_H

#include "json.h"
#include "utf8.h"

typedef struct Token {
  const unsigned char* bytes;
  size_t size;
  int64_t id;
} Token;

typedef struct Merge {
  int64_t pair; /* the two ids, 32 bits each */
  int32_t rank, result;
} Merge;

typedef struct Bpe {
  unsigned char* bytes; /* of all the tokens */
  Token *by_id, *by_bytes;
  size_t token_count;
  Merge* merges; /* by pair, then by rank */
  size_t merge_count;
  int prefers_whole_words;
} Bpe;

static int compare_integers(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int compare_ids(const void* a, const void* b) {
  return compare_integers(((const Token*)a)->id, ((const Token*)b)->id);
}

static int compare_bytes(const void* a, const void* b) {
  const Token *x = a, *y = b;
  const int order = compare_integers((int64_t)x->size, (int64_t)y->size);
  return order != 0 ? order : memcmp(x->bytes, y->bytes, x->size);
}

static int compare_merges(const void* a, const void* b) {
  const Merge *x = a, *y = b;
  return x->pair != y->pair ? compare_integers(x->pair, y->pair) : compare_integers(x->rank, y->rank);
}

/* ---- Loading ------------------------------------------------------------------------------------------- */

/* The file spells each byte as a visible character: its own in Latin-1, or else one from U+0100 up. */
static int byte_of(int character) {
  const int n = character - 0x100;
  if (n >= 0) return n <= 0x20 ? n : n <= 0x42 ? n - 0x21 + 0x7F : n == 0x43 ? 0xAD : -1;
  return character <= 0x20 || (character >= 0x7F && character <= 0xA0) || character == 0xAD ? -1 : character;
}

/* Returns how many bytes it wrote. What is not in that spelling, such as a special token, stands for itself.
 */
static size_t unspell(const char* spelling, unsigned char* bytes) {
  size_t size = 0;
  for (const unsigned char* at = (const unsigned char*)spelling; *at != 0; at += utf8_size(*at)) {
    const int byte = *at < 0x80 ? byte_of(*at) : *at < 0xE0 ? byte_of((*at & 31) << 6 | (at[1] & 63)) : -1;
    if (byte < 0) {
      for (size = 0; spelling[size] != 0; ++size) bytes[size] = (unsigned char)spelling[size];
      break;
    }
    bytes[size++] = (unsigned char)byte;
  }
  return size;
}

static void load_vocabulary(Bpe* bpe, Json vocab) {
  const char* spelling = NULL;
  json_t* id = NULL;
  size_t room = 0;
  json_object_foreach(vocab.value, spelling, id) room += strlen(spelling);
  if (room == 0) fail("%s has no vocabulary", vocab.file);
  unsigned char* next = bpe->bytes = zeros(room, 1);
  bpe->by_id = zeros(json_object_size(vocab.value), sizeof(Token));
  json_object_foreach(vocab.value, spelling, id) {
    const size_t size = unspell(spelling, next);
    bpe->by_id[bpe->token_count++] = (Token){next, size, as_integer((Json){id, vocab.file}, "an id", 0)};
    next += size;
  }
  bpe->by_bytes =
      memcpy(zeros(bpe->token_count, sizeof(Token)), bpe->by_id, bpe->token_count * sizeof(Token));
  qsort(bpe->by_id, bpe->token_count, sizeof(Token), compare_ids);
  qsort(bpe->by_bytes, bpe->token_count, sizeof(Token), compare_bytes);
}

static int64_t merged_id(Json vocab, const char* spelling) {
  if (!has(vocab, spelling)) fail("%s: a merge needs '%s', which is no token", vocab.file, spelling);
  return as_integer(field(vocab, spelling), "an id", 0);
}

/* A merge is written as "left right" or as ["left", "right"]. */
static Merge load_merge(Json entry, int32_t rank, Json vocab) {
  const char* joined = json_string_value(entry.value);
  const char* space = joined != NULL ? strchr(joined, ' ') : NULL;
  const char* first = space != NULL ? joined : json_string_value(item(entry, 0).value);
  const char* right = space != NULL ? space + 1 : json_string_value(item(entry, 1).value);
  if (first == NULL || right == NULL) fail("%s: merge %" PRId32 " is not a pair of tokens", entry.file, rank);
  char* left = formatted("%.*s", space != NULL ? (int)(space - first) : -1, first);
  char* both = formatted("%s%s", left, right);
  const int64_t pair = merged_id(vocab, left) << 32 | merged_id(vocab, right);
  const Merge merge = {pair, rank, (int32_t)merged_id(vocab, both)};
  free(both);
  free(left);
  return merge;
}

static Bpe load_bpe(Json model) {
  require(model, "type", "BPE", "BPE");
  const char* refused[] = {"byte_fallback", "continuing_subword_prefix", "dropout", "end_of_word_suffix",
                           "unk_token"};
  for (size_t i = 0; i < sizeof refused / sizeof *refused; ++i) refuse(model, refused[i]);

  const Json vocab = field(model, "vocab"), merges = field(model, "merges");
  if (!json_is_array(merges.value)) fail("%s has no list of merges", model.file);
  Bpe bpe = {.merge_count = length(merges), .prefers_whole_words = flag_field(model, "ignore_merges", 0)};
  load_vocabulary(&bpe, vocab);
  bpe.merges = zeros(bpe.merge_count, sizeof(Merge));
  for (size_t i = 0; i < bpe.merge_count; ++i) bpe.merges[i] = load_merge(item(merges, i), (int32_t)i, vocab);
  qsort(bpe.merges, bpe.merge_count, sizeof(Merge), compare_merges);
  return bpe;
}

static void release_bpe(Bpe* bpe) {
  free(bpe->merges);
  free(bpe->by_bytes);
  free(bpe->by_id);
  free(bpe->bytes);
}

/* ---- Looking up. Each gives null if there is none. ----------------------------------------------------- */

static const Token* token_with_id(const Bpe* bpe, int64_t id) {
  return bsearch(&(Token){.id = id}, bpe->by_id, bpe->token_count, sizeof(Token), compare_ids);
}

static const Token* token_with_bytes(const Bpe* bpe, const unsigned char* bytes, size_t size) {
  return bsearch(&(Token){bytes, size, 0}, bpe->by_bytes, bpe->token_count, sizeof(Token), compare_bytes);
}

/* Of a pair that is listed twice, the later entry counts. */
static const Merge* merge_of(const Bpe* bpe, int64_t left, int64_t right) {
  const int64_t pair = left << 32 | right;
  size_t low = 0, high = bpe->merge_count;
  while (low < high) {
    const size_t middle = (low + high) / 2;
    if (bpe->merges[middle].pair <= pair) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low > 0 && bpe->merges[low - 1].pair == pair ? &bpe->merges[low - 1] : NULL;
}

/* ---- Encoding ------------------------------------------------------------------------------------------ */

typedef struct Symbol {
  int64_t id, previous, next;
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

static void rate_place(const Bpe* bpe, Word* word, int64_t place) {
  const Symbol* symbol = &word->symbols[place];
  const int has_pair = symbol->next < word->count;
  const Merge* merge = has_pair ? merge_of(bpe, symbol->id, word->symbols[symbol->next].id) : NULL;
  int64_t* tree = word->tree;
  tree[word->count + place] = merge != NULL ? (int64_t)merge->rank << 32 | place : NO_MERGE;
  for (int64_t i = (word->count + place) / 2; i >= 1; i /= 2) {
    tree[i] = tree[2 * i] < tree[2 * i + 1] ? tree[2 * i] : tree[2 * i + 1];
  }
}

static void merge_at(const Bpe* bpe, Word* word, int64_t place) {
  Symbol* left = &word->symbols[place];
  const int64_t gone = left->next;
  left->id = merge_of(bpe, left->id, word->symbols[gone].id)->result;
  left->next = word->symbols[gone].next;
  if (left->next < word->count) word->symbols[left->next].previous = place;
  word->symbols[gone].next = word->count;
  rate_place(bpe, word, gone);
  rate_place(bpe, word, place);
  if (left->previous >= 0) rate_place(bpe, word, left->previous);
}

/* Appends the word's tokens. A byte that has no token is left out, as the `tokenizers` package does; the
 * result is how many were. */
static size_t encode_word(const Bpe* bpe, const unsigned char* bytes, size_t size, Ids* ids) {
  const Token* whole = bpe->prefers_whole_words ? token_with_bytes(bpe, bytes, size) : NULL;
  if (whole != NULL) {
    append(ids, whole->id);
    return 0;
  }
  Word word = {zeros(size, sizeof(Symbol)), 0, zeros(2 * size, sizeof(int64_t))};
  for (size_t i = 0; i < size; ++i) {
    const Token* token = token_with_bytes(bpe, bytes + i, 1);
    if (token == NULL) continue;
    word.symbols[word.count] = (Symbol){token->id, word.count - 1, word.count + 1};
    ++word.count;
  }
  for (int64_t place = 0; place < word.count; ++place) rate_place(bpe, &word, place);
  while (word.count > 1 && word.tree[1] != NO_MERGE) merge_at(bpe, &word, word.tree[1] & UINT32_MAX);
  for (int64_t place = 0; place < word.count; place = word.symbols[place].next) {
    append(ids, word.symbols[place].id);
  }
  free(word.tree);
  free(word.symbols);
  return size - (size_t)word.count;
}

#endif
