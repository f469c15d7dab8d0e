// DLPack's Python protocols, in both directions.
#pragma once

#include "tensor.h"

struct DLPackExchangeAPI;

namespace tops::python {

// Takes over a capsule of either kind.
TensorRef import_capsule(nb::handle capsule);
// Calls `__dlpack__`. The producer orders its work before that of `stream`; null is the device's default.
TensorRef import_dlpack(nb::handle object, const tops_stream* stream);

// The C functions that a type offers in place of `__dlpack__`, or null.
const DLPackExchangeAPI* exchange_api(nb::handle type);
// Null where only `__dlpack__` will do.
TensorRef import_by_exchange(const DLPackExchangeAPI& api, nb::handle object, const tops_stream* stream);
// A handle that keeps nothing alive. Null unless the array is on the CPU, and its type lends so.
TensorRef borrow_by_exchange(const DLPackExchangeAPI& api, nb::handle object);

// `copy` is the ellipsis if the consumer left it out.
nb::object export_dlpack(nb::handle tensor, nb::handle stream, nb::handle max_version, nb::handle device,
                         nb::handle copy);
// An export of a Tensor, imported again. It holds the memory as a consumer would, and nothing else.
TensorRef through_dlpack(nb::handle self);
nb::tuple dlpack_device(nb::handle self);

}  // namespace tops::python
