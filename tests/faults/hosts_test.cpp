// Hosts that load the library in awkward ways, or on a system that is short of something.
#include <dlfcn.h>
#include <sched.h>

#include <catch2/generators/catch_generators.hpp>

#include "platform/thread_count.h"
#include "support/host_process.h"
#include "support/sanitizers.h"

namespace tops::test {
namespace {

class Hosts : public Host {
 protected:
  // The programs check for themselves, and the library must not print.
  void passes(const char* program, const std::string& arguments, const std::string& settings = "",
              const std::string& library = LIBRARY_FILE) const {
    const std::string output = run_program("TENSOROPS_PLUGIN_PATH='" BINARY_FOLDER "/plugins' " + settings,
                                           program, "'" + library + "' " + arguments);
    CHECK(output == "\n");  // apart, since a skip from inside a check would count as a failure
  }
};

TEST_CASE_METHOD(Hosts, "the library is opened, used on threads and closed 100 times") {
  passes(AWKWARD_HOST, "reload");
}

TEST_CASE_METHOD(Hosts, "the library works beside either OpenMP runtime, and in the child of its user") {
#ifdef HAS_THREAD_SANITIZER
  SKIP("ThreadSanitizer does not see OpenMP's barriers, and allows a forked child no threads");
#endif
  const std::string runtime = GENERATE("libgomp.so.1", "libomp.so.5");
  for (const char* mode : {"global ", "local ", "fork "}) passes(AWKWARD_HOST, mode + runtime);
}

#ifdef STARVED_HOST

// As in a wheel: under a name of its own, so that it is loaded beside the system's.
std::string renamed_libgomp() {
  void* runtime = dlopen("libgomp.so.1", RTLD_LAZY);
  Dl_info info{};
  if (runtime == nullptr || dladdr(dlsym(runtime, "GOMP_parallel"), &info) == 0) SKIP("there is no libgomp");
  std::string bytes = read_file(info.dli_fname);
  const std::string name = "libgomp.so.1";
  for (size_t at = bytes.find(name); at != std::string::npos; at = bytes.find(name, at))
    bytes[at + name.size() - 1] = '9';
  return bytes;
}

TEST_CASE_METHOD(Hosts, "every allowed processor is used after a runtime has bound the main thread") {
#ifdef HAS_THREAD_SANITIZER
  SKIP("ThreadSanitizer allows a forked child no threads");
#endif
  cpu_set_t mask;
  REQUIRE(sched_getaffinity(0, sizeof mask, &mask) == 0);
  if (cgroup_quota("") < CPU_COUNT(&mask)) SKIP("a quota limits the threads");
  std::string list;
  int last = 0;
  for (int i = 0; i < CPU_SETSIZE; ++i) {
    if (CPU_ISSET(i, &mask)) list += std::to_string(last = i) + ",";
  }
  list.pop_back();
  write("libgomp-wheel.so.9", renamed_libgomp());
  const std::string runtime = GENERATE("./libgomp-wheel.so.9", "libgomp.so.1", "libomp.so.5");
  const std::string taskset = "OMP_PROC_BIND=true taskset -c " + std::to_string(last);
  for (const std::string& setting : {std::string("OMP_PROC_BIND=true OMP_PLACES=threads"),
                                     std::string("OMP_PLACES=threads"), "GOMP_CPU_AFFINITY=" + list, taskset})
    passes(AWKWARD_HOST, "bound " + runtime,
           "KMP_WARNINGS=0 " + setting);  // of listed processors that it lacks
}

TEST_CASE_METHOD(Hosts, "a child works that was forked during another thread's first call") {
#ifdef HAS_THREAD_SANITIZER
  SKIP("ThreadSanitizer allows a forked child no threads");
#endif
  passes(AWKWARD_HOST, "first");
}

TEST_CASE_METHOD(Hosts, "after any allocation of the first call has failed, the next finds all") {
  SECTION("in the core") {
    fs::copy_file(LIBRARY_FILE, place("alone.so"));
    passes(STARVED_HOST, "core", "TENSOROPS_PLUGIN_PATH=", place("alone.so"));
  }
  SECTION("with plugins") {
    add_plugin("refuses.so");
    add_plugin("sound.so");
    passes(STARVED_HOST, "plugins",
           "TENSOROPS_PLUGIN_PATH='" BINARY_FOLDER "/plugins:" + root.string() + "'");
  }
}

TEST_CASE_METHOD(Hosts, "the library's own threads start, whichever allocation fails") {
  passes(STARVED_HOST, "pool");
}

TEST_CASE_METHOD(Hosts, "in a host without libstdc++, a thread's first error may be a lack of memory") {
  passes(STARVED_HOST, "exception");
}

TEST_CASE_METHOD(Hosts, "threaded work ends no process, however little memory is left") {
  for (int64_t bytes = 0; bytes < 1 << 20; bytes += 200 + bytes / 2)
    passes(STARVED_HOST, "heap " + std::to_string(bytes));
  // Around each of the three stacks that the team needs.
  for (int64_t bytes = 0; bytes < 2 << 20; bytes += 100 << 10)
    passes(STARVED_HOST, "addresses " + std::to_string(bytes), "OMP_STACKSIZE=256k");
}

TEST_CASE_METHOD(Hosts, "callers that start their teams at once stay within RLIMIT_NPROC") {
  for (int round = 0; round < 3; ++round) {
    for (int room = 0; room <= 8; ++room) passes(STARVED_HOST, "threads " + std::to_string(room));
  }
}

TEST_CASE_METHOD(Hosts, "work goes on when OpenMP could not start its threads") {
  SECTION("that it once had") { passes(STARVED_HOST, "regrow"); }
  SECTION("inside the host's region of one thread") { passes(STARVED_HOST, "region"); }
  SECTION("with the stacks that it is told to use") {
    passes(STARVED_HOST, "plain", "OMP_STACKSIZE=1000000G");
  }
}

#endif

}  // namespace
}  // namespace tops::test
