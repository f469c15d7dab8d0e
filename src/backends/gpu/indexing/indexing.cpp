// take_along_axis and the scatters.
#include <bit>

#include "backends/common/general_calls.h"
#include "backends/common/scatter_call.h"
#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/gemm/matrix.h"
#include "backends/gpu/indexing/sort.h"
#include "backends/gpu/kernels.h"
#include "base/checked.h"

namespace tops::gpu {
namespace {

using Args = IndexArgs;

// The dense side, the indices and the table.
using Sides = std::array<View, 3>;

// Loops over `shape`, in which the table has stride 0 along the axis.
class Indexing {
 public:
  Indexing(Call call, const Dims& shape, Sides& sides) : nest(shape), sides_(sides) {
    const int axis = axis_of(call);
    args.extent = sides[Args::kTable].shape[axis];
    for (const int n : {Args::kDense, Args::kIndices, Args::kTable}) {
      const tops_operand& x = *sides[n].operand();
      Dims strides = broadcast_strides(x, shape.rank());
      if (n == Args::kTable) args.stride = std::exchange(strides[axis], 0);
      if (n == Args::kDense && shape[axis] == 1) args.dense_step = strides[axis];
      nest.add_operand(strides);
      args.formats[n] = format_of(x);
      buffers[n] = buffer_of(x);
    }
    buffers[Args::kFault] = fault_flag(call);
  }

  // Describes the nest, whose steps are packs if `may_pack` and an index stands for a contiguous row. Returns
  // their width.
  int64_t finish(bool may_pack) {
    nest.merge();
    nest.pad_to(1);
    const int last = nest.rank() - 1;
    int64_t width = may_pack && nest.stride(Args::kIndices, last) == 0
                        ? 16 / dtype_size(sides_[Args::kTable].operand()->dtype)
                        : 1;
    while (width > 1 && !fits(width)) width /= 2;
    describe(nest, args.nest);
    args.nest.axes[0] = axis_of(nest.extent(last) / width);
    for (int64_t& stride : args.nest.strides[0]) stride *= width;
    return width;
  }

  LoopNest nest;
  Args args = {};
  BufferList buffers;

 private:
  bool fits(int64_t width) {
    const auto is_packed = [&](int n) { return runs_are_packs(*sides_[n].operand(), nest, n, width); };
    return nest.extent(nest.rank() - 1) % width == 0 && args.stride % width == 0 &&
           args.dense_step % width == 0 && is_packed(Args::kDense) && is_packed(Args::kTable);
  }

  Sides& sides_;
};

// Pure moves go by element size.
tops_dtype moved_as(tops_dtype dtype) {
  return dtype == TOPS_BOOL ? dtype : unsigned_of_size(dtype_size(dtype));
}

// The indices as int64, without the repeats along any broadcast axis other than the op's.
View distinct_indices(Call call) {
  View indices(*call.input(1));
  for (int n = 0; n < indices.shape.rank(); ++n) {
    if (n != axis_of(call) && indices.strides[n] == 0) indices.shape[n] = 1;
  }
  return View(wide_indices(call, *indices.operand()));
}

void take_along_axis(Call call) {
  const tops_operand& out = *call.output();
  if (element_count(shape_of(out)) == 0) return;
  Sides sides = {View(out), distinct_indices(call), View(*call.input(0))};
  Indexing indexing(call, shape_of(out), sides);
  LoopNest& nest = indexing.nest;
  nest.sort_by(Args::kDense);
  const bool is_small = nest.count() < kMinSpecialised;
  const int64_t width = indexing.finish(!is_small);
  const int64_t most = std::max({nest.count(), reach(nest, 0), reach(nest, 1), reach(nest, 2)});
  const int64_t unroll = is_small ? 1 : 4;
  indexing.args.count = nest.count() / width;
  launch(call,
         instance("Take", type_name(moved_as(out.dtype)), is_small ? "int64_t" : index_name(most),
                  is_small ? 0 : rank_argument(nest), width, unroll),
         {ceil_div(indexing.args.count, unroll * kBlockThreads)}, indexing.args, indexing.buffers);
}

// A temporary with the shape of `x`, whose lines along `axis` are contiguous.
View new_lines(Call call, tops_dtype dtype, const tops_operand& x, int axis) {
  const View lines(*call.temporary(dtype, permuted(x, AxisSet{1} << axis).shape));
  View view = lines;
  view.shape = shape_of(x);
  view.strides.erase(x.rank - 1);
  view.strides.insert(axis, 1);
  return view;
}

// The elements that each line's indices name, in order, and where in the line each came from.
std::array<View, 2> sorted_indices(Call call, tops_dtype index_type) {
  const int axis = axis_of(call);
  View indices = distinct_indices(call);
  const auto lines = [&] { return new_lines(call, index_type, *indices.operand(), axis); };
  const int64_t extent = call.output()->shape[axis];
  const tops_operand bound = scalar_operand(extent);
  View elements = lines();
  map(call, {"V(least<uint64_t>(wrapped_index(x[0].value, x[1].value), x[1].value))", TOPS_INT64},
      std::array{elements.operand()}, std::array{indices.operand(), &bound});
  std::array sorted = {lines(), lines()};
  sort_lines(call, *elements.operand(), axis,
             {.bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(extent)))}, sorted[0].operand(),
             sorted[1].operand());
  return sorted;
}

