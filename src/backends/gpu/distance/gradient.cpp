#include "backends/gpu/distance/gradient.h"

#include "backends/gpu/indexing/lists.h"
#include "backends/gpu/reduce/driver.h"
#include "base/checked.h"
#include "ops/geometry/pieces.h"

namespace tops::gpu {
namespace {

int64_t statistics_bytes(const Metric& metric) {
  return metric.gradient_reads_sums ? kStatistics * metric.lane_bytes() : 0;
}

// `out` has `parts` rows for each row of x.
void sum_gradients(Call call, const GemmProblem& problem, const char* partners, View weights, const View& out,
                   int64_t parts, BufferList buffers) {
  const GradientArgs args = {problem.args(), matrix_format(weights), matrix_format(out), parts,
                             ceil_div(problem.width(), kGradientRun)};
  buffers[kWeights] = buffer_of(weights);
  buffers[kPairOut] = buffer_of(out);
  const std::string port = problem.specialised ? port_name(*weights.operand(), 1, false) : kAnyPort;
  launch(call, instance("Gradient", problem.names(), port, partners),
         {ceil_div(out.shape[0] * args.runs, kBlockThreads)}, args, problem.buffers(buffers));
}

Buffer contiguous(Call call, const tops_operand& x) {
  const tops_operand* elements = call.temporary(x.dtype, shape_of(x));
  copy(call, *elements, x);
  return buffer_of(*elements);
}

}  // namespace

// A band of rows at a time, so that the pairs' sums take bounded memory.
void write_matrix_gradient(Call call, const GemmProblem& problem, const View& weights, const View& gradient) {
  const int64_t rows = problem.x.shape[0];
  const int64_t partners = problem.y.shape[0];
  const int64_t parts = std::max<int64_t>(ceil_div(partners, kPartnersPerPart), 1);
  const int64_t row_statistics = partners * statistics_bytes(problem.metric);
  const int64_t row_parts = parts > 1 ? parts * problem.width() * problem.metric.lane_bytes() : 0;
  const int64_t band = std::min(rows, std::max<int64_t>(kScratchBytes / (row_statistics + row_parts + 1), 1));
  BufferList buffers;
  buffers[kPairStatistics] = scratch(call, band, row_statistics);
  const View partial(
      *call.temporary(problem.metric.working_type, {parts > 1 ? band * parts : 0, problem.width()}));

  for (int64_t first = 0; first < rows; first = next_piece(call, first, band, rows)) {
    const GemmProblem part = problem.with_x(rows_of(problem.x, first, band));
    View out = rows_of(gradient, first, band);
    View terms = parts > 1 ? rows_of(partial, 0, out.shape[0] * parts) : out;
    if (row_statistics != 0) pairwise_gemm(call, part, "StatisticsEpilogue", {}, buffers);
    sum_gradients(call, part, "AllPartners", rows_of(weights, first, band), terms, parts, buffers);
    if (parts == 1) continue;
    terms.shape = {out.shape[0], parts, problem.width()};
    terms.strides = row_major_strides(terms.shape);
    // A nested op frees its scratch memory, so the bands share that too.
    call.run("sum", {terms.operand()}, out.operand(),
             {list_attr("axes", {1}), dtype_attr(out.operand()->dtype)});
  }
}

void write_edge_gradients(Call call, const GemmProblem& problem, const Edges& edges) {
  constexpr int64_t kEntryBytes = 2 * sizeof(uint64_t);
  const View weights = as_matrix(call, edges.weights, all_axes(edges.weights.rank));
  EdgeArgs args = {problem.args(), weights.shape[1], edges.per_row, 0, 0};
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
