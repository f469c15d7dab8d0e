// An MPI that is the caller's. This case runs only by its tag.
#include <mpi.h>

#include <thread>

#include "distributed/support.h"

namespace tops::test {

TEST_CASE("a program that starts MPI itself keeps it", "[.own_start]") {
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &level);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm half = MPI_COMM_NULL;
  const tops_communicator_options options = {.size = 0, .no_checks = 0, .mpi = &half, .nccl = nullptr};
  CHECK_REFUSED(Communicator(options), ARGUMENT, "MPI_COMM_NULL");
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  const Communicator ranks(options);
  MPI_Comm_free(&half);

  CHECK(ranks.size == 2);
  CHECK(ranks.rank == 1 - rank / 2);
  const Tensor x = floats({static_cast<float>(rank)});
  CHECK(values(ranks.run("all_gather", x)) == (rank % 2 == 0 ? Floats{2, 0} : Floats{3, 1}));

  std::string message;
  std::thread([&] { message = message_of([&] { ranks.run("all_gather", x); }); }).join();
  CHECK(message.find("MPI_THREAD_SERIALIZED") != std::string::npos);

  MPI_Finalize();
  CHECK_REFUSED(ranks.run("all_gather", x), DEVICE, "MPI has been finalised");
  CHECK_REFUSED(Communicator(), DEVICE, "MPI has been finalised");
}

}  // namespace tops::test
