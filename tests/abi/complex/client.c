/* Complex calls, eager and in a plan, never reach the plugin beside this file. Their real steps do. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorops/ops.h>

static void expect(int holds, const char* what, const tops_scope* s) {
  if (holds && tops_scope_ok(s)) return;
  fprintf(stderr, "FAILED: %s %s\n", what, tops_error_message(tops_scope_error(s)));
  exit(1);
}
#define EXPECT(condition) expect(condition, #condition, s)

static tops_error* count_calls(const tops_tensor* x, tops_tensor** count) {
  tops_command* command = NULL;
  tops_error* error = tops_command_create("calls_seen", NULL, 0, &command);
  if (!error) error = tops_forward(command, NULL, &x, 1, count, 1, 0);
  tops_command_release(command);
  return error;
}

/* |the sum of (w z + 2i z)|, for real weights w. */
static tops_tensor* loss(tops_scope* s, const tops_tensor* w, const tops_tensor* z) {
  const tops_tensor* turned = tops_s_multiply(s, z, tops_scope_complex(s, 0, 2), NULL);
  return tops_s_abs(s, tops_s_sum(s, tops_s_add(s, tops_s_matmul(s, w, z, NULL), turned, NULL), NULL), NULL);
}

/* Nor do the forms that an op has gained since version 1.0. */
static void check_extensions(tops_scope* s, const tops_tensor* x) {
  const tops_tensor* whole = tops_scope_reshape(s, x, 4, (int64_t[]){1, 1, 2, 2});
  const tops_tensor* headless = tops_scope_reshape(s, x, 3, (int64_t[]){1, 2, 2});
  const tops_attention_options dropping = {.dropout = TOPS_SET(0.5), .seed = TOPS_SET(1)};
  /* Reading a count is a call that the plugin may see, so that comes last. */
  const tops_tensor* before = TOPS_MAKE(s, count_calls, x);
  tops_s_attention(s, headless, headless, headless, NULL);
  tops_s_attention(s, whole, whole, whole, &dropping);
  tops_s_rope(s, x, &(tops_rope_options){.positions = tops_scope_float(s, 0.5)});
  const tops_tensor* between = TOPS_MAKE(s, count_calls, x);
  tops_s_attention(s, whole, whole, whole, NULL);
  tops_s_rope(s, x, &(tops_rope_options){.positions = tops_scope_int(s, 1)});
  const tops_tensor* after = TOPS_MAKE(s, count_calls, x);
  EXPECT(tops_scope_item_int(s, between) == tops_scope_item_int(s, before));
  EXPECT(tops_scope_item_int(s, after) == tops_scope_item_int(s, before) + 2);
}

int main(void) {
  if (!tops_dtype_enabled(TOPS_COMPLEX64) || !tops_dtype_enabled(TOPS_FLOAT32) ||
      !tops_dtype_enabled(TOPS_INT64))
    return 77;
  float weights[] = {1, 0, 0, 1};
  float numbers[] = {1, 0, 0, 2}; /* 1 and 2i, so the sum is (1 + 2i)^2 */
  tops_scope* s = tops_scope_begin(NULL);
  const tops_tensor* w = tops_scope_wrap(s, weights, TOPS_FLOAT32, 2, (int64_t[]){2, 2});
  tops_tensor* z = tops_scope_wrap(s, numbers, TOPS_COMPLEX64, 2, (int64_t[]){2, 1});
  EXPECT(tops_scope_item_float(s, loss(s, w, z)) == 5);
  EXPECT(tops_tensor_count(tops_s_nonzero(s, z, NULL)) == 4);
  EXPECT(tops_scope_item_int(s, TOPS_MAKE(s, count_calls, w)) > 0);
  check_extensions(s, w);

  tops_scope* recording = tops_scope_enter_graph(s);
  tops_tensor* symbol = tops_scope_input(recording, z);
  tops_tensor* gradient = NULL;
  tops_scope_grad(recording, loss(recording, w, symbol), NULL, &symbol, 1, &gradient);
  tops_scope_output(recording, tops_s_imag(recording, tops_s_sum(recording, gradient, NULL), NULL));
  tops_plan* plan = tops_scope_compile(s, tops_scope_graph(recording), NULL);
  tops_scope_leave(recording, NULL);
  tops_tensor* result = NULL;
  tops_scope_run(s, plan, &z, 1, &result, 1);
  const double imaginary = tops_scope_item_float(s, result); /* of twice (1 - 2i) (-3 + 4i) / 5 */
  EXPECT(imaginary > 3.9999 && imaginary < 4.0001);

  const tops_tensor* refused[] = {z, tops_scope_complex(s, 1, 1)};
  for (int i = 0; i < 2; ++i) {
    tops_tensor* count = NULL;
    tops_error* error = count_calls(refused[i], &count);
    EXPECT(tops_error_code(error) == TOPS_ERROR_TYPE &&
           strstr(tops_error_message(error), "takes no complex"));
    tops_error_release(error);
  }
  tops_error_release(tops_scope_end(s));
  return 0;
}
