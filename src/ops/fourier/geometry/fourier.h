// A transform over several axes, and its gradient, as a series of transforms of lines. A backend supplies
// only the kernel for those:
//
//   void transform_lines(Call call, const tops_operand& to, const tops_operand& from, const LineTransform&
//   how); void rfft(Call call) { run_transform(call, TransformOp::Rfft, transform_lines); }  // either pass
#pragma once

#include "base/call.h"

namespace tops {

enum class TransformOp { Fft, Ifft, Rfft, Irfft, Hadamard };

inline constexpr int64_t kMaxTransformLength = int64_t{1} << 40;
// A longer Hadamard transform is the product of several.
inline constexpr int64_t kMaxHadamardLine = 1024;

// The lines of both operands may be shorter than the transform has them: the input is then padded with zeros,
// and the result is cut. Their parts are float32 in both or float64 in both, and they may be one operand.
struct LineTransform {
  enum Kind {
    kComplex,   // a real input has no imaginary parts, and a real result drops them
    kFromReal,  // the first length / 2 + 1 bins of a forward transform
    kToReal,    // the real parts of the inverse transform of those bins, with zeros for the others
    kHadamard
  };

  int64_t input_extent() const { return kind == kToReal ? length / 2 + 1 : length; }
  int64_t output_extent() const { return kind == kFromReal ? length / 2 + 1 : length; }

  Kind kind;
  int axis;
  int64_t length;
  bool is_inverse;
  double scale;
  // In the real transforms, the bins 0 and length / 2 have no mirror image. They have no imaginary part, and
  // are multiplied by this as well.
  double edge_weight;
};

using LineKernel = void (*)(Call, const tops_operand& to, const tops_operand& from, const LineTransform&);

// Checks the attributes.
Dims transformed_shape(Call call, TransformOp op);

int64_t greatest_length(Call call, TransformOp op);

void run_transform(Call call, TransformOp op, LineKernel kernel);

}  // namespace tops
