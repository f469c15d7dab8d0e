// one_hot, as a comparison of each index with every class.
#include "ops/common.h"
#include "ops/scalars.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

enum OneHotSlot { kIndices, kOn, kOff };

void infer_one_hot(Call call) {
  const tops_operand& indices = *call.input(kIndices);
  if (!is_integer(indices.dtype))
    fail(TOPS_ERROR_TYPE, "indices must be integers, but are ", dtype_name(indices.dtype));
  const int64_t classes = call.attr("classes").integer;
  if (classes < 1) fail(TOPS_ERROR_ARGUMENT, "classes must be 1 or more, but is ", classes);
  const auto is_real = [&](int slot) {
    return call.input(slot) != nullptr && is_float(call.input(slot)->dtype);
  };
  const tops_dtype dtype = dtype_attr_or(call, is_real(kOn) || is_real(kOff) ? TOPS_FLOAT32 : TOPS_INT64);
  for (const int slot : {kOn, kOff}) {
    const char* name = slot == kOn ? "on" : "off";
    if (call.input(slot) == nullptr) continue;
    if (!is_scalar(*call.input(slot))) fail(TOPS_ERROR_SLOTS, name, " must be a scalar");
    type_fill_value(call, slot, name, dtype);
  }
  Dims shape = shape_of(indices);
  shape.push_back(classes);
  const int axis = resolve_axis(call.attr("axis").integer, shape);
  shape.pop_back();
  shape.insert(axis, classes);
  call.set_output(0, dtype, shape);
}

void one_hot_forward(Call call) {
  const Steps steps(call);
  const tops_operand& out = *call.output();
  const int axis = resolve_axis(call.attr("axis").integer, shape_of(out));
  const tops_operand count = scalar_operand(out.shape[axis]);
  View classes(*call.temporary(TOPS_INT64, {out.shape[axis]}));
  call.run("arange", {&count}, classes.operand());
  Value chosen = nullptr;
  if (call.flag("ignore_out_of_range")) {
    const Value wide = steps.apply(TOPS_INT64, "cast", {call.input(kIndices)}, {flag_attr("saturate")});
    chosen = steps.apply(TOPS_INT64, "add", {wide, &count});
    call.run("where", {steps.apply(TOPS_BOOL, "less", {wide, zero()}), chosen, wide}, chosen);
  } else {
    chosen = call.temporary(TOPS_INT64, shape_of(*call.input(kIndices)));
    call.run("take", {classes.operand(), call.input(kIndices)}, chosen);
  }
  while (classes.shape.rank() < out.rank - axis) classes.insert(1);
  const Value is_on =
      steps.apply(TOPS_BOOL, "equal", {View(*chosen).insert(axis).operand(), classes.operand()});
  const auto element = [&](int slot, Value otherwise) {
    return steps.apply(out.dtype, "cast", {call.input(slot) != nullptr ? call.input(slot) : otherwise});
  };
  call.run("where", {is_on, element(kOn, one()), element(kOff, zero())}, &out);
}

}  // namespace

void add_one_hot(Catalogue& catalogue) {
  catalogue.add(
      "indexing",
      {.name = "one_hot",
       .doc = "A new axis with an element for each class, which is on at the index and off elsewhere: [2, 0] "
              "with 3 classes gives [[0, 0, 1], [1, 0, 0]].",
       .inputs = {Slot("indices", "Integers. A negative one counts from the end."),
                  Slot("on", "A scalar. Omitted: 1.").optional(),
                  Slot("off", "A scalar. Omitted: 0.").optional()},
       .outputs = {Slot("out")},
       .attrs = {required(open_attr("classes", TOPS_ATTR_INT, "The extent of the new axis, 1 or more.")),
                 integer("axis", -1, "Where the new axis is in the result."),
                 open_attr("dtype", TOPS_ATTR_DTYPE,
                           "The result's type. Omitted: float32 if on or off is a float, else int64."),
                 flag("ignore_out_of_range",
                      "Whether an index that is out of range leaves every class off, as in ONNX. Otherwise "
                      "it is an error.")},
       .infer = entry<infer_one_hot>,
       .forward = entry<one_hot_forward>});
}

}  // namespace tops::ops
