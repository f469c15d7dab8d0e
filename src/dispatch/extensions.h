// What the ops of version 1.0 have gained since. A kernel that was built for that version would not know to
// decline a call that uses any of it, and so is never asked to run one.
#pragma once

#include <cstddef>

#include "base/dtype.h"
#include "dispatch/op.h"

namespace tops {

inline bool is_of_version_1_0(const Backend& backend) {
  return backend.kernels.front().size <= offsetof(tops_kernel, flags);
}

bool uses_extension(const tops_op& op, const tops_call& call);

// Its gradient needs x. The schema cannot say so, since version 1.0 promised that a real sign's does not.
inline bool is_complex_sign(const tops_op& op, tops_dtype dtype) {
  return is_complex(dtype) && op.is("sign");
}

}  // namespace tops
