// Runs a series of calls once for each allocation in them, with that one failing.
#pragma once

#include <functional>

#include "graph/support.h"
#include "support/heap.h"

#define NEEDS_HEAP() \
  if (!tops::test::can_watch_heap()) SKIP("malloc cannot be replaced here")

namespace tops::test {

// The library's calls go through this, so that only their allocations fail. One that reports a lack of memory
// is made again with enough, and must then work.
class Shortage {
 public:
  explicit Shortage(bool is_short) : is_short_(is_short) {}

  template <class Function, class... Args> void operator()(Function function, Args... args) {
    arm_failure(is_short_);
    tops_error* error = function(args...);
    arm_failure(false);
    if (is_short_ && failure_was_reached() && is_shortage(error)) {
      tops_error_release(error);
      is_short_ = false;
      error = function(args...);
    }
    check(error);
  }

  // For a function whose last parameter receives a new handle.
  template <class T, auto Release, class Function, class... Args> auto make(Function function, Args... args) {
    T* handle = nullptr;
    (*this)([&] { return handle == nullptr ? function(args..., &handle) : written_early(); });
    return Owned<T, Release>(handle);
  }
  template <class Function, class... Args> Tensor tensor(Function function, Args... args) {
    return Tensor(make<tops_tensor, tops_tensor_release>(function, args...).release());
  }

  // For one that fills the null entries of an array.
  Tensors fill(Tensors given, const std::function<tops_error*(tops_tensor**, int32_t)>& function);

  using StreamHandle = Owned<tops_stream, tops_stream_release>;
  using CommandHandle = Owned<tops_command, tops_command_release>;
  StreamHandle stream(int32_t threads);
  CommandHandle command(const char* op, const Attrs& attrs = {});
  // With every optional output.
  Tensors forward(const tops_command* command, tops_stream* stream, const Tensors& inputs,
                  Tensors outputs = {});

  // Adds to the result of the series, which must not depend on what failed.
  void note(std::string_view bytes) { digest_ = digest_ * 31 + std::hash<std::string_view>()(bytes); }
  void note(const Tensors& results);
  size_t digest() const { return digest_; }

  // Call it last, so that handles are released under the shortage too.
  void finish() const { arm_failure(is_short_); }

 private:
  static bool is_shortage(const tops_error* error);
  [[noreturn]] static tops_error* written_early();

  bool is_short_;
  size_t digest_ = 0;
};

// Checks that every run gives the same result, and leaves no block, mapping or descriptor behind. Throws
// Error if the series fails with enough memory.
void fail_each_allocation(const std::function<void(Shortage&)>& series);

// OpenMP cannot fail to start a team except by ending the process, so this does it beforehand.
inline constexpr int32_t kTeam = 2;
void start_team();

}  // namespace tops::test
