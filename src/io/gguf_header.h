// The part of a GGUF file that comes before the elements. All numbers are little-endian.
//
//   "GGUF", a uint32 version, a uint64 count of tensors, and one of keys
//   For each key:     a string, a uint32 type, and an item
//   For each tensor:  a string, a uint32 rank, uint64 extents from the last axis on, a uint32 type, and a
//                     uint64 offset from the first element
//   Zeros up to a multiple of the alignment, which also follow each tensor's elements
//
// A string is a uint64 length and that many bytes. An array is a uint32 type, a uint64 count, and the items.
#pragma once

#include <bit>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "io/file.h"
#include "io/gguf_metadata.h"
#include "io/gguf_types.h"

namespace tops::io {

static_assert(std::endian::native == std::endian::little, "numbers and elements are used as they lie");

inline constexpr std::string_view kGgufMagic = "GGUF";
inline constexpr uint32_t kGgufVersion = 3;

// The first two are for all the parts of a model together.
inline constexpr int64_t kMaxGgufHeader = 100'000'000;
inline constexpr int64_t kMaxGgufTensors = 1'000'000;
inline constexpr int64_t kMaxGgufKeys = 100'000;
inline constexpr int kMaxGgufNesting = 8;

// Memory that is handed out in small pieces, and freed all at once.
class Arena {
 public:
  // Not initialised.
  template <class T> T* allocate(int64_t count) {
    return reinterpret_cast<T*>(allocate_bytes(count * int64_t{sizeof(T)}, alignof(T)));
  }

 private:
  std::byte* allocate_bytes(int64_t count, int64_t alignment);

  std::vector<std::unique_ptr<std::byte[]>> chunks_;  // NOLINT(modernize-avoid-c-arrays)
  std::byte* chunk_ = nullptr;
  int64_t used_ = 0;
};

struct GgufEntry {
  std::string_view name;  // followed by a null byte
  const GgmlType* type = nullptr;
  std::span<const int64_t> shape;  // of our tensor
  int64_t offset = 0;              // from the start of the file
  int64_t bytes = 0;
};

// In the file's order. Both lists point into an arena.
struct GgufHeader {
  std::vector<GgufPair> metadata;
  std::vector<GgufEntry> entries;
  int64_t bytes = 0;  // without the padding
};

// Fails with `code` unless the text can be a name or a key. `what` is how the message refers to it.
void check_gguf_name(std::string_view text, const char* what, tops_code code);

// Fails with `code` if a file has too many of either.
void check_gguf_counts(int64_t tensors, int64_t keys, tops_code code);

// `used` is the bytes of the earlier parts' headers. The entries cover the rest of the regular `file`, but
// nothing has checked yet that their names, or the keys, differ.
GgufHeader read_gguf_header(const InputFile& file, Arena& arena, int64_t used);

}  // namespace tops::io
