/* <tensorops/scope.h>, and the helpers of ops.h that take a scope. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorops/io.h>
#include <tensorops/ops.h>

#include "../support/c_expect.h"

#define ENDS(s, code, cause) expect_error(tops_scope_end(s), code, cause, __LINE__)
#define ENDS_WELL(s) ENDS(s, TOPS_OK, "")
#define HOLDS(s, x, ...) EXPECT(holds(s, x, (float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__})))

static int holds(tops_scope* s, tops_tensor* x, const float* values, size_t size) {
  const void* data = tops_tensor_data(tops_scope_to_cpu(s, x));
  if (data == NULL) fprintf(stderr, "%s\n", tops_error_message(tops_scope_error(s)));
  return data != NULL && tops_tensor_count(x) * 4 == (int64_t)size && memcmp(data, values, size) == 0;
}

/* [[1, 2, 3], [4, 5, 6]], in memory of its own. */
static tops_tensor* matrix(tops_scope* s) {
  float values[] = {1, 2, 3, 4, 5, 6};
  return tops_s_copy(s, tops_scope_wrap(s, values, TOPS_FLOAT32, TOPS_DIMS(2, 3)), NULL);
}

static tops_tensor* bad_product(tops_scope* s) { return tops_s_matmul(s, matrix(s), matrix(s), NULL); }

static void count_call(void* count) { ++*(int*)count; }

/* A tensor that counts when its memory is released. */
static tops_tensor* watched(tops_scope* s, int* releases) {
  static float value = 7;
  const tops_wrap_options options = {.size = sizeof options, .release = count_call, .context = releases};
  return TOPS_MAKE(s, tops_tensor_wrap, &value, TOPS_FLOAT32, 0, NULL, NULL, &options);
}

static void ops(void) {
  tops_scope* s = tops_scope_begin(NULL);
  tops_tensor* x = matrix(s);
  tops_tensor* product = tops_s_matmul(s, x, tops_scope_transpose(s, x, -1, -2), NULL);
  HOLDS(s, tops_s_relu(s, tops_s_add(s, product, tops_scope_float(s, -20), NULL), NULL), 0, 12, 12, 57);
  HOLDS(s, tops_s_clip(s, x, &(tops_clip_options){.max = tops_scope_uint(s, 2)}), 1, 2, 2, 2, 2, 2);
  HOLDS(s, tops_s_where(s, tops_scope_bool(s, 0), x, tops_scope_int(s, -1), NULL), -1, -1, -1, -1, -1, -1);
  const tops_tensor* parts[] = {product, product};
  HOLDS(s, tops_s_concat(s, parts, 2, NULL), 14, 32, 32, 77, 14, 32, 32, 77);

  const tops_s_topk_outputs top = tops_s_topk(s, x, 1, NULL);
  HOLDS(s, top.values, 3, 6);
  EXPECT(tops_scope_item_int(s, tops_s_sum(s, top.indices, NULL)) == 4);

  /* A given output stays its owner's, so this one is released once. */
  EXPECT(tops_s_negative_into(s, x, x, NULL) == x);
  const tops_s_topk_outputs again = tops_s_topk_into(s, x, 1, top.values, NULL, NULL);
  EXPECT(again.values == top.values && again.indices != NULL && again.indices != top.indices);
  HOLDS(s, top.values, -1, -4);

  tops_tensor* mask = NULL;
  tops_s_dropout(s, x, 1, &(tops_dropout_options){.mask = &mask});
  EXPECT(tops_tensor_count(mask) == 6);
  ENDS_WELL(s);
}

