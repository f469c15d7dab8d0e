#include "io/npy.h"

#include <algorithm>
#include <span>

#include "io/elements.h"
#include "io/file.h"
#include "io/npy_header.h"
#include "runtime/views.h"

namespace tops::io {
namespace {

template <int Size> void swap_bytes(std::span<std::byte> bytes) {
  for (size_t i = 0; i < bytes.size(); i += Size) std::reverse(&bytes[i], &bytes[i] + Size);
}

void to_own_form(const NpyHeader& header, const tops_tensor& row_major) {
  const std::span<std::byte> bytes = bytes_of(row_major);
  normalise_bools(row_major);
  if (!header.swapped) return;
  const int size = dtype_size(header.dtype);
  if (size == 2) swap_bytes<2>(bytes);
  if (size == 4) swap_bytes<4>(bytes);
  if (size == 8) swap_bytes<8>(bytes);
}

TensorRef reverse_axes(const tops_tensor& x) {
  Dims axes;
  for (int axis = x.rank - 1; axis >= 0; --axis) axes.push_back(axis);
  return permute(x, axes);
}

class NpyFile {
 public:
  explicit NpyFile(const char* path) : file_(path), header_(read_npy_header(file_)) {
    check_enabled(header_.dtype);
    bytes_ = dense_bytes(header_.dtype, header_.shape);
    // An empty array's strides can overflow too, and what cannot be loaded must not be described.
    if (bytes_ == 0) create_tensor(kCpu, header_.dtype, header_.shape);
    if (const int64_t present = file_.available(bytes_); present < bytes_) {
      fail(TOPS_ERROR_FORMAT, "the file is truncated or its header is wrong: ", promise(), ", but ", present,
           " follow");
    }
  }

  TensorRef describe() {
    require_regular();
    file_.skip(bytes_);
    check_end();
    return shape_only_tensor(header_.dtype, header_.shape);
  }

  TensorRef load() {
    TensorRef x = create_tensor(kCpu, header_.dtype, header_.shape);
    read_runs(*x, bytes_, 0);
    check_end();
    return x;
  }

  TensorRef load_rows(int64_t start, int64_t stop) {
    require_regular();
    Dims shape = header_.shape;
    if (shape.rank() == 0 || start < 0 || start > stop || stop > shape[0])
      fail(TOPS_ERROR_SHAPE, "rows ", start, " to before ", stop, " are not in an array of shape ", shape);
    const int64_t rows = std::exchange(shape[0], stop - start);
    TensorRef x = create_tensor(kCpu, header_.dtype, shape);
    const int64_t end = file_.remaining() - bytes_;
    if (x->count > 0) {
      // Column by column, the rows are a run of each.
      const int64_t step = header_.column_major ? dtype_size(header_.dtype) : bytes_ / rows;
      file_.skip(start * step);
      read_runs(*x, shape[0] * step, (rows - shape[0]) * step);
    }
    file_.skip(file_.remaining() - end);
    check_end();
    return x;
  }

 private:
  // The elements come in runs of so many bytes, with gaps between them.
  void read_runs(tops_tensor& x, int64_t run, int64_t gap) {
    int64_t left = run;
    const auto read = [&](const tops_tensor& row_major) {
      for (std::span<std::byte> rest = bytes_of(row_major); !rest.empty();) {
        if (left == 0) {
          file_.skip(gap);
          left = run;
        }
        const int64_t count = std::min<int64_t>(left, std::ssize(rest));
        file_.read(rest.data(), count);
        rest = rest.subspan(count);
        left -= count;
      }
      to_own_form(header_, row_major);
    };
    if (!header_.column_major) return read(x);
    for_each_piece(*reverse_axes(x), [&](tops_tensor& piece, const tops_tensor& buffer) {
      read(buffer);
      copy_elements(buffer, piece);
    });
  }

  void require_regular() const {
    if (!file_.is_regular()) fail(TOPS_ERROR_IO, "it must be a regular file, not a pipe");
  }

  // Ignoring more bytes would let a header with too small a shape or type pass for right.
  void check_end() {
    const std::string next = file_.read_text(std::ssize(kNpyMagic));
    if (!next.empty() && next != kNpyMagic) fail(TOPS_ERROR_FORMAT, promise(), ", but more bytes follow");
  }

  std::string promise() const {
    return concat("the header's ", dtype_name(header_.dtype), " array of shape ", header_.shape, " takes ",
                  bytes_, " bytes");
  }

  InputFile file_;
  NpyHeader header_;
  int64_t bytes_;
};

void save(const char* path, const tops_tensor& x) {
  check_on_cpu(x, "the tensor");
  const std::string header = format_npy_header(x.dtype, x.own_shape);
  check_enabled(x.dtype);

  AtomicFile file(path);
  file.write(header.data(), std::ssize(header));
  write_elements(file, x);
  file.commit();
}

}  // namespace

TensorRef load_npy(const char* path) {
  return naming_file("npy_load", path, [&] { return NpyFile(path).load(); });
}

TensorRef describe_npy(const char* path) {
  return naming_file("npy_describe", path, [&] { return NpyFile(path).describe(); });
}

TensorRef load_npy_rows(const char* path, int64_t start, int64_t stop) {
  return naming_file("npy_load_rows", path, [&] { return NpyFile(path).load_rows(start, stop); });
}

void save_npy(const char* path, const tops_tensor& x) {
  naming_file("npy_save", path, [&] { save(path, x); });
}

}  // namespace tops::io
