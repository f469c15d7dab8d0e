// Joining, wrapping and aligning plain text. Nothing here knows about ops.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tops::tools {

using Strings = std::vector<std::string>;

// A line of a two-column list.
struct Entry {
  std::string label;
  std::string text;
};
using Entries = std::vector<Entry>;

// The width of what the `tensorops` program prints.
inline constexpr size_t kTerminalWidth = 100;

// `text` ending in a full stop; empty for null.
std::string sentence(const char* text);
std::string join(const Strings& parts, std::string_view separator);

// `text` with escapes for all that could drive a terminal: control characters, the marks that reorder a line,
// and bytes that are not UTF-8.
std::string printable(std::string_view text);

// As in "1,234,567", and in "1.2 MB".
std::string with_commas(uint64_t number);
std::string byte_size(double bytes);

// Lines of at most `width` characters where words allow, each ended by a newline. `text` starts after
// `first`, and every later line after `indent`.
std::string wrap(std::string_view text, size_t width, std::string_view first = "",
                 std::string_view indent = "");

// For a terminal: a blank line, a heading and two aligned columns under it. Empty if there are no entries.
std::string section(const std::string& heading, const Entries& entries);

}  // namespace tops::tools
