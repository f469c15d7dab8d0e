// The check that all the ranks of a communicator make the same call.
#pragma once

#include <vector>

#include "base/call.h"
#include "base/transport.h"

namespace tops {

// Each rank describes its call in a line of text. The ranks exchange hashes of those lines, and the lines
// themselves only if the hashes differ.
class Agreement {
 public:
  explicit Agreement(Transport& host);

  // Fails on every rank, unless all have the same call. It allocates only then.
  void confirm(Call call, std::string_view device_type);
  // Called instead of `confirm` by a rank whose call has failed, so that the others fail with its reason.
  void refuse(std::string_view reason);

 private:
  static constexpr int64_t kTextBytes = 512;

  // Each rank's line, or nothing if all are the same.
  std::vector<std::string> exchange();
  void gather(const void* own, void* all, int64_t bytes);

  Transport& host_;
  std::string text_;
  std::vector<uint64_t> hashes_;
};

}  // namespace tops
