#include "tools/common/text.h"

#include <algorithm>
#include <sstream>

namespace tops::tools {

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
