// What DLPack and buffers leave out about another library's array: how to hold its memory in place, and how
// to tell its library of a write.
#pragma once

#include "contents.h"

namespace tops::python {

// `handle`, an import of `array`, as a tensor that stays good whatever is then done to the array.
Tensor hold(nb::handle array, TensorRef handle);

// Fails if the tensor's memory could not be held in place, and has moved.
void check_in_place(const Tensor& tensor);

// Of a buffer or a PyTorch tensor, even one that no op takes. It is empty for any other object.
AddressRange memory_of(nb::handle array);

// Fails for a PyTorch tensor that requires grad, or has a negation pending. DLPack carries neither.
void check_torch_state(nb::handle tensor);

// Raises the version of a PyTorch tensor, or of the one that a Tensor came from, so that autograd refuses the
// values that it had saved. Does nothing for any other object.
void mark_written(nb::handle array);

}  // namespace tops::python
