#include "io/npy.h"

#include <algorithm>
#include <span>

#include "core/views.h"
#include "io/elements.h"
#include "io/npy_header.h"
#include "platform/atomic_file.h"

namespace tops::io {
namespace {

template <int Size> void swap_bytes(std::span<std::byte> bytes) {
  for (size_t i = 0; i < bytes.size(); i += Size) std::reverse(&bytes[i], &bytes[i] + Size);
}

void to_own_form(const NpyHeader& header, const tops_tensor& row_major) {
  const std::span<std::byte> bytes = bytes_of(row_major);
  normalise_bools(row_major);
  if (!header.swapped) return;
  const int size = dtype_size(part_type(header.dtype));
  if (size == 2) swap_bytes<2>(bytes);
  if (size == 4) swap_bytes<4>(bytes);
  if (size == 8) swap_bytes<8>(bytes);
}

TensorRef reverse_axes(const tops_tensor& x) {
  Dims axes;
  for (int axis = x.rank - 1; axis >= 0; --axis) axes.push_back(axis);
  return permute(x, axes);
}

// A header, and the elements that it promises.
class NpyArray {
 public:
  explicit NpyArray(Input& input) : input_(input), header_(read_npy_header(input)) {
    check_enabled(header_.dtype);
    bytes_ = dense_bytes(header_.dtype, header_.shape);
    // An empty array's strides can overflow too, and what cannot be loaded must not be described.
    if (bytes_ == 0) create_tensor(kCpu, header_.dtype, header_.shape);
    if (const int64_t present = input.available(bytes_); present < bytes_) {
      fail(TOPS_ERROR_FORMAT, "the file is truncated or its header is wrong: ", promise(), ", but ", present,
           " follow");
    }
  }

  int64_t bytes() const { return bytes_; }
  TensorRef describe() const { return shape_only_tensor(header_.dtype, header_.shape); }

  TensorRef load() {
    TensorRef x = create_tensor(kCpu, header_.dtype, header_.shape);
    read_runs(*x, bytes_, [] {});
    return x;
  }

  // `file` is the input, and is left at the end of the elements.
  TensorRef load_rows(InputFile& file, int64_t start, int64_t stop) {
    Dims shape = header_.shape;
    if (shape.rank() == 0 || start < 0 || start > stop || stop > shape[0])
      fail(TOPS_ERROR_SHAPE, "rows ", start, " to before ", stop, " are not in an array of shape ", shape);
    const int64_t rows = std::exchange(shape[0], stop - start);
    TensorRef x = create_tensor(kCpu, header_.dtype, shape);
    const int64_t end = file.remaining() - bytes_;
    if (x->count > 0) {
      // Column by column, the rows are a run of each.
      const int64_t step = header_.column_major ? dtype_size(header_.dtype) : bytes_ / rows;
      file.skip(start * step);
      read_runs(*x, shape[0] * step, [&] { file.skip((rows - shape[0]) * step); });
    }
    file.skip(file.remaining() - end);
    return x;
  }

  // These two are for before and after the elements are read. Ignoring more bytes would let a header with too
  // small a shape or type pass for right.
  void check_nothing_follows() const {
    if (input_.available(INT64_MAX) > bytes_) fail_surplus();
  }
  void check_end() const {
    const std::string next = input_.read_text(std::ssize(kNpyMagic));
    if (!next.empty() && next != kNpyMagic) fail_surplus();
  }

 private:
  // The elements come in runs of so many bytes, with gaps between them.
  void read_runs(tops_tensor& x, int64_t run, FunctionRef<void()> skip_gap) {
    int64_t left = run;
    const auto read = [&](const tops_tensor& row_major) {
      for (std::span<std::byte> rest = bytes_of(row_major); !rest.empty();) {
        if (left == 0) {
          skip_gap();
          left = run;
        }
        const int64_t count = std::min<int64_t>(left, std::ssize(rest));
        input_.read(rest.data(), count);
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

  [[noreturn]] void fail_surplus() const { fail(TOPS_ERROR_FORMAT, promise(), ", but more bytes follow"); }

  std::string promise() const {
    return concat("the header's ", dtype_name(header_.dtype), " array of shape ", header_.shape, " takes ",
                  bytes_, " bytes");
  }

  Input& input_;
  NpyHeader header_;
  int64_t bytes_;
};

// `read` takes the file and its array, and leaves the file at the end of the elements.
template <class Read> TensorRef from_file(const char* action, const char* path, Read read) {
  return naming_file(action, path, [&] {
    InputFile file(path);
    return file.if_unchanged([&] {
      NpyArray array(file);
      TensorRef x = read(file, array);
      array.check_end();
      return x;
    });
  });
}

}  // namespace

TensorRef load_npy(const char* path) {
  return from_file("npy_load", path, [](InputFile& /*file*/, NpyArray& array) { return array.load(); });
}

TensorRef describe_npy(const char* path) {
  return from_file("npy_describe", path, [](InputFile& file, const NpyArray& array) {
    file.require_regular();
    file.skip(array.bytes());
    return array.describe();
  });
}

TensorRef load_npy_rows(const char* path, int64_t start, int64_t stop) {
  return from_file("npy_load_rows", path, [&](InputFile& file, NpyArray& array) {
    file.require_regular();
    return array.load_rows(file, start, stop);
  });
}

void save_npy(const char* path, const tops_tensor& x) {
  naming_file("npy_save", path, [&] {
    const std::string header = npy_header_for(x, "the tensor");
    AtomicFile file(path);
    file.write(header);
    write_elements(x, [&](std::string_view bytes) { file.write(bytes); });
    file.commit();
  });
}

TensorRef read_npy(Input& input) {
  NpyArray array(input);
  array.check_nothing_follows();
  return array.load();
}

TensorRef describe_npy(Input& input) {
  const NpyArray array(input);
  array.check_nothing_follows();
  return array.describe();
}

std::string npy_header_for(const tops_tensor& x, std::string_view subject) {
  check_on_cpu(x, subject);
  std::string header = format_npy_header(x.dtype, x.own_shape);
  check_enabled(x.dtype);
  return header;
}

}  // namespace tops::io
