// Memory planning: where the values between steps live.
#pragma once

#include "graph/ir/node.h"

namespace tops::graph {

// A block of memory that a run has beside its arena: an input, an output, or a result that outlives its
// segment or is a dynamic op's. The inputs are numbered first, and then the outputs.
using Block = int;
inline constexpr Block kArena = -1;

// Plans one segment after another. Its time for each is in proportion to that segment.
class MemoryPlanner {
 public:
  // Where the first element of a buffer's whole value lies: `shift` bytes past that of `root`.
  struct Place {
    Id root;
    int64_t shift = 0;
  };

  // `blocks` has the block of each buffer that needs one, and kArena for the others. Both must outlive this.
  MemoryPlanner(const Values& values, const std::vector<Block>& blocks);

  // Lets each result take over the memory of a value that is read for the last time, where the op's in-place
  // rule allows. Removes the copies whose results can share their inputs' memory: their entries become null.
  void share(std::span<const Node*> steps);

  // Gives an offset in the arena to each root of those steps, and replaces each step's scratch bytes by an
  // offset too. Memory is used again once its last reader has run. Returns the arena's size.
  int64_t allocate(std::span<const Node* const> steps, std::span<int64_t> scratch);

  const Place& place(Id buffer) const { return states_[buffer].place; }
  Block block(Id root) const { return states_[root].block; }
  int64_t offset(Id root) const { return states_[root].offset; }

 private:
  // But for `place`, these count only for a root.
  struct State {
    Place place;
    Block block;
    int last_use = 0;
    int64_t offset = 0;
  };

  bool is_in_arena(Id root) const {
    return block(root) == kArena && values_.buffers[root].kind == Buffer::Kind::Intermediate;
  }
  bool share_copy(const Node& node);
  void share_in_place(const Node& node, int at, int write);
  bool can_overwrite(const Node& node, int write, Id root) const;
  void move_into(Id buffer, Place place);

  const Values& values_;
  const std::vector<Block>& blocks_;
  std::vector<State> states_;  // by buffer
};

}  // namespace tops::graph
