// The core's side of plugin.h.
#pragma once

#include <tensorops/plugin.h>

namespace tops {

extern const tops_host kHost;

}  // namespace tops
