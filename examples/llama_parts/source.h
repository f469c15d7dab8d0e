/* Where a model comes from: a Hugging Face folder or a GGUF file. */
#ifndef LLAMA_SOURCE_H
#define LLAMA_SOURCE_H

#include <dirent.h>
#include <tensorops/io.h>

#include "common.h"

typedef struct Source {
  const char* path;
  tops_gguf* gguf; /* null for a folder */
} Source;

static int has_suffix(const char* name, const char* suffix) {
  const char* dot = strrchr(name, '.');
  return dot != NULL && same(dot, suffix);
}

/* If a model's folder lacks the file, the message says what was probably meant. */
static void require_file(const char* folder, const char* name) {
  if (has_file(folder, name)) return;
  if (has_file(folder, "adapter_config.json")) {
    fail("%s is an adapter, not a model: name its base model, and pass this folder to llama's --adapter",
         folder);
  }
  DIR* entries = opendir(folder);
  if (entries == NULL) fail("cannot open the model %s: %s", folder, strerror(errno));
  for (const struct dirent* entry = NULL; (entry = readdir(entries)) != NULL;) {
    if (!has_suffix(entry->d_name, ".gguf")) continue;
    fail("%s has no %s: to use a GGUF file, such as %s, name the file itself", folder, name, entry->d_name);
  }
  fail("%s is not a model's folder: it has no %s", folder, name);
}

static Source open_source(const char* path) {
  Source source = {path, NULL};
  struct stat status;
  if (stat(path, &status) != 0) fail("cannot open the model %s: %s", path, strerror(errno));
  if (S_ISDIR(status.st_mode)) return source;
  if (has_suffix(path, ".safetensors")) fail("%s is not a GGUF file: name the folder that it is in", path);
  check(tops_gguf_open(path, &source.gguf));
  return source;
}

static void close_source(Source* source) { tops_gguf_release(source->gguf); }

#endif
