#include "io/npy_header.h"

#include <array>
#include <bit>
#include <charconv>
#include <optional>

#include "base/dtype.h"
#include "base/error.h"

namespace tops::io {
namespace {

using namespace std::string_view_literals;

// The dictionary of any array that can be loaded takes a few hundred bytes; the rest allows for padding.
constexpr int64_t kMaxHeaderLength = int64_t{1} << 20;
constexpr size_t kAlignment = 64;
constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';

// ---- Element types ---------------------------------------------------------------------------------------

constexpr auto kOtherTypes = std::to_array<Refusal>({
    {"O", "pickled Python objects"},
    {"c24", "complex long doubles"},
    {"c32", "complex long doubles"},
    {"f12", "long doubles"},
    {"f16", "long doubles"},
    {"f1", "8-bit floats of a kind that the file does not name"},
    {"U", "strings"},
    {"S", "strings"},
    {"M", "dates"},
    {"m", "time spans"},
    {"V", "raw bytes, which is how NumPy saves a type that it does not have, such as bfloat16"},
});

constexpr auto kOtherFormats = std::to_array<Refusal>({
    {"PK", "a zip archive, such as a PyTorch checkpoint or a .npz; open a .npz with tops_npz_open"},
    {"\x80", "a Python pickle; save the array with numpy.save"},
});

void parse_descr(std::string_view descr, NpyHeader& header) {
  std::string_view code = descr;
  if (!code.empty() && "<>|="sv.find(code.front()) != std::string_view::npos) code.remove_prefix(1);
  header.dtype = dtype_where([&](const DtypeTraits& type) {
    return type.npy != nullptr && (code == type.npy || code == type.npy_letter || code == type.name);
  });
  if (header.dtype != TOPS_DTYPE_NONE) {
    header.swapped = descr.starts_with(kNativeOrder == '<' ? '>' : '<');
    return;
  }
  for (const Refusal& other : kOtherTypes) {
    if (!code.starts_with(other.start)) continue;
    fail(TOPS_ERROR_TYPE, "the array holds ", other.what, " (", excerpt(descr),
         "); only bools, integers, floats of 16 to 64 bits, complex64 and complex128 can be loaded");
  }
  fail(TOPS_ERROR_FORMAT, "the header names an unknown element type, ", excerpt(descr));
}

// ---- The dictionary --------------------------------------------------------------------------------------

// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }.
class DictionaryParser {
 public:
  explicit DictionaryParser(std::string_view text) : rest_(text) {}

  NpyHeader parse() {
    expect("{");
    items_until("}", [this] { entry(); });
    skip_space();
    if (!rest_.empty()) unexpected("nothing after the dictionary");

    NpyHeader header;
    header.column_major = required(column_major_, "fortran_order");
    header.shape = required(shape_, "shape");
    parse_descr(required(descr_, "descr"), header);
    return header;
  }

 private:
  void entry() {
    const std::string_view key = string();
    expect(":");
    if (key == "descr" && !descr_) {
      if (accept("[") || accept("(")) {
        fail(TOPS_ERROR_TYPE,
             "the array is structured (it has named fields); save each field as an array of its own");
      }
      descr_ = string();
    } else if (key == "fortran_order" && !column_major_) {
      column_major_ = boolean();
    } else if (key == "shape" && !shape_) {
      shape_ = extents();
    } else {
      fail(TOPS_ERROR_FORMAT, "the header has an unknown or repeated key, ", excerpt(key));
    }
  }

  // Python 2 marks a string with u.
  std::string_view string() {
    accept("u");
    const char* quote = accept("'") ? "'" : accept("\"") ? "\"" : nullptr;
    const size_t length = quote == nullptr ? std::string_view::npos : rest_.find(quote);
    if (length == std::string_view::npos) unexpected("a quoted string");
    const std::string_view value = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return value;
  }

  bool boolean() {
    if (accept("True") || accept("true")) return true;
    if (accept("False") || accept("false")) return false;
    unexpected("True or False");
  }

  Dims extents() {
    const bool is_list = accept("[");
    if (!is_list) expect("(");
    Dims shape;
    items_until(is_list ? "]" : ")", [&] { shape.push_back(extent()); });
    return shape;
  }

