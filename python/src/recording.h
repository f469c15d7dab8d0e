// What a compiled function keeps between its calls: the recordings of its tapes, which are of exact sizes,
// and the plans that run those, each of which serves many sizes. The interpreter's lock guards both.
#pragma once

#include <map>
#include <string>

#include "plan.h"
#include "steps.h"

namespace tops::python {

struct Recording {
  std::string key;  // all that the steps depend on; no step's part is the start of another's
  std::vector<Step> steps;
  std::vector<TensorRef> layouts;  // a placeholder for each value, or null for a scalar
  int64_t last_call = 0;
};

// What a plan allows one group of its outline's numbers to do.
enum class Freedom : uint8_t { Fixed, Varies, DecidesShape };

// A plan for all the tapes of one structure whose numbers differ from its own only where they are free to.
struct SharedPlan {
  std::string key;
  std::vector<int64_t> numbers;
  std::vector<Freedom> freedoms;  // for each group
  std::vector<ValueId> inputs;    // which follow the sizes
  Executable executable;
  int64_t last_call = 0;
};

// How one recording runs a shared plan. It lapses when the plan is dropped, or is replaced by a wider one.
struct Launch {
  std::weak_ptr<SharedPlan> plan;
  std::vector<TensorRef> sizes;
};

// Entries by their keys. Destroying a plan lets other threads run, so an entry always leaves the map first.
template <class Entry> class RecentEntries {
 public:
  // Any entry whose key starts with this, or null.
  std::shared_ptr<Entry> find(std::string_view start) const {
    const auto found = entries_.lower_bound(start);
    return found != entries_.end() && found->first.starts_with(start) ? found->second : nullptr;
  }

  // `count` is how many entries the call has used so far.
  void note_use(Entry& entry, int64_t call, size_t& count) {
    if (std::exchange(entry.last_call, call) != call) max_per_call_ = std::max(max_per_call_, ++count);
  }

  // It replaces any of the same key.
  void add(const std::shared_ptr<Entry>& entry) {
    const auto replaced = entries_.extract(entry->key);
    if (replaced) key_bytes_ -= entry->key.size();
    entries_.emplace(entry->key, entry);
    key_bytes_ += entry->key.size();
  }

  // Whether there are more than this many calls would need if they had nothing in common.
  bool exceeds(size_t calls) const { return entries_.size() > calls * max_per_call_; }

  void drop_least_recent() {
    const auto dropped = entries_.extract(
        std::ranges::min_element(entries_, {}, [](const auto& entry) { return entry.second->last_call; }));
    key_bytes_ -= dropped.key().size();
  }

  size_t key_bytes() const { return key_bytes_; }
  const auto& all() const { return entries_; }

 private:
  std::map<std::string_view, std::shared_ptr<Entry>> entries_;
  size_t key_bytes_ = 0;
  size_t max_per_call_ = 1;
};

class RecordingCache {
 public:
  // The cache as one call of the function uses it.
  class Use {
   public:
    explicit Use(RecordingCache& cache) : cache_(cache), call_(++cache.call_count_) {}

    uint32_t trades() const { return cache_.trades_; }
    std::shared_ptr<Recording> find_recording(std::string_view start) const {
      return cache_.recordings_.find(start);
    }
    std::shared_ptr<SharedPlan> find_plan(std::string_view key) const;
    // These add the entry if it is new, and then drop those that have gone unused for longest.
    void keep(const std::shared_ptr<Recording>& recording, bool is_new);
    void keep(const std::shared_ptr<SharedPlan>& plan, bool is_new);

   private:
    RecordingCache& cache_;
    int64_t call_;
    size_t recording_count_ = 0;
    size_t plan_count_ = 0;
  };

  // All its plans allow these tops_trade bits.
  explicit RecordingCache(uint32_t trades) : trades_(trades) {}

  int64_t compile_count() const { return compile_count_; }
  size_t plan_count() const { return plans_.all().size(); }
  size_t recording_count() const { return recordings_.all().size(); }
  int64_t arena_bytes() const;

 private:
  uint32_t trades_;
  RecentEntries<Recording> recordings_;
  RecentEntries<SharedPlan> plans_;
  int64_t call_count_ = 0;
  int64_t compile_count_ = 0;
};

}  // namespace tops::python
