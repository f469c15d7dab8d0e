// Streams: the user's, and the one that the package keeps for each device.
#pragma once

#include <memory>

#include "errors.h"

namespace tops::python {

// Shared, since a call that runs without the interpreter's lock may outlast every other owner.
struct Stream {
  std::shared_ptr<tops_stream> handle;
};

bool is_cpu(const tops_device* device);

// On a device other than the CPU this is its native default stream, which DLPack assumes too.
Stream default_stream(const tops_device* device);
void wait_for(const Stream& stream);

void bind_streams(nb::module_& module);

}  // namespace tops::python
