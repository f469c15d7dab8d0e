/* Tensors by name from a .safetensors or GGUF file, with their types and shapes checked. */
#ifndef LLAMA_WEIGHT_FILE_H
#define LLAMA_WEIGHT_FILE_H

#include <tensorops/io.h>

#include "json.h"

/* A tensor as the file has it. */
typedef struct Stored {
  tops_tensor* tensor; /* floats, or the bytes of blocks */
  const char* format;  /* of the blocks, such as "q4_k"; null for floats */
} Stored;

static tops_tensor* as_float32(tops_scope* s, const tops_tensor* tensor, const char* format) {
  if (format != NULL) return tops_s_dequantize(s, tensor, format, NULL);
  return tops_s_cast(s, tensor, &(tops_cast_options){.dtype = TOPS_FLOAT32});
}

/* Is given each stored tensor once, and returns a tensor of `s` to use in its place. */
typedef struct Adopter {
  tops_tensor* (*adopt)(tops_scope* s, void* context, const char* name, const tops_tensor* stored);
  void* context;
} Adopter;

typedef struct WeightFile {
  tops_scope* owner;             /* of the tensors */
  tops_safetensors* safetensors; /* one of these two is null */
  const tops_gguf* gguf;
  const char* describer;  /* what gives the names and the shapes, for messages */
  const Adopter* adopter; /* or null */
  json_t* read;           /* an object whose keys are the names loaded so far */
} WeightFile;

static tops_safetensors* open_safetensors(const char* folder, const char* name) {
  char* path = formatted("%s/%s", folder, name);
  tops_safetensors* file = NULL;
  check(tops_safetensors_open(path, &file));
  free(path);
  return file;
}

static void close_weights(WeightFile* file) {
  tops_safetensors_release(file->safetensors);
  json_decref(file->read);
}

static int32_t tensor_count(const WeightFile* file) {
  return file->gguf != NULL ? tops_gguf_count(file->gguf) : tops_safetensors_count(file->safetensors);
}

static int has_tensor(const WeightFile* file, const char* name) {
  return file->gguf != NULL ? tops_gguf_has(file->gguf, name) : tops_safetensors_has(file->safetensors, name);
}

/* Before any weight is read. The library knows best which formats it decodes, so it is asked to decode no
 * rows. */
static void check_formats(const tops_gguf* file, const char* path) {
  for (int32_t i = 0; i < tops_gguf_count(file); ++i) {
    const char *name = tops_gguf_name(file, i), *format = tops_gguf_format(file, name);
    if (format == NULL) continue;
    tops_scope* s = tops_scope_begin(NULL);
    as_float32(s, tops_scope_create(s, TOPS_UINT8, TOPS_DIMS(0, tops_gguf_block_bytes(format))), format);
    const tops_error* error = tops_scope_end(s);
    if (error == NULL) continue;
    fail(
        "%s: %s has the format %s, which is not supported: use another file of this model, such as Q4_K_M or "
        "Q8_0 (%s)",
        path, name, format, tops_error_message(error));
  }
}

static void check_type(const char* name, Stored stored) {
  const tops_dtype type = tops_tensor_dtype(stored.tensor);
  if (stored.format != NULL || type == TOPS_BFLOAT16 || type == TOPS_FLOAT16 || type == TOPS_FLOAT32) return;
  fail("%s is %s, but weights must be bfloat16, float16 or float32", name, tops_dtype_name(type));
}

static void check_shape(const WeightFile* file, const char* name, Stored stored, int64_t rows,
                        int64_t columns) {
  const int32_t rank = tops_tensor_rank(stored.tensor);
  const int64_t* shape = tops_tensor_shape(stored.tensor);
  int64_t width = rank > 0 ? shape[rank - 1] : 0;
  if (stored.format != NULL) {
    width = width / tops_gguf_block_bytes(stored.format) * tops_gguf_block_elements(stored.format);
  }
  if (rows == 0 && (rank != 1 || width != columns)) {
    fail("%s does not have the shape [%" PRId64 "] that %s calls for", name, columns, file->describer);
  }
  if (rows != 0 && (rank != 2 || shape[0] != rows || width != columns)) {
    fail("%s does not have the shape [%" PRId64 ", %" PRId64 "] that %s calls for", name, rows, columns,
         file->describer);
  }
}

/* `rows` is 0 for a vector. */
static Stored load_tensor(WeightFile* file, const char* name, int64_t rows, int64_t columns) {
  if (!has_tensor(file, name)) fail("the weights lack %s, which %s calls for", name, file->describer);
  tops_scope* s = tops_scope_enter(file->owner);
  Stored stored = {0};
  if (file->gguf != NULL) {
    stored = (Stored){TOPS_MAKE(s, tops_gguf_tensor, file->gguf, name), tops_gguf_format(file->gguf, name)};
  } else {
    stored.tensor = TOPS_MAKE(s, tops_safetensors_tensor, file->safetensors, name);
  }
  check(tops_scope_error(s));
  check_type(name, stored);
  check_shape(file, name, stored, rows, columns);
  if (file->read == NULL) file->read = json_object();
  if (json_object_set_new(file->read, name, json_null()) != 0) fail("out of memory");
  const Adopter* adopter = file->adopter;
  if (adopter != NULL) stored.tensor = adopter->adopt(s, adopter->context, name, stored.tensor);
  stored.tensor = tops_scope_leave(s, stored.tensor);
  return stored;
}

/* A tensor that nothing has asked for belongs to a network other than this one. */
static void refuse_unread(const WeightFile* file, const char* path) {
  for (int32_t i = 0; i < tensor_count(file); ++i) {
    const char* name =
        file->gguf != NULL ? tops_gguf_name(file->gguf, i) : tops_safetensors_name(file->safetensors, i);
    if (json_object_get(file->read, name) != NULL) continue;
    fail("%s has the tensor %s, for which this network has no place", path, name);
  }
}

#endif
