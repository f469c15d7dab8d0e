// Overlap, against an oracle that marks every byte.
#include <algorithm>
#include <array>
#include <random>

#include "support/api.h"

namespace tops::test {
namespace {

constexpr int64_t kBytes = 1 << 14;

// How many of x's elements cover each byte of the buffer.
std::vector<uint8_t> coverage(const Tensor& x, const std::byte* buffer) {
  const int64_t size = tops_dtype_size(x.dtype());
  const Shape shape = x.shape();
  const Shape strides = x.strides();
  std::vector<uint8_t> covered(kBytes);
  for (int64_t i = 0; i < x.count(); ++i) {
    int64_t offset = static_cast<const std::byte*>(tops_tensor_data(x.get())) - buffer;
    for (int64_t axis = 0, rest = i; axis < x.rank(); rest /= shape[axis++]) {
      offset += rest % shape[axis] * strides[axis] * size;
    }
    for (int64_t byte = offset; byte < offset + size; ++byte) covered.at(byte) = covered[byte] == 0 ? 1 : 2;
  }
  return covered;
}

class RandomViews {
 public:
  RandomViews() {
    for (const tops_dtype dtype : {TOPS_UINT8, TOPS_INT16, TOPS_FLOAT32, TOPS_FLOAT64}) {
      if (tops_dtype_enabled(dtype) != 0) dtypes_.push_back(dtype);
    }
  }

  Tensor next() {
    const tops_dtype dtype = dtypes_[between(0, std::ssize(dtypes_) - 1)];
    const int64_t longest = between(0, 1) == 0 ? 12 : 50;
    Shape shape;
    Shape strides;
    for (int64_t rank = between(0, 4); rank > 0; --rank) {
      shape.push_back(between(0, 60) == 0 ? 0 : between(1, 5));
      strides.push_back(between(-longest, longest));
    }
    const int64_t offset = kBytes / 2 + between(-12, 12) * tops_dtype_size(dtype);
    return Tensor::wrap(buffer.data() + offset, dtype, shape, strides);
  }

  alignas(8) std::array<std::byte, kBytes> buffer{};

