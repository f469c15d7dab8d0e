#include "io/npy.h"

#include <algorithm>
#include <span>

#include "base/call.h"
#include "io/file.h"
#include "io/npy_header.h"
#include "runtime/calls.h"
#include "runtime/error.h"
#include "runtime/views.h"

namespace tops::io {
namespace {

// Rearranging a tensor takes this much memory, whatever its size.
constexpr int64_t kPieceBytes = int64_t{16} << 20;

int64_t byte_count(const tops_tensor& x) { return dense_bytes(x.dtype, x.own_shape); }
std::span<std::byte> bytes_of(const tops_tensor& row_major) {
  return {address_of(row_major), static_cast<size_t>(byte_count(row_major))};
}

// Calls visit(piece, buffer) on views that cover `x` in row-major order. `buffer` is a row-major tensor like
// the piece.
template <class Tensor, class Visit> void for_each_piece(Tensor& x, const Visit& visit, int axis = 0) {
  const int64_t bytes = byte_count(x);
  if (bytes <= kPieceBytes) return visit(x, *create_tensor(kCpu, x.dtype, x.own_shape));
  const int64_t extent = x.own_shape[axis];
  const int64_t step = std::max<int64_t>(1, kPieceBytes / (bytes / extent));
  for (int64_t start = 0; start < extent; start += step) {
    for_each_piece(*slice(x, axis, start, start + std::min(step, extent - start), 1), visit, axis + 1);
  }
}

void copy(const tops_tensor& from, tops_tensor& to) {
  const tops_tensor* input = &from;
  tops_tensor* output = &to;
  forward(make_command("copy"), stream_or_default(nullptr), {&input, 1}, {&output, 1}, 0);
}

// NumPy takes a bool's byte to be 0 or 1.
void normalise_bools(const tops_tensor& row_major) {
  if (row_major.dtype != TOPS_BOOL) return;
  for (std::byte& byte : bytes_of(row_major)) byte = std::byte{byte != std::byte{0}};
}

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

void check_enabled(tops_dtype dtype) {
  if (!is_enabled(dtype))
    fail(TOPS_ERROR_TYPE, dtype_name(dtype), " is left out of this build (TENSOROPS_DTYPES)");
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
      copy(buffer, piece);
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
  if (x.kind != TOPS_KIND_DENSE)
    fail(TOPS_ERROR_ARGUMENT, "the tensor must be dense, not a scalar or shape-only");
  if (x.device != &kCpu)
    fail(TOPS_ERROR_DEVICE, "the tensor is on ", x.device->name, "; copy it to the CPU first");
  const std::string header = format_npy_header(x.dtype, x.own_shape);
  check_enabled(x.dtype);

  AtomicFile file(path);
  file.write(header.data(), std::ssize(header));
  for_each_piece(x, [&](const tops_tensor& piece, tops_tensor& buffer) {
    copy(piece, buffer);
    normalise_bools(buffer);
    file.write(address_of(buffer), byte_count(buffer));
  });
  file.commit();
}

// Puts the action and the file in front of any error's message.
template <class Body> auto naming_file(const char* action, const char* path, Body body) {
  if (*path == '\0') fail(TOPS_ERROR_ARGUMENT, action, ": the path is empty");
  try {
    return body();
  } catch (...) {
    const OwnedError cause = caught_error();
    fail(cause->code, action, ": ", path, ": ", cause->message);
  }
}

}  // namespace

TensorRef load_npy(const char* path) {
  return naming_file("npy_load", path, [&] { return load(path); });
}

void save_npy(const char* path, const tops_tensor& x) {
  naming_file("npy_save", path, [&] { save(path, x); });
}

}  // namespace tops::io
