// The shared formulas, with the CPU's primitives in front.
#pragma once

#include "backends/cpu/simd/simd.h"

// The primitives must be declared before the formulas that use them.
#include "formula/shared.h"
