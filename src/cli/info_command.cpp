#include <tensorops/tensorops.h>

#include <iostream>

#include "cli/commands.h"

namespace tops::cli {
namespace {

std::vector<Entry> backends() {
  std::vector<Entry> entries(tops_backend_count());
  for (int32_t i = 0; i < std::ssize(entries); ++i) {
    const tops_backend_info& backend = *tops_backend_at(i);
    entries[i] = {backend.name, join({backend.device_type, backend.origin}, ", ")};
  }
  return entries;
}

std::vector<Entry> types() {
  Strings enabled;
  Strings left_out;
  for (tops_dtype dtype = TOPS_BOOL; tops_dtype_name(dtype) != nullptr; ++dtype) {
    (tops_dtype_enabled(dtype) != 0 ? enabled : left_out).emplace_back(tops_dtype_name(dtype));
  }
  std::vector<Entry> entries = {{"enabled", join(enabled, " ")}};
  if (!left_out.empty()) entries.push_back({"left out", join(left_out, " ")});
  return entries;
}

std::vector<Entry> plugins(bool loaded) {
  std::vector<Entry> entries;
  for (int32_t i = 0; i < tops_plugin_count(); ++i) {
    const tops_plugin_info& plugin = *tops_plugin_at(i);
    if ((plugin.loaded != 0) != loaded) continue;
    entries.push_back(loaded ? Entry{plugin.detail, plugin.path} : Entry{plugin.path, plugin.detail});
  }
  return entries;
}

}  // namespace

int run_info(const Strings& arguments) {
  if (!arguments.empty()) throw UsageError("info takes no arguments, but was given '" + arguments[0] + "'");
  std::cout << "tensorops " << tops_version() << "\nOps: " << tops_op_count()
            << "\nThreads: " << tops_stream_threads(nullptr) << '\n';
  print_section("Backends, best first", backends());
  print_section("Element types", types());
  print_section("Plugins loaded", plugins(true));
  print_section("Skipped", plugins(false));
  return 0;
}

}  // namespace tops::cli
