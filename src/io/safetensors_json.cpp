#include "io/safetensors_json.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "base/dims.h"
#include "base/error.h"
#include "base/names.h"
#include "io/file.h"
#include "io/json.h"

namespace tops::io {
namespace {

// ---- Reading ---------------------------------------------------------------------------------------------

// What a value stands for, which its place in the text decides.
enum class Role { Header, Metadata, MetadataValue, Entry, Type, Shape, Extent, Offsets, Offset, Ignored };

struct Field {
  std::string_view key;
  Role role;
};

constexpr auto kFields =
    std::to_array<Field>({{"dtype", Role::Type}, {"shape", Role::Shape}, {"data_offsets", Role::Offsets}});

template <class... Parts> [[noreturn]] void malformed(const Parts&... parts) {
  fail(TOPS_ERROR_FORMAT, "the header is malformed: ", parts...);
}

class HeaderReader final : public JsonReader {
 public:
  explicit HeaderReader(SafetensorsHeader& header) : JsonReader("the header"), header_(header) {}

  // Some writers give null for no metadata.
  bool null() override { return next_ == Role::Metadata || skip("null"); }
  bool boolean(bool value) override { return skip(value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return skip(concat(value)); }
  bool number_float(double /*value*/, const std::string& text) override { return skip(excerpt(text)); }
  bool binary(Json::binary_t& /*value*/) override { return skip("binary data"); }

  bool number_unsigned(uint64_t value) override {
    const bool wanted = next_ == Role::Extent || next_ == Role::Offset;
    if (!wanted || value > std::numeric_limits<int64_t>::max()) return skip(concat(value));
    const auto size = static_cast<int64_t>(value);
    next_ == Role::Extent ? add_extent(size) : add_offset(size);
    return true;
  }

  bool string(std::string& value) override {
    if (next_ != Role::Type && next_ != Role::MetadataValue) return skip("a string");
    (next_ == Role::Type ? entry().type : header_.metadata.back().value) = without_nulls(value);
    return true;
  }

  bool start_array(size_t /*count*/) override {
    if (next_ != Role::Shape && next_ != Role::Offsets) return skip_nested("an array");
    next_ = next_ == Role::Shape ? Role::Extent : Role::Offset;
    return true;
  }

  bool end_array() override {
    if (skipped_depth_ > 0) --skipped_depth_;
    return true;
  }

  bool start_object(size_t /*count*/) override {
    if (next_ != Role::Header && next_ != Role::Metadata && next_ != Role::Entry)
      return skip_nested("an object");
    object_ = next_;
    return true;
  }

  bool key(std::string& name) override {
    if (skipped_depth_ > 0) return true;
    if (object_ == Role::Entry) {
      next_ = start_field(name);
    } else if (object_ == Role::Metadata) {
      if (header_.metadata.size() == kMaxMetadata)
        fail(TOPS_ERROR_FORMAT, "the header has too many metadata keys; the limit is ", kMaxMetadata);
      header_.metadata.push_back({without_nulls(name), {}});
      next_ = Role::MetadataValue;
    } else if (name == kMetadataName) {
      if (std::exchange(has_metadata_, true)) malformed("it has ", kMetadataName, " twice");
      next_ = Role::Metadata;
    } else {
      header_.entries.emplace_back().name = without_nulls(name);
      next_ = Role::Entry;
    }
    return true;
  }

  bool end_object() override {
    if (skipped_depth_ > 0) return end_array();
    if (object_ == Role::Entry) finish_entry();
    object_ = Role::Header;
    return true;
  }

 private:
  SafetensorsEntry& entry() const { return header_.entries.back(); }
  std::string tensor() const { return "tensor " + tops::quoted(entry().name); }

  // The format's own reader passes over fields that it does not know.
  Role start_field(std::string_view name) {
    for (size_t i = 0; i < kFields.size(); ++i) {
      if (name != kFields[i].key) continue;
      if (std::exchange(has_field_[i], true)) malformed(tensor(), " has '", name, "' twice");
      return kFields[i].role;
    }
    return Role::Ignored;
  }

  // These two keep a list of any length in little memory.
  void add_extent(int64_t extent) const {
    std::vector<int64_t>& shape = entry().shape;
    if (std::ssize(shape) <= kMaxRank) return shape.push_back(extent);
    if (__builtin_mul_overflow(shape.back(), extent, &shape.back())) shape.back() = INT64_MAX;
  }
  void add_offset(int64_t offset) { (offset_count_++ == 0 ? entry().begin : entry().end) = offset; }

  void finish_entry() {
    for (size_t i = 0; i < kFields.size(); ++i) {
      if (!std::exchange(has_field_[i], false)) malformed(tensor(), " has no '", kFields[i].key, "'");
    }
    if (offset_count_ != 2) malformed(tensor(), " must have 2 data_offsets, not ", offset_count_);
    offset_count_ = 0;
  }

  // These two are for a value that has no use where it stands.
  bool skip(std::string_view found) const {
    if (next_ != Role::Ignored) malformed(expectation(), ", not ", found);
    return true;
  }
  bool skip_nested(std::string_view found) {
    ++skipped_depth_;
    return skip(found);
  }

  std::string expectation() const {
    constexpr std::string_view kSize = " must be an integer from 0 to 2^63 - 1";
    switch (next_) {
      case Role::Metadata:
        return concat(kMetadataName, " must be an object");
      case Role::MetadataValue:
        return concat("the metadata for ", tops::quoted(header_.metadata.back().name), " must be a string");
      case Role::Entry:
        return concat(tensor(), " must be an object");
      case Role::Type:
        return concat("the dtype of ", tensor(), " must be a string");
      case Role::Shape:
        return concat("the shape of ", tensor(), " must be an array");
      case Role::Extent:
        return concat("an extent of ", tensor(), kSize);
      case Role::Offsets:
        return concat("the data_offsets of ", tensor(), " must be an array");
      case Role::Offset:
        return concat("an offset of ", tensor(), kSize);
      default:
        return "it must be an object";
    }
  }

  SafetensorsHeader& header_;
  Role object_ = Role::Header;  // whose keys come next
  Role next_ = Role::Header;
  int64_t skipped_depth_ = 0;
  bool has_metadata_ = false;
  std::array<bool, kFields.size()> has_field_{};
  int64_t offset_count_ = 0;
};

// ---- Writing ---------------------------------------------------------------------------------------------

template <class... Parts> void add_item(std::string& list, const Parts&... parts) {
  list += concat(list.empty() ? "" : ",", parts...);
}

}  // namespace

SafetensorsHeader parse_safetensors_json(std::string text) {
  SafetensorsHeader header;
  HeaderReader(header).parse(std::move(text));
  return header;
}

std::string format_safetensors_json(const SafetensorsHeader& header) {
  std::string metadata;
  for (const MetadataItem& item : header.metadata) {
    add_item(metadata, json_string(item.name, "the metadata key"), ":",
             json_string(item.value, "the metadata value"));
  }
  std::string members = metadata.empty() ? "" : concat("\"", kMetadataName, "\":{", metadata, "}");
  for (const SafetensorsEntry& entry : header.entries) {
    std::string extents;
    for (const int64_t extent : entry.shape) add_item(extents, extent);
    add_item(members, json_string(entry.name, "the name"), R"(:{"dtype":")", entry.type, R"(","shape":[)",
             extents, R"(],"data_offsets":[)", entry.begin, ",", entry.end, "]}");
  }
  return concat("{", members, "}");
}

}  // namespace tops::io
