// Blocks that go in pieces, and counts past 2^31. They take two ranks 9 GB.
#include "distributed/support.h"

namespace tops::test {
namespace {

// It repeats with no power of two, so a piece in the wrong place shows.
template <class T> T mark(int rank, int64_t index) { return static_cast<T>(index % 101 + int64_t{rank} * 7); }

template <class T> Tensor marked(int64_t count) {
  Tensor x = Tensor::create(kDtypeOf<T>, {count});
  auto* data = static_cast<T*>(tops_tensor_data(x.get()));
  for (int64_t i = 0, rank = world().rank; i < count; ++i) data[i] = mark<T>(static_cast<int>(rank), i);
  return x;
}

template <class T, class Expected> int64_t misses(const Tensor& x, Expected expected) {
  const auto* data = static_cast<const T*>(tops_tensor_data(x.get()));
  int64_t count = 0;
  for (int64_t i = 0, end = x.count(); i < end; ++i) count += data[i] != expected(i) ? 1 : 0;
  return count;
}

}  // namespace

TEST_CASE("blocks of several pieces", "[large]") {
  REQUIRE(world().size == 2);
  constexpr int64_t kBlock = (17 << 20) + 3;
  const Tensor x = marked<float>(2 * kBlock);
  const int rank = world().rank;
  const auto sum = [](int64_t i) { return mark<float>(0, i) + mark<float>(1, i); };
  CHECK(misses<float>(world().run("all_reduce", x), sum) == 0);
  CHECK(misses<float>(world().run("reduce", x), [&](int64_t i) { return rank == 0 ? sum(i) : 0; }) == 0);
  CHECK(misses<float>(world().run("reduce_scatter", x), [&](int64_t i) { return sum(rank * kBlock + i); }) ==
        0);
  CHECK(misses<float>(world().run("all_reduce", x, reduction("max")),
                      [](int64_t i) { return mark<float>(1, i); }) == 0);
  CHECK(misses<float>(world().run("all_to_all", x), [&](int64_t i) {
          return mark<float>(static_cast<int>(i / kBlock), rank * kBlock + i % kBlock);
        }) == 0);
}

TEST_CASE("more than 2^31 elements", "[large]") {
  REQUIRE(world().size == 2);
  constexpr int64_t kHalf = (int64_t{1} << 30) + 5;
  const Tensor x = marked<uint8_t>(2 * kHalf);
  CHECK(misses<uint8_t>(world().run("all_gather", x.slice(0, 0, kHalf)), [](int64_t i) {
          return i < kHalf ? mark<uint8_t>(0, i) : mark<uint8_t>(1, i - kHalf);
        }) == 0);
  world().run("broadcast", x, {int_attr("root", 1)}, x);
  CHECK(misses<uint8_t>(x, [](int64_t i) { return mark<uint8_t>(1, i); }) == 0);
}

}  // namespace tops::test
