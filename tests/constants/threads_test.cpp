// Threads that meet at a constant's first use, and forks in the middle of it. It is for the thread sanitizer
// too.
#include <dlpack/dlpack.h>
#include <tensorops/io.h>

#include <latch>
#include <thread>

#include "constants/support.h"
#include "support/callers.h"
#include "support/child.h"
#include "support/sanitizers.h"
#include "support/scratch_folder.h"

namespace tops::test {
namespace {

constexpr int kThreads = 6;

bool all_at_once(const std::function<bool(int)>& work) { return count_passes(kThreads, work) == kThreads; }

TEST_CASE("threads that ask for a form at once make it once, and restore nothing") {
  const Tensor plain = noise({1 << 16});
  const Stream stream(1);
  for (int round = 0; round < 20; ++round) {
    const FormsState& state = fresh_forms_state();
    const Tensor frozen = constant(plain);
    CHECK(all_at_once(
        [&](int) { return is_same(Command("probe_form").forward({frozen}, {}, stream)[0], plain); }));
    CHECK(state.makes == 1);
    CHECK(state.restores == 0);
  }
}

TEST_CASE("products, other ops, exports and pointers may meet at one constant") {
  const Tensor w = noise({96, 256});
  const Tensor x = noise({7, 256}, 2);
  const Tensor product = linear(x, w);
  const ScratchFolder folder;
  const std::string path = folder / "w.safetensors";
  const char* name = "w";
  const tops_tensor* saved = w.get();
  check(tops_safetensors_save(path.c_str(), &name, &saved, 1, nullptr, nullptr, 0));
  tops_safetensors* opened = nullptr;
  check(tops_safetensors_open(path.c_str(), &opened));
  const Owned<tops_safetensors, tops_safetensors_release> file(opened);
  const Stream stream(1);

  for (int round = 0; round < 60; ++round) {
    const Tensor frozen =
        round % 2 == 0 ? constant(w) : Tensor::make(tops_safetensors_tensor, file.get(), name);
    if (round % 3 == 0) linear(x, frozen);
    const auto step = [&](int kind) {
      if (kind == 0) return is_same(Command("copy").forward({frozen}, {}, stream)[0], w);
      if (kind == 1) {
        DLManagedTensorVersioned* managed = nullptr;
        check(tops_tensor_to_dlpack(frozen.get(), &managed));
        return is_same(Tensor::make(tops_tensor_from_dlpack, managed), w);
      }
      if (kind == 2 && round % 5 == 0) return values(frozen) == values(w);
      if (kind == 3)
        return is_same(linear(x, frozen.slice(0, 0, 64), stream), linear(x, w.slice(0, 0, 64), stream));
      return is_same(linear(x.slice(0, 0, kind + 1), frozen, stream), product.slice(0, 0, kind + 1));
    };
    CHECK(all_at_once([&](int thread) { return step(thread) && step(4) && step((thread + 1) % kThreads); }));
  }
}

// The thread sanitizer does not follow a child of a process that has threads.
#ifndef HAS_THREAD_SANITIZER
TEST_CASE("a child that is forked while another thread makes a form makes its own") {
  FormsState& state = fresh_forms_state();
  const Tensor plain = noise({1 << 14});
  const Tensor frozen = constant(plain);
  const Stream stream(1);
  const auto is_right = [&] {
    return is_same(Command("probe_form").forward({frozen}, {}, stream)[0], plain);
  };
  static std::latch making(1);
  static std::latch forked(1);
  state.on_make = [](const tops_call*) -> tops_code {
    making.count_down();
    forked.wait();
    return 0;
  };
  std::thread maker(is_right);
  making.wait();
  state.on_make = nullptr;
  CHECK(is_right());
  CHECK(derived_bytes(frozen) == 0);
  CHECK(in_child([&] { return is_right() && derived_bytes(frozen) == byte_count(plain) ? 0 : 1; }) == 0);
  forked.count_down();
  maker.join();
  // The parent's elements are dropped now, and a child restores its own.
  CHECK(in_child([&] { return is_same(Command("copy").forward({frozen}, {}, stream)[0], plain) ? 0 : 1; }) ==
        0);
  CHECK(is_right());
  CHECK((state.makes == 1 && state.restores == 0));
}
#endif

}  // namespace
}  // namespace tops::test
