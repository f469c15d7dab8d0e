#include "context.h"

/* The CPU stands in for the GPU, which tests/backends/gpu gives the same calls. */
#define tops_device_find(name, device) tops_device_find("cpu", device)

int main(void) {
  const int64_t shape[] = {2, 2};
  tops_tensor *on_host = matrix(2, 2, (float[]){0, 0, 3, 4}), *on_gpu = NULL, *distances = NULL;
#include "using-cuda.1.inc"
  assert(HOLDS(distances, 0, 5, 5, 0));
  RELEASE(on_host, on_gpu, distances);
  tops_stream_release(stream);
  return 0;
}
