// Turns what a backward kernel writes into the gradient that the caller asked for.
#pragma once

#include "dispatch/frame.h"

namespace tops {

// Kernels overwrite a gradient that has the broadcast shape. Summing it down and accumulating happen here.
class GradientRoute {
 public:
  struct Request {
    const tops_operand& target;
    const InputInference& input;
    bool accumulates;
    bool deferred;  // the target must not change until the kernel has returned
    bool wide;      // some output gradient is float64
  };

  // Returns what the kernel is to write. All memory is taken here, before anything is written.
  const tops_operand* prepare(Frame& frame, const Request& request);

  void finish(Frame& frame);

 private:
  const tops_operand* view_as(const tops_operand& x, const Dims& shape);
  void accumulate(Call call);

  const tops_operand* target_ = nullptr;
  const tops_operand* unsummed_ = nullptr;  // a temporary of the broadcast shape, if there is anything to sum
  const tops_operand* result_ = nullptr;    // of the target's shape: the target itself, or a temporary
  bool accumulates_ = false;
  Operand view_;
  Dims view_strides_;
};

}  // namespace tops
