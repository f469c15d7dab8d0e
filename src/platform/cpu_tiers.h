// Which CPU tiers may be loaded.
#pragma once

#include <string>
#include <string_view>

namespace tops {

class TierPolicy {
 public:
  // `setting` is the value of TENSOROPS_CPU, or empty.
  explicit TierPolicy(std::string_view setting);

  // Why the setting is ignored; empty if it is followed.
  const std::string& complaint() const { return complaint_; }

  // Why the plugin with this file name must not be opened; empty if it may, or if it is no tier.
  std::string objection(std::string_view file_name) const;

 private:
  size_t highest_;
  std::string complaint_;
};

}  // namespace tops
