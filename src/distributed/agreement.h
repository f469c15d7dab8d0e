// The check that all the ranks of a communicator make the same call.
#pragma once

#include <vector>

#include "base/call.h"
#include "base/transport.h"

namespace tops {

// Each rank says what it is about to do. They exchange hashes, and the words only if those differ.
class Agreement {
 public:
  explicit Agreement(Transport& host);

  // Fails on every rank, unless all have the same call. It allocates only then.
  void confirm(Call call, std::string_view device_type);
  // In the place of `confirm`.
  void refuse(std::string_view reason);

 private:
  static constexpr int64_t kTextBytes = 512;

  // What each rank says, or nothing if that is the same.
  std::vector<std::string> exchange();
  void gather(const void* own, void* all, int64_t bytes);

  Transport& host_;
  std::string text_;
  std::vector<uint64_t> hashes_;
};

}  // namespace tops
