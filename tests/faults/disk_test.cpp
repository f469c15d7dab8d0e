// A full disk, and a process that is killed or forked in the middle of a save or a read.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <tensorops/io.h>

#include <catch2/generators/catch_generators.hpp>
#include <cerrno>
#include <csignal>
#include <latch>
#include <thread>

#include "backends/cuda/disk_cache.h"
#include "io/files.h"
#include "support/api.h"
#include "support/child.h"
#include "support/sanitizers.h"
#include "support/scratch_folder.h"

// A pretended disk, for where no real one may be mounted. Some file systems tell only when they flush.
namespace {
int64_t room = INT64_MAX;
bool flush_fails = false;
bool link_fails = false;
bool lacks_proc = false;  // and so cannot use files with no name
// Raised when the disk is full or is flushed, and when a file is renamed.
int signal_at_write = 0;
int signal_at_rename = 0;
std::function<void()> before_read;
}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] ssize_t write(int file, const void* data, size_t size) {
  if (room == INT64_MAX) return syscall(SYS_write, file, data, size);
  if (room == 0 && signal_at_write != 0) raise(signal_at_write);
  if (room == 0) return errno = ENOSPC, -1;
  size = std::min<size_t>(size, room);
  room -= static_cast<int64_t>(size);
  return syscall(SYS_write, file, data, size);
}

extern "C" [[gnu::visibility("default")]] int fsync(int file) {
  if (signal_at_write != 0) raise(signal_at_write);
  return flush_fails ? (errno = ENOSPC, -1) : static_cast<int>(syscall(SYS_fsync, file));
}

extern "C" [[gnu::visibility("default")]] int linkat(int from_folder, const char* from, int to_folder,
                                                     const char* to, int flags) noexcept {
  return link_fails ? (errno = EPERM, -1)
                    : static_cast<int>(syscall(SYS_linkat, from_folder, from, to_folder, to, flags));
}

extern "C" [[gnu::visibility("default")]] int access(const char* path, int mode) noexcept {
  return lacks_proc ? (errno = ENOENT, -1) : faccessat(AT_FDCWD, path, mode, 0);
}

