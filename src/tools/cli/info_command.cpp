// `tensorops info`.
#include <tensorops/tensorops.h>

#include <algorithm>
#include <iostream>

#include "client/libraries.h"
#include "tools/cli/commands.h"

namespace tops::tools {
namespace {

Entries backends() {
  Entries entries(tops_backend_count());
  for (int32_t i = 0; i < std::ssize(entries); ++i) {
    const tops_backend_info& backend = *tops_backend_at(i);
    entries[i] = {backend.name, join({backend.device_type, backend.origin}, ", ")};
    if (const tops_library_info* library = client::missing_library(backend))
      entries[i].text = std::string("unusable: ") + library->name + " did not load";
  }
  return entries;
}

// A backend's devices are numbered from 0. If there is none, the reason is shown instead.
Entries devices() {
  Entries entries;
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

Entries libraries() {
  Entries entries;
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

Entries types() {
  Strings enabled;
  Strings left_out;
  for (tops_dtype dtype = TOPS_BOOL; tops_dtype_name(dtype) != nullptr; ++dtype) {
    (tops_dtype_enabled(dtype) != 0 ? enabled : left_out).emplace_back(tops_dtype_name(dtype));
  }
  Entries entries = {{"enabled", join(enabled, " ")}};
  if (!left_out.empty()) entries.push_back({"left out", join(left_out, " ")});
  return entries;
}

Entries plugins(bool loaded) {
  Entries entries;
  for (int32_t i = 0; i < tops_plugin_count(); ++i) {
    const tops_plugin_info& plugin = *tops_plugin_at(i);
    if ((plugin.loaded != 0) != loaded) continue;
    entries.push_back(loaded ? Entry{plugin.detail, plugin.path} : Entry{plugin.path, plugin.detail});
  }
  return entries;
}

}  // namespace

int run_info(const InfoOptions& options) {
  if (options.libraries_only) {
    list_libraries();
    return 0;
  }
  std::cout << "tensorops " << tops_version() << "\nOps: " << tops_op_count()
            << "\nThreads: " << tops_stream_threads(nullptr) << '\n';
  std::cout << section("Backends, best first", backends());
  std::cout << section("Devices", devices());
  std::cout << section("Vendor libraries", libraries());
  std::cout << section("Element types", types());
  std::cout << section("Plugins loaded", plugins(true));
  std::cout << section("Skipped", plugins(false));
  return 0;
}

}  // namespace tops::tools
