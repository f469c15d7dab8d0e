// Host memory.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace tops {

inline constexpr int64_t kAlignment = 64;

// Uninitialised bytes, aligned to kAlignment.
class HostBlock {
 public:
  HostBlock() = default;
  explicit HostBlock(int64_t bytes);

  void* data() const { return data_; }
  int64_t bytes() const { return allocation_ ? bytes_ : 0; }

 private:
  struct Free {
    void operator()(void* allocation) const { std::free(allocation); }
  };

  std::unique_ptr<void, Free> allocation_;
  void* data_ = nullptr;
  int64_t bytes_ = 0;
};

// Keeps the blocks of finished temporaries, so that a repeated call does not fault its pages in again.
class BlockCache {
 public:
  HostBlock take(int64_t bytes);
  void give_back(HostBlock block) noexcept;

 private:
  static constexpr int kMaxBlocks = 32;
  static constexpr int64_t kMaxBytes = int64_t{256} << 20;

  // Gives up rather than waits, and the caller does without the cache. So a fork while another thread holds
  // the lock cannot hang the child.
  bool try_lock() noexcept;
  void unlock() noexcept { locked_.store(false, std::memory_order_release); }
  HostBlock remove(int index) noexcept;

  std::atomic<bool> locked_{false};
  std::array<HostBlock, kMaxBlocks> blocks_;  // oldest first
  int count_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace tops
