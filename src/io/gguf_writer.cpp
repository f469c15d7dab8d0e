#include "io/gguf_writer.h"

#include <algorithm>
#include <charconv>

#include "base/checked.h"
#include "core/sized.h"
#include "io/elements.h"
#include "io/gguf.h"

namespace tops::io {
namespace {

using Slot = tops_gguf_writer::Slot;

// The most that llama.cpp reads. Other programs write more, so our reader takes more.
constexpr int kMaxSavedRank = 4;
constexpr size_t kMaxSavedName = 63;

// The bytes of a header.
class HeaderText {
 public:
  // `used` is the bytes of the earlier parts' headers.
  explicit HeaderText(int64_t used) : room_(kMaxGgufHeader - used) {}

  const std::string& bytes() const { return bytes_; }

  void raw(const void* first, int64_t count, int64_t each = 1) {
    if (count > (room_ - std::ssize(bytes_)) / each)
      fail(TOPS_ERROR_ARGUMENT, "it takes the header past the limit of ", kMaxGgufHeader, " bytes");
    if (count > 0) bytes_.append(static_cast<const char*>(first), count * each);
  }

  template <class T> void number(T value) { raw(&value, sizeof value); }

  void string(std::string_view text) {
    number<uint64_t>(text.size());
    raw(text.data(), std::ssize(text));
  }

  void pair(const GgufPair& given) {
    string(given.name);
    number(given.value.is_array ? tops_gguf_type{TOPS_GGUF_ARRAY} : given.value.type);
    value(given.value, 0);
  }

 private:
  // `depth` is how many arrays it is in.
  void value(const tops_gguf_value& given, int depth) {
    if (given.count < 0 || (given.count > 0 && given.items == nullptr))
      fail(TOPS_ERROR_ARGUMENT, "its count is negative or its items are null");
    if (given.is_array) {
      if (depth == kMaxGgufNesting)
        fail(TOPS_ERROR_ARGUMENT, "its arrays are nested too deeply; the limit is ", kMaxGgufNesting);
      number(given.type);
      number(given.count);
    } else if (depth > 0 || given.type == TOPS_GGUF_ARRAY) {
      fail(TOPS_ERROR_ARGUMENT, "an array of arrays, and each of its items, must have is_array set");
    } else if (given.count != 1) {
      fail(TOPS_ERROR_ARGUMENT, "it is not an array, so its count must be 1, not ", given.count);
    }
    if (given.type == TOPS_GGUF_STRING) return strings(given);
    if (given.type != TOPS_GGUF_ARRAY) return numbers(given);
    for (int64_t i = 0; i < given.count; ++i)
      value(read_sized_at(static_cast<const tops_gguf_value*>(given.items), i, "items"), depth + 1);
  }

  void strings(const tops_gguf_value& given) {
    for (int64_t i = 0; i < given.count; ++i) {
      const std::optional<std::string_view> text = string_item(given, i);
      if (!text) fail(TOPS_ERROR_ARGUMENT, "string ", i, " is null or has a negative length");
      string(*text);
    }
  }

  void numbers(const tops_gguf_value& given) {
    const tops_dtype dtype = number_type(given.type);
    if (dtype == TOPS_DTYPE_NONE)
      fail(TOPS_ERROR_ARGUMENT, "its type, ", given.type, ", is not one of GGUF's");
    raw(given.items, given.count, dtype_size(dtype));
    if (dtype != TOPS_BOOL) return;
    for (char& byte : std::span(bytes_).last(given.count)) byte = static_cast<char>(byte != 0);
  }

