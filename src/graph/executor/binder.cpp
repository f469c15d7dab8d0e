#include "graph/executor/binder.h"

#include "base/checked.h"
#include "graph/passes/layout.h"

namespace tops::graph {
namespace {

// For the steps that cannot be prepared. Their calls choose their kernels, and the stream gives their
// temporaries.
const Preparation& unprepared(BoundSegment& bound) { return bound.preparations.emplace_front(); }

// A broadcast is a cast into a larger tensor, so the cast's gradient sums down.
Node as_sum(const Node& copy) {
  return {Node::Kind::Backward,
          copy.number,
          make_command("cast"),
          {copy.summed_to, kNoId, copy.reads[0]},
          copy.writes};
}

}  // namespace

Binder::Binder(const Program& program, tops_stream& stream, Values& values, Workspace& workspace)
    : program_(program),
      stream_(stream),
      values_(values),
      workspace_(workspace),
      inference_(program.r, program.shapes, values),
      planner_(values, program.blocks),
      nowhere_(nowhere_on(stream.device())),
      operands_(values.values.size()),
      addresses_(values.buffers.size()) {}

bool Binder::add_chain(const Node& node, size_t index, BoundSegment& bound) {
  if (node.varies) {
    for (const Node& member : node.fusion->members) inference_.update_operands(member);
    if (!is_fused_at(values_, *node.fusion)) return false;
  }
  FusedCall& call = bound.chains.emplace_front(values_, node, stream_);
  if (node.varies && !call.is_accepted(values_)) return false;
  bound.scalars.add_chain(values_, call);
  bound.steps.push_back({&node, index, call.command()});
  return true;
}

void Binder::add_step(const Node& node, size_t index, BoundSegment& bound) {
  if (node.fusion) {
    if (add_chain(node, index, bound)) return;
    for (const Node& member : node.fusion->members) add_step(member, index, bound);
    return;
  }
  if (node.varies) inference_.update_operands(node);
  if (node.if_summing && sums_broadcast(values_, node)) {
    for (const Node& part : *node.if_summing) add_step(part, index, bound);
    return;
  }
  if (node.copy == Node::Copy::Summing && sums_broadcast(values_, node)) {
    const Node& sum = bound.sums.emplace_front(as_sum(node));
    inference_.update_operands(sum);
    bound.steps.push_back({&sum, index, sum.command});
    return;
  }
  tops_command command = node.command;
  if (node.sized_attrs || node.seed.value != kNoId || node.seed.offset != kNoId) {
    const auto own =
        program_.r.sizes.resolve(values_, node.op(), node.sized_attrs ? *node.sized_attrs : *command.attrs);
    bound.scalars.add_seed(node, *own);
    command.attrs = own;
  }
  bound.steps.push_back({&node, index, std::move(command)});
}

// From each step on, the longest stack that the backend takes.
void Binder::stack_convs(BoundSegment& bound) {
  std::vector<BoundSegment::Step>& steps = bound.steps;
  std::vector<StackCall::Member> members;
  for (size_t first = 0; first < steps.size(); first += std::max<size_t>(members.size(), 1)) {
    members = {{steps[first].node, &steps[first].command}};
    for (size_t at = first + 1; at < std::min(steps.size(), first + ConvStack::kMaxLayers); ++at) {
      if (!StackCall::can_follow(*steps[at - 1].node, *steps[at].node)) break;
      members.push_back({steps[at].node, &steps[at].command});
    }
    for (; members.size() > 1; members.pop_back()) {
      const Node& stack = bound.stacks.emplace_front(values_, members).step();
      if (is_accepted(values_, stack, stack.command, stream_)) {
        const size_t last = first + members.size() - 1;
        steps[last] = {&stack, steps[last].index, stack.command};
        for (size_t at = first; at < last; ++at) steps[at].node = nullptr;
        break;
      }
      bound.stacks.pop_front();
    }
  }
  std::erase_if(steps, [](const BoundSegment::Step& step) { return step.node == nullptr; });
}

Id Binder::root_of(Id value) const {
  return values_.buffer_of(value) != kNoId ? planner_.place(values_.buffer_of(value)).root : kNoId;
}

// Until a run, each root seems to lie in memory of its own, which is all that preparing needs.
tops_tensor* Binder::operand_for(Id value, BoundSegment& bound) {
  if (value == kNoId) return nullptr;
  auto& [round, operand] = operands_[value];
  if (round == round_) return operand;
  const Id root = root_of(value);
  TensorRef tensor = values_.values[value].tensor;
  if (root != kNoId && !values_.is_in(Buffer::Kind::Bound, value)) {
    const tops_tensor& whole = values_.whole(root);
    const int64_t offset = planner_.place(values_.buffer_of(value)).shift + values_.offset_of(value);
    if (values_.buffers[root].kind == Buffer::Kind::Bound) {
      tensor = TensorRef(new tops_tensor(rebased(*tensor, whole, offset), *whole.device, whole.storage));
    } else {
      if (addresses_[root].round != round_) {
        const int64_t start =
            round_up(checked_add(next_address_, whole.byte_offset, "the plan's memory"), kPlanAlignment);
        next_address_ = checked_add(start, whole.end, "the plan's memory");
        addresses_[root] = {round_, start};
      }
      tensor = tensor_at(*tensor, nowhere_, addresses_[root].entry + offset);
      const Block block = planner_.block(root);
      (block == kArena ? bound.in_arena : bound.in_blocks).push_back({tensor.get(), block, offset});
      if (block == kArena) placed_roots_.push_back(root);
    }
  }
  operand = bound.tensors.emplace_back(std::move(tensor)).get();
  round = round_;
  return operand;
}

// And prepares each step on them.
void Binder::add_operands(BoundSegment& bound) {
  Preparer preparer(stream_, workspace_, bound.preparations);
  std::vector<Id> memories;
  for (BoundSegment::Step& step : bound.steps) {
    if (step.node == nullptr) continue;
    const Node& node = *step.node;
    step.first_operand = bound.operands.size();
    memories.clear();
    for (const auto* entries : {&node.reads, &node.writes}) {
      for (const Id value : *entries) {
        const bool is_made_by_op = entries == &node.writes && node.is_dynamic();
        bound.operands.push_back(is_made_by_op ? nullptr : operand_for(value, bound));
        memories.push_back(root_of(value) != kNoId ? program_.aliases[root_of(value)] : kNoId);
      }
    }
    const std::span operands = std::span(bound.operands).subspan(step.first_operand);
    step.preparation = node.is_dynamic() || node.crosses_devices
                           ? &unprepared(bound)
                           : &preparer.prepare(node, step.command, operands, memories);
  }
}

BoundSegment Binder::bind(const Segment& segment, bool is_recorded) {
  inference_.infer_segment(is_recorded);
  ++round_;
  next_address_ = 0;
  placed_roots_.clear();
  BoundSegment bound;
  std::vector<const Node*> nodes;
  try {
    bound.steps.reserve(segment.end - segment.first);
    for (size_t at = segment.first; at < segment.end; ++at) add_step(program_.steps()[at], at, bound);
    stack_convs(bound);
    nodes.reserve(bound.steps.size());
    for (const BoundSegment::Step& step : bound.steps) nodes.push_back(step.node);
    planner_.share(nodes);
    for (size_t at = 0; at < nodes.size(); ++at) bound.steps[at].node = nodes[at];
    add_operands(bound);
  } catch (...) {
    inference_.rethrow_with_sizes();
  }

  std::vector<int64_t> scratch(nodes.size());
  for (size_t at = 0; at < nodes.size(); ++at)
    scratch[at] = nodes[at] != nullptr ? bound.steps[at].preparation->peak.bytes : 0;
  bound.arena_bytes = planner_.allocate(nodes, scratch);
  for (size_t at = 0; at < nodes.size(); ++at) bound.steps[at].scratch = scratch[at];
  for (size_t i = 0; i < bound.in_arena.size(); ++i)
    bound.in_arena[i].offset += planner_.offset(placed_roots_[i]);
  std::erase_if(bound.steps, [](const BoundSegment::Step& step) { return step.node == nullptr; });
  for (const Segment::Result& result : segment.results)
    bound.results.push_back(values_.values[result.value].tensor);
  return bound;
}

}  // namespace tops::graph
