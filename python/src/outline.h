// The outline of a part of a tape: its structure, which a plan fixes, and its numbers, which a plan may let
// vary. The numbers come in groups, which vary as a whole, since one that has varied once soon does so again
// in another way. In the order of the steps, there is a group for:
//
//   an array    its identity, its extents and its strides
//   a scalar    its bits
//   a view      its arguments, from first_size on
//   a call      the sizes of its SavedAttributes
#pragma once

#include <unordered_map>

#include "recording.h"

namespace tops::python {

class Tape;

class Outline {
 public:
  Outline(const Tape& tape, const Part& part);

  const std::string& structure() const { return structure_; }
  size_t group_count() const { return groups_.size(); }
  const std::vector<int64_t>& numbers() const { return numbers_; }
  // The freedoms of a plan that serves this part, and all that `known` does. There are none if no plan can.
  std::optional<std::vector<Freedom>> freedoms_beside(const SharedPlan& known) const;
  // A scalar for each size that varies.
  std::vector<TensorRef> sizes(std::span<const Freedom> freedoms) const;

 private:
  // A plan takes sizes that vary as inputs of their own. It has the other numbers from the tape's inputs.
  enum class Kind : uint8_t { Array, Scalar, Sizes };
  struct Group {
    std::span<const int64_t> in(std::span<const int64_t> numbers) const {
      return numbers.subspan(first, count);
    }

    Kind kind;
    size_t first;
    size_t count;
  };

  void add_group(Kind kind, std::span<const int64_t> numbers);
  void add_array(const tops_tensor* x, int64_t identity);
  void add(const InputStep& step);
  void add(const ViewOfStep& step);
  void add(const CallStep& step);
  void add(const GradientStep& step);
  void add(const CheckpointStep& step) { append_bytes(structure_, step.begins); }
  void add(const RunStep&) {}
  void add(const AdvanceStep& step) { append_list(structure_, step.results); }
  bool free_scalars_of(const CallStep& step, const SharedPlan& known, std::vector<Freedom>& freedoms) const;

  const Tape& tape_;
  const Part& part_;
  std::vector<bool> stays_bound_;  // by value, for a held plan
  std::string structure_;
  std::vector<int64_t> numbers_;
  std::vector<Group> groups_;
  std::unordered_map<ValueId, size_t> scalar_groups_;
};

// The first of a view's arguments that is a size. Those before it name axes.
size_t first_size(const ViewStep& step);

}  // namespace tops::python
