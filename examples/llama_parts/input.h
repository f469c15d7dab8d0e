/* Text from files, and numbers from text. */
#ifndef LLAMA_INPUT_H
#define LLAMA_INPUT_H

#include <math.h>

#include "common.h"

/* The rest of a file as a string, without the byte order mark that some editors put first. */
static char* read_text(FILE* file, const char* name) {
  char* text = NULL;
  size_t size = 0;
  for (size_t room = 4096; text == NULL || size == room / 2; room *= 2) {
    text = allocated(realloc(text, room + 1));
    size += fread(text + size, 1, room - size, file);
  }
  if (ferror(file)) fail("cannot read %s: %s", name, strerror(errno));
  if (memchr(text, 0, size) != NULL) fail("%s has a null character, so it is not UTF-8 text", name);
  text[size] = '\0';
  if (strncmp(text, "\xEF\xBB\xBF", 3) == 0) memmove(text, text + 3, size - 2);
  return text;
}

static char* load_text(const char* path) {
  FILE* file = fopen(path, "rb");
  if (file == NULL) fail("cannot open %s: %s", path, strerror(errno));
  char* text = read_text(file, path);
  fclose(file);
  return text;
}

static int64_t parse_integer(const char* option, const char* text, int64_t least, int64_t most) {
  char* end = NULL;
  errno = 0;
  const int64_t value = strtoll(text, &end, 10);
  if (errno != 0 || end == text || *end != '\0' || value < least || value > most) {
    fail("%s must be a whole number from %" PRId64 " to %" PRId64 ", not '%s'", option, least, most, text);
  }
  return value;
}

static double parse_number(const char* option, const char* text) {
  char* end = NULL;
  const double value = strtod(text, &end);
  if (end == text || *end != '\0' || !isfinite(value) || value < 0) {
    fail("%s must be a number of at least 0, not '%s'", option, text);
  }
  return value;
}

/* Token ids between spaces. It overwrites `text`. */
static Ids parse_ids(char* text) {
  Ids ids = {0};
  for (char* word = strtok(text, " \t\r\n"); word != NULL; word = strtok(NULL, " \t\r\n")) {
    append(&ids, parse_integer("a token id", word, 0, INT32_MAX));
  }
  return ids;
}

static void check_ids(const Ids* ids, const char* name, int64_t vocabulary) {
  for (int64_t i = 0; i < ids->count; ++i) {
    if (ids->at[i] < vocabulary) continue;
    fail("%s has token %" PRId64 ", but the model has only %" PRId64, name, ids->at[i], vocabulary);
  }
}

#endif
