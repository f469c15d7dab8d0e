/* Tensors that are released together, and views and numbers that are made in one expression. */
#ifndef LLAMA_SCOPE_H
#define LLAMA_SCOPE_H

#include "common.h"

typedef struct Scope {
  tops_tensor* tensors[32];
  size_t count;
} Scope;

/* A null handle for a result. */
static tops_tensor** slot(Scope* scope) {
  if (scope->count == sizeof scope->tensors / sizeof(tops_tensor*)) fail("a scope has too many tensors");
  scope->tensors[scope->count] = NULL;
  return &scope->tensors[scope->count++];
}

static void release_scope(Scope* scope) {
  while (scope->count > 0) tops_tensor_release(scope->tensors[--scope->count]);
}

static tops_tensor* number(Scope* scope, double value) {
  tops_tensor** result = slot(scope);
  check(tops_scalar_float(value, result));
  return *result;
}

static tops_tensor* sliced(Scope* scope, const tops_tensor* tensor, int64_t axis, int64_t start,
                           int64_t stop) {
  tops_tensor** view = slot(scope);
  check(tops_tensor_slice(tensor, axis, start, stop, 1, view));
  return *view;
}

static tops_tensor* wrapped(Scope* scope, int64_t* integers, int32_t rank, const int64_t* shape) {
  tops_tensor** result = slot(scope);
  check(tops_tensor_wrap(integers, TOPS_INT64, rank, shape, NULL, NULL, result));
  return *result;
}

#endif
