// Any bytes as a .npy file: all the ways to read it agree, and what loads survives a save.
#include <array>

#include "fuzz/target.h"

namespace tops::test {
namespace {

using client::Tensor;

// Null if it is refused.
Tensor load(const std::string& path) {
  Tensor x;
  const bool loads = succeeds(tops_npy_load(path.c_str(), x.slot()), path);
  require(loads == static_cast<bool>(x), "there is a tensor or an error");
  return x;
}

bool same(const Tensor& a, const Tensor& b) { return is_like(a, b) && bytes_of(a) == bytes_of(b); }

void check_pipe(const std::string& bytes, const Tensor& whole) {
  constexpr size_t kMinCapacity = 4096;
  if (bytes.size() > kMinCapacity) return;
  std::array<int, 2> ends{};
  require(pipe(ends.data()) == 0 && write(ends[1], bytes.data(), bytes.size()) == std::ssize(bytes),
          "a pipe is filled");
  close(ends[1]);
  const Tensor piped = load("/dev/fd/" + std::to_string(ends[0]));
  close(ends[0]);
  require(whole ? piped && same(piped, whole) : !piped, "a pipe gives what a file does");
}

void check_rows(const std::string& path, const Tensor& whole) {
  const int64_t rows = whole.rank() > 0 ? whole.shape()[0] : 0;
  const int64_t start = rows / 3;
  const int64_t stop = rows - rows / 4;
  Tensor part;
  const bool loads = succeeds(tops_npy_load_rows(path.c_str(), start, stop, part.slot()), path);
  require(loads == (whole.rank() > 0), "rows load if the whole does and has some");
  require(!loads || same(part, whole.slice(0, start, stop)), "rows are a slice of the whole");
}

void check_file(const std::string& bytes) {
  const std::string path = folder().write("in.npy", bytes);
  const Tensor whole = load(path);
  Tensor described;
  succeeds(tops_npy_describe(path.c_str(), described.slot()), path);
  require(is_like(described, whole), "the description is that of what loads");
  check_pipe(bytes, whole);
  check_rows(path, whole);
  if (!whole) return;
  require(bytes_of(whole).size() < bytes.size(), "the elements come from the file");
  client::check(tops_npy_save(path.c_str(), whole.get()));
  require(same(load(path), whole), "a tensor survives a save");
}

}  // namespace
}  // namespace tops::test

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tops::test::check_file({data, data + size});
  return 0;
}
