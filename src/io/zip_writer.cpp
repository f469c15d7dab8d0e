#include "io/zip_writer.h"

#include <zlib.h>

#include <algorithm>
#include <new>
#include <optional>

#include "base/error.h"
#include "io/zip_format.h"

namespace tops::io {
namespace {

using namespace zip;

template <class T> std::string_view bytes_of(const T& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

// A local or a central header, with the name and the zip64 values that follow it.
template <class Header, class... Values>
std::string format_header(Description member, std::string_view name, Values... values) {
  const ExtraHeader extra{.length = sizeof(uint64_t) * sizeof...(values)};
  member.name_length = name.size();
  member.extra_length = sizeof extra + extra.length;
  Header header;
  header.member = member;
  return concat(bytes_of(header), name, bytes_of(extra), bytes_of<uint64_t>(values)...);
}

class Deflater {
 public:
  explicit Deflater(AtomicFile& file) : file_(file), buffer_(size_t{1} << 16, '\0') {
    constexpr int kDefaultMemoryLevel = 8;
    if (deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, kDefaultMemoryLevel,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  Deflater(const Deflater&) = delete;
  Deflater& operator=(const Deflater&) = delete;
  ~Deflater() { deflateEnd(&stream_); }

  // zlib counts in 32 bits.
  void write(std::string_view bytes) {
    for (size_t done = 0; done < bytes.size(); done += kMaxTransfer)
      run(bytes.substr(done, kMaxTransfer), Z_NO_FLUSH);
  }
  void finish() { run({}, Z_FINISH); }

 private:
  void run(std::string_view bytes, int flush) {
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
    stream_.avail_in = bytes.size();
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(buffer_.data());
      stream_.avail_out = buffer_.size();
      deflate(&stream_, flush);  // it fails only if it is misused
      file_.write({buffer_.data(), buffer_.size() - stream_.avail_out});
    } while (stream_.avail_out == 0);
  }

  AtomicFile& file_;
  std::string buffer_;
  z_stream stream_{};
};

}  // namespace

void ZipWriter::add(std::string_view name, FunctionRef<void(Write)> produce) {
  if (name.size() > UINT16_MAX)
    fail(TOPS_ERROR_ARGUMENT, "its member's name takes ", name.size(), " bytes; the limit is ", UINT16_MAX);
  Description member{.method = deflates_ ? kDeflated : kStored};
  const int64_t offset = file_.size();
  file_.write(format_header<LocalHeader>(member, name, 0, 0));
  const int64_t start = file_.size();

  std::optional<Deflater> deflater;
  if (deflates_) deflater.emplace(file_);
  uint64_t size = 0;
  produce([&](std::string_view bytes) {
    if (bytes.empty()) return;  // its address may be null, for which zlib starts the checksum again
    member.crc = crc32_z(member.crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    size += bytes.size();
    deflater ? deflater->write(bytes) : file_.write(bytes);
  });
  if (deflater) deflater->finish();

  const int64_t packed_size = file_.size() - start;
  file_.overwrite(offset, format_header<LocalHeader>(member, name, size, packed_size));
  directory_ += format_header<CentralHeader>(member, name, size, packed_size, offset);
  if (std::ssize(directory_) > kMaxDirectory)
    fail(TOPS_ERROR_ARGUMENT, "the names make the archive's directory pass the limit of ", kMaxDirectory,
         " bytes");
  ++count_;
}

void ZipWriter::commit() {
  const uint64_t offset = file_.size();
  const uint64_t size = directory_.size();
  file_.write(directory_);
  // NumPy knows an empty archive by the plain end record at its start.
  if (count_ > 0) {
    file_.write(concat(
        bytes_of(End64{
            .count_on_disk = count_, .count = count_, .directory_size = size, .directory_offset = offset}),
        bytes_of(End64Locator{.offset = offset + size})));
  }
  End end;
  end.count = end.count_on_disk = std::min<uint64_t>(count_, UINT16_MAX);
  end.directory_size = size;
  end.directory_offset = std::min<uint64_t>(offset, kInZip64);
  file_.write(bytes_of(end));
  file_.commit();
}

}  // namespace tops::io