static void tensors_and_views(void) {
  tops_scope* s = tops_scope_begin(NULL);
  tops_tensor *x = matrix(s), *permuted = tops_scope_permute(s, x, TOPS_DIMS(1, 0));
  HOLDS(s, permuted, 1, 4, 2, 5, 3, 6);
  HOLDS(s, tops_scope_reshape_or_copy(s, permuted, TOPS_DIMS(-1)), 1, 4, 2, 5, 3, 6);
  EXPECT(tops_tensor_data(tops_scope_reshape(s, x, TOPS_DIMS(3, -1))) == tops_tensor_data(x));
  HOLDS(s, tops_scope_flip(s, tops_scope_slice(s, x, 1, 0, 3, 2), 0), 4, 6, 1, 3);
  HOLDS(s, tops_scope_broadcast(s, tops_scope_slice(s, x, 1, 2, 3, 1), TOPS_DIMS(2, 2)), 3, 3, 6, 6);
  EXPECT(tops_scope_extent(s, x, -1) == 3 && tops_scope_extent(s, permuted, 1) == 2);
  EXPECT(tops_scope_to_cpu(s, x) == x && tops_scope_to_device(s, x) == x);

  tops_tensor* constant = tops_scope_constant(s, x);
  tops_s_copy_into(s, tops_scope_float(s, 0.5), x, NULL);
  EXPECT(tops_tensor_is_constant(constant) && tops_scope_item_float(s, tops_s_sum(s, x, NULL)) == 3);
  HOLDS(s, constant, 1, 2, 3, 4, 5, 6);
  EXPECT(tops_tensor_kind(tops_scope_create(s, TOPS_FLOAT32, TOPS_DIMS(4))) == TOPS_KIND_DENSE);
  EXPECT(tops_tensor_kind(tops_scope_shape_only(s, TOPS_FLOAT32, TOPS_DIMS(4))) == TOPS_KIND_SHAPE);

  int64_t large = (INT64_C(1) << 53) + 1;
  double fine = 1 + 1e-12;
  EXPECT(tops_scope_item_int(s, tops_scope_wrap(s, &large, TOPS_INT64, TOPS_DIMS(1, 1))) == large);
  if (tops_dtype_enabled(TOPS_FLOAT64))
    EXPECT(tops_scope_item_float(s, tops_scope_wrap(s, &fine, TOPS_FLOAT64, 0, NULL)) == fine);
  ENDS_WELL(s);
}

static void ownership(void) {
  int releases = 0, deferred = 0;
  tops_scope* s = tops_scope_begin(NULL);
  for (int turn = 1; turn <= 3; ++turn) {
    for (int i = 0; i < 100; ++i) tops_scope_reshape(s, watched(s, &releases), TOPS_DIMS(1));
    EXPECT(tops_scope_defer(s, count_call, &deferred) == &deferred);
    EXPECT(releases == 100 * (turn - 1) && deferred == turn - 1);
    tops_scope_clear(s);
  }
  EXPECT(releases == 300 && deferred == 3);

  /* Nested scopes end in any order, and those that do not go with the one around them. */
  releases = 0;
  tops_scope *first = tops_scope_enter(s), *second = tops_scope_enter(s);
  watched(tops_scope_enter(first), &releases);
  watched(second, &releases);
  tops_tensor* result = tops_scope_leave(first, watched(first, &releases));
  EXPECT(releases == 1 && tops_scope_item_float(s, result) == 7);
  tops_tensor* kept = tops_tensor_retain(result);
  ENDS_WELL(s);
  EXPECT(releases == 2);

  s = tops_scope_begin(NULL);
  EXPECT(tops_scope_own(s, kept) == kept && tops_scope_own(s, NULL) == NULL);
  ENDS_WELL(s);
  EXPECT(releases == 3);
}

