#include "io/safetensors_index.h"

#include <utility>

#include "io/json.h"
#include "io/named.h"
#include "io/safetensors_header.h"

namespace tops::io {
namespace {

// An entry can take 7 bytes of the file and 64 of memory.
constexpr size_t kMaxEntries = size_t{1} << 20;

template <class... Parts> [[noreturn]] void malformed(const Parts&... parts) {
  fail(TOPS_ERROR_FORMAT, "the index is malformed: ", parts...);
}

// Only the name is judged. Hugging Face's cache makes each shard a symbolic link to a file outside the
// folder.
std::string path_inside_folder(std::string_view shard) {
  std::string path;
  for (size_t start = 0, end = 0; start < shard.size(); start = end + 1) {
    end = std::min(shard.find('/', start), shard.size());
    const std::string_view part = shard.substr(start, end - start);
    if (end == 0 || part == "..")
      malformed("the shard ", tops::quoted(shard), " is outside the index's folder");
    if (!part.empty() && part != ".") path += concat(path.empty() ? "" : "/", part);
  }
  if (path.empty()) malformed("the shard ", tops::quoted(shard), " is not the name of a file");
  return path;
}

// Reads {"metadata": {KEY: VALUE...}, "weight_map": {TENSOR: SHARD...}}, and passes over anything else.
class IndexReader final : public JsonReader {
 public:
  explicit IndexReader(SafetensorsIndex& index) : JsonReader("the index"), index_(index) {}

  bool has_weight_map() const { return has_weight_map_; }

  bool null() override { return skip(); }
  bool boolean(bool /*value*/) override { return skip(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return skip(); }
  bool binary(Json::binary_t& /*value*/) override { return skip(); }
  bool number_integer(int64_t value) override { return skip() && add_metadata(concat(value)); }
  bool number_unsigned(uint64_t value) override { return skip() && add_metadata(concat(value)); }

  bool string(std::string& value) override {
    if (!is_in(Section::WeightMap)) return skip() && add_metadata(value);
    add(index_.entries, path_inside_folder(without_nulls(value)), "tensors");
    return true;
  }

  bool start_object(size_t /*count*/) override {
    if (depth_ != 1) skip();
    ++depth_;
    return true;
  }

  bool start_array(size_t /*count*/) override {
    skip();
    if (depth_++ == 1) section_ = Section::Other;
    return true;
  }

  bool end_object() override { return end_array(); }
  bool end_array() override {
    --depth_;
    return true;
  }

  bool key(std::string& name) override {
    if (depth_ == 2) key_ = name;
    if (depth_ != 1) return true;
    section_ = name == "weight_map" ? Section::WeightMap
               : name == "metadata" ? Section::Metadata
                                    : Section::Other;
    if (section_ == Section::WeightMap && std::exchange(has_weight_map_, true))
      malformed("it has weight_map twice");
    return true;
  }

 private:
  enum class Section { WeightMap, Metadata, Other };

  bool is_in(Section section) const { return depth_ == 2 && section_ == section; }

  // For a value that is no shard's name.
  bool skip() const {
    if (is_in(Section::WeightMap)) malformed("the shard of tensor ", tops::quoted(key_), " must be a string");
    if (depth_ == 1 && section_ == Section::WeightMap) malformed("weight_map must be an object");
    return true;
  }

  bool add_metadata(const std::string& value) {
    if (is_in(Section::Metadata)) add(index_.metadata, without_nulls(value), "metadata keys");
    return true;
  }

  template <class Item> void add(std::vector<Item>& items, const std::string& value, const char* what) {
    if (items.size() == kMaxEntries)
      fail(TOPS_ERROR_FORMAT, "the index has too many ", what, "; the limit is ", kMaxEntries);
    items.push_back({without_nulls(key_), value});
  }

  SafetensorsIndex& index_;
  int64_t depth_ = 0;
  Section section_ = Section::Other;
  std::string key_;
  bool has_weight_map_ = false;
};

}  // namespace

// JSON has no zero bytes, and the length that starts a .safetensors file has at least four.
bool is_safetensors_index(const InputFile& file) {
  const std::string start = file.text_at(0, 4096);
  const size_t first =
      start.find_first_not_of(" \t\r\n\xef\xbb\xbf");  // the last three are a byte order mark
  return first != std::string::npos && start[first] == '{' && start.find('\0') >= sizeof(uint64_t);
}

SafetensorsIndex read_safetensors_index(const InputFile& file) {
  if (file.size() > kMaxSafetensorsHeader)
    fail(TOPS_ERROR_FORMAT, "the index is ", file.size(), " bytes long; the limit is ",
         kMaxSafetensorsHeader);
  SafetensorsIndex index;
  IndexReader reader(index);
  reader.parse(file.text_at(0, file.size()));
  if (!reader.has_weight_map()) {
    fail(TOPS_ERROR_FORMAT,
         "it is not a .safetensors file but JSON text, and lacks the weight_map of the index of a model");
  }
  sort_by_name(index.entries, TOPS_ERROR_FORMAT, "tensors");
  sort_by_name(index.metadata, TOPS_ERROR_FORMAT, "metadata keys");
  return index;
}

}  // namespace tops::io
