#include "dispatch/derived_forms.h"

namespace tops {

const tops_operand* derived_form(Frame&, const tops_operand&, const tops_form_def&) { return nullptr; }
void need_elements(Frame&, const tops_operand&) {}

}  // namespace tops
