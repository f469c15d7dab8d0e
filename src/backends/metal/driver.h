// The core's view of Metal's memory, streams and events.
#pragma once

#include <tensorops/plugin.h>

namespace tops::metal {

tops_driver make_driver(const tops_host* host);

}  // namespace tops::metal
