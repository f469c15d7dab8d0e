// Any bytes as a .npz file: a tensor is as it is described, and what loads survives a save.
#include "fuzz/target.h"
#include "io/files.h"

namespace tops::test {
namespace {

using client::Tensor;

// With room for a header: deflate cannot do better than 1,032 to 1.
constexpr size_t kMaxExpansion = 1033;

void check_file(const std::string& bytes) {
  const std::string path = backdated(folder().write("in.npz", bytes));
  tops_npz* handle = nullptr;
  if (!succeeds(tops_npz_open(path.c_str(), &handle), path)) return;
  const Npz file(handle);

  std::vector<const char*> names;
  client::Tensors tensors;
  size_t loaded_bytes = 0;
  for (int32_t i = 0; i < tops_npz_count(handle); ++i) {
    const char* name = tops_npz_name(handle, i);
    require(tops_npz_has(handle, name) == 1, "a listed name is found");
    Tensor described;
    Tensor x;
    succeeds(tops_npz_describe(handle, name, described.slot()), path);
    if (!succeeds(tops_npz_tensor(handle, name, x.slot()), path)) continue;
    require(is_like(described, x), "the description is that of what loads");
    loaded_bytes += bytes_of(x).size();
    names.push_back(name);
    tensors.push_back(x);
  }
  require(loaded_bytes <= bytes.size() * kMaxExpansion, "the elements come from the file");

  const tops_npz_save_options options = {sizeof options, static_cast<int32_t>(bytes.size() % 2)};
  client::check(tops_npz_save(path.c_str(), names.data(), pointers_to(tensors).data(),
                              client::count_of(names), &options));
  const Npz saved = open_npz(backdated(path));
  for (size_t i = 0; i < names.size(); ++i) {
    const Tensor x = get(saved, names[i]);
    require(is_like(x, tensors[i]) && bytes_of(x) == bytes_of(tensors[i]), "a tensor survives a save");
  }
}

}  // namespace
}  // namespace tops::test

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tops::test::check_file({data, data + size});
  return 0;
}
