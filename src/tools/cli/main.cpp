#include <tensorops/tensorops.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <string_view>

#include "tools/cli/commands.h"

namespace tops::cli {
namespace {

constexpr std::string_view kUsage = R"(Usage: tensorops COMMAND [ARGUMENT...]

Commands:
  info              The version, backends, threads and element types in use, and the plugins and vendor
                    libraries that were loaded or skipped.
      --libraries     Only those libraries, a line each, with tabs between the name, "loaded" or
                      "missing", the version, and the file or the reason.
  ops [NAME...]     Every op with its signature, or the named ones in full.
  check [NAME...]   Tests every op, or the named ones, on every backend of this machine against
                    independent references.
      --full          Every type, layout and size, not a sample.
      --backend NAME  Only this backend. May be repeated.
      --seed N        Other random inputs. The default is 1.

Options:
  -h, --help        This text.
  --version         The library's version.

Environment:
  TENSOROPS_CPU          The CPU tier to use: sse2, avx2, avx512 or neon.
  TENSOROPS_PLUGIN_PATH  More folders to search for plugins, separated by colons.
  OMP_NUM_THREADS        The default number of threads.

The exit status is 0 on success, 1 on a failure and 2 for a mistake in the command line.
)";

int run_help(const Strings& /*arguments*/) {
  std::cout << kUsage;
  return 0;
}

int run_version(const Strings& /*arguments*/) {
  std::cout << "tensorops " << tops_version() << '\n';
  return 0;
}

struct Subcommand {
  std::string_view name;
  int (*run)(const Strings&);
};

constexpr auto kSubcommands = std::to_array<Subcommand>({{"info", run_info},
                                                         {"ops", run_ops},
                                                         {"check", run_check},
                                                         {"help", run_help},
                                                         {"--version", run_version}});

int dispatch(const Strings& words) {
  if (words.empty()) {
    std::cerr << kUsage;
    return 2;
  }
  if (std::ranges::any_of(words, [](const std::string& word) { return word == "-h" || word == "--help"; })) {
    return run_help({});
  }
  for (const Subcommand& command : kSubcommands) {
    if (command.name == words[0]) return command.run({words.begin() + 1, words.end()});
  }
  throw UsageError("'" + words[0] + "' is not a command; the commands are info, ops and check");
}

}  // namespace

void print_section(const std::string& heading, const std::vector<Entry>& entries) {
  if (entries.empty()) return;
  // A longer label, such as a path, has its text on the next line.
  constexpr size_t kLongestLabel = 32;
  size_t width = 0;
  for (const Entry& entry : entries) {
    if (entry.label.size() <= kLongestLabel) width = std::max(width, entry.label.size());
  }
  const std::string indent(width + 4, ' ');
  std::cout << '\n' << heading << '\n';
  for (const Entry& entry : entries) {
    std::string first = "  " + entry.label;
    if (entry.label.size() > width) {
      std::cout << first << '\n';
      first.clear();
    }
    first.resize(indent.size(), ' ');
    std::cout << wrap(entry.text, kPageWidth, first, indent);
  }
}

}  // namespace tops::cli

int main(int argc, char** argv) {
  try {
    const int status = tops::cli::dispatch({argv + 1, argv + argc});
    if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const tops::cli::UsageError& error) {
    std::cerr << "tensorops: " << error.what() << "\nTry 'tensorops --help'.\n";
    return 2;
  } catch (const std::exception& error) {
    std::cerr << "tensorops: " << error.what() << '\n';
    return 1;
  }
}
