// Any bytes as a GGUF file, alone or as the first of two parts: all that it lists can be asked for, and
// survives a save.
#include <bit>

#include "fuzz/target.h"
#include "io/gguf_files.h"

namespace tops::test {
namespace {

// Every item, as text.
std::string spelled(const tops_gguf_value& value) {
  std::string text = std::to_string(value.type) + (value.is_array ? "[" : "(");
  for (int64_t i = 0; i < value.count; ++i) {
    int64_t integer = 0;
    double number = 0;
    if (const tops_gguf_value* array = tops_gguf_value_array(&value, i)) {
      text += spelled(*array);
    } else if (const char* string = tops_gguf_value_string(&value, i, &integer)) {
      require(string[integer] == '\0', "a null byte follows a string");
      text += gguf::text(std::string(string, integer));
    } else {
      require(tops_gguf_value_int(&value, i, &integer) + tops_gguf_value_float(&value, i, &number) > 0,
              "an item can be read");
      text += gguf::u64(integer) + gguf::u64(std::bit_cast<uint64_t>(number));
    }
  }
  return text + ')';
}

// The keys of a split model are the writer's own.
std::string spelled_metadata(const GgufLists& lists) {
  std::string text;
  for (size_t i = 0; i < lists.keys.size(); ++i) {
    const std::string key = lists.keys[i];
    if (!key.starts_with("split.")) text += gguf::text(key) + spelled(*lists.values[i]);
  }
  return text;
}

// The writer takes less than the reader.
bool can_be_saved(const GgufLists& lists) {
  return std::ranges::all_of(lists.names, [](std::string_view name) { return name.size() < 64; }) &&
         std::ranges::all_of(lists.tensors, [](const client::Tensor& x) { return x.rank() <= 4; });
}

// Returns its bytes.
std::string write_second_part() {
  const client::Tensor x = client::Tensor::of<float>({2}, {1, 2});
  client::check(GgufLists().add("first", x).add("second", x).save(folder() / "in-00001-of-00002.gguf"));
  return read_file(backdated(folder() / "in-00002-of-00002.gguf"));
}

void check_file(const std::string& bytes) {
  static const std::string second = write_second_part();
  const std::string path = folder().write("in-00001-of-00002.gguf", bytes);
  tops_gguf* opened = nullptr;
  if (!succeeds(tops_gguf_open(backdated(path).c_str(), &opened), path)) return;
  const Gguf file(opened);
  for (int32_t i = 0; const char* name = tops_gguf_name(opened, i); ++i) {
    client::Tensor like;
    if (!succeeds(tops_gguf_describe(opened, name, like.slot()), path)) return;  // a build may lack its type
    const client::Tensor x = get(file, name);
    require(is_like(x, like), "a tensor is as it was described");
    require((bytes + second).find(bytes_of(x)) != std::string::npos, "the elements come from the file");
  }
  const GgufLists lists(file);
  const std::string metadata = spelled_metadata(lists);
  if (!can_be_saved(lists)) return;

  const std::string out = folder() / "out.gguf";
  client::check(lists.save(out));
  const Gguf saved = open_gguf(backdated(out));
  const GgufLists again(saved);
  require(spelled_metadata(again) == metadata, "the metadata survives a save");
  require(again.formats == lists.formats, "the formats survive a save");
  for (size_t i = 0; i < lists.names.size(); ++i) {
    require(std::string_view(again.names[i]) == lists.names[i] &&
                is_like(again.tensors[i], lists.tensors[i]) &&
                bytes_of(again.tensors[i]) == bytes_of(lists.tensors[i]),
            "a tensor survives a save");
  }
}

}  // namespace
}  // namespace tops::test

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tops::test::check_file({data, data + size});
  return 0;
}
