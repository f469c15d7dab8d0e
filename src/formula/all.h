// Every formula, in order of dependence. Only this file and shared.h include others, and a target's
// primitives come first.
#pragma once

// clang-format off
#include "formula/shared.h"
#include "formula/statistics.h"
#include "formula/running_product.h"
#include "formula/order.h"
#include "formula/indices.h"
#include "formula/random.h"
#include "formula/normal.h"
#include "formula/transform.h"
#include "formula/arithmetic.h"
#include "formula/compare.h"
#include "formula/selection.h"
#include "formula/bits.h"
#include "formula/division.h"
#include "formula/maths.h"
#include "formula/trigonometry.h"
#include "formula/activation.h"
#include "formula/loss.h"
#include "formula/optimise.h"

// The elementwise families, by whether moving an element costs more than computing it.
#define TOPS_LIGHT_FAMILIES(FAMILY, OP)                                                   \
  FAMILY("transform", TOPS_TRANSFORM_OPS(OP)) FAMILY("arithmetic", TOPS_ARITHMETIC_OPS(OP)) \
  FAMILY("compare", TOPS_COMPARE_OPS(OP)) FAMILY("selection", TOPS_SELECTION_OPS(OP))     \
  FAMILY("bits", TOPS_BITS_OPS(OP))
#define TOPS_COSTLY_FAMILIES(FAMILY, OP)                                            \
  FAMILY("division", TOPS_DIVISION_OPS(OP)) FAMILY("maths", TOPS_MATHS_OPS(OP))     \
  FAMILY("trigonometry", TOPS_TRIGONOMETRY_OPS(OP)) FAMILY("activation", TOPS_ACTIVATION_OPS(OP)) \
  FAMILY("loss", TOPS_LOSS_OPS(OP))
// clang-format on

#define TOPS_ENTRIES(family, ...) __VA_ARGS__
#define TOPS_ELEMENTWISE_OPS(OP) TOPS_LIGHT_FAMILIES(TOPS_ENTRIES, OP) TOPS_COSTLY_FAMILIES(TOPS_ENTRIES, OP)
