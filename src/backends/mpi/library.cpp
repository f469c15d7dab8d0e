#include "backends/mpi/library.h"

#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/error.h"

namespace tops::mpi {
namespace {

constinit std::mutex mutex;
constinit pid_t starter = 0;  // a forked child inherits the exit handler

bool is_finalised() {
  int answer = 0;
  MPI_Finalized(&answer);
  return answer != 0;
}

// Finalising waits for the other ranks, which may be waiting for this one in a collective. A rank that fails
// must therefore just end, and mpirun then ends the rest.
void finalise_at_exit(int status, void* /*unused*/) {
  if (status == 0 && getpid() == starter && !is_finalised()) MPI_Finalize();
}

}  // namespace

void start() {
  const std::lock_guard lock(mutex);
  int is_started = 0;
  MPI_Initialized(&is_started);
  if (is_started != 0) return;
  int level = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level), "MPI_Init_thread");
  starter = getpid();
#ifdef __GLIBC__
  on_exit(finalise_at_exit, nullptr);
#else
  std::atexit([] { finalise_at_exit(open_communicators, nullptr); });
#endif
}

std::unique_lock<std::mutex> take_turn() {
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
