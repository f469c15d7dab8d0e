// pad, as a series of copies within the output.
#include "base/checked.h"
#include "layout/broadcast.h"
#include "ops/common.h"
#include "ops/ops.h"
#include "ops/scalars.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

enum Mode { kConstant, kReplicate, kReflect, kSymmetric, kCircular };

enum class Order { Forward, Reverse };

// One copy within the output, which lengthens what is filled along an axis.
struct Extension {
  View to;
  View from;  // for kReplicate, one element along the axis
};

class Padding {
 public:
  explicit Padding(Call call)
      : mode(static_cast<Mode>(call.attr("mode").integer)),
        before_(widths(call, "before")),
        after_(widths(call, "after")),
        kept_(shape_of(*call.input(0))) {
    for (int axis = 0; axis < kept_.rank(); ++axis) {
      const auto cut = [&](const Dims& side) { return std::clamp<int64_t>(side[axis], -kept_[axis] - 1, 0); };
      kept_[axis] = checked_add(kept_[axis] + cut(before_), cut(after_), "a cut extent");
      if (kept_[axis] < 0) {
        fail(TOPS_ERROR_SHAPE, "before is ", before_, " and after is ", after_,
             ", which cut more than shape ", shape_of(*call.input(0)), " has");
      }
      shape.push_back(checked_add(checked_add(kept_[axis], added(before_, axis), "a padded extent"),
                                  added(after_, axis), "a padded extent"));
      if (mode != kConstant && kept_[axis] == 0 && shape[axis] != 0) {
        fail(TOPS_ERROR_SHAPE, "axis ", axis, " has no element to repeat in its padding");
      }
    }
  }

  bool cuts(const tops_operand& x) const { return kept_ != shape_of(x); }

  // What is not cut off x, and where it lies in the output.
  View in_input(const tops_operand& x) const { return inner(View(x), 0, -1); }
  View in_output(const tops_operand& out) const { return inner(View(out), 0, 1); }

  // In order, the extensions fill all of `out` but that part.
  template <class Visit> void for_each_extension(const tops_operand& out, Order order, Visit visit) const {
    for (int n = 0, ends = 2 * shape.rank(); n < ends; ++n) {
      const int end = order == Order::Forward ? n : ends - 1 - n;
      const int axis = end / 2;
      View line = inner(View(out), axis + 1, 1);
      if (end % 2 == 1) line.flip(axis);
      const int64_t width = added(end % 2 == 1 ? after_ : before_, axis);
      int steps = 0;
      while (filled(axis, width, steps) < width) ++steps;
      for (int step = 0; step < steps; ++step)
        visit(extension(line, axis, width, order == Order::Forward ? step : steps - 1 - step));
    }
  }

  Mode mode;
  Dims shape;

 private:
  static Dims widths(Call call, const char* name) {
    const tops_attr* list = call.find_attr(name);
    Dims given = list != nullptr ? Dims(list->list, list->count) : Dims();
    const Dims own = shape_of(*call.input(0));
    if (given.rank() > own.rank())
      fail(TOPS_ERROR_SHAPE, name, " is ", given, ", which is more axes than shape ", own, " has");
    while (given.rank() < own.rank()) given.insert(0, 0);
    return given;
  }

  static int64_t added(const Dims& side, int axis) { return std::max<int64_t>(side[axis], 0); }

  View inner(View view, int first_axis, int sign) const {
    for (int axis = first_axis; axis < kept_.rank(); ++axis)
      view.slice(axis, std::max<int64_t>(sign * before_[axis], 0), kept_[axis]);
    return view;
  }

  bool repeats_one(int axis) const { return mode == kConstant || mode == kReplicate || kept_[axis] == 1; }
  int64_t skipped() const { return mode == kReflect ? 1 : 0; }

  // How much of the padding `width` at the start of an axis is filled after `steps` copies. What is filled is
  // copied in whole periods, so it doubles.
  int64_t filled(int axis, int64_t width, int steps) const {
    if (steps == 0) return 0;
    if (repeats_one(axis)) return width;
    const int64_t before = filled(axis, width, steps - 1);
    return before + std::min(width - before, before + kept_[axis] - skipped());
  }

