// Choosing who runs a call.
#pragma once

#include "dispatch/frame.h"

namespace tops {

// Fails if the stream is cancelled, or the caller named a backend for another device than the stream's.
void check_stream(const Frame& frame);

// Asks the backends of the stream's device, best first, and then the op's decomposition.
void dispatch(Frame& frame);

}  // namespace tops
