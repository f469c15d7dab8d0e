// Plans the launches of a running sum or product.
#include <cmath>

#include "backends/common/general_calls.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/variants.h"
#include "base/checked.h"
#include "layout/lines.h"
#include "layout/scan.h"

namespace tops::gpu {
namespace {

struct Scan {
  Call call;
  std::string of_totals;  // the kernel for the levels above the elements
  int64_t sums_bytes;

  void level(const std::string& kernel, ScanArgs args, BufferList buffers) const {
    args.pieces = ceil_div(args.length, kScanPiece);
    const int64_t items = args.line_count * args.pieces;
    const Grid grid = {ceil_div(items, kBlockThreads)};
    if (args.pieces > 1) {
      buffers[ScanArgs::kSums] = scratch(call, items, sums_bytes);
      args.writes = 0;
      launch(call, kernel, grid, args, buffers);
      ScanArgs above = args;
      above.length = args.pieces;
      above.across = 1;
      BufferList totals;
      totals[ScanArgs::kTerms] = buffers[ScanArgs::kSums];
      level(of_totals, above, totals);
    }
    args.writes = 1;
    launch(call, kernel, grid, args, buffers);
  }
};

template <bool Multiplies> void scan(Call call) {
  const tops_operand& x = *call.input(0);
  const tops_dtype type = accumulator_for(x, call.output()->dtype);
  const char* formula =
      is_float(type) ? (Multiplies ? "Product" : "RunningTotal") : (Multiplies ? "IntegerProduct" : "Total");
  const int axis = axis_of(call);
  View part = scanned_part(call, axis, Multiplies ? 1 : 0);
  const tops_operand& out = *part.operand();
  const int64_t count = element_count(part.shape);
  if (count == 0) return;
  const Lines lines(part.shape, axis, {&out, &x});
  ScanArgs args = {{},
                   {format_of(out), format_of(x)},
                   {lines.steps[0], lines.steps[1]},
                   lines.count(),
                   x.shape[axis],
                   0,
                   0,
                   0};
  describe(lines.nest, args.lines);
  args.across = std::abs(lines.steps[0]) != 1 ? 1 : 0;
  Scan{call, instance("ScanTotals", formula, type_name(type)), 3 * lane_bytes(type)}.level(
      instance("ScanElements", formula, type_name(type), single_port(x, count), single_port(out, count)),
      args, {buffer_of(out), buffer_of(x)});
}

void product_gradient(Call call) {
  View reached = reached_gradient(call);
  const std::array operands = {call.input_grad(0), call.input(0), reached.operand()};
  const Lines lines(reached.shape, axis_of(call), {operands[0], operands[1], operands[2]});
  const int64_t count = element_count(reached.shape);
  const tops_dtype type = working_float(call);
  ProductGradientArgs args = {};
  BufferList buffers;
  describe(lines.nest, args.lines);
  for (size_t n = 0; n < operands.size(); ++n) {
    args.formats[n] = format_of(*operands[n]);
    args.steps[n] = lines.steps[n];
    buffers[n] = buffer_of(*operands[n]);
  }
  args.line_count = lines.count();
  args.length = reached.shape[axis_of(call)];
  // A thread then has no more pieces to join than elements to walk.
  args.piece_length = std::max<int64_t>(kScanPiece, static_cast<int64_t>(std::sqrt(args.length)));
  args.pieces = ceil_div(args.length, args.piece_length);
  const int64_t items = args.line_count * args.pieces;
  buffers[ProductGradientArgs::kPieces] = scratch(call, items, 4 * lane_bytes(type));
  buffers[ProductGradientArgs::kProducts] = scratch(call, count, 2 * lane_bytes(type));
  const std::string kernel = instance("ProductGradient", type_name(type), single_port(*operands[0], count),
                                      single_port(*operands[1], count), single_port(*operands[2], count));
  for (args.writes = args.pieces > 1 ? 0 : 1; args.writes <= 1; ++args.writes)
    launch(call, kernel, {ceil_div(items, kBlockThreads)}, args, buffers);
}

constexpr std::array kKernels = {gpu_kernel<scan<false>>("cumulative_sum"),
                                 gpu_kernel<scan<true>, product_gradient>("cumulative_prod")};

}  // namespace

std::span<const tops_kernel> scan_kernels() { return kKernels; }

}  // namespace tops::gpu