 private:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  std::vector<tops_dtype> dtypes_;
  std::mt19937 random_{7};
};

TEST_CASE("overlap is refused exactly when bytes are shared") {
  const Command command("probe_any");
  RandomViews views;
  std::array<int, 3> outcomes{};
  for (int trial = 0; trial < 20000; ++trial) {
    const Tensor x = views.next();
    const Tensor out = views.next();
    const std::vector<uint8_t> read = coverage(x, views.buffer.data());
    const std::vector<uint8_t> written = coverage(out, views.buffer.data());
    const bool itself = std::ranges::count(written, 2) > 0;
    const bool shared = !std::ranges::equal(read, written, [](int a, int b) { return a == 0 || b == 0; });
    const char* expected = itself ? "overlaps itself" : shared ? "overlaps input 'x'" : "succeeded";
    ++outcomes[itself ? 0 : shared ? 1 : 2];
    const std::string message = message_of([&] { command.forward({x}, {out}); });
    if (message.find(expected) == std::string::npos) {
      CAPTURE(x.shape(), x.strides(), x.dtype(), out.shape(), out.strides(), out.dtype(), trial);
      FAIL("expected \"" << expected << "\" but: " << message);
    }
  }
  CHECK(std::ranges::min(outcomes) > 1000);
}

TEST_CASE("views of one large buffer that share no element are fine") {
  // The op touches no memory, so the buffer need not exist.
  float anchor = 0;
  const Tensor all = Tensor::wrap(&anchor, TOPS_FLOAT32, {100000, 300, 4096});
  const Command command("probe_any");
  const auto outcome = [&](const Tensor& x, const Tensor& out) {
    return message_of([&] { command.forward({x}, {out}); });
  };
  const std::string fine = "the call succeeded";
  CHECK(outcome(all.slice(2, 0, 4096, 2), all.slice(2, 1, 4096, 2)) == fine);
  CHECK(outcome(all.slice(2, 0, 1000), all.slice(2, 1000, 4096).permute({2, 0, 1}).flip(1)) == fine);
  CHECK(outcome(all.slice(1, 0, 300, 3).slice(2, 0, 4000, 7), all.slice(1, 1, 300, 3).slice(2, 5, 99)) ==
        fine);
  CHECK(outcome(all.slice(0, 0, 99999, 7).slice(2, 0, 9), all.slice(0, 3, 99999, 11).slice(2, 9, 20)) ==
        fine);
  CHECK(outcome(all.slice(2, 0, 1001), all.slice(2, 1000, 4096)) ==
        "probe_any: output 'out' overlaps input 'x'");
}

TEST_CASE("a layout too intricate to decide is refused") {
  // Subset sum over 32 unrelated strides, with about one chance in a million of having a solution.
  std::mt19937_64 random(3);
  float anchor = 0;
  const auto view = [&] {
    Shape strides(16);
    for (int64_t& stride : strides) stride = static_cast<int64_t>((random() >> 12) | (uint64_t{1} << 51));
    return Tensor::wrap(&anchor, TOPS_FLOAT32, Shape(16, 3), strides).slice(0, 1, 3);
  };
  const Tensor x = view();
  CHECK_REFUSED(Command("probe_any").forward({x}, {view()}), OVERLAP, "may overlap", "too intricate");
}

TEST_CASE("in place means exactly the same elements, where the op allows it") {
  const Tensor x = counting({2, 2}, 1);
  const Command add("add");
  add.forward({x, x}, {x.flip(0).flip(0)});
  CHECK(values(x) == Floats{2, 4, 6, 8});
  CHECK_REFUSED(add.forward({x, x.flip(0)}, {x}), OVERLAP, "overlaps input 'y'", "same address");
  CHECK_REFUSED(add.forward({x, x}, {x.permute({1, 0})}), OVERLAP, "overlaps input 'x'");
  CHECK_REFUSED(add.forward({x, x.slice(0, 0, 1)}, {x}), OVERLAP, "overlaps input 'y'");
  CHECK_REFUSED(Command("rotate_half").forward({x}, {x}), OVERLAP, "cannot be in place");
  CHECK_REFUSED(add.forward({x, x}, {floats({0, 0}).broadcast({2, 2})}), OVERLAP, "overlaps itself",
                "[0, 1]");

  const Command weigh("probe_weigh");
  const Tensor y = filled({2, 2}, 0);
  CHECK_REFUSED(weigh.forward({y, x}, {x}), OVERLAP, "overlaps input 'rest[0]'");
  CHECK_REFUSED(weigh.forward({x, x}, {y, y}), OVERLAP, "output 'twice' overlaps output 'out'");
  CHECK(values(x) == Floats{2, 4, 6, 8});

  add.forward({x.slice(1, 0, 1), x.slice(1, 0, 1)}, {x.slice(1, 1, 2)});
  CHECK(values(x) == Floats{2, 4, 6, 12});
}

}  // namespace
TEST_CASE("a long list of gradients is refused just when two operands share a byte") {
  NEEDS_DTYPE(TOPS_FLOAT32);
  std::mt19937 engine(5);
  const auto below = [&](int64_t end) { return static_cast<int64_t>(engine() % end); };
  alignas(8) std::array<std::byte, kBytes> buffer{};
  constexpr int64_t kParts = 24;
  const Command concat("concat");
  const Tensor g = counting({2 * kParts, 3});
  std::array<int, 2> outcomes = {};
  for (int round = 0; round < 400; ++round) {
    // Tiles of one matrix, with their columns side by side or interleaved. A few are moved.
    const int64_t across = 2 + below(kParts);
    const int64_t pitch = 3 * across + below(3);
    const bool interleaves = below(2) == 0;
    const int64_t start = 100 + below(pitch);
    const auto tile = [&](int64_t n) {
      const int64_t moved = below(2 * kParts) == 0 ? below(9) - 4 : 0;
      const int64_t first = start + n / across * 2 * pitch + n % across * (interleaves ? 1 : 3) + moved;
      const Tensor x =
          Tensor::wrap(buffer.data() + 4 * first, TOPS_FLOAT32, {2, 3}, {pitch, interleaves ? across : 1});
      return below(4) == 0 ? x.flip(below(2)) : x;
    };
    Tensors targets;
    Tensors parts;
    for (int64_t n = 0; n < kParts; ++n) {
      targets.push_back(tile(n));
      parts.push_back(tile(kParts + below(4)));
    }
    std::shuffle(targets.begin(), targets.end(), engine);
    std::vector<int64_t> uses(kBytes / 4);
    const auto mark = [&](const Tensor& x, int64_t weight) {
      const Shape strides = x.strides();
      const int64_t first = (static_cast<std::byte*>(tops_tensor_data(x.get())) - buffer.data()) / 4;
      for (int64_t i = 0; i < 6; ++i) uses.at(first + i / 3 * strides[0] + i % 3 * strides[1]) += weight;
    };
    for (const Tensor& x : parts) mark(x, 1);
    for (const Tensor& x : targets) mark(x, 100);
    const bool is_shared = std::ranges::max(uses) > 100;
    ++outcomes[is_shared ? 1 : 0];
    if (is_shared) {
      CHECK_REFUSED(concat.backward({g}, parts, {}, 1, targets), OVERLAP, "overlaps");
    } else {
      CHECK(values(concat.backward({g}, parts, {}, 1, targets)[1]) == values(counting({2, 3}, 6)));
    }
  }
  CHECK(std::ranges::min(outcomes) > 50);
}

TEST_CASE("the gradients in a long list may be one tensor only if they accumulate") {
  NEEDS_DTYPE(TOPS_FLOAT32);
  const Tensors parts(20, counting({2}));
  const Tensors targets(20, filled({2}, 0));
  const Command concat("concat");
  CHECK_REFUSED(concat.backward({filled({40}, 1)}, parts, {}, 1, targets), OVERLAP, "cannot be in place");
  CHECK_REFUSED(concat.backward({filled({40}, 1)}, parts, {}, 1, parts, {}, 1), OVERLAP, "overlaps input");
  CHECK(values(concat.backward({filled({40}, 1)}, parts, {}, 1, targets, {}, 1)[0]) == Floats{20, 20});
}

}  // namespace tops::test
