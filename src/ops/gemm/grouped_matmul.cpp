// grouped_matmul's schema. Its groups are data, which a decomposition could not read on a GPU without
// waiting, so it has kernels only.
#include "ops/common.h"
#include "ops/gemm/geometry/groups.h"
#include "ops/schema.h"

namespace tops::ops {
namespace {

using enum grouped::Slot;

void infer(Call call) {
  const tops_operand& a = *call.input(kA);
  const tops_operand& b = *call.input(kB);
  const tops_operand& offsets = *call.input(kOffsets);
  if (a.rank != 2) fail(TOPS_ERROR_SHAPE, "a must be [rows, inner], but has shape ", shape_of(a));
  if (b.rank != 3) fail(TOPS_ERROR_SHAPE, "b must be [groups, inner, columns], but has shape ", shape_of(b));
  if (a.shape[1] != b.shape[1]) {
    fail(TOPS_ERROR_SHAPE, "a has ", a.shape[1], " columns (shape ", shape_of(a), ") but b's matrices have ",
         b.shape[1], " rows (shape ", shape_of(b), ")");
  }
  const auto require_shape = [&](const tops_operand& x, const char* name, const Dims& shape) {
    if (shape_of(x) == shape) return;
    fail(TOPS_ERROR_SHAPE, name, " has shape ", shape_of(x), ", but b (shape ", shape_of(b), ") needs ",
         shape);
  };
  require_shape(offsets, "offsets", {b.shape[0]});
  if (!is_integer(offsets.dtype))
    fail(TOPS_ERROR_TYPE, "offsets must be integers, but is ", dtype_name(offsets.dtype));
  require_float(a, "a");
  require_float(b, "b");
  if (const tops_operand* bias = call.input(kBias)) {
    require_shape(*bias, "bias", {b.shape[0], b.shape[2]});
    require_float(*bias, "bias");
  }
  const tops_dtype type = call.find_attr("dtype") != nullptr ? float_type(call) : promote(a.dtype, b.dtype);
  call.set_output(0, type, {a.shape[0], b.shape[2]});
}

}  // namespace

void add_grouped_matmul(Catalogue& catalogue) {
  catalogue.add(
      "network",
      {.name = "grouped_matmul",
       .doc =
           "Cuts the rows of a into groups, and multiplies each group by its own matrix of b, as the experts "
           "of a "
           "mixture do. A group may be empty. Rows past the last group give zeros, and get a gradient of "
           "zeros. Floats of any types are converted as they are read, and summed in float32 unless one is "
           "float64.",
       .inputs =
           {Slot("a", "[rows, inner], sorted by group.")
                .gradient({.inputs = bit(kB) | bit(kOffsets), .input_shapes = bit(kA)}),
            Slot("b", "[groups, inner, columns]. Give [groups, columns, inner] weights as a transposed view.")
                .gradient({.inputs = bit(kA) | bit(kOffsets), .input_shapes = bit(kB)}),
            Slot("offsets",
                 "[groups], integers: the row before which each group ends, which is the running sum of "
                 "the groups' sizes. It is an error if one is negative, is less than the one before, or is "
                 "more than the rows. A GPU reports that at the stream's next wait."),
            Slot("bias", "[groups, columns]: what is added to each row of a group.")
                .optional()
                .gradient({.inputs = bit(kOffsets), .input_shapes = bit(kA) | bit(kB) | bit(kBias)})},
       .outputs = {output("[rows, columns].")},
       .attrs = {open_attr("dtype", TOPS_ATTR_DTYPE, "The result's float type. Omitted: that of a * b.")},
       .bounds = {80, 80},
       .accuracy = kAtTerms,
       .infer = entry<infer>});
}

}  // namespace tops::ops
