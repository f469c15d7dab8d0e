#include "runtime/system.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

namespace tops {

std::string environment(const char* name) {
#ifdef __APPLE__
  const char* value = issetugid() != 0 ? nullptr : std::getenv(name);
#else
  const char* value = secure_getenv(name);
#endif
  return value ? value : "";
}

std::string read_text(const std::string& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "re"), close);
  std::string text;
  std::array<char, 4096> chunk{};
  for (size_t bytes = chunk.size(); file && bytes == chunk.size();) {
    bytes = std::fread(chunk.data(), 1, chunk.size(), file.get());
    text.append(chunk.data(), bytes);
  }
  return text;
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

std::string system_reason() { return std::generic_category().message(errno); }

}  // namespace tops
