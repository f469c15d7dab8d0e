// More than 2^31 elements.
#include <catch2/catch_test_macros.hpp>
#include <cstring>
#include <numeric>

#include "conformance/evaluate.h"

namespace tops::conformance {

TEST_CASE("ops reach past element 2^31") {
  require_types({TOPS_UINT8, TOPS_UINT64});
  constexpr int64_t kRows = (1 << 15) + 3;
  constexpr int64_t kColumns = 1 << 16;
  // One buffer of 2 GB serves every backend, each with other values.
  const auto big = client::Tensor::create(TOPS_UINT8, {kRows, kColumns});
  std::vector<uint8_t> ramp(kColumns + 256);
  std::iota(ramp.begin(), ramp.end(), 0);
  const auto across = client::Tensor::wrap(ramp.data(), TOPS_UINT8, {kColumns});
  const auto wrong_rows = [&](const auto& start_of) {
    int64_t wrong = 0;
    for (int64_t r = 0; r < kRows; ++r) {
      if (std::memcmp(big.data<uint8_t>() + r * kColumns, &ramp[start_of(r)], kColumns) != 0) ++wrong;
    }
    return wrong;
  };

  int first = 0;
  for (const Target& target : backends()) {
    const char* backend = target.name;
    const client::Stream& stream = target.streams[1];
    INFO(backend);
    std::vector<uint8_t> starts(kRows);
    ++first;
    for (int64_t r = 0; r < kRows; ++r) starts[r] = static_cast<uint8_t>(r % 251 + first);
    const client::Tensor sums = near(stream, big);
    const client::Command add("add", {}, backend);
    add.forward({near(stream, client::Tensor::of({kRows, 1}, starts)), near(stream, across)}, {sums}, stream);
    // Now as one row, in place.
    add.forward({sums, client::Tensor::scalar_int(1)}, {sums}, stream);
    bring_back(stream, sums, big);

    CHECK(wrong_rows([&](int64_t r) { return starts[r] + 1; }) == 0);
    const client::Tensor total = evaluate(target, "sum", {sums});
    CHECK(*total.data<int64_t>() == kRows * kColumns / 2 * 255);

    // A place past 2^31, found and then fetched.
    constexpr int64_t kPlace = kRows * kColumns - 77;
    const client::Tensor flat = sums.reshape({kRows * kColumns});
    const client::Tensor place = near(stream, client::Tensor::of<int64_t>({1}, {kPlace}));
    client::Command("bitwise_and", {}, backend)
        .forward({sums, client::Tensor::scalar_int(127)}, {sums}, stream);
    client::Command("scatter", {}, backend)
        .forward({flat, place, client::Tensor::scalar_int(200)}, {flat}, stream);
    CHECK(*evaluate(target, "argmax", {flat}).data<int64_t>() == kPlace);
    CHECK(*evaluate(target, "take", {flat, place}).data<uint8_t>() == 200);

    // Strides that reach that far: one column, from its end.
    const client::Tensor column = sums.permute({1, 0}).slice(0, 5, 6).flip(1);
    std::vector<uint8_t> expected(kRows);
    for (int64_t r = 0; r < kRows; ++r) expected[kRows - 1 - r] = (starts[r] + 1 + 5) & 127;
    CHECK((evaluate(target, "copy", {column}).values<uint8_t>() == expected));
  }

  // A transposing copy of that many. The source's columns overlap, to save another 2 GB.
  constexpr int64_t kStride = 257;
  std::vector<uint8_t> table(kRows + kStride * kColumns);
  std::iota(table.begin(), table.end(), 0);
  client::Command("copy").forward(
      {client::Tensor::wrap(table.data(), TOPS_UINT8, {kRows, kColumns}, {1, kStride})}, {big});
  CHECK(wrong_rows([](int64_t r) { return r % 256; }) == 0);
}

}  // namespace tops::conformance
