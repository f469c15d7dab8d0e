/* <tensorops/ops.h> from C99: each kind of parameter and option reaches the op. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorops/ops.h>

#include "../support/c_expect.h"

#define OK(call) expect_error(call, TOPS_OK, "", __LINE__)
#define REFUSED(call, code, cause) expect_error(call, code, cause, __LINE__)
#define FLOATS(...) (float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__})
#define INT64S(...) (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__})

static int holds(const tops_tensor* tensor, const void* values, size_t size) {
  const int64_t bytes = tops_tensor_count(tensor) * tops_dtype_size(tops_tensor_dtype(tensor));
  return bytes == (int64_t)size && memcmp(tops_tensor_data(tensor), values, size) == 0;
}

/* Compares a result, then releases it and leaves the handle null for the next call. */
static int gave(tops_tensor** result, const void* values, size_t size) {
  const int same = holds(*result, values, size);
  tops_tensor_release(*result);
  *result = NULL;
  return same;
}

/* x is [[1, 2], [4, 6]]. */
static void attributes(const tops_tensor* x) {
  tops_tensor* out = NULL;
  OK(tops_cdist(NULL, x, x, &out, NULL));
  EXPECT(gave(&out, FLOATS(0, 5, 5, 0)));
  OK(tops_cdist(NULL, x, x, &out, &(tops_cdist_options){0}));
  EXPECT(gave(&out, FLOATS(0, 5, 5, 0)));
  OK(tops_cdist(NULL, x, x, &out, &(tops_cdist_options){.metric = "minkowski", .p = TOPS_SET(1)}));
  EXPECT(gave(&out, FLOATS(0, 7, 7, 0)));
  /* A zero that is set is not the default. */
  REFUSED(tops_cdist(NULL, x, x, &out, &(tops_cdist_options){.metric = "minkowski", .p = TOPS_SET(0)}),
          TOPS_ERROR_ARGUMENT, "p");

  OK(tops_sum(NULL, x, &out, &(tops_sum_options){.dtype = TOPS_INT64}));
  EXPECT(gave(&out, (int64_t[]){13}, sizeof(int64_t)));
  OK(tops_sum(NULL, x, &out, &(tops_sum_options){.axes = (int64_t[]){1}, .axes_count = 1, .keepdims = 2}));
  EXPECT(tops_tensor_rank(out) == 2 && gave(&out, FLOATS(3, 10)));
  /* An empty list is not an omitted one. */
  OK(tops_sum(NULL, x, &out, &(tops_sum_options){.axes_count = TOPS_EMPTY_LIST}));
  EXPECT(gave(&out, FLOATS(1, 2, 4, 6)));

  tops_resize_options halved = {.axes = (int64_t[]){0}, .axes_count = 1, .mode = "linear"};
  halved.scales = (double[]){0.5};
  REFUSED(tops_resize(NULL, x, &out, &halved), TOPS_ERROR_ARGUMENT, "set scales_count");
  halved.scales_count = 1;
  OK(tops_resize(NULL, x, &out, &halved));
  EXPECT(gave(&out, FLOATS(2.5F, 4)));

  REFUSED(tops_match(NULL, x, NULL, &out, NULL), TOPS_ERROR_ARGUMENT, "condition");
  OK(tops_match(NULL, x, "greater", &out, NULL));
  EXPECT(gave(&out, "\1\1\1\1", 4));
}

static void half_given_options(const tops_tensor* x) {
  tops_tensor* out = NULL;
  const tops_sum_options no_count = {.axes = (int64_t[]){1}};
  REFUSED(tops_sum(NULL, x, &out, &no_count), TOPS_ERROR_ARGUMENT, "set axes_count, to TOPS_EMPTY_LIST");
  REFUSED(tops_sum_backward(NULL, x, x, NULL, &out, &no_count), TOPS_ERROR_ARGUMENT, "set axes_count");
  REFUSED(tops_random_normal(NULL, 1, &out, &(tops_random_normal_options){.shape = (int64_t[]){3}}),
          TOPS_ERROR_ARGUMENT, "set shape_count");
  REFUSED(tops_sum(NULL, x, &out, &(tops_sum_options){.axes_count = 1}), TOPS_ERROR_ARGUMENT, "null list");
  REFUSED(tops_sum(NULL, x, &out, &(tops_sum_options){.axes = (int64_t[]){1}, .axes_count = -1}),
          TOPS_ERROR_ARGUMENT, "count of -1");
  REFUSED(tops_topk(NULL, x, 1, &out, NULL, &(tops_topk_options){.axis.value = 1}), TOPS_ERROR_ARGUMENT,
          "'axis' must be given with TOPS_SET");
  EXPECT(out == NULL);

  /* A count that is a parameter cannot be forgotten. */
  OK(tops_tile(NULL, x, (int64_t[]){2}, 0, &out, NULL));
  EXPECT(gave(&out, FLOATS(1, 2, 4, 6)));
}

