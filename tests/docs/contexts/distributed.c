#include <tensorops/communicator.h>

#include "context.h"

int main(void) {
  tops_tensor* x = matrix(1, 2, (float[]){1, 2});
#include "call-a-collective.1.inc"
  assert(world != TOPS_ALONE);
  assert(HOLDS(x, 1, 2));
  RELEASE(x);
  return 0;
}
