// max_pool and average_pool. Both are done one axis at a time, as reductions of views, and padding is never
// stored.
#include "base/checked.h"
#include "ops/common.h"
#include "ops/conv/geometry/windows.h"
#include "ops/geometry/pieces.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

// Neighbouring windows along one axis that have the same elements inside the image.
struct Run {
  int64_t first_position;
  int64_t positions;
  int64_t first_pixel;
  int64_t kernel_elements;
  int64_t padded_kernel_elements;  // with those in the padding
};

using Wide = unsigned __int128;

// The sum of floor((start + i step) / unit) for i below `count`, modulo 2^128, in the steps of Euclid's
// algorithm.
Wide sum_of_floors(Wide count, Wide start, Wide step, Wide unit) {
  if (count == 0) return 0;
  const Wide top = start % unit + step % unit * count;
  return start / unit * count + step / unit * (count * (count - 1) / 2) +
         sum_of_floors(top / unit, top % unit, unit, step % unit);
}

class Pooling {
 public:
  explicit Pooling(Call call) : call_(call), windows_(Windows::pooling(call, spatial(*call.input(0)))) {}

  int rank() const { return windows_.rank(); }

  // It visits no window but the first and the last, since there may be 2^63 of them.
  void require_elements(int axis) const {
    const int64_t positions = windows_.positions[axis];
    for (const int64_t position : {int64_t{0}, positions - 1}) {
      if (windows_.inside(axis, position).kernel_elements == 0)
        fail(TOPS_ERROR_SHAPE, "window ", position, " along axis ", axis + 2, " has no element of x");
    }
    // A window between them misses x altogether if its start, modulo the dilation, is past x's end.
    const int64_t unit = windows_.dilation[axis];
    const int64_t gap = unit - windows_.image[axis];
    const Wide start = unit - windows_.before[axis] % unit;
    const Wide step = windows_.stride[axis];
    if (gap > 0 &&
        sum_of_floors(positions, start + gap, step, unit) != sum_of_floors(positions, start, step, unit))
      fail(TOPS_ERROR_SHAPE, "a window along axis ", axis + 2,
           " has no element of x: its dilation steps over all ", windows_.image[axis]);
  }

  template <class Visit> void for_each_run(int axis, Visit visit) const {
    const int64_t image = windows_.image[axis];
    for (int64_t position = 0; position < windows_.positions[axis];) {
      const auto [first_pixel, kernel_elements] = windows_.inside(axis, position);
      const int64_t positions = kernel_elements == windows_.kernel[axis]
                                    ? (image - first_pixel - windows_.span(axis)) / windows_.stride[axis] + 1
                                    : 1;
      visit(Run{position, positions, first_pixel, kernel_elements,
                windows_.kernel_elements_before(axis, position, image + windows_.after[axis])});
      position += positions;
    }
  }

  // x's shape, once the axes from `first` to before `end` are pooled.
  Dims shape(int first, int end) const {
    Dims extents = shape_of(*call_.input(0));
    for (int axis = first; axis < end; ++axis) extents[axis + 2] = windows_.positions[axis];
    return extents;
  }

  // A view in which `axis` indexes a window's elements, and a new axis after it indexes the run's windows.
  View unfolded(const tops_operand& image, int axis, const Run& run) const {
    View view(image);
    const int64_t step = view.strides[axis + 2];
    view.slice(axis + 2, run.first_pixel, run.kernel_elements).insert(axis + 3, run.positions);
    // A stride or dilation that is never applied may be large enough to overflow.
    if (run.kernel_elements > 1) view.strides[axis + 2] = step * windows_.dilation[axis];
    if (run.positions > 1) view.strides[axis + 3] = step * windows_.stride[axis];
    return view;
  }

  static View part(const tops_operand& pooled, int axis, const Run& run) {
    return View(pooled).slice(axis + 2, run.first_position, run.positions);
  }

  void take_maxima(const tops_operand& from, int axis, const tops_operand& to) const {
    for_each_run(axis, [&](const Run& run) {
      call_.run("max", {unfolded(from, axis, run).operand()}, part(to, axis, run).operand(),
                {list_attr("axes", {axis + 2})});
    });
  }

