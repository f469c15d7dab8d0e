#include "io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace tops::io {
namespace {

// macOS refuses a read or a write of 2 GiB or more.
constexpr int64_t kMaxTransfer = int64_t{1} << 30;
constexpr int64_t kPipeStep = int64_t{1} << 16;
constexpr int kMaxLinks = 40;

[[noreturn]] void fail_system(const char* action, int code = errno) {
  fail(TOPS_ERROR_IO, "cannot ", action, ": ", std::generic_category().message(code));
}

template <class Call> auto retry_if_interrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

// With its trailing slash; empty for a bare name.
std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

// Unlike realpath, this also follows a link to a file that does not exist yet.
std::string follow_links(std::string path) {
  std::array<char, PATH_MAX> buffer{};
  for (int i = 0; i < kMaxLinks; ++i) {
    const ssize_t length = readlink(path.c_str(), buffer.data(), buffer.size());
    if (length <= 0) return path;
    const std::string_view target(buffer.data(), length);
    path = concat(target.front() == '/' ? "" : folder_of(path), target);
  }
  fail_system("open the file", ELOOP);
}

// Whether there is a file to replace. A rename would also replace a device or a read-only file, so ask first.
bool find_replaceable(const char* path, struct stat& status) {
  if (stat(path, &status) != 0) {
    if (errno != ENOENT) fail_system("open the file");
    return false;
  }
  if (S_ISDIR(status.st_mode)) fail(TOPS_ERROR_IO, "it is a directory, not a file");
  if (!S_ISREG(status.st_mode))
    fail(TOPS_ERROR_IO, "it is not a regular file, so it cannot be replaced whole");
  if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0) fail_system("write the file");
  return true;
}

// The name leaves out the target's, which may already be as long as a name can be.
std::string create_temporary(const std::string& folder, unsigned mode, Descriptor& file) {
  static std::atomic<uint64_t> serial{0};
  for (;;) {
    std::string path = concat(folder, ".tensorops-", getpid(), "-", serial++, ".tmp");
    if (file.open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, mode)) return path;
    if (errno != EEXIST) fail_system("create a file in its folder");
  }
}

// Writing past the limit raises SIGXFSZ, which would end the process.
void check_size_limit(int64_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
      static_cast<rlim_t>(size) > limit.rlim_cur) {
    fail(TOPS_ERROR_IO, "it would pass this process's file size limit of ", limit.rlim_cur, " bytes");
  }
}

}  // namespace

bool Descriptor::open(const char* path, int flags, unsigned mode) {
  fd_ = retry_if_interrupted([&] { return ::open(path, flags | O_CLOEXEC | O_NOCTTY, mode); });
  return fd_ >= 0;
}

// EINVAL comes from a file system that has nothing to flush to.
bool Descriptor::sync() const {
  return retry_if_interrupted([&] { return fsync(fd_); }) == 0 || errno == EINVAL;
}

bool Descriptor::close() { return fd_ < 0 || ::close(std::exchange(fd_, -1)) == 0; }

InputFile::InputFile(const char* path) {
  struct stat status {};
  if (!file_.open(path, O_RDONLY) || fstat(file_.get(), &status) != 0) fail_system("open the file");
  if (S_ISDIR(status.st_mode)) fail(TOPS_ERROR_IO, "it is a directory, not a file");
  regular_ = S_ISREG(status.st_mode);
  size_ = remaining_ = status.st_size;
}

int64_t InputFile::read_some(void* to, int64_t count) {
  const ssize_t got =
      retry_if_interrupted([&] { return ::read(file_.get(), to, std::min(count, kMaxTransfer)); });
  if (got < 0) fail_system("read the file");
  remaining_ -= got;
  return got;
}

int64_t InputFile::available(int64_t wanted) {
  if (regular_) return std::min(wanted, remaining_);
  for (int64_t got = 1; got > 0 && std::ssize(ahead_) - ahead_used_ < wanted;) {
    const int64_t size = std::ssize(ahead_);
    const int64_t step = std::min(kPipeStep, wanted - (size - ahead_used_));
    ahead_.resize(size + step);
    got = read_some(ahead_.data() + size, step);
    ahead_.resize(size + got);
  }
  return std::min(wanted, std::ssize(ahead_) - ahead_used_);
}

void InputFile::read(std::byte* to, int64_t count) {
  int64_t done = std::min(count, std::ssize(ahead_) - ahead_used_);
  if (done > 0) std::memcpy(to, ahead_.data() + ahead_used_, done);
  ahead_used_ += done;
  while (done < count) {
    const int64_t got = read_some(to + done, count - done);
    if (got == 0) fail(TOPS_ERROR_FORMAT, "the file was truncated while it was being read");
    done += got;
  }
}

void InputFile::skip(int64_t count) {
  if (count != 0 && lseek(file_.get(), count, SEEK_CUR) < 0) fail_system("seek in the file");
  remaining_ -= count;
}

std::string InputFile::read_text(int64_t count) {
  std::string text(available(count), '\0');
  read(reinterpret_cast<std::byte*>(text.data()), std::ssize(text));
  return text;
}

Mapping::Mapping(const InputFile& file)
    : size_(file.size()), data_(mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor(), 0)) {
  if (data_ == MAP_FAILED) fail_system("map the file");  // NOLINT(performance-no-int-to-ptr)
}

Mapping::~Mapping() { munmap(data_, size_); }

AtomicFile::AtomicFile(const char* path) {
  struct stat old {};
  const bool replaces = find_replaceable(path, old);
  target_ = follow_links(path);
  // New content is never readable by more people than the old was.
  temporary_ = create_temporary(folder_of(target_), replaces ? 0600 : 0666, file_);
  if (!replaces) return;
  // Only root may give a file away, and some file systems have no owners or modes: neither stops the save.
  if (fchown(file_.get(), old.st_uid, old.st_gid) != 0 && fchown(file_.get(), -1, old.st_gid) != 0) {
    old.st_mode &= ~S_IRWXG;
  }
  std::ignore = fchmod(file_.get(), old.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(const void* data, int64_t count) {
  check_size_limit(written_ + count);
  for (int64_t done = 0; done < count;) {
    const ssize_t put = retry_if_interrupted([&] {
      return ::write(file_.get(), static_cast<const char*>(data) + done,
                     std::min(count - done, kMaxTransfer));
    });
    if (put < 0) fail_system("write the file");
    done += put;
  }
  written_ += count;
}

void AtomicFile::commit() {
  const std::string folder_path = folder_of(target_) + ".";
  if (!file_.sync() || !file_.close()) fail_system("write the file");
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_system("replace the file");
  temporary_.clear();
  // Makes the rename last through a power cut. The file is in place, so a failure here is no failure to save.
  Descriptor folder;
  if (folder.open(folder_path.c_str(), O_RDONLY)) folder.sync();
}

std::string excerpt(std::string_view text) {
  constexpr size_t kLength = 24;
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string result = "\"";
  for (const unsigned char c : text.substr(0, kLength)) {
    if (c >= ' ' && c <= '~') {
      result += static_cast<char>(c);
    } else {
      result += {'\\', 'x', kHex[c >> 4], kHex[c & 15]};
    }
  }
  return result + (text.size() > kLength ? "...\"" : "\"");
}

}  // namespace tops::io
