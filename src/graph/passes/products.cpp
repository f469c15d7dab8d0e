#include "graph/passes/products.h"

#include <map>
#include <optional>

#include "dispatch/registry.h"
#include "graph/passes/fused_call.h"
#include "graph/passes/fusion.h"
#include "graph/passes/layout.h"

namespace tops::graph {
namespace {

// Joining brings a result's life forward by at most this many steps.
constexpr int kMaxJoinDistance = 16;

bool is_conv(const Node& node) { return node.op().is("conv") || node.op().is("conv_transpose"); }

// A step has no slots for the scales of a plain format.
bool is_matmul(const Node& node) {
  constexpr int kScales = 3;
  return node.op().is("matmul") || (node.op().is("quantized_matmul") && node.reads[kScales] == kNoId);
}

// Builds the steps, and asks their backend. A step that it declines is nothing.
class Steps {
 public:
  Steps(const Recording& recording, tops_stream& stream, uint32_t trades)
      : r_(recording), stream_(stream), trades_(trades) {}

  // Whether it is a command that such a step can start with.
  bool is_product(const Node& node) const {
    if (node.is_backward() || !(is_conv(node) || is_matmul(node)) || is_unbatched_conv(r_, node))
      return false;
    const Kernel* kernel = first_kernel(r_, node);
    const std::vector<Kernel>& kernels = registry().product_op().kernels[TOPS_FORWARD];
    return kernel != nullptr && kernel->backend->is_built_in &&
           std::ranges::count(kernels, kernel->backend, &Kernel::backend) > 0 &&
           can_fuse(r_, node, kernel->backend) && reads_only_tensors(node);
  }

  std::optional<Node> alone(const Node& product) const { return finish(start(product)); }

  // In these, `first` is a product or one of the steps.
  std::optional<Node> with_norm(const Node& first, const Node& norm) const {
    constexpr int kMean = 3;
    Draft draft = start(first);
    const Node& product = draft.fusion.members.front();
    const Id x = draft.fusion.shaped_like;
    if (!is_conv(product) || draft.fusion.norm.op != nullptr || norm.is_backward() ||
        !can_fuse(r_, norm, backend_of(draft)) || !reads_only_tensors(norm) || norm.reads[0] != x ||
        norm.reads[kMean] == kNoId || r_.tensor(result_of(norm)).dtype != r_.tensor(x).dtype)
      return std::nullopt;
    std::copy(norm.reads.begin() + 1, norm.reads.end(), draft.reads.begin() + FusedProduct::kNormSlots);
    draft.fusion.norm = command_of(r_, draft.fusion.members.emplace_back(norm));
    draft.writes = {draft.fusion.shaped_like = result_of(norm)};
    return finish(std::move(draft));
  }

  // `last` is a chain, or one elementwise command.
  std::optional<Node> with_chain(const Node& first, const Node& last) const {
    Draft draft = start(first);
    const std::span links = last.fusion ? std::span(last.fusion->members) : std::span(&last, 1);
    const auto is_forward_link = [&](const Node& node) {
      return !node.is_backward() && is_link(r_, node, backend_of(draft));
    };
    // A copy that binding can drop costs nothing as it is.
    if (last.copy != Node::Copy::No || !std::ranges::all_of(links, is_forward_link)) return std::nullopt;
    std::vector<Id> inputs = {draft.fusion.shaped_like};
    r_.for_each_buffer(last.reads, [&](Id value, Id) {
      if (std::ranges::count(inputs, value) == 0) inputs.push_back(value);
    });
    std::copy(inputs.begin() + 1, inputs.end(), draft.reads.begin() + FusedProduct::kChainSlots);
    set_links(r_, draft.fusion, links, inputs);
    draft.writes = {result_of(last)};
    return finish(std::move(draft));
  }

  std::optional<Node> with_product(const Node& first, const Node& product) const {
    Draft draft = start(first);
    if (std::ssize(draft.writes) == FusedProduct::kMaxProducts ||
        r_.tensor(result_of(product)).dtype != r_.tensor(draft.writes[0]).dtype)
      return std::nullopt;
    add_product(draft, product);
    return finish(std::move(draft));
  }

 private:
  struct Draft {
    Fusion fusion;
    std::vector<Id> reads;
    std::vector<Id> writes;
  };

  bool reads_only_tensors(const Node& node) const {
    return std::ranges::all_of(node.reads, [&](Id x) { return x == kNoId || r_.buffer_of(x) != kNoId; });
  }

  const Backend* backend_of(const Draft& draft) const {
    return first_kernel(r_, draft.fusion.members.front())->backend;
  }

  void add_product(Draft& draft, const Node& product) const {
    const auto index = static_cast<int>(draft.writes.size());
    draft.reads[FusedProduct::kShared] = product.reads[0];
    draft.reads[FusedProduct::factor_slot(index)] = product.reads[1];
    draft.reads[FusedProduct::bias_slot(index)] = product.reads[2];
    draft.writes.push_back(result_of(product));
    draft.fusion.products.push_back(command_of(r_, draft.fusion.members.emplace_back(product)));
  }

