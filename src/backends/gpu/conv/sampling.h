// The arguments of the kernels that resize, sample at points and suppress boxes.
#pragma once

#include "backends/common/sampling_call.h"
#include "backends/gpu/network.h"
// This continues the arguments that those bring.
#include "backends/gpu/kernels/conv/sampling_arguments.h"
