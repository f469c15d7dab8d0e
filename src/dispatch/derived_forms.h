// tops_host.derived_form and tops_host.need_elements.
#pragma once

#include "dispatch/frame.h"

namespace tops {

const tops_operand* derived_form(Frame& frame, const tops_operand& view, const tops_form_def& def);
void need_elements(Frame& frame, const tops_operand& view);

}  // namespace tops
