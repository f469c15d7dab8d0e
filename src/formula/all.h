// Each op's maths, written once for the CPU, CUDA and Metal. README.md gives the rules of the dialect, and
// lists the files. This header includes the formulas in order of dependence; only it and shared.h include
// other files. A target declares its primitives first, and then calls a formula on its own vector type. On
// the CPU, after backends/cpu/simd/simd.h and this header:
//
//   Vec<float> y = formula::Silu::forward(x);
//   Vec<float> dx = formula::Silu::backward(dy, x);
#pragma once

// clang-format off
#include "formula/shared.h"
#include "formula/statistics.h"
#include "formula/running_product.h"
#include "formula/order.h"
#include "formula/indices.h"
#include "formula/random.h"
#include "formula/normal.h"
#include "formula/special_coefficients.h"
#include "formula/gamma.h"
#include "formula/incomplete_gamma.h"
#include "formula/transform.h"
#include "formula/arithmetic.h"
#include "formula/compare.h"
#include "formula/selection.h"
#include "formula/bits.h"
#include "formula/division.h"
#include "formula/maths.h"
#include "formula/trigonometry.h"
#include "formula/activation.h"
#include "formula/special.h"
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
#define TOPS_SPECIAL_FAMILY(FAMILY, OP) FAMILY("special", TOPS_SPECIAL_OPS(OP))
// clang-format on

#define TOPS_ENTRIES(family, ...) __VA_ARGS__
#define TOPS_ELEMENTWISE_OPS(OP)        \
  TOPS_LIGHT_FAMILIES(TOPS_ENTRIES, OP) \
  TOPS_COSTLY_FAMILIES(TOPS_ENTRIES, OP) TOPS_SPECIAL_FAMILY(TOPS_ENTRIES, OP)
