#include "io/gguf_header.h"

#include <algorithm>
#include <cstring>

#include "base/checked.h"
#include "base/dtype.h"
#include "io/named.h"

namespace tops::io {
namespace {

constexpr int64_t kChunkBytes = int64_t{1} << 16;

// The least that each takes in a file.
constexpr int64_t kStringBytes = 8;
constexpr int64_t kArrayBytes = 4 + 8;
constexpr int64_t kPairBytes = kStringBytes + 4 + 1;
constexpr int64_t kEntryBytes = kStringBytes + 4 + 4 + 8;

// Reads the header in chunks, since nothing says how long it is.
//
// Memory for a list is allocated only once the file has promised the bytes that its items take at the least.
// No byte is promised twice, so the memory is a small multiple of the header's real size.
class Parser {
 public:
  Parser(const InputFile& file, Arena& arena, int64_t used)
      : file_(file), arena_(arena), limit_(kMaxGgufHeader - used) {}

  int64_t position() const { return position_; }

  template <class T> T number() {
    T value{};
    if (!fits(1, sizeof value)) fail_to_fit("it", 1, sizeof value);
    read(&value, sizeof value);
    return value;
  }

  // Reads a count of things that each take at least `each` bytes, and holds those bytes for them.
  int64_t promise(int64_t each, const char* things) {
    const auto count = number<uint64_t>();
    if (!fits(count, each)) fail_to_fit(concat("a list of ", count, " ", things), count, each);
    promised_ += static_cast<int64_t>(count) * each;
    return static_cast<int64_t>(count);
  }
  // Before the thing is read.
  void redeem(int64_t bytes) { promised_ -= bytes; }

  std::string_view name(const char* what) {
    const std::string_view text = string();
    check_gguf_name(text, what, TOPS_ERROR_FORMAT);
    return text;
  }

  tops_gguf_value value() {
    const auto type = number<tops_gguf_type>();
    if (type == TOPS_GGUF_ARRAY) return array(1);
    const int64_t bytes = least_bytes(type);
    if (!fits(1, bytes)) fail_to_fit("it", 1, bytes);
    promised_ += bytes;
    return items(type, 1, 0);
  }

 private:
  static int64_t least_bytes(tops_gguf_type type) {
    if (type == TOPS_GGUF_STRING) return kStringBytes;
    if (type == TOPS_GGUF_ARRAY) return kArrayBytes;
    if (number_type(type) == TOPS_DTYPE_NONE)
      fail(TOPS_ERROR_FORMAT, "its type, ", type, ", is not one of GGUF's");
    return dtype_size(number_type(type));
  }

  bool fits_before(int64_t end, uint64_t count, int64_t each) const {
    int64_t bytes = 0;
    return !__builtin_mul_overflow(count, each, &bytes) && bytes <= end - position_ - promised_;
  }
  bool fits(uint64_t count, int64_t each) const {
    return fits_before(std::min(file_.size(), limit_), count, each);
  }

  [[noreturn]] void fail_to_fit(std::string_view what, uint64_t count, int64_t each) const {
    if (fits_before(file_.size(), count, each))
      fail(TOPS_ERROR_FORMAT, what, " takes the header past the limit of ", kMaxGgufHeader, " bytes");
    fail(TOPS_ERROR_FORMAT, "the file is truncated or its header is wrong: at byte ", position_, ", ", what,
         " does not fit in the file's ", file_.size(), " bytes");
  }

  void read(void* to, int64_t count) {
    for (auto* next = static_cast<char*>(to); count > 0;) {
      if (ahead_.empty()) ahead_ = chunk_ = file_.text_at(position_, kChunkBytes);
      const auto step = static_cast<int64_t>(ahead_.copy(next, count));
      ahead_.remove_prefix(step);
      next += step;
      position_ += step;
      count -= step;
    }
  }

  std::string_view string() {
    const int64_t length = promise(1, "bytes of text");
    redeem(length);
    char* text = arena_.allocate<char>(length + 1);
    read(text, length);
    text[length] = '\0';
    return {text, static_cast<size_t>(length)};
  }

  tops_gguf_value array(int depth) {
    if (depth > kMaxGgufNesting)
      fail(TOPS_ERROR_FORMAT, "its arrays are nested too deeply; the limit is ", kMaxGgufNesting);
    const auto type = number<tops_gguf_type>();
    return items(type, promise(least_bytes(type), "items"), depth);
  }

