/* What knn.c and knn_mpi.c share. */
#pragma once

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorops/io.h>
#include <tensorops/ops.h>

static void fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("knn: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  exit(1);
}

static void check(const tops_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", tops_error_message(error));
  exit(1);
}

/* A vector counts as one row. */
static tops_tensor* load_rows(tops_scope* s, const char* path) {
  tops_tensor* array = TOPS_MAKE(s, tops_npy_load, path);
  check(tops_scope_error(s));
  const int32_t rank = tops_tensor_rank(array);
  if (rank == 2) return array;
  if (rank != 1) fail("%s has %" PRId32 " axes, but should have two: a row for each vector", path, rank);
  return tops_scope_reshape(s, array, TOPS_DIMS(1, tops_tensor_count(array)));
}

static int64_t parse_k(const char* text) {
  char* end = NULL;
  errno = 0;
  const int64_t k = strtoll(text, &end, 10);
  if (errno != 0 || *end != '\0' || k < 1) fail("K must be a whole number of at least 1, not '%s'", text);
  return k;
}

/* Queries go in batches, so that there is progress to report and the results need little memory. A batch of a
 * few hundred already spreads the cost of reading the base. */
static int64_t batch_size(int64_t base_elements, int64_t k) {
  const int64_t for_time = 256 + (INT64_C(1) << 33) / (base_elements + 1);
  const int64_t for_memory = 1 + (INT64_C(1) << 22) / k;
  return for_time < for_memory ? for_time : for_memory;
}

static void print_rows(tops_scope* s, tops_tensor* indices) {
  const int64_t* index = tops_tensor_data(tops_scope_to_cpu(s, indices));
  const int64_t k = tops_scope_extent(s, indices, 1);
  check(tops_scope_error(s));
  for (int64_t i = 0; i < tops_tensor_count(indices); ++i) {
    printf("%" PRId64 "%c", index[i], (i + 1) % k == 0 ? '\n' : ' ');
  }
  if (fflush(stdout) != 0 || ferror(stdout)) fail("cannot write the results: %s", strerror(errno));
}

/* Recording a search has the library judge the whole problem, which may have no queries, and runs nothing. */
static void check_search(tops_scope* s, const tops_tensor* queries, const tops_tensor* base, int64_t k,
                         const tops_knn_options* options) {
  tops_scope* g = tops_scope_enter_graph(s);
  tops_s_knn(g, tops_scope_input(g, queries), tops_scope_input(g, base), k, options);
  check(tops_scope_end(g));
}