  // Where along the axis each window's first maximum is.
  Value find_maxima(const tops_operand& from, int axis, const Dims& pooled) const {
    const Value found = call_.temporary(TOPS_INT64, pooled);
    for_each_run(axis, [&](const Run& run) {
      View to = part(*found, axis, run);
      call_.run("argmax", {unfolded(from, axis, run).operand()}, to.operand(), {axis_attr(axis + 2)});
      const tops_operand dilation = scalar_operand(windows_.dilation.data()[axis]);
      if (windows_.dilation[axis] != 1) call_.run("multiply", {to.operand(), &dilation}, to.operand());
      View starts = progression(call_, run.first_pixel, windows_.stride[axis], run.positions, rank() - axis);
      call_.run("add", {to.operand(), starts.operand()}, to.operand());
    });
    return found;
  }

  // The maxima along all the axes after each one. The last axis is pooled first, so that a search of these
  // finds the first maximum in row-major order.
  std::array<Value, 3> partial_maxima() const {
    std::array<Value, 3> images = {};
    images[rank() - 1] = call_.input(0);
    for (int axis = rank() - 1; axis > 0; --axis) {
      images[axis - 1] = call_.temporary(images[axis]->dtype, shape(axis, rank()));
      take_maxima(*images[axis], axis, *images[axis - 1]);
    }
    return images;
  }

  void write_indices(const tops_operand& to) const {
    const std::array<Value, 3> images = partial_maxima();
    Value indices = nullptr;
    int64_t step = 1;
    for (int axis = rank() - 1; axis >= 0; step *= windows_.image[axis--]) {
      const Value found = find_maxima(*images[axis], axis, shape(axis, rank()));
      if (indices != nullptr) {
        const Value within = call_.temporary(TOPS_INT64, shape_of(*found));
        call_.run("take_along_axis", {indices, found}, within, {axis_attr(axis + 2)});
        const tops_operand factor = scalar_operand(step);
        call_.run("multiply", {found, &factor}, found);
        call_.run("add", {found, within}, found);
      }
      indices = found;
    }
    call_.run("cast", {indices}, &to);
  }

  void take_means(const tops_operand& from, int axis, const tops_operand& to) const {
    for_each_run(axis, [&](const Run& run) {
      View means = part(to, axis, run);
      call_.run("mean", {unfolded(from, axis, run).operand()}, means.operand(),
                {list_attr("axes", {axis + 2}), dtype_attr(to.dtype)});
      const double filled = static_cast<double>(run.kernel_elements) / divisor(run);
      const tops_operand factor = scalar_operand(filled);
      if (filled != 1) call_.run("multiply", {means.operand(), &factor}, means.operand());
    });
  }

  void means_backward(const tops_operand& g, int axis, const tops_operand& to) const {
    const Value shares = call_.temporary(g.dtype, shape_of(g));
    fill(call_, to, 0);
    for_each_run(axis, [&](const Run& run) {
      const double count = divisor(run);
      const tops_operand by = scalar_operand(count);
      View share = part(*shares, axis, run);
      call_.run("divide", {part(g, axis, run).operand(), &by}, share.operand());
      share.insert(axis + 2);
      // Windows that overlap are added to one element of each at a time.
      const bool overlap = run.positions > 1 && windows_.span(axis) > windows_.stride[axis];
      const int64_t at_once = overlap ? 1 : run.kernel_elements;
      for (int64_t kernel_element = 0; kernel_element < run.kernel_elements;
           kernel_element = next_piece(call_, kernel_element, at_once, run.kernel_elements)) {
        View pixels = unfolded(to, axis, run).slice(axis + 2, kernel_element, at_once);
        call_.run("add", {pixels.operand(), share.operand()}, pixels.operand());
      }
    });
  }

 private:
  double divisor(const Run& run) const {
    return static_cast<double>(call_.flag("count_include_pad") ? run.padded_kernel_elements
                                                               : run.kernel_elements);
  }

  Call call_;
  Windows windows_;
};

