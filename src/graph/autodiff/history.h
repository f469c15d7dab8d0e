// What a backward pass must know of the commands before it, whatever its leaves are. A graph keeps this from
// one pass to the next, so that each command is looked at once.
#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "graph/ir/recording.h"

namespace tops::graph {

// A position is an index among the recording's nodes. An update is a command that depends on an earlier
// gradient, such as an optimiser's step. An alias is a class of buffers that may share bytes.
class History {
 public:
  static constexpr int kNever = -1;

  struct Write {
    int at;
    Id value;
    bool is_update;  // what it writes depends on a gradient
  };
  // The commands that change the buffers of one alias, in their order.
  struct Writes {
    std::vector<Write> all;
    std::vector<Write> non_updates;
  };

  explicit History(const Recording& recording) : r_(recording) {}

  // Takes in what has been recorded since the last call. After a failure it is of no more use.
  void update(std::span<const Id> leaves);

  // The position of the command or view that produces the value, or kNever.
  int producer(Id value) const { return value < std::ssize(producers_) ? producers_[value] : kNever; }
  bool is_update(int at) const { return is_update_[at]; }
  // Buffers that may share bytes have one number. A value with no buffer, or with a newer one, has kNoId.
  Id alias_of(Id value) const;
  const Writes* writes_to(Id value) const;
  // The last command at or after position `first`, and before `end`, that changes the value; or null.
  const Write* last_write(Id value, int first, int end = INT32_MAX) const;
  bool may_share(Id a, Id b) const;

 private:
  struct Range {
    int64_t end;
    Id alias;
  };

  void add_range(Id buffer);
  Id unite(Id a, Id b);
  void add_node(int at);
  bool follows_gradient(Id value, int at) const;

  const Recording& r_;
  std::vector<bool> is_update_;  // for each position
  std::vector<int> producers_;
  std::vector<bool> follows_gradient_;
  mutable std::vector<Id> parents_;                        // a union-find forest of buffers
  std::map<std::pair<uintptr_t, int64_t>, Range> ranges_;  // of bound bytes, by space and start; disjoint
  std::unordered_map<Id, Writes> writes_;                  // by alias
  std::unordered_set<Id> leaf_buffers_;
};

}  // namespace tops::graph
