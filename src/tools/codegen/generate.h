// The generator that the build runs to write files from the registry.
//
//   main.cpp             the program `tensorops_generate`, which loads the library and writes the files
//   c_helpers.cpp        each op's typed C helpers, for <tensorops/ops.h>
//   ops.h.in             the fixed part of that header
//   reference_page.cpp   the manual's op reference, docs/ops.md and docs/ops/
//
// Every build writes ops.h. The reference is checked in, so after changing an op, run:
//
//   cmake --build build --target docs
#pragma once

#include <string>
#include <vector>

#include "tools/common/description.h"

namespace tops::tools {

// The part of <tensorops/ops.h> that replaces @HELPERS@ in ops.h.in. Throws if a name in the
// registry cannot be a C or C++ identifier there or could clash with those for scopes, or if an op's slots
// have no form as parameters.
std::string c_helpers(const std::vector<OpDescription>& ops);

struct Page {
  std::string path;  // within docs/
  std::string text;
};

// ops.md and the pages under ops/. They say nothing that depends on the machine or on the build's options.
std::vector<Page> reference_pages(const std::vector<OpDescription>& ops);

}  // namespace tops::tools
