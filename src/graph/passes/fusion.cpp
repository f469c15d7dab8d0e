#include "graph/passes/fusion.h"

#include <optional>

#include "dispatch/chain_op.h"
#include "dispatch/checks.h"
#include "dispatch/registry.h"
#include "graph/passes/fused_call.h"

namespace tops::graph {
namespace {

const Kernel* first_kernel_of(const tops_op& op, tops_pass pass, const tops_device& device) {
  const auto found = std::ranges::find_if(
      op.kernels[pass], [&](const Kernel& kernel) { return kernel.backend->serves(device); });
  return found == op.kernels[pass].end() ? nullptr : &*found;
}

bool is_present(Id value) { return value != kNoId; }

enum class FusionRole { None, Link, Reduction };

// What a command can be in the chains of one backend.
FusionRole role_of(const Recording& r, const Node& node, const Backend* backend) {
  const tops_op& op = node.op();
  if (!can_fuse(r, node, backend)) return FusionRole::None;
  const tops_tensor& result = r.tensor(result_of(node));
  const ElementwiseSpec* spec = elementwise_spec(op);
  if (spec != nullptr && (spec->typing == Typing::Loss || op.is("nextafter"))) return FusionRole::None;
  if (node.is_backward()) {
    if (spec == nullptr || !spec->has_backward_formulas()) return FusionRole::None;
    for (int i = 0; i < node.input_count(); ++i) {
      if (node.reads[i] == kNoId && op.inputs.selects(op.inputs.required, i)) return FusionRole::None;
    }
    const bool is_summed = r.tensor(node.reads[node.output_grad_entry(0)]).own_shape != result.own_shape;
    return is_summed ? FusionRole::None : FusionRole::Link;
  }
  if (spec != nullptr)
    return spec->for_bools != nullptr && result.dtype == TOPS_BOOL ? FusionRole::None : FusionRole::Link;
  if (is_cast(op)) return FusionRole::Link;
  const std::string_view family = op.info.family;
  return family == "reduction" || family == "statistic" ? FusionRole::Reduction : FusionRole::None;
}

// A chain as it grows from its last command towards its first.
struct Group {
  std::vector<int> members;  // the last first
  std::vector<Id> inputs = {};
  int scalars = 0;
  bool reduces = false;
  Id shaped_like = kNoId;

  void add_operands(const Recording& r, const Node& node) {
    for (const Id value : node.reads) {
      if (value != kNoId && is_scalar(r.tensor(value))) ++scalars;
      if (r.buffer_of(value) != kNoId && std::ranges::count(inputs, value) == 0) inputs.push_back(value);
    }
  }

  bool has_few_inputs() const {
    return std::ssize(inputs) <= (reduces ? Chain::kMaxReducedInputs : Chain::kMaxInputs);
  }
  bool fits() const {
    return !inputs.empty() && scalars <= Chain::kMaxScalars && std::ssize(members) <= Chain::kMaxLinks;
  }
};

class Grouping {
 public:
  Grouping(const Recording& recording, const Backend* backend, bool limits_inputs)
      : r_(recording),
        limits_inputs_(limits_inputs),
        aliases_(recording.aliases()),
        readers_(aliases_.size(), kNoReader),
        next_write_(aliases_.size(), INT32_MAX),
        takes_epilogue_(aliases_.size(), false) {
    if (first_kernel_of(registry().product_op(), TOPS_FORWARD, *r_.device) != nullptr) find_convs();
    for (const Port& output : r_.outputs) readers_[r_.buffer_of(output.value)] = kOthers;
    for (int at = static_cast<int>(r_.nodes.size()) - 1; at >= 0; --at)
      visit(at, role_of(r_, r_.nodes[at], backend));
  }

  std::vector<Group> groups;

 private:
  // An entry of readers_ is the one group that reads a buffer, and reads all of it, or else one of these.
  static constexpr int kNoReader = -1;
  static constexpr int kOthers = -2;

  // Marks each conv's result, and what is made of it, for as long as those have one reader.
  void find_convs() {
    std::vector<int> reads(aliases_.size());
    for (const Port& output : r_.outputs) ++reads[r_.buffer_of(output.value)];
    for (const Node& node : r_.nodes) r_.for_each_buffer(node.reads, [&](Id, Id buffer) { ++reads[buffer]; });
    for (const Node& node : r_.nodes) {
      const tops_op& op = node.op();
      const bool continues = (op.is("batch_norm") || elementwise_spec(op) != nullptr) && follows_conv(node);
      if (node.is_backward() || !(continues || op.is("conv") || op.is("conv_transpose"))) continue;
      r_.for_each_buffer(node.writes, [&](Id, Id buffer) { takes_epilogue_[buffer] = reads[buffer] == 1; });
    }
  }

