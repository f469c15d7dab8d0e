// Which backends lack a vendor's library.
#pragma once

#include <tensorops/tensorops.h>

#include <string_view>

namespace tops::client {

// The first that the backend needs and that did not load, or null.
inline const tops_library_info* missing_library(const tops_backend_info& backend) {
  for (int32_t i = 0; const tops_library_info* library = tops_library_at(i); ++i) {
    if (library->loaded == 0 && library->backend == std::string_view(backend.name)) return library;
  }
  return nullptr;
}

}  // namespace tops::client