template <bool Averages> void infer(Call call) {
  const tops_operand& x = *call.input(0);
  if (Averages) require_float(x, "x");
  require_image(x);
  const Pooling pooling(call);
  for (int axis = 0; axis < pooling.rank(); ++axis) pooling.require_elements(axis);
  call.set_output(0, x.dtype, pooling.shape(0, pooling.rank()));
  if (!Averages) call.set_output(1, TOPS_INT64, pooling.shape(0, pooling.rank()));
}

// The last axis comes last: its windows are the slowest to read, and by then few are left.
template <bool Averages> void forward(Call call) {
  const Pooling pooling(call);
  const tops_operand& out = *call.output();
  const tops_dtype type = Averages ? working_float(call) : out.dtype;
  Value x = call.input(0);
  for (int axis = 0; axis < pooling.rank(); ++axis) {
    const Value next =
        destination_of(call, out, type, pooling.shape(0, axis + 1), axis + 1 == pooling.rank());
    Averages ? pooling.take_means(*x, axis, *next) : pooling.take_maxima(*x, axis, *next);
    x = next;
  }
  if (x != &out) call.run("cast", {x}, &out);
  if (!Averages && call.output(1) != nullptr) pooling.write_indices(*call.output(1));
}

template <bool Averages> void backward(Call call) {
  const Pooling pooling(call);
  const Steps steps(call);
  const int rank = pooling.rank();
  const std::array<Value, 3> images = Averages ? std::array<Value, 3>{} : pooling.partial_maxima();
  const tops_operand& to = *call.input_grad(0);
  Value g = steps.widened(call.output_grad());
  for (int axis = 0; axis < rank; ++axis) {
    const Value next =
        destination_of(call, to, steps.type(), pooling.shape(axis + 1, rank), axis + 1 == rank);
    if (Averages) {
      pooling.means_backward(*g, axis, *next);
    } else {
      const Value found = pooling.find_maxima(*images[axis], axis, shape_of(*g));
      fill(call, *next, 0);
      call.run("scatter_add", {next, found, g}, next, {axis_attr(axis + 2)});
    }
    g = next;
  }
  if (g != &to) call.run("cast", {g}, &to);
}

template <bool Averages> Op pool(const char* name, const char* doc) {
  return {
      .name = name,
      .doc = doc,
      .inputs = {Slot("x", "[batch, channels, ...], with 1 to 3 spatial axes.")
                     .gradient(Averages ? Needs{.input_shapes = bit(0)} : Needs{.inputs = bit(0)})},
      .outputs = {output("Of x's type.")},
      .attrs = {required(open_attr("kernel", TOPS_ATTR_INTS,
                                   "A window's extents: one entry, or one for each spatial axis.")),
                open_attr(
                    "stride", TOPS_ATTR_INTS,
                    "The step from one window to the next, given as kernel is. Omitted: the same as kernel."),
                open_attr("padding", TOPS_ATTR_INTS, "As for conv. Every window must hold an element of x."),
                open_attr("dilation", TOPS_ATTR_INTS, "As for conv."),
                flag("ceil_mode",
                     "Whether a last window may run past the padding, if it starts before the end of x.")},
      .bounds = Averages ? ErrorBounds{48, 16} : ErrorBounds{0, 6},
      .accuracy = concat(
          kAtTerms,
          (Averages ? " The gradient's bound grows in proportion past 8 windows that overlap along an axis."
                    : "")),
      .infer = entry<infer<Averages>>,
      .forward = entry<forward<Averages>>,
      .backward = entry<backward<Averages>>,
      .layouts = kImageLayouts};
}

}  // namespace

void add_pooling(Catalogue& catalogue) {
  Op greatest = pool<false>("max_pool",
                            "The greatest element of each window. Its gradient goes to the first such "
                            "element, or to the first NaN.");
  greatest.outputs.push_back(
      Slot("indices", "int64: the row-major position of that element within its channel of x.").optional());
  catalogue.add("network", std::move(greatest));
  Op average = pool<true>("average_pool", "The mean of each window.");
  average.attrs.push_back(
      flag("count_include_pad", "Whether padding counts as zeros, or is left out.", true));
  catalogue.add("network", std::move(average));
}

}  // namespace tops::ops
