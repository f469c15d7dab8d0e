// The CUDA streams of PyTorch, CuPy and their like, where DLPack does not order them with ours.
#pragma once

#include "tensor.h"

namespace tops::python {

// Whether `array`'s library queues its work on `stream` now, and has agreed to reuse the memory only behind
// that work. A call then need not hold it. A null stream is the default one of the array's device.
bool is_kept_by_owner(nb::handle array, const tops_tensor* tensor, const tops_stream* stream);

// Makes the work that `array`'s library queues from now on wait for the call on `stream` that wrote it.
void order_after_write(nb::handle array, const tops_tensor* tensor, tops_stream* stream);

// Keeps an exported tensor's memory from reuse until the consumer's stream is done with it. That stream is
// touched when the memory is released, so this does nothing unless its life can be ensured.
void protect_export(const tops_tensor* tensor, void* native);

}  // namespace tops::python
