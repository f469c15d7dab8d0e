// The files that are made from the registry.
#pragma once

#include <string>
#include <vector>

#include "tools/common/description.h"

namespace tops::cli {

// The part of <tensorops/ops.h> that takes the place of @HELPERS@ in ops.h.in. Throws if a name in the
// registry cannot be a C or C++ identifier there, or if an op's slots have no form as parameters.
std::string c_helpers(const std::vector<Op>& ops);

struct Page {
  std::string path;  // within docs/
  std::string text;
};

// ops.md and the pages under ops/. They say nothing that depends on the machine or on the build's options.
std::vector<Page> reference_pages(const std::vector<Op>& ops);

}  // namespace tops::cli
