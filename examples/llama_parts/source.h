/* Where a model comes from: a Hugging Face folder or a GGUF file. */
#ifndef LLAMA_SOURCE_H
#define LLAMA_SOURCE_H

#include <tensorops/io.h>

#include "common.h"

typedef struct Source {
  const char* path;
  struct tops_gguf* gguf; /* null for a folder */
} Source;

static Source open_source(const char* path) { return (Source){path, NULL}; }

static void close_source(Source* source) { source->gguf = NULL; }

#endif
