// A host that loads the library in awkward ways. It prints nothing unless something is wrong.
//
//   faults_host LIBRARY reload            100 rounds of dlopen, threaded work and dlclose, and a fork
//   faults_host LIBRARY fork RUNTIME      uses that OpenMP runtime, forks, and only then loads the library
//   faults_host LIBRARY global RUNTIME    loads the runtime first and globally, so the library binds to it
//   faults_host LIBRARY local RUNTIME     loads the runtime after the library, which keeps its own
//   faults_host LIBRARY bound RUNTIME     lets the runtime bind the main thread before the library is loaded
//   faults_host LIBRARY first             forks in the middle of another thread's first call
#include <dirent.h>
#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <string_view>

#include "faults/client.h"
#include "support/heap.h"

using namespace tops::test;

#ifdef __linux__
namespace {
std::atomic<bool> pause_at_folder = false;
}  // namespace

// The first call lists the folders of plugins.
extern "C" [[gnu::visibility("default")]] DIR* opendir(const char* name) {
  if (pause_at_folder.exchange(false)) usleep(200000);
  return reinterpret_cast<decltype(&opendir)>(dlsym(RTLD_NEXT, "opendir"))(name);
}
#endif

namespace {

// Through GCC's entry point, which LLVM's runtime has too.
class OpenMp {
 public:
  OpenMp(const char* file, int scope) : runtime_(dlopen(file, RTLD_NOW | scope)) {
    if (runtime_ == nullptr) leave(kCannotRun, dlerror());
  }

  // On how many of a region's `threads` the body returned true.
  int count(unsigned threads, bool (*body)()) const {
    struct Region {
      bool (*body)();
      std::atomic<int> passed;
    } region{body, 0};
    const auto member = [](void* context) {
      Region& shared = *static_cast<Region*>(context);
      if (shared.body()) ++shared.passed;
    };
    using Parallel = void (*)(void (*)(void*), void*, unsigned, unsigned);
    reinterpret_cast<Parallel>(dlsym(runtime_, "GOMP_parallel"))(member, &region, threads, 0);
    return region.passed;
  }

  int default_threads() const {
    return reinterpret_cast<int (*)()>(dlsym(runtime_, "omp_get_max_threads"))();
  }

 private:
  void* runtime_;
};

int lowest_free_descriptor() {
  const int descriptor = dup(0);
  close(descriptor);
  return descriptor;
}

void reload(const char* path) {
  const auto round = [&] { EXPECT(load(path) && has_threads(2) && dlclose(library) == 0); };
  round();
  round();
  const HeapUse before = heap_use();
  const int descriptor = lowest_free_descriptor();
  for (int i = 0; i < 100; ++i) round();
  EXPECT(heap_use().blocks == before.blocks);
  EXPECT(lowest_free_descriptor() == descriptor);
  EXPECT(in_child([] { return 0; }) == 0);  // the fork handlers are still there to run
}

void take_turns(const OpenMp& openmp) {
  const int default_threads = openmp.default_threads();
  for (int i = 0; i < 5; ++i) {
    EXPECT(has_threads(3));
    EXPECT(openmp.count(4, [] { return Probe(2, 0).run() > 0; }) == 4);
  }
  EXPECT(openmp.default_threads() == default_threads);
  EXPECT(in_child([] { return has_threads(3) ? 0 : 1; }) == 0);
}

#ifdef __linux__

cpu_set_t mask_of(pid_t thread) {
  cpu_set_t mask;
  if (sched_getaffinity(thread, sizeof mask, &mask) != 0) CPU_ZERO(&mask);
  return mask;
}

// Whether the default stream has a thread for each of these processors, and threads then run on just those.
bool uses(const cpu_set_t& allowed) {
  if (API(tops_stream_threads)(nullptr) != CPU_COUNT(&allowed)) return false;
  Probe(0, 0).run();
  cpu_set_t used{};
  DIR* threads = opendir("/proc/self/task");
  if (threads == nullptr) leave(kCannotRun, "there is no /proc");
  while (const dirent* thread = readdir(threads)) {
    const cpu_set_t mask = mask_of(static_cast<pid_t>(std::strtol(thread->d_name, nullptr, 10)));
    CPU_OR(&used, &used, &mask);
  }
  closedir(threads);
  return CPU_EQUAL(&used, &allowed);
}

void bound(const char* path, const char* runtime) {
  const cpu_set_t allowed = mask_of(0);
  EXPECT(OpenMp(runtime, RTLD_LOCAL).default_threads() == CPU_COUNT(&allowed));
  const cpu_set_t narrowed = mask_of(0);
  if (CPU_COUNT(&narrowed) > 1) leave(kCannotRun, "the runtime did not bind the main thread");
  EXPECT(load(path) && uses(allowed));
  EXPECT(in_child([&] { return uses(allowed) ? 0 : 1; }) == 0);
}

void fork_during_first_call() {
  pause_at_folder = true;
  pthread_t caller{};
  const auto call = [](void*) -> void* {
    EXPECT(API(tops_op_count)() > 0);
    return nullptr;
  };
  EXPECT(pthread_create(&caller, nullptr, call, nullptr) == 0);
  while (pause_at_folder) sched_yield();
  EXPECT(in_child([] { return has_threads(2) ? 0 : 1; }) == 0);
  pthread_join(caller, nullptr);
}

#endif

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc > 2 ? argv[2] : "";
  if (argc == 3 && mode == "reload") {
    reload(argv[1]);
  } else if (argc == 4 && mode == "fork") {
    EXPECT(OpenMp(argv[3], RTLD_GLOBAL).count(2, [] { return true; }) == 2);
    return in_child([&] { return load(argv[1]) && has_threads(2) ? 0 : 1; });
  } else if (argc == 4 && mode == "global") {
    const OpenMp openmp(argv[3], RTLD_GLOBAL);
    EXPECT(load(argv[1]));
    take_turns(openmp);
  } else if (argc == 4 && mode == "local") {
    EXPECT(load(argv[1]) && has_threads(2));
    take_turns(OpenMp(argv[3], RTLD_LOCAL));
#ifdef __linux__
  } else if (argc == 4 && mode == "bound") {
    bound(argv[1], argv[3]);
  } else if (argc == 3 && mode == "first") {
    EXPECT(load(argv[1]));
    fork_during_first_call();
#endif
  } else {
    return 2;
  }
}
