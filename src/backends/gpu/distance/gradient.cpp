#include "backends/gpu/distance/gradient.h"

#include "backends/gpu/indexing/lists.h"
#include "backends/gpu/kernels/distance/arguments.h"
#include "backends/gpu/reduce/driver.h"
#include "base/checked.h"
#include "ops/geometry/pieces.h"

namespace tops::gpu {
namespace {

int64_t statistics_bytes(const Metric& metric) {
  return metric.gradient_reads_sums ? kStatistics * metric.lane_bytes() : 0;
}

View advanced(View matrix, int64_t elements) {
  matrix.advance(elements);
  return matrix;
}

// `blocks` are those of one problem.
void launch_batches(Call call, const std::string& kernel, int64_t blocks, const GradientArgs& each,
                    const Batches& batches, int64_t statistics, const BufferList& buffers) {
  BatchedGradientArgs args = {each, {}, blocks};
  args.steps[kPairX] = batches.x * dtype_size(each.pairs.x.format.dtype);
  args.steps[kPairY] = batches.y * dtype_size(each.pairs.y.format.dtype);
  args.steps[kWeights] = batches.weights * dtype_size(each.weights.format.dtype);
  args.steps[kPairOut] = batches.gradient * dtype_size(each.out.format.dtype);
  args.steps[kPairStatistics] = statistics;
  launch(call, instance("BatchedGradient", kernel), {blocks * batches.count}, args, buffers);
}

// `out` has `parts` rows for each row of x. For several problems, this finds the pairs' sums too.
void sum_gradients(Call call, const GemmProblem& problem, const char* partners, View weights, const View& out,
                   int64_t parts, BufferList buffers, const Batches& batches = {}) {
  const GradientArgs args = {problem.args(), matrix_format(weights), matrix_format(out), parts,
                             ceil_div(problem.width(), kGradientRun)};
  buffers[kWeights] = buffer_of(weights);
  buffers[kPairOut] = buffer_of(out);
  const std::string port = problem.specialised ? port_name(*weights.operand(), 1, false) : kAnyPort;
  const int64_t blocks = ceil_div(out.shape[0] * args.runs, kBlockThreads);
  const std::string names = problem.names(batches.count == 1);
  const std::string kernel = instance("Gradient", names, port, partners);
  if (batches.count == 1) return launch(call, kernel, {blocks}, args, problem.buffers(buffers));
  const int64_t pairs = element_count(weights.shape);
  const int64_t statistics = pairs * statistics_bytes(problem.metric);
  if (statistics != 0) {
    launch_batches(call, instance("PairStatistics", names), ceil_div(pairs, kBlockThreads), args, batches,
                   statistics, problem.buffers(buffers));
  }
  launch_batches(call, kernel, blocks, args, batches, statistics, problem.buffers(buffers));
}

Buffer contiguous(Call call, const tops_operand& x) {
  const tops_operand* elements = call.temporary(x.dtype, shape_of(x));
  copy(call, *elements, x);
  return buffer_of(*elements);
}

}  // namespace

// A band of rows at a time, or a group of small problems, so that the pairs' sums take bounded memory.
void write_matrix_gradient(Call call, const GemmProblem& problem, const View& weights, const View& gradient,
                           const Batches& batches) {
  const int64_t rows = problem.x.shape[0];
  const int64_t partners = problem.y.shape[0];
  const int64_t parts = std::max<int64_t>(ceil_div(partners, kPartnersPerPart), 1);
  const int64_t row_statistics = partners * statistics_bytes(problem.metric);
  const int64_t row_parts = parts > 1 ? parts * problem.width() * problem.metric.lane_bytes() : 0;
  const int64_t band = std::min(rows, std::max<int64_t>(kScratchBytes / (row_statistics + row_parts + 1), 1));
  const int64_t fitting = kScratchBytes / (band * row_statistics + 1);
  const int64_t group = band == rows && parts == 1 ? std::clamp<int64_t>(fitting, 1, batches.count) : 1;
  BufferList buffers;
  buffers[kPairStatistics] = scratch(call, group * band, row_statistics);
  const View partial(
      *call.temporary(problem.metric.working_type, {parts > 1 ? band * parts : 0, problem.width()}));

  const auto write = [&](int64_t batch, int64_t first) {
    Batches own = batches;
    own.count = std::min(group, batches.count - batch);
    const GemmProblem part = problem.with_x(rows_of(advanced(problem.x, batch * own.x), first, band))
                                 .with_y(advanced(problem.y, batch * own.y));
    View out = rows_of(advanced(gradient, batch * own.gradient), first, band);
    View terms = parts > 1 ? rows_of(partial, 0, out.shape[0] * parts) : out;
    if (row_statistics != 0 && own.count == 1) pairwise_gemm(call, part, "StatisticsEpilogue", {}, buffers);
    sum_gradients(call, part, "AllPartners", rows_of(advanced(weights, batch * own.weights), first, band),
                  terms, parts, buffers, own);
    if (parts == 1) return;
    terms.shape = {out.shape[0], parts, problem.width()};
    terms.strides = row_major_strides(terms.shape);
    // A nested op frees its scratch memory, so the bands share that too.
    call.run("sum", {terms.operand()}, out.operand(),
             {list_attr("axes", {1}), dtype_attr(out.operand()->dtype)});
  };
  for (int64_t batch = 0; batch < batches.count; batch = next_piece(call, batch, group, batches.count)) {
    for (int64_t first = 0; first < rows; first = next_piece(call, first, band, rows)) write(batch, first);
  }
}

void write_edge_gradients(Call call, const GemmProblem& problem, const Edges& edges) {
  constexpr int64_t kEntryBytes = 2 * sizeof(uint64_t);
  const View weights = as_matrix(call, edges.weights, all_axes(edges.weights.rank));
  EdgeArgs args = {problem.args(), weights.shape[1], edges.per_row, 0, 0, edges.has_gaps ? -1 : 0};
  const Grid each_edge = {ceil_div(args.edges, kBlockThreads)};
  BufferList buffers = problem.buffers();
  if (edges.i != nullptr) buffers[EdgeArgs::kI] = contiguous(call, *edges.i);
  buffers[EdgeArgs::kJ] = contiguous(call, edges.j);
  buffers[EdgeArgs::kFault] = fault_flag(call);
  buffers[kPairStatistics] = scratch(call, args.edges, statistics_bytes(problem.metric));
  if (problem.metric.gradient_reads_sums) {
    launch(call, instance("EdgeStatistics", problem.names()), each_edge, args, buffers);
  }

  for (int slot = 0; slot < 2; ++slot) {
    const tops_operand* gradient = call.input_grad(slot);
    if (gradient == nullptr) continue;
    const GemmProblem side = slot == 0 ? problem : problem.swapped();
    const int64_t rows = side.x.shape[0];
    args.lists_x = slot == 0 ? 1 : 0;
    args.lists_y = slot == 1 || call.input(1) == nullptr ? 1 : 0;
    start_counting(call, rows, buffers);
    launch(call, "ListEdges<true>", each_edge, args, buffers);
    scan_list_counts(call, rows, buffers);
    buffers[kEntries] = scratch(call, args.edges, (args.lists_x + args.lists_y) * kEntryBytes);
    launch(call, "ListEdges<false>", each_edge, args, buffers);
    launch(call, "SortLists", {rows, kListThreads}, ListArgs{}, buffers);
    MatrixOutput out(call, *gradient, last_axis(*gradient));
    sum_gradients(call, side, "ListedPartners", weights, out.view, 1, buffers);
    out.finish();
  }
}

}  // namespace tops::gpu
