#include "graph/dependence.h"

#include "layout/overlap.h"

namespace tops::graph {

Dependence::Dependence(const Recording& recording, std::span<const Id> leaves)
    : r_(recording),
      aliases_(recording.aliases()),
      active_(recording.values.size()),
      follows_gradient_(recording.values.size()) {
  for (const Id leaf : leaves) {
    active_[leaf] = true;
    if (!r_.is_made(leaf) && !r_.values[leaf].is_detached) memories_[alias_of(leaf)].leaves.push_back(leaf);
  }
  for (int at = 0; at < std::ssize(r_.nodes); ++at) follow(r_.nodes[at], at);
}

int Dependence::active_write(Id value, int at) const {
  const Memory* memory = memory_of(value);
  if (memory == nullptr) return kNever;
  const bool is_detached = r_.values[value].is_detached;
  if (is_detached && !is_active(value)) return kNever;
  const bool starts_anew = is_active(value) && !is_detached && !r_.is_made(value);
  for (const Write& write : memory->active_writes) {
    if (write.at >= at) break;
    if (!(starts_anew && write.is_step) && may_share(write.value, value)) return write.at;
  }
  return kNever;
}

int Dependence::last_write(Id value, int first, int end) const {
  const Memory* memory = memory_of(value);
  if (memory == nullptr) return kNever;
  auto write = std::ranges::lower_bound(memory->writes, end, {}, &Write::at);
  while (write != memory->writes.begin() && std::prev(write)->at >= first) {
    --write;
    if (may_share(write->value, value)) return write->at;
  }
  return kNever;
}

void Dependence::refuse_other_handles(Id result) const {
  std::vector<bool> feeds(active_.size());
  feeds[result] = true;
  for (auto node = r_.nodes.rbegin(); node != r_.nodes.rend(); ++node) {
    const auto is_fed = [&](Id value) {
      return value != kNoId && feeds[value] && (node->is_view() || r_.is_made(value));
    };
    if (std::ranges::none_of(node->writes, is_fed)) continue;
    r_.for_each_buffer(node->reads, [&](Id value, Id) {
      if (node->is_view() && node->view.kind == ViewStep::Kind::Same) return;
      feeds[value] = true;
      const Memory* memory = memory_of(value);
      if (node->is_view() || memory == nullptr || is_active(value) || r_.values[value].is_detached) return;
      if (std::ranges::none_of(memory->leaves, [&](Id leaf) { return may_share(leaf, value); })) return;
      fail(TOPS_ERROR_OVERLAP, *node,
           ": it reads elements of a tensor in `by` through another handle, which the ",
           "gradient would miss; use that symbol or a view of it, or detach the other");
    });
  }
}

void Dependence::follow(const Node& node, int at) {
  const bool is_step =
      node.is_backward() || std::ranges::any_of(node.reads, [&](Id x) { return follows_gradient(x, at); });
  if (node.is_view()) {
    const Id view = node.writes[0];
    follows_gradient_[view] = is_step;
    if (node.view.kind != ViewStep::Kind::Same) {
      active_[view] = active_[view] || active_[node.reads[0]];
    } else if (active_[view]) {
      memories_[alias_of(view)].holds_detached_leaf = true;
    }
    return;
  }
  const bool reads_active = std::ranges::any_of(
      node.reads, [&](Id value) { return is_active(value) || active_write(value, at) != kNever; });
  r_.for_each_buffer(node.writes, [&](Id value, Id) {
    const tops_dtype dtype = r_.tensor(value).dtype;
    const bool depends = reads_active && (is_float(dtype) || is_storage(dtype));
    if (r_.is_defined_by_write(value)) {
      active_[value] = active_[value] || depends;
      follows_gradient_[value] = is_step;
      return;
    }
    Memory& memory = memories_[alias_of(value)];
    memory.writes.push_back({at, value, is_step});
    if (depends || memory.holds_detached_leaf) memory.active_writes.push_back({at, value, is_step});
  });
}

// An optimiser's state does too, once a step has written it.
bool Dependence::follows_gradient(Id value, int at) const {
  if (value == kNoId) return false;
  if (follows_gradient_[value] || r_.values[value].is_gradient) return true;
  const int write = is_active(value) ? kNever : last_write(value, 0, at);
  return write != kNever &&
         std::ranges::lower_bound(memory_of(value)->writes, write, {}, &Write::at)->is_step;
}

const Dependence::Memory* Dependence::memory_of(Id value) const {
  const Id buffer = r_.buffer_of(value);
  if (buffer == kNoId || buffer >= std::ssize(aliases_)) return nullptr;
  const auto found = memories_.find(aliases_[buffer]);
  return found != memories_.end() ? &found->second : nullptr;
}

// The parts of a made buffer are written only to sum a gradient, and count as one.
bool Dependence::may_share(Id a, Id b) const {
  return r_.is_made(a) || overlap(r_.tensor(a), r_.tensor(b)) != Overlap::No;
}

}  // namespace tops::graph
