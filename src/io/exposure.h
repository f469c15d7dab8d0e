// Giving the address of a tensor's elements to code outside the library, which may write through it whatever
// it is told. Constant::Exposure has the two ways in which a constant's forms are kept from going stale.
#pragma once

#include "core/tensor.h"

namespace tops {

// A tensor of the same layout and values, whose address may be given out while its storage lasts. It is `x`
// itself unless that is a constant.
Ref<const tops_tensor> expose(const tops_tensor& x);

// As tops_tensor_data: valid as long as x's storage is. It costs a constant a second copy of its elements or
// its forms, for good.
void* expose_for_good(const tops_tensor& x);

}  // namespace tops
