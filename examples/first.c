/* cc first.c $(pkg-config --cflags --libs tensorops) */
#include <stdio.h>
#include <stdlib.h>
#include <tensorops/ops.h>

static void check(tops_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", tops_error_message(error));
  exit(1);
}

int main(void) {
  float a[] = {0, 0, 3, 4, 6, 8}, b[] = {3, 0};
  tops_tensor *x = NULL, *y = NULL, *d = NULL;
  check(tops_tensor_wrap(a, TOPS_FLOAT32, 2, (int64_t[]){3, 2}, NULL, NULL, &x));
  check(tops_tensor_wrap(b, TOPS_FLOAT32, 2, (int64_t[]){1, 2}, NULL, NULL, &y));

  /* Each row of x against each row of y. As d is null, the library allocates it. */
  check(tops_cdist(NULL, x, y, &d, &(tops_cdist_options){.metric = "manhattan"}));

  const float* distances = tops_tensor_data(d);
  printf("%g %g %g\n", distances[0], distances[1], distances[2]); /* 3 4 11 */
  tops_tensor_release(d);
  tops_tensor_release(y);
  tops_tensor_release(x);
  return 0;
}
