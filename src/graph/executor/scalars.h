// Takes the scalars that a run is given to where a plan's steps read them, without allocating.
#pragma once

#include "graph/ir/recording.h"

namespace tops::graph {

class RunScalars {
 public:
  // Gives the recording, which must outlive this, scalars and attributes that it shares with nothing else.
  explicit RunScalars(Recording& recording);

  // The inputs must have been checked. Fails if a fused command refuses a value; any other does when it runs.
  void set(GivenTensors inputs, tops_stream& stream);

 private:
  struct Attribute {
    Attributes* values;
    size_t index;
    Id scalar;
  };
  struct Link {
    Fusion* fusion;
    int index;
  };

  void own_attributes(Node& node);

  Recording& r_;
  std::vector<int> inputs_;
  std::vector<Attribute> attributes_;
  std::vector<Link> links_;
  std::vector<bool> has_changed_;  // for each value
  bool is_settled_ = true;         // false after a `set` that an error or a fork has cut short
};

}  // namespace tops::graph
