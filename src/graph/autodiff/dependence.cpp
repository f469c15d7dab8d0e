#include "graph/autodiff/dependence.h"

namespace tops::graph {
namespace {

bool detaches(const Node& node) { return node.is_view() && node.view.kind == ViewStep::Kind::Same; }

}  // namespace

Dependence::Dependence(const Recording& recording, const History& history, Id result,
                       std::span<const Id> leaves)
    : r_(recording), history_(history), active_(leaves.begin(), leaves.end()) {
  // Nothing depends on a leaf before it is produced or detached. Any other leaf is a new value after each
  // update.
  int first = INT32_MAX;
  bool updates_matter = false;
  for (const Id leaf : leaves) {
    const bool is_callers = !r_.is_intermediate(leaf) && !r_.values[leaf].is_detached;
    if (is_callers) memories_[history_.alias_of(leaf)].leaves.push_back(leaf);
    if (r_.is_intermediate(leaf) && !r_.values[leaf].is_detached)
      memories_[history_.alias_of(leaf)].holds_fixed_leaf = true;
    first = std::min(first, is_callers ? 0 : history_.producer(leaf));
    updates_matter = updates_matter || !is_callers;
  }
  find_positions(result, first, updates_matter);
  for (const int at : positions_) propagate(at);
}

void Dependence::find_positions(Id result, int first, bool updates_matter) {
  std::unordered_set<int> found;
  std::unordered_map<Id, int>
      searched;  // for each alias, the position before which its writes have been added
  const auto add = [&](int at) {
    if (at != kNever && at >= first && found.insert(at).second) positions_.push_back(at);
  };
  const auto add_sources = [&](Id value, int at) {
    add(history_.producer(value));
    const History::Writes* writes = history_.writes_to(value);
    if (writes == nullptr) return;
    const auto& list = updates_matter || r_.is_intermediate(value) ? writes->all : writes->non_updates;
    int& from = searched.try_emplace(history_.alias_of(value), first).first->second;
    for (auto write = std::ranges::lower_bound(list, from, {}, &History::Write::at);
         write != list.end() && write->at < at; ++write)
      add(write->at);
    from = std::max(from, at);
  };
  add_sources(result, INT32_MAX);
  for (size_t next = 0; next < positions_.size();) {
    const int at = positions_[next++];
    if (detaches(r_.nodes[at])) continue;
    r_.for_each_buffer(r_.nodes[at].reads, [&](Id value, Id) { add_sources(r_.original(value), at); });
  }
  std::ranges::sort(positions_);
}

int Dependence::active_write(Id value, int at) const {
  const Memory* memory = memory_of(value);
  if (memory == nullptr) return kNever;
  const bool is_detached = r_.values[value].is_detached;
  if (is_detached && !is_active(value)) return kNever;
  const bool starts_anew = is_active(value) && !is_detached && !r_.is_intermediate(value);
  for (const History::Write& write : memory->active_writes) {
    if (write.at >= at) break;
    if (!(starts_anew && write.is_update) && history_.may_share(write.value, value)) return write.at;
  }
  return kNever;
}

int Dependence::last_write(Id value, int first, int end) const {
  const History::Write* write = history_.last_write(value, first, end);
  return write != nullptr ? write->at : kNever;
}

void Dependence::refuse_other_handles(Id result) const {
  if (std::ranges::all_of(memories_, [](const auto& entry) { return entry.second.leaves.empty(); })) return;
  std::unordered_set<Id> feeds = {result};
  for (auto at = positions_.rbegin(); at != positions_.rend(); ++at) {
    const Node& node = r_.nodes[*at];
    const auto is_fed = [&](Id value) {
      if (node.is_view()) return feeds.contains(value);
      return r_.is_intermediate(value) && feeds.contains(r_.buffers[r_.buffer_of(value)].whole);
    };
    if (detaches(node) || std::ranges::none_of(node.writes, is_fed)) continue;
    r_.for_each_buffer(node.reads, [&](Id value, Id) {
      feeds.insert(r_.original(value));
      const Memory* memory = memory_of(value);
      if (node.is_view() || memory == nullptr || is_active(value) || r_.values[value].is_detached) return;
      if (std::ranges::none_of(memory->leaves, [&](Id leaf) { return history_.may_share(leaf, value); }))
        return;
      fail(TOPS_ERROR_OVERLAP, node,
           ": it reads elements of a tensor in `by` through another handle, which the ",
           "gradient would miss; use that symbol or a view of it, or detach the other");
    });
  }
}

void Dependence::propagate(int at) {
  const Node& node = r_.nodes[at];
  if (node.is_view()) {
    const Id view = node.writes[0];
    if (!detaches(node) && is_active(node.reads[0])) active_.insert(view);
    if (detaches(node) && is_active(view)) memories_[history_.alias_of(view)].holds_fixed_leaf = true;
    return;
  }
  const bool reads_active = std::ranges::any_of(
      node.reads, [&](Id value) { return is_active(value) || active_write(value, at) != kNever; });
  r_.for_each_buffer(node.writes, [&](Id value, Id buffer) {
    const Id whole = r_.buffers[buffer].whole;
    const tops_dtype dtype = r_.tensor(value).dtype;
    const bool depends = reads_active && (is_inexact(dtype) || is_storage(dtype));
    if (r_.is_defined_by_write(value) || r_.is_patch(value)) {
      if (depends) active_.insert({value, whole});
      return;
    }
    Memory& memory = memories_[history_.alias_of(value)];
    if (depends || memory.holds_fixed_leaf || (r_.is_intermediate(value) && is_active(whole)))
      memory.active_writes.push_back({at, value, history_.is_update(at)});
  });
}

const Dependence::Memory* Dependence::memory_of(Id value) const {
  const auto found = memories_.find(history_.alias_of(value));
  return found != memories_.end() ? &found->second : nullptr;
}

}  // namespace tops::graph
