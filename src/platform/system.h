// Small questions to the operating system.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tops {

// Empty if it is unset, or if the process has privileges that whoever set it may lack.
std::string environment(const char* name);

// Empty if the file cannot be read.
std::string read_text(const std::string& path);

// Empty pieces are kept.
std::vector<std::string_view> split(std::string_view text, char separator);

// The number at the start of `text`, after any blanks; 0 if there is none.
int64_t leading_number(std::string_view text);

// Fails with what errno says, after `context`.
[[noreturn]] void fail_system(std::string_view context = "");

}  // namespace tops
