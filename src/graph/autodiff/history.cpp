#include "graph/autodiff/history.h"

#include "layout/overlap.h"

namespace tops::graph {
namespace {

void merge_into(std::vector<History::Write>& writes, const std::vector<History::Write>& more) {
  const auto middle = writes.insert(writes.end(), more.begin(), more.end());
  std::ranges::inplace_merge(writes, middle, {}, &History::Write::at);
}

}  // namespace

void History::update(std::span<const Id> leaves) {
  producers_.resize(r_.values.size(), kNever);
  follows_gradient_.resize(r_.values.size());
  while (parents_.size() < r_.buffers.size()) {
    const auto buffer = static_cast<Id>(parents_.size());
    parents_.push_back(buffer);
    if (r_.buffers[buffer].kind == Buffer::Kind::Bound) add_range(buffer);
  }
  for (const Id leaf : leaves) leaf_buffers_.insert(r_.buffer_of(leaf));
  while (is_update_.size() < r_.nodes.size()) add_node(static_cast<int>(is_update_.size()));
}

Id History::alias_of(Id value) const {
  Id buffer = r_.buffer_of(value);
  if (buffer == kNoId || buffer >= std::ssize(parents_)) return kNoId;
  while (parents_[buffer] != buffer) buffer = parents_[buffer] = parents_[parents_[buffer]];
  return buffer;
}

const History::Writes* History::writes_to(Id value) const {
  const auto found = writes_.find(alias_of(value));
  return found != writes_.end() ? &found->second : nullptr;
}

const History::Write* History::last_write(Id value, int first, int end) const {
  const Writes* writes = writes_to(value);
  if (writes == nullptr) return nullptr;
  auto write = std::ranges::lower_bound(writes->all, end, {}, &Write::at);
  while (write != writes->all.begin() && std::prev(write)->at >= first) {
    --write;
    if (may_share(write->value, value)) return &*write;
  }
  return nullptr;
}

// The parts of a result count as one. A view that varies may reach any part of its buffer.
bool History::may_share(Id a, Id b) const {
  if (r_.is_intermediate(a)) return true;
  const auto reach = [&](Id value) {
    return r_.varies(value) ? r_.buffers[r_.buffer_of(value)].whole : value;
  };
  return r_.varies(reach(a)) || overlap(r_.tensor(reach(a)), r_.tensor(reach(b))) != Overlap::No;
}

void History::add_range(Id buffer) {
  const tops_tensor& x = r_.tensor(r_.buffers[buffer].whole);
  if (x.count == 0) return;
  std::pair start(space_of(x), x.begin);
  Range range = {x.end, buffer};
  for (auto next = ranges_.lower_bound({start.first, x.end}); next != ranges_.begin();) {
    const auto met = std::prev(next);
    if (met->first.first != start.first || met->second.end <= x.begin) break;
    start = std::min(start, met->first);
    range = {std::max(range.end, met->second.end), unite(met->second.alias, range.alias)};
    ranges_.erase(met);
  }
  ranges_.emplace(start, range);
}

Id History::unite(Id a, Id b) {
  if (const auto moved = writes_.extract(b)) {
    merge_into(writes_[a].all, moved.mapped().all);
    merge_into(writes_[a].non_updates, moved.mapped().non_updates);
  }
  return parents_[b] = a;
}

void History::add_node(int at) {
  const Node& node = r_.nodes[at];
  const bool is_update =
      node.is_backward() || std::ranges::any_of(node.reads, [&](Id x) { return follows_gradient(x, at); });
  r_.for_each_buffer(node.writes, [&](Id value, Id) {
    if (node.is_view() || r_.is_defined_by_write(value)) {
      producers_[value] = at;
      follows_gradient_[value] = is_update;
      return;
    }
    Writes& writes = writes_[alias_of(value)];
    writes.all.push_back({at, value, is_update});
    if (!is_update) writes.non_updates.push_back(writes.all.back());
  });
  is_update_.push_back(is_update);
}

// Whether the value depends on a gradient. An optimiser's state does once an update has written it. A leaf
// does not, since it counts as a new value after its update.
bool History::follows_gradient(Id value, int at) const {
  if (value == kNoId) return false;
  if (follows_gradient_[value] || r_.values[value].is_gradient) return true;
  const Write* write = leaf_buffers_.contains(r_.buffer_of(value)) ? nullptr : last_write(value, 0, at);
  return write != nullptr && write->is_update;
}

}  // namespace tops::graph
