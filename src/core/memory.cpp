#include "core/memory.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/checked.h"

namespace tops {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
constexpr int64_t kAddressSpace = int64_t{1} << 48;

}  // namespace

// Aligned by hand: glibc often cannot reuse a freed aligned_alloc block for the next one of the same size.
HostBlock::HostBlock(int64_t bytes) : bytes_(bytes) {
  const bool huge = bytes >= 2 * kHugePage;
  const auto alignment = static_cast<size_t>(huge ? kHugePage : kAlignment);
  size_t space = static_cast<size_t>(bytes) + alignment;
  if (bytes < kAddressSpace) allocation_.reset(std::malloc(space));
  if (!allocation_) fail(TOPS_ERROR_MEMORY, "out of memory: cannot allocate ", bytes, " bytes");
  data_ = allocation_.get();
  std::align(alignment, bytes, data_, space);
#ifdef MADV_HUGEPAGE
  if (huge) madvise(data_, bytes, MADV_HUGEPAGE);  // only advice, so failure does not matter
#endif
}

bool BlockCache::try_lock() noexcept {
  for (int attempt = 0; attempt < 2000; ++attempt) {
    if (!locked_.load(std::memory_order_relaxed) && !locked_.exchange(true, std::memory_order_acquire)) {
      return true;
    }
  }
  return false;
}

HostBlock BlockCache::remove(int index) noexcept {
  HostBlock block = std::move(blocks_[index]);
  std::move(blocks_.begin() + index + 1, blocks_.begin() + count_, blocks_.begin() + index);
  --count_;
  bytes_ -= block.bytes();
  return block;
}

HostBlock BlockCache::take(int64_t bytes) {
  bytes = std::max<int64_t>(bytes, 1024);
  if (!try_lock()) return HostBlock(bytes);
  // The tightest fit and, among equals, the one most likely to be in the processor's cache still. A much
  // larger block is left for the request that it was made for.
  int best = -1;
  for (int i = 0; i < count_; ++i) {
    const int64_t size = blocks_[i].bytes();
    if (size >= bytes && size / 2 <= bytes && (best < 0 || size <= blocks_[best].bytes())) best = i;
  }
  HostBlock block = best < 0 ? HostBlock() : remove(best);
  unlock();
  return best < 0 ? HostBlock(bytes) : std::move(block);
}

void BlockCache::give_back(HostBlock block) noexcept {
  while (block.bytes() > 0 && block.bytes() <= kMaxBytes && try_lock()) {
    HostBlock evicted;  // freed after the lock is dropped
    if (count_ < kMaxBlocks && bytes_ + block.bytes() <= kMaxBytes) {
      bytes_ += block.bytes();
      blocks_[count_++] = std::exchange(block, HostBlock());
    } else {
      evicted = remove(0);
    }
    unlock();
  }
}

}  // namespace tops
