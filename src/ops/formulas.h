// The shared formulas, for their lists and for conversions on the host.
#pragma once

#include "base/scalar.h"

// The primitives must be declared before the formulas that use them.
#include "formula/shared.h"