  Draft start(const Node& first) const {
    if (first.fusion) return {*first.fusion, first.reads, first.writes};
    Draft draft = {{}, std::vector<Id>(FusedProduct::kSlots, kNoId), {}};
    draft.fusion.shaped_like = result_of(first);
    draft.fusion.trades = trades_;
    add_product(draft, first);
    return draft;
  }

  std::optional<Node> finish(Draft draft) const {
    const tops_command command = {&registry().product_op(), nullptr, backend_of(draft)};
    Node step = {Node::Kind::Forward, draft.fusion.members.back().number, command, std::move(draft.reads),
                 std::move(draft.writes)};
    step.varies = std::ranges::any_of(draft.fusion.members, &Node::varies);
    step.fusion = std::make_shared<const Fusion>(std::move(draft.fusion));
    const bool is_taken = is_fused_at(r_, *step.fusion) && FusedCall(r_, step, stream_).is_accepted(r_);
    return is_taken ? std::optional(std::move(step)) : std::nullopt;
  }

  const Recording& r_;
  tops_stream& stream_;
  uint32_t trades_;
};

// What the steps before the one being visited have written, and so where a command may move.
class Writes {
 public:
  explicit Writes(const Recording& recording)
      : r_(recording), aliases_(recording.aliases()), last_(aliases_.size(), -1) {}

  // The node's work is done at this position.
  void note(const Node& node, int at) {
    if (node.is_dynamic()) last_dynamic_ = at;
    r_.for_each_buffer(node.writes, [&](Id, Id buffer) { last_[aliases_[buffer]] = at; });
  }

  int last(Id value) const { return last_[aliases_[r_.buffer_of(value)]]; }

  // Whether the node would read the same at position `at` as here. `but` does not count.
  bool reads_the_same(const Node& node, int at, Id but = kNoId) const {
    return at > last_dynamic_ && std::ranges::all_of(node.reads, [&](Id value) {
             return r_.buffer_of(value) == kNoId || value == but || last(value) < at;
           });
  }

  // Whether the node may read the memory of `written`.
  bool reads_memory_of(const Node& node, Id written) const {
    return std::ranges::any_of(node.reads, [&](Id value) {
      return r_.buffer_of(value) != kNoId && aliases_[r_.buffer_of(value)] == aliases_[r_.buffer_of(written)];
    });
  }

 private:
  const Recording& r_;
  Aliases aliases_;
  std::vector<int> last_;
  int last_dynamic_ = -1;
};

void erase_absorbed(Recording& r) {
  std::erase_if(r.nodes, [](const Node& node) { return node.writes.empty(); });
}

int64_t bytes_of(const tops_tensor& x) { return x.count * dtype_size(x.dtype); }

struct Use {
  int last_read = -1;
  bool is_kept = false;  // it must reach memory: it has several readers, or is an output, viewed or patched
};

// By buffer.
std::vector<Use> find_uses(const Recording& r) {
  std::vector<Use> uses(r.buffers.size());
  for (const Port& output : r.outputs) uses[r.buffer_of(output.value)] = {INT32_MAX, true};
  for (int at = 0; at < std::ssize(r.nodes); ++at) {
    r.for_each_buffer(r.nodes[at].reads, [&](Id value, Id buffer) {
      Use& use = uses[buffer];
      if (!r.is_defined_by_write(value) || (use.last_read >= 0 && use.last_read != at)) use.is_kept = true;
      use.last_read = std::max(use.last_read, at);
    });
    r.for_each_buffer(r.nodes[at].writes, [&](Id value, Id buffer) {
      if (!r.is_defined_by_write(value)) uses[buffer].is_kept = true;
    });
  }
  return uses;
}

class Epilogues {
 public:
  Epilogues(Recording& recording, const Steps& steps)
      : r_(recording), steps_(steps), writes_(recording), uses_(find_uses(recording)) {}

  void run() {
    for (int at = 0; at < std::ssize(r_.nodes); ++at) {
      const int position = absorb(at);
      writes_.note(r_.nodes[position], position);
    }
    erase_absorbed(r_);
  }

 private:
  bool takes_epilogue(const Node& node) const {
    return node.fusion ? node.fusion->is_product() && node.fusion->links.empty() : steps_.is_product(node);
  }

  // Of the results of products that the node alone reads, and at its own shape, the last to be computed.
  Id product_for(const Node& node) const {
    if (node.is_backward() || node.writes.size() != 1 || node.writes[0] == kNoId) return kNoId;
    Id found = kNoId;
    r_.for_each_buffer(node.reads, [&](Id value, Id buffer) {
      if (uses_[buffer].is_kept || !takes_epilogue(r_.nodes[writes_.last(value)])) return;
      if (r_.tensor(value).own_shape != r_.tensor(node.writes[0]).own_shape) return;
      if (found == kNoId || writes_.last(value) > writes_.last(found)) found = value;
    });
    return found;
  }

