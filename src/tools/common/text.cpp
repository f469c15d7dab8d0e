#include "tools/common/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <iomanip>
#include <sstream>

namespace tops::tools {
namespace {

struct CodeRange {
  uint32_t first;
  uint32_t last;
};

// Every code point but the controls, the line separators, the marks of direction and the surrogates.
constexpr auto kHarmless = std::to_array<CodeRange>({{0x20, 0x7e},
                                                     {0xa0, 0x61b},
                                                     {0x61d, 0x200d},
                                                     {0x2010, 0x2027},
                                                     {0x202f, 0x2065},
                                                     {0x206a, 0xd7ff},
                                                     {0xe000, 0x10ffff}});

// The bytes of the first character, or 0 if it is not a harmless one in its shortest form.
size_t harmless_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const int ones = std::countl_one(lead);
  const size_t length = std::max(ones, 1);
  if (ones == 1 || ones > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7f >> ones);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  const size_t shortest = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  const auto has_code = [&](const CodeRange& range) { return range.first <= code && code <= range.last; };
  return length == shortest && std::ranges::any_of(kHarmless, has_code) ? length : 0;
}

}  // namespace

std::string sentence(const char* text) {
  std::string result = text != nullptr ? text : "";
  if (!result.empty() && result.back() != '.') result += '.';
  return result;
}

std::string join(const Strings& parts, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) text.append(i == 0 ? "" : separator).append(parts[i]);
  return text;
}

std::string printable(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string result;
  while (!text.empty()) {
    const size_t length = harmless_length(text);
    const auto byte = static_cast<uint8_t>(text[0]);
    if (length > 0) {
      result += text.substr(0, length);
    } else if (byte == '\n') {
      result += "\\n";
    } else {
      result += {'\\', 'x', kHex[byte >> 4], kHex[byte & 15]};
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string with_commas(uint64_t number) {
  std::string text = std::to_string(number);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string byte_size(double bytes) {
  constexpr std::array kUnits = {"B", "kB", "MB", "GB", "TB"};
  size_t unit = 0;
  for (; bytes >= 999.95 && unit + 1 < kUnits.size(); ++unit) bytes /= 1000;
  std::ostringstream text;
  text << std::fixed << std::setprecision(unit == 0 ? 0 : 1) << bytes << ' ' << kUnits[unit];
  return text.str();
}

std::string wrap(std::string_view text, size_t width, std::string_view first, std::string_view indent) {
  std::string result;
  std::string line(first);
  bool has_word = false;
  std::istringstream words{std::string(text)};
  for (std::string word; words >> word; has_word = true) {
    if (has_word && line.size() + 1 + word.size() > width) {
      result.append(line).append("\n");
      line = indent;
    } else if (has_word) {
      line += ' ';
    }
    line += word;
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return result + line + '\n';
}

std::string section(const std::string& heading, const Entries& entries) {
  if (entries.empty()) return "";
  // A longer label, such as a path, has its text on the next line.
  constexpr size_t kMaxLabel = 32;
  size_t width = 0;
  for (const Entry& entry : entries) {
    if (entry.label.size() <= kMaxLabel) width = std::max(width, entry.label.size());
  }
  const std::string indent(width + 4, ' ');
  std::string text = '\n' + heading + '\n';
  for (const Entry& entry : entries) {
    std::string first = "  " + entry.label;
    if (entry.label.size() > width) {
      text.append(first).append("\n");
      first.clear();
    }
    first.resize(indent.size(), ' ');
    text += wrap(entry.text, kTerminalWidth, first, indent);
  }
  return text;
}

}  // namespace tops::tools
