/* An add as a C program would make it. The library's symbols come from the process. */
#include <stddef.h>
#include <tensorops/tensorops.h>

/* Adds x and y into out, `repeats` times. Returns the code of the first error. */
tops_code add_repeatedly(float* x, float* y, float* out, int64_t count, int64_t repeats) {
  float* const data[3] = {x, y, out};
  tops_tensor* tensors[3] = {NULL, NULL, NULL};
  tops_command* add = NULL;
  tops_error* error = tops_command_create("add", NULL, 0, &add);
  for (int i = 0; i < 3 && !error; ++i)
    error = tops_tensor_wrap(data[i], TOPS_FLOAT32, 1, &count, NULL, NULL, &tensors[i]);

  const tops_tensor* const inputs[2] = {tensors[0], tensors[1]};
  for (int64_t i = 0; i < repeats && !error; ++i)
    error = tops_forward(add, NULL, inputs, 2, &tensors[2], 1, 0);

  const tops_code code = tops_error_code(error);
  tops_error_release(error);
  tops_command_release(add);
  for (int i = 0; i < 3; ++i) tops_tensor_release(tensors[i]);
  return code;
}
