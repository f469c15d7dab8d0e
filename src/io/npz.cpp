#include "io/npz.h"

#include "io/elements.h"
#include "io/named.h"
#include "io/npy.h"
#include "io/npy_header.h"
#include "io/zip_writer.h"

namespace tops::io {
namespace {

constexpr std::string_view kSuffix = ".npy";

void check_start(const InputFile& file) {
  const std::string start = file.text_at(0, 32);
  if (start.empty()) fail(TOPS_ERROR_FORMAT, "the file is empty");
  if (!start.starts_with("PK")) fail_other_format(".npz file", start);
}

// A folder, or the attributes that macOS adds to an archive for each file.
bool is_bookkeeping(const ZipMember& member) {
  return member.name.ends_with('/') ||
         (member.name.starts_with("__MACOSX/") && member.name.find("/._") != std::string::npos);
}

bool is_npy(const ZipMember& member) { return member.name.ends_with(kSuffix); }

std::vector<ZipMember> read_members(const InputFile& file) {
  check_start(file);
  std::vector<ZipMember> members = read_zip_directory(file);
  std::erase_if(members, is_bookkeeping);
  if (members.empty() || std::ranges::any_of(members, is_npy)) return members;
  if (std::ranges::any_of(members, [](const ZipMember& x) { return x.name.ends_with("data.pkl"); }))
    fail(TOPS_ERROR_FORMAT,
         "it is not a .npz file but a PyTorch checkpoint, which is pickled; convert it first");
  fail(TOPS_ERROR_FORMAT, "it is a zip archive with no .npy file in it; its first member is ",
       tops::quoted(members.front().name));
}

std::string tensor_name(const ZipMember& member) {
  if (member.name.find('\0') != std::string::npos || !is_utf8(member.name))
    fail(TOPS_ERROR_FORMAT, "a member's name, ", excerpt(member.name),
         ", is not UTF-8 or has a null character");
  return member.name.substr(0, member.name.size() - (is_npy(member) ? kSuffix.size() : 0));
}

// Calls use(index) for the tensor with that name.
template <class Use>
TensorRef with_tensor(const char* action, const tops_npz& archive, std::string_view name, Use use) {
  return naming_file(action, archive.path.c_str(), [&] {
    const size_t index = find_tensor(archive.by_name, name).index;
    return naming("tensor", name, [&] { return use(index); });
  });
}

TensorRef from_member(const tops_npz& archive, size_t index, TensorRef (*read)(Input&)) {
  return archive.file.if_unchanged(
      [&] { return read(*open_zip_member(archive.file, archive.members[index])); });
}

}  // namespace

std::unique_ptr<tops_npz> open_npz(const char* path) {
  return naming_file("npz_open", path, [&] {
    auto archive = std::make_unique<tops_npz>(path);
    archive->members = archive->file.if_unchanged([&] { return read_members(archive->file); });
    for (const ZipMember& member : archive->members) archive->names.push_back(tensor_name(member));
    for (size_t i = 0; i < archive->names.size(); ++i) archive->by_name.push_back({archive->names[i], i});
    sort_by_name(archive->by_name, TOPS_ERROR_FORMAT, "tensors");
    archive->caches = std::vector<TensorCache>(archive->members.size());
    return archive;
  });
}

TensorRef npz_tensor(const tops_npz& archive, std::string_view name) {
  return with_tensor("npz_tensor", archive, name, [&](size_t index) {
    return archive.caches[index].get([&] { return from_member(archive, index, read_npy); });
  });
}

TensorRef describe_npz_tensor(const tops_npz& archive, std::string_view name) {
  return with_tensor("npz_describe", archive, name,
                     [&](size_t index) { return from_member(archive, index, describe_npy); });
}

void save_npz(const char* path, std::span<const char* const> names,
              std::span<const tops_tensor* const> tensors, bool compress) {
  naming_file("npz_save", path, [&] {
    const std::vector<NamedTensor> items = named_tensors(names, tensors);
    std::vector<NamedTensor> sorted = items;
    sort_by_name(sorted, TOPS_ERROR_ARGUMENT, "tensors");
    std::vector<std::string> headers;
    for (const NamedTensor& item : items) {
      if (!is_utf8(item.name)) fail(TOPS_ERROR_ARGUMENT, "the name ", excerpt(item.name), " is not UTF-8");
      headers.push_back(naming("tensor", item.name, [&] { return npy_header_for(*item.tensor, "it"); }));
    }

    ZipWriter archive(path, compress);
    for (size_t i = 0; i < items.size(); ++i) {
      const auto produce = [&](ZipWriter::Write write) {
        write(headers[i]);
        write_elements(*items[i].tensor, write);
      };
      naming("tensor", items[i].name, [&] { archive.add(concat(items[i].name, kSuffix), produce); });
    }
    archive.commit();
  });
}

}  // namespace tops::io
