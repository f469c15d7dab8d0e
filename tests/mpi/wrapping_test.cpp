// Communicators that are the caller's. These cases run only by their tags.
#include <dlfcn.h>
#include <mpi.h>

#include <cstdlib>
#include <thread>

#include "mpi/support.h"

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

TEST_CASE("NCCL works on the caller's stream, and on one device", "[.nccl]") {
  const Tensor x = to_device(floats({1}));
  const Tensor doubled = Ops(stream().get())("add", {x, x});
  const Tensor sum = Ops(stream().get())("add", {world().run("all_reduce", doubled), x});
  CHECK(values(to_host(sum)) == Floats{static_cast<float>(2 * world().size + 1)});

  const tops_device* second = nullptr;
  check(tops_device_find("cuda:1", &second));
  CHECK_REFUSED(world()
                    .command("all_reduce")
                    .forward({Tensor::create(TOPS_FLOAT32, {1}, second)}, {}, Stream(0, second)),
                DEVICE, "is for cuda:0");
  const Command command = world().command("all_reduce");
  CHECK_REFUSED(world().rank == 0 ? command.forward({floats({1})}) : command.forward({x}, {}, stream()),
                ARGUMENT, "on cpu", "on cuda");
}

TEST_CASE("a caller's ncclComm_t is used, and left open", "[.nccl]") {
  const Tensor x = to_device(floats({1}));
  const Floats expected = {static_cast<float>(world().size)};
  void* library = dlopen(std::getenv("TENSOROPS_NCCL"), RTLD_NOW);  // NOLINT(concurrency-mt-unsafe)
  REQUIRE(library != nullptr);
  void* native = reinterpret_cast<void* (*)()>(dlsym(library, "emulated_communicator"))();
  MPI_Comm all = MPI_COMM_WORLD;
  MPI_Comm self = MPI_COMM_SELF;
  const auto wrap = [&](int no_checks, const MPI_Comm* mpi) {
    return Communicator({0, no_checks, mpi, native});
  };
  CHECK(values(to_host(wrap(0, &all).run("all_reduce", x))) == expected);
  CHECK(values(to_host(wrap(1, nullptr).run("all_reduce", x))) == expected);
  CHECK_REFUSED(wrap(0, nullptr), ARGUMENT, "no_checks");
  CHECK_REFUSED(wrap(0, &self), ARGUMENT, "of 1 to MPI");
  CHECK_REFUSED(wrap(1, nullptr).command("all_reduce").forward({floats({1})}), DEVICE, "not on cpu");
}

}  // namespace tops::test
