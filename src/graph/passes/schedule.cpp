#include "graph/passes/schedule.h"

#include <functional>
#include <numeric>

namespace tops::graph {
namespace {

// Other ranks wait for a collective, and later shapes for a dynamic op.
bool is_pinned(const Node& node) { return node.is_collective() || node.is_dynamic(); }

// The commands that write only the caller's memory, and those that serve them alone and take no more memory
// for running early: a gradient that is scaled, or a learning rate that is worked out.
std::vector<bool> find_updates(const Recording& r) {
  std::vector<int> reads(r.buffers.size());
  for (const Node& node : r.nodes) r.for_each_buffer(node.reads, [&](Id, Id buffer) { ++reads[buffer]; });
  std::vector<bool> serves_others(r.buffers.size());
  const auto note_other = [&](Id, Id buffer) { serves_others[buffer] = true; };
  for (const Port& output : r.outputs) serves_others[r.buffer_of(output.value)] = true;
  std::vector<bool> is_update(r.nodes.size());
  for (size_t at = r.nodes.size(); at-- > 0;) {
    const Node& node = r.nodes[at];
    int64_t max_count = node.is_backward() ? 0 : 1;
    r.for_each_buffer(node.reads, [&](Id value, Id buffer) {
      if (!node.is_backward() && r.is_intermediate(value) && reads[buffer] == 1)
        max_count = std::max(max_count, r.tensor(r.buffers[buffer].whole).count);
    });
    is_update[at] = !is_pinned(node) && std::ranges::all_of(node.writes, [&](Id value) {
      return !r.is_intermediate(value) ||
             (r.is_defined_by_write(value) && !serves_others[r.buffer_of(value)] &&
              r.tensor(value).count <= max_count);
    });
    if (!is_update[at]) r.for_each_buffer(node.reads, note_other);
  }
  return is_update;
}

}  // namespace

void drop_past(Recording& r) {
  r.nodes.erase(r.nodes.begin(), r.nodes.begin() + static_cast<ptrdiff_t>(std::exchange(r.past, 0)));
  for (const Port& input : r.inputs) {
    if (r.buffer_of(input.value) != kNoId) r.buffers[r.buffer_of(input.value)].kind = Buffer::Kind::Input;
  }
}

void check_past_results(const Recording& r) {
  std::vector<bool> is_written(r.buffers.size());
  for (const Node& node : r.nodes) {
    r.for_each_buffer(node.reads, [&](Id value, Id buffer) {
      if (!r.is_intermediate(value) || is_written[buffer]) return;
      fail(
          TOPS_ERROR_ARGUMENT, node,
          ": it reads a result from before tops_graph_advance that was no output, or was one only as a copy");
    });
    r.for_each_buffer(node.writes, [&](Id, Id buffer) { is_written[buffer] = true; });
  }
}

void prune(Recording& r) {
  std::vector<bool> is_read(r.buffers.size());
  const auto note_read = [&](Id /*value*/, Id buffer) { is_read[buffer] = true; };
  const auto matters = [&](Id value) {
    return value != kNoId && (!r.is_intermediate(value) || is_read[r.buffer_of(value)]);
  };
  for (const Port& output : r.outputs) is_read[r.buffer_of(output.value)] = true;
  std::vector<Node> kept;
  for (; !r.nodes.empty(); r.nodes.pop_back()) {
    Node& node = r.nodes.back();
    if (node.is_view() || (!is_pinned(node) && std::ranges::none_of(node.writes, matters))) continue;
    if (node.is_backward() && !node.is_collective()) {
      std::ranges::replace_if(node.writes, std::not_fn(matters), kNoId);
      r.drop_unneeded(node);
    }
    r.for_each_buffer(node.reads, note_read);
    // A patch needs its buffer, even if the command is kept only for another of its results.
    r.for_each_buffer(node.writes, note_read);
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  r.nodes = std::move(kept);
}

void hoist_writes(Recording& r) {
  // A command's position is its index, or that of the command behind which it has been moved.
  constexpr int kStart = -1;
  const Aliases aliases = r.aliases();
  std::vector<int> last_write(aliases.size(), kStart);
  std::vector<int> last_use(aliases.size(), kStart);
  const std::vector<bool> is_update = find_updates(r);
  std::vector<int> positions;
  int last_dynamic = kStart;
  for (const Node& node : r.nodes) {
    int position = static_cast<int>(positions.size());
    if (node.is_dynamic()) last_dynamic = position;
    if (is_update[position]) {
      position = last_dynamic;
      r.for_each_buffer(node.reads,
                        [&](Id, Id buffer) { position = std::max(position, last_write[aliases[buffer]]); });
      r.for_each_buffer(node.writes,
                        [&](Id, Id buffer) { position = std::max(position, last_use[aliases[buffer]]); });
    }
    const auto note_use = [&](Id, Id buffer) {
      last_use[aliases[buffer]] = std::max(last_use[aliases[buffer]], position);
    };
    r.for_each_buffer(node.reads, note_use);
    r.for_each_buffer(node.writes, note_use);
    r.for_each_buffer(node.writes, [&](Id, Id buffer) { last_write[aliases[buffer]] = position; });
    positions.push_back(position);
  }
  std::vector<int> order(positions.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return std::pair(positions[i], i); });
  std::vector<Node> sorted;
  sorted.reserve(order.size());
  for (const int i : order) sorted.push_back(std::move(r.nodes[i]));
  r.nodes = std::move(sorted);
}

void mark_shareable_copies(Recording& r) {
  const Aliases aliases = r.aliases();
  std::vector<bool> is_changed_later(aliases.size());
  const auto changes = [&](Id value) { return is_changed_later[aliases[r.buffer_of(value)]]; };
  for (auto node = r.nodes.rbegin(); node != r.nodes.rend(); ++node) {
    node->may_share = node->copy != Node::Copy::No && !node->crosses_devices && !changes(node->reads[0]) &&
                      !changes(node->writes[0]);
    r.for_each_buffer(node->writes, [&](Id value, Id buffer) {
      if (!r.is_defined_by_write(value)) is_changed_later[aliases[buffer]] = true;
    });
  }
}

}  // namespace tops::graph
