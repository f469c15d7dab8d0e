/* Stands in for any file of NVIDIA's wheels. It is linked to the emulator, which has the other functions. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

int nvrtcVersion(int* major, int* minor) {
  *major = 12;
  *minor = 77;
  return 0;
}

/* Like the real one, it asks the loader for its built-ins by name when it compiles. */
int nvrtcCompileProgram(void* program, int count, const char* const* options) {
  enum { kBuiltinOperationFailure = 7 };
  int (*compile)(void*, int, const char* const*) = NULL;
  if (dlopen("libnvrtc-builtins.so.12.77", RTLD_NOW) == NULL) return kBuiltinOperationFailure;
  *(void**)&compile = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "nvrtcCompileProgram");
  return compile(program, count, options);
}

size_t cublasLtGetVersion(void) { return 120804; }
size_t cudnnGetVersion(void) { return 91002; }

int cusolverGetVersion(int* version) {
  *version = 11703;
  return 0;
}

int ncclGetVersion(int* version) {
  *version = 22705;
  return 0;
}
