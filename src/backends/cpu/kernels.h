// The CPU backend's kernel families. Every file of this folder is compiled once for each tier.
#pragma once

#include "backends/common/kernel.h"

namespace tops::cpu {

void add_all(KernelList& kernels);

}  // namespace tops::cpu
