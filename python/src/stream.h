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

// A tensor does not know which stream wrote it, so these two cover all of the package's streams on a device.
void wait_for_device(const tops_device* device);
// Makes another library's stream wait for the work so far. The host does not wait.
void make_stream_wait(const tops_device* device, void* native);
// The same for one stream's work.
void make_stream_wait(tops_stream* stream, void* native);

// One of the package's streams that queues on `native`. Its handle is null if there is none.
Stream find_stream(const tops_device* device, void* native);
// One around `native` that the functions above pass over.
Stream unlisted_stream(const tops_device* device, void* native);

void bind_streams(nb::module_& module);

}  // namespace tops::python
