// An *image* is a row-major intermediate of 3 to 5 axes that could be channels-last instead. It is *pinned*
// if something needs its recorded strides. The images that elementwise commands and moves connect form a
// *region*, which is best laid out in one way. A region becomes channels-last if that saves transpositions:
// one for each time that an `Image` op uses it, less one for each pinned image and each row-major neighbour.
#include "graph/passes/channels_last.h"

#include "dispatch/chain_op.h"
#include "layout/axes.h"
#include "layout/axis_order.h"

namespace tops::graph {
namespace {

constexpr int kChannels = 1;
constexpr int kMinAxes = 3;
constexpr int kMaxAxes = 5;
// With no more than these, kernels would rather put pixels in a vector's lanes.
constexpr int64_t kFewChannels = 4;

Dims channels_last_order(int rank) {
  Dims order = list_of(all_axes(rank));
  order.erase(kChannels);
  order.push_back(kChannels);
  return order;
}

// 1 if x is channels-last, -1 if it is not, and 0 if it makes no difference.
int leaning_of(const tops_tensor& x) {
  if (x.rank < kMinAxes || x.rank > kMaxAxes || x.count == 0) return 0;
  const auto moves = [&](int64_t axis) { return x.shape[axis] > 1 && x.strides[axis] != 0; };
  if (!moves(kChannels) || std::ranges::none_of(list_of(all_axes(x.rank) & ~all_axes(2)), moves)) return 0;
  return std::abs(x.strides[kChannels]) == 1 ? 1 : -1;
}

// Whether each axis of the view is the same axis of its source.
bool keeps_axes(const Values& values, const ViewRule& rule) {
  using enum ViewStep::Kind;
  if (rule.step.kind == Permute) return rule.step.arguments == list_of(all_axes(rule.step.arguments.rank()));
  return rule.step.kind != Reshape && values.tensor(rule.view).rank == values.tensor(rule.source).rank;
}

// Whether an elementwise node that does not sum at the recorded sizes could at others.
bool may_sum(const Node& node) {
  return node.varies && (node.is_backward() ? node.input_count() > 1 || is_cast(node.op())
                                            : node.copy == Node::Copy::Summing);
}

class ChannelsLast {
 public:
  ChannelsLast(Recording& recording, const ViewRules& views, std::vector<LayoutRule> rules)
      : r_(recording), views_(views), rules_(std::move(rules)), states_(recording.buffers.size()) {
    for (Id buffer = 0; buffer < std::ssize(states_); ++buffer) states_[buffer].parent = buffer;
  }

  void run() {
    find_images();
    score_regions();
    std::vector<Dims> orders(states_.size());
    for (Id buffer = 0; buffer < std::ssize(states_); ++buffer) {
      if (changes_in_place(buffer)) orders[buffer] = channels_last_order(r_.whole(buffer).rank);
    }
    add_twins();
    reorder_buffers(r_, views_, orders);
    add_copies();
  }

 private:
  struct State {
    bool is_image = false;
    bool is_pinned = false;
    int writes = 0;
    Id twin = kNoId;  // of a pinned image: the channels-last value that its command writes instead
    Id parent;        // in the forest whose trees are the regions
    // These count only at a region's root.
    double gain = 0;  // in elements that need no transposing
    bool has_image_op = false;
  };

  // Calls visit(value, buffer, is_free) for the reads or the writes of a node. `value` is the node's own
  // entry.
  template <class Visit> void for_each_operand(int at, std::vector<Id> Node::*entries, Visit visit) {
    Node& node = r_.nodes[at];
    for (int i = 0; i < std::ssize(node.*entries); ++i) {
      Id& value = (node.*entries)[i];
      const Id buffer = r_.buffer_of(value);
      if (buffer != kNoId) visit(value, buffer, is_free(node, rules_[at], entries == &Node::writes, i));
    }
  }

