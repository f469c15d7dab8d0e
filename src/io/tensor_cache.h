// One copy of a file's tensor for all who ask, kept only while one of them holds it.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>

#include "base/function_ref.h"
#include "core/tensor.h"

namespace tops::io {

class TensorCache {
 public:
  // A constant over the copy that is alive, or else over the row-major one that `read` makes. Threads
  // that ask meanwhile wait for it.
  TensorRef get(FunctionRef<TensorRef()> read) const;

 private:
  class Lock;

  // The process whose thread has the lock, or 0. So a forked child can tell a lock that nobody will release.
  mutable std::atomic<pid_t> owner_{0};
  mutable std::weak_ptr<const TensorRef> copy_;
};

}  // namespace tops::io