extern "C" [[gnu::visibility("default")]] int rename(const char* from, const char* to) noexcept {
  if (signal_at_rename != 0) raise(signal_at_rename);
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

extern "C" [[gnu::visibility("default")]] ssize_t pread(int file, void* data, size_t size, off_t offset) {
  if (before_read) before_read();
  return syscall(SYS_pread64, file, data, size, offset);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace tops::test {
namespace {

using Save = tops_error* (*)(const char* path, const tops_tensor* x);

tops_error* save_safetensors(const char* path, const tops_tensor* x) {
  const char* name = "x";
  return tops_safetensors_save(path, &name, &x, 1, nullptr, nullptr, 0);
}

tops_error* save_gguf(const char* path, const tops_tensor* x) {
  const char* name = "x";
  return tops_gguf_save(path, &name, &x, nullptr, 1, nullptr, nullptr, 0);
}

template <bool Compress> tops_error* save_npz(const char* path, const tops_tensor* x) {
  const char* name = "x";
  const tops_npz_save_options options = {sizeof options, Compress};
  return tops_npz_save(path, &name, &x, 1, &options);
}

Save each_format() {
  return GENERATE(as<Save>{}, tops_npy_save, save_safetensors, save_gguf, save_npz<false>, save_npz<true>);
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
    return save(path.c_str(), counting({10000}).get()) == nullptr && read_file(path).size() > 4000 ? 0 : 2;
  });
  if (code == kCannotRun) SKIP("this process may not mount a file system of its own");
  CHECK(code == 0);
}

TEST_CASE("the disk may fill at any byte of a save, or only when it is flushed") {
  const Save save = each_format();
  const ScratchFolder folder;
  const Tensor x = counting({2, 5}).permute({1, 0});
  const bool is_named = GENERATE(false, true);
  check(save((folder / "out").c_str(), x.get()));
  const int64_t size = std::ssize(read_file(folder / "out"));
  const std::string path = folder.write("out", "old");
  for (int64_t bytes = 0; bytes <= size; ++bytes) {
    room = bytes;
    flush_fails = bytes == size;
    lacks_proc = is_named;
    tops_error* error = save(path.c_str(), x.get());
    room = INT64_MAX;
    flush_fails = lacks_proc = false;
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

// ---- Signals ---------------------------------------------------------------------------------------------

void needs_unnamed_files(const ScratchFolder& folder) {
  const int file = open(folder.path().c_str(), O_TMPFILE | O_RDWR, 0600);
  if (file < 0) SKIP("this file system has no O_TMPFILE");
  close(file);
}

// Raises the signal once `body` has written so many bytes, or else when it flushes.
bool is_killed(int signal, int64_t bytes, const std::function<void()>& body) {
  return in_child([&] {
           std::signal(SIGTERM, SIG_DFL);  // in place of Catch2's handler
           room = bytes;
           signal_at_write = signal;
           body();
           return 0;
         }) == 128 + signal;
}

TEST_CASE("a save that is killed leaves the old file and nothing else") {
  const Save save = each_format();
  const ScratchFolder folder;
  needs_unnamed_files(folder);
  const std::string old = folder.write("old", "old");
  const Tensor x = counting({1000});
  const int signal = GENERATE(SIGTERM, SIGKILL);
  for (const std::string& path : {old, folder / "new"}) {
    for (const int64_t bytes : {0, 500, 1 << 20}) {
      CHECK(is_killed(signal, bytes, [&] { check(save(path.c_str(), x.get())); }));
      CHECK(read_file(old) == "old");
      CHECK(folder.entry_count() == 1);
    }
  }
}

TEST_CASE("SIGTERM waits for the rename that replaces a file") {
  const ScratchFolder folder;
  needs_unnamed_files(folder);
  const std::string path = folder.write("out", "old");
  const Tensor x = counting({3});
  CHECK(in_child([&] {
          std::signal(SIGTERM, SIG_DFL);
          signal_at_rename = SIGTERM;
          return tops_npy_save(path.c_str(), x.get()) == nullptr ? 0 : 1;
        }) == 128 + SIGTERM);
  CHECK(folder.entry_count() == 1);
  CHECK(Tensor::make(tops_npy_load, path.c_str()).values<float>() == Floats{0, 1, 2});
}

TEST_CASE("a write to CUDA's cache that is killed leaves nothing") {
  const ScratchFolder folder;
  needs_unnamed_files(folder);
  setenv("TENSOROPS_CACHE_DIR", folder.path().c_str(), 1);
  CHECK(
      is_killed(GENERATE(SIGTERM, SIGKILL), 100, [] { cuda::write_cached("key", std::string(1000, 'k')); }));
  CHECK(std::filesystem::is_empty(folder / "cuda"));
}

TEST_CASE("a save works where a file with no name cannot be made, or cannot be linked") {
  const ScratchFolder folder;
  const std::string path = folder.write("out", "old");
  const auto mode = std::filesystem::perms(0640);
  std::filesystem::permissions(path, mode);
  const Tensor x = counting({50000});
  (GENERATE(false, true) ? link_fails : lacks_proc) = true;
  tops_error* error = tops_npy_save(path.c_str(), x.get());
  link_fails = lacks_proc = false;
  check(error);
  CHECK((Tensor::make(tops_npy_load, path.c_str()).values<float>() == x.values<float>()));
  CHECK(std::filesystem::status(path).permissions() == mode);
  CHECK(folder.entry_count() == 1);
}

// ---- In the middle of a read -----------------------------------------------------------------------------

TEST_CASE("a file that is written into while a tensor is read is refused") {
  const ScratchFolder folder;
  const std::string path = folder / "in";
  check(save_safetensors(path.c_str(), counting({3}, 7).get()));
  const std::string other = GENERATE(false, true) ? read_file(path) : "";
  check(save_safetensors(path.c_str(), counting({3}).get()));
  const Safetensors file = open_safetensors(path);
  before_read = [&] { folder.write("in", other); };
  const std::string outcome = refusal([&] { get(file, "x"); }, TOPS_ERROR_IO, {"has changed"});
  before_read = nullptr;
  CHECK(outcome == "as expected");
}

TEST_CASE("a child can read the tensor that another thread was reading at the fork") {
#ifdef HAS_SANITIZER_MALLOC
  SKIP("a sanitizer's own locks may be held at the fork");
#endif
  const ScratchFolder folder;
  check(save_safetensors((folder / "in").c_str(), counting({3}).get()));
  const Safetensors file = open_safetensors(folder / "in");
  std::latch reading(1);
  std::latch forked(1);
  const pid_t parent = getpid();
  before_read = [&] {
    if (getpid() != parent) return;
    reading.count_down();
    forked.wait();
  };
  std::thread reader([&] { get(file, "x"); });
  reading.wait();
  const int code = in_child([&] { return get(file, "x").values<float>() == Floats{0, 1, 2} ? 0 : 1; });
  forked.count_down();
  reader.join();
  before_read = nullptr;
  CHECK(code == 0);
}

}  // namespace
}  // namespace tops::test
