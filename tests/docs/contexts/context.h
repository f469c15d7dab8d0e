/* What the manual's fragments take for granted. */
#ifndef DOCS_CONTEXT_H
#define DOCS_CONTEXT_H

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorops/ops.h>

static inline void check(tops_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", tops_error_message(error));
  exit(1);
}

static inline tops_tensor* matrix(int64_t rows, int64_t columns, const float* values) {
  tops_tensor* tensor = NULL;
  check(tops_tensor_create(NULL, TOPS_FLOAT32, 2, (int64_t[]){rows, columns}, &tensor));
  memcpy(tops_tensor_data(tensor), values, (size_t)(rows * columns) * sizeof(float));
  return tensor;
}

/* Whether a row-major float32 tensor has these elements, to 1e-5. */
static inline int has_elements(const tops_tensor* tensor, int64_t count, const float* values) {
  if (tops_tensor_dtype(tensor) != TOPS_FLOAT32 || tops_tensor_count(tensor) != count) return 0;
  for (int64_t i = 0; i < count; ++i) {
    const float error = ((const float*)tops_tensor_data(tensor))[i] - values[i];
    if (!(error * error < 1e-10F)) return 0;
  }
  return 1;
}
#define HOLDS(tensor, ...) \
  has_elements(tensor, sizeof((float[]){__VA_ARGS__}) / sizeof(float), (float[]){__VA_ARGS__})

static inline void release_all(size_t count, tops_tensor** tensors) {
  for (size_t i = 0; i < count; ++i) tops_tensor_release(tensors[i]);
}
#define RELEASE(...) \
  release_all(sizeof((tops_tensor*[]){__VA_ARGS__}) / sizeof(tops_tensor*), (tops_tensor*[]){__VA_ARGS__})

#endif
