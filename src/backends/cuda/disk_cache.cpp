// An entry is named after its key's checksum. It holds the key, the image's checksum and the image.
#include "backends/cuda/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "platform/atomic_file.h"

namespace tops::cuda {
namespace {

namespace fs = std::filesystem;

fs::path chosen_folder() {
  const auto variable = [](const char* name) {
    const char* value = secure_getenv(name);
    return fs::path(value != nullptr ? value : "");
  };
  if (secure_getenv("TENSOROPS_CACHE_DIR") != nullptr) return variable("TENSOROPS_CACHE_DIR");
  if (variable("XDG_CACHE_HOME").is_absolute()) return variable("XDG_CACHE_HOME") / "tensorops";
  return variable("HOME") / ".cache" / "tensorops";
}

// Empty unless it is the user's own and no one else can write to it, since what it holds is run.
fs::path private_folder() {
  const fs::path chosen = chosen_folder();
  if (!chosen.is_absolute()) return {};
  std::error_code ignored;
  fs::create_directories(chosen, ignored);
  const fs::path folder = chosen / "cuda";
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status = {};
  const bool is_private = lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
                          status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  return is_private ? folder : fs::path();
}

std::string header(const std::string& key, std::string_view image) {
  return concat(key, "\n", checksum(image), "\n");
}

}  // namespace

// FNV-1a.
uint64_t checksum(std::string_view bytes) {
  uint64_t sum = 0xcbf29ce484222325U;
  for (const char byte : bytes) sum = (sum ^ static_cast<uint8_t>(byte)) * 0x100000001b3U;
  return sum;
}

std::optional<std::string> read_cached(const std::string& key) {
  const fs::path folder = private_folder();
  if (folder.empty()) return std::nullopt;
  std::ostringstream content;
  content << std::ifstream(folder / concat(checksum(key)), std::ios::binary).rdbuf();
  const std::string entry = std::move(content).str();
  const size_t header_end = entry.find('\n', key.size() + 1);
  if (header_end == std::string::npos) return std::nullopt;
  std::string image = entry.substr(header_end + 1);
  if (entry.compare(0, header_end + 1, header(key, image)) != 0) return std::nullopt;
  return image;
}

void write_cached(const std::string& key, const std::string& image) {
  const fs::path folder = private_folder();
  if (folder.empty()) return;
  try {
    AtomicFile file((folder / concat(checksum(key))).c_str(), S_IRUSR | S_IWUSR);
    file.write(header(key, image) + image);
    file.commit();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next run compiles it again
  }
}

}  // namespace tops::cuda
