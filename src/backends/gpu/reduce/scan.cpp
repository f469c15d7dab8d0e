#include "backends/gpu/reduce/scan.h"

#include <bit>
#include <cmath>

#include "backends/common/general_calls.h"
#include "backends/gpu/kernels.h"
#include "base/checked.h"
#include "layout/lines.h"
#include "ops/reduce/geometry/scan.h"

namespace tops::gpu {
namespace {

// Integers that wrap have the same low bits at any width.
tops_dtype scanned_as(const tops_operand& x, const tops_operand& out) {
  const tops_dtype type = accumulator_for(x, out.dtype);
  return is_integer(out.dtype) && dtype_size(out.dtype) <= 4 ? TOPS_UINT32 : type;
}

// Says how threads share a line, of which each takes `each` elements at a time.
void cut_into_pieces(ScanArgs& args, int64_t each) {
  // A line of several pieces is read twice, and every piece reads the totals of those before it.
  constexpr int64_t kMinPieceLength = 8192;
  constexpr int64_t kMaxPieces = 1024;
  const int64_t pieces = std::min(ceil_div(args.length, kMinPieceLength), kMaxPieces);
  args.piece_length =
      pieces == 1 ? args.length : round_up(ceil_div(args.length, pieces), each * kBlockThreads);
  args.pieces = ceil_div(args.length, args.piece_length);
  const int64_t team =
      std::min<int64_t>(ceil_div(args.length, each), args.across != 0 ? kWarp : kBlockThreads);
  args.team_bits = static_cast<int32_t>(std::bit_width(static_cast<uint64_t>(team - 1)));
}

template <bool Multiplies> void scan(Call call) {
  const int axis = axis_of(call);
  scan_lines(call, *scanned_part(call, axis, Multiplies ? 1 : 0).operand(), *call.input(0), axis, Multiplies);
}

void product_gradient(Call call) {
  View reached = gradient_without_initial(call);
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
  constexpr int64_t kMinPieceLength = 32;
  // A thread then has no more pieces to combine than elements to walk.
  args.piece_length = std::max<int64_t>(kMinPieceLength, static_cast<int64_t>(std::sqrt(args.length)));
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

void scan_lines(Call call, const tops_operand& out, const tops_operand& x, int axis, bool multiplies) {
  const tops_dtype type = scanned_as(x, out);
  const char* formula =
      is_float(type) ? (multiplies ? "Product" : "RunningTotal") : (multiplies ? "IntegerProduct" : "Total");
  const int64_t count = element_count(shape_of(x));
  if (count == 0) return;
  const Lines lines(shape_of(x), axis, {&out, &x});
  ScanArgs args = {};
  describe(lines.nest, args.lines);
  const int64_t each = 64 / lane_bytes(type);
  const int64_t pack = each / 4;
  bool is_packed = count >= kMinSpecialised && x.shape[axis] % pack == 0;
  for (const int n : {ScanArgs::kOut, ScanArgs::kX}) {
    const tops_operand& operand = n == ScanArgs::kOut ? out : x;
    args.formats[n] = format_of(operand);
    args.steps[n] = lines.steps[n] * dtype_size(operand.dtype);
    for (auto& strides : args.lines.strides) strides[n] *= dtype_size(operand.dtype);
    is_packed = is_packed && lines.steps[n] == 1 && starts_pack(operand, pack) &&
                steps_by_packs(lines.nest, n, lines.nest.rank(), pack);
  }
  args.line_count = lines.count();
  args.length = x.shape[axis];
  args.across =
      lines.count() > 1 && std::abs(lines.nest.stride(0, lines.inner())) < std::abs(lines.steps[0]) ? 1 : 0;
  cut_into_pieces(args, each);

  // A thread reads many elements in turn, so the commonest types have their own ports at every size.
  const bool is_common = x.dtype == out.dtype && dtype_size(x.dtype) >= 4;
  const auto port = [&](const tops_operand& of) {
    return is_common || count >= kMinSpecialised ? port_name(of, 1, is_packed) : any_port(of);
  };
  const std::string kernel =
      instance("Scan", formula, type_name(type), port(x), port(out), each, is_packed ? pack : 1);
  BufferList buffers = {buffer_of(out), buffer_of(x)};
  const auto run = [&](int64_t pieces) {
    launch(call, kernel, {ceil_div(args.line_count * pieces, kBlockThreads >> args.team_bits)}, args,
           buffers);
  };
  if (args.pieces > 1) {
    buffers[ScanArgs::kTotals] = scratch(call, args.line_count * args.pieces, 3 * lane_bytes(type));
    run(args.pieces - 1);
  }
  args.writes = 1;
  run(args.pieces);
}

void add_scan(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
