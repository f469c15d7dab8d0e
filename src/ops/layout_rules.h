// What the built-in ops declare about their operands' strides, for src/dispatch. plugin.h has no place for
// it.
#pragma once

#include <string_view>

#include "base/layout_rule.h"

namespace tops::ops {

// Those of the op with this name, which are `Recorded` if there is none.
LayoutRules layout_rules(std::string_view name);

}  // namespace tops::ops
