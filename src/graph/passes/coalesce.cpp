#include "graph/passes/coalesce.h"

#include <map>
#include <numeric>

#include "layout/axes.h"
#include "layout/overlap.h"

namespace tops::graph {
namespace {

// Beyond this many a version is copied after all, which keeps the pass's time linear.
constexpr size_t kMaxLaterReads = 1024;

bool is_version(const Node& node) { return node.copy == Node::Copy::Version; }

class Coalescer {
 public:
  Coalescer(Recording& recording, const ShapeRules& shapes)
      : r_(recording), roots_(recording.buffers.size()), states_(recording.buffers.size()) {
    std::iota(roots_.begin(), roots_.end(), 0);
    for (const ShapeRules::Rule& rule : shapes.rules) {
      if (rule.node.is_view()) note_band(rule.node);
    }
    for (const Port& output : r_.outputs) states_[r_.buffer_of(output.value)].is_output = true;
    for (int at = 0; at < std::ssize(r_.nodes); ++at) {
      const Node& node = r_.nodes[at];
      r_.for_each_buffer(node.reads, [&](Id value, Id buffer) {
        states_[buffer].reads.push_back({at, value});
      });
      r_.for_each_buffer(node.writes, [&](Id value, Id buffer) {
        if (r_.is_defined_by_write(value)) states_[buffer].made_at = at;
        if (r_.is_patch(value)) states_[buffer].patches.push_back({at, value});
      });
    }
  }

  void run() {
    int last_dynamic = kNever;
    for (int at = 0; at < std::ssize(r_.nodes); ++at) {
      Node& node = r_.nodes[at];
      if (node.is_dynamic()) last_dynamic = at;
      if (is_version(node) && try_coalesce(at, last_dynamic)) node.writes.clear();
    }
    std::erase_if(r_.nodes, [](const Node& node) { return is_version(node) && node.writes.empty(); });
    move_values();
  }

 private:
  static constexpr int kNever = -1;

  struct Use {
    int at;
    Id value;
  };
  struct State {
    std::vector<Use> reads;
    std::vector<Use> patches;
    std::vector<Use> earlier_reads;  // of the earlier versions in its memory
    int made_at = kNever;
    bool is_output = false;
    bool is_taken = false;  // by a later version
  };

  // A range of one axis, within which a view lies at all sizes. The axis is one of a path: a sequence of
  // views of a result, none of which repeats an element. Equal paths have one number, in all versions.
  struct Band {
    int path;
    int axis;
    int64_t start;
    int64_t stop;
  };

  void note_band(const Node& view) {
    const Id source = view.reads[0];
    const Dims& arguments = view.view.arguments;
    if (const auto found = bands_.find(source); found != bands_.end()) {
      bands_.emplace(view.writes[0], Band(found->second));
      return;
    }
    const auto known = paths_.find(source);
    if (known == paths_.end() && !r_.is_defined_by_write(source)) return;
    const int path = known != paths_.end() ? known->second : 0;
    if (view.view.kind == ViewStep::Kind::Slice && !r_.sizes.has_tokens(view.view)) {
      const int axis = resolve_axis(arguments[0], r_.tensor(source).own_shape);
      bands_.emplace(view.writes[0], Band{path, axis, arguments[1], arguments[2]});
    } else if (view.view.kind != ViewStep::Kind::Broadcast) {
      std::vector<int64_t> key = {path, static_cast<int64_t>(view.view.kind)};
      std::ranges::copy(arguments, std::back_inserter(key));
      const int next = static_cast<int>(path_numbers_.size()) + 1;
      paths_.emplace(view.writes[0], path_numbers_.try_emplace(std::move(key), next).first->second);
    }
  }

  bool bands_may_overlap(Id a, Id b) const {
    const auto x = bands_.find(a);
    const auto y = bands_.find(b);
    if (x == bands_.end() || y == bands_.end()) return true;
    if (x->second.path != y->second.path || x->second.axis != y->second.axis) return true;
    return x->second.start < y->second.stop && y->second.start < x->second.stop;
  }

  // All versions have one layout, so offsets in them can be compared.
  bool may_overlap(Id a, Id b) const {
    if (r_.varies(a) || r_.varies(b)) return bands_may_overlap(a, b);
    const tops_tensor& x = r_.tensor(a);
    const tops_tensor& y = r_.tensor(b);
    if (x.begin >= y.end || y.begin >= x.end) return false;
    return overlap(x, rebased(y, r_.whole(r_.buffer_of(a)), r_.offset_of(b))) != Overlap::No;
  }

  bool try_coalesce(int at, int last_dynamic) {
    const Id source = r_.buffer_of(r_.nodes[at].reads[0]);
    const Id target = r_.buffer_of(r_.nodes[at].writes[0]);
    State& old = states_[source];
    State& own = states_[target];
    // A run is given the memory of an input, and a dynamic op's result and all before it are placed already.
    if (old.is_output || old.is_taken || old.made_at <= last_dynamic) return false;
    std::vector<Use> later = std::move(old.earlier_reads);
    old.is_taken = true;
    std::erase_if(later, [&](const Use& read) { return read.at <= at; });
    // What the first patch's own command reads of the old version was checked as for an eager call.
    const int first_patch = own.patches.empty() ? at : own.patches.front().at;
    std::ranges::copy_if(old.reads, std::back_inserter(later),
                         [&](const Use& read) { return read.at > first_patch; });
    const auto is_spoilt = [&](const Use& read) {
      return std::ranges::any_of(own.patches, [&](const Use& patch) {
        return patch.at <= read.at && may_overlap(patch.value, read.value);
      });
    };
    if (later.size() > kMaxLaterReads || std::ranges::any_of(later, is_spoilt)) return false;
    own.earlier_reads = std::move(later);
    roots_[target] = roots_[source];
    return true;
  }

  void move_values() {
    std::vector<std::pair<Id, TensorRef>> moved;
    for (Id value = 0; value < std::ssize(r_.values); ++value) {
      const Id buffer = r_.buffer_of(value);
      if (buffer != kNoId && roots_[buffer] != buffer)
        moved.emplace_back(value, tensor_at(r_.tensor(value), r_.whole(roots_[buffer]), r_.offset_of(value)));
    }
    for (auto& [value, tensor] : moved) {
      r_.values[value].tensor = std::move(tensor);
      r_.values[value].buffer = roots_[r_.buffer_of(value)];
    }
  }

  Recording& r_;
  std::vector<Id> roots_;                             // by buffer: the first version in its memory
  std::vector<State> states_;                         // by buffer
  std::unordered_map<Id, Band> bands_;                // of the views that vary
  std::unordered_map<Id, int> paths_;                 // of those that have no band
  std::map<std::vector<int64_t>, int> path_numbers_;  // by the path before the last view, and that view
};

}  // namespace

void coalesce_versions(Recording& recording, const ShapeRules& shapes) {
  if (std::ranges::any_of(recording.nodes, is_version)) Coalescer(recording, shapes).run();
}

}  // namespace tops::graph