/* `x` is a matrix that belongs to another scope. */
static void expect_nothing_happens(tops_scope* s, tops_tensor* x) {
  int calls = 0;
  tops_tensor *results[] = {x, NULL}, *grads[] = {x};
  EXPECT(!tops_scope_ok(s) && !tops_scope_float(s, 1) && !tops_scope_flip(s, x, 0) && !watched(s, &calls));
  EXPECT(!tops_scope_to_cpu(s, x) && !tops_scope_to_device(s, x) && !tops_scope_constant(s, x));
  EXPECT(!tops_scope_extent(s, x, 0) && !tops_scope_item_int(s, x) && tops_scope_item_float(s, NULL) == 0);
  /* The null bound must not pass for one that is omitted. */
  const tops_clip_options bounds = {.min = tops_scope_float(s, 0), .max = x};
  EXPECT(!tops_s_clip_into(s, x, x, &bounds) && !tops_s_negative_into(s, x, x, NULL));
  const tops_s_topk_outputs top = tops_s_topk_into(s, x, 3, x, NULL, NULL);
  EXPECT(!top.values && !top.indices && !tops_s_sum(s, x, &(tops_sum_options){.axes_count = 1}));
  EXPECT(!TOPS_TRY(s, tops_negative(NULL, x, results, NULL)) && calls == 0);
  EXPECT(!tops_scope_check(s, tops_negative(NULL, NULL, results, NULL)));
  tops_scope_fail(s, TOPS_ERROR_IO, "too late");

  tops_scope* g = tops_scope_enter_graph(s);
  EXPECT(!tops_scope_input(g, x) && !tops_scope_bind(g, x) && !tops_scope_name_axis(g, x, 0, "n"));
  EXPECT(!tops_scope_size(g, "1") && !tops_scope_output(g, x) && !tops_scope_detach(g, x));
  EXPECT(!tops_scope_grad(g, x, NULL, results, 1, grads) && grads[0] == NULL);
  EXPECT(!tops_scope_compile(s, tops_scope_graph(g), NULL) && !tops_scope_run(s, NULL, NULL, 0, results, 2));
  EXPECT(results[0] == x && results[1] == NULL && !tops_scope_leave(g, x));

  EXPECT(!tops_scope_own(s, tops_tensor_retain(x)) && !tops_scope_defer(s, count_call, &calls) && calls == 1);
  tops_scope_clear(s);
}

static void the_first_error_stays(void) {
  tops_scope *other = tops_scope_begin(NULL), *s = tops_scope_begin(NULL);
  tops_tensor* x = matrix(other);
  tops_scope* earlier = tops_scope_enter(s);
  EXPECT(!bad_product(tops_scope_enter(s)));
  expect_nothing_happens(earlier, x);
  ENDS(tops_scope_enter(s), TOPS_ERROR_SHAPE, "matmul");
  expect_nothing_happens(s, x);
  EXPECT(tops_error_code(tops_scope_error(s)) == TOPS_ERROR_SHAPE);
  ENDS(s, TOPS_ERROR_SHAPE, "matmul");

  expect_nothing_happens(NULL, x);
  EXPECT(tops_error_code(tops_scope_error(NULL)) == TOPS_ERROR_MEMORY);
  ENDS(NULL, TOPS_ERROR_MEMORY, "out of memory");
  HOLDS(other, x, 1, 2, 3, 4, 5, 6);
  ENDS_WELL(other);
}

