// Between tensors of any strides and the packed elements that files hold.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "base/function_ref.h"
#include "core/tensor.h"
#include "core/views.h"
#include "io/file.h"

namespace tops::io {

// Rearranging a tensor takes this much memory, whatever its size.
inline constexpr int64_t kPieceBytes = int64_t{16} << 20;

inline int64_t byte_count(const tops_tensor& x) { return dense_bytes(x.dtype, x.own_shape); }
inline std::span<std::byte> bytes_of(const tops_tensor& row_major) {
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

void copy_elements(const tops_tensor& from, tops_tensor& to);

// NumPy and PyTorch take a bool's byte to be 0 or 1.
void normalise_bools(const tops_tensor& row_major);

void check_enabled(tops_dtype dtype);

// Fails unless `x` has elements in the CPU's memory. `subject` is how the message refers to it.
void check_on_cpu(const tops_tensor& x, std::string_view subject);

// A new tensor with the type and shape of `like`, whose elements start at `offset`.
TensorRef read_elements(const tops_tensor& like, const InputFile& file, int64_t offset);

// In row-major order.
void write_elements(const tops_tensor& x, FunctionRef<void(std::string_view)> write);

}  // namespace tops::io
