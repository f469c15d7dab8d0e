// A program that opens the library with dlopen, for tests that need a process of their own.
//
//   api_host LIBRARY report   changes directory, then prints what discovery found
//   api_host LIBRARY fork     uses OpenMP, forks, and only then loads the library and uses its threads
//   api_host LIBRARY close    uses the library's threads, closes it, and forks
//   api_host LIBRARY starved  asks for threads where the system grants none
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <tensorops/tensorops.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <string_view>

namespace {

void* library = nullptr;

#define API(function) reinterpret_cast<decltype(&(function))>(dlsym(library, #function))

bool load(const char* path) {
  library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) std::printf("cannot load: %s\n", dlerror());
  return library != nullptr;
}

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

// Two tasks of the probe plugin, the first `meet` of which wait for each other.
int use_threads(int64_t meet = 2) {
  const std::array<tops_attr, 2> attrs = {
      {{sizeof(tops_attr), TOPS_ATTR_INT, "tasks", 2, 0, nullptr, nullptr, 0},
       {sizeof(tops_attr), TOPS_ATTR_INT, "meet", meet, 0, nullptr, nullptr, 0}}};
  tops_command* command = nullptr;
  tops_tensor* out = nullptr;
  if (API(tops_command_create)("probe_tasks", attrs.data(), 2, &command) != nullptr) return 1;
  if (API(tops_forward)(command, nullptr, nullptr, 0, &out, 1, 0) != nullptr) return 1;
  const auto* rows = static_cast<const float*>(API(tops_tensor_data)(out));
  std::printf("two threads: %s\n", rows[1] != rows[6] ? "yes" : "no");
  std::fflush(stdout);
  API(tops_tensor_release)(out);
  API(tops_command_release)(command);
  return 0;
}

template <class Body> int in_child(Body body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(100);
    _exit(body());
  }
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0 ? 0 : 1;
}

// No thread can have a stack this large.
void starve() {
#ifdef __GLIBC__
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{1} << 60);
  pthread_setattr_default_np(&attributes);
#endif
}

void use_openmp() {
#ifdef _OPENMP
  std::atomic<int> threads = 0;
#pragma omp parallel num_threads(2)
  ++threads;
#endif
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string_view mode = argv[2];
  if (mode == "fork") {
    use_openmp();
    return in_child([&] { return load(argv[1]) ? use_threads() : 1; });
  }
  if (!load(argv[1]) || chdir("/") != 0) return 1;
  if (mode == "report") return report();
  if (mode == "starved") {
    starve();
    return use_threads(0);
  }
  return use_threads() != 0 || dlclose(library) != 0 ? 1 : in_child([] { return 0; });
}