  int64_t room_;
  std::string bytes_;
};

// ---- Metadata --------------------------------------------------------------------------------------------

std::vector<GgufPair> metadata_of(const GgufContent& content) {
  std::vector<GgufPair> metadata;
  metadata.reserve(content.keys.size());
  for (size_t i = 0; i < content.keys.size(); ++i) {
    const std::string_view key = element(content.keys, i, "keys");
    check_gguf_name(key, "metadata key", TOPS_ERROR_ARGUMENT);
    if (key.empty()) fail(TOPS_ERROR_ARGUMENT, "a metadata key is empty");
    const tops_gguf_value* given = element(content.values, i, "values");
    naming("metadata", key, [&] {
      refuse_later_fields(given, "its value");
      metadata.push_back({key, read_sized(given, "its value")});
    });
  }
  index_by_name(metadata, TOPS_ERROR_ARGUMENT, "metadata keys");
  return metadata;
}

// Those of a model that was never split, or was merged, are harmless, and are kept for an exact copy.
void drop_split_keys(std::vector<GgufPair>& metadata, int64_t parts) {
  const int64_t count = integer_for(metadata, kPartCountKey, TOPS_ERROR_ARGUMENT).value_or(1);
  if (parts == 1 && (count == 0 || count == 1)) return;
  std::erase_if(metadata, [](const GgufPair& pair) {
    return pair.name == kPartNumberKey || pair.name == kPartCountKey || pair.name == kTotalTensorsKey;
  });
}

template <class T> GgufPair scalar_pair(std::string_view key, tops_gguf_type type, const T& number) {
  return {key, {sizeof(tops_gguf_value), type, 0, 1, &number, nullptr}};
}

// ---- Tensors ---------------------------------------------------------------------------------------------

const GgmlType& type_of(const tops_tensor& x, const char* format) {
  check_enabled(x.dtype);
  if (format == nullptr) {
    if (const GgmlType* type = ggml_plain_type(x.dtype)) return *type;
    fail(TOPS_ERROR_TYPE, "GGUF has no ", dtype_name(x.dtype),
         x.dtype == TOPS_UINT8 ? "; if these are blocks, give their format" : "");
  }
  const GgmlType* type = ggml_block_format(format);
  if (type == nullptr) fail(TOPS_ERROR_ARGUMENT, tops::quoted(format), " is not one of GGUF's block formats");
  if (x.dtype != TOPS_UINT8)
    fail(TOPS_ERROR_TYPE, "blocks of ", format, " must be uint8, not ", dtype_name(x.dtype));
  return *type;
}

void add_entry(HeaderText& text, const GgufContent& content, size_t index, int64_t offset) {
  const std::string_view name = content.names[index];
  const tops_tensor& x = *content.tensors[index];
  if (name.size() > kMaxSavedName)
    fail(TOPS_ERROR_ARGUMENT, "its name has ", name.size(), " bytes; the limit is ", kMaxSavedName);
  if (x.own_shape.rank() > kMaxSavedRank)
    fail(TOPS_ERROR_SHAPE, "it has ", x.own_shape.rank(), " axes; the limit is ", kMaxSavedRank);
  const GgmlType& type = type_of(x, content.formats.empty() ? nullptr : content.formats[index]);
  const Dims shape = weights_shape(type, x.own_shape);
  element_count(shape);
  text.string(name);
  text.number<uint32_t>(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; --axis) text.number(shape[axis]);
  text.number(type.code);
  text.number(offset);
}

std::vector<Slot> slots_of(const GgufContent& content) {
  std::vector<Slot> slots;
  for (const NamedTensor& item : named_tensors(content.names, content.tensors)) {
    check_gguf_name(item.name, "tensor name", TOPS_ERROR_ARGUMENT);
    if (item.tensor->kind == TOPS_KIND_SCALAR)
      fail(TOPS_ERROR_ARGUMENT, "tensor ", tops::quoted(item.name), " must be dense, not a scalar");
    slots.push_back({std::string(item.name), item.tensor->dtype, byte_count(*item.tensor)});
  }
  index_by_name(slots, TOPS_ERROR_ARGUMENT, "tensors");
  return slots;
}

// ---- Parts -----------------------------------------------------------------------------------------------

// How many parts the path asks for.
int64_t part_count(std::string_view path) {
  const std::string_view suffix =
      path.substr(path.size() - std::min(path.size(), gguf_part_suffix(0, 1).size()));
  const auto digits_after = [&](std::string_view mark) {
    uint32_t number = 0;
    if (const size_t at = suffix.find(mark); at != std::string_view::npos)
      std::from_chars(&suffix[at] + mark.size(), suffix.data() + suffix.size(), number);
    return int64_t{number};
  };
  const int64_t number = digits_after("-") - 1;
  const int64_t count = digits_after("-of-");
  if (suffix != gguf_part_suffix(number, count)) return 1;
  if (number != 0 || count < 1 || count > kMaxGgufParts) {
    fail(TOPS_ERROR_ARGUMENT, "a split model is saved under the name of its first part, of at most ",
         kMaxGgufParts, ", such as one that ends in ", gguf_part_suffix(0, 3));
  }
  return count;
}

// A tensor goes to the part in whose share of the bytes its middle lies, as long as no part is left empty.
void share_among_parts(std::vector<Slot>& slots, int64_t parts) {
  const int64_t count = std::ssize(slots);
  if (parts == 1) return;
  if (parts > count) fail(TOPS_ERROR_ARGUMENT, count, " tensors cannot fill ", parts, " parts");
  int64_t total = 0;
  for (const Slot& slot : slots) total = checked_add(total, slot.missing_bytes, "the size of the model");
  const int64_t share = total / parts + 1;
  int64_t before = slots[0].missing_bytes;
  for (int64_t i = 1; i < count; before += slots[i++].missing_bytes) {
    const int64_t last = slots[i - 1].part;
    const int64_t wanted = (before + slots[i].missing_bytes / 2) / share;
    slots[i].part = std::clamp<int64_t>(std::max<int64_t>(wanted, parts - (count - i)), last, last + 1);
  }
}

// `slots` are the part's, and the first of them is the content's tensor `first`.
void add_header(HeaderText& text, const std::vector<GgufPair>& metadata, const GgufContent& content,
                std::span<const Slot> slots, size_t first) {
  check_gguf_counts(std::ssize(content.names), std::ssize(metadata), TOPS_ERROR_ARGUMENT);
  text.raw(kGgufMagic.data(), kGgufMagic.size());
  text.number(kGgufVersion);
  text.number<uint64_t>(slots.size());
  text.number<uint64_t>(metadata.size());
  for (const GgufPair& pair : metadata) naming("metadata", pair.name, [&] { text.pair(pair); });
  const int64_t alignment = alignment_of(metadata, TOPS_ERROR_ARGUMENT);
  int64_t offset = 0;
  for (size_t i = 0; i < slots.size(); ++i) {
    naming("tensor", slots[i].name, [&] { add_entry(text, content, first + i, offset); });
    for (const int64_t bytes : {slots[i].missing_bytes, -slots[i].missing_bytes & (alignment - 1)})
      offset = checked_add(offset, bytes, "the size of the file");
  }
}

}  // namespace

void save_gguf(const char* path, const GgufContent& content) {
  naming_file("gguf_save", path, [&] {
    for (const NamedTensor& item : named_tensors(content.names, content.tensors))
      naming("tensor", item.name, [&] { check_on_cpu(*item.tensor, "it"); });
  });
  tops_gguf_writer writer(path, content);
  for (const tops_tensor* x : content.tensors) writer.append(*x);
  writer.commit();
}

}  // namespace tops::io

