// Messages about names that were not found.
#pragma once

#include <tensorops/tensorops.h>

#include <string>
#include <string_view>
#include <vector>

namespace tops {

using Names = std::vector<std::string_view>;

// In single quotes, and cut short if it is very long.
std::string quoted(std::string_view name);

// Writes "a, b, c".
std::string joined(const Names& names);

// "unknown op 'ad'; did you mean 'add'?", followed by the known names if they are few.
std::string unknown_name(std::string_view what, std::string_view name, const Names& known);

tops_dtype find_dtype(std::string_view name);

}  // namespace tops
