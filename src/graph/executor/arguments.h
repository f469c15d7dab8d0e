// Checks what a run is given, without allocating.
#pragma once

#include "graph/ir/recording.h"
#include "layout/overlap.h"

namespace tops::graph {

class ArgumentChecks {
 public:
  // For the steps that the recording has now. It must outlive this.
  explicit ArgumentChecks(const Recording& recording);

  void check(GivenTensors inputs, GivenResults outputs);

 private:
  struct Use {
    enum class Kind { Input, Output, Bound };
    const tops_tensor* tensor;
    Kind kind;
    int index;
    bool is_written;
  };
  friend void append_to(std::string& text, const Use& use);

  void check_like(const Use& use, const tops_tensor& expected) const;
  static void check_apart(const Use& a, const Use& b);
  void check_overlaps();

  const Recording& r_;
  std::vector<bool> writes_input_;
  std::vector<Use> bound_;
  std::vector<Use> uses_;
  std::vector<Footprint> footprints_;
};

}  // namespace tops::graph
