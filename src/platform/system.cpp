#include "platform/system.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "base/error.h"

namespace tops {

std::string environment(const char* name) {
#ifdef __APPLE__
  const char* value = issetugid() != 0 ? nullptr : std::getenv(name);
#else
  const char* value = secure_getenv(name);
#endif
  return value ? value : "";
}

// Not through fopen, whose failure to allocate would pass for a missing file.
std::string read_text(const std::string& path) {
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return "";
  const auto close_at = [](const int* file) { close(*file); };
  const std::unique_ptr<int, decltype(close_at)> closer(&descriptor, close_at);
  std::string text;
  std::array<char, 4096> chunk{};
  for (;;) {
    const ssize_t bytes = read(descriptor, chunk.data(), chunk.size());
    if (bytes > 0) text.append(chunk.data(), bytes);
    if (bytes == 0 || (bytes < 0 && errno != EINTR)) return text;
  }
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    pieces.push_back(text.substr(0, end));
  }
  return pieces;
}

int64_t leading_number(std::string_view text) {
  while (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

void fail_system(std::string_view context) {
  const int code = errno;
  fail(code == ENOMEM ? TOPS_ERROR_MEMORY : TOPS_ERROR_IO, context, std::generic_category().message(code));
}

}  // namespace tops
