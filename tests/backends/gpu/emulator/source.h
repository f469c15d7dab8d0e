// From a kernel's source to code that the host can run.
#pragma once

#include <optional>
#include <string>

#include "backends/gpu/emulator/module.h"

namespace emulator {

// To show that a test can fail, replaces the text in EMULATOR_DELETE by that in EMULATOR_INSERT. False if the
// source lacks it.
bool plant_fault(std::string& source, std::string& log);

struct Compiler {
  std::string command;       // it lacks only the two files
  std::string precompiling;  // what makes it write a precompiled header
};

// Returns the bytes of the shared library.
std::optional<std::string> build_library(const Compiler& compiler, const std::string& source,
                                         std::string& log);

// Null if the bytes are no such library.
const EmulatedModule* load_library(const std::string& bytes);

}  // namespace emulator
