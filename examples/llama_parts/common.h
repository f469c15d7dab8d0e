/* Errors, memory, paths and time. Every failure ends the program with a message, which starts with the
 * PROGRAM that the main file defines. In these headers, a function that only one program calls is inline. */
#ifndef LLAMA_COMMON_H
#define LLAMA_COMMON_H

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tensorops/ops.h>
#include <time.h>

/* A message may quote a file, whose control characters must not reach the terminal. */
__attribute__((noreturn, format(printf, 1, 2))) static void fail(const char* format, ...) {
  char message[8192];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  fputs(PROGRAM ": ", stderr);
  for (const unsigned char* at = (unsigned char*)message; *at != 0; ++at) {
    const int is_c1 = at[0] == 0xC2 && at[1] >= 0x80 && at[1] < 0xA0;
    at += is_c1;
    fprintf(stderr, is_c1 || *at < ' ' || *at == 0x7F ? "\\x%02x" : "%c", *at);
  }
  fputc('\n', stderr);
  exit(1);
}

static void check(const tops_error* error) {
  if (error != NULL) fail("%s", tops_error_message(error));
}

static void* allocated(void* memory) {
  if (memory == NULL) fail("out of memory");
  return memory;
}

static void* zeros(size_t count, size_t size) { return allocated(calloc(count + 1, size)); }

/* An array that has grown only by this, with room for one element more than its `count`. */
static void* with_room(void* array, size_t count, size_t size) {
  return (count & (count + 1)) == 0 ? allocated(realloc(array, (2 * count + 1) * size)) : array;
}

/* Has the scope free memory from malloc. */
static void* owned(tops_scope* s, void* memory) {
  tops_scope_defer(s, free, memory);
  check(tops_scope_error(s));
  return memory;
}

/* sprintf into new memory. */
__attribute__((format(printf, 1, 2))) static char* formatted(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int size = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  if (size < 0) fail("the text is too long");
  char* text = zeros((size_t)size, 1);
  va_start(arguments, format);
  vsnprintf(text, (size_t)size + 1, format, arguments);
  va_end(arguments);
  return text;
}

static int has_file(const char* folder, const char* name) {
  struct stat status;
  char* path = formatted("%s/%s", folder, name);
  const int found = stat(path, &status) == 0;
  free(path);
  return found;
}

static int same(const char* a, const char* b) { return strcmp(a, b) == 0; }

/* Whether a word is one of some, which have a space between each two. */
static int is_among(const char* word, const char* words) {
  for (size_t size = 0; *words != '\0'; words += size + (words[size] == ' ')) {
    size = strcspn(words, " ");
    if (strncmp(word, words, size) == 0 && word[size] == '\0') return 1;
  }
  return 0;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t greatest(int64_t a, int64_t b) { return a > b ? a : b; }

/* `threads` is 0 for the library's default. */
static tops_stream* new_stream(int64_t threads) {
  const tops_stream_options options = {.size = sizeof options, .threads = (int32_t)threads};
  tops_stream* stream = NULL;
  check(tops_stream_create(&options, &stream));
  return stream;
}

static tops_tensor* new_zeros(tops_scope* s, int32_t rank, const int64_t* shape) {
  return tops_s_full(s, tops_scope_float(s, 0), &(tops_full_options){.shape = shape, .shape_count = rank});
}

typedef struct Ids {
  int64_t* at;
  int64_t count, capacity;
} Ids;

static void append(Ids* ids, int64_t id) {
  if (ids->count == ids->capacity) {
    ids->capacity = 2 * ids->capacity + 64;
    ids->at = allocated(realloc(ids->at, (size_t)ids->capacity * sizeof *ids->at));
  }
  ids->at[ids->count++] = id;
}

static inline int contains(const Ids* ids, int64_t id) {
  for (int64_t i = 0; i < ids->count; ++i) {
    if (ids->at[i] == id) return 1;
  }
  return 0;
}

#endif