  // Whether the product's operands, kept until `at`, would take no more memory than its result does.
  bool is_cheap_to_delay(const Node& product, int at) const {
    int64_t spare = bytes_of(r_.tensor(product.writes[0]));
    r_.for_each_buffer(product.reads, [&](Id value, Id buffer) {
      if (spare >= 0 && r_.is_intermediate(value) && uses_[buffer].last_read < at)
        spare -= bytes_of(r_.whole(buffer));
    });
    return spare >= 0;
  }

  // Makes the node the epilogue of a product if it can, and returns the position that then does its work.
  // That is the product's unless the node's other operands come later, so that no buffer lives longer.
  int absorb(int at) {
    const Node& node = r_.nodes[at];
    const Id x = product_for(node);
    if (x == kNoId) return at;
    const int first = writes_.last(x);
    const Node& product = r_.nodes[first];
    const Id result = node.writes[0];
    const bool stays = r_.is_defined_by_write(result) && writes_.reads_the_same(node, first, x);
    if (!stays && !(writes_.reads_the_same(product, first) && is_cheap_to_delay(product, at))) return at;
    if (writes_.reads_memory_of(product, result) || writes_.reads_memory_of(node, result)) return at;
    std::optional<Node> step =
        node.op().is("batch_norm") ? steps_.with_norm(product, node) : steps_.with_chain(product, node);
    if (!step) return at;
    r_.nodes[stays ? at : first].writes.clear();
    r_.nodes[stays ? first : at] = std::move(*step);
    return stays ? first : at;
  }

  Recording& r_;
  const Steps& steps_;
  Writes writes_;
  std::vector<Use> uses_;  // by buffer
};

}  // namespace

void fuse_epilogues(Recording& r, tops_stream& stream, uint32_t trades) {
  const Steps steps(r, stream, trades);
  Epilogues(r, steps).run();
}

void join_products(Recording& r, tops_stream& stream, uint32_t trades) {
  const Steps steps(r, stream, trades);
  Writes writes(r);
  // By their op and the value that they share: the last step that others may join.
  std::map<std::pair<const tops_op*, Id>, int> open;
  for (int at = 0; at < std::ssize(r.nodes); ++at) {
    Node& node = r.nodes[at];
    std::optional<Node> joined;
    int position = at;
    if (is_matmul(node) && steps.is_product(node) && r.is_defined_by_write(node.writes[0])) {
      int& first = open.try_emplace({&node.op(), node.reads[0]}, at).first->second;
      if (first < at && at - first <= kMaxJoinDistance && writes.reads_the_same(node, first))
        joined = steps.with_product(r.nodes[first], node);
      position = first = joined ? first : at;
    }
    writes.note(node, position);
    if (!joined) continue;
    r.nodes[position] = std::move(*joined);
    node.writes.clear();
  }
  erase_absorbed(r);
}

void mark_stacks(Recording& r, tops_stream& stream, uint32_t trades) {
  const Steps steps(r, stream, trades);
  const std::vector<Use> uses = find_uses(r);
  // 0 if it is no forward conv.
  const auto groups_of = [&](const Node& node) -> int64_t {
    const Node& conv = node.fusion ? node.fusion->members.front() : node;
    if (!conv.op().is("conv") || !steps.is_product(conv) || !r.is_defined_by_write(node.writes[0])) return 0;
    return conv.command.attrs->values()[integer_attribute(conv.op(), "groups")]->integer;
  };
  const auto as_step = [&](const Node& node) {
    return node.fusion ? std::optional(node) : steps.alone(node);
  };
  for (size_t at = 1; at < r.nodes.size(); ++at) {
    Node& first = r.nodes[at - 1];
    Node& second = r.nodes[at];
    const auto [fewer, more] = std::minmax({groups_of(first), groups_of(second)});
    if (fewer == 0 || more == 1) continue;
    const Id x = first.writes[0];
    if (second.reads[0] != x || std::ranges::count(second.reads, x) > 1 || uses[r.buffer_of(x)].is_kept)
      continue;
    std::optional<Node> producer = as_step(first);
    std::optional<Node> consumer = as_step(second);
    if (!producer || !consumer) continue;
    const auto fusion = std::make_shared<Fusion>(*producer->fusion);
    fusion->is_passed_on = true;
    producer->fusion = fusion;
    first = std::move(*producer);
    second = std::move(*consumer);
  }
}

void offer_trades(Recording& r, tops_stream& stream, uint32_t trades) {
  const Steps steps(r, stream, trades);
  const Writes writes(r);
  for (Node& node : r.nodes) {
    if (!steps.is_product(node) || writes.reads_memory_of(node, node.writes[0])) continue;
    if (std::optional<Node> step = steps.alone(node)) node = std::move(*step);
  }
}

}  // namespace tops::graph
