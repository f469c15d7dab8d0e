// searchsorted, and the ops that are made of it, of sorts and of gathers: unique, repeat_interleave and
// quantile.
#include "backends/common/quantile_call.h"
#include "backends/common/repeat_call.h"
#include "backends/common/search_call.h"
#include "backends/common/unique_call.h"
#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/kernels.h"
#include "base/checked.h"

namespace tops::gpu {
namespace {

const char* searchsorted(Call call) {
  check_types(call);
  if (const char* reason = unplain_search(call)) return reason;
  const tops_operand& x = *call.input(0);
  const tops_operand& values = *call.input(1);
  const tops_operand& out = *call.output();
  LoopNest nest(shape_of(out));
  nest.add_operand(strides_of(out));
  nest.add_operand(broadcast_strides(values, out.rank));
  nest.add_operand(searched_line_strides(call));
  nest.sort_by(IndexArgs::kDense);
  nest.merge();
  nest.pad_to(1);
  IndexArgs args = {};
  describe(nest, args.nest);
  args.formats[IndexArgs::kIndices] = format_of(values);
  args.formats[IndexArgs::kTable] = format_of(x);
  args.count = nest.count();
  args.extent = x.shape[x.rank - 1];
  args.stride = x.strides[x.rank - 1];
  const int64_t most = std::max({args.count, args.extent, reach_of(x), reach_of(values), reach_of(out)});
  launch(call,
         instance("SearchSorted", single_port(x, args.count), single_port(values, args.count),
                  index_name(most), call.attr("side").integer != 0 ? "true" : "false"),
         {ceil_div(args.count, kBlockThreads)}, args, {buffer_of(out), buffer_of(values), buffer_of(x)});
  return nullptr;
}

struct Slices {
  // Each column is replaced by its elements' ranks, which are small enough for two columns to be joined in
  // one. So a round of launches halves the width.
  static const tops_operand* order_rows(Call call, View rows) {
    const int64_t count = rows.shape[0];
    const tops_operand radix = scalar_operand(count);
    View columns = rows.transpose(0, 1);
    while (columns.shape[0] > 1) {
      checked_mul(count, count, "the square of the number of slices");
      const tops_operand* own = columns.operand();
      const tops_operand* sorted = nested_result(call, "sort", {own}, own->dtype, columns.shape);
      const View ranks(*nested_result(call, "searchsorted", {sorted, own}, TOPS_INT64, columns.shape));
      const auto every_other = [&](int64_t first) {
        View view = View(ranks).slice(0, first, (ranks.shape[0] + 1 - first) / 2);
        view.strides[0] *= 2;
        return view;
      };
      View even = every_other(0);
      View odd = every_other(1);
      columns = View(*nested_result(call, "multiply", {even.operand(), &radix}, TOPS_INT64, even.shape));
      View paired = View(columns).slice(0, 0, odd.shape[0]);
      call.run("add", {paired.operand(), odd.operand()}, paired.operand());
    }
    return nested_result(call, "argsort", {columns.erase(0).operand()}, TOPS_INT64, {count});
  }

  static int64_t read(Call call, const tops_operand& number) { return read_int64(call, buffer_of(number)); }
};

int64_t total_of(Call call, const tops_operand& counts) {
  if (counts.shape[0] == 0) return 0;
  const auto over_all = [&](const char* op) {
    return read_int64(call, buffer_of(*nested_result(call, op, {&counts}, TOPS_INT64, {})));
  };
  check_repeats(over_all("min"));
  checked_mul(over_all("max"), counts.shape[0], "the greatest of repeats times their number");
  return over_all("sum");
}

void find_sources(Call call, const tops_operand& counts, const tops_operand& sources) {
  const tops_operand stop = scalar_operand(sources.shape[0]);
  call.run("searchsorted",
           {nested_result(call, "cumulative_sum", {&counts}, TOPS_INT64, shape_of(counts)),
            nested_result(call, "arange", {&stop}, TOPS_INT64, shape_of(sources))},
           &sources, {string_attr("side", "right")});
}

void repeat_interleave(Call call) {
  const RepeatedAxis repeated(call);
  const tops_operand& counts = repeat_counts(call, repeated);
  Dims shape = repeated.shape;
  const int64_t total = shape[repeated.axis] = total_of(call, counts);
  const tops_operand* out = call.allocate_output(0, shape);
  if (element_count(shape) == 0) return;
  View x = repeated.is_flat ? flattened(call, *call.input(0)) : View(*call.input(0));
  call.run("take_along_axis",
           {x.operand(), repeat_sources(call, repeated, counts, total, find_sources).operand()}, out,
           {axis_attr(repeated.axis)});
}

struct Quantiles {
  static Places place(Call call, int64_t length) {
    const int64_t count = element_count(shape_of(*call.input(1)));
    const Places places = {call.temporary(TOPS_INT64, {checked_mul(2, count, "the number of ranks")}),
                           call.temporary(working_float(call), {count})};
    const tops_operand extent = scalar_operand(length);
    const std::array inputs = {call.input(1), &extent};
    const Options method = {{static_cast<int32_t>(call.attr("method").integer)}};
    const auto member = [](const char* name) {
      return concat("V(QuantilePlace::of(x[0].value, int64_t(x[1].value), args.options.at[0]).", name, ")");
    };
    map(call, {concat("Pair<V>{", member("lower"), ", ", member("upper"), "}"), TOPS_FLOAT64, method},
        std::array{View(*places.ranks).slice(0, 0, count).operand(),
                   View(*places.ranks).slice(0, count, count).operand()},
        inputs);
    map(call, {member("fraction"), TOPS_FLOAT64, method}, std::array{places.fractions}, inputs);
    return places;
  }

  static constexpr auto pick = pick_by_sorting;

  static void interpolate(Call call, OperandList inputs) {
    map(call, {"between_ranks(x[0], x[1], x[2])", holding_float(inputs[0]->dtype, inputs[2]->dtype)},
        std::array{call.output()}, inputs);
  }
};

constexpr std::array kKernels = {
    kernel("searchsorted", or_declines<searchsorted>, nullptr), gpu_kernel<unique_rows<Slices>>("unique"),
    taking_complex(
        gpu_kernel<repeat_interleave, repeat_interleave_backward<find_sources>>("repeat_interleave")),
    gpu_kernel<quantile<Quantiles>, quantile_backward<Quantiles>>("quantile")};

}  // namespace

void add_ordered(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
