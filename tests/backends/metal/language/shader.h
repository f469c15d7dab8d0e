// The source as the plugin concatenates it.
#pragma once

// clang-format off
#include "backends/metal/prelude.h"
#include "backends/gpu/kernels/all.h"
#include "backends/metal/language/variants.h"
#include "backends/metal/entry.h"
// clang-format on
