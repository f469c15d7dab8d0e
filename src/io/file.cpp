#include "io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstring>
#include <ctime>
#include <thread>

#include "base/error.h"

namespace tops::io {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kPipeStep = int64_t{1} << 16;
// Linux takes the times of files from a clock that moves at least this often.
constexpr std::chrono::milliseconds kMaxTick = 10ms;

// In a type that no time of a file overflows.
using Time = std::pair<int64_t, int64_t>;

Time time_of(const timespec& time) { return {time.tv_sec, time.tv_nsec}; }

#ifdef __APPLE__
Time content_time(const struct stat& status) { return time_of(status.st_mtimespec); }
Time status_time(const struct stat& status) { return time_of(status.st_ctimespec); }

void wait_for_clock_to_pass(Time /*stamp*/) {}
#else
Time content_time(const struct stat& status) { return time_of(status.st_mtim); }
Time status_time(const struct stat& status) { return time_of(status.st_ctim); }

// Two writes within one tick give a file the same time. After this wait, any write gives it another.
void wait_for_clock_to_pass(Time stamp) {
  for (auto waited = 0ms; waited <= kMaxTick; ++waited) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (time_of(now) != stamp) return;
    std::this_thread::sleep_for(1ms);
  }
}
#endif

bool is_same_file(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

[[noreturn]] void fail_truncated() {
  fail(TOPS_ERROR_FORMAT, "the file was truncated while it was being read");
}

constexpr auto kOtherFormats = std::to_array<Refusal>({
    {"version https://git-lfs", "a Git LFS pointer to one; fetch it with `git lfs pull`"},
    {"PK\3\4", "a zip archive, such as a .npz, or a PyTorch checkpoint that must be converted first"},
    {"\x80", "a Python pickle, such as an old PyTorch checkpoint; convert it first"},
    {"\x93NUMPY", "a .npy file"},
    {"GGUF", "a GGUF file"},
    {"\x89HDF", "an HDF5 file"},
    {"\x1f\x8b", "compressed with gzip; decompress it first"},
    {"{", "JSON text"},
    {"\xff\xfe", "UTF-16 text; an index must be saved as UTF-8"},
    {"\xfe\xff", "UTF-16 text; an index must be saved as UTF-8"},
    {"<", "HTML or XML, such as the page that a failed download leaves"},
});

}  // namespace

std::string Input::read_text(int64_t count) {
  std::string text(available(count), '\0');
  read(reinterpret_cast<std::byte*>(text.data()), std::ssize(text));
  return text;
}

InputFile::InputFile(const char* path, int flags) : path_(path) {
  if (!file_.open(path, O_RDONLY | flags) || fstat(file_.get(), &opened_) != 0) fail_io("open the file");
  if (S_ISDIR(opened_.st_mode)) fail(TOPS_ERROR_IO, "it is a directory, not a file");
  remaining_ = size();
}

void InputFile::require_regular() const {
  if (!is_regular()) fail(TOPS_ERROR_IO, "it must be a regular file, not a pipe");
}

int64_t InputFile::read_some(void* to, int64_t count) {
  const ssize_t got =
      retry_if_interrupted([&] { return ::read(file_.get(), to, std::min(count, kMaxTransfer)); });
  if (got < 0) fail_io("read the file");
  remaining_ -= got;
  return got;
}

int64_t InputFile::available(int64_t wanted) {
  if (is_regular()) return std::min(wanted, remaining_);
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
    if (got == 0) fail_truncated();
    done += got;
  }
}

void InputFile::skip(int64_t count) {
  if (count != 0 && lseek(file_.get(), count, SEEK_CUR) < 0) fail_io("seek in the file");
  remaining_ -= count;
}

void InputFile::read_at(int64_t offset, std::byte* to, int64_t count) const {
  for (int64_t done = 0; done < count;) {
    const ssize_t got = retry_if_interrupted(
        [&] { return pread(file_.get(), to + done, std::min(count - done, kMaxTransfer), offset + done); });
    if (got < 0) fail_io("read the file");
    if (got == 0) fail_truncated();
    done += got;
  }
}

std::string InputFile::text_at(int64_t offset, int64_t count) const {
  std::string text(std::min(count, size() - offset), '\0');
  read_at(offset, reinterpret_cast<std::byte*>(text.data()), std::ssize(text));
  return text;
}

void InputFile::check_unchanged() const {
  if (!is_regular()) return;
  struct stat now {};
  if (fstat(file_.get(), &now) != 0) fail_io("read the file");
  if (!is_same_file(now, opened_) || now.st_size != size() || content_time(now) != content_time(opened_) ||
      has_unexplained_change(now)) {
    fail(TOPS_ERROR_IO, "the file has changed since it was opened; open it again");
  }
}

// A writer can set the content's time back, as `cp -p` does, but not the status's. That one also moves when
// the file is renamed, linked, deleted or given other permissions, which leave the content alone.
bool InputFile::has_unexplained_change(const struct stat& now) const {
  if (status_time(now) == status_time(opened_)) return false;
  const auto looks_as_before = [&] {
    struct stat named {};
    return stat(path_.c_str(), &named) == 0 && is_same_file(named, opened_) &&
           named.st_nlink == opened_.st_nlink && named.st_mode == opened_.st_mode &&
           named.st_uid == opened_.st_uid && named.st_gid == opened_.st_gid;
  };
  // A rename that is under way has moved the time, and not yet the name.
  for (int look = 0; look < 10; ++look) {
    if (!looks_as_before()) return false;
    std::this_thread::sleep_for(kMaxTick);
  }
  return true;
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
KeptFile::KeptFile(const char* path) : InputFile(path, O_NONBLOCK) {
  require_regular();
  wait_for_clock_to_pass(content_time(opened()));
}

// Another library may write where it was told not to. That must neither crash nor reach the file.
Mapping::Mapping(const InputFile& file)
    : size_(file.size()),
      data_(mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.descriptor(), 0)) {
  if (data_ == MAP_FAILED) fail_io("map the file");  // NOLINT(performance-no-int-to-ptr)
}

Mapping::~Mapping() { munmap(data_, size_); }

void fail_other_format(const char* format, std::string_view start, std::span<const Refusal> own) {
  const auto fail_as = [&](const char* what) {
    fail(TOPS_ERROR_FORMAT, "it is not a ", format, " but ", what);
  };
  // This comes first, since the low bytes of its header's length can look like any of the others.
  if (start.size() > 4 && start.substr(4).starts_with(std::string_view("\0\0\0\0{", 5)))
    fail_as("a .safetensors file");
  for (const std::span<const Refusal> others : {own, std::span<const Refusal>(kOtherFormats)}) {
    for (const Refusal& other : others) {
      if (start.starts_with(other.start)) fail_as(other.what);
    }
  }
  fail(TOPS_ERROR_FORMAT, "it is not a ", format, ": it starts with ", excerpt(start));
}

bool is_utf8(std::string_view text) {
  constexpr std::array<uint32_t, 5> kSmallestOfLength = {0, 0, 0x80, 0x800, 0x10000};
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at++]);
    const int length = std::countl_one(lead);
    if (length == 0) continue;
    if (length == 1 || length > 4) return false;
    uint32_t code = lead & (0x7f >> length);
    for (int i = 1; i < length; ++i, ++at) {
      if (at == text.size() || (text[at] & 0xc0) != 0x80) return false;
      code = code << 6 | (text[at] & 0x3f);
    }
    if (code < kSmallestOfLength[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
      return false;
  }
  return true;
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
