#include "graph/passes/memory.h"

#include <map>
#include <numeric>
#include <set>

#include "base/checked.h"
#include "dispatch/workspace.h"
#include "graph/passes/fusion.h"

namespace tops::graph {
namespace {

constexpr int kForever = INT32_MAX;

// The last step that touches each of `roots`.
std::vector<int> last_uses(const Recording& r, const InPlaceRoots& roots) {
  std::vector<int> last(roots.size(), -1);
  for (int at = 0; at < std::ssize(r.nodes); ++at) {
    for (const auto* entries : {&r.nodes[at].reads, &r.nodes[at].writes})
      r.for_each_buffer(*entries, [&](Id, Id buffer) { last[roots[buffer]] = at; });
  }
  r.for_each_buffer(r.outputs, [&](Id, Id buffer) { last[roots[buffer]] = kForever; });
  return last;
}

int64_t bytes_of(const Recording& r, Id buffer) {
  const tops_tensor& whole = r.tensor(r.buffers[buffer].whole);
  return whole.count * dtype_size(whole.dtype);
}

bool rule_allows(const Node& node, int write, int read) {
  const tops_op& op = node.op();
  if (node.fusion) return !node.fusion->chain.reduces();
  if (!node.is_backward()) return op.inputs.selects(op.outputs.at(write).in_place, read);
  const int output = read - node.output_grad_entry(0);
  return output >= 0 && op.outputs.selects(op.inputs.at(write).in_place, output);
}

// Whether a step could make a value in the very memory of a buffer that it reads.
bool can_overwrite(const Recording& r, const Node& node, int write, Id buffer) {
  const tops_tensor& result = r.tensor(node.writes[write]);
  if (bytes_of(r, buffer) != bytes_of(r, r.buffer_of(node.writes[write]))) return false;
  for (int read = 0; read < std::ssize(node.reads); ++read) {
    const Id value = node.reads[read];
    if (r.buffer_of(value) != buffer) continue;
    const tops_tensor& x = r.tensor(value);
    if (!rule_allows(node, write, read) || dtype_size(x.dtype) != dtype_size(result.dtype) ||
        r.offset_of(value) != 0 || x.own_shape != result.own_shape || !has_strides(x, result.own_strides))
      return false;
  }
  return true;
}

// A best-fit allocator of offsets: it takes the smallest gap that fits, or else grows the arena. Each
// operation takes logarithmic time.
class Allocator {
 public:
  int64_t take(int64_t bytes) {
    if (bytes == 0) return 0;
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(offset);
      if (size > bytes) add(offset + bytes, size - bytes);
      return offset;
    }
    int64_t offset = end_;
    if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == end_)
      remove(offset = gaps_.rbegin()->first);
    end_ = checked_add(offset, bytes, "the plan's memory");
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    if (gaps_.contains(offset + bytes)) bytes += remove(offset + bytes);
    if (const auto after = gaps_.lower_bound(offset); after != gaps_.begin()) {
      const auto [start, size] = *std::prev(after);
      if (start + size == offset) bytes += remove(offset = start);
    }
    add(offset, bytes);
  }

  int64_t end() const { return end_; }

 private:
  void add(int64_t offset, int64_t bytes) {
    gaps_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  int64_t remove(int64_t offset) {
    const int64_t bytes = gaps_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<int64_t, int64_t> gaps_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

}  // namespace

InPlaceRoots share_in_place(const Recording& r) {
  InPlaceRoots roots(r.buffers.size());
  std::iota(roots.begin(), roots.end(), 0);
  std::vector<int> last = last_uses(r, roots);
  for (int at = 0; at < std::ssize(r.nodes); ++at) {
    const Node& node = r.nodes[at];
    for (int write = 0; write < std::ssize(node.writes); ++write) {
      const bool has_rule =
          node.fusion || (node.is_backward() ? node.op().inputs : node.op().outputs).at(write).in_place != 0;
      if (!has_rule || !r.is_defined_by_write(node.writes[write])) continue;
      for (int read = 0; read < std::ssize(node.reads); ++read) {
        const Id buffer = r.buffer_of(node.reads[read]);
        if (!r.is_intermediate(node.reads[read]) || last[buffer] != at || !rule_allows(node, write, read))
          continue;
        if (!can_overwrite(r, node, write, buffer)) continue;
        roots[r.buffer_of(node.writes[write])] = roots[buffer];
        last[buffer] = kForever;  // for the step's other results
        break;
      }
    }
  }
  return roots;
}

Arena plan_memory(const Recording& r, const InPlaceRoots& roots, std::span<const int64_t> scratch_bytes) {
  Arena arena = {std::vector(roots.size(), Arena::kNoOutput), std::vector<int64_t>(roots.size()), {}};
  for (int i = 0; i < std::ssize(r.outputs); ++i) arena.outputs[roots[r.buffer_of(r.outputs[i])]] = i;
  std::vector<int> last = last_uses(r, roots);
  const auto aligned_bytes = [&](Id root) {
    return checked_mul(ceil_div(bytes_of(r, root), kPlanAlignment), kPlanAlignment, "a value's size");
  };
  Allocator allocator;
  for (int at = 0; at < std::ssize(r.nodes); ++at) {
    const Node& node = r.nodes[at];
    r.for_each_buffer(node.writes, [&](Id value, Id buffer) {
      if (r.is_defined_by_write(value) && roots[buffer] == buffer && last[buffer] != kForever)
        arena.offsets[buffer] = allocator.take(aligned_bytes(buffer));
    });
    allocator.give_back(arena.scratch.emplace_back(allocator.take(scratch_bytes[at])), scratch_bytes[at]);
    for (const auto* entries : {&node.reads, &node.writes}) {
      r.for_each_buffer(*entries, [&](Id value, Id buffer) {
        const Id root = roots[buffer];
        if (!r.is_intermediate(value) || last[root] != at) return;
        allocator.give_back(arena.offsets[root], aligned_bytes(root));
        last[root] = kForever;  // so that it is given back once
      });
    }
  }
  arena.bytes = allocator.end();
  return arena;
}

}  // namespace tops::graph
