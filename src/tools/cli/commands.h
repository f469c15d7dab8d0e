// The subcommands of the `tensorops` program.
//
//   main.cpp              parses the command line into the structs below, and turns errors into exit statuses
//   info_command.cpp      `tensorops info`: the backends, devices, libraries and plugins of this machine
//   ops_command.cpp       `tensorops ops`: the ops, as common/description.h describes them
//   check_command.cpp     `tensorops check`: runs src/conformance and prints its report
//   inspect_command.cpp   `tensorops inspect`: the metadata and tensors of a file
//   quantize_command.cpp  `tensorops quantize`: a GGUF model in fewer bits, by one of the mixes of mixes.h
//   progress.h            a progress bar, and stopping at a signal
//
// Only main.cpp includes CLI11, which is slow to compile. A subcommand prints to standard output and returns
// the exit status, or throws a std::exception, which gives status 1. `tensorops ops knn` comes down to:
//
//   return run_ops({.names = {"knn"}});
#pragma once

#include "conformance/check.h"
#include "tools/common/text.h"

namespace tops::tools {

struct InfoOptions {
  bool libraries_only = false;
};

struct OpsOptions {
  Strings names;  // empty: list every op
};

struct QuantizeOptions {
  std::string input;
  std::string output;
  std::string format;  // a mix's name
  bool pure = false;
};

int run_info(const InfoOptions& options);
int run_ops(const OpsOptions& options);
int run_check(conformance::Options options);
int run_inspect(const std::string& path);
int run_quantize(const QuantizeOptions& options);

}  // namespace tops::tools
