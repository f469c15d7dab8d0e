// What a call does about the constants among its operands: core/constant.h says what they are.
//
// A kernel's operands are bare views. So the constant behind one is found by its bytes, among the tensors of
// the outermost call.
#pragma once

#include "dispatch/frame.h"

namespace tops {

// Keeps the constants of a call in use, and sets Frame::has_constants.
class ConstantOperands {
 public:
  explicit ConstantOperands(Frame& frame) : frame_(frame) {
    frame.has_constants = frame.is_nested() ? frame.caller->has_constants : begin_uses();
  }
  ConstantOperands(const ConstantOperands&) = delete;
  ConstantOperands& operator=(const ConstantOperands&) = delete;
  ~ConstantOperands() {
    if (frame_.has_constants && !frame_.is_nested()) end_uses();
  }

 private:
  bool begin_uses() const noexcept;
  void end_uses() const noexcept;

  Frame& frame_;
};

// Restores the plain elements that a kernel or a decomposition may read. None runs without this.
void provide_elements(Frame& frame, const Kernel& kernel);

// As tops_host.derived_form and tops_host.need_elements.
const tops_operand* derived_form(Frame& frame, const tops_operand& view, const tops_form_def& def);
void need_elements(Frame& frame, const tops_operand& view);

}  // namespace tops
