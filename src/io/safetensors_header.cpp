#include "io/safetensors_header.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/checked.h"
#include "base/dims.h"
#include "base/dtype.h"
#include "core/memory.h"
#include "io/named.h"

namespace tops::io {
namespace {

static_assert(std::endian::native == std::endian::little, "the length and the elements are used as they lie");

constexpr int64_t kLengthBytes = sizeof(uint64_t);

// ---- The length ------------------------------------------------------------------------------------------

// The format has no magic number, and a good length can start like any other format. So those are tried only
// once the length has proved impossible.
[[noreturn]] void explain_bad_length(InputFile& file, const std::string& length_bytes, uint64_t length) {
  const int64_t present = file.remaining();
  const std::string next = file.read_text(32);
  if (next.starts_with('{') || (next.empty() && length <= kMaxSafetensorsHeader)) {
    if (length > kMaxSafetensorsHeader) {
      fail(TOPS_ERROR_FORMAT, "the header claims to be ", length, " bytes long; the limit is ",
           kMaxSafetensorsHeader);
    }
    fail(TOPS_ERROR_FORMAT, "the file is truncated or its header is wrong: the header claims to be ", length,
         " bytes long, but ", present, " follow");
  }
  fail_other_format(".safetensors file", length_bytes + next);
}

int64_t read_header_length(InputFile& file) {
  const std::string bytes = file.read_text(kLengthBytes);
  if (bytes.empty()) fail(TOPS_ERROR_FORMAT, "the file is empty");
  if (std::ssize(bytes) < kLengthBytes)
    fail(TOPS_ERROR_FORMAT, "the file is truncated or not a .safetensors file: it is only ", excerpt(bytes));
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof length);
  if (length == 0 || length > static_cast<uint64_t>(std::min(kMaxSafetensorsHeader, file.remaining())))
    explain_bad_length(file, bytes, length);
  return static_cast<int64_t>(length);
}

// ---- The entries -----------------------------------------------------------------------------------------

std::string subject(const SafetensorsEntry& entry) { return "tensor " + tops::quoted(entry.name); }

std::string with_offsets(const SafetensorsEntry& entry) {
  return concat(subject(entry), " (data_offsets [", entry.begin, ", ", entry.end, "])");
}

std::string type_and_shape(const SafetensorsEntry& entry) {
  const int64_t rank = std::ssize(entry.shape);
  return rank > kMaxRank ? concat(entry.type, " with more than ", kMaxRank, " axes")
                         : concat(entry.type, " of shape ", Dims(entry.shape.data(), rank));
}

// Not dense_bytes: a shape that no tensor can have fails only when its entry is asked for.
int64_t needed_bytes(const SafetensorsEntry& entry, tops_dtype dtype) {
  if (std::ranges::find(entry.shape, 0) != entry.shape.end()) return 0;
  int64_t bytes = dtype_size(dtype);
  for (const int64_t extent : entry.shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) {
      fail(TOPS_ERROR_FORMAT, subject(entry), " is ", type_and_shape(entry),
           ", whose size overflows 64 bits");
    }
  }
  return bytes;
}

void check_entry(const SafetensorsEntry& entry, int64_t data_bytes) {
  if (entry.end < entry.begin) fail(TOPS_ERROR_FORMAT, with_offsets(entry), " ends before it begins");
  if (entry.end > data_bytes) {
    fail(TOPS_ERROR_FORMAT, "the file is truncated or its header is wrong: ", with_offsets(entry),
         " lies outside the ", data_bytes, " bytes that follow the header");
  }
  const tops_dtype dtype = from_safetensors_type(entry.type);
  if (dtype == TOPS_DTYPE_NONE) return;
  if (const int64_t needed = needed_bytes(entry, dtype); needed != entry.end - entry.begin) {
    fail(TOPS_ERROR_FORMAT, with_offsets(entry), " has ", entry.end - entry.begin, " bytes, but ",
         type_and_shape(entry), " takes ", needed);
  }
}

// The format gives every byte to exactly one tensor, so that a file cannot also be something else.
void check_coverage(const std::vector<SafetensorsEntry>& entries, int64_t data_bytes) {
  std::vector<const SafetensorsEntry*> in_order;
  for (const SafetensorsEntry& entry : entries) {
    if (entry.end > entry.begin) in_order.push_back(&entry);
  }
  std::ranges::stable_sort(in_order, {}, &SafetensorsEntry::begin);
  int64_t covered = 0;
  for (size_t i = 0; i < in_order.size(); covered = in_order[i++]->end) {
    const SafetensorsEntry& entry = *in_order[i];
    if (entry.begin < covered)
      fail(TOPS_ERROR_FORMAT, with_offsets(entry), " overlaps ", with_offsets(*in_order[i - 1]));
    if (entry.begin > covered) {
      fail(TOPS_ERROR_FORMAT, "the ", entry.begin - covered, " bytes before ", with_offsets(entry),
           " belong to no tensor");
    }
  }
  if (covered < data_bytes)
    fail(TOPS_ERROR_FORMAT, "the last ", data_bytes - covered, " bytes of the file belong to no tensor");
}

}  // namespace

tops_dtype from_safetensors_type(std::string_view type) {
  return dtype_where(
      [&](const DtypeTraits& ours) { return ours.safetensors != nullptr && type == ours.safetensors; });
}

std::string_view to_safetensors_type(tops_dtype dtype) {
  if (const char* name = traits(dtype).safetensors) return name;
  fail(TOPS_ERROR_TYPE, "the .safetensors format has no ", dtype_name(dtype),
       "; cast the tensor to complex64, or save it as .npz");
}

SafetensorsHeader read_safetensors_header(InputFile& file) {
  SafetensorsHeader header = parse_safetensors_json(file.read_text(read_header_length(file)));
  sort_by_name(header.entries, TOPS_ERROR_FORMAT, "tensors");
  sort_by_name(header.metadata, TOPS_ERROR_FORMAT, "metadata keys");
  for (const SafetensorsEntry& entry : header.entries) check_entry(entry, file.remaining());
  check_coverage(header.entries, file.remaining());
  return header;
}

std::string format_safetensors_header(const SafetensorsHeader& header) {
  std::string text = format_safetensors_json(header);
  const int64_t length = round_up(kLengthBytes + std::ssize(text), kAlignment) - kLengthBytes;
  if (length > kMaxSafetensorsHeader) {
    fail(TOPS_ERROR_ARGUMENT, "the names and metadata make a header of ", length, " bytes; the limit is ",
         kMaxSafetensorsHeader);
  }
  text.resize(length, ' ');
  return text.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
}

}  // namespace tops::io
