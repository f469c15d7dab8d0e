// How many threads the process should use.
#pragma once

#include <cstdint>
#include <string>

namespace tops {

inline constexpr int kMaxThreads = 1024;

// OMP_NUM_THREADS if it is set, else the least of the affinity mask and the cgroup quota. `root` goes in
// front of /proc and /sys.
int default_thread_count(const std::string& root = "");

// The least of the affinity mask and the cgroup quota, as they were at the first call.
int processor_count();

// The tightest quota on this process's cgroups and their ancestors, in whole processors; kMaxThreads if there
// is none.
int64_t cgroup_quota(const std::string& root);

}  // namespace tops
