#include "platform/thread_count.h"

#include <algorithm>

#include "base/checked.h"
#include "platform/affinity.h"
#include "platform/fork.h"
#include "platform/system.h"

namespace tops {
namespace {

int64_t processors_for(std::string_view quota, std::string_view period) {
  const int64_t time = leading_number(quota);  // "max" and -1 mean no limit
  const int64_t per = leading_number(period);
  return time > 0 && per > 0 ? ceil_div(time, per) : kMaxThreads;
}

int64_t quota_v2(const std::string& folder) {
  const std::string text = read_text(folder + "/cpu.max");
  const auto fields = split(text, ' ');
  return processors_for(fields.front(), fields.size() > 1 ? fields[1] : "");
}

int64_t quota_v1(const std::string& folder) {
  return processors_for(read_text(folder + "/cpu.cfs_quota_us"), read_text(folder + "/cpu.cfs_period_us"));
}

// In a container the group's path may not exist, its own folder being mounted as the root; the walk ends
// there.
int64_t tightest(const std::string& mount, std::string_view group, int64_t (*quota)(const std::string&)) {
  int64_t least = quota(mount);
  for (; group.size() > 1 && group.front() == '/'; group = group.substr(0, group.rfind('/'))) {
    least = std::min(least, quota(concat(mount, group)));
  }
  return least;
}

int64_t usable_processors(const std::string& root) {
  return std::min<int64_t>(Affinity::allowed().count(), cgroup_quota(root));
}

}  // namespace

int64_t cgroup_quota(const std::string& root) {
  const std::string mount = root + "/sys/fs/cgroup";
  const std::string groups = read_text(root + "/proc/self/cgroup");
  int64_t least = kMaxThreads;
  for (const std::string_view line : split(groups, '\n')) {
    const auto fields = split(line, ':');  // id:controllers:path, and the path may hold colons
    if (fields.size() < 3) continue;
    const std::string_view controllers = fields[1];
    const std::string_view group = line.substr(fields[0].size() + controllers.size() + 2);
    if (controllers.empty()) {
      least = std::min(least, tightest(mount, group, quota_v2));
    } else if (std::ranges::count(split(controllers, ','), "cpu") > 0) {
      least = std::min({least, tightest(concat(mount, "/", controllers), group, quota_v1),
                        tightest(mount + "/cpu", group, quota_v1)});
    }
  }
  return least;
}

int processor_count() {
  return made_once([] { return static_cast<int>(std::max<int64_t>(usable_processors(""), 1)); });
}

int default_thread_count(const std::string& root) {
  int64_t count = leading_number(environment("OMP_NUM_THREADS"));
  if (count < 1) count = usable_processors(root);
  return static_cast<int>(std::clamp<int64_t>(count, 1, kMaxThreads));
}

}  // namespace tops