  // They have been promised. `depth` is how many arrays they are in.
  tops_gguf_value items(tops_gguf_type type, int64_t count, int depth) {
    tops_gguf_value result{sizeof result, type, depth > 0, count, nullptr, nullptr};
    if (type == TOPS_GGUF_STRING) {
      auto* texts = arena_.allocate<const char*>(count);
      auto* lengths = arena_.allocate<int64_t>(count);
      for (int64_t i = 0; i < count; ++i) {
        redeem(kStringBytes);
        const std::string_view text = string();
        texts[i] = text.data();
        lengths[i] = std::ssize(text);
      }
      result.items = static_cast<const void*>(texts);
      result.lengths = lengths;
    } else if (type == TOPS_GGUF_ARRAY) {
      auto* arrays = arena_.allocate<tops_gguf_value>(count);
      for (int64_t i = 0; i < count; ++i) {
        redeem(kArrayBytes);
        arrays[i] = array(depth + 1);
      }
      result.items = arrays;
    } else {
      result.items = numbers(type, count * least_bytes(type));
    }
    return result;
  }

  const void* numbers(tops_gguf_type type, int64_t bytes) {
    auto* first = reinterpret_cast<uint8_t*>(arena_.allocate<int64_t>(ceil_div(bytes, sizeof(int64_t))));
    redeem(bytes);
    read(first, bytes);
    if (type == TOPS_GGUF_BOOL && std::any_of(first, first + bytes, [](uint8_t byte) { return byte > 1; }))
      fail(TOPS_ERROR_FORMAT, "it has a bool that is neither 0 nor 1");
    return first;
  }

  const InputFile& file_;
  Arena& arena_;
  int64_t limit_;
  int64_t position_ = 0;
  int64_t promised_ = 0;
  std::string chunk_;
  std::string_view ahead_;  // the rest of the chunk
};

void read_version(const InputFile& file, Parser& parser) {
  const std::string start = file.text_at(0, 32);
  if (start.empty()) fail(TOPS_ERROR_FORMAT, "the file is empty");
  for (const std::string_view old_magic : {"lmgg", "fmgg", "tjgg"}) {
    if (start.starts_with(old_magic))
      fail(TOPS_ERROR_FORMAT,
           "it is not a GGUF file but one of the GGML files that came before; convert it first");
  }
  if (!start.starts_with(kGgufMagic.substr(0, start.size()))) fail_other_format("GGUF file", start);
  parser.number<uint32_t>();
  const auto version = parser.number<uint32_t>();
  if (version != 0 && __builtin_bswap32(version) <= kGgufVersion)
    fail(TOPS_ERROR_FORMAT, "it is big-endian, and only little-endian GGUF files can be read");
  if (version != 2 && version != kGgufVersion)
    fail(TOPS_ERROR_FORMAT, "it has GGUF version ", version, ", and only versions 2 and 3 can be read");
}

int64_t read_size(Parser& parser, const char* what) {
  const auto size = parser.number<uint64_t>();
  if (size > INT64_MAX) fail(TOPS_ERROR_FORMAT, what, ", ", size, ", is too large");
  return static_cast<int64_t>(size);
}

// The offset is still from the first element.
GgufEntry read_entry(Parser& parser, Arena& arena, std::string_view name) {
  const auto rank = parser.number<uint32_t>();
  if (rank > kMaxRank) fail(TOPS_ERROR_FORMAT, "it has ", rank, " axes; the limit is ", kMaxRank);
  Dims shape;
  for (uint32_t axis = 0; axis < rank; ++axis) shape.insert(0, read_size(parser, "an extent"));
  const auto code = parser.number<uint32_t>();
  const GgmlType* type = ggml_type_with_code(code);
  if (type == nullptr)
    fail(TOPS_ERROR_FORMAT, "its type, ", code, ", is unknown or has been withdrawn from GGUF");
  const int64_t offset = read_size(parser, "its offset");
  try {
    element_count(shape);
    shape = stored_shape(*type, shape);
    auto* extents = arena.allocate<int64_t>(rank);
    std::ranges::copy(shape, extents);
    return {name, type, {extents, rank}, offset, dense_bytes(type->dtype, shape)};
  } catch (const Error& wrong_shape) {
    fail(TOPS_ERROR_FORMAT, wrong_shape.what());
  }
}

std::string with_place(const GgufEntry& entry) {
  return concat("tensor ", tops::quoted(entry.name), " (", entry.bytes, " bytes at offset ", entry.offset,
                ")");
}

// `room` is the bytes after the header's padding. Writers differ on whether they pad the end of a file.
void check_coverage(const std::vector<GgufEntry>& entries, int64_t alignment, int64_t room) {
  std::vector<const GgufEntry*> in_order;
  for (const GgufEntry& entry : entries) {
    if (entry.offset % alignment != 0)
      fail(TOPS_ERROR_FORMAT, with_place(entry), " is not aligned to ", alignment, " bytes");
    if (entry.bytes > (entry.bytes == 0 ? round_up(room, alignment) : room) - entry.offset) {
      fail(TOPS_ERROR_FORMAT, "the file is truncated or its header is wrong: ", with_place(entry),
           " lies outside the ", room, " bytes that follow the header");
    }
    if (entry.bytes > 0) in_order.push_back(&entry);
  }
  std::ranges::sort(in_order, {}, &GgufEntry::offset);
  int64_t covered = 0;
  for (size_t i = 0; i < in_order.size(); ++i) {
    const GgufEntry& entry = *in_order[i];
    if (entry.offset < covered)
      fail(TOPS_ERROR_FORMAT, with_place(entry), " overlaps ", with_place(*in_order[i - 1]));
    if (entry.offset > covered)
      fail(TOPS_ERROR_FORMAT, "no tensor has the ", entry.offset - covered, " bytes before ",
           with_place(entry));
    covered += round_up(entry.bytes, alignment);
  }
  if (covered < room)
    fail(TOPS_ERROR_FORMAT, "the file is too long: no tensor has its last ", room - covered, " bytes");
}

}  // namespace

std::byte* Arena::allocate_bytes(int64_t count, int64_t alignment) {
  const auto add_chunk = [&](int64_t bytes) {
    return chunks_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes))
        .get();  // NOLINT(modernize-avoid-c-arrays)
  };
  if (count > kChunkBytes / 16) return add_chunk(count);
  used_ = (used_ + alignment - 1) & -alignment;
  if (chunk_ == nullptr || used_ + count > kChunkBytes) {
    chunk_ = add_chunk(kChunkBytes);
    used_ = 0;
  }
  return chunk_ + std::exchange(used_, used_ + count);
}

