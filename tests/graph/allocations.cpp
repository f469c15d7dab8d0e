#include "graph/allocations.h"

#include <atomic>
#include <cerrno>
#include <cstddef>

#ifdef __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define HAS_SANITIZER_MALLOC
#endif
#elif defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HAS_SANITIZER_MALLOC
#endif

namespace {
constinit std::atomic<int64_t> count = 0;
}

#if defined(__GLIBC__) && !defined(HAS_SANITIZER_MALLOC)

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);

void* malloc(size_t size) noexcept { return ++count, __libc_malloc(size); }
void* calloc(size_t nmemb, size_t size) noexcept { return ++count, __libc_calloc(nmemb, size); }
void* realloc(void* ptr, size_t size) noexcept { return ++count, __libc_realloc(ptr, size); }
void* memalign(size_t alignment, size_t size) noexcept { return ++count, __libc_memalign(alignment, size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }
int posix_memalign(void** memptr, size_t alignment, size_t size) noexcept {
  *memptr = memalign(alignment, size);
  return *memptr != nullptr ? 0 : ENOMEM;
}
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

bool tops::test::can_count_allocations() { return true; }

#else

bool tops::test::can_count_allocations() { return false; }

#endif

int64_t tops::test::allocation_count() { return count; }
