// Handles for opened files, and zip archives that are put together by hand.
#pragma once

#include <tensorops/io.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "client/handles.h"

namespace tops::test {

using Npz = client::Owned<tops_npz, tops_npz_release>;
using Safetensors = client::Owned<tops_safetensors, tops_safetensors_release>;

inline Npz open_npz(const std::string& path) {
  tops_npz* file = nullptr;
  client::check(tops_npz_open(path.c_str(), &file));
  return Npz(file);
}

inline Safetensors open_safetensors(const std::string& path, bool map = false) {
  const tops_safetensors_options options = {sizeof options, map};
  tops_safetensors* file = nullptr;
  client::check(map ? tops_safetensors_open_with(path.c_str(), &options, &file)
                    : tops_safetensors_open(path.c_str(), &file));
  return Safetensors(file);
}

inline client::Tensor get(const Npz& file, const std::string& name) {
  return client::Tensor::make(tops_npz_tensor, file.get(), name.c_str());
}

inline client::Tensor get(const Safetensors& file, const std::string& name) {
  return client::Tensor::make(tops_safetensors_tensor, file.get(), name.c_str());
}

inline std::vector<const tops_tensor*> pointers_to(const client::Tensors& tensors) {
  std::vector<const tops_tensor*> pointers;
  for (const client::Tensor& tensor : tensors) pointers.push_back(tensor.get());
  return pointers;
}

inline std::vector<std::string> names_of(const Npz& file) {
  std::vector<std::string> names(tops_npz_count(file.get()));
  for (int32_t i = 0; i < client::count_of(names); ++i) names[i] = tops_npz_name(file.get(), i);
  return names;
}

inline std::vector<std::string> names_of(const Safetensors& file) {
  std::vector<std::string> names(tops_safetensors_count(file.get()));
  for (int32_t i = 0; i < client::count_of(names); ++i) names[i] = tops_safetensors_name(file.get(), i);
  return names;
}

// ---- Archives --------------------------------------------------------------------------------------------

inline std::string little_endian(uint64_t value, size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

inline std::string npy(const std::string& header) {
  return std::string("\x93NUMPY\2\0", 8) + little_endian(header.size(), 4) + header;
}

// The header alone, for float32.
inline std::string npy_of(const std::string& shape) {
  return npy("{'descr': '<f4', 'fortran_order': False, 'shape': (" + shape + ")}");
}

inline uint32_t crc32_of(const std::string& bytes) {
  uint32_t crc = UINT32_MAX;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0xedb88320);
  }
  return ~crc;
}

// A deflate stream of one block that is not compressed.
inline std::string deflate_block(const std::string& bytes) {
  return '\1' + little_endian(bytes.size(), 2) + little_endian(~bytes.size(), 2) + bytes;
}

// Its headers tell the truth about `content`, but for what is set here.
struct Member {
  std::string name;
  std::string content;
  std::optional<std::string> deflated = {};
  std::optional<uint64_t> size = {};
  std::optional<uint64_t> offset = {};
  std::optional<uint16_t> method = {};
  uint16_t flags = 0;
};

// Only a size that needs it goes in a zip64 field.
inline std::string zip_of(const std::vector<Member>& members, const std::string& comment = "") {
  const auto two = [](uint64_t value) { return little_endian(value, 2); };
  const auto four = [](uint64_t value) { return little_endian(value, 4); };
  std::string data;
  std::string directory;
  for (const Member& member : members) {
    const std::string packed = member.deflated.value_or(member.content);
    const uint64_t size = member.size.value_or(member.content.size());
    const std::string extra = size < UINT32_MAX ? "" : two(1) + two(8) + little_endian(size, 8);
    const std::string shared =
        two(20) + two(member.flags) + two(member.method.value_or(member.deflated ? 8 : 0)) + four(0) +
        four(crc32_of(member.content)) + four(packed.size()) + four(std::min<uint64_t>(size, UINT32_MAX)) +
        two(member.name.size()) + two(extra.size());
    directory.append("PK\1\2" + two(20)).append(shared).append(10, '\0');
    directory.append(four(member.offset.value_or(data.size()))).append(member.name).append(extra);
    data.append("PK\3\4").append(shared).append(member.name).append(extra).append(packed);
  }
  return data + directory + "PK\5\6" + four(0) + two(members.size()) + two(members.size()) +
         four(directory.size()) + four(data.size()) + two(comment.size()) + comment;
}

}  // namespace tops::test