void check_gguf_name(std::string_view text, const char* what, tops_code code) {
  if (text.find('\0') != std::string_view::npos || !is_utf8(text))
    fail(code, "the ", what, " ", excerpt(text), " has a null byte or is not UTF-8");
}

void check_gguf_counts(int64_t tensors, int64_t keys, tops_code code) {
  if (tensors > kMaxGgufTensors) fail(code, "it has ", tensors, " tensors; the limit is ", kMaxGgufTensors);
  if (keys > kMaxGgufKeys) fail(code, "it has ", keys, " metadata keys; the limit is ", kMaxGgufKeys);
}

GgufHeader read_gguf_header(const InputFile& file, Arena& arena, int64_t used) {
  Parser parser(file, arena, used);
  read_version(file, parser);
  const int64_t tensors = parser.promise(kEntryBytes, "tensors");
  const int64_t keys = parser.promise(kPairBytes, "metadata keys");
  check_gguf_counts(tensors, keys, TOPS_ERROR_FORMAT);

  GgufHeader header;
  header.metadata.reserve(keys);
  for (int64_t i = 0; i < keys; ++i) {
    parser.redeem(kPairBytes);
    const std::string_view key = parser.name("metadata key");
    if (key.empty()) fail(TOPS_ERROR_FORMAT, "a metadata key is empty");
    header.metadata.push_back({key, naming("metadata", key, [&] { return parser.value(); })});
  }
  header.entries.reserve(tensors);
  for (int64_t i = 0; i < tensors; ++i) {
    parser.redeem(kEntryBytes);
    const std::string_view name = parser.name("tensor name");
    header.entries.push_back(naming("tensor", name, [&] { return read_entry(parser, arena, name); }));
  }
  header.bytes = parser.position();

  const int64_t alignment = alignment_of(header.metadata, TOPS_ERROR_FORMAT);
  const int64_t start = round_up(header.bytes, alignment);
  check_coverage(header.entries, alignment, std::max<int64_t>(file.size() - start, 0));
  for (GgufEntry& entry : header.entries) entry.offset += start;
  return header;
}

}  // namespace tops::io
