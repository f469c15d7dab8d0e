#include "recording.h"

namespace tops::python {
namespace {

// Each plan holds its memory, so few are kept: enough for this many calls that have nothing in common.
constexpr size_t kFewCalls = 32;
// Short recordings are kept for more calls. One takes about six times the bytes of its key.
constexpr size_t kManyCalls = 128;
constexpr size_t kMaxKeyBytes = 2 << 20;

}  // namespace

std::shared_ptr<SharedPlan> RecordingCache::Use::find_plan(std::string_view key) const {
  std::shared_ptr<SharedPlan> plan = cache_.plans_.find(key);
  return plan && plan->key.size() == key.size() ? plan : nullptr;
}

void RecordingCache::Use::keep(const std::shared_ptr<Recording>& recording, bool is_new) {
  RecentEntries<Recording>& all = cache_.recordings_;
  all.note_use(*recording, call_, recording_count_);
  if (!is_new) return;
  all.add(recording);
  while (all.exceeds(all.key_bytes() > kMaxKeyBytes ? kFewCalls : kManyCalls)) all.drop_least_recent();
}

void RecordingCache::Use::keep(const std::shared_ptr<SharedPlan>& plan, bool is_new) {
  RecentEntries<SharedPlan>& all = cache_.plans_;
  all.note_use(*plan, call_, plan_count_);
  if (!is_new) return;
  ++cache_.compile_count_;
  all.add(plan);
  while (all.exceeds(kFewCalls)) all.drop_least_recent();
}

int64_t RecordingCache::arena_bytes() const {
  int64_t bytes = 0;
  for (const auto& [key, plan] : plans_.all()) bytes += plan->executable.usage().arena_bytes;
  return bytes;
}

}  // namespace tops::python
