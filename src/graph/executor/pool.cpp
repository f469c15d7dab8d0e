#include "graph/executor/pool.h"

#include "platform/locks.h"

namespace tops::graph {
namespace {

// The idle bindings that a plan keeps. A unit of weight is one tensor or step.
constexpr size_t kMaxBindings = 128;
constexpr size_t kMaxWeight = 32 << 10;

// A run of the parent's that a fork has cut short stays in the child's list, and never ends.
bool is_alive(const Runner& runner) { return runner.generation == fork_generation(); }

bool writes_what_is_used(const Runner& writer, const Runner& user) {
  return std::ranges::any_of(writer.arguments.uses, [&](const Use& a) {
    return a.is_written &&
           std::ranges::any_of(user.arguments.uses, [&](const Use& b) { return clash(a, b); });
  });
}

}  // namespace

Pool::Pool(const Program& program, const ArgumentChecks& checks, tops_stream& stream)
    : program_(program),
      checks_(checks),
      stream_(stream),
      runs_alone_(std::ranges::any_of(checks.bound(), &Use::is_written) ||
                  std::ranges::any_of(program.steps(), &Node::is_collective)) {}

// Only runs that a fork has cut short are left, and they may be half changed. So they are not destroyed.
Pool::~Pool() { new (&running_) std::list<Runner>; }

bool Pool::must_wait(const Runner& runner) const {
  return std::ranges::any_of(running_, [&](const Runner& other) {
    if (!is_alive(other)) return false;
    if (!runs_alone_ && !writes_what_is_used(runner, other) && !writes_what_is_used(other, runner))
      return false;
    if (other.thread == runner.thread)
      fail(TOPS_ERROR_ARGUMENT, "the plan is already running on this thread");
    return true;
  });
}

void Pool::count_running() { running_count_ = static_cast<int>(std::ranges::count_if(running_, is_alive)); }

// Each thread may need one, however heavy.
void Pool::drop_surplus(std::list<Binding>& dropped) {
  while (bindings_.size() > idle_.size() + running_.size() &&
         (bindings_.size() > kMaxBindings || bindings_weight_ > kMaxWeight)) {
    bindings_weight_ -= bindings_.back().weight();
    dropped.splice(dropped.end(), bindings_, std::prev(bindings_.end()));
  }
}

Pool::Loan::Loan(Pool& pool) : pool_(pool) {
  if (const ForkDelayingLock lock(pool.mutex_); !pool.idle_.empty())
    own_runner_.splice(own_runner_.end(), pool.idle_, pool.idle_.begin());
  if (own_runner_.empty()) {
    Runner& made = own_runner_.emplace_back();
    made.arguments = pool.checks_.make_arguments();
    made.blocks.resize(pool.program_.block_count);
    made.created.resize(pool.program_.block_count);
    made.loops.resize(pool.program_.steps().size());
  }
  runner_ = own_runner_.begin();
}

Pool::Loan::~Loan() {
  for (TensorRef& tensor : runner_->created) tensor = {};
  if (!binding_.empty()) binding_.front().finish();
  const bool was_running = own_runner_.empty();
  std::list<Binding> dropped;  // destroyed outside the lock
  {
    const ForkDelayingLock lock(pool_.mutex_);
    pool_.idle_.splice(pool_.idle_.begin(), was_running ? pool_.running_ : own_runner_, runner_);
    if (!binding_.empty()) pool_.bindings_weight_ += binding_.front().weight();
    pool_.bindings_.splice(pool_.bindings_.begin(), binding_);
    pool_.drop_surplus(dropped);
    pool_.count_running();
    ++pool_.finished_;
  }
  if (was_running) pool_.finished_.notify_all();
}

void Pool::Loan::wait_for_turn() {
  runner_->thread = std::this_thread::get_id();
  for (int seen = 0;; pool_.finished_.wait(seen)) {
    const ForkDelayingLock lock(pool_.mutex_);
    seen = pool_.finished_;
    if (pool_.must_wait(*runner_)) continue;
    runner_->generation = fork_generation();
    pool_.running_.splice(pool_.running_.end(), own_runner_);
    return pool_.count_running();
  }
}

Binding& Pool::Loan::bind(GivenTensors inputs, bool are_recorded) {
  write_key(pool_.program_, inputs, runner_->key);
  {
    const ForkDelayingLock lock(pool_.mutex_);
    const auto found = std::ranges::find(pool_.bindings_, runner_->key, &Binding::key);
    if (found != pool_.bindings_.end()) {
      pool_.bindings_weight_ -= found->weight();
      binding_.splice(binding_.end(), pool_.bindings_, found);
      return *found;
    }
  }
  Binding& made = binding_.emplace_back(pool_.program_, pool_.stream_, inputs, are_recorded);
  ++pool_.prepare_count_;
  return made;
}

// An arena that must grow takes some more, so that a length which rises at each run seldom allocates: an
// eighth if it is the largest, and otherwise as much again, up to that one's size.
const tops_tensor& Pool::Loan::arena(int64_t bytes) {
  constexpr int64_t kGrowthShare = 8;
  TensorRef& arena = runner_->arena;
  if (arena && arena->count >= bytes) return *arena;
  const int64_t old = arena ? arena->count : 0;
  const int64_t largest = pool_.largest_arena_;
  bytes = std::max(bytes, bytes <= largest ? std::min(2 * old, largest) : old + old / kGrowthShare);
  arena = {};
  pool_.arena_bytes_ -= old;
  arena = pool_.stream_.create(TOPS_UINT8, {bytes});
  pool_.arena_bytes_ += bytes;
  if (bytes > largest) pool_.largest_arena_ = bytes;
  return *arena;
}

}  // namespace tops::graph
