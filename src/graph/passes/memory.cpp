#include "graph/passes/memory.h"

#include <map>
#include <set>

#include "base/checked.h"
#include "dispatch/chain_op.h"
#include "dispatch/workspace.h"
#include "graph/ir/fusion.h"

namespace tops::graph {
namespace {

constexpr int kForever = INT32_MAX;

int64_t bytes_of(const Values& values, Id buffer) {
  return values.whole(buffer).count * dtype_size(values.whole(buffer).dtype);
}

bool has_layout(const tops_tensor& x, const tops_tensor& like) {
  return x.own_shape == like.own_shape && has_strides(x, like.own_strides);
}

bool rule_allows(const Values& values, const Node& node, int write, int read) {
  const tops_op& op = node.op();
  if (node.fusion) return !node.fusion->reduces() && !node.fusion->is_product();
  if (!node.is_backward()) return op.inputs.selects(op.outputs.at(write).in_place, read);
  // Beside other gradients, the dispatcher would write this one to a temporary and copy it.
  if (std::ranges::count(node.writes, kNoId) + 1 < std::ssize(node.writes) &&
      !overwrites_last(op, *values.tensor(node.writes[write]).device))
    return false;
  const int output = read - node.output_grad_entry(0);
  return output >= 0 && op.outputs.selects(op.inputs.at(write).in_place, output);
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

MemoryPlanner::MemoryPlanner(const Values& values, const std::vector<Block>& blocks)
    : values_(values), blocks_(blocks) {
  states_.reserve(blocks.size());
  for (Id buffer = 0; buffer < std::ssize(blocks); ++buffer) states_.push_back({{buffer}, blocks[buffer]});
}

// If the buffer needs a block, its root moves there, and so must be all of it.
void MemoryPlanner::move_into(Id buffer, Place place) {
  State& own = states_[buffer];
  State& root = states_[place.root];
  own.place = place;
  root.last_use = std::max(root.last_use, own.last_use);
  if (own.block != kArena) root.block = own.block;
}

bool MemoryPlanner::share_copy(const Node& node) {
  const tops_tensor& x = values_.tensor(node.reads[0]);
  const tops_tensor& result = values_.tensor(node.writes[0]);
  if (x.dtype != result.dtype || !has_layout(x, result)) return false;
  const Id buffer = values_.buffer_of(node.writes[0]);
  Place source = place(values_.buffer_of(node.reads[0]));
  source.shift += values_.offset_of(node.reads[0]);
  const bool can_move = is_in_arena(source.root) && source.shift == 0 &&
                        bytes_of(values_, source.root) == bytes_of(values_, buffer);
  if (block(buffer) != kArena && !can_move) return false;
  move_into(buffer, source);
  return true;
}

// Whether a step could make a value in the very memory of a root that it reads.
bool MemoryPlanner::can_overwrite(const Node& node, int write, Id root) const {
  const tops_tensor& result = values_.tensor(node.writes[write]);
  if (bytes_of(values_, root) != bytes_of(values_, values_.buffer_of(node.writes[write]))) return false;
  for (int read = 0; read < std::ssize(node.reads); ++read) {
    const Id value = node.reads[read];
    if (values_.buffer_of(value) == kNoId) continue;
    const Place& where = place(values_.buffer_of(value));
    const tops_tensor& x = values_.tensor(value);
    if (where.root != root) continue;
    if (!rule_allows(values_, node, write, read) || dtype_size(x.dtype) != dtype_size(result.dtype) ||
        where.shift + values_.offset_of(value) != 0 || !has_layout(x, result))
      return false;
  }
  // Another result of the step may be a part of that memory.
  return std::ranges::none_of(node.writes, [&](Id value) {
    return values_.buffer_of(value) != kNoId && place(values_.buffer_of(value)).root == root;
  });
}

void MemoryPlanner::share_in_place(const Node& node, int at, int write) {
  const bool has_rule =
      node.fusion || (node.is_backward() ? node.op().inputs : node.op().outputs).at(write).in_place != 0;
  if (!has_rule || !values_.is_defined_by_write(node.writes[write]) || node.is_dynamic()) return;
  for (int read = 0; read < std::ssize(node.reads); ++read) {
    if (!values_.is_intermediate(node.reads[read]) || !rule_allows(values_, node, write, read)) continue;
    const Id root = place(values_.buffer_of(node.reads[read])).root;
    if (is_in_arena(root) && states_[root].last_use == at && can_overwrite(node, write, root))
      return move_into(values_.buffer_of(node.writes[write]), {root});
  }
}

void MemoryPlanner::share(std::span<const Node*> steps) {
  for (int at = 0; at < std::ssize(steps); ++at) {
    values_.for_each_buffer(steps[at]->writes, [&](Id value, Id buffer) {
      if (values_.is_defined_by_write(value)) states_[buffer] = {{buffer}, blocks_[buffer]};
    });
    for (const auto* entries : {&steps[at]->reads, &steps[at]->writes}) {
      values_.for_each_buffer(*entries, [&](Id, Id buffer) {
        states_[buffer].last_use = blocks_[buffer] == kArena ? at : kForever;
      });
    }
  }
  for (int at = 0; at < std::ssize(steps); ++at) {
    const Node& node = *steps[at];
    if (node.may_share && share_copy(node)) {
      steps[at] = nullptr;
      continue;
    }
    for (int write = 0; write < std::ssize(node.writes); ++write) share_in_place(node, at, write);
  }
}

int64_t MemoryPlanner::allocate(std::span<const Node* const> steps, std::span<int64_t> scratch) {
  const auto aligned_bytes = [&](Id root) {
    return checked_mul(ceil_div(bytes_of(values_, root), kPlanAlignment), kPlanAlignment, "a value's size");
  };
  // By last use. That may be a copy which has been removed.
  std::multimap<int, Id> live;
  Allocator allocator;
  for (int at = 0; at < std::ssize(steps); ++at) {
    if (steps[at] != nullptr) {
      values_.for_each_buffer(steps[at]->writes, [&](Id value, Id buffer) {
        if (!values_.is_defined_by_write(value) || place(buffer).root != buffer || !is_in_arena(buffer))
          return;
        states_[buffer].offset = allocator.take(aligned_bytes(buffer));
        live.emplace(states_[buffer].last_use, buffer);
      });
      const int64_t bytes = scratch[at];
      allocator.give_back(scratch[at] = allocator.take(bytes), bytes);
    }
    for (; !live.empty() && live.begin()->first <= at; live.erase(live.begin()))
      allocator.give_back(offset(live.begin()->second), aligned_bytes(live.begin()->second));
  }
  return allocator.end();
}

}  // namespace tops::graph
