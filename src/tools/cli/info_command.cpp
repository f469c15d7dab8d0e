#include <tensorops/tensorops.h>

#include <algorithm>
#include <iostream>

#include "tools/cli/commands.h"
#include "client/libraries.h"

namespace tops::cli {
namespace {

std::vector<Entry> backends() {
  std::vector<Entry> entries(tops_backend_count());
  for (int32_t i = 0; i < std::ssize(entries); ++i) {
    const tops_backend_info& backend = *tops_backend_at(i);
    entries[i] = {backend.name, join({backend.device_type, backend.origin}, ", ")};
    if (const tops_library_info* library = missing_library(backend))
      entries[i].text = std::string("unusable: ") + library->name + " did not load";
  }
  return entries;
}

// A backend's devices are numbered from 0. If there is none, the reason stands in their place.
std::vector<Entry> devices() {
  std::vector<Entry> entries;
  for (int32_t i = 0; i < tops_backend_count(); ++i) {
    const std::string type = tops_backend_at(i)->device_type;
    if (std::ranges::any_of(entries, [&](const Entry& entry) { return entry.label == type; })) continue;
    Strings names;
    for (const tops_device* device = nullptr;; names.emplace_back(tops_device_name(device))) {
      tops_error* error = tops_device_find((type + ":" + std::to_string(names.size())).c_str(), &device);
      if (error == nullptr) continue;
      entries.push_back(
          {type, names.empty() ? std::string("none: ") + tops_error_message(error) : join(names, " ")});
      tops_error_release(error);
      break;
    }
  }
  return entries;
}

std::vector<Entry> libraries() {
  std::vector<Entry> entries;
  for (int32_t i = 0; const tops_library_info* library = tops_library_at(i); ++i) {
    const std::string lead = library->loaded != 0 ? std::string(library->version) + ", " : "not loaded: ";
    entries.push_back({library->name, lead + library->detail});
  }
  return entries;
}

// For scripts: a line of four fields for each.
void list_libraries() {
  for (int32_t i = 0; const tops_library_info* library = tops_library_at(i); ++i) {
    std::string detail = library->detail;
    std::ranges::replace_if(
        detail, [](char c) { return c == '\t' || c == '\n'; }, ' ');
    const bool loaded = library->loaded != 0;
    std::cout << join({library->name, loaded ? "loaded" : "missing", loaded ? library->version : "-", detail},
                      "\t")
              << '\n';
  }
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
  for (const std::string& word : arguments) {
    if (word != "--libraries")
      throw UsageError("info takes no arguments other than --libraries, but was given '" + word + "'");
  }
  if (!arguments.empty()) {
    list_libraries();
    return 0;
  }
  std::cout << "tensorops " << tops_version() << "\nOps: " << tops_op_count()
            << "\nThreads: " << tops_stream_threads(nullptr) << '\n';
  print_section("Backends, best first", backends());
  print_section("Devices", devices());
  print_section("Vendor libraries", libraries());
  print_section("Element types", types());
  print_section("Plugins loaded", plugins(true));
  print_section("Skipped", plugins(false));
  return 0;
}

}  // namespace tops::cli
