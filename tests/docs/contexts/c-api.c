#include "context.h"

static void outputs(void) {
  tops_tensor* x = matrix(1, 2, (float[]){1, 2});
#include "outputs.1.inc"
  assert(HOLDS(result, 3, 6));
  RELEASE(x, two, result);
}

static void special_options(void) {
  tops_tensor* x = matrix(1, 5, (float[]){5, 1, 4, 3, 0});
  const int64_t seed = 1;
#include "options.1.inc"
  assert(HOLDS(least, 0, 1));
  assert(tops_tensor_rank(noise) == 2 && tops_tensor_count(noise) == 6);
  RELEASE(x, least, noise);
}

static void gradients(void) {
  tops_tensor* x = matrix(1, 5, (float[]){5, 0, 4, 3, 0});
  tops_tensor* y = matrix(1, 5, (float[]){0, 0, 0, 0, 0});
  tops_tensor* g = matrix(1, 1, (float[]){36});
#include "gradients.1.inc"
  assert(HOLDS(d, 6)); /* 3^3 + 4^3 + 5^3 = 6^3 */
  assert(HOLDS(dx, 25, 0, 16, 9, 0));
  RELEASE(x, y, g, d, dx);
}

static void lists(void) {
  tops_tensor* x = matrix(1, 2, (float[]){1, 2});
  tops_tensor* y = matrix(1, 2, (float[]){3, 4});
  tops_tensor* g = matrix(2, 2, (float[]){5, 6, 7, 8});
#include "lists-of-inputs.1.inc"
  assert(HOLDS(joined, 1, 2, 3, 4));
  assert(HOLDS(parts_grad[0], 5, 6) && HOLDS(parts_grad[1], 7, 8));
  RELEASE(x, y, g, joined, parts_grad[0], parts_grad[1]);
}

static void a_kept_command(void) {
  tops_tensor* x = matrix(1, 2, (float[]){0, 0});
  tops_tensor* y = matrix(1, 2, (float[]){3, 4});
#include "reusing-a-command.1.inc"
  assert(HOLDS(d, 7));
  RELEASE(x, y, d);
}

static void by_name(void) {
  tops_tensor* x = matrix(1, 5, (float[]){5, 1, 4, 3, 0});
#include "calling-an-op-by-name.1.inc"
  assert(tops_tensor_kind(shapes[0]) == TOPS_KIND_SHAPE && tops_tensor_count(shapes[0]) == 2);
  assert(tops_tensor_dtype(shapes[1]) == TOPS_INT64);
  RELEASE(x, shapes[0], shapes[1]);
}

int main(void) {
  outputs();
  special_options();
  gradients();
  lists();
  a_kept_command();
  by_name();
  return 0;
}
