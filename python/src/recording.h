// What a tape leaves behind, and the cache in which a compiled function keeps those. Neither holds an array
// or any other object of the user's. The interpreter's lock guards both.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "plan.h"
#include "symbol.h"

namespace tops::python {

class Tape;

// A graph of the C API, with its symbol for each value of a tape.
struct Graph {
  enum class Arrays { Inputs, Bound };

  std::shared_ptr<tops_graph> handle;
  Arrays arrays;  // how it takes the tape's arrays and scalars
  std::vector<TensorRef> symbols = {};
};

struct Step {
  // Adds the step to a graph, and appends the symbols of its new values.
  std::function<void(const Tape&, Graph&)> record;
  std::vector<int> new_entries = {};                       // of a call: the operands that it makes
  std::string scalars = {};                                // of a call: the values with which it was inferred
  std::shared_ptr<const Executable> executable = nullptr;  // of a run
  std::vector<ValueId> inputs = {};                        // of a run that advances
};

struct Recording {
  std::string key;  // all that the steps depend on; no step's part is the start of another's
  std::vector<Step> steps;
  Graph graph;  // in the cache it has no handle, and its symbols are placeholders
  int64_t last_call = 0;
};

class RecordingCache {
 public:
  // One call of the function.
  struct Use {
    int64_t call;
    size_t recordings = 0;
  };

  Use start_call() { return {++call_count_}; }
  // Any recording whose key starts with this, or null.
  std::shared_ptr<Recording> find(std::string_view start) const;
  // Adds the recording if it is new, and drops those that have gone unused for longest.
  void keep(const std::shared_ptr<Recording>& recording, bool is_new, Use& use);

  size_t size() const { return recordings_.size(); }
  int64_t compile_count = 0;

 private:
  // Each plan holds its memory, so few are kept: enough for this many calls that have nothing in common.
  static constexpr size_t kMaxCalls = 32;

  std::map<std::string_view, std::shared_ptr<Recording>> recordings_;
  int64_t call_count_ = 0;
  size_t max_per_call_ = 1;
};

}  // namespace tops::python