  // Such a command is faster as the conv's epilogue than as a part of a reduction, which is row-major.
  bool follows_conv(const Node& node) const {
    return std::ranges::any_of(node.reads, [&](Id value) {
      return r_.buffer_of(value) != kNoId && takes_epilogue_[r_.buffer_of(value)];
    });
  }

  void visit(int at, FusionRole role) {
    const Node& node = r_.nodes[at];
    int group = role == FusionRole::Link ? try_fuse(at) : kOthers;
    if (group < 0 && role != FusionRole::None) {
      group = static_cast<int>(groups.size());
      const bool reduces = role == FusionRole::Reduction;
      groups.push_back(
          {.members = {at}, .reduces = reduces, .shaped_like = reduces ? node.reads[0] : result_of(node)});
      groups.back().add_operands(r_, node);
    }
    r_.for_each_buffer(node.reads, [&](Id value, Id buffer) {
      const bool is_alone = readers_[buffer] == kNoReader || readers_[buffer] == group;
      readers_[buffer] = is_alone && r_.buffers[buffer].whole == value ? group : kOthers;
    });
    r_.for_each_buffer(node.writes, [&](Id, Id buffer) {
      next_write_[aliases_[buffer]] = at;
      readers_[buffer] = kOthers;
    });
  }

  int try_fuse(int at) {
    const Node& node = r_.nodes[at];
    const Id result = result_of(node);
    const int reader = r_.is_defined_by_write(result) ? readers_[r_.buffer_of(result)] : kOthers;
    if (reader < 0 || (groups[reader].reduces && follows_conv(node))) return kOthers;
    Group grown = groups[reader];
    // At a smaller shape, the command would be repeated along the other axes.
    const tops_tensor& like = r_.tensor(grown.shaped_like);
    if (r_.tensor(result).own_shape != like.own_shape || (grown.reduces && !like.contiguous)) return kOthers;
    if (!std::ranges::all_of(node.reads, [&](Id value) { return is_unchanged(value, grown); }))
      return kOthers;
    grown.members.push_back(at);
    std::erase(grown.inputs, result);
    grown.add_operands(r_, node);
    if (!grown.fits() || (limits_inputs_ && !grown.has_few_inputs())) return kOthers;
    groups[reader] = std::move(grown);
    return reader;
  }

  // Whether a value is still the same when its chain runs, which is at the position of the last member.
  bool is_unchanged(Id value, const Group& group) const {
    if (r_.buffer_of(value) == kNoId) return true;
    const int write = next_write_[aliases_[r_.buffer_of(value)]];
    const int last = group.members.front();
    if (write != last) return write > last;
    const Id result = result_of(r_.nodes[last]);
    const bool may_differ = value != result && (r_.varies(value) || r_.varies(result));
    return !group.reduces && !may_differ && is_in_place(r_.tensor(value), r_.tensor(result));
  }

