// api_host LIBRARY: opens the library with dlopen, changes directory, and prints what discovery found.
#include <unistd.h>

#include <initializer_list>

#include "support/loaded_library.h"

using namespace tops::test;

namespace {

int report() {
  for (int32_t i = 0; i < API(tops_plugin_count)(); ++i) {
    const tops_plugin_info* plugin = API(tops_plugin_at)(i);
    std::printf("%s %s: %s\n", plugin->loaded != 0 ? "loaded" : "skipped", plugin->path, plugin->detail);
  }
  for (int32_t i = 0; i < API(tops_backend_count)(); ++i) {
    std::printf("backend %s\n", API(tops_backend_at)(i)->name);
  }
  for (int32_t i = 0; i < API(tops_op_count)(); ++i) {
    const tops_op* op = API(tops_op_at)(i);
    std::printf("op %s:", API(tops_op_describe)(op)->name);
    for (const tops_pass pass : {TOPS_FORWARD, TOPS_BACKWARD}) {
      for (int32_t k = 0; const tops_backend_info* backend = API(tops_op_backend)(op, pass, k); ++k) {
        std::printf(" %s/%d", backend->name, pass);
      }
    }
    std::printf("\n");
  }
  std::printf("threads %d\n", API(tops_stream_threads)(nullptr));
#ifdef __x86_64__
  // Asked here, since an emulator may show this process another processor than the test's.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) std::printf("processor has avx2\n");
  if (__builtin_cpu_supports("avx512vl")) std::printf("processor has avx512\n");
#endif
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  return load(argv[1]) && chdir("/") == 0 ? report() : 1;
}
