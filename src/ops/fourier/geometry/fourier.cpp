#include "ops/fourier/geometry/fourier.h"

#include <bit>
#include <cmath>

#include "base/checked.h"
#include "layout/axes.h"

namespace tops {
namespace {

enum Norm { kBackward, kOrtho, kForward };

// The axes of a call, and the transform along each.
class Transform {
 public:
  Transform(Call call, TransformOp op) : call_(call), op_(op), shape_(shape_of(*call.input(0))) {
    const tops_attr* axes = call.find_attr("axes");
    sizes_ = call.find_attr("sizes");
    if (axes != nullptr) {
      resolve_axes(axes, shape_);
      for (int64_t i = 0; i < axes->count; ++i) axes_.push_back(resolve_axis(axes->list[i], shape_));
    } else {
      if (sizes_ != nullptr && sizes_->count > shape_.rank())
        fail(TOPS_ERROR_ARGUMENT, "sizes has ", sizes_->count, " entries, but x has shape ", shape_);
      for (int64_t i = sizes_ != nullptr ? sizes_->count : 1; i > 0; --i)
        axes_.push_back(resolve_axis(-i, shape_));
    }
    if (sizes_ != nullptr && sizes_->count != count())
      fail(TOPS_ERROR_ARGUMENT, "sizes has ", sizes_->count, " entries, but axes has ", count());
    if (count() == 0 && is_real()) fail(TOPS_ERROR_ARGUMENT, "a real transform needs at least one axis");
  }

  int count() const { return axes_.rank(); }

  // The forward pass's n-th. A real input is transformed first, and a real result comes last.
  LineTransform forward(int n) const {
    const int entry = op_ == TransformOp::Irfft ? n : count() - 1 - n;
    const auto axis = static_cast<int>(axes_[entry]);
    const bool is_real_axis = is_real() && entry == count() - 1;
    const bool is_inverse = op_ == TransformOp::Ifft || op_ == TransformOp::Irfft;
    const int64_t length = length_of(entry, is_real_axis && is_inverse);
    if (op_ == TransformOp::Hadamard)
      return {LineTransform::kHadamard, axis, length, false, entry == 0 ? call_.attr("scale").real : 1, 1};
    const int64_t norm = call_.attr("norm").integer;
    const auto size = static_cast<double>(length);
    const double scale = norm == kOrtho                      ? 1 / std::sqrt(size)
                         : is_inverse == (norm == kBackward) ? 1 / size
                                                             : 1;
    if (!is_real_axis) return {LineTransform::kComplex, axis, length, is_inverse, scale, 1};
    if (is_inverse) return {LineTransform::kToReal, axis, length, true, 2 * scale, 0.5};
    return {LineTransform::kFromReal, axis, length, false, scale, 1};
  }

  // The gradient is the conjugate transpose, in which padding and cutting change places.
  LineTransform backward(int n) const {
    LineTransform line = forward(count() - 1 - n);
    if (line.kind == LineTransform::kHadamard) return line;
    line.is_inverse = !line.is_inverse;
    if (line.kind != LineTransform::kComplex)
      line.kind = line.is_inverse ? LineTransform::kToReal : LineTransform::kFromReal;
    return line;
  }

 private:
  bool is_real() const { return op_ == TransformOp::Rfft || op_ == TransformOp::Irfft; }

  int64_t length_of(int entry, bool has_bins) const {
    const int64_t extent = shape_[static_cast<int>(axes_[entry])];
    const bool is_given = sizes_ != nullptr && sizes_->list[entry] != -1;
    const int64_t length = is_given   ? sizes_->list[entry]
                           : has_bins ? checked_mul(extent - 1, 2, "a transform's length")
                                      : extent;
    if (length < 1 || length > kMaxTransformLength) {
      if (is_given)
        fail(TOPS_ERROR_ARGUMENT, "sizes has ", length, ", but a size must be -1 or from 1 to 2^40");
      fail(TOPS_ERROR_SHAPE, "axis ", axes_[entry], " of shape ", shape_, " gives a transform of length ",
           std::max<int64_t>(length, 0), ", but a length must be from 1 to 2^40");
    }
    if (op_ == TransformOp::Hadamard && !std::has_single_bit(static_cast<uint64_t>(length)))
      fail(TOPS_ERROR_SHAPE, "axis ", axes_[entry], " of shape ", shape_,
           " must have a power of two of elements");
    return length;
  }

