// A mistake on one rank is an error on all, and the next call works.
#include "distributed/support.h"

namespace tops::test {
namespace {

bool is_last() { return world().rank == world().size - 1; }

void check_still_works() {
  CHECK(values(to_host(world().run("all_reduce", to_device(floats({1}))))) ==
        Floats{static_cast<float>(world().size)});
}

}  // namespace

TEST_CASE("ranks that disagree all get an error, and write nothing", "[device]") {
  if (world().size == 1) SKIP("it takes two to disagree");
  const Tensor x = to_device(filled({4}, 1));
  const Tensor out = to_device(filled({4}, 9));
  const std::string last = "rank " + std::to_string(world().size - 1) + " has ";
  const auto check_disagree = [&](const char* op, const Tensor& other, const Attrs& attrs,
                                  const char* difference) {
    CHECK_REFUSED(is_last() ? world().run(op, other, attrs) : world().run("all_reduce", x, {}, out), ARGUMENT,
                  "the ranks disagree: rank 0 has all_reduce(float32 [4] on ", last.c_str(), difference);
    CHECK(values(to_host(out)) == Floats(4, 9));
    check_still_works();
  };
  check_disagree("all_reduce", to_device(filled({5}, 1)), {}, "float32 [5]");
  check_disagree("all_reduce", x.reshape({2, 2}), {}, "float32 [2, 2]");
  check_disagree("all_reduce", x.slice(0, 0, 0), {}, "float32 [0]");
  check_disagree("all_reduce", to_device(Tensor::of<int32_t>({4}, {1, 1, 1, 1})), {}, "int32 [4]");
  check_disagree("all_reduce", x, reduction("max"), "reduction=max");
  check_disagree("broadcast", x, {}, "broadcast(");
  CHECK_REFUSED(world().run("broadcast", x, {int_attr("root", world().rank)}), ARGUMENT, "root=0", "root=1");
  const Command sum = world().command("all_reduce");
  CHECK_REFUSED(is_last() ? sum.backward({x}, {x}, {}, 1, {}, stream()) : sum.forward({x}, {}, stream()),
                ARGUMENT, "all_reduce backward(");
  check_still_works();
}

TEST_CASE("a call that one rank refuses is an error on the others") {
  const Tensor x = filled({world().size}, 1);
  if (is_last()) {
    CHECK_REFUSED(world().run("all_reduce", x, {}, filled({7}, 0)), SHAPE, "[7]");
    CHECK_REFUSED(world().run("reduce_scatter", x, {int_attr("axis", 3)}), SHAPE, "axis 3");
    CHECK_REFUSED(world().run("all_reduce", Tensor()), SLOTS, "'x'");
  } else {
    const std::string where = "on rank " + std::to_string(world().size - 1) + " the call was refused: ";
    CHECK_REFUSED(world().run("all_reduce", x), ARGUMENT, where.c_str(), "[7]");
    CHECK_REFUSED(world().run("reduce_scatter", x), ARGUMENT, where.c_str(), "axis 3");
    CHECK_REFUSED(world().run("all_reduce", x), ARGUMENT, where.c_str(), "'x'");
  }
  check_still_works();
}

TEST_CASE("what all the ranks get wrong is refused as any call is") {
  const Tensor x = filled({5}, 1);
  CHECK_REFUSED(world().run("reduce", x, {int_attr("root", world().size)}), ARGUMENT, "root is ");
  CHECK_REFUSED(world().run("all_reduce", number(1)), SLOTS, "not a scalar");
  CHECK_REFUSED(world().run("all_reduce", Tensor::of<int32_t>({1}, {1}), reduction("mean")), TYPE, "int32");
  if (world().size > 1) CHECK_REFUSED(world().run("all_to_all", x), SHAPE, "does not divide among");
  check_still_works();
}

TEST_CASE("without the checks, only the bytes must fit") {
  const Communicator unchecked({.size = 0, .no_checks = 1, .mpi = nullptr, .nccl = nullptr});
  const Tensor x = is_last() ? filled({2, 2}, 1) : filled({4}, 1);
  CHECK(values(unchecked.run("all_reduce", x)) == Floats(4, static_cast<float>(world().size)));
}

TEST_CASE("the ranks must agree on whether to check") {
  if (world().size == 1) SKIP("it takes two to disagree");
  CHECK_REFUSED(Communicator({0, is_last() ? 1 : 0, nullptr, nullptr}), ARGUMENT, "only some of the ranks");
}

// MPICH has room for 2,048 at once.
TEST_CASE("released communicators are given back to MPI") {
  if (world().size > 1) SKIP("it is slow on ranks that share a core");
  for (int i = 0; i < 2100; ++i) REQUIRE(Communicator().size == world().size);
}

TEST_CASE("a released communicator is an error") {
  const Command command = Communicator().command("all_reduce");
  CHECK_REFUSED(command.forward({floats({1})}), ARGUMENT, "has been released");
  CHECK(tops_communicator_size(-5) == 0);
  tops_communicator_release(TOPS_ALONE);
  CHECK(tops_communicator_size(TOPS_ALONE) == 1);
}

}  // namespace tops::test