  bool is_free(const Node& node, LayoutRule rule, bool is_write, int entry) const {
    if (rule == LayoutRule::Image) {
      return entry == 0 || (!is_write && node.is_backward() &&
                            (entry == node.output_entry(0) || entry == node.output_grad_entry(0)));
    }
    if (rule != LayoutRule::Elementwise && rule != LayoutRule::Move) return false;
    const Id value = (is_write ? node.writes : node.reads)[entry];
    // Only all of a buffer can be given its recorded strides again by a copy.
    if (rule == LayoutRule::Elementwise && may_sum(node) &&
        (!r_.is_defined_by_write(value) || (is_write && node.accumulate != 0)))
      return false;
    return std::ranges::all_of(node.writes, [&](Id result) {
      return result == kNoId || r_.tensor(result).rank == r_.tensor(value).rank;
    });
  }

  void find_images() {
    for (const Port& output : r_.outputs) states_[r_.buffer_of(output.value)].is_pinned = true;
    for (const ViewRule& rule : views_) {
      if (r_.is_intermediate(rule.view) && !keeps_axes(r_, rule))
        states_[r_.buffer_of(rule.view)].is_pinned = true;
    }
    for (int at = 0; at < std::ssize(r_.nodes); ++at) {
      for_each_operand(at, &Node::reads, [&](Id, Id buffer, bool free) {
        if (!free) states_[buffer].is_pinned = true;
      });
      for_each_operand(at, &Node::writes, [&](Id value, Id buffer, bool free) {
        State& state = states_[buffer];
        if (state.writes++ == 0) {
          state.is_image = r_.is_defined_by_write(value) && r_.tensor(value).contiguous &&
                           !r_.values[value].keeps_order && leaning_of(r_.tensor(value)) < 0;
        }
        if (!free) state.is_image = false;
      });
    }
    // A twin could not follow the later writes.
    for (State& state : states_) {
      if (state.is_pinned && state.writes > 1) state.is_image = false;
    }
  }

  State& region_of(Id buffer) {
    while (states_[buffer].parent != buffer)
      buffer = states_[buffer].parent = states_[states_[buffer].parent].parent;
    return states_[buffer];
  }

  static void merge(State& region, State& other) {
    if (&region == &other) return;
    other.parent = region.parent;
    region.gain += other.gain;
    region.has_image_op = region.has_image_op || other.has_image_op;
  }

  void score_regions() {
    for (Id buffer = 0; buffer < std::ssize(states_); ++buffer) {
      State& state = states_[buffer];
      if (state.is_image && state.is_pinned) state.gain = -static_cast<double>(r_.whole(buffer).count);
    }
    for (int at = 0; at < std::ssize(r_.nodes); ++at) {
      State* region = nullptr;
      double neighbours = 0;
      const auto visit = [&](Id value, Id buffer, bool free) {
        if (!free) return;
        const auto count = static_cast<double>(r_.tensor(value).count);
        if (!states_[buffer].is_image) {
          neighbours += count * leaning_of(r_.tensor(value));
        } else if (rules_[at] == LayoutRule::Image) {
          region_of(buffer).gain += r_.tensor(value).shape[kChannels] > kFewChannels ? count : -count;
          region_of(buffer).has_image_op = true;
        } else if (region == nullptr) {
          region = &region_of(buffer);
        } else {
          merge(*region, region_of(buffer));
        }
      };
      for_each_operand(at, &Node::reads, visit);
      for_each_operand(at, &Node::writes, visit);
      if (region != nullptr) region->gain += neighbours;
    }
  }

  bool gains(Id buffer) {
    return buffer < std::ssize(states_) && states_[buffer].is_image && region_of(buffer).has_image_op &&
           region_of(buffer).gain > 0;
  }
  bool changes_in_place(Id buffer) { return gains(buffer) && !states_[buffer].is_pinned; }
  // A twin's buffer is newer than the states.
  bool has_changed(Id value) {
    return r_.buffer_of(value) >= std::ssize(states_) || changes_in_place(r_.buffer_of(value));
  }

  Id add_twin(Id image) {
    const tops_tensor& x = r_.tensor(image);
    const Id twin = r_.add_like(image, x.dtype);
    r_.values[twin].tensor = layout_tensor(r_.buffer_of(twin), x.dtype, x.own_shape,
                                           strides_in_order(channels_last_order(x.rank), x.own_shape));
    return twin;
  }

