#include "context.h"

/* The page's first program, with its later steps where it says that they go. */
int main(void) {
  tops_tensor* x = matrix(3, 2, (float[]){0, 0, 3, 4, 6, 8});
  tops_tensor* y = matrix(1, 2, (float[]){6, 8});
  tops_tensor* d = NULL;
  check(tops_cdist(NULL, x, y, &d, NULL));

#include "set-an-option.1.inc"

#include "work-on-part-of-a-tensor.1.inc"

#include "take-a-gradient.1.inc"

#include "handle-an-error.1.inc"

  assert(unused == NULL);
  RELEASE(x, y, d);
  return 0;
}
