// Qualified names, which mean a built-in op, backend or device type whatever the plugins call theirs.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "base/error.h"

namespace tops {

inline constexpr std::string_view kBuiltInPrefix = TOPS_BUILT_IN;

constexpr bool is_qualified(std::string_view name) { return name.starts_with(kBuiltInPrefix); }

constexpr std::string_view unqualified(std::string_view name) {
  return is_qualified(name) ? name.substr(kBuiltInPrefix.size()) : name;
}

// It takes no memory from the heap, so a decomposition may make one.
class QualifiedName {
 public:
  explicit QualifiedName(std::string_view name) {
    name = unqualified(name);
    if (kBuiltInPrefix.size() + name.size() >= text_.size())
      fail(TOPS_ERROR_INTERNAL, "no built-in name is as long as ", name);
    *std::copy(name.begin(), name.end(),
               std::copy(kBuiltInPrefix.begin(), kBuiltInPrefix.end(), text_.data())) = '\0';
  }

  const char* c_str() const { return text_.data(); }

 private:
  std::array<char, 64> text_;
};

}  // namespace tops
