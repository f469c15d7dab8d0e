// The parallel loops of one step of a plan, for its profile.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace tops {

class LoopTimes {
 public:
  // All the loops that had one number of tasks.
  struct Entry {
    int64_t tasks;
    int64_t loops;
    double seconds;
  };

  // It cannot fail, as parallel_for cannot. When the list is full, a loop joins the entry that is nearest.
  void add(int64_t tasks, double seconds) noexcept {
    const auto distance = [tasks](const Entry& entry) {
      return std::max(entry.tasks, tasks) - std::min(entry.tasks, tasks);
    };
    const std::span used = std::span(entries_).first(count_);
    const auto nearest = std::ranges::min_element(used, {}, distance);
    if (count_ < entries_.size() && (used.empty() || nearest->tasks != tasks)) {
      entries_[count_++] = {tasks, 1, seconds};
    } else {
      *nearest = {nearest->tasks, nearest->loops + 1, nearest->seconds + seconds};
    }
  }

  std::span<const Entry> entries() const { return std::span(entries_).first(count_); }

 private:
  std::array<Entry, 16> entries_ = {};
  size_t count_ = 0;
};

}  // namespace tops
