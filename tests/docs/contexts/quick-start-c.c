#include "context.h"

/* The page's first program, with its later steps where it says that they go. */
int main(void) {
  tops_scope* s = tops_scope_begin(NULL);
  tops_tensor* x = tops_scope_own(s, matrix(3, 2, (float[]){0, 0, 3, 4, 6, 8}));
  tops_tensor* y = tops_scope_own(s, matrix(1, 2, (float[]){6, 8}));
  tops_tensor* d = tops_s_cdist(s, x, y, NULL);

#include "set-an-option.1.inc"

#include "work-on-part-of-a-tensor.1.inc"

#include "take-a-gradient.1.inc"

#include "handle-an-error.1.inc"

  assert(unused == NULL);
  tops_error_release(tops_scope_end(s));
  return 0;
}
