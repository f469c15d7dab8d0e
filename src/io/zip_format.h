// The records of a zip archive, as PKWARE's APPNOTE.TXT lays them out. Each member is a local header and its
// data; then come a central directory with a header for each, and the end records.
#pragma once

#include <bit>
#include <cstdint>

namespace tops::io::zip {

static_assert(std::endian::native == std::endian::little, "the records are used as they lie");

inline constexpr uint16_t kStored = 0;
inline constexpr uint16_t kDeflated = 8;

inline constexpr uint16_t kEncryptedFlag = 1;
inline constexpr uint16_t kUtf8Flag = 1 << 11;

// The version of the format that brought zip64.
inline constexpr uint16_t kZip64Version = 45;
// In a field of 32 bits, this says that the value is in the zip64 extra field.
inline constexpr uint32_t kInZip64 = UINT32_MAX;
inline constexpr uint16_t kZip64Id = 1;

// A central directory is read whole. This is enough for a million names.
inline constexpr int64_t kMaxDirectory = 100'000'000;

#pragma pack(push, 1)

// What a member's two headers share. The name follows each, and then the extra fields.
struct Description {
  uint16_t version_needed = kZip64Version;
  uint16_t flags = kUtf8Flag;
  uint16_t method = kStored;
  uint16_t time = 0;
  uint16_t date = 0x21;  // 1980-01-01, the first
  uint32_t crc = 0;
  uint32_t packed_size = kInZip64;
  uint32_t size = kInZip64;
  uint16_t name_length = 0;
  uint16_t extra_length = 0;
};

struct LocalHeader {
  static constexpr uint32_t kSignature = 0x04034b50;
  uint32_t signature = kSignature;
  Description member;
};

struct CentralHeader {
  static constexpr uint32_t kSignature = 0x02014b50;
  uint32_t signature = kSignature;
  uint16_t made_by = 0x300 | kZip64Version;  // on Unix
  Description member;
  uint16_t comment_length = 0;
  uint16_t disk = 0;
  uint16_t internal_attributes = 0;
  uint32_t external_attributes = 0100644U << 16;  // the mode
  uint32_t offset = kInZip64;                     // of the local header
};

struct ExtraHeader {
  uint16_t id = kZip64Id;
  uint16_t length = 0;
};

struct End64 {
  static constexpr uint32_t kSignature = 0x06064b50;
  uint32_t signature = kSignature;
  uint64_t rest_length = 44;
  uint16_t made_by = kZip64Version;
  uint16_t version_needed = kZip64Version;
  uint32_t disk = 0;
  uint32_t directory_disk = 0;
  uint64_t count_on_disk = 0;
  uint64_t count = 0;
  uint64_t directory_size = 0;
  uint64_t directory_offset = 0;
};

struct End64Locator {
  static constexpr uint32_t kSignature = 0x07064b50;
  uint32_t signature = kSignature;
  uint32_t disk = 0;
  uint64_t offset = 0;
  uint32_t disk_count = 1;
};

struct End {
  static constexpr uint32_t kSignature = 0x06054b50;
  uint32_t signature = kSignature;
  uint16_t disk = 0;
  uint16_t directory_disk = 0;
  uint16_t count_on_disk = 0;
  uint16_t count = 0;
  uint32_t directory_size = 0;
  uint32_t directory_offset = 0;
  uint16_t comment_length = 0;
};

#pragma pack(pop)

static_assert(sizeof(LocalHeader) == 30 && sizeof(CentralHeader) == 46 && sizeof(End64) == 56 &&
              sizeof(End64Locator) == 20 && sizeof(End) == 22);

}  // namespace tops::io::zip