static void backends(const tops_tensor* x) {
  tops_tensor* out = NULL;
  REFUSED(tops_negative(NULL, x, &out, &(tops_negative_options){.backend = "nowhere"}), TOPS_ERROR_NOT_FOUND,
          "nowhere");
  EXPECT(out == NULL);
  OK(tops_negative(NULL, x, &out, &(tops_negative_options){.backend = tops_backend_at(0)->name}));
  EXPECT(gave(&out, FLOATS(-1, -2, -4, -6)));
}

static void outputs(const tops_tensor* x) {
  tops_tensor *out = NULL, *indices = NULL;
  OK(tops_negative(NULL, x, &out, NULL));
  const tops_tensor* first = out;
  OK(tops_square(NULL, out, &out, NULL));
  EXPECT(out == first && gave(&out, FLOATS(1, 4, 16, 36)));

  OK(tops_knn(NULL, x, x, 1, NULL, &indices, &(tops_knn_options){.exclude_self = 1}));
  EXPECT(gave(&indices, (int64_t[]){1, 0}, 2 * sizeof(int64_t)));
  OK(tops_radius_search(NULL, x, 5.5, NULL, NULL, &out, NULL));
  EXPECT(gave(&out, FLOATS(5)));
}

static void gradients(const tops_tensor* x) {
  tops_tensor *dx = NULL, *dy = NULL, *dmax = NULL, *max = NULL, *out = NULL, *indices = NULL;
  OK(tops_multiply_backward(NULL, x, x, x, NULL, &dx, NULL, NULL));
  EXPECT(holds(dx, FLOATS(1, 4, 16, 36)));
  OK(tops_multiply_backward(NULL, x, x, x, NULL, &dx, &dy, &(tops_multiply_options){.accumulate = 1}));
  EXPECT(gave(&dx, FLOATS(2, 8, 32, 72)) && gave(&dy, FLOATS(1, 4, 16, 36)));

  float three = 3;
  OK(tops_tensor_wrap(&three, TOPS_FLOAT32, 0, NULL, NULL, NULL, &max));
  const tops_clip_options clip = {.max = max, .max_grad = &dmax};
  OK(tops_clip(NULL, x, &out, &clip));
  OK(tops_clip_backward(NULL, x, x, out, &dx, &clip));
  EXPECT(gave(&out, FLOATS(1, 2, 3, 3)) && gave(&dx, FLOATS(1, 2, 0, 0)) && gave(&dmax, FLOATS(10)));
  tops_tensor_release(max);

  /* Backward reads an output here. With the distances, 7, as their own gradient, each is 7 times a sign. */
  const tops_knn_options knn = {.metric = "manhattan", .exclude_self = 1};
  OK(tops_knn(NULL, x, x, 1, &out, &indices, &knn));
  OK(tops_knn_backward(NULL, out, x, x, 1, NULL, indices, &dx, NULL, &knn));
  EXPECT(gave(&dx, FLOATS(-7, -7, 7, 7)));
  tops_tensor_release(out);
  tops_tensor_release(indices);
}

static void defaults_that_are_not_zero(const tops_tensor* x) {
  tops_tensor* out = NULL;
  OK(tops_topk(NULL, x, 1, &out, NULL, &(tops_topk_options){0}));
  EXPECT(gave(&out, FLOATS(2, 6)));
  OK(tops_topk(NULL, x, 1, &out, NULL, &(tops_topk_options){.largest = TOPS_SET(0)}));
  EXPECT(gave(&out, FLOATS(1, 4)));
  OK(tops_topk(NULL, x, 1, &out, NULL, &(tops_topk_options){.axis = TOPS_SET(0), .largest = TOPS_SET(1)}));
  EXPECT(gave(&out, FLOATS(4, 6)));

  tops_vector_norm_options norm = {0};
  norm.ord = (tops_optional_float)TOPS_SET(0);
  OK(tops_vector_norm(NULL, x, &out, &norm));
  EXPECT(gave(&out, FLOATS(4)));

  OK(tops_tile(NULL, x, (int64_t[]){2, 1}, 2, &out, NULL));
  EXPECT(gave(&out, FLOATS(1, 2, 4, 6, 1, 2, 4, 6)));
}

