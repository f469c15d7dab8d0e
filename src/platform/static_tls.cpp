// When libstdc++ comes in through dlopen, glibc allocates its thread-local storage (TLS) at a thread's first
// exception, and ends the process if it cannot. That is likely just when the exception says that memory has
// run out.
//
// A TLS descriptor for any of its variables makes the loader put all of them in the static TLS block, which
// each thread has from its start. Unlike the initial-exec model, this does no harm where that block is full.
#include <mutex>

#if defined(__GLIBC__) && defined(__GLIBCXX__) && defined(_GLIBCXX_HAVE_TLS)

namespace tops {

// Never called: its relocation is all that counts.
[[gnu::used]] void* variable_of_libstdcxx() { return &std::__once_callable; }

}  // namespace tops

#endif