  // A pinned image gets a twin only if some reader gains by it. Otherwise its command transposes as it
  // writes.
  void add_twins() {
    for (int at = static_cast<int>(r_.nodes.size()) - 1; at >= 0; --at) {
      bool wants_twins = rules_[at] == LayoutRule::Image;
      for_each_operand(at, &Node::writes, [&](Id& value, Id buffer, bool) {
        if (states_[buffer].twin != kNoId) value = states_[buffer].twin;
        wants_twins = wants_twins || has_changed(value);
      });
      for_each_operand(at, &Node::reads, [&](Id& value, Id buffer, bool free) {
        State& state = states_[buffer];
        if (!wants_twins || !free || !state.is_pinned || !gains(buffer) || !r_.is_defined_by_write(value))
          return;
        if (state.twin == kNoId) state.twin = add_twin(value);
        value = state.twin;
      });
    }
  }

  Node copy_of(Id from, Id to, int64_t number) const {
    Node copy = {Node::Kind::Forward, number, make_command("copy"), {from}, {to}};
    copy.varies = r_.varies(from) || r_.varies(to);
    return copy;
  }

  // The node on row-major operands, with the copies to and from those.
  void add_steps_if_summing(Node& node) {
    const auto is_changed = [&](Id value) { return r_.buffer_of(value) != kNoId && has_changed(value); };
    if (std::ranges::none_of(node.reads, is_changed) && std::ranges::none_of(node.writes, is_changed)) return;
    const auto stand_in = [&](Id& value) {
      return std::exchange(value, r_.add_like(value, r_.tensor(value).dtype));
    };
    std::vector<Node> steps;
    Node sum = node;
    for (Id& value : sum.reads) {
      if (!is_changed(value)) continue;
      const Id original = stand_in(value);
      steps.push_back(copy_of(original, value, node.number));
    }
    const size_t position = steps.size();
    for (Id& value : sum.writes) {
      if (!is_changed(value)) continue;
      const Id original = stand_in(value);
      steps.push_back(copy_of(value, original, node.number));
    }
    steps.insert(steps.begin() + static_cast<ptrdiff_t>(position), std::move(sum));
    node.if_summing = std::make_shared<const std::vector<Node>>(std::move(steps));
  }

  // A pinned image is made from its twin as late as it can be, unless it is an output.
  void add_copies() {
    std::unordered_map<Id, Id> outputs;  // by their twins
    for (const Port& output : r_.outputs) {
      const Id buffer = r_.buffer_of(output.value);
      if (states_[buffer].twin != kNoId) outputs.emplace(states_[buffer].twin, buffer);
    }
    std::vector<Node> nodes;
    nodes.reserve(r_.nodes.size());
    const auto restore = [&](Id buffer, int64_t number) {
      if (buffer >= std::ssize(states_) || states_[buffer].twin == kNoId) return;
      nodes.push_back(copy_of(std::exchange(states_[buffer].twin, kNoId), r_.buffers[buffer].whole, number));
    };
    for (int at = 0; at < std::ssize(r_.nodes); ++at) {
      Node& node = r_.nodes[at];
      if (rules_[at] == LayoutRule::Elementwise && may_sum(node)) add_steps_if_summing(node);
      r_.for_each_buffer(node.reads, [&](Id, Id buffer) { restore(buffer, node.number); });
      nodes.push_back(node);
      for (const Id value : node.writes) {
        if (const auto found = outputs.find(value); found != outputs.end())
          restore(found->second, node.number);
      }
    }
    r_.nodes = std::move(nodes);
  }

  Recording& r_;
  const ViewRules& views_;
  std::vector<LayoutRule> rules_;  // by node
  std::vector<State> states_;      // by buffer
};

}  // namespace

void choose_channels_last(Recording& r, const ViewRules& views) {
  std::vector<LayoutRule> rules;
  rules.reserve(r.nodes.size());
  for (const Node& node : r.nodes) rules.push_back(layout_rule(r, node));
  if (std::ranges::count(rules, LayoutRule::Image) > 0) ChannelsLast(r, views, std::move(rules)).run();
}

}  // namespace tops::graph
