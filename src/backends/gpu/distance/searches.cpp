// knn and radius_search. Neither writes a pair to memory unless it may be in the result.
#include "backends/gpu/distance/gradient.h"
#include "backends/gpu/indexing/lists.h"
#include "backends/gpu/kernels.h"
#include "base/checked.h"
#include "layout/broadcast.h"
#include "ops/geometry/pieces.h"

namespace tops::gpu {
namespace {

GemmProblem problem_of(Call call) {
  const auto rows = [&](int slot) {
    return as_matrix(call, *call.input(slot), last_axis(*call.input(slot)));
  };
  return {call, rows(0), rows(call.input(1) != nullptr ? 1 : 0)};
}

// An entry of a list is a key and a row's number, in two words of one size.
struct Keys {
  explicit Keys(const GemmProblem& p)
      : word(p.result_type == TOPS_FLOAT64 || p.y.shape[0] > int64_t{1} << 31 ? TOPS_UINT64 : TOPS_UINT32),
        name(instance("Keys", type_name(word), type_name(p.result_type),
                      p.metric.larger_is_better ? "true" : "false")) {}

  int64_t entry_bytes() const { return 2 * int64_t{dtype_size(word)}; }

  tops_dtype word;
  std::string name;
};

// A table of where each query's part of the mask starts saves broadcasting it, whatever its strides.
void bind_mask(Call call, int64_t rows, GemmArgs& tile, BufferList& buffers) {
  Dims shape = shape_of(*call.output());
  shape.back() = rows;
  const tops_operand* given = call.input(2);
  View mask = broadcast_view(is_scalar(*given) ? row_major_as(call, *given, TOPS_BOOL) : *given, shape);
  tile.out = {format_of(*mask.operand()), rows, 0, mask.strides.back()};
  buffers[kWeights] = buffer_of(mask);
  mask.erase(shape.rank() - 1);
  View offsets = iota_view(mask.shape);
  offsets.strides = mask.strides;
  const tops_operand* starts = call.temporary(TOPS_INT64, mask.shape);
  map(call, {"x[0]", TOPS_INT64}, std::array{starts}, std::array{offsets.operand()});
  buffers[kStarts] = buffer_of(*starts);
}

// The rows of y are searched in segments. A pair is listed only if it beats its query's k-th best of the
// earlier ones, so each segment can be many times longer than all before it and still add few entries. A list
// has capacity for a whole segment all the same, since the rows may come in the worst order. Sorting a long
// list costs more than a segment does, so it waits until the list has grown by half.
void knn_forward(Call call) {
  constexpr int64_t kFirstSegment = 512;
  constexpr int64_t kExpectedEntries = 256;
  constexpr int64_t kMaxQueries = 1024;
  constexpr int64_t kWholeTiles = 128;
  const GemmProblem problem = problem_of(call);
  const Keys keys(problem);
  const int64_t k = call.attr("k").integer;
  if (k > int64_t{1} << 29) fail(TOPS_ERROR_UNSUPPORTED, "k is above 2^29");
  const int64_t queries = problem.x.shape[0];
  const int64_t rows = problem.y.shape[0];
  const int64_t entries = kScratchBytes / keys.entry_bytes();
  const int64_t first_segment = round_up(std::max(k, kFirstSegment), kWholeTiles);
  const int64_t full = k > kFirstSegment ? k + k / 2 : k;
  const int64_t band =
      std::clamp<int64_t>(entries / (full + first_segment), 1, std::min(queries, kMaxQueries));
  const int64_t longest = std::max((entries / band - full) / kWholeTiles * kWholeTiles, first_segment);
  const int64_t growth = std::clamp<int64_t>(kExpectedEntries / k, 1, 32);

  MatrixOutput values(call, *call.output(0), last_axis(*call.output(0)));
  MatrixOutput indices(call, *call.output(1), last_axis(*call.output(1)));
  GemmArgs tile = {};
  tile.capacity = std::min(rows, full + longest);
  tile.exclusion = call.flag("exclude_self") ? kExcludeSelf : kExcludeNone;
  const tops_operand* state = call.temporary(keys.word, {2, band});
  BufferList buffers;
  buffers[kThresholds] = buffer_of(*state);
  buffers[kCounts] = buffer_of(rows_of(View(*state), 1, 1));
  buffers[kEntries] = scratch(call, band * tile.capacity, keys.entry_bytes());
  if (call.input(2) != nullptr) bind_mask(call, rows, tile, buffers);

  for (tile.first_i = 0; tile.first_i < queries;
       tile.first_i = next_piece(call, tile.first_i, band, queries)) {
    const GemmProblem part = problem.with_x(rows_of(problem.x, tile.first_i, band));
    ListArgs list = {part.x.shape[0],
                     matrix_format(values.view),
                     matrix_format(indices.view),
                     tile.capacity,
                     static_cast<int32_t>(k),
                     0,
                     full};
    buffers[ListArgs::kValues] = buffer_of(rows_of(values.view, tile.first_i, band));
    buffers[ListArgs::kIndices] = buffer_of(rows_of(indices.view, tile.first_i, band));
    fill(call, *state, 0);
    for (tile.first_j = 0; tile.first_j < rows;) {
      const int64_t segment = std::clamp(tile.first_j * growth, first_segment, longest);
      pairwise_gemm(call, part.with_y(rows_of(problem.y, tile.first_j, segment)),
                    instance("NearestEpilogue", keys.name), tile, buffers);
      tile.first_j += segment < longest ? segment : next_piece(call, 0, longest, rows - tile.first_j);
      list.is_last = tile.first_j >= rows ? 1 : 0;
      launch(call, instance("KeepNearest", keys.name), {list.rows, kListThreads}, list, buffers);
    }
  }
  values.finish();
  indices.finish();
}

// The radius, moved inwards to the nearest number of the keys' float type.
template <class T> Format radius_as(double radius, bool larger_is_better) {
  const T bound = larger_is_better ? -round_down<T>(-radius) : round_down<T>(radius);
  return {TOPS_DTYPE_NONE, 1, formula::as_bits(bound)};
}

void radius_search_forward(Call call) {
  const GemmProblem problem = problem_of(call);
  const Keys keys(problem);
  check_type(problem.result_type);
  const int64_t queries = problem.x.shape[0];
  const std::string epilogue = instance("RadiusEpilogue", keys.name);
  GemmArgs tile = {};
  tile.radius =
      (keys.word == TOPS_UINT32 ? radius_as<float> : radius_as<double>)(call.attr("radius").real,
                                                                        problem.metric.larger_is_better);
  tile.exclusion = call.input(1) == nullptr ? kExcludeUpToSelf : kExcludeNone;
  tile.only_counts = 1;
  BufferList buffers;
  start_counting(call, queries, buffers);
  pairwise_gemm(call, problem, epilogue, tile, buffers);
  const int64_t hits = read_int64(call, scan_list_counts(call, queries, buffers));

  ListArgs list = {};
  buffers[ListArgs::kRowNumbers] = buffer_of(*call.allocate_output(0, {hits}));
  buffers[ListArgs::kIndices] = buffer_of(*call.allocate_output(1, {hits}));
  const tops_operand& values = *call.allocate_output(2, {hits});
  buffers[ListArgs::kValues] = buffer_of(values);
  list.values.format = format_of(values);
  if (hits == 0) return;
  buffers[kEntries] = scratch(call, hits, keys.entry_bytes());
  tile.only_counts = 0;
  pairwise_gemm(call, problem, epilogue, tile, buffers);
  launch(call, instance("WriteHits", keys.name), {queries, kListThreads}, list, buffers);
}

void search_backward(Call call, const Edges& edges) {
  const GemmProblem problem = problem_of(call);
  if (!write_zero_gradients(call, problem.metric)) write_edge_gradients(call, problem, edges);
}

void knn_backward(Call call) {
  search_backward(call, {nullptr, *call.output(1), *call.output_grad(0), call.attr("k").integer,
                         call.input(2) != nullptr});
}

void radius_search_backward(Call call) {
  search_backward(call, {call.output(0), *call.output(1), *call.output_grad(2), 0});
}

constexpr std::array kKernels = {gpu_kernel<knn_forward, knn_backward>("knn"),
                                 gpu_kernel<radius_search_forward, radius_search_backward>("radius_search")};

}  // namespace

void add_search(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