using namespace tops;
using namespace tops::io;

tops_gguf_writer::tops_gguf_writer(const char* path, const GgufContent& content) : path_(path) {
  naming_file("gguf_save", path, [&] { begin(content); });
}

void tops_gguf_writer::begin(const GgufContent& content) {
  check_gguf_counts(std::ssize(content.names), std::ssize(content.keys), TOPS_ERROR_ARGUMENT);
  const auto parts = static_cast<uint16_t>(part_count(path_));
  const auto tensors = static_cast<int32_t>(content.names.size());
  slots_ = slots_of(content);
  share_among_parts(slots_, parts);
  std::vector<GgufPair> metadata = metadata_of(content);
  drop_split_keys(metadata, parts);

  int64_t used = 0;
  for (uint16_t part = 0; part < parts; ++part) {
    if (parts > 1) {
      metadata.insert(metadata.end(), {scalar_pair(kPartNumberKey, TOPS_GGUF_UINT16, part),
                                       scalar_pair(kPartCountKey, TOPS_GGUF_UINT16, parts),
                                       scalar_pair(kTotalTensorsKey, TOPS_GGUF_INT32, tensors)});
    }
    const auto own = std::ranges::equal_range(slots_, int64_t{part}, {}, &Slot::part);
    HeaderText text(used);
    add_header(text, metadata, content, own, own.begin() - slots_.begin());
    used += std::ssize(text.bytes());
    alignment_ = alignment_of(metadata, TOPS_ERROR_ARGUMENT);
    naming_part(path_, part, parts, [&](const char* path) {
      AtomicFile& file = *parts_.emplace_back(std::make_unique<AtomicFile>(path));
      file.write(text.bytes());
      pad(file);
    });
    // A later part has only what is needed to read it.
    std::erase_if(metadata, [](const GgufPair& pair) { return pair.name != kAlignmentKey; });
  }
  skip_complete_slots();
}

