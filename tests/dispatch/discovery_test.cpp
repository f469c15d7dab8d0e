// Discovery and other things that happen once, each in a new process that opens the library with dlopen.
#include <sched.h>

#include "support/host_process.h"

namespace tops::test {
namespace {

TEST_CASE_METHOD(Host, "plugins are found beside the library's real file, wherever that is") {
  fs::copy_file(LIBRARY_FILE, place("old/libtensorops.so.1"));
  add_plugin("old/tensorops/beside.so");
  add_plugin("tensorops/in_current_folder.so");
  add_plugin("links/tensorops/beside_link.so");
  fs::rename(root / "old", root / "new tree");
  fs::create_symlink("../new tree/libtensorops.so.1", root / "links/libtensorops.so");

  for (const std::string path : {"new tree/libtensorops.so.1", "links/libtensorops.so"}) {
    for (const std::string& library : {(root / path).string(), "./" + path}) {
      const std::string output = run("", library);
      CAPTURE(library, output);
      CHECK(has(output, "loaded " + root.string() + "/new tree/tensorops/beside.so: beside\n"));
      CHECK(has(output, "\nop beside: beside/0 beside/1\n"));
      CHECK(!(has(output, "in_current_folder") || has(output, "beside_link")));
    }
  }
}

TEST_CASE_METHOD(Host, "the core works alone") {
  fs::copy_file(LIBRARY_FILE, place("libtensorops.so.1"));
  const std::string output = run("", "./libtensorops.so.1");
  CHECK(has(rest_of_line(output, "/tensorops: "), "cannot be read"));
  const std::string backends = rest_of_line(output, "\nop negative:");
  CHECK((backends.starts_with(" sse2/0") || backends.starts_with(" neon/0")));
}

TEST_CASE_METHOD(Host, "the search path is walked in order, and never relative") {
  add_plugin("first/twin.so");
  add_plugin("first/z_late.so");
  add_plugin("first/a_early.so");
  add_plugin("first/no_device.so");
  add_plugin("second/twin.so");
  add_plugin("near/relative.so");
  add_plugin("here.so");
  const std::string first = root / "first";
  const std::string second = root / "second";
  const std::string output =
      searching(first + "::near:.:" + second + "/:" + first + "-missing:" + first + "/.");
  INFO(output);
  CHECK(has(output, "loaded " + first + "/twin.so"));
  CHECK(has(output, "skipped " + second + "/twin.so: op 'twin' is already registered"));
  CHECK(has(output, "skipped " + first + "/./twin.so: the same file was already opened"));
  CHECK(has(output, "skipped " + first + "-missing: the folder cannot be read"));
  CHECK(has(output, "skipped near: entries of TENSOROPS_PLUGIN_PATH must be absolute"));
  CHECK(!(has(output, "relative") || has(output, "here.so")));
  CHECK(output.find("a_early.so") < output.find("z_late.so"));
  CHECK(has(output, "\nop z_late: a_early/0 z_late/0 z_late/1\n"));
  CHECK(has(output, "backend 'no_device' is unused: no driver for 'unheard'"));
}

TEST_CASE_METHOD(Host, "a kernel for an op that nothing defines is noted") {
  add_plugin("early.so");
  CHECK(has(searching(root), "early.so: the kernel for 'z_late' is unused"));
}

TEST_CASE_METHOD(Host, "TENSOROPS_CPU caps the tier") {
  const std::string all = run("");
  const std::string unknown = run("TENSOROPS_CPU=avx3");
  CHECK(has(unknown, "skipped TENSOROPS_CPU: ignored: unknown tier 'avx3'"));
  CHECK(rest_of_line(unknown, "\nop add:") == rest_of_line(all, "\nop add:"));
#ifdef __x86_64__
  // Stand-ins, so that this does not depend on which tiers were built.
  fs::copy_file(LIBRARY_FILE, place("libtensorops.so.1"));
  add_plugin("tensorops/cpu-avx2.so");
  add_plugin("tensorops/cpu-avx512.so");
  const auto tiers = [&](const std::string& cap) {
    const std::string output = run("TENSOROPS_CPU=" + cap, "./libtensorops.so.1");
    const bool avx512 = has(output, "backend cpu-avx512");
    CHECK(avx512 != has(output, "skipped " + (root / "tensorops/cpu-avx512.so: ").string()));
    return std::pair(has(output, "backend cpu-avx2"), avx512);
  };
  const bool avx2 = has(all, "processor has avx2");
  const bool avx512 = has(all, "processor has avx512");
  CHECK(tiers("") == std::pair(avx2, avx512));
  CHECK(tiers("avx512") == std::pair(avx2, avx512));
  CHECK(tiers("avx2") == std::pair(avx2, false));
  CHECK(tiers("sse2") == std::pair(false, false));
#endif
}

TEST_CASE_METHOD(Host, "the default thread count follows OMP_NUM_THREADS and the affinity mask") {
  CHECK(rest_of_line(run("OMP_NUM_THREADS=7,2"), "\nthreads ") == "7");
#ifdef __linux__
  cpu_set_t saved;
  cpu_set_t one;
  REQUIRE(sched_getaffinity(0, sizeof saved, &saved) == 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
  const std::string pinned = run("");
  sched_setaffinity(0, sizeof saved, &saved);
  CHECK(rest_of_line(pinned, "\nthreads ") == "1");
#endif
}

}  // namespace
}  // namespace tops::test
