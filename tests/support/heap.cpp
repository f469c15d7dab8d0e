#include "support/heap.h"

#include <atomic>
#include <cerrno>
#include <cstddef>

#include "support/sanitizers.h"

#if defined(__GLIBC__) && !defined(HAS_SANITIZER_MALLOC)
#define REPLACES_MALLOC
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace {

constinit std::atomic<int64_t> count = 0;
constinit std::atomic<int64_t> blocks = 0;
constinit std::atomic<int64_t> bytes = 0;
constinit std::atomic<int64_t> mappings = 0;
constinit std::atomic<int64_t> byte_limit = INT64_MAX;
constinit std::atomic<int64_t> until_failure = 0;
constinit std::atomic<bool> failure_lasts = false;
constinit std::atomic<bool> is_armed = false;

}  // namespace

#ifdef REPLACES_MALLOC

namespace {

bool refuses(size_t size) {
  ++count;
  const int64_t left = is_armed ? until_failure-- : 1;
  const bool refused =
      left == 0 || (left < 0 && failure_lasts) || static_cast<int64_t>(size) > byte_limit - bytes;
  if (refused) errno = ENOMEM;
  return refused;
}

void* note(void* block, int sign = 1) {
  if (block == nullptr) return nullptr;
  blocks += sign;
  bytes += sign * static_cast<int64_t>(malloc_usable_size(block));
  return block;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr)
#pragma GCC visibility push(default)
extern "C" {

void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void __libc_free(void*);

void* malloc(size_t size) noexcept { return refuses(size) ? nullptr : note(__libc_malloc(size)); }
void* calloc(size_t n, size_t size) noexcept {
  return refuses(n * size) ? nullptr : note(__libc_calloc(n, size));
}
void* memalign(size_t alignment, size_t size) noexcept {
  return refuses(size) ? nullptr : note(__libc_memalign(alignment, size));
}
void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }
int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  *block = memalign(alignment, size);
  return *block != nullptr ? 0 : ENOMEM;
}
void* realloc(void* block, size_t size) noexcept {
  if (refuses(size)) return nullptr;
  void* moved = __libc_realloc(note(block, -1), size);
  note(moved != nullptr || size == 0 ? moved : block);
  return moved;
}
void free(void* block) noexcept { __libc_free(note(block, -1)); }

// glibc's own mappings do not come through these.
void* mmap(void* address, size_t size, int protection, int flags, int file, off_t offset) noexcept {
  if (refuses(0)) return MAP_FAILED;
  void* pages = reinterpret_cast<void*>(syscall(SYS_mmap, address, size, protection, flags, file, offset));
  if (pages != MAP_FAILED) ++mappings;
  return pages;
}
int munmap(void* address, size_t size) noexcept {
  --mappings;
  return static_cast<int>(syscall(SYS_munmap, address, size));
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr)

bool tops::test::can_watch_heap() { return true; }

#else

bool tops::test::can_watch_heap() { return false; }

#endif

namespace tops::test {

int64_t allocation_count() { return count; }
HeapUse heap_use() { return {blocks, bytes, mappings}; }
void limit_heap(int64_t most) { byte_limit = most; }

void plan_failure(int64_t nth, Failing failing) {
  until_failure = nth;
  failure_lasts = failing == Failing::AllFromThere;
}
void arm_failure(bool armed) { is_armed = armed; }
bool failure_was_reached() { return until_failure < 0; }

}  // namespace tops::test
