/* Where a model comes from: a Hugging Face folder or a GGUF file. */
#ifndef LLAMA_SOURCE_H
#define LLAMA_SOURCE_H

#include <tensorops/io.h>

#include "common.h"

typedef struct Source {
  const char* path;
  tops_gguf* gguf; /* null for a folder */
} Source;

static Source open_source(const char* path) {
  Source source = {path, NULL};
  struct stat status;
  if (stat(path, &status) != 0) fail("cannot open the model %s: %s", path, strerror(errno));
  if (!S_ISDIR(status.st_mode)) check(tops_gguf_open(path, &source.gguf));
  return source;
}

static void close_source(Source* source) { tops_gguf_release(source->gguf); }

#endif