static void lists(const tops_tensor* x) {
  enum { kMany = 70 }; /* more than a mask has bits */
  const tops_tensor* parts[kMany];
  tops_tensor *out = NULL, *grads[kMany] = {NULL};
  for (int i = 0; i < kMany; ++i) parts[i] = x;
  REFUSED(tops_concat(NULL, NULL, 0, &out, NULL), TOPS_ERROR_SLOTS, "parts");
  REFUSED(tops_concat(NULL, NULL, 2, &out, NULL), TOPS_ERROR_ARGUMENT, "null");

  tops_concat_options options = {.axis = TOPS_SET(1)};
  OK(tops_concat(NULL, parts, 2, &out, &options));
  OK(tops_concat_backward(NULL, out, parts, 2, NULL, NULL, &options));
  OK(tops_concat_backward(NULL, out, parts, 2, NULL, grads, &options));
  EXPECT(gave(&grads[0], FLOATS(1, 2, 4, 6)) && holds(grads[1], FLOATS(1, 2, 4, 6)) && grads[2] == NULL);
  options.accumulate = 1;
  OK(tops_concat_backward(NULL, out, parts, 2, NULL, grads, &options));
  EXPECT(gave(&grads[0], FLOATS(1, 2, 4, 6)) && gave(&grads[1], FLOATS(2, 4, 8, 12)));
  EXPECT(gave(&out, FLOATS(1, 2, 1, 2, 4, 6, 4, 6)));

  OK(tops_concat(NULL, parts, kMany, &out, NULL));
  OK(tops_concat_backward(NULL, out, parts, kMany, out, grads, NULL));
  for (int i = 0; i < kMany; ++i) EXPECT(gave(&grads[i], FLOATS(1, 2, 4, 6)));
  tops_tensor_release(out);
}

static void no_tensor_inputs(void) {
  tops_tensor *out = NULL, *two = NULL, *five = NULL;
  OK(tops_scalar_int(2, &two));
  OK(tops_scalar_int(5, &five));
  OK(tops_arange(NULL, two, &out, NULL));
  EXPECT(gave(&out, INT64S(0, 1)));
  OK(tops_arange(NULL, two, &out, &(tops_arange_options){.stop = five, .dtype = TOPS_FLOAT32}));
  EXPECT(holds(out, FLOATS(2, 3, 4)));
  OK(tops_full(NULL, five, &out, NULL));
  EXPECT(holds(out, FLOATS(5, 5, 5)));
  OK(tops_random_normal(NULL, 1, &out,
                        &(tops_random_normal_options){.mean = TOPS_SET(7), .std = TOPS_SET(0)}));
  EXPECT(gave(&out, FLOATS(7, 7, 7)));

  REFUSED(tops_random_uniform(NULL, 9, &out, NULL), TOPS_ERROR_ARGUMENT, "shape");
  tops_tensor* later = NULL;
  tops_random_uniform_options uniform = {.shape = (int64_t[]){3}, .shape_count = 1};
  OK(tops_random_uniform(NULL, 9, &out, &uniform));
  uniform.shape_count = TOPS_EMPTY_LIST;
  uniform.counter = two;
  OK(tops_random_uniform(NULL, 9, &later, &uniform));
  for (int i = 0; i < 3; ++i)
    EXPECT(*(const float*)tops_tensor_data(later) != ((const float*)tops_tensor_data(out))[i]);
  tops_tensor_release(later);
  tops_tensor_release(out);
  tops_tensor_release(two);
  tops_tensor_release(five);
}

static void indices_and_masks(const tops_tensor* x) {
  tops_tensor *out = NULL, *dx = NULL, *mask = NULL, *indices = NULL;
  OK(tops_argmin(NULL, x, &indices, &(tops_argmin_options){.axis = TOPS_SET(0)}));
  const tops_take_options rows = {.axis = TOPS_SET(0)};
  OK(tops_take(NULL, x, indices, &out, &rows));
  OK(tops_take_backward(NULL, x, x, indices, NULL, &dx, &rows));
  EXPECT(gave(&out, FLOATS(1, 2, 1, 2)) && gave(&dx, FLOATS(5, 8, 0, 0)) && gave(&indices, INT64S(0, 0)));

  const tops_dropout_options none = {.p = TOPS_SET(0), .mask = &mask};
  OK(tops_dropout(NULL, x, 1, &out, &none));
  OK(tops_dropout_backward(NULL, x, NULL, 1, NULL, &dx, &none));
  EXPECT(gave(&out, FLOATS(1, 2, 4, 6)) && gave(&dx, FLOATS(1, 2, 4, 6)));
  OK(tops_where_backward(NULL, x, mask, x, x, NULL, NULL, &dx, NULL));
  EXPECT(gave(&dx, FLOATS(0, 0, 0, 0)));
  OK(tops_nonzero(NULL, mask, &indices, NULL));
  EXPECT(gave(&indices, INT64S(0, 0, 1, 1, 0, 1, 0, 1)) && gave(&mask, "\1\1\1\1", 4));
}

int main(void) {
  float values[] = {1, 2, 4, 6};
  tops_tensor* x = NULL;
  OK(tops_tensor_wrap(values, TOPS_FLOAT32, 2, (int64_t[]){2, 2}, NULL, NULL, &x));
  attributes(x);
  half_given_options(x);
  backends(x);
  outputs(x);
  gradients(x);
  defaults_that_are_not_zero(x);
  lists(x);
  no_tensor_inputs();
  indices_and_masks(x);
  tops_tensor_release(x);
  return 0;
}
