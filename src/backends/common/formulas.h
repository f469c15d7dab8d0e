// The shared formulas for host code, on plain numbers. It uses their lists, constants and casts.
#pragma once

#include "base/scalar.h"

// The primitives must be declared before the formulas that use them.
#include "formula/shared.h"
