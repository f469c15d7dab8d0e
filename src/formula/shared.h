// The types and functions that other formulas are built from, with the metrics, the norms and rotary
// embedding, in order of dependence. A target's primitives come first.
#pragma once

// clang-format off
#include "formula/kinds.h"
#include "formula/short_floats.h"
#include "formula/cast.h"
#include "formula/elements.h"
#include "formula/exact.h"
#include "formula/basics.h"
#include "formula/extended.h"
#include "formula/coefficients.h"
#include "formula/exponential.h"
#include "formula/circular.h"
#include "formula/power.h"
#include "formula/based_on.h"
#include "formula/metrics.h"
#include "formula/normalise.h"
#include "formula/rotary.h"
// clang-format on
