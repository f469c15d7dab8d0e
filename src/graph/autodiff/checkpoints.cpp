#include "graph/autodiff/checkpoints.h"

namespace tops::graph {

Id Recomputation::operand_for(int at, Id value) {
  value = from_checkpoint(at, value);
  if (!is_lost(value)) return value;
  for (const int maker : makers_of(value)) restore_node(maker);
  return restored(value);
}

// ---- Checkpoints

Id Recomputation::from_checkpoint(int at, Id value) {
  const auto checkpoint = std::ranges::upper_bound(checkpoints_, at, {}, &Checkpoint::end);
  if (checkpoint == checkpoints_.end() || checkpoint->first > at || !r_.is_intermediate(value)) return value;
  if (history_.producer(value) < checkpoint->first) return value;
  if (repeated_checkpoint_ != &*checkpoint) repeat(*checkpoint);
  return repeated(value);
}

// One that has since changed what the command read, or null.
const History::Write* Recomputation::later_write(int at) const {
  for (const Id value : r_.nodes[at].reads) {
    const History::Write* write = history_.last_write(value, at);
    if (write != nullptr && !r_.is_patch(write->value)) return write;
  }
  return nullptr;
}

// Whether the command would give the same results now, and do nothing else. Other ranks would have to repeat
// a collective too, and a dynamic op would cost another wait for its size.
bool Recomputation::can_repeat(int at) const {
  const Node& node = r_.nodes[at];
  const auto makes_result = [&](Id value) {
    return value == kNoId ||
           ((r_.is_defined_by_write(value) || r_.is_patch(value)) && !r_.is_past_output(value));
  };
  return !node.is_collective() && !node.is_dynamic() && std::ranges::all_of(node.writes, makes_result) &&
         later_write(at) == nullptr;
}

// All that can be repeated is, and the compiler drops what no gradient needs.
void Recomputation::repeat(const Checkpoint& checkpoint) {
  repeated_checkpoint_ = &checkpoint;
  repeated_ = {};
  // A result is kept if one of the commands that make it cannot be repeated. Its patches come last.
  std::unordered_set<Id> kept;
  const auto writes_kept = [&](int at) {
    return std::ranges::any_of(r_.nodes[at].writes,
                               [&](Id value) { return kept.contains(r_.buffer_of(value)); });
  };
  std::vector<int> positions;
  for (int at = checkpoint.end - 1; at >= checkpoint.first; --at) {
    if (r_.nodes[at].is_view() || (can_repeat(at) && !writes_kept(at))) {
      positions.push_back(at);
    } else {
      r_.for_each_buffer(r_.nodes[at].writes, [&](Id, Id buffer) { kept.insert(buffer); });
    }
  }
  for (auto at = positions.rbegin(); at != positions.rend(); ++at) {
    if (!writes_kept(*at)) repeat_node(*at);
  }
}

void Recomputation::repeat_node(int at) {
  Node node = r_.nodes[at];
  if (node.is_view()) {
    const Id source = repeated(node.reads[0]);
    if (source != node.reads[0]) note_repeated(node.writes[0], r_.add_view(source, node.view));
    return;
  }
  for (Id& value : node.reads) value = repeated(value);
  for (Id& value : node.writes) {
    if (r_.is_defined_by_write(value)) note_repeated(value, r_.add_twin(value));
    value = repeated(value);
  }
  r_.add_node(std::move(node));
}

Id Recomputation::repeated(Id value) const {
  const auto found = repeated_.find(value);
  return found != repeated_.end() ? found->second : value;
}

void Recomputation::note_repeated(Id value, Id again) {
  mark_repeat(value, again);
  repeated_.emplace(value, again);
}

void Recomputation::mark_repeat(Id value, Id again) {
  r_.values[again].original = r_.original(value);
  r_.values[again].is_patch = r_.is_patch(value);
}

// ---- Lost results

bool Recomputation::is_lost(Id value) const {
  if (!r_.is_intermediate(value) || r_.is_past_output(value)) return false;
  const int producer = history_.producer(r_.buffers[r_.buffer_of(value)].whole);
  return producer != History::kNever && std::cmp_less(producer, r_.past);
}

// The positions of the commands that make it, with those of all the other lost results that they read or
// write. Those that have been restored already are left out.
std::set<int> Recomputation::makers_of(Id lost) const {
  std::set<int> positions;
  std::unordered_set<Id> seen;
  std::vector<Id> pending = {lost};
  const auto add = [&](int at) {
    if (!positions.insert(at).second) return;
    require_restorable(at);
    for (const auto* entries : {&r_.nodes[at].reads, &r_.nodes[at].writes})
      std::ranges::copy_if(*entries, std::back_inserter(pending), [&](Id value) { return is_lost(value); });
  };
  while (!pending.empty()) {
    const Id whole = r_.buffers[r_.buffer_of(pending.back())].whole;
    pending.pop_back();
    if (restored_.contains(whole) || !seen.insert(whole).second) continue;
    add(history_.producer(whole));
    if (const History::Writes* patches = history_.writes_to(whole)) {
      for (const History::Write& patch : patches->all) add(patch.at);
    }
  }
  return positions;
}

void Recomputation::require_restorable(int at) const {
  constexpr const char* kCause =
      ": the gradient needs its result, which was not kept when the commands so far ran, and it cannot run "
      "again";
  const Node& node = r_.nodes[at];
  if (const History::Write* write = later_write(at)) {
    fail(TOPS_ERROR_OVERLAP, node, kCause, ", since ", r_.nodes[write->at],
         ", has overwritten what it read; write to a copy");
  }
  const auto is_result = [&](Id value) {
    return value == kNoId || r_.is_defined_by_write(value) || is_lost(value);
  };
  if (node.is_collective() || node.is_dynamic() || !std::ranges::all_of(node.writes, is_result))
    fail(TOPS_ERROR_UNSUPPORTED, node, kCause, "; keep that result, and do not overwrite it");
}

void Recomputation::restore_node(int at) {
  Node node = r_.nodes[at];
  for (Id& value : node.reads) value = restored(value);
  for (Id& value : node.writes) {
    if (!r_.is_defined_by_write(value)) {
      value = restored(value);
      continue;
    }
    const Id twin = r_.add_twin(value);
    mark_repeat(value, twin);
    restored_.emplace(value, twin);
    value = twin;
  }
  r_.add_node(std::move(node));
}

// If it is lost, then all of its buffer must have been restored.
Id Recomputation::restored(Id value) {
  if (!is_lost(value)) return value;
  std::vector<Id> views;
  for (; !restored_.contains(value); value = r_.view_node(value).reads[0]) views.push_back(value);
  Id again = restored_.at(value);
  for (; !views.empty(); views.pop_back()) {
    again = r_.add_view(again, ViewStep(r_.view_node(views.back()).view));
    mark_repeat(views.back(), again);
    restored_.emplace(views.back(), again);
  }
  return again;
}

}  // namespace tops::graph
