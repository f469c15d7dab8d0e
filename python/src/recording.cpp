#include "recording.h"

#include <algorithm>

namespace tops::python {

std::shared_ptr<Recording> RecordingCache::find(std::string_view start) const {
  const auto found = recordings_.lower_bound(start);
  return found != recordings_.end() && found->first.starts_with(start) ? found->second : nullptr;
}

void RecordingCache::keep(const std::shared_ptr<Recording>& recording, bool is_new, Use& use) {
  if (std::exchange(recording->last_call, use.call) != use.call)
    max_per_call_ = std::max(max_per_call_, ++use.recordings);
  if (!is_new) return;
  recordings_.emplace(recording->key, recording);
  if (recordings_.size() <= kMaxCalls * max_per_call_) return;
  // Releasing a plan lets other threads run, so it leaves the map first.
  const auto dropped = recordings_.extract(
      std::ranges::min_element(recordings_, {}, [](const auto& entry) { return entry.second->last_call; }));
}

}  // namespace tops::python
