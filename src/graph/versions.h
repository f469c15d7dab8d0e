// Writes to results, recorded in static single assignment (SSA) form.
//
// A result never changes once it has been made. A command that overwrites one makes a new version of it
// instead, and its symbols stand for that from then on. So outputs, gradients and checkpoints can still read
// the old version, and a gradient passes the write as it does any command. Where nothing reads the old one,
// the passes let both share their memory.
//
// The exception is a result that tops_graph_advance has made an input, which is written as inputs are.
#pragma once

#include "graph/autodiff/history.h"

namespace tops::graph {

class Versions {
 public:
  // What `commit` does, which cannot fail.
  using Changes = std::vector<std::pair<Id*, Id>>;

  explicit Versions(Recording& recording) : r_(recording) {}

  // What a symbol that was made for `value` stands for now.
  Id current(Id value);

  // A gradient may be a broadcast, or share its memory with the seed or with another gradient. So it gets
  // memory of its own before it is first written.
  void make_writable(Id value, int64_t number);
  // The buffers from `first_buffer` on were made for these gradients.
  void note_gradients(std::span<const Id> gradients, Id first_buffer);

  // Points a command's writes to results at new versions. Commit the changes once it has been added.
  Changes redirect_writes(Node& node);
  static void commit(const Changes& changes) noexcept {
    for (const auto& [latest, version] : changes) *latest = version;
  }

  // The value to differentiate by. A detached symbol stands for what it held when it was detached.
  Id leaf_for(Id value) { return r_.values[value].is_detached ? value : current(value); }
  // Fails if `result` depends on other contents of one of `by` than its leaf's, which the gradient would
  // miss.
  void refuse_other_contents(const History& history, Id result, std::span<const Id> by,
                             std::span<const Id> leaves) const;

 private:
  Id first(Id value) const;
  Id latest(Id value) const;
  // The entry of `latest_` that must be set to `version`, for that to take the place of `value`.
  Id& successor(Id value, Id version);
  Id write_to_input(Id target);
  bool is_update(const History& history, Id whole) const;

  Recording& r_;
  std::unordered_map<Id, Id> first_;   // of each later version, and of each view that was repeated on one
  std::unordered_map<Id, Id> latest_;  // by first version
  std::unordered_set<Id> gradient_buffers_;
  std::unordered_set<Id> shared_buffers_;  // that hold a gradient and something else
};

}  // namespace tops::graph