  // Python 2 marks a long with L.
  int64_t extent() {
    skip_space();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value < 0) unexpected("an extent from 0 to 2^63 - 1");
    rest_.remove_prefix(end - rest_.data());
    accept("L");
    return value;
  }

  // Items between commas; the last may have a comma too.
  template <class Item> void items_until(std::string_view close, Item item) {
    while (!accept(close)) {
      item();
      if (!accept(",")) return expect(close);
    }
  }

  // Some writers pad with zero bytes.
  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n\0"sv), rest_.size())); }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) unexpected(excerpt(token));
  }

  [[noreturn]] void unexpected(std::string_view expected) const {
    fail(TOPS_ERROR_FORMAT, "the header is malformed: expected ", expected, " but found ",
         rest_.empty() ? "its end" : excerpt(rest_));
  }

  template <class T> static const T& required(const std::optional<T>& value, const char* key) {
    if (!value) fail(TOPS_ERROR_FORMAT, "the header has no '", key, "'");
    return *value;
  }

  std::string_view rest_;
  std::optional<std::string_view> descr_;
  std::optional<bool> column_major_;
  std::optional<Dims> shape_;
};

// ---- The preamble ----------------------------------------------------------------------------------------

std::string read_header_part(Input& file, int64_t length) {
  std::string part = file.read_text(length);
  if (std::ssize(part) < length) fail(TOPS_ERROR_FORMAT, "the file is truncated: it ends inside the header");
  return part;
}

void read_magic(Input& file) {
  const std::string start = file.read_text(std::ssize(kNpyMagic));
  if (start.empty()) fail(TOPS_ERROR_FORMAT, "the file is empty");
  // If the file ends within the magic, the next read says so.
  if (kNpyMagic.starts_with(start)) return;
  fail_other_format(".npy file", start + file.read_text(32), kOtherFormats);
}

int64_t read_header_length(Input& file) {
  const std::string version = read_header_part(file, 2);
  const int major = static_cast<unsigned char>(version[0]);
  const int minor = static_cast<unsigned char>(version[1]);
  if (major < 1 || major > 3 || minor != 0) {
    fail(TOPS_ERROR_FORMAT, "the format version is ", major, ".", minor,
         ", but only 1.0, 2.0 and 3.0 are known");
  }
  int64_t length = 0;
  int shift = 0;
  for (const unsigned char byte : read_header_part(file, major == 1 ? 2 : 4)) {
    length |= int64_t{byte} << shift;
    shift += 8;
  }
  if (length > kMaxHeaderLength) {
    fail(TOPS_ERROR_FORMAT, "the header claims to be ", length, " bytes long; the limit is ",
         kMaxHeaderLength);
  }
  return length;
}

std::string format_descr(tops_dtype dtype) {
  if (const char* code = traits(dtype).npy)
    return (dtype_size(dtype) == 1 ? '|' : kNativeOrder) + std::string(code);
  fail(TOPS_ERROR_TYPE, "the .npy format has no ", dtype_name(dtype), "; cast the tensor to float32 first");
}

}  // namespace

NpyHeader read_npy_header(Input& file) {
  read_magic(file);
  const std::string text = read_header_part(file, read_header_length(file));
  return DictionaryParser(text).parse();
}

std::string format_npy_header(tops_dtype dtype, const Dims& shape) {
  std::string text = concat("{'descr': '", format_descr(dtype), "', 'fortran_order': False, 'shape': (");
  for (int axis = 0; axis < shape.rank(); ++axis) text += concat(axis == 0 ? "" : ", ", shape[axis]);
  text += shape.rank() == 1 ? ",), }" : "), }";

  // Version 1.0: two bytes of version and two of length, then the dictionary, padded and ended by a newline.
  const size_t preamble = kNpyMagic.size() + 4;
  text.append(kAlignment - 1 - (preamble + text.size()) % kAlignment, ' ');
  text += '\n';
  return concat(kNpyMagic,
                std::string{1, 0, static_cast<char>(text.size() & 255), static_cast<char>(text.size() >> 8)},
                text);
}

}  // namespace tops::io
