// Emulates Metal's compiler. Clang's C++ for OpenCL has address spaces, can be denied `double`, and
// makes code for the host. What it lets through that Metal would not is checked in the text first.
#pragma once

#include <string>
#include <vector>

#include "backends/gpu/emulator/module.h"

namespace emulator {

struct Binding {
  unsigned index;
  bool is_constant;  // a struct, whose size is in the module's `parameter_sizes`; else a pointer
};

struct Program {
  const EmulatedModule* module = nullptr;  // null if the source was refused
  std::string entry;
  std::vector<Binding> bindings;  // in the order of the module's parameters
  std::string log;
};

Program compile(std::string source);

}  // namespace emulator
