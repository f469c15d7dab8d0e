// take_along_axis and the scatters.
#include "backends/common/general_calls.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/sort.h"
#include "base/checked.h"

namespace tops::gpu {
namespace {

// A launch with a thread for each element of `shape`.
class Indexing {
 public:
  // The operands are in the order of IndexArgs. With `sorted`, the dense side too stands still along the
  // axis.
  Indexing(Call call, const Dims& shape, std::array<View, 3> operands, bool sorted)
      : call_(call), nest_(shape) {
    const int axis = axis_of(call);
    args_.length = shape[axis];
    args_.extent = std::exchange(operands[IndexArgs::kTable].shape[axis], 1);
    args_.stride = operands[IndexArgs::kTable].strides[axis];
    for (int n = 0; n < IndexArgs::kPlace; ++n) {
      const tops_operand& x = *operands[n].operand();
      Dims strides = broadcast_strides(x, shape.rank());
      if (sorted && n == IndexArgs::kDense) args_.dense_step = std::exchange(strides[axis], 0);
      nest_.add_operand(strides);
      args_.formats[n] = format_of(x);
      buffers_[n] = buffer_of(x);
    }
    Dims places = Dims::filled(nest_.rank(), 0);
    places[axis] = sorted ? 1 : 0;
    nest_.add_operand(places);
    if (!sorted) nest_.sort_by(IndexArgs::kDense);
    nest_.merge();
    nest_.pad_to(1);
    describe(nest_, args_.nest);
    args_.count = nest_.count();
    buffers_[IndexArgs::kFault] = fault_flag(call_);
  }

  const LoopNest& nest() const { return nest_; }
  void run(const std::string& kernel) const {
    launch(call_, kernel, {ceil_div(args_.count, kBlockThreads)}, args_, buffers_);
  }

 private:
  Call call_;
  LoopNest nest_;
  IndexArgs args_ = {};
  BufferList buffers_;
};

// Pure moves go by element size.
tops_dtype moved_as(tops_dtype dtype) {
  return dtype == TOPS_BOOL ? dtype : unsigned_of_size(dtype_size(dtype));
}

void take_along_axis(Call call) {
  const tops_operand& out = *call.output();
  const Indexing indexing(call, shape_of(out),
                          {View(out), View(wide_indices(call, *call.input(1))), View(*call.input(0))}, false);
  const LoopNest& nest = indexing.nest();
  const int64_t most = std::max({nest.count(), reach(nest, 0), reach(nest, 1), reach(nest, 2)});
  const bool is_small = nest.count() < kLeastSpecialised;
  indexing.run(instance("Take", type_name(moved_as(out.dtype)), is_small ? "int64_t" : index_name(most),
                        is_small ? 0 : rank_argument(nest)));
}

template <bool Adds> void scatter(Call call) {
  copy_unless_in_place(call);
  const Dims shape = scattered_shape(call);
  const int64_t count = element_count(shape);
  if (count == 0) return;
  const int axis = axis_of(call);
  View values(*call.input(2));
  View out(*call.output());
  const tops_dtype dtype = call.output()->dtype;
  if (!Adds) {
    for (View* view : {&values, &out}) view->reinterpret(moved_as(dtype));
  }
  const tops_operand extent = scalar_operand(out.shape[axis]);
  const View entries =
      sorted_entries(call, {"V(wrapped_index(x[0].value, x[1].value))", TOPS_INT64},
                     std::array{&wide_indices(call, *call.input(1)), &extent}, axis, shape[axis], false);
  const bool is_real = Adds && is_float(dtype);
  Indexing(call, shape, {values, entries, out}, true)
      .run(instance("Scatter",
                    is_real ? "RunningTotal"
                    : Adds  ? "Total"
                            : "Last",
                    type_name(is_real ? compute_float(dtype) : TOPS_UINT64),
                    single_port(*values.operand(), count), single_port(*out.operand(), count)));
}

constexpr std::array kKernels = {gpu_kernel<take_along_axis>("take_along_axis"),
                                 gpu_kernel<scatter<false>>("scatter"),
                                 gpu_kernel<scatter<true>>("scatter_add")};

}  // namespace

std::span<const tops_kernel> indexing_kernels() { return kKernels; }

}  // namespace tops::gpu
