#include "graph/autodiff/checkpoints.h"

namespace tops::graph {

Id Recomputation::operand_for(int at, Id value) {
  const auto checkpoint = std::ranges::upper_bound(checkpoints_, at, {}, &Checkpoint::end);
  if (checkpoint == checkpoints_.end() || checkpoint->first > at || !r_.is_intermediate(value)) return value;
  if (history_.producer(value) < checkpoint->first) return value;
  if (repeated_checkpoint_ != &*checkpoint) repeat(*checkpoint);
  return repeated(value);
}

// Whether the command would give the same results now, and do nothing else. Other ranks would have to repeat
// a collective too, and a dynamic op would cost another wait for its size.
bool Recomputation::can_repeat(int at) const {
  const Node& node = r_.nodes[at];
  const auto makes_result = [&](Id value) {
    return value == kNoId ||
           ((r_.is_defined_by_write(value) || r_.is_patch(value)) && !r_.is_past_output(value));
  };
  const auto has_changed = [&](Id value) {
    const History::Write* write = history_.last_write(value, at);
    return write != nullptr && !r_.is_patch(write->value);
  };
  return !node.is_collective() && !node.is_dynamic() && std::ranges::all_of(node.writes, makes_result) &&
         std::ranges::none_of(node.reads, has_changed);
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
  r_.values[again].original = r_.original(value);
  r_.values[again].is_patch = r_.is_patch(value);
  repeated_.emplace(value, again);
}

}  // namespace tops::graph
