#include "io/zip_reader.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "io/named.h"
#include "io/zip_format.h"

namespace tops::io {
namespace {

using namespace zip;

// Deflate's longest match, of 258 bytes, takes at least two bits.
constexpr int64_t kMaxExpansion = 1032;
constexpr int64_t kBufferBytes = int64_t{1} << 18;

template <class... Parts> [[noreturn]] void damaged(const Parts&... parts) {
  fail(TOPS_ERROR_FORMAT, "the archive is damaged: ", parts...);
}

// These two take from the start of `rest`.
std::string_view take_bytes(std::string_view& rest, size_t count) {
  if (count > rest.size()) damaged("a record is cut short");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

template <class T> T take(std::string_view& rest) {
  T value{};
  std::memcpy(&value, take_bytes(rest, sizeof value).data(), sizeof value);
  return value;
}

template <class Record> Record record_at(const InputFile& file, int64_t offset) {
  const std::string bytes = file.text_at(offset, sizeof(Record));
  std::string_view rest = bytes;
  return take<Record>(rest);
}

int64_t at_most(uint64_t value, int64_t limit, const char* what) {
  if (value > static_cast<uint64_t>(limit)) damaged(what, " is ", value, ", but cannot be more than ", limit);
  return static_cast<int64_t>(value);
}

// ---- The end records -------------------------------------------------------------------------------------

struct Directory {
  int64_t offset;
  int64_t size;
};

// A comment may follow it.
int64_t find_end(const InputFile& file) {
  constexpr int64_t kLength = sizeof(End);
  const int64_t start = std::max<int64_t>(file.size() - kLength - UINT16_MAX, 0);
  const std::string tail = file.text_at(start, file.size());
  const size_t at = file.size() < kLength ? std::string::npos : tail.rfind("PK\5\6", tail.size() - kLength);
  if (at == std::string::npos) fail(TOPS_ERROR_FORMAT, "the archive is truncated: its directory is missing");
  return start + static_cast<int64_t>(at);
}

// `end` is an End or an End64, and lies at `offset`.
template <class Record> Directory directory_of(const Record& end, int64_t offset) {
  if (end.disk != 0 || end.directory_disk != 0)
    fail(TOPS_ERROR_FORMAT, "the archive is split into several files; join them first");
  const int64_t size = at_most(end.directory_size, offset, "the directory's size");
  if (size > kMaxDirectory)
    fail(TOPS_ERROR_FORMAT, "the archive's directory is ", size, " bytes long; the limit is ", kMaxDirectory);
  // Nothing lies between the two. So a wrong size cannot hide members.
  if (end.directory_offset != static_cast<uint64_t>(offset - size))
    damaged("the directory is not where the end record puts it");
  return {offset - size, size};
}

Directory find_directory(const InputFile& file) {
  const int64_t end = find_end(file);
  const int64_t before = end - static_cast<int64_t>(sizeof(End64Locator));
  if (before >= 0) {
    if (const auto locator = record_at<End64Locator>(file, before);
        locator.signature == End64Locator::kSignature) {
      const int64_t offset = at_most(locator.offset, before, "the zip64 end record's offset");
      const auto end64 = record_at<End64>(file, offset);
      if (end64.signature != End64::kSignature) damaged("the zip64 end record is missing");
      return directory_of(end64, offset);
    }
  }
  return directory_of(record_at<End>(file, end), end);
}

// ---- The directory ---------------------------------------------------------------------------------------

// Empty if there is none.
std::string_view zip64_values(std::string_view extra) {
  while (extra.size() >= sizeof(ExtraHeader)) {
    const auto header = take<ExtraHeader>(extra);
    const std::string_view content = take_bytes(extra, header.length);
    if (header.id == kZip64Id) return content;
  }
  return {};
}

void fill_member(ZipMember& member, const CentralHeader& header, std::string_view extra, int64_t data_end) {
  const uint16_t method = header.member.method;
  if ((header.member.flags & kEncryptedFlag) != 0)
    fail(TOPS_ERROR_FORMAT, "it is encrypted; decrypt it first");
  if (method != kStored && method != kDeflated) {
    fail(TOPS_ERROR_FORMAT, "it is compressed by method ", method,
         ", but only stored (0) and deflated (8) members can be read");
  }
  std::string_view wide = zip64_values(extra);
  const auto widened = [&](uint32_t value) { return value == kInZip64 ? take<uint64_t>(wide) : value; };
  const uint64_t size = widened(header.member.size);
  member.deflated = method == kDeflated;
  member.crc = header.member.crc;
  member.packed_size = at_most(widened(header.member.packed_size), data_end, "the packed size");
  member.begin = at_most(widened(header.offset), data_end, "the offset");
  const auto packed = static_cast<uint64_t>(member.packed_size);
  if (member.deflated ? size > INT64_MAX || size / kMaxExpansion > packed : size != packed)
    damaged("its ", packed, " bytes cannot hold the ", size, " that it claims");
  member.size = static_cast<int64_t>(size);
}

// Members that share their bytes are how a small archive holds a vast amount.
void separate(std::vector<ZipMember>& members, int64_t data_end) {
  std::vector<ZipMember*> last_first;
  last_first.reserve(members.size());
  for (ZipMember& member : members) last_first.push_back(&member);
  std::ranges::sort(last_first, {}, [](const ZipMember* member) { return -member->begin; });
  for (ZipMember* member : last_first) {
    member->end = std::exchange(data_end, member->begin);
    if (member->end - member->begin - member->packed_size < static_cast<int64_t>(sizeof(LocalHeader)))
      damaged("member ", tops::quoted(member->name), " overlaps what follows it");
  }
}

// ---- A member's content ----------------------------------------------------------------------------------

int64_t find_data(const InputFile& file, const ZipMember& member) {
  const auto header = record_at<LocalHeader>(file, member.begin);
  const int64_t name = member.begin + static_cast<int64_t>(sizeof header);
  if (header.signature != LocalHeader::kSignature ||
      file.text_at(name, header.member.name_length) != member.name)
    damaged("the member is not where the directory puts it");
  const int64_t data = name + header.member.name_length + header.member.extra_length;
  if (member.packed_size > member.end - data) damaged("the member overlaps what follows it");
  return data;
}

class StoredMember : public Input {
 public:
  StoredMember(const InputFile& file, const ZipMember& member)
      : file_(file),
        next_(find_data(file, member)),
        end_(next_ + member.packed_size),
        left_(member.size),
        expected_crc_(member.crc) {}

  int64_t available(int64_t wanted) final { return std::min(wanted, left_); }

  void read(std::byte* to, int64_t count) final {
    if (count > left_) damaged("the member ends early");
    // In steps, so that the checksum finds the bytes in the processor's cache.
    for (int64_t step = 0; count > 0; to += step, count -= step) {
      step = std::min(count, kBufferBytes);
      unpack(to, step);
      crc_ = crc32_z(crc_, reinterpret_cast<const Bytef*>(to), step);
      left_ -= step;
    }
    if (left_ > 0) return;
    check_end();
    if (crc_ != expected_crc_) damaged("the member's checksum is wrong");
  }

 protected:
  virtual void unpack(std::byte* to, int64_t count) { read_packed(to, count); }
  virtual void check_end() {}

  // Fewer than `count` bytes only at their end.
  int64_t read_packed(std::byte* to, int64_t count) {
    count = std::min(count, end_ - next_);
    file_.read_at(next_, to, count);
    next_ += count;
    return count;
  }

 private:
  const InputFile& file_;
  int64_t next_;
  int64_t end_;
  int64_t left_;
  uint32_t expected_crc_;
  uLong crc_ = 0;
};

class DeflatedMember final : public StoredMember {
 public:
  DeflatedMember(const InputFile& file, const ZipMember& member)
      : StoredMember(file, member), buffer_(std::min(member.packed_size, kBufferBytes)) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  DeflatedMember(const DeflatedMember&) = delete;
  DeflatedMember& operator=(const DeflatedMember&) = delete;
  ~DeflatedMember() override { inflateEnd(&stream_); }

 private:
  void unpack(std::byte* to, int64_t count) override {
    if (inflate_to(to, count) < count) damaged("the member holds less than its size");
  }

  void check_end() override {
    std::byte surplus{};
    if (inflate_to(&surplus, 1) > 0) damaged("the member holds more than its size");
  }

  // Fewer than `count` bytes only at the end of the stream.
  int64_t inflate_to(std::byte* to, int64_t count) {
    stream_.next_out = reinterpret_cast<Bytef*>(to);
    stream_.avail_out = count;
    for (int status = Z_OK; stream_.avail_out > 0 && status != Z_STREAM_END;) {
      if (stream_.avail_in == 0) {
        stream_.next_in = reinterpret_cast<Bytef*>(buffer_.data());
        stream_.avail_in = read_packed(buffer_.data(), std::ssize(buffer_));
      }
      status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status != Z_OK && status != Z_STREAM_END)
        damaged("the member cannot be inflated: ", stream_.msg ? stream_.msg : "it is cut short");
    }
    return count - stream_.avail_out;
  }

  std::vector<std::byte> buffer_;
  z_stream stream_{};
};

}  // namespace

std::vector<ZipMember> read_zip_directory(const InputFile& file) {
  const Directory directory = find_directory(file);
  const std::string bytes = file.text_at(directory.offset, directory.size);
  std::vector<ZipMember> members;
  for (std::string_view rest = bytes; !rest.empty();) {
    const auto header = take<CentralHeader>(rest);
    if (header.signature != CentralHeader::kSignature) damaged("the directory has an unknown record");
    ZipMember& member = members.emplace_back();
    member.name = take_bytes(rest, header.member.name_length);
    const std::string_view extra = take_bytes(rest, header.member.extra_length);
    take_bytes(rest, header.comment_length);
    naming("member", member.name, [&] { fill_member(member, header, extra, directory.offset); });
  }
  separate(members, directory.offset);
  return members;
}

std::unique_ptr<Input> open_zip_member(const InputFile& file, const ZipMember& member) {
  if (member.deflated) return std::make_unique<DeflatedMember>(file, member);
  return std::make_unique<StoredMember>(file, member);
}

}  // namespace tops::io
