// Every kernel, in order of dependence. A target's prelude comes first.
#pragma once

// clang-format off
#include "formula/all.h"
#include "backends/gpu/kernels/arguments.h"
#include "backends/gpu/kernels/lane.h"
#include "backends/gpu/kernels/elements.h"
#include "backends/gpu/kernels/threads.h"
#include "backends/gpu/kernels/passes.h"
#include "backends/gpu/kernels/map.h"
#include "backends/gpu/kernels/reduce.h"
#include "backends/gpu/kernels/rows.h"
#include "backends/gpu/kernels/tiles.h"
#include "backends/gpu/kernels/pairs.h"
#include "backends/gpu/kernels/lists.h"
#include "backends/gpu/kernels/search.h"
#include "backends/gpu/kernels/gradient.h"
#include "backends/gpu/kernels/scan.h"
#include "backends/gpu/kernels/normalise.h"
#include "backends/gpu/kernels/optimise.h"
#include "backends/gpu/kernels/sort.h"
#include "backends/gpu/kernels/indexing.h"
#include "backends/gpu/kernels/random.h"
#include "backends/gpu/kernels/words.h"
#include "backends/gpu/kernels/chain_arguments.h"
#include "backends/gpu/kernels/chain.h"
// clang-format on
