#include "platform/shared_library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <cstring>

#ifdef __ELF__
#include <link.h>
#endif

#include "base/error.h"
#include "platform/system.h"

namespace tops {
namespace {

// The file that Linux has mapped at an address, or empty.
std::string mapped_file(const void* address) {
  const auto wanted = reinterpret_cast<uintptr_t>(address);
  const std::string maps = read_text("/proc/self/maps");
  for (const std::string_view line : split(maps, '\n')) {  // "begin-end flags offset device inode path"
    const size_t path = line.find('/');
    if (path == std::string_view::npos) continue;
    uintptr_t begin = 0;
    uintptr_t end = 0;
    const char* dash = std::from_chars(line.data(), &line[path], begin, 16).ptr;
    std::from_chars(dash + 1, &line[path], end, 16);
    if (begin <= wanted && wanted < end) return std::string(line.substr(path));
  }
  return "";
}

class File {
 public:
  // Non-blocking, in case it is a pipe.
  explicit File(const std::string& path)
      : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) fail_system();
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }

  uint64_t size() const {
    struct stat status {};
    if (fstat(descriptor_, &status) != 0) fail_system();
    if (!S_ISREG(status.st_mode)) fail(TOPS_ERROR_FORMAT, "it is not a regular file");
    return status.st_size;
  }

  template <class T> bool read(uint64_t offset, T& value) const {
    return pread(descriptor_, &value, sizeof value, static_cast<off_t>(offset)) == sizeof value;
  }

 private:
  int descriptor_;
};

// The loader maps segments without comparing them with the file's length, and then dies of SIGBUS.
void check_complete(const std::string& path) {
  const File file(path);
  [[maybe_unused]] const uint64_t size = file.size();
#ifdef __ELF__
  ElfW(Ehdr) header{};
  if (!file.read(0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    fail(TOPS_ERROR_FORMAT, "it is not a shared library");
  }
  if (header.e_phentsize != sizeof(ElfW(Phdr))) fail(TOPS_ERROR_FORMAT, "it was built for another machine");
  for (uint64_t i = 0; i < header.e_phnum; ++i) {
    ElfW(Phdr) segment{};
    if (!file.read(header.e_phoff + i * sizeof segment, segment) || segment.p_filesz > size ||
        (segment.p_filesz > 0 && segment.p_offset > size - segment.p_filesz)) {
      fail(TOPS_ERROR_FORMAT, "it is truncated: a segment lies past its ", size, " bytes");
    }
  }
#endif
}

}  // namespace

std::string real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  if (realpath(path.c_str(), resolved.data()) == nullptr) fail_system();
  return resolved.data();
}

std::string own_folder() {
  const auto* address = reinterpret_cast<const void*>(&own_folder);
  // The loader keeps the path as it was given, so a relative one means nothing after a change of directory.
  Dl_info info{};
  const bool usable = dladdr(address, &info) != 0 && info.dli_fname != nullptr && info.dli_fname[0] == '/' &&
                      access(info.dli_fname, F_OK) == 0;
  const std::string path = usable ? real_path(info.dli_fname) : mapped_file(address);
  if (path.empty()) fail(TOPS_ERROR_IO, "the library cannot tell where its own file is");
#ifdef __APPLE__
  // Worker threads outlive a dlclose. Apple's linker has no flag for that, so the library holds itself open.
  dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
#endif
  return path.substr(0, path.rfind('/'));
}

void* load_symbol(const std::string& path, const char* symbol) {
  check_complete(path);
  errno = 0;
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const tops_code code = errno == ENOMEM ? TOPS_ERROR_MEMORY : TOPS_ERROR_FORMAT;
    const char* reason = dlerror();
    fail(code, reason ? reason : "the loader refused it");
  }
  void* address = dlsym(library, symbol);
  if (address == nullptr) {
    dlerror();  // leaves nothing behind for the host's next check
    fail(TOPS_ERROR_FORMAT, "it does not export ", symbol);
  }
  return address;
}

}  // namespace tops
