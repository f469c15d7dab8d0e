#include "ops/collective/communicators.h"

#include <pthread.h>

#include <map>
#include <mutex>

namespace tops::ops {
namespace {

class SingleRank final : public Communicator {
 public:
  void transfer(Call call, Transfer::Kind /*kind*/, const tops_operand& send, const tops_operand& receive,
                int /*root*/) override {
    call.run("cast", {&send}, shaped_like(receive, send).operand());
  }
};

// Unlike a std::mutex on macOS, it still works after the destructors have run at exit.
struct Mutex {
  void lock() { pthread_mutex_lock(&native); }
  void unlock() { pthread_mutex_unlock(&native); }
  pthread_mutex_t native = PTHREAD_MUTEX_INITIALIZER;
};
constinit Mutex mutex;

// So that a child never inherits the mutex held.
[[gnu::constructor]] void watch_forks() {
  const auto unlock = [] { mutex.unlock(); };
  pthread_atfork([] { mutex.lock(); }, unlock, unlock);
}

struct Table {
  std::map<int64_t, CommunicatorRef> all = {{0, std::make_shared<SingleRank>()}};
  int64_t last = 0;
};

// The caller must hold the mutex. Never destroyed: by then MPI may have been finalised.
Table& table() {
  static auto* const only = new Table();
  return *only;
}

}  // namespace

View shaped_like(const tops_operand& x, const tops_operand& like) {
  View view(x);
  view.shape = shape_of(like);
  view.strides = row_major_strides(view.shape);
  return view;
}

int64_t add_communicator(CommunicatorRef communicator) {
  const std::lock_guard lock(mutex);
  table().all.emplace(table().last + 1, std::move(communicator));
  return ++table().last;
}

void remove_communicator(int64_t number) {
  const CommunicatorRef outlives_lock = find_communicator(number);
  const std::lock_guard lock(mutex);
  if (number != 0) table().all.erase(number);
}

CommunicatorRef find_communicator(int64_t number) {
  const std::lock_guard lock(mutex);
  const auto found = table().all.find(number);
  return found != table().all.end() ? found->second : nullptr;
}

}  // namespace tops::ops
