// nonzero and histogram.
#include "backends/common/general_calls.h"
#include "backends/common/search_call.h"
#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/kernels.h"
#include "base/checked.h"

namespace tops::gpu {
namespace {

CountArgs count_args(const tops_operand& x, bool keeps_axes) {
  LoopNest nest(shape_of(x));
  nest.add_operand(strides_of(x));
  if (!keeps_axes) {
    nest.sort_by(0);
    nest.merge();
    nest.pad_to(1);
  }
  CountArgs args = {};
  describe(nest, args.nest);
  args.formats[CountArgs::kX] = format_of(x);
  args.count = nest.count();
  return args;
}

void nonzero(Call call) {
  const tops_operand& mask = row_major_as(call, *call.input(0), TOPS_BOOL);
  CountArgs args = count_args(mask, true);
  View flat(mask);
  flat.shape = {args.count};
  flat.strides = {1};
  const tops_operand* ranks = call.temporary(TOPS_INT64, flat.shape);
  call.run("cumulative_sum", {flat.operand()}, ranks);
  if (args.count > 0)
    args.found = read_int64(call, buffer_of(*View(*ranks).slice(0, args.count - 1, 1).operand()));
  const tops_operand* out = call.allocate_output(0, {mask.rank, args.found});
  if (args.found == 0) return;
  launch(call, "WriteCoordinates", {ceil_div(args.count, kBlockThreads)}, args,
         {buffer_of(*out), buffer_of(mask), buffer_of(*ranks)});
}

void histogram(Call call) {
  constexpr int64_t kAllCopiesBins = 1 << 16;
  if (histogram_edges(call) != nullptr) return histogram_by_edges(call);
  const tops_operand& x = *call.input(0);
  const tops_operand& out = *call.output();
  CountArgs args = count_args(x, false);
  if (args.count == 0) return fill(call, out, 0);
  const tops_operand low = histogram_bound(call, "min");
  const tops_operand high = histogram_bound(call, "max");
  if (histogram_weights(call) != nullptr) {
    const tops_operand bins = scalar_operand(out.shape[0]);
    const tops_operand* places = call.temporary(TOPS_INT64, shape_of(x));
    map(call, {"V(Bins::between(x[1].value, x[2].value, int64_t(x[3].value)).of(x[0].value))", TOPS_FLOAT64},
        std::array{places}, std::array{&x, &low, &high, &bins});
    return add_to_bins(call, *places, 0);
  }
  args.formats[CountArgs::kLow] = format_of(low);
  args.formats[CountArgs::kHigh] = format_of(high);
  args.bins = out.shape[0];
  const int64_t blocks = ceil_div(args.count, kBlockThreads);
  args.copies = std::clamp<int64_t>(kAllCopiesBins / args.bins, 1, blocks);
  const tops_operand* counts = call.temporary(TOPS_INT64, {args.copies, args.bins});
  fill(call, *counts, 0);
  launch(call, instance("CountInBins", single_port(x, args.count)), {blocks}, args,
         {buffer_of(*counts), buffer_of(x), buffer_of(low), buffer_of(high)});
  call.run("sum", {counts}, &out, {integer_attr("axes", TOPS_ATTR_INT, 0)});
}

constexpr std::array kKernels = {gpu_kernel<nonzero>("nonzero"), gpu_kernel<histogram>("histogram")};

}  // namespace

void add_count(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
