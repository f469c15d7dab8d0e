// The processors that the process may use.
//
// An OpenMP runtime that binds its threads, as OMP_PROC_BIND asks, narrows the main thread's affinity mask to
// its first place. Every thread and runtime that starts afterwards inherits that mask, and only the first
// runtime knows what it was before.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <array>

namespace tops {

class Affinity {
 public:
  // The main thread's mask, as it was before any runtime narrowed it.
  static Affinity allowed() noexcept;

  int count() const { return count_; }
  // Whether the places of the library's own runtime, if it has one, are too few to cover what another's do.
  bool confines_openmp() const { return confines_openmp_; }
  // Frees a new thread from the place that it inherited, if any runtime binds.
  void unbind(pthread_t thread) const noexcept;

 private:
  int count_ = 0;
  bool confines_openmp_ = false;
#ifdef __linux__
  bool is_bound_ = false;
  std::array<cpu_set_t, 8> mask_{};  // enough for 8192 processors
#endif
};

}  // namespace tops
