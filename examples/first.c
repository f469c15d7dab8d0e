/* cc first.c $(pkg-config --cflags --libs tensorops) */
#include <stdio.h>
#include <tensorops/ops.h>

int main(void) {
  float a[] = {0, 0, 3, 4, 6, 8}, b[] = {3, 0};
  tops_scope* s = tops_scope_begin(NULL); /* owns the results, and keeps the first error */
  tops_tensor* x = tops_scope_wrap(s, a, TOPS_FLOAT32, TOPS_DIMS(3, 2));
  tops_tensor* y = tops_scope_wrap(s, b, TOPS_FLOAT32, TOPS_DIMS(1, 2));

  /* Each row of x against each row of y. */
  const float* d = tops_tensor_data(tops_s_cdist(s, x, y, &(tops_cdist_options){.metric = "manhattan"}));
  if (d != NULL) printf("%g %g %g\n", d[0], d[1], d[2]); /* 3 4 11 */

  tops_error* error = tops_scope_end(s);
  if (error != NULL) fprintf(stderr, "%s\n", tops_error_message(error));
  return error != NULL;
}
