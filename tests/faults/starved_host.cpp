// A host whose first calls find the system short of something. It prints nothing unless something is wrong.
//
//   faults_starved_host LIBRARY core             each allocation fails in turn, until plugins are looked for
//   faults_starved_host LIBRARY plugins          so does each from there to the end of a first call
//   faults_starved_host LIBRARY pool             so does each of starting the library's own threads
//   faults_starved_host LIBRARY exception        a new thread's first call finds no memory at all
//   faults_starved_host LIBRARY heap BYTES       threaded work with that much of the heap left
//   faults_starved_host LIBRARY addresses BYTES  the same under RLIMIT_AS
//   faults_starved_host LIBRARY threads COUNT    several callers, with room for that many threads more
//   faults_starved_host LIBRARY regrow           a team shrinks, and then cannot grow back
//   faults_starved_host LIBRARY region           no threads, inside an OpenMP region of one thread
//   faults_starved_host LIBRARY plain            threaded work, under whatever the environment says
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#include <cinttypes>
#include <string_view>

#include "faults/client.h"
#include "support/heap.h"

using namespace tops::test;

namespace {
int64_t count_at_first_folder = -1;
bool failed_in_loader = false;
}  // namespace

// glibc's loader leaks when some of its own allocations fail.
extern "C" [[gnu::visibility("default")]] void* dlopen(const char* file, int mode) noexcept {
  const bool had_failed = failure_was_reached();
  void* handle = reinterpret_cast<decltype(&dlopen)>(dlsym(RTLD_NEXT, "dlopen"))(file, mode);
  failed_in_loader = failed_in_loader || had_failed != failure_was_reached();
  return handle;
}

// Loading plugins doubles what a trial costs, so the allocations before this are tried without them.
extern "C" [[gnu::visibility("default")]] DIR* opendir(const char* name) {
  if (count_at_first_folder < 0) count_at_first_folder = allocation_count();
  return reinterpret_cast<decltype(&opendir)>(dlsym(RTLD_NEXT, "opendir"))(name);
}

namespace {

// ---- Every allocation in turn ----------------------------------------------------------------------------

constexpr int kNotReached = 3;

// Runs `trial` in a new child for each allocation that it makes while armed, and each way of failing.
template <class Trial> void fail_each_allocation(int64_t first, int64_t end, Trial trial) {
  for (const Failing failing : {Failing::OnlyThatOne, Failing::AllFromThere}) {
    int64_t nth = first;
    for (int code = 0; code != kNotReached && nth < end; ++nth) {
      code = in_child([&] {
        plan_failure(nth, failing);
        trial();
        return failure_was_reached() ? 0 : kNotReached;
      });
      if (code == 0 || code == kNotReached) continue;
      std::printf("exit %d at allocation %" PRId64 ", failing %d\n", code, nth, static_cast<int>(failing));
      leave(1, "");
    }
    EXPECT(nth > first + 1);
  }
}

[[noreturn]] void give_up(const char* reason) {
  arm_failure(false);
  for (int32_t i = 0; const auto* plugin = API(tops_plugin_at)(i); ++i)
    std::printf("%s: %s\n", plugin->path, plugin->detail);
  leave(1, reason);
}

tops_code first_calls(const char* device_name) {
  std::array<float, 2> values = {1, 2};
  const int64_t count = values.size();
  tops_command* negative = nullptr;
  tops_tensor* x = nullptr;
  const tops_device* device = nullptr;
  tops_error* error = API(tops_command_create)("negative", nullptr, 0, &negative);
  if (!error) error = API(tops_tensor_wrap)(values.data(), TOPS_FLOAT32, 1, &count, nullptr, nullptr, &x);
  if (!error) error = API(tops_forward)(negative, nullptr, &x, 1, &x, 1, 0);
  if (!error) error = API(tops_device_find)(device_name, &device);
  EXPECT(error || (values[0] == -1 && values[1] == -2));
  const tops_code code = API(tops_error_code)(error);
  if (code != TOPS_OK && code != TOPS_ERROR_MEMORY) give_up(API(tops_error_message)(error));
  API(tops_error_release)(error);
  API(tops_tensor_release)(x);
  API(tops_command_release)(negative);
  return code;
}

struct Findings {
  uint64_t digest;  // of all that discovery found
  int64_t blocks;
  int64_t core_allocations = 0;
};

Findings findings() {
  uint64_t digest = API(tops_op_count)() * 1000 + API(tops_stream_threads)(nullptr);
  const auto add = [&](std::string_view text) {
    for (const char c : text) digest = digest * 31 + c;
  };
  for (int32_t i = 0; const auto* plugin = API(tops_plugin_at)(i); ++i) add(plugin->detail);
  for (int32_t i = 0; const auto* backend = API(tops_backend_at)(i); ++i) add(backend->name);
  return {digest, heap_use().blocks};
}

void first_call(bool with_plugins) {
  const char* device = with_plugins ? "mock:1" : "cpu";
  // If glibc's dlopen cannot allocate a list of dependencies, it leaves them out of every later such list
  // (seen in 2.36). Plugins then find libstdc++ only if it is global.
  if (with_plugins) dlopen("libstdc++.so.6", RTLD_NOW | RTLD_GLOBAL);
  std::array<int, 2> ends{};
  Findings expected{};
  EXPECT(pipe(ends.data()) == 0);
  EXPECT(in_child([&] {
           const int64_t start = allocation_count();
           EXPECT(first_calls(device) == TOPS_OK);
           expected = findings();
           expected.core_allocations = count_at_first_folder - start;
           return write(ends[1], &expected, sizeof expected) == sizeof expected ? 0 : 1;
         }) == 0);
  EXPECT(read(ends[0], &expected, sizeof expected) == sizeof expected);
  const int64_t border = expected.core_allocations;
  fail_each_allocation(with_plugins ? border : 0, with_plugins ? INT64_MAX : border, [&] {
    arm_failure(true);
    first_calls(device);
    arm_failure(false);
    EXPECT(first_calls(device) == TOPS_OK);
    const Findings found = findings();
    if (found.digest != expected.digest) give_up("discovery found something else");
    EXPECT(found.blocks == expected.blocks || failed_in_loader);
  });
}

void pool() {
  Probe probe(4, 0);
  fail_each_allocation(0, INT64_MAX, [&] {
    arm_failure(true);
    probe.run();
    arm_failure(false);
    EXPECT(has_threads(4));
  });
}

void exception() {
  if (dlsym(RTLD_DEFAULT, "__cxa_throw") != nullptr)
    leave(kCannotRun, "this program was linked to libstdc++");
  const auto call = [](void*) -> void* {
    plan_failure(0, Failing::AllFromThere);
    arm_failure(true);
    EXPECT(first_calls("cpu") == TOPS_ERROR_MEMORY);
    arm_failure(false);
    return nullptr;
  };
  pthread_t thread{};
  EXPECT(first_calls("cpu") == TOPS_OK && pthread_create(&thread, nullptr, call, nullptr) == 0);
  pthread_join(thread, nullptr);
}

// ---- OpenMP's teams --------------------------------------------------------------------------------------

void set_limit(int resource, rlim_t most) {
  rlimit limit{};
  EXPECT(getrlimit(resource, &limit) == 0);
  limit.rlim_cur = most < limit.rlim_max ? most : limit.rlim_max;
  EXPECT(setrlimit(resource, &limit) == 0);
}

int64_t mapped_bytes() {
  std::array<char, 32> pages{};
  std::FILE* file = std::fopen("/proc/self/statm", "r");
  EXPECT(file != nullptr && std::fgets(pages.data(), pages.size(), file) != nullptr);
  std::fclose(file);
  return std::strtoll(pages.data(), nullptr, 10) * sysconf(_SC_PAGESIZE);
}

void short_of_memory(bool of_heap, int64_t room) {
  Probe four(4, 0);
  Probe two(2, 0);
  of_heap ? limit_heap(heap_use().bytes + room) : set_limit(RLIMIT_AS, mapped_bytes() + room);
  for (Probe* probe : {&four, &two, &four}) probe->run();
  of_heap ? limit_heap(INT64_MAX) : set_limit(RLIMIT_AS, RLIM_INFINITY);
  EXPECT(has_threads(4));
}

// No thread can have a stack this large.
void refuse_all_threads() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{1} << 60);
  EXPECT(pthread_setattr_default_np(&attributes) == 0);
}

