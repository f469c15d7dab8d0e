#include "graph/versions.h"

namespace tops::graph {

Id Versions::first(Id value) const {
  const auto found = first_.find(value);
  return found != first_.end() ? found->second : value;
}

Id Versions::latest(Id value) const {
  const auto found = latest_.find(first(value));
  return found != latest_.end() ? found->second : value;
}

Id& Versions::successor(Id value, Id version) {
  first_.emplace(version, first(value));
  return latest_.try_emplace(first(value), value).first->second;
}

// A view is repeated once for each version, so that views of one symbol are still views of one value.
Id Versions::current(Id value) {
  if (latest_.empty() || !r_.is_intermediate(value)) return value;
  const Id base = latest(r_.base_of(value));
  std::vector<Id> stale;
  for (value = latest(value); r_.base_of(value) != base; value = latest(r_.view_node(value).reads[0]))
    stale.push_back(value);
  for (; !stale.empty(); stale.pop_back()) {
    value = r_.add_view(value, ViewStep(r_.view_node(stale.back()).view));
    successor(stale.back(), value) = value;
  }
  return value;
}

void Versions::make_writable(Id value, int64_t number) {
  const Id base = latest(r_.base_of(value));
  if (!r_.values[base].is_gradient || r_.is_past_output(base)) return;
  const Id copy = r_.add_like(base, r_.tensor(base).dtype, Recording::Order::Same);
  r_.add_command("copy", {base}, copy, number);
  successor(base, copy) = copy;
}

void Versions::note_gradients(std::span<const Id> gradients, Id first_buffer) {
  r_.for_each_buffer(gradients, [&](Id, Id buffer) {
    if (buffer < first_buffer || !gradient_buffers_.insert(buffer).second) shared_buffers_.insert(buffer);
  });
}

Id Versions::write_to_input(Id target) {
  if (shared_buffers_.contains(r_.buffer_of(target))) {
    fail(TOPS_ERROR_UNSUPPORTED, "it writes a result from before tops_graph_advance whose memory a gradient ",
         "shares with its seed or with another gradient; write to a copy");
  }
  return r_.is_defined_by_write(target) ? r_.add_same_view(target, target) : target;
}

Versions::Changes Versions::redirect_writes(Node& node) {
  std::unordered_map<Id, int> counts;  // of the entries that lie in each result
  for (const Id target : node.writes) {
    if (r_.is_intermediate(target)) ++counts[r_.base_of(target)];
  }
  Changes changes;
  std::unordered_map<Id, Id> versions;
  for (int i = 0; i < std::ssize(node.writes); ++i) {
    Id& target = node.writes[i];
    if (!r_.is_intermediate(target)) continue;
    if (r_.is_past_output(target)) {
      target = write_to_input(target);
      continue;
    }
    const Id old = r_.base_of(target);
    const bool replaces_all = target == old && counts[old] == 1 && !node.accumulates(i);
    Id& version = versions.try_emplace(old, kNoId).first->second;
    if (version == kNoId) {
      version = replaces_all ? r_.add_twin(old) : r_.add_version(old, node.number);
      changes.emplace_back(&successor(old, version), version);
    }
    target = replaces_all ? version : r_.add_patch(target, version);
  }
  return changes;
}

// Whether it is a version that an update has written, such as an optimiser's step.
bool Versions::is_update(const History& history, Id whole) const {
  if (first(whole) == whole) return false;
  const History::Write* patch = history.last_write(whole, 0);
  return history.is_update(patch != nullptr ? patch->at : history.producer(whole));
}

void Versions::refuse_other_contents(const History& history, Id result, std::span<const Id> by,
                                     std::span<const Id> leaves) const {
  std::unordered_multimap<Id, size_t> overwritten;  // indices in `by`, by first version
  Id oldest = INT32_MAX;
  for (size_t i = 0; i < by.size(); ++i) {
    const Id base = r_.base_of(by[i]);
    if (latest(base) == base) continue;
    overwritten.emplace(first(base), i);
    oldest = std::min(oldest, base);
  }
  if (overwritten.empty()) return;

  std::vector<Id> pending = {result};
  std::unordered_set<Id> seen;
  const auto add_reads = [&](int at) {
    r_.for_each_buffer(r_.nodes[at].reads, [&](Id value, Id) { pending.push_back(r_.original(value)); });
  };
  while (!pending.empty()) {
    const Id value = pending.back();
    pending.pop_back();
    const Id base = r_.base_of(value);
    if (base < oldest || !r_.is_intermediate(value)) continue;
    bool ends_path = r_.values[value].is_detached;
    for (auto [entry, end] = overwritten.equal_range(first(base)); entry != end; ++entry) {
      const size_t i = entry->second;
      const Id own = r_.base_of(leaves[i]);
      const bool is_missed = r_.values[by[i]].is_detached
                                 ? base > own
                                 : base < own && base >= r_.base_of(by[i]) && !r_.values[value].is_detached;
      ends_path = ends_path || base == own;
      if (!is_missed) continue;
      fail(TOPS_ERROR_UNSUPPORTED, "command ", r_.nodes[history.producer(std::max(base, own))].number,
           " overwrites by[", i, "], and the result depends on what that holds ",
           base > own ? "after" : "before", " the write, which the gradient would miss; write to a copy");
    }
    if (ends_path || !seen.insert(base).second || is_update(history, base)) continue;
    if (history.producer(base) != History::kNever) add_reads(history.producer(base));
    if (const History::Writes* writes = history.writes_to(base)) {
      for (const History::Write& write : writes->all) add_reads(write.at);
    }
  }
}

}  // namespace tops::graph
