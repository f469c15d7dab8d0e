#include "backends/gpu/emulator/grid.h"

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <csignal>
#include <cstdio>
#include <memory>
#include <span>

namespace emulator {
namespace {

using boost::context::fiber;

constexpr unsigned kWarp = 32;
constexpr unsigned kMaxThreads = 1024;
constexpr size_t kStackBytes = (64 << 10) + 64;  // the odd size keeps the stacks from sharing cache sets

enum class State { Ready, InWarp, AtBarrier, Done };

struct Thread {
  fiber own;
  fiber scheduler;
  State state;
  unsigned given;
};

struct Stack {
  unsigned thread;

  boost::context::stack_context allocate() const {
    static char* const memory = new char[kMaxThreads * kStackBytes];
    boost::context::stack_context stack;
    stack.size = kStackBytes;
    stack.sp = memory + (thread + 1) * kStackBytes;
    return stack;
  }
  void deallocate(boost::context::stack_context& /*stack*/) const {}
};

// The driver's lock guards these.
Thread* running = nullptr;
Fault fault = Fault::None;
std::array<unsigned, kWarp> gathered;

void pause(State state) {
  Thread& self = *running;
  self.state = state;
  self.scheduler = std::move(self.scheduler).resume();
}

const unsigned* gather(unsigned value) {
  running->given = value;
  pause(State::InWarp);
  return gathered.data();
}

// The fiber is never resumed.
void on_signal(int signal) {
  fault = signal == SIGSEGV ? Fault::Address : Fault::Alignment;
  pause(State::Done);
}

void report(const char* what) {
  std::fprintf(stderr, "emulator: %s\n", what);
  fault = Fault::Divergence;
}

size_t count(std::span<Thread> threads, State state) {
  return std::ranges::count(threads, state, &Thread::state);
}

class Block {
 public:
  Block(const EmulatedModule& module, void** parameters, bool falls) : module_(module), falls_(falls) {
    // Never destroyed: that would unwind the fibers that a fault has left.
    static auto* const all = new std::array<Thread, kMaxThreads>();
    threads_ = std::span(*all).first(module.threads);
    for (unsigned index = 0; index < module.threads; ++index) {
      Thread& thread = *new (&threads_[index]) Thread{};
      thread.own = fiber(std::allocator_arg, Stack{index}, [&thread, &module, parameters](fiber&& scheduler) {
        thread.scheduler = std::move(scheduler);
        reinterpret_cast<void (*)(void**)>(module.run)(parameters);
        thread.state = State::Done;
        return std::move(thread.scheduler);
      });
    }
    std::fill(module.shared_begin, module.shared_end, '\xff');
  }

  void run() {
    const unsigned warps = module_.threads / kWarp;
    while (fault == Fault::None) {
      for (unsigned n = 0; n < warps; ++n) run_warp(in_order(n, warps) * kWarp);
      if (count(threads_, State::Done) == threads_.size() || fault != Fault::None) return;
      if (count(threads_, State::AtBarrier) != threads_.size()) report("some threads left before a barrier");
      for (Thread& thread : threads_) thread.state = State::Ready;
    }
  }

 private:
  unsigned in_order(unsigned n, unsigned total) const { return falls_ ? total - 1 - n : n; }

  void run_warp(unsigned first) {
    const std::span<Thread> warp = threads_.subspan(first, kWarp);
    while (fault == Fault::None) {
      for (unsigned n = 0; n < kWarp && fault == Fault::None; ++n) {
        module_.current->index.x = first + in_order(n, kWarp);
        running = &warp[in_order(n, kWarp)];
        running->own = std::move(running->own).resume();
      }
      const size_t waiting = count(warp, State::InWarp);
      if (waiting == 0 || fault != Fault::None) return;
      if (waiting != kWarp) report("part of a warp missed a shuffle or a vote");
      std::ranges::transform(warp, gathered.begin(), &Thread::given);
    }
  }

  const EmulatedModule& module_;
  bool falls_;
  std::span<Thread> threads_;
};

}  // namespace

Fault run_grid(const EmulatedModule& module, unsigned blocks, void** parameters) {
  // Counting for each kernel, so that one that is run twice meets both orders.
  const bool falls = module.current->launches++ % 2 == 1;
  constexpr std::array kSignals = {SIGSEGV, SIGILL, SIGTRAP};
  std::array<struct sigaction, kSignals.size()> before;
  struct sigaction action = {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_NODEFER;
  for (size_t n = 0; n < kSignals.size(); ++n) sigaction(kSignals[n], &action, &before[n]);

  fault = Fault::None;
  module.current->barrier = reinterpret_cast<void*>(+[] { pause(State::AtBarrier); });
  module.current->gather = reinterpret_cast<void*>(gather);
  for (unsigned n = 0; n < blocks && fault == Fault::None; ++n) {
    module.current->block.x = falls ? blocks - 1 - n : n;
    Block(module, parameters, falls).run();
  }

  for (size_t n = 0; n < kSignals.size(); ++n) sigaction(kSignals[n], &before[n], nullptr);
  return fault;
}

}  // namespace emulator
