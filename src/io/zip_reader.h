// Reading zip archives whose members are stored or deflated.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "io/file.h"

namespace tops::io {

struct ZipMember {
  std::string name;  // any bytes
  bool deflated = false;
  uint32_t crc = 0;
  int64_t size = 0;
  int64_t packed_size = 0;
  // Its local header and its data lie between these two, where no other member's do.
  int64_t begin = 0;
  int64_t end = 0;
};

// In the directory's order. No member's size is more than its packed bytes can hold.
std::vector<ZipMember> read_zip_directory(const InputFile& file);

// The member's content. Reading its last byte fails unless the checksum is right.
std::unique_ptr<Input> open_zip_member(const InputFile& file, const ZipMember& member);

}  // namespace tops::io