// A launch with a thread for each line and each of `positions`.
void launch_on_lines(Call call, const std::string& kernel, Indexing& indexing, int64_t positions) {
  Args& args = indexing.args;
  args.positions = axis_of(positions);
  args.count = args.lines * positions;
  launch(call, kernel, {ceil_div(args.count, kBlockThreads)}, args, indexing.buffers);
}

// Totals the pieces of long runs, level by level. One that a line could hold only once saves nothing.
void total_pieces(Call call, const std::string& kernel, Indexing& indexing, int64_t sums_bytes) {
  Args& args = indexing.args;
  const auto pieces = [&](int level) { return ceil_div(args.length, int64_t{1} << level * kRunPieceBits); };
  int levels = 1;
  int64_t total = 0;
  for (; pieces(levels) > 2; total += pieces(levels++)) args.first_pieces[levels] = total;
  if (total > 0) indexing.buffers[Args::kTotals] = scratch(call, total * args.lines, sums_bytes);
  for (args.level = 1; args.level < levels; ++args.level)
    launch_on_lines(call, kernel, indexing, pieces(args.level));
}

// Updates the output. Each element's values are combined with it by a reduction of formula/statistics.h, in
// lanes of `type`. With no reduction, the last value stays.
void update(Call call, const char* reduction, tops_dtype type) {
  Dims shape = scattered_shape(call);
  const int64_t count = element_count(shape);
  if (count == 0) return;
  const int axis = axis_of(call);
  View values(*call.input(2));
  View out(*call.output());
  const tops_dtype dtype = call.output()->dtype;
  if (reduction == nullptr) {
    for (View* view : {&values, &out}) view->reinterpret(moved_as(dtype));
  }
  const std::string index =
      index_name(std::max({count, out.shape[axis], reach_of(*values.operand()), reach_of(*out.operand())}));
  auto [elements, sources] = sorted_indices(call, index == "int32_t" ? TOPS_UINT32 : TOPS_UINT64);

  const int64_t length = std::exchange(shape[axis], 1);
  Sides sides = {values, elements, out};
  Indexing indexing(call, shape, sides);
  // Threads go along the sorted lines, but first along the rows that one index stands for.
  int64_t row = 1;
  for (int n = shape.rank() - 1; n > axis && elements.shape[n] == 1; --n) row *= shape[n];
  const int64_t width = indexing.finish(count >= kMinSpecialised && row > 1);
  Args& args = indexing.args;
  args.length = length;
  args.lines = count / length / width;
  args.inner_lines = axis_of(row % width == 0 ? row / width : 1);
  indexing.buffers[Args::kSources] = buffer_of(sources);

  const auto port = [&](View& x) {
    return width > 1 ? port_name(*x.operand(), 1, true) : single_port(*x.operand(), count);
  };
  if (reduction == nullptr)
    return launch_on_lines(call, instance("Scatter", port(values), port(out), index, width), indexing,
                           length);
  const std::string kernel =
      instance("ScatterAdd", reduction, type_name(type), port(values), port(out), index, width);
  total_pieces(call, kernel, indexing, 3 * width * lane_bytes(type));
  args.writes = 1;
  launch_on_lines(call, kernel, indexing, length);
}

tops_dtype lanes_for(tops_dtype dtype) { return is_float(dtype) ? compute_float(dtype) : TOPS_UINT64; }

template <bool Adds> void scatter(Call call) {
  copy_unless_in_place(call);
  const tops_dtype dtype = call.output()->dtype;
  update(call, !Adds ? nullptr : is_float(dtype) ? "RunningTotal" : "Total", lanes_for(dtype));
}

struct Scatters {
  static void combine(Call call, ScatterReduction reduction) {
    start_scatter(call, *call.output());
    const tops_dtype dtype = call.output()->dtype;
    if (!is_extreme(reduction))
      return update(call, is_float(dtype) ? "Product" : "IntegerProduct", lanes_for(dtype));
    update(call, reduction == ScatterReduction::Max ? "Extreme<true>" : "Extreme<false>",
           is_signed(dtype) ? TOPS_INT64 : lanes_for(dtype));
  }

  // To know, the host would have to wait.
  static bool may_have_overflowed(Call /*call*/, const tops_operand& /*sums*/) { return true; }
};

constexpr std::array kKernels = {
    gpu_kernel<take_along_axis>("take_along_axis"), gpu_kernel<scatter<false>>("scatter"),
    gpu_kernel<scatter<true>>("scatter_add"), gpu_kernel<scatter_reduce<Scatters>>("scatter_reduce")};

}  // namespace

void add_indexing(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