  const Recording& r_;
  bool limits_inputs_;
  Aliases aliases_;
  std::vector<int> readers_;
  std::vector<int> next_write_;
  std::vector<bool> takes_epilogue_;
};

// Nothing if the backend declines. The commands then run one by one, and an error names the right one.
std::optional<Node> chain_step(const Recording& r, const Group& group, const Kernel& kernel,
                               tops_stream& stream) {
  std::vector<Node> members;
  members.reserve(group.members.size());
  for (auto at = group.members.rbegin(); at != group.members.rend(); ++at) members.push_back(r.nodes[*at]);
  const Node& last = members.back();
  const auto fusion = std::make_shared<Fusion>();
  set_links(r, *fusion, std::span(members).first(members.size() - (group.reduces ? 1 : 0)), group.inputs);
  if (group.reduces) fusion->reduction = command_of(r, fusion->members.emplace_back(last));
  fusion->shaped_like = group.shaped_like;
  const tops_command command = {&registry().chain_op(), nullptr, kernel.backend};
  Node node = {Node::Kind::Forward, last.number, command, group.inputs, {result_of(last)}};
  node.varies = std::ranges::any_of(members, &Node::varies);
  node.fusion = fusion;
  return FusedCall(r, node, stream).is_accepted(r) ? std::optional(std::move(node)) : std::nullopt;
}

void replace_groups(Recording& r, std::vector<Group> groups, const Kernel& kernel, tops_stream& stream) {
  const auto step_for = [&](const Group& group) {
    const bool is_chain = group.members.size() > 1 && group.has_few_inputs();
    return is_chain ? chain_step(r, group, kernel, stream) : std::nullopt;
  };
  for (Group& group : groups) {
    std::optional<Node> step = step_for(group);
    if (!step && group.reduces) {
      group.members.erase(group.members.begin());
      group.reduces = false;
      step = step_for(group);
    }
    if (!step) continue;
    for (const int at : group.members) r.nodes[at].writes.clear();
    r.nodes[group.members.front()] = std::move(*step);
  }
  std::erase_if(r.nodes, [](const Node& node) { return node.writes.empty(); });
}

}  // namespace

const Kernel* first_kernel(const Recording& r, const Node& node) {
  return first_kernel_of(node.op(), node.pass(), *r.device);
}

bool can_fuse(const Recording& r, const Node& node, const Backend* backend) {
  const Kernel* kernel = first_kernel(r, node);
  if (kernel == nullptr || kernel->backend != backend) return false;
  if (node.command.backend != nullptr && node.command.backend != backend) return false;
  if (node.sized_attrs || node.crosses_devices || node.accumulate != 0) return false;
  const auto holds_complex = [&](Id value) { return value != kNoId && is_complex(r.tensor(value).dtype); };
  if (std::ranges::any_of(node.reads, holds_complex) || std::ranges::any_of(node.writes, holds_complex))
    return false;
  return std::ranges::count_if(node.writes, is_present) == 1 && r.tensor(result_of(node)).count > 0;
}

bool is_link(const Recording& r, const Node& node, const Backend* backend) {
  return role_of(r, node, backend) == FusionRole::Link;
}

Chain::Command command_of(const Recording& r, const Node& node) {
  const Kernel& kernel = *first_kernel(r, node);
  return {&node.op().info, node.command.attrs->values(), kernel.run, kernel.data};
}

void set_links(const Recording& r, Fusion& fusion, std::span<const Node> links, std::span<const Id> inputs) {
  const auto holds_scalar = [&](Id value) { return value != kNoId && is_scalar(r.tensor(value)); };
  fusion.input_count = static_cast<int>(inputs.size());
  int64_t first_result = fusion.input_count;
  for (const Node& node : links)
    first_result += std::ranges::count_if(std::span(node.reads).first(node.input_count()), holds_scalar);
  const auto number_of = [&](Id value) {
    if (r.buffer_of(value) == kNoId) return Chain::kAbsent;
    const auto input = std::ranges::find(inputs, value);
    if (input != inputs.end()) return static_cast<int>(input - inputs.begin());
    return static_cast<int>(first_result + (std::ranges::find(links, value, result_of) - links.begin()));
  };
  for (const Node& node : links) {
    using enum Chain::Kind;
    const Chain::Kind kind = node.is_backward() ? Backward : is_cast(node.op()) ? Cast : Forward;
    Chain::Link link = {kind, command_of(r, node), r.tensor(result_of(node)).dtype};
    for (int i = 0; i < node.input_count(); ++i) {
      const Id x = node.reads[i];
      link.inputs[i] = holds_scalar(x) ? fusion.input_count + fusion.scalar_count++ : number_of(x);
    }
    if (node.is_backward()) {
      link.slot = static_cast<int>(std::ranges::find_if(node.writes, is_present) - node.writes.begin());
      link.output = number_of(node.reads[node.output_entry(0)]);
      link.output_grad = number_of(node.reads[node.output_grad_entry(0)]);
    }
    fusion.links.push_back(link);
    fusion.members.push_back(node);
  }
}

// A chain's inputs may exceed the limit as it grows, and drop below it again once the commands that produce
// them are fused too. So the first round ignores the limit while it groups, and the second, which keeps to
// it, fuses what the first has left.
void fuse_chains(Recording& r, tops_stream& stream) {
  const Kernel* kernel = first_kernel_of(registry().chain_op(), TOPS_FORWARD, *r.device);
  if (kernel == nullptr) return;
  for (const bool limits_inputs : {false, true})
    replace_groups(r, Grouping(r, kernel->backend, limits_inputs).groups, *kernel, stream);
}

}  // namespace tops::graph
