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

static void check(tops_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", tops_error_message(error));
  tops_error_release(error);
  exit(1);
}

static int64_t extent(const tops_tensor* tensor, int axis) { return tops_tensor_shape(tensor)[axis]; }

/* A vector counts as one row. */
static tops_tensor* load_rows(const char* path) {
  tops_tensor *array = NULL, *rows = NULL;
  check(tops_npy_load(path, &array));
  const int32_t rank = tops_tensor_rank(array);
  if (rank == 2) return array;
  if (rank != 1) fail("%s has %" PRId32 " axes, but should have two: a row for each vector", path, rank);
  check(tops_tensor_reshape(array, 2, (int64_t[]){1, extent(array, 0)}, &rows));
  tops_tensor_release(array);
  return rows;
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

static void print_rows(const tops_tensor* indices) {
  const int64_t* index = tops_tensor_data(indices);
  const int64_t k = extent(indices, 1);
  for (int64_t i = 0; i < tops_tensor_count(indices); ++i) {
    printf("%" PRId64 "%c", index[i], (i + 1) % k == 0 ? '\n' : ' ');
  }
  if (fflush(stdout) != 0 || ferror(stdout)) fail("cannot write the results: %s", strerror(errno));
}

/* Has the library judge the whole problem, which may have no queries, without running any of it. */
static void check_search(const tops_tensor* queries, const tops_tensor* base, int64_t k,
                         const tops_knn_options* options) {
  tops_command* command = NULL;
  tops_tensor* shapes[2] = {NULL, NULL};
  check(tops_knn_command(k, options, &command));
  check(tops_infer(command, (const tops_tensor*[]){queries, base}, 2, shapes, 2));
  tops_tensor_release(shapes[0]);
  tops_tensor_release(shapes[1]);
  tops_command_release(command);
}
