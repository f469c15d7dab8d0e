#include "ops/complex/forms.h"

#include "layout/axis_order.h"
#include "ops/complex/parts.h"
#include "ops/complex/products.h"
#include "ops/ops.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

// For a 64-bit integer, which only the real ops compare by its true value.
template <bool Equal> void compare_parts(Call call) {
  const auto compare = [&](int which) {
    return Steps(call).apply(
        TOPS_BOOL, Equal ? "equal" : "not_equal",
        {part_of(*call.input(0), which).operand(), part_of(*call.input(1), which).operand()});
  };
  const Value real = compare(0);
  call.run(Equal ? "logical_and" : "logical_or", {real, compare(1)}, call.output());
}

// The real op's decomposition would give zeros.
void need_kernel(Call /*call*/) { fail(TOPS_ERROR_UNSUPPORTED, "complex numbers need a kernel"); }

void mean_backward(Call call) {
  const tops_operand& to = *call.input_grad(0);
  const int64_t length = element_count(pick(shape_of(to), reduced_axes(call)));
  const tops_operand divisor = scalar_operand(length);
  const Steps steps(call);
  const tops_dtype type = complex_type(steps.type());
  const Value share =
      steps.apply(type, "divide", {&row_major_as(call, *kept_gradient(call).operand(), type), &divisor});
  call.run("cast", {gradient_for(to, View(*share)).operand()}, &to);
}

// The reduced axes lie innermost, so that a slice is summed in one order whatever the other extents are.
void norm_of_magnitudes(Call call) {
  const Steps steps(call);
  const Value x = call.input(0);
  const tops_dtype type = complex_type(steps.type());
  const AxisSet axes = reduced_axes(call);
  Dims order = list_of(all_axes(x->rank) & ~axes);
  for (const int64_t axis : list_of(axes)) order.push_back(axis);
  View magnitudes(*call.temporary(steps.type(), shape_of(*x)));
  magnitudes.strides = strides_in_order(order, magnitudes.shape);
  call.run("abs", {x->dtype == type ? x : steps.apply(type, "cast", {x})}, magnitudes.operand());
  run_again_on(call, *magnitudes.operand());
}

constexpr const char* kArithmetic =
    "With complex numbers each part of a result may be off by 4 ULP more, and of a gradient by 8, measured "
    "at "
    "the magnitude of the whole number.";
constexpr const char* kSign =
    "With complex numbers each part of a result may be off by 4 ULP, measured at 1. Their gradient needs x, "
    "and may be off by 8 ULP, measured at the magnitude of the output's gradient over that of x.";
constexpr const char* kFunction =
    "With complex numbers each part of a result or a gradient may be off by 8 ULP more, measured at the "
    "magnitude of the whole number.";
constexpr const char* kPower =
    "With complex numbers each part of a result or a gradient may be off by 8 ULP more, measured at the "
    "magnitude of the whole number times 1 + |y| + |y log(x)|.";
constexpr const char* kProduct = "With complex numbers the bound is twice as wide.";

// clang-format off
constexpr auto kForms = std::to_array<ComplexForm>({
    {"cast", "", cast_parts}, {"copy", "", cast_parts},
    {"add"}, {"subtract"}, {"negative"}, {"round"}, {"where"},
    {"isnan"}, {"isinf"}, {"isfinite"}, {"isclose"},
    {"equal", "", compare_parts<true>}, {"not_equal", "", compare_parts<false>},
    {"multiply", kArithmetic}, {"divide", kArithmetic}, {"square", kArithmetic}, {"reciprocal", kArithmetic},
    {"abs", kArithmetic}, {"sign", kSign, nullptr, need_kernel},
    {"exp", kFunction}, {"expm1", kFunction}, {"sqrt", kFunction}, {"pow", kPower},
    {"log", kFunction}, {"log1p", kFunction}, {"log2", kFunction}, {"log10", kFunction},
    {"sin", kFunction}, {"cos", kFunction}, {"tan", kFunction},
    {"asin", kFunction}, {"acos", kFunction}, {"atan", kFunction},
    {"sinh", kFunction}, {"cosh", kFunction}, {"tanh", kFunction},
    {"asinh", kFunction}, {"acosh", kFunction}, {"atanh", kFunction},

    {"sum", "", run_on_parts}, {"mean", "", run_on_parts, mean_backward}, {"cumulative_sum", "", run_on_parts},
    {"prod", kProduct, complex_prod, complex_prod_backward},
    {"cumulative_prod", kProduct, complex_cumulative_prod, complex_cumulative_prod_backward},
    {"any"}, {"all"}, {"count_nonzero"}, {"nonzero"},
    {"vector_norm", "", norm_of_magnitudes},
    {"matmul", "", complex_matmul},

    {"take"}, {"take_along_axis", "", run_on_parts}, {"scatter", "", run_on_parts}, {"scatter_add", "", run_on_parts},
    {"concat"}, {"tile"}, {"tril"}, {"triu"}, {"pad"}, {"full"}, {"ones_like"},
});
// clang-format on

auto decomposition_of(Call call) {
  const ComplexForm* form = complex_form(call->op->name);
  return form == nullptr ? nullptr : call->pass == TOPS_FORWARD ? form->forward : form->backward;
}

}  // namespace

const ComplexForm* complex_form(std::string_view op) {
  const auto found = std::ranges::find(kForms, op, &ComplexForm::op);
  return found != kForms.end() ? &*found : nullptr;
}

bool decomposes_complex(Call call) { return decomposition_of(call) != nullptr; }

void decompose_complex(Call call) { decomposition_of(call)(call); }

std::array<uint64_t, 2> convert_to_complex(const tops_operand& scalar, tops_dtype dtype) {
  std::array<uint64_t, 2> bytes = {};
  const tops_dtype part = part_type(dtype);
  for (const int which : {0, 1}) {
    const uint64_t converted = convert_scalar(*part_of(scalar, which).operand(), part);
    std::memcpy(reinterpret_cast<std::byte*>(bytes.data()) + ptrdiff_t{which} * dtype_size(part), &converted,
                dtype_size(part));
  }
  return bytes;
}

}  // namespace tops::ops
