// What the runs of one plan borrow, so that threads can run it at once and a warm run allocates nothing. A
// run has a runner, with the arena, and a binding for its sizes. The two are lent apart, so the device's
// memory follows the largest sizes and the number of threads, and not the number of sizes.
#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "graph/executor/arguments.h"
#include "graph/executor/binding.h"

namespace tops::graph {

struct Runner {
  Arguments arguments;
  SizeKey key;
  TensorRef arena;
  std::vector<const tops_tensor*> blocks;
  std::vector<TensorRef> created;  // by block: those that the run has made
  // By the program's step: its parallel loops at whatever sizes it last ran, which is a guess for new sizes.
  std::vector<int64_t> loops;

  // While it is running.
  std::thread::id thread;
  int generation = 0;
};

class Pool {
 public:
  // All must outlive this.
  Pool(const Program& program, const ArgumentChecks& checks, tops_stream& stream);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  class Loan {
   public:
    explicit Loan(Pool& pool);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    Runner& runner() { return *runner_; }
    // Blocks while another run writes what this one uses, or uses what this one writes. The runner's
    // arguments must have been checked.
    void wait_for_turn();
    // An idle binding for these checked inputs, or else a new one.
    Binding& bind(GivenTensors inputs, bool are_recorded = false);
    // The runner's arena, with at least so many bytes.
    const tops_tensor& arena(int64_t bytes);
    // How many runs there are at present.
    int running() const { return pool_.running_count_.load(std::memory_order_relaxed); }

   private:
    Pool& pool_;
    // Lists of one, since moving between lists cannot fail. The runner is in the pool's while it is running.
    std::list<Runner> own_runner_;
    std::list<Binding> binding_;
    std::list<Runner>::iterator runner_;
  };

  int64_t arena_bytes() const { return arena_bytes_; }
  int64_t prepare_count() const { return prepare_count_; }

 private:
  // These need the lock.
  bool must_wait(const Runner& runner) const;
  void count_running();
  void drop_surplus(std::list<Binding>& dropped);

  const Program& program_;
  const ArgumentChecks& checks_;
  tops_stream& stream_;
  bool runs_alone_;  // it writes a bound tensor, or has a collective

  std::mutex mutex_;
  std::list<Runner> idle_;
  std::list<Runner> running_;
  std::list<Binding> bindings_;  // idle, the most recent first
  size_t bindings_weight_ = 0;
  std::atomic<int> running_count_ = 0;
  std::atomic<int> finished_ = 0;  // changes when a run ends
  std::atomic<int64_t> largest_arena_ = 0;
  std::atomic<int64_t> arena_bytes_ = 0;
  std::atomic<int64_t> prepare_count_ = 0;
};

}  // namespace tops::graph
