/* Errors and handles. */
#pragma once

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensorops/graph.h>
#include <tensorops/io.h>
#include <tensorops/ops.h>

static void require(int condition, const char* message) {
  if (condition) return;
  fprintf(stderr, "digits: %s\n", message);
  exit(1);
}

static void check(tops_error* error) { require(error == NULL, tops_error_message(error)); }

static void release_all(tops_tensor** tensors, int count) {
  for (int i = 0; i < count; ++i) tops_tensor_release(tensors[i]);
}
