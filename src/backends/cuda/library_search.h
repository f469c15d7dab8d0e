// Finding NVIDIA's libraries, wherever a toolkit, a system package or pip has put them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tops::cuda {

// It stays open for good.
struct Library {
  void* handle;
  std::filesystem::path file;
  std::string version = "unknown";
};

// Opens the file that the environment variable names. Without that it opens one of `names`, which are best
// first, from the first of these places that has one:
//
//  1. the process, so that a second version never joins the host's;
//  2. pip's packages, since a PyTorch that is imported later must get the version that it came with;
//  3. the loader's path;
//  4. the toolkit's folder.
//
// `siblings` are then opened from the same folder, so that the library finds those when it asks for them by
// name. Fails with the reason.
Library find_library(const char* variable, const std::vector<std::string>& names,
                     const std::vector<std::string>& siblings = {});

// A name alone is left to the loader. Fails with the reason.
Library open_file(const std::string& file);

}  // namespace tops::cuda
