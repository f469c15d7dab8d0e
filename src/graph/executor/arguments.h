// Checks what a run is given, without allocating.
#pragma once

#include "graph/executor/program.h"
#include "layout/axes.h"
#include "layout/overlap.h"

namespace tops::graph {

// A tensor that a run reads or writes.
struct Use {
  enum class Kind { Input, Output, Bound };
  const tops_tensor* tensor;
  Kind kind;
  int index;
  bool is_written;
};

// Whether one of them is written, and they share a byte.
bool clash(const Use& a, const Use& b);

// One run's.
struct Arguments {
  std::vector<Use> uses;  // its dense inputs, and the outputs that it is given
  std::vector<Footprint> footprints;
};

class ArgumentChecks {
 public:
  // The program must outlive this.
  explicit ArgumentChecks(const Program& program);

  // With room for any run.
  Arguments make_arguments() const;

  // All but the sizes that vary, which binding checks.
  void check(GivenTensors inputs, GivenResults outputs, Arguments& arguments) const;
  // Likewise for the inputs alone, which may be shape-only.
  void check_layouts(GivenTensors inputs) const;
  // That an output, which `check` has passed, is like the result that it takes.
  void check_output(int index, const tops_tensor& given, const tops_tensor& result) const;

  bool writes_input(int index) const { return writes_input_[index]; }
  const std::vector<Use>& bound() const { return bound_; }

 private:
  std::string name_of(const Use& use) const;
  void check_input(const Use& use, bool needs_elements) const;
  void check_kind(const Use& use, const tops_tensor& expected, bool needs_elements) const;
  void check_layout(const Use& use, const tops_tensor& expected) const;
  [[noreturn]] void refuse_shape(const Use& use) const;
  void check_apart(const Use& a, const Use& b) const;
  void check_overlaps(Arguments& arguments) const;

  const Recording& r_;
  std::vector<bool> writes_input_;
  std::vector<AxisSet> free_axes_;  // by input
  std::vector<Use> bound_;
};

}  // namespace tops::graph
