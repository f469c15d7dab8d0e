// src/dispatch takes a command and its operands to a kernel: it checks them, allocates the outputs, and
// chooses the kernel. It also holds the registry, in which ops and kernels are found.
//
//   registry.h, op.h, discovery.h  All ops, backends and device types, and the search for plugins
//   find_device.h                  Devices by name
//   command.h, attributes.h        An op with checked values for its attributes
//   calls.h                        The entry points, which forward.cpp and backward.cpp implement
//   frame.h, checks.h              The state of one call, and the checks of its operands
//   dispatch.h                     This file: choosing the kernel or the decomposition
//   host.h, progress.h             The functions that a kernel calls back; progress and cancelling
//   derived_forms.h                The forms and the plain elements of a call's constants
//   gradient_route.h               Summing and accumulating what a backward kernel writes
//   transfer.h                     Operands on other devices
//   make_constant.h                tops_tensor_constant
//   collective_scope.h             Telling the other ranks when a collective call fails
//   workspace.h, chain_op.h        For plans: calls that allocate nothing, and the op of a fused chain
//
// To run a built-in op from inside the library, with a new tensor for its output:
//
//   const tops_tensor* inputs[] = {x, y};
//   tops_tensor* sum = nullptr;
//   forward(make_command("add"), default_stream(), {inputs, 2}, {&sum, 1}, 0);
//   const TensorRef owned(sum);
#pragma once

#include "dispatch/frame.h"

namespace tops {

// Fails if the stream is cancelled, or the caller named a backend for another device than the stream's.
void check_stream(const Frame& frame);

// Asks the backends of the stream's device, best first, and then the op's decomposition.
void dispatch(Frame& frame);

}  // namespace tops
