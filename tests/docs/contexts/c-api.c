#include "context.h"

static void options_and_gradients(void) {
  tops_tensor* x = matrix(1, 5, (float[]){5, 0, 4, 3, 0});
  tops_tensor* y = matrix(1, 5, (float[]){0, 0, 0, 0, 0});
  tops_tensor* g = matrix(1, 1, (float[]){36});
  const int64_t seed = 1;
#include "calls.1.inc"
  assert(HOLDS(d, 6)); /* 3^3 + 4^3 + 5^3 = 6^3 */
  assert(HOLDS(dx, 25, 0, 16, 9, 0));
  assert(HOLDS(least, 0, 0, 3, 4, 5));
  assert(tops_tensor_rank(noise) == 2 && tops_tensor_count(noise) == 6);
  RELEASE(x, y, g, d, dx, least, noise);
}

static void lists(void) {
  tops_tensor* x = matrix(1, 2, (float[]){1, 2});
  tops_tensor* y = matrix(1, 2, (float[]){3, 4});
  tops_tensor* g = matrix(2, 2, (float[]){5, 6, 7, 8});
#include "calls.2.inc"
  assert(HOLDS(joined, 1, 2, 3, 4));
  assert(HOLDS(parts_grad[0], 5, 6) && HOLDS(parts_grad[1], 7, 8));
  RELEASE(x, y, g, joined, parts_grad[0], parts_grad[1]);
}

int main(void) {
  options_and_gradients();
  lists();
  return 0;
}
