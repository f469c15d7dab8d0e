#include "io/elements.h"

#include "core/constant.h"
#include "dispatch/transfer.h"

namespace tops::io {

void copy_elements(const tops_tensor& from, tops_tensor& to) {
  run_copy(stream_or_default(nullptr), from, to);
}

void normalise_bools(const tops_tensor& row_major) {
  if (row_major.dtype != TOPS_BOOL) return;
  for (std::byte& byte : bytes_of(row_major)) byte = std::byte{byte != std::byte{0}};
}

void check_enabled(tops_dtype dtype) {
  if (!is_enabled(dtype))
    fail(TOPS_ERROR_TYPE, dtype_name(dtype), " is left out of this build (TENSOROPS_DTYPES)");
}

void check_on_cpu(const tops_tensor& x, std::string_view subject) {
  if (x.kind != TOPS_KIND_DENSE)
    fail(TOPS_ERROR_ARGUMENT, subject, " must be dense, not a scalar or shape-only");
  if (x.device != &kCpu)
    fail(TOPS_ERROR_DEVICE, subject, " is on ", x.device->name, "; copy it to the CPU first");
}

TensorRef read_elements(const tops_tensor& like, const InputFile& file, int64_t offset) {
  return file.if_unchanged([&] {
    TensorRef x = create_tensor(kCpu, like.dtype, like.own_shape);
    file.read_at(offset, address_of(*x), byte_count(*x));
    return x;
  });
}

void write_elements(const tops_tensor& x, FunctionRef<void(std::string_view)> write) {
  const auto write_whole = [&](const tops_tensor& row_major) {
    const ConstantUse use(row_major);
    use.need_elements();
    write({reinterpret_cast<const char*>(address_of(row_major)), bytes_of(row_major).size()});
  };
  if (x.contiguous && x.dtype != TOPS_BOOL) return write_whole(x);
  for_each_piece(x, [&](const tops_tensor& piece, tops_tensor& buffer) {
    copy_elements(piece, buffer);
    normalise_bools(buffer);
    write_whole(buffer);
  });
}

}  // namespace tops::io
