#include "dispatch/make_constant.h"

#include "core/constant.h"
#include "dispatch/transfer.h"

namespace tops {

TensorRef finished_copy(tops_stream& stream, const tops_tensor& x) {
  TensorRef copy = stream.create(x.dtype, x.own_shape);
  run_copy(stream, x, *copy);
  stream.wait();
  return copy;
}

TensorRef make_constant(tops_stream& stream, const tops_tensor& x) {
  if (x.is_symbol) fail(TOPS_ERROR_ARGUMENT, "a graph's symbol has no elements to make a constant of");
  if (!is_dense(x)) fail(TOPS_ERROR_ARGUMENT, "a scalar or shape-only tensor cannot become a constant");
  // One that can have no forms, as a mapped file's cannot, is copied.
  if (is_constant(x) && !constant_of(x)->is_lent_for_good() && x.device == &stream.device())
    return TensorRef::share(const_cast<tops_tensor*>(&x));
  if (stream.graph() != nullptr)
    fail(TOPS_ERROR_ARGUMENT, "a graph's stream only records, so it cannot make a constant");
  if (stream.is_captured())
    fail(TOPS_ERROR_UNSUPPORTED, "a constant cannot be made while the stream's work is being captured");
  return freeze(finished_copy(stream, x), Constant::Exposure::Copy);
}

}  // namespace tops