#define REFUSED(call, code, cause)          \
  do {                                      \
    tops_scope* s = tops_scope_begin(NULL); \
    call;                                   \
    ENDS(s, TOPS_ERROR_##code, cause);      \
  } while (0)

static void refusals(void) {
  REFUSED(tops_s_relu(s, NULL, NULL), SLOTS, "relu");
  REFUSED(tops_s_cdist(s, matrix(s), matrix(s), &(tops_cdist_options){.metric = "x"}), ARGUMENT, "metric");
  REFUSED(TOPS_MAKE(s, tops_npy_load, "absent.npy"), IO, "absent.npy");
  REFUSED(tops_scope_fail(s, TOPS_ERROR_FORMAT, "my own"), FORMAT, "my own");
  REFUSED(tops_scope_leave(s, matrix(s)), ARGUMENT, "nested");
  REFUSED(tops_scope_defer(s, NULL, s), ARGUMENT, "release is null");
  REFUSED(tops_scope_extent(s, matrix(s), 2), SHAPE, "[2, 3]");
  REFUSED(tops_scope_extent(s, NULL, 0), ARGUMENT, "tensor is null");
  REFUSED(tops_scope_item_float(s, matrix(s)), SHAPE, "[2, 3]");
  REFUSED(tops_scope_to_cpu(s, tops_scope_int(s, 1)), ARGUMENT, "dense");
  REFUSED(tops_scope_bind(s, matrix(s)), ARGUMENT, "tops_scope_bind needs a scope that records");
  REFUSED(tops_scope_run(s, NULL, NULL, 0, NULL, 1), ARGUMENT, "plan is null");
  REFUSED(tops_scope_forward(s, NULL, NULL, 0, NULL, -1, 0), ARGUMENT, "command is null");
}

static void graphs(void) {
  tops_scope* s = tops_scope_begin(NULL);
  tops_tensor* data = matrix(s);
  tops_tensor* weight = tops_s_copy(s, tops_scope_slice(s, data, 0, 0, 1, 1), NULL);
  tops_scope* g = tops_scope_enter_graph(s);
  EXPECT(tops_scope_graph(s) == NULL && tops_scope_graph(tops_scope_enter(g)) == tops_scope_graph(g));
  tops_tensor* x = tops_scope_name_axis(g, tops_scope_input(g, data), 0, "rows");
  tops_tensor* factor = tops_scope_input(g, tops_scope_float(g, 1));
  tops_tensor *w = tops_scope_bind(g, weight), *grad = NULL;
  tops_tensor* y = tops_s_multiply(g, tops_s_multiply(g, x, w, NULL), tops_scope_detach(g, w), NULL);
  tops_scope_grad(g, tops_s_sum(g, y, NULL), factor, &w, 1, &grad);
  tops_scope_output(g, tops_scope_reshape(g, y, TOPS_DIMS(tops_scope_size(g, "3 * rows"))));
  tops_scope_output(g, grad);
  tops_plan* plan = tops_scope_compile(s, tops_scope_graph(g), NULL);
  ENDS_WELL(g);

  tops_tensor* outputs[] = {NULL, NULL};
  tops_scope_run(s, plan, (tops_tensor*[]){data, tops_scope_float(s, 1)}, 2, outputs, 2);
  HOLDS(s, outputs[0], 1, 8, 27, 4, 20, 54);
  HOLDS(s, outputs[1], 5, 14, 27);
  tops_tensor* const given = outputs[1];
  outputs[0] = NULL;
  tops_scope_run(s, plan, (tops_tensor*[]){tops_scope_slice(s, data, 0, 1, 2, 1), tops_scope_float(s, 2)}, 2,
                 outputs, 2);
  HOLDS(s, outputs[0], 4, 20, 54);
  HOLDS(s, given, 8, 20, 36);
  ENDS_WELL(s);
}

/* The mock device does no work until something waits for it. */
static void devices(void) {
  tops_stream_options options = {.size = sizeof options};
  tops_stream* stream = NULL;
  tops_scope* s = tops_scope_begin(NULL);
  TOPS_TRY(s, tops_device_find("mock", &options.device));
  TOPS_TRY(s, tops_stream_create(&options, &stream));
  tops_scope* d = tops_scope_enter_stream(s, stream);
  tops_tensor *x = tops_scope_to_device(d, matrix(s)), *one = tops_scope_to_device(d, tops_scope_int(d, 1));
  EXPECT(tops_scope_stream(d) == stream && tops_tensor_device(x) == options.device);
  EXPECT(tops_tensor_device(tops_scope_create(d, TOPS_FLOAT32, 0, NULL)) == options.device);
  HOLDS(d, tops_s_add(d, x, one, NULL), 2, 3, 4, 5, 6, 7);
  HOLDS(d, tops_scope_transpose(d, matrix(s), 0, 1), 1, 4, 2, 5, 3, 6);
  tops_tensor* last = tops_scope_slice(d, tops_scope_reshape(d, x, TOPS_DIMS(-1)), 0, 5, 6, 1);
  EXPECT(tops_scope_item_float(d, tops_s_add(d, last, last, NULL)) == 12);
  EXPECT(tops_stream_device(tops_scope_stream(tops_scope_enter_graph(d))) == options.device);
  ENDS_WELL(s);
  tops_stream_release(stream);
}

int main(void) {
  ops();
  tensors_and_views();
  ownership();
  the_first_error_stays();
  refusals();
  graphs();
  devices();
  return 0;
}
