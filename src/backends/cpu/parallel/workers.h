// This folder shares a kernel's work between the call's threads.
//
//   workers.h         Workers: an object for each thread, with scratch memory of its own, under a cap
//   stealing_loop.h   the same, for tasks whose neighbours should go to the same thread
//   tasks.h           parallel_ranges: for memory-bound loops that need no such object
//   range.h           Range and Split, which cut the work into tasks
//
// Here each worker is just a buffer for one row:
//
//   const Split tasks = {rows, 16};
//   Workers<float*> workers(call, useful_threads(call, terms),
//                           [&](Scratch& scratch) { return scratch.take<float>(width); });
//   workers.run(tasks.count(), [&](float* buffer, int64_t task) { process(tasks[task], buffer); });
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <new>
#include <type_traits>
#include <vector>

#include "base/call.h"
#include "base/checked.h"

namespace tops::cpu {

// Kernels keep off the heap, so that a plan can run them without allocating. Their lists grow in scratch.
template <class T> struct ScratchAllocator {
  using value_type = T;

  T* allocate(size_t count) const { return call.scratch<T>(static_cast<int64_t>(count)); }
  void deallocate(T* /*memory*/, size_t /*count*/) const {}
  bool operator==(const ScratchAllocator& other) const { return call.get() == other.call.get(); }

  Call call;
};

template <class T> using List = std::vector<T, ScratchAllocator<T>>;

template <class T> List<T> reserved_list(Call call, int64_t count) {
  List<T> list(ScratchAllocator<T>{call});
  list.reserve(count);
  return list;
}

// Allocates from the call's scratch memory, and counts the bytes so that Workers can keep to its budget.
class Scratch {
 public:
  explicit Scratch(Call call) : call_(call) {}
  // Gives out a block first.
  Scratch(Call call, std::byte* block, int64_t bytes) : call_(call), block_(block), block_bytes_(bytes) {}

  template <class T> T* take(int64_t count) {
    count = std::max<int64_t>(count, 1);
    const int64_t size = sizeof(T);
    const bool fits = count <= (block_bytes_ - bytes_) / size;
    T* memory = fits ? reinterpret_cast<T*>(block_ + bytes_) : call_.scratch<T>(count);
    bytes_ += round_up(count * size, kAlignment);
    return memory;
  }
  // Filled with zeros, unless the call is only being prepared.
  template <class T> T* take_zeroed(int64_t count) {
    T* memory = take<T>(count);
    if (!is_preparing()) std::fill_n(memory, count, T{0});
    return memory;
  }

  // An object that lasts until the call ends, and is never destroyed.
  template <class T, class... Arguments> T* make(Arguments&&... arguments) {
    static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= kAlignment);
    return new (take<T>(1)) T(std::forward<Arguments>(arguments)...);
  }
  int64_t bytes() const { return bytes_; }

  // If so, a constructor takes its memory, but fills no table and reads no operand.
  bool is_preparing() const { return call_.is_preparing(); }

 private:
  static constexpr int64_t kAlignment = 64;

  Call call_;
  std::byte* block_ = nullptr;
  int64_t block_bytes_ = 0;
  int64_t bytes_ = 0;
};

// How many threads can share `terms` multiply-adds, or steps as cheap, each with enough work to repay waking
// it.
inline int64_t useful_threads(Call call, double terms) {
  constexpr double kTermsPerThread = 1 << 17;
  return static_cast<int64_t>(std::clamp(terms / kTermsPerThread, 1.0, static_cast<double>(call->threads)));
}

// Progress and cancellation within a long task. The task calls this as it goes, with how many of its parts
// are done, and returns early on true.
struct StopCheck {
  bool operator()(int64_t done, int64_t parts) const {
    const double share = static_cast<double>(done) / static_cast<double>(parts);
    return call.should_stop(thread, (static_cast<double>(task) + share) / static_cast<double>(tasks));
  }

  // Calls body(worker, i), with this as well if it takes that.
  template <class Body, class Worker> auto run(const Body& body, Worker& worker, int64_t i) const {
    if constexpr (std::is_invocable_v<Body, Worker&, int64_t>) {
      return body(worker, i);
    } else {
      return body(worker, i, *this);
    }
  }

  Call call;
  int thread;
  int64_t task;
  int64_t tasks;
};

// For all the workers of a call.
inline constexpr int64_t kScratchBudget = int64_t{56} << 20;

template <class Worker> class Workers {
 public:
  // Calls make(scratch) for each of `wanted` workers: fewer if they would pass the budget by more than
  // `allowance` bytes, but at least one.
  template <class Make>
  Workers(Call call, int64_t wanted, Make make, int64_t allowance = 0)
      : call_(call), workers_(reserved_list<Worker>(call, wanted)) {
    Scratch scratch(call);
    workers_.push_back(make(scratch));
    const int64_t count =
        std::min(wanted, (kScratchBudget + allowance) / std::max<int64_t>(scratch.bytes(), 1));
    // The others need what the first did, so each takes one temporary. Preparing need not even make them.
    while (size() < count) {
      Scratch own(call, call.scratch<std::byte>(scratch.bytes()), scratch.bytes());
      workers_.push_back(call.is_preparing() ? workers_.front() : make(own));
    }
  }

  int64_t size() const { return std::ssize(workers_); }
  Worker& operator[](int64_t index) { return workers_[index]; }

  // Runs task(worker, i) for i in [0, count). Each worker meets its tasks in rising order of i. A task may
  // take a StopCheck as well.
  template <class Task> void run(int64_t count, Task task) {
    if (count == 0) return;
    std::atomic<int64_t> next = 0;
    call_.parallel_for(std::min(size(), count), [&](int64_t worker, int32_t thread) {
      for (int64_t i = next++; i < count; i = next++) {
        const StopCheck should_stop = {call_, thread, i, count};
        if (should_stop(0, 1)) return;
        should_stop.run(task, workers_[worker], i);
      }
    });
  }

 private:
  Call call_;
  List<Worker> workers_;
};

}  // namespace tops::cpu
