#include "backends/mpi/library.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "backends/mpi/mismatch.h"
#include "base/error.h"

// The tests define TOPS_WITHOUT_ON_EXIT, to run what other C libraries get.
#if defined(__GLIBC__) && !defined(TOPS_WITHOUT_ON_EXIT)
#define TOPS_HAS_ON_EXIT
#endif

namespace tops::mpi {
namespace {

constinit std::mutex mutex;
constinit std::atomic<pid_t> owner = 0;  // the process that first used MPI through this module

bool is_finalised() {
  int answer = 0;
  MPI_Finalized(&answer);
  return answer != 0;
}

void check_process() {
  if (owner != getpid()) fail(TOPS_ERROR_DEVICE, "MPI cannot be used in a forked child");
}

// Finalising waits for the other ranks, so one that is known to have failed just ends, and mpirun ends the
// rest. It may end this one too, during the wait, so the output goes first.
void finalise_at_exit(int status, void* /*unused*/) {
  if (status != 0 || owner != getpid() || is_finalised()) return;
  std::fflush(stdout);
  MPI_Finalize();
}

void initialise() {
  const std::lock_guard lock(mutex);
  int is_started = 0;
  MPI_Initialized(&is_started);
  if (is_started != 0) return;
  int level = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level), "MPI_Init_thread");
#ifdef TOPS_HAS_ON_EXIT
  on_exit(finalise_at_exit, nullptr);
#else
  std::atexit([] { finalise_at_exit(0, nullptr); });
#endif
}

}  // namespace

void start(const MPI_Comm* given) {
  pid_t none = 0;
  owner.compare_exchange_strong(none, getpid());
  check_process();
  check_library(given);
  initialise();
  const auto mpi_lock = lock_mpi();
  check_launcher();
}

bool knows_exit_status() {
#ifdef TOPS_HAS_ON_EXIT
  return true;
#else
  return false;
#endif
}

std::unique_lock<std::mutex> lock_mpi() {
  check_process();
  if (is_finalised()) fail(TOPS_ERROR_DEVICE, "MPI has been finalised");
  int level = 0;
  int is_main = 0;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&is_main);
  if (level < MPI_THREAD_SERIALIZED && is_main == 0)
    fail(TOPS_ERROR_DEVICE,
         "MPI was started without MPI_THREAD_SERIALIZED, so only the thread that did that may use it");
  return level < MPI_THREAD_MULTIPLE ? std::unique_lock(mutex) : std::unique_lock<std::mutex>();
}

void check(int status, const char* function) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING + 1> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail(TOPS_ERROR_DEVICE, function, " failed: ", text.data());
}

}  // namespace tops::mpi
