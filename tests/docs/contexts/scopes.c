#include <tensorops/io.h>

#include "context.h"

#include "loops-and-functions.2.inc"

static tops_tensor* row(tops_scope* s, float a, float b) {
  return tops_scope_own(s, matrix(1, 2, (float[]){a, b}));
}

static void first(const tops_tensor* x, const tops_tensor* w) {
#include "scopes-in-c.1.inc"
  assert(error == NULL && total == 12);
}

static void names(tops_scope* s, tops_tensor* x) {
#include "names.1.inc"
  assert(((const int64_t*)tops_tensor_data(places))[0] == 1 && HOLDS(x, -1, -2));
}

static void loop(tops_scope* s, const tops_tensor* x) {
#include "loops-and-functions.1.inc"
  assert(HOLDS(sum, 3, 14) && HOLDS(centred(s, x), -0.5, 0.5));
}

static void other_calls(tops_scope* s, const tops_tensor* x) {
#include "any-other-call.1.inc"
  assert(HOLDS(loaded, 1, 2));
}

static void graph(tops_scope* s, const tops_tensor* x, const tops_tensor* w) {
  tops_tensor* batch = tops_scope_own(s, matrix(3, 2, (float[]){1, 2, 3, 4, 5, 6}));
#include "graphs.1.inc"
  check(tops_scope_end(tops_scope_enter(s)));
  assert(HOLDS(result, 9, 12));
}

int main(void) {
  tops_scope* s = tops_scope_begin(NULL);
  first(row(s, 1, 2), row(s, 3, 4));
  names(s, row(s, 1, 2));
  loop(s, row(s, 1, 2));
  other_calls(s, row(s, 1, 2));
  graph(s, tops_scope_own(s, matrix(2, 2, (float[]){0, 0, 0, 0})), row(s, 3, 4));
  check(tops_scope_end(s));
  return 0;
}
