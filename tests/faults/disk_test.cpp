// A full disk.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <tensorops/io.h>

#include <catch2/generators/catch_generators.hpp>
#include <cerrno>

#include "api/support.h"
#include "backends/cuda/disk_cache.h"
#include "support/child.h"
#include "support/scratch_folder.h"

// A pretended disk, for where no real one may be mounted. Some file systems tell only when they flush.
namespace {
int64_t room = INT64_MAX;
bool flush_fails = false;
}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] ssize_t write(int file, const void* data, size_t size) {
  if (room == INT64_MAX) return syscall(SYS_write, file, data, size);
  if (room == 0) return errno = ENOSPC, -1;
  size = std::min<size_t>(size, room);
  room -= static_cast<int64_t>(size);
  return syscall(SYS_write, file, data, size);
}

extern "C" [[gnu::visibility("default")]] int fsync(int file) {
  return flush_fails ? (errno = ENOSPC, -1) : static_cast<int>(syscall(SYS_fsync, file));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace tops::test {
namespace {

using Save = tops_error* (*)(const char* path, const tops_tensor* x);

Save each_format() {
  const Save save_safetensors = [](const char* path, const tops_tensor* x) {
    const char* name = "x";
    return tops_safetensors_save(path, &name, &x, 1, nullptr, nullptr, 0);
  };
  return GENERATE(true, false) ? tops_npy_save : save_safetensors;
}

// "as expected" if the save is refused for that reason, and leaves the old file and nothing else.
std::string fails_cleanly(tops_error* error, const ScratchFolder& folder, const char* reason) {
  const std::string outcome =
      refusal([&] { check(error); }, TOPS_ERROR_IO, {(folder / "out").c_str(), reason});
  return read_file(folder / "out") == "old" && folder.entry_count() == 1 ? outcome : "the folder has changed";
}

// Only this process sees it, and it goes with the process.
bool mount_small_disk(const std::string& folder) {
  const std::string user = "0 " + std::to_string(geteuid()) + " 1";
  const std::string group = "0 " + std::to_string(getegid()) + " 1";
  const auto set = [](const char* path, const std::string& text) {
    return (std::ofstream(path) << text).flush().good();
  };
  const bool has_own_mounts =
      unshare(CLONE_NEWNS) == 0 ||
      (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && set("/proc/self/setgroups", "deny") &&
       set("/proc/self/uid_map", user) && set("/proc/self/gid_map", group));
  return has_own_mounts && mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         mount("tmpfs", folder.c_str(), "tmpfs", 0, "size=256k") == 0;
}

TEST_CASE("a save to a full disk leaves the old file, and the next one works") {
  const Save save = each_format();
  const ScratchFolder folder;
  const int code = in_child([&] {
    if (!mount_small_disk(folder.path())) return kCannotRun;
    const std::string path = folder.write("out", "old");
    const std::string outcome =
        fails_cleanly(save(path.c_str(), counting({1 << 18}).get()), folder, "No space left");
    if (outcome != "as expected") return std::puts(outcome.c_str()), 1;
    return save(path.c_str(), counting({1000}).get()) == nullptr && read_file(path).size() > 4000 ? 0 : 2;
  });
  if (code == kCannotRun) SKIP("this process may not mount a file system of its own");
  CHECK(code == 0);
}

TEST_CASE("the disk may fill at any byte of a save, or only when it is flushed") {
  const Save save = each_format();
  const ScratchFolder folder;
  const Tensor x = counting({2, 5}).permute({1, 0});
  check(save((folder / "out").c_str(), x.get()));
  const int64_t size = std::ssize(read_file(folder / "out"));
  const std::string path = folder.write("out", "old");
  for (int64_t bytes = 0; bytes <= size; ++bytes) {
    room = bytes;
    flush_fails = bytes == size;
    tops_error* error = save(path.c_str(), x.get());
    room = INT64_MAX;
    flush_fails = false;
    CAPTURE(bytes);
    REQUIRE(fails_cleanly(error, folder, "No space left") == "as expected");
  }
}

// Whether `body` passes under a limit on the size of files. Writing past it raises SIGXFSZ.
bool passes_with_files_up_to(rlim_t bytes, const std::function<bool()>& body) {
  return in_child([&] {
           const rlimit limit = {bytes, bytes};
           return setrlimit(RLIMIT_FSIZE, &limit) == 0 && body() ? 0 : 1;
         }) == 0;
}

TEST_CASE("a limit on the size of files fails a save, and raises no signal") {
  const Save save = each_format();
  const ScratchFolder folder;
  const std::string path = folder.write("out", "old");
  CHECK(passes_with_files_up_to(GENERATE(0, 1000), [&] {
    return fails_cleanly(save(path.c_str(), counting({1000}).get()), folder, "file size limit") ==
           "as expected";
  }));
}

TEST_CASE("CUDA's cache does without a kernel that does not fit") {
  const ScratchFolder folder;
  setenv("TENSOROPS_CACHE_DIR", folder.path().c_str(), 1);
  const std::string image(1000, 'k');
  const auto is_left_out = [&] {
    cuda::write_cached("key", image);
    room = INT64_MAX;
    return !cuda::read_cached("key") && std::filesystem::is_empty(folder / "cuda");
  };
  for (const int64_t bytes : {0, 100}) {
    CHECK(passes_with_files_up_to(bytes, is_left_out));
    room = bytes;
    const bool left_out = is_left_out();
    CHECK(left_out);
  }
  cuda::write_cached("key", image);
  CHECK(cuda::read_cached("key") == image);
}

}  // namespace
}  // namespace tops::test
