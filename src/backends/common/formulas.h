// The shared formulas, for their lists and their constants.
#pragma once

#include "base/scalar.h"

// The primitives must be declared before the formulas that use them.
#include "formula/shared.h"
