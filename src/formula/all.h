// Every formula, in order of dependence. The only file here that includes others: a target's primitives come
// first.
#pragma once

// clang-format off
#include "formula/kinds.h"
#include "formula/float16.h"
#include "formula/cast.h"
#include "formula/elements.h"
#include "formula/exact.h"
#include "formula/transform.h"
#include "formula/arithmetic.h"
#include "formula/compare.h"
#include "formula/power.h"
#include "formula/metrics.h"
#include "formula/rotary.h"
// clang-format on

#define TOPS_ELEMENTWISE_OPS(OP) TOPS_TRANSFORM_OPS(OP) TOPS_ARITHMETIC_OPS(OP) TOPS_COMPARE_OPS(OP)
