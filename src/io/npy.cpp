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

void read_elements(InputFile& file, const NpyHeader& header, const tops_tensor& row_major) {
  const std::span<std::byte> bytes = bytes_of(row_major);
  file.read(bytes.data(), std::ssize(bytes));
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

TensorRef load(const char* path) {
  InputFile file(path);
  const NpyHeader header = read_npy_header(file);
  check_enabled(header.dtype);
  const int64_t needed = dense_bytes(header.dtype, header.shape);
  const std::string promise = concat("the header's ", dtype_name(header.dtype), " array of shape ",
                                     header.shape, " takes ", needed, " bytes");
  if (const int64_t present = file.available(needed); present < needed) {
    fail(TOPS_ERROR_FORMAT, "the file is truncated or its header is wrong: ", promise, ", but ", present,
         " follow");
  }

  TensorRef x = create_tensor(kCpu, header.dtype, header.shape);
  if (header.column_major) {
    for_each_piece(*reverse_axes(*x), [&](tops_tensor& piece, const tops_tensor& buffer) {
      read_elements(file, header, buffer);
      copy_elements(buffer, piece);
    });
  } else {
    read_elements(file, header, *x);
  }

  // Ignoring these would let a header with too small a shape or type pass for right.
  const std::string next = file.read_text(std::ssize(kNpyMagic));
  if (!next.empty() && next != kNpyMagic) fail(TOPS_ERROR_FORMAT, promise, ", but more bytes follow");
  return x;
}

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
  return naming_file("npy_load", path, [&] { return load(path); });
}

void save_npy(const char* path, const tops_tensor& x) {
  naming_file("npy_save", path, [&] { save(path, x); });
}

}  // namespace tops::io
