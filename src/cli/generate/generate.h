// The files that are made from the registry.
#pragma once

#include <string>
#include <vector>

#include "cli/catalogue.h"

namespace tops::cli {

// The part of <tensorops/ops.h> that takes the place of @HELPERS@ in ops.h.in. Throws if a name in the
// registry cannot be a C or C++ identifier there.
std::string c_helpers(const std::vector<Op>& ops);

// docs/ops.md. It says nothing that depends on the machine or on the build's options.
std::string reference_page(const std::vector<Op>& ops);

}  // namespace tops::cli