  Extension extension(const View& line, int axis, int64_t width, int step) const {
    const int64_t done = filled(axis, width, step);
    const int64_t count = filled(axis, width, step + 1) - done;
    View from = line;
    if (repeats_one(axis)) {
      from.slice(axis, width, 1);
    } else if (mode == kCircular) {
      from.slice(axis, width + kept_[axis] - count, count);
    } else {
      from.slice(axis, width - done + skipped(), count).flip(axis);
    }
    return {View(line).slice(axis, width - done - count, count), from};
  }

  Dims before_;
  Dims after_;
  Dims kept_;
};

void infer_pad(Call call) {
  const Padding padding(call);
  if (const Value value = call.input(1)) {
    if (!is_scalar(*value)) fail(TOPS_ERROR_SLOTS, "value must be a scalar");
    if (padding.mode != kConstant) fail(TOPS_ERROR_ARGUMENT, "value is given, but mode is not constant");
    if (call.find_attr("before") == nullptr && call.find_attr("after") == nullptr) {
      fail(TOPS_ERROR_ARGUMENT, "value is given, but no width: those are the attributes before and after");
    }
    type_fill_value(call, 1, "value", call.input(0)->dtype);
  }
  call.set_output(0, call.input(0)->dtype, padding.shape);
}

void pad_forward(Call call) {
  const Padding padding(call);
  const Value value = call.input(1) != nullptr ? call.input(1) : zero();
  call.run("cast", {padding.in_input(*call.input(0)).operand()}, padding.in_output(*call.output()).operand());
  padding.for_each_extension(*call.output(), Order::Forward, [&](Extension each) {
    call.run("cast", {padding.mode == kConstant ? value : each.from.operand()}, each.to.operand());
  });
}

// The copies are undone from the last, and each adds to where it came from.
void pad_backward(Call call) {
  const Padding padding(call);
  const tops_operand& to = *call.input_grad(0);
  Value g = call.output_grad();
  if (padding.mode != kConstant) {
    const Steps steps(call);
    g = steps.apply(is_complex(g->dtype) ? complex_type(steps.type()) : steps.type(), "cast", {g});
    padding.for_each_extension(*g, Order::Reverse, [&](Extension each) {
      Value part = each.to.operand();
      if (each.to.shape != each.from.shape) {
        part = call.temporary(g->dtype, each.from.shape);
        sum_to(call, *each.to.operand(), *part);
      }
      call.run("add", {each.from.operand(), part}, each.from.operand());
    });
  }
  if (padding.cuts(to)) fill(call, to, 0);
  call.run("cast", {padding.in_output(*g).operand()}, padding.in_input(to).operand());
}

}  // namespace

void add_pad(Catalogue& catalogue) {
  catalogue.add(
      "building",
      {.name = "pad",
       .doc = "x with elements added at the ends of its axes. A negative width removes elements, which is "
              "done before any are added.",
       .inputs = {Slot("x").gradient({.input_shapes = bit(0)}),
                  Slot("value",
                       "A scalar, for the constant mode. For integers it must be a whole number. Omitted: 0.")
                      .optional()},
       .outputs = {output()},
       .attrs = {open_attr("before", TOPS_ATTR_INTS,
                           "How many elements to add at the start of each axis. A short list applies to the "
                           "last axes. Omitted: none."),
                 open_attr("after", TOPS_ATTR_INTS,
                           "How many to add at the end of each axis, given as before is."),
                 choice("mode", "constant replicate reflect symmetric circular",
                        "How the padding is filled. After [1, 2, 3], constant adds the value, replicate adds "
                        "3 3 3, reflect 2 1 2, symmetric 3 2 1, and circular 1 2 3. Any width is allowed.")},
       .bounds = {0, 32},
       .accuracy = "The gradient's bound is measured at the sum of the magnitudes of the terms.",
       .infer = entry<infer_pad>,
       .forward = entry<pad_forward>,
       .backward = entry<pad_backward>,
       .layouts = {.forward = LayoutRule::Move}});
}

}  // namespace tops::ops