void short_of_threads(int64_t room) {
  constexpr int kCallers = 4;
  EXPECT(Probe(1, 0).run() == 1);
  // RLIMIT_NPROC counts a user's threads, and never root's: so become a user who has no others.
  if ((geteuid() == 0 ? setuid(0x7f000000 + getpid()) : unshare(CLONE_NEWUSER)) != 0)
    leave(kCannotRun, "this process cannot become a user of its own");
  static pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, nullptr, kCallers + 1);
  const auto call = [](void*) -> void* {
    Probe probe(3, 0);
    pthread_barrier_wait(&barrier);
    EXPECT(probe.run() > 0);
    return nullptr;
  };
  std::array<pthread_t, kCallers> callers{};
  for (pthread_t& caller : callers) EXPECT(pthread_create(&caller, nullptr, call, nullptr) == 0);
  set_limit(RLIMIT_NPROC, 1 + kCallers + room);
  pthread_barrier_wait(&barrier);
  for (const pthread_t caller : callers) pthread_join(caller, nullptr);
}

void region() {
  using Parallel = void (*)(void (*)(void*), void*, unsigned, unsigned);
  const auto parallel = reinterpret_cast<Parallel>(dlsym(library, "GOMP_parallel"));
  if (parallel == nullptr) leave(kCannotRun, "the library was built without OpenMP");
  EXPECT(has_threads(4));
  refuse_all_threads();
  parallel([](void*) { EXPECT(Probe(4, 0).run() == 1); }, nullptr, 1, 0);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  if (!can_watch_heap()) leave(kCannotRun, "malloc and the limits are not this program's to change");
  EXPECT(load(argv[1]));
  const std::string_view mode = argv[2];
  const int64_t amount = argc > 3 ? std::strtoll(argv[3], nullptr, 10) : 0;
  const bool needs_memory_for_openmp =
      mode == "core" || mode == "plugins" || mode == "pool" || mode == "heap" || mode == "addresses";
  if (needs_memory_for_openmp && dlsym(library, "__kmpc_fork_call") != nullptr)
    leave(kCannotRun, "LLVM's OpenMP runtime aborts when it cannot allocate, and is not guarded");
  if (mode == "core" || mode == "plugins") {
    first_call(mode == "plugins");
  } else if (mode == "pool") {
    pool();
  } else if (mode == "exception") {
    exception();
  } else if (mode == "heap" || mode == "addresses") {
    short_of_memory(mode == "heap", amount);
  } else if (mode == "threads") {
    short_of_threads(amount);
  } else if (mode == "regrow") {
    EXPECT(has_threads(4) && has_threads(2));
    refuse_all_threads();
    EXPECT(Probe(4, 0).run() > 0);
  } else if (mode == "region") {
    region();
  } else if (mode == "plain") {
    EXPECT(has_threads(4));
  } else {
    return 2;
  }
}
