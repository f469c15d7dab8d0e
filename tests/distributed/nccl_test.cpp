// Several ranks on the stand-in for NCCL. These cases run only by their tag.
#include <dlfcn.h>
#include <mpi.h>

#include <catch2/generators/catch_generators.hpp>
#include <cstdlib>
#include <memory>
#include <optional>

#include "distributed/support.h"

namespace tops::test {
namespace {

template <class Function> Function* stand_in(const char* name) {
  void* library = dlopen(std::getenv("TENSOROPS_NCCL"), RTLD_NOW);  // NOLINT(concurrency-mt-unsafe)
  REQUIRE(library != nullptr);
  return reinterpret_cast<Function*>(dlsym(library, name));
}

void* callers_communicator(bool is_blocking) {
  return stand_in<void*(int, int, bool)>("emulated_communicator")(world().rank, world().size, is_blocking);
}

void plant(const char* fault) { stand_in<void(const char*)>("emulated_fault")(fault); }

int open_communicators() { return stand_in<int()>("emulated_open_communicators")(); }

auto record_event(const Stream& on) {
  tops_event* event = nullptr;
  check(tops_event_record(on.get(), &event));
  return std::unique_ptr<tops_event, decltype(&tops_event_release)>(event, tops_event_release);
}

}  // namespace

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
  const bool is_blocking = GENERATE(true, false);
  void* native = callers_communicator(is_blocking);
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

TEST_CASE("a network fault is an error, and hangs nothing", "[.nccl]") {
  const Tensor x = to_device(floats({1}));
  const Floats expected = {static_cast<float>(world().size)};
  CHECK(values(to_host(world().run("all_reduce", x))) == expected);
  const int open_before = open_communicators();
  {
    std::optional<Communicator> ranks(std::in_place);
    std::optional<Stream> own(std::in_place, 0, tops_stream_device(stream().get()));
    plant("network");
    const Tensor sum = ranks->command("all_reduce").forward({x}, {}, *own)[0];

    SECTION("a stream's wait") {
      CHECK_REFUSED(own->wait(), DEVICE, "cuda:0", "aborted", "an emulated network error");
      own->wait();
      CHECK_REFUSED(ranks->run("all_reduce", x), DEVICE, "unusable", "an emulated network error");
      CHECK(values(ranks->command("all_reduce").forward({floats({1})})[0]) == expected);
    }
    SECTION("a copy to the host, which blocks in the driver") {
      Command("copy").forward({sum}, {Tensor::create(TOPS_FLOAT32, {1})}, *own);
      CHECK_REFUSED(own->wait(), DEVICE, "aborted");
    }
    SECTION("events, recorded before the abort and after") {
      const auto before = record_event(*own);
      CHECK_REFUSED(check(tops_event_wait(before.get())), DEVICE, "aborted");
      int32_t done = 0;
      CHECK_REFUSED(check(tops_event_query(record_event(*own).get(), &done)), DEVICE, "aborted");
      CHECK_REFUSED(own->wait(), DEVICE, "aborted");
      check(tops_event_wait(record_event(*own).get()));
    }
    SECTION("a stream's release") { own.reset(); }
    SECTION("the communicator's release") {
      ranks.reset();
      CHECK_REFUSED(own->wait(), DEVICE, "aborted");
    }
    CHECK(open_communicators() == open_before);
  }
  // Any stream may have read what the collective did not write.
  CHECK_REFUSED(stream().wait(), DEVICE, "aborted");
  CHECK(values(to_host(Communicator().run("all_reduce", x))) == expected);
  CHECK(open_communicators() == open_before);
}

TEST_CASE("the other ranks hear of an abort at their next call", "[.nccl]") {
  const Tensor x = to_device(floats({1}));
  const Communicator ranks;
  to_host(ranks.run("all_reduce", x));
  // A rank's NCCL sees the fault only once that rank waits.
  plant("network");
  const Stream own(0, tops_stream_device(stream().get()));
  ranks.command("all_reduce").forward({x}, {}, own);
  if (ranks.rank == 0) CHECK_REFUSED(own.wait(), DEVICE, "aborted");
  const std::string message = message_of([&] { ranks.run("all_reduce", x); });
  CHECK(message.find("an emulated network error") != std::string::npos);
  CHECK((message.find("on rank 0") != std::string::npos) == (ranks.rank != 0));
  if (ranks.rank != 0) CHECK_REFUSED(own.wait(), DEVICE, "aborted");
  CHECK_REFUSED(stream().wait(), DEVICE, "aborted");
}

TEST_CASE("a communicator that fails in a call is aborted", "[.nccl]") {
  const Tensor x = to_device(floats({1}));
  const int open_before = open_communicators();
  const Communicator ranks;
  SECTION("while connecting") {
    plant("connect");
    CHECK_REFUSED(ranks.run("all_reduce", x), DEVICE, "connecting", "an emulated error");
  }
  SECTION("while queueing") {
    plant("launch");
    CHECK_REFUSED(ranks.run("all_to_all", to_device(filled({world().size}, 1))), DEVICE, "queueing");
    CHECK_REFUSED(stream().wait(), DEVICE, "aborted");
  }
  CHECK(open_communicators() == open_before);
  stream().wait();
}

TEST_CASE("a caller's ncclComm_t that fails is left for the caller to abort", "[.nccl]") {
  const Tensor x = to_device(floats({1}));
  void* native = callers_communicator(true);
  const int open_before = open_communicators();
  plant("launch");
  CHECK_REFUSED(Communicator({0, 1, nullptr, native}).run("all_reduce", x), DEVICE, "queueing");
  CHECK_REFUSED(Communicator({0, 1, nullptr, native}).run("all_reduce", x), DEVICE, "unusable");
  CHECK(open_communicators() == open_before);
}

}  // namespace tops::test