  Call call_;
  TransformOp op_;
  Dims shape_;
  Dims axes_;
  const tops_attr* sizes_;
};

// The lines along one digit of an axis's index, which has `radix` values and a place value of `span`. Axes of
// one element make room for the other digits, and the lines are along the last axis.
View along_digit(const View& x, int axis, int64_t span, int64_t radix) {
  View view = x;
  view.erase(axis);
  for (int other = view.shape.rank() - 1; other >= 0; --other) {
    if (view.shape[other] == 1) view.erase(other);
  }
  for (const auto& [extent, place] : {std::pair(x.shape[axis] / span / radix, span * radix),
                                      std::pair(span, int64_t{1}), std::pair(radix, span)}) {
    if (extent == 1) continue;
    view.shape.push_back(extent);
    view.strides.push_back(x.strides[axis] * place);
  }
  return view;
}

void transform_lines(Call call, View to, View from, const LineTransform& how, LineKernel kernel) {
  if (how.kind != LineTransform::kHadamard || how.length <= kMaxHadamardLine)
    return kernel(call, *to.operand(), *from.operand(), how);
  const auto bits_of = [](int64_t power) { return std::countr_zero(static_cast<uint64_t>(power)); };
  int64_t span = 1;
  for (int64_t left = ceil_div(bits_of(how.length), bits_of(kMaxHadamardLine)); left > 0; --left) {
    const int64_t radix = int64_t{1} << (bits_of(how.length / span) / left);
    View target = along_digit(to, how.axis, span, radix);
    kernel(call, *target.operand(), *along_digit(span == 1 ? from : to, how.axis, span, radix).operand(),
           {how.kind, target.shape.rank() - 1, radix, false, left == 1 ? how.scale : 1, 1});
    span *= radix;
  }
}

}  // namespace

Dims transformed_shape(Call call, TransformOp op) {
  const Transform transform(call, op);
  Dims shape = shape_of(*call.input(0));
  for (int n = 0; n < transform.count(); ++n) {
    const LineTransform line = transform.forward(n);
    shape[line.axis] = line.output_extent();
  }
  return shape;
}

int64_t greatest_length(Call call, TransformOp op) {
  const Transform transform(call, op);
  int64_t length = 1;
  for (int n = 0; n < transform.count(); ++n) length = std::max(length, transform.forward(n).length);
  return length;
}

void run_transform(Call call, TransformOp op, LineKernel kernel) {
  const Transform transform(call, op);
  const bool is_forward = call->pass == TOPS_FORWARD;
  const auto line_of = [&](int n) { return is_forward ? transform.forward(n) : transform.backward(n); };
  const tops_operand& result = is_forward ? *call.output() : *call.input_grad(0);
  View from(is_forward ? *call.input(0) : *call.output_grad());
  View to(result);
  for (int n = 0; n < transform.count(); ++n) {
    const LineTransform line = line_of(n);
    from.shape[line.axis] = std::min(from.shape[line.axis], line.input_extent());
    to.shape[line.axis] = std::min(to.shape[line.axis], line.output_extent());
  }
  const bool is_empty = element_count(from.shape) == 0;
  if (is_empty || to.shape != shape_of(result)) call.run("cast", {constant<0>()}, &result);
  if (is_empty) return;

  const tops_dtype real = working_float(call);
  const auto working = [&](tops_dtype dtype) { return is_complex(dtype) ? complex_type(real) : real; };
  bool is_own = part_type(from.operand()->dtype) != real;  // whether `from` may be overwritten
  if (is_own) from = View(row_major_as(call, *from.operand(), working(from.operand()->dtype)));
  bool is_in_result = false;
  for (int n = 0; n < transform.count(); ++n) {
    const LineTransform line = line_of(n);
    const bool has_result_kind = n == transform.count() - 1 || op == TransformOp::Hadamard;
    const tops_dtype dtype = has_result_kind ? working(result.dtype) : complex_type(real);
    Dims shape = from.shape;
    shape[line.axis] = to.shape[line.axis];
    is_in_result = dtype == result.dtype && shape == to.shape;
    const bool stays = is_own && dtype == from.operand()->dtype && shape == from.shape;
    const View next = is_in_result ? to : stays ? from : View(*call.temporary(dtype, shape));
    transform_lines(call, next, from, line, kernel);
    from = next;
    is_own = true;
  }
  if (is_in_result) return;
  if (is_complex(from.operand()->dtype) && !is_complex(result.dtype)) from.part(0);
  call.run("cast", {from.operand()}, to.operand());
}

}  // namespace tops
