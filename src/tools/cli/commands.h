// The subcommands of the `tensorops` program. Each takes the arguments after its name and returns the exit
// status.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "tools/common/description.h"

namespace tops::cli {

// The command line is at fault.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

int run_info(const Strings& arguments);
int run_ops(const Strings& arguments);
int run_check(const Strings& arguments);

inline constexpr size_t kPageWidth = 100;

// Prints a heading and two aligned columns under it; nothing if there are no entries.
void print_section(const std::string& heading, const std::vector<Entry>& entries);

}  // namespace tops::cli
