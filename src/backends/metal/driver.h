// The Metal plugin. It gives the core a tops_driver for memory, streams and events, and runs the kernels of
// backends/gpu, which Metal compiles when they are first used. It is plain C++, and opens Apple's frameworks
// at run time.
//
//   plugin.cpp, driver.h   the entry point and the tops_driver
//   device.h, queue.h      a GPU with its pipelines; a command queue
//   objc.h, api.h          calling Objective-C; every message, enum and struct that the plugin uses
//   prelude.h, entry.h     the device code that comes before and after the shared kernels
//   float64.h, bindings.h  float64 in software; how a kernel's buffers are bound
//
// A message is sent by calling its constant in api.h, while an autorelease pool exists:
//
//   const AutoreleasePool pool;
//   const Ref buffer = Device::at(0).new_buffer(4096);
//   void* bytes = MTLBuffer::contents(buffer);
#pragma once

#include <tensorops/plugin.h>

namespace tops::metal {

tops_driver make_driver(const tops_host* host);

}  // namespace tops::metal
