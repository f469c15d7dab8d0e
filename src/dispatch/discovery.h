// Finding the plugins.
#pragma once

#include <memory>

#include "dispatch/registry.h"

namespace tops {

// Registers what is built in, then the plugins in tensorops/ beside the library, then those in the folders of
// TENSOROPS_PLUGIN_PATH. Whatever cannot be used is recorded with the reason, and harms nothing else.
std::unique_ptr<Registry> discover();

}  // namespace tops
