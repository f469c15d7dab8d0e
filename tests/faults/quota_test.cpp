// A cgroup's CPU quota.
#include "platform/thread_count.h"
#include "support/host_process.h"

namespace tops::test {
namespace {

// The next two read a made-up tree, since a real cgroup takes privileges.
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

TEST_CASE_METHOD(Host, "a quota limits the default thread count") {
  unsetenv("OMP_NUM_THREADS");
  if (default_thread_count(root) == 1) SKIP("this process has one processor anyway");
  write("sys/fs/cgroup/job/cpu.max", "100000 100000\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "100000\n");
  write("proc/self/cgroup", "0::/job\n");
  CHECK(default_thread_count(root) == 1);
  write("proc/self/cgroup", "1:cpu:/job\n0::/\n");
  CHECK(default_thread_count(root) == 1);
}

#ifdef __linux__
bool set(const fs::path& file, const std::string& value) {
  return fs::exists(file) && (std::ofstream(file) << value).flush().good();
}

// A group below this process's own, with a quota of one processor. It is removed at the end.
class Subgroup {
 public:
  Subgroup(const std::string& mount, const std::string& own_group, const char* file, const char* quota)
      : folder_(mount + own_group + "/tensorops-test-" + std::to_string(getpid())) {
    std::error_code ignored;
    is_made_ =
        fs::exists(mount + own_group + "/cgroup.procs", ignored) && fs::create_directory(folder_, ignored);
    is_ready_ = is_made_ && set(folder_ / file, quota);
  }
  Subgroup(const Subgroup&) = delete;
  Subgroup& operator=(const Subgroup&) = delete;
  ~Subgroup() {
    if (is_made_) rmdir(folder_.c_str());
  }

  bool enter() const { return is_ready_ && set(folder_ / "cgroup.procs", "0"); }

 private:
  fs::path folder_;
  bool is_made_;
  bool is_ready_;
};

TEST_CASE("a process in a real cgroup with a quota of one processor has one thread") {
  unsetenv("OMP_NUM_THREADS");
  const auto threads = [] { return tops_stream_threads(Stream(0).get()); };
  if (threads() == 1) SKIP("this process has one processor anyway");
  const std::string groups = "\n" + read_file("/proc/self/cgroup");
  const char* version_1 = has(groups, ":cpu:") ? ":cpu:" : ":cpu,cpuacct:";
  const Subgroup group =
      has(groups, version_1)
          ? Subgroup("/sys/fs/cgroup/cpu", rest_of_line(groups, version_1), "cpu.cfs_quota_us", "100000")
          : Subgroup("/sys/fs/cgroup", rest_of_line(groups, "\n0::"), "cpu.max", "100000 100000");
  const int found = in_child([&] { return group.enter() ? std::min(threads(), 2) : kCannotRun; });
  if (found == kCannotRun) SKIP("this process may not make a cgroup");
  CHECK(found == 1);
}
#endif

}  // namespace
}  // namespace tops::test
