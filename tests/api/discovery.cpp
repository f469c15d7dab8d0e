// Discovery and other things that happen once, each in a new process that opens the library with dlopen.
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "api/support.h"
#include "runtime/thread_count.h"
#include "support/scratch_folder.h"

namespace tops::test {
namespace {

namespace fs = std::filesystem;

class Host {
 protected:
  // The standard output and error of the host program, run in the scratch folder.
  std::string run(const std::string& settings, const std::string& library = LIBRARY_FILE,
                  const char* mode = "report") const {
    const std::string line = "cd '" + root.string() + "' && env -u TENSOROPS_PLUGIN_PATH -u TENSOROPS_CPU " +
                             "-u OMP_NUM_THREADS " + settings + " " EMULATOR " '" HOST_PROGRAM "' '" +
                             library + "' " + mode + " 2>&1";
    std::FILE* pipe = popen(line.c_str(), "r");
    REQUIRE(pipe != nullptr);
    std::string output = "\n";
    for (std::array<char, 1024> chunk{}; std::fgets(chunk.data(), chunk.size(), pipe);)
      output += chunk.data();
    INFO(output);
    REQUIRE(pclose(pipe) == 0);
    return output;
  }

  std::string searching(const std::string& folders) const {
    return run("TENSOROPS_PLUGIN_PATH='" + folders + "'");
  }

  fs::path place(const std::string& path) const {
    fs::create_directories((root / path).parent_path());
    return root / path;
  }
  void add_plugin(const std::string& path, const std::string& variant = "variant") const {
    fs::copy_file(BINARY_FOLDER "/variants/" + variant + ".so", place(path));
  }
  void write(const std::string& path, const char* text) const { std::ofstream(place(path)) << text; }

  ScratchFolder scratch;
  fs::path root = fs::canonical(scratch.path());
};

bool has(const std::string& output, const std::string& text) {
  return output.find(text) != std::string::npos;
}

// What follows `start`, up to the end of its line.
std::string rest_of_line(const std::string& output, const std::string& start) {
  const size_t found = output.find(start);
  if (found == std::string::npos) return "no line with " + start;
  return output.substr(found + start.size(), output.find('\n', found + 1) - found - start.size());
}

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

TEST_CASE_METHOD(Host, "a broken plugin is skipped whole, with the reason") {
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"refuses", "no licence today"},
      {"no_description", "description is null"},
      {"wrong_abi", "ABI version 2, not 1"},
      {"no_size", "size 0"},
      {"no_inference", "no inference"},
      {"variadic_first", "only the last"},
      {"bad_default", "'n' must be an integer"},
      {"takes_add", "op 'add' is already registered"},
      {"null_kernels", "kernels is null"},
      {"half_driver", "lacks a function"},
      {"no_entry", "does not export tops_plugin_open"},
#ifdef __ELF__  // elsewhere the loader finds these, in its own words
      {"text", "not a shared library"},
      {"empty", "not a shared library"},
      {"cut_early", "truncated"},
      {"cut_late", "truncated"},
#endif
      {"folder", "not a regular file"},
      {"dangling", "No such file"}};
  for (size_t i = 0; i < 10; ++i) add_plugin(faults[i].first + ".so");
  add_plugin("no_entry.so", "no_entry");
  write("text.so", "This is long enough to hold an ELF header, and yet it is nothing of the kind.");
  write("empty.so", "");
  write("folder.so/file", "");
  fs::create_symlink("nowhere", root / "dangling.so");
  for (const auto& [name, bytes] : {std::pair{"cut_early.so", 100}, std::pair{"cut_late.so", 2000}}) {
    add_plugin(name);
    fs::resize_file(root / name, bytes);
  }
  add_plugin("sound_and_older.so");
  add_plugin("not_a_plugin.txt");

  const std::string output = searching(root);
  for (const auto& [name, reason] : faults) {
    const std::string line = rest_of_line(output, "skipped " + (root / name).string() + ".so: ");
    CAPTURE(name, line);
    CHECK(has(line, reason));
    CHECK(!(has(output, "\nop " + name) || has(output, "\nbackend " + name)));
  }
  CHECK(has(output, "\nop sound_and_older: sound_and_older/0 sound_and_older/1\n"));
  CHECK(!has(output, "not_a_plugin"));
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

TEST_CASE_METHOD(Host, "the tightest cgroup quota counts, rounded up") {
  CHECK(cgroup_quota(root) == kMaxThreads);
  write("proc/self/cgroup", "0::/outer/inner\n");
  write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  CHECK(cgroup_quota(root) == kMaxThreads);
  write("sys/fs/cgroup/outer/cpu.max", "250000 100000\n");
  CHECK(cgroup_quota(root) == 3);

  write("proc/self/cgroup", "5:cpuset:/outer\n4:cpu,cpuacct:/not/mounted\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  CHECK(cgroup_quota(root) == kMaxThreads);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  CHECK(cgroup_quota(root) == 1);
}

constexpr const char* kTwoThreads = "OMP_NUM_THREADS=2 TENSOROPS_PLUGIN_PATH='" BINARY_FOLDER "/plugins'";

TEST_CASE_METHOD(Host, "work goes on when the system refuses threads") {
#ifndef __GLIBC__
  SKIP("only glibc can be made to refuse them");
#endif
  CHECK(run(kTwoThreads, LIBRARY_FILE, "starved") == "\ntwo threads: no\n");
}

TEST_CASE_METHOD(Host, "the library may be closed after threaded work", "[fork]") {
  CHECK(run(kTwoThreads, LIBRARY_FILE, "close") == "\ntwo threads: yes\n");
}

TEST_CASE_METHOD(Host, "the library may first be loaded in the child of an OpenMP program", "[fork]") {
  CHECK(run(kTwoThreads, LIBRARY_FILE, "fork") == "\ntwo threads: yes\n");
}

}  // namespace
}  // namespace tops::test
