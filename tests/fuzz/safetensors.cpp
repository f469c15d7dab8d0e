// Any bytes as a .safetensors file or an index: all that it lists can be asked for, mapping gives the same,
// and what loads survives a save.
#include <algorithm>
#include <map>

#include "fuzz/target.h"

namespace tops::test {
namespace {

using client::Tensor;

struct Content {
  std::map<std::string, Tensor> tensors;  // those that load
  std::map<std::string, std::string> metadata;
};

void read_tensors(const tops_safetensors* file, const std::string& path, Content& content) {
  for (int32_t i = 0; i < tops_safetensors_count(file); ++i) {
    const std::string name = tops_safetensors_name(file, i);
    require(i == 0 || tops_safetensors_name(file, i - 1) < name, "names differ and are in order");
    require(tops_safetensors_has(file, name.c_str()) == 1, "a listed name is found");
    Tensor x;
    if (succeeds(tops_safetensors_tensor(file, name.c_str(), x.slot()), path)) content.tensors[name] = x;
  }
  Tensor none;
  const client::Owned<tops_error, tops_error_release> error(
      tops_safetensors_tensor(file, "not\xffUTF-8", none.slot()));
  require(tops_error_code(error.get()) == TOPS_ERROR_NOT_FOUND && !none, "an impossible name is not found");
}

// The tensors outlive the handle.
bool read_content(const std::string& path, bool map, Content& content) {
  const tops_safetensors_options options = {sizeof options, map};
  tops_safetensors* file = nullptr;
  if (!succeeds(tops_safetensors_open_with(backdated(path).c_str(), &options, &file), path)) return false;
  const client::Owned<tops_safetensors, tops_safetensors_release> owned(file);
  read_tensors(file, path, content);
  for (int32_t i = 0; const char* key = tops_safetensors_metadata_key(file, i); ++i)
    content.metadata[key] = tops_safetensors_metadata(file, key);
  require(client::count_of(content.metadata) == tops_safetensors_metadata_count(file), "keys differ");
  return true;
}

void save(const std::string& path, const Content& content) {
  std::vector<const char*> names;
  std::vector<const tops_tensor*> tensors;
  for (const auto& [name, x] : content.tensors) {
    names.push_back(name.c_str());
    tensors.push_back(x.get());
  }
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : content.metadata) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  client::check(tops_safetensors_save(path.c_str(), names.data(), tensors.data(), client::count_of(names),
                                      keys.data(), values.data(), client::count_of(keys)));
}

// A save writes a true bool as 1.
std::string saved_bytes(const Tensor& x) {
  std::string bytes = bytes_of(x);
  if (x.dtype() == TOPS_BOOL)
    std::ranges::replace_if(
        bytes, [](char byte) { return byte != 0; }, 1);
  return bytes;
}

// For an index to name. Returns its bytes.
std::string write_shard() {
  const std::string path = folder() / "shard";
  save(path, {{{"x", Tensor::of<float>({2}, {1, 2})}}, {{"format", "pt"}}});
  return read_file(backdated(path));
}

void check_file(const std::string& bytes) {
  static const std::string shard = write_shard();
  const std::string path = folder().write("in.safetensors", bytes);
  Content content;
  if (!read_content(path, false, content)) return;
  Content mapped;
  require(read_content(path, true, mapped) && mapped.tensors.size() == content.tensors.size(),
          "what can be read can be mapped");
  save(path, content);
  Content again;
  require(read_content(path, false, again) && again.metadata == content.metadata &&
              again.tensors.size() == content.tensors.size(),
          "the names survive a save");
  for (const auto& [name, x] : content.tensors) {
    require((bytes + shard).find(bytes_of(x)) != std::string::npos, "the elements come from the file");
    require(bytes_of(mapped.tensors.at(name)) == bytes_of(x), "mapping gives what reading does");
    require(reinterpret_cast<uintptr_t>(tops_tensor_data(x.get())) % tops_dtype_size(x.dtype()) == 0,
            "the elements are aligned");
    const Tensor& copy = again.tensors.at(name);
    require(is_like(copy, x) && bytes_of(copy) == saved_bytes(x), "a tensor survives a save");
  }
}

}  // namespace
}  // namespace tops::test

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tops::test::check_file({data, data + size});
  return 0;
}
