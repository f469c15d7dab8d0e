#include "backends/cuda/library_search.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <sstream>

#include "base/error.h"

namespace tops::cuda {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr const char* kToolkitFolder = "/usr/local/cuda/lib64";

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::optional<Library> try_open(const std::string& file, int flags) {
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | flags);
  if (handle == nullptr) return std::nullopt;
  const link_map* map = nullptr;
  return Library{handle, dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : file};
}

// The folder into which pip has put this module, if it has.
std::optional<fs::path> own_site() {
  Dl_info self;
  if (dladdr(kToolkitFolder, &self) == 0) return std::nullopt;
  const std::string file = fs::path(self.dli_fname).lexically_normal();
  const size_t package = file.rfind("/tensorops/lib/tensorops/");
  if (package == std::string::npos) return std::nullopt;
  const fs::path site = file.substr(0, package);
  return is_there(site / "tensorops/__init__.py") ? std::optional(site) : std::nullopt;
}

// CUDA 12's wheels have a folder each, as in nvidia/cublas/lib. Most of CUDA 13's share nvidia/cu13/lib.
Paths wheel_folders() {
  Paths sites;
  const char* listed = secure_getenv("TENSOROPS_SITE_PACKAGES");
  std::istringstream list(listed != nullptr ? listed : "");
  for (std::string site; std::getline(list, site, ':');) sites.emplace_back(site);
  if (const std::optional<fs::path> site = own_site()) sites.push_back(*site);

  Paths folders;
  for (const fs::path& site : sites) {
    if (!site.is_absolute()) continue;
    const auto first = std::ssize(folders);
    std::error_code error;
    for (fs::directory_iterator at(site / "nvidia", error), end; at != end; at.increment(error))
      folders.push_back(at->path() / "lib");
    std::sort(folders.begin() + first, folders.end());
  }
  return folders;
}

Paths candidates(const std::vector<std::string>& names, const std::vector<std::string>& siblings) {
  Paths files;
  const auto look_in = [&](const Paths& folders) {
    for (const std::string& name : names) {
      for (const fs::path& folder : folders) {
        if (is_there(folder / name)) files.push_back(folder / name);
      }
    }
  };
  for (const std::string& name : names) {
    if (try_open(name, RTLD_NOLOAD)) return {name};
  }
  // The host has loaded a part, which only the rest of its own version fits.
  for (const std::string& sibling : siblings) {
    if (const auto loaded = try_open(sibling, RTLD_NOLOAD)) return {loaded->file.parent_path() / names[0]};
  }
  look_in(wheel_folders());
  files.insert(files.end(), names.begin(), names.end());
  look_in({kToolkitFolder});
  return files;
}

Library open_first(const Paths& files) {
  for (const fs::path& file : files) {
    if (const std::optional<Library> library = try_open(file, 0)) return *library;
  }
  return open_file(files.front());  // for the reason of the best
}

}  // namespace

Library open_file(const std::string& file) {
  if (const std::optional<Library> library = try_open(file, 0)) return *library;
  const char* reason = dlerror();
  fail(TOPS_ERROR_DEVICE, reason != nullptr ? reason : file);
}

Library find_library(const char* variable, const std::vector<std::string>& names,
                     const std::vector<std::string>& siblings) {
  const char* chosen = secure_getenv(variable);
  const bool is_chosen = chosen != nullptr && *chosen != '\0';
  Library library = is_chosen ? open_file(chosen) : open_first(candidates(names, siblings));
  for (const std::string& sibling : siblings) open_file(library.file.parent_path() / sibling);
  return library;
}

}  // namespace tops::cuda
