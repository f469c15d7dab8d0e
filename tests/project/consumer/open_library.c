/* Opens the library at argv[1] with no compile-time link, lists its backends, and negates two numbers. */
#include <dlfcn.h>
#include <stdio.h>
#include <tensorops/tensorops.h>
#include <unistd.h>

#define CALL(function) ((__typeof__(&(function)))dlsym(library, #function))

int main(int argc, char** argv) {
  void* library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (library == NULL || chdir("/") != 0) return 1;
  for (int32_t i = 0; i < CALL(tops_backend_count)(); ++i) puts(CALL(tops_backend_at)(i)->name);

  float values[] = {1.5F, -2};
  tops_tensor* x = NULL;
  tops_command* negative = NULL;
  if (CALL(tops_tensor_wrap)(values, TOPS_FLOAT32, 1, (int64_t[]){2}, NULL, NULL, &x) != NULL ||
      CALL(tops_command_create)("negative", NULL, 0, &negative) != NULL ||
      CALL(tops_forward)(negative, NULL, (const tops_tensor*[]){x}, 1, &x, 1, 0) != NULL) {
    return 2;
  }
  printf("%g %g\n", values[0], values[1]);
  CALL(tops_command_release)(negative);
  CALL(tops_tensor_release)(x);
  return dlclose(library);
}
