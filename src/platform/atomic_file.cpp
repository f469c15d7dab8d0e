#include "platform/atomic_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstdio>
#include <tuple>

#include "base/error.h"

namespace tops {
namespace {

constexpr int kMaxLinks = 40;

// Unlike realpath, this also follows a link to a file that does not exist yet.
std::string follow_links(std::string path) {
  std::array<char, PATH_MAX> buffer{};
  for (int i = 0; i < kMaxLinks; ++i) {
    const ssize_t length = readlink(path.c_str(), buffer.data(), buffer.size());
    if (length <= 0) return path;
    const std::string_view target(buffer.data(), length);
    path = concat(target.front() == '/' ? "" : folder_of(path), target);
  }
  fail_io("open the file", ELOOP);
}

// Whether there is a file to replace. A rename would also replace a device or a read-only file, so ask first.
bool find_replaceable(const char* path, struct stat& status) {
  if (stat(path, &status) != 0) {
    if (errno != ENOENT) fail_io("open the file");
    return false;
  }
  if (S_ISDIR(status.st_mode)) fail(TOPS_ERROR_IO, "it is a directory, not a file");
  if (!S_ISREG(status.st_mode))
    fail(TOPS_ERROR_IO, "it is not a regular file, so it cannot be replaced whole");
  if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0) fail_io("write the file");
  return true;
}

// Only root may give a file away, and some file systems have no owners or modes: neither stops the save.
void copy_permissions(const struct stat& from, const Descriptor& to) {
  mode_t mode = from.st_mode & 0777;
  if (fchown(to.get(), from.st_uid, from.st_gid) != 0 && fchown(to.get(), -1, from.st_gid) != 0)
    mode &= ~S_IRWXG;
  std::ignore = fchmod(to.get(), mode);
}

// Calls `make` with hidden names beside `target` until one is not taken. Empty if it fails otherwise. The
// name leaves out the target's, which may already be as long as a name can be.
template <class Make> std::string make_temporary(const std::string& target, Make make) {
  static std::atomic<uint64_t> serial{0};
  for (;;) {
    std::string path = concat(folder_of(target), ".tensorops-", getpid(), "-", serial++, ".tmp");
    if (make(path.c_str())) return path;
    if (errno != EEXIST) return {};
  }
}

std::string create_named(const std::string& target, unsigned mode, Descriptor& file) {
  std::string path = make_temporary(
      target, [&](const char* name) { return file.open(name, O_WRONLY | O_CREAT | O_EXCL, mode); });
  if (path.empty()) fail_io("create a file in its folder");
  return path;
}

// Through this, a process without privileges can link a file that has no name.
std::string proc_path(const Descriptor& file) { return concat("/proc/self/fd/", file.get()); }

bool create_unnamed([[maybe_unused]] const std::string& target, [[maybe_unused]] unsigned mode,
                    Descriptor& file) {
#ifdef O_TMPFILE
  if (file.open((folder_of(target) + ".").c_str(), O_TMPFILE | O_RDWR, mode) &&
      access(proc_path(file).c_str(), F_OK) == 0) {
    return true;
  }
#endif
  file.close();
  return false;
}

// Writing past the limit raises SIGXFSZ, which would end the process.
void check_size_limit(int64_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
      static_cast<rlim_t>(size) > limit.rlim_cur) {
    fail(TOPS_ERROR_IO, "it would pass this process's file size limit of ", limit.rlim_cur, " bytes");
  }
}

// `put` takes the address and the count of what is left, and how much has been done.
template <class Put> void write_all(std::string_view bytes, Put put) {
  for (int64_t done = 0; done < std::ssize(bytes);) {
    const int64_t count = std::min<int64_t>(std::ssize(bytes) - done, kMaxTransfer);
    const ssize_t written = retry_if_interrupted([&] { return put(bytes.data() + done, count, done); });
    if (written < 0) fail_io("write the file");
    done += written;
  }
}

// Makes the signals that ask a process to end wait, on this thread.
class DeferredSignals {
 public:
  DeferredSignals() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) sigaddset(&signals, number);
    pthread_sigmask(SIG_BLOCK, &signals, &before_);
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

AtomicFile::AtomicFile(const char* path, unsigned mode) {
  struct stat old {};
  const bool replaces = find_replaceable(path, old);
  target_ = follow_links(path);
  // New content is never readable by more people than the old was.
  if (replaces) mode = 0600;
  if (!create_unnamed(target_, mode, file_)) temporary_ = create_named(target_, mode, file_);
  if (replaces) copy_permissions(old, file_);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  check_size_limit(size_ + std::ssize(bytes));
  write_all(bytes,
            [&](const char* data, int64_t count, int64_t) { return ::write(file_.get(), data, count); });
  size_ += std::ssize(bytes);
}

void AtomicFile::overwrite(int64_t offset, std::string_view bytes) {
  write_all(bytes, [&](const char* data, int64_t count, int64_t done) {
    return pwrite(file_.get(), data, count, offset + done);
  });
}

void AtomicFile::flush() {
  if (!file_.sync()) fail_io("write the file");
}

void AtomicFile::commit() {
  const std::string folder_path = folder_of(target_) + ".";
  if (temporary_.empty() && !link_into_place()) copy_to_named();
  if (!temporary_.empty()) {
    if (!file_.sync() || !file_.close()) fail_io("write the file");
    rename_into_place();
  }
  // Makes the name last through a power cut. The file is in place, so a failure here is no failure to save.
  Descriptor folder;
  if (folder.open(folder_path.c_str(), O_RDONLY)) folder.sync();
}

bool AtomicFile::link_into_place() {
  flush();
  const std::string source = proc_path(file_);
  const auto link_as = [&](const char* name) {
    return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
  };
  if (link_as(target_.c_str())) return true;
  // A link replaces nothing, so the content has a second name from one system call to the next.
  const DeferredSignals deferred;
  temporary_ = make_temporary(target_, link_as);
  if (temporary_.empty()) return false;
  rename_into_place();
  return true;
}

// Some sandboxes allow a file with no name, and then refuse to link it.
void AtomicFile::copy_to_named() {
  struct stat status {};
  if (fstat(file_.get(), &status) != 0) fail_io("write the file");
  Descriptor unnamed;
  unnamed.swap(file_);
  temporary_ = create_named(target_, 0600, file_);
  copy_permissions(status, file_);
  std::string buffer(size_t{1} << 16, '\0');
  for (size_ = 0; size_ < status.st_size;) {
    const ssize_t got =
        retry_if_interrupted([&] { return pread(unnamed.get(), buffer.data(), buffer.size(), size_); });
    if (got <= 0) fail_io("write the file", got < 0 ? errno : EIO);
    write({buffer.data(), static_cast<size_t>(got)});
  }
}

void AtomicFile::rename_into_place() {
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_io("replace the file");
  temporary_.clear();
}

}  // namespace tops
