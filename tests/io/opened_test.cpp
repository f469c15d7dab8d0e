// What holds for a file of either format while it is open.
#include <catch2/catch_template_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <thread>

#include "files.h"
#include "support.h"
#include "support/child.h"
#include "support/scratch_folder.h"

namespace {

using namespace tops::client;
using namespace tops::test;
using Floats = std::vector<float>;
namespace fs = std::filesystem;

constexpr int64_t kCount = 20000;
constexpr std::array<const char*, 2> kNames = {"a", "b"};

struct NpzFormat {
  static Npz open(const std::string& path) { return open_npz(path); }
  static constexpr auto kTensor = tops_npz_tensor;
  static tops_error* save(const char* path, const tops_tensor* const* tensors) {
    return tops_npz_save(path, kNames.data(), tensors, 2, nullptr);
  }
};

struct SafetensorsFormat {
  static Safetensors open(const std::string& path) { return open_safetensors(path); }
  static constexpr auto kTensor = tops_safetensors_tensor;
  static tops_error* save(const char* path, const tops_tensor* const* tensors) {
    return tops_safetensors_save(path, kNames.data(), tensors, 2, nullptr, nullptr, 0);
  }
};

// Both tensors hold `count` times the value.
template <class Format> std::string save(const std::string& path, float value, int64_t count = kCount) {
  const Tensor x = Tensor::of<float>({}, {value}).broadcast({count});
  check(Format::save(path.c_str(), pointers_to({x, x}).data()));
  return path;
}

bool holds(const Tensor& x, float value) { return x.values<float>() == Floats(kCount, value); }

}  // namespace

#define EACH_FORMAT(name) TEMPLATE_TEST_CASE("opened: " name, "", NpzFormat, SafetensorsFormat)

EACH_FORMAT("a file that is copied over gives the values that were read, and an error for the rest") {
  const ScratchFolder folder;
  const int64_t count = GENERATE(int64_t{1}, kCount, 2 * kCount);
  const bool keeps_time = GENERATE(false, true);
  const std::string other = read_file(save<TestType>(folder / "other", 2, count));
  const std::string path = folder.write("in", read_file(save<TestType>(folder / "first", 1)));
  const auto file = TestType::open(path);
  const Tensor a = get(file, "a");
  const auto time = keeps_time ? fs::last_write_time(path) : fs::file_time_type();
  folder.write("in", other);
  if (keeps_time) fs::last_write_time(path, time);

  CHECK(holds(a, 1));
  CHECK(holds(get(file, "a"), 1));
  Tensor b;
  expect_error(TestType::kTensor(file.get(), "b", b.slot()), TOPS_ERROR_IO, path,
               "has changed since it was opened");
  CHECK(get(TestType::open(path), "b").template values<float>()[0] == 2);
}

EACH_FORMAT("what leaves the content alone leaves the values") {
  const ScratchFolder folder;
  const std::string path = save<TestType>(folder / "in", 1);
  const auto file = TestType::open(path);
  SECTION("deleting") { fs::remove(path); }
  SECTION("renaming") { fs::rename(path, folder / "moved"); }
  SECTION("saving over") { save<TestType>(path, 2); }
  SECTION("linking") { fs::create_hard_link(path, folder / "link"); }
  SECTION("protecting") { fs::permissions(path, fs::perms::owner_read); }
  CHECK(holds(get(file, "a"), 1));
}

EACH_FORMAT("one copy serves all who ask, and goes with the last of them") {
  const ScratchFolder folder;
  const std::string path = save<TestType>(folder / "in", 1);
  const auto file = TestType::open(path);
  Tensors held(4);
  std::vector<std::thread> threads;
  for (Tensor& x : held) threads.emplace_back([&] { x = get(file, "a"); });
  for (std::thread& thread : threads) thread.join();
  for (const Tensor& x : held) CHECK(tops_tensor_data(x.get()) == tops_tensor_data(held[0].get()));

  // From here on, only a copy that is held can be given.
  folder.write("in", "");
  Tensor view = held[0].slice(0, 0, 1);
  held.clear();
  CHECK(holds(get(file, "a"), 1));
  view = Tensor();
  expect_error(TestType::kTensor(file.get(), "a", view.slot()), TOPS_ERROR_IO, path, "has changed");
}

EACH_FORMAT("a forked child and its parent both read") {
  const ScratchFolder folder;
  const auto file = TestType::open(save<TestType>(folder / "in", 1));
  CHECK(in_child([&] { return holds(get(file, "b"), 1) && holds(get(file, "a"), 1) ? 0 : 1; }) == 0);
  CHECK(holds(get(file, "a"), 1));
}

#ifdef __linux__
EACH_FORMAT("the descriptor goes with the handle, not with its tensors") {
  const ScratchFolder folder;
  const std::string path = save<TestType>(folder / "in", 1);
  const auto descriptors = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const auto before = descriptors();
  const Tensor a = get(TestType::open(path), "a");
  CHECK(descriptors() == before);
  CHECK(holds(a, 1));
}
#endif