void tops_gguf_writer::append(const tops_tensor& elements) {
  naming_file("gguf_save", path_.c_str(), [&] {
    check_open();
    check_on_cpu(elements, "elements");
    const int64_t bytes = byte_count(elements);
    if (bytes == 0) return;
    if (next_ == slots_.size()) fail(TOPS_ERROR_ARGUMENT, "every tensor has been written already");
    Slot& slot = slots_[next_];
    if (elements.dtype != slot.dtype) {
      fail(TOPS_ERROR_TYPE, "tensor ", tops::quoted(slot.name), " is ", dtype_name(slot.dtype),
           ", but the elements for it are ", dtype_name(elements.dtype));
    }
    if (bytes > slot.missing_bytes) {
      fail(TOPS_ERROR_SHAPE, "tensor ", tops::quoted(slot.name), " lacks only ", slot.missing_bytes,
           " bytes, but the elements for it have ", bytes);
    }
    with_part(slot.part, [&](AtomicFile& file) {
      write_elements(elements, [&](std::string_view piece) { file.write(piece); });
      slot.missing_bytes -= bytes;
      if (slot.missing_bytes == 0) pad(file);
    });
    skip_complete_slots();
  });
}

void tops_gguf_writer::commit() {
  naming_file("gguf_save", path_.c_str(), [&] {
    check_open();
    if (next_ < slots_.size()) {
      fail(TOPS_ERROR_ARGUMENT, "tensor ", tops::quoted(slots_[next_].name), " still lacks ",
           slots_[next_].missing_bytes, " bytes");
    }
    const int64_t last = std::ssize(parts_) - 1;
    for (int64_t part = 0; part < last; ++part) with_part(part, [](AtomicFile& file) { file.flush(); });
    // A new model can be opened only once its first part is there.
    for (int64_t part = last; part >= 0; --part) with_part(part, [](AtomicFile& file) { file.commit(); });
    is_open_ = false;
  });
}

void tops_gguf_writer::check_open() const {
  if (!is_open_) fail(TOPS_ERROR_ARGUMENT, "the writer has been committed, or has failed");
}

// If `body` fails, nobody knows how much it wrote.
void tops_gguf_writer::with_part(int64_t part, FunctionRef<void(AtomicFile&)> body) {
  is_open_ = false;
  naming_part(path_, part, std::ssize(parts_), [&](const char* /*path*/) { body(*parts_[part]); });
  is_open_ = true;
}

void tops_gguf_writer::pad(AtomicFile& file) const {
  file.write(std::string(round_up(file.size(), alignment_) - file.size(), '\0'));
}

void tops_gguf_writer::skip_complete_slots() {
  while (next_ < slots_.size() && slots_[next_].missing_bytes == 0) ++next_;
}
