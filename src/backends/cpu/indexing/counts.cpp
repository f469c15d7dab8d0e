// nonzero and histogram.
#include <numeric>

#include "backends/common/general_calls.h"
#include "backends/common/search_call.h"
#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/indexing/indices.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/convert.h"
#include "backends/cpu/simd/elements.h"
#include "base/checked.h"
// It needs the primitives.
#include "formula/indices.h"

namespace tops::cpu {
namespace {

constexpr int64_t kChunk = 1 << 16;
constexpr int64_t kTile = 1024;

// Calls visit(position of the first, bits) for each vector of bools in a chunk.
template <class Visit> void for_each_word(const uint8_t* mask, int64_t count, int64_t chunk, Visit visit) {
  using V = Vec<uint8_t>;
  const int64_t end = std::min(count, (chunk + 1) * kChunk);
  for (int64_t i = chunk * kChunk; i < end; i += V::kLanes)
    visit(i, ((i + V::kLanes <= end ? load(mask + i) : load_first<V>(mask + i, end - i)) != 0).bits());
}

void nonzero(Call call) {
  const Dims shape = shape_of(*call.input(0));
  const int64_t count = element_count(shape);
  const auto* mask =
      reinterpret_cast<const uint8_t*>(address_of(row_major_as(call, *call.input(0), TOPS_BOOL)));
  const int64_t chunks = ceil_div(count, kChunk);
  auto* starts = call.scratch<int64_t>(chunks + 1);
  starts[0] = 0;
  parallel_ranges(call, chunks, count, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      int64_t found = 0;
      for_each_word(mask, count, chunk,
                    [&](int64_t /*first*/, uint64_t bits) { found += std::popcount(bits); });
      starts[chunk + 1] = found;
    }
  });
  std::partial_sum(starts, starts + chunks + 1, starts);
  const int64_t total = starts[chunks];
  auto* out = reinterpret_cast<int64_t*>(address_of(*call.allocate_output(0, {shape.rank(), total})));
  const int last = shape.rank() - 1;
  parallel_ranges(call, chunks, count + bytes_of(total, 16), [&](int64_t begin, int64_t end, int /*worker*/) {
    Dims coordinates = Dims::filled(shape.rank(), 0);
    int64_t position = 0;
    int64_t* to = out + starts[begin];
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      for_each_word(mask, count, chunk, [&](int64_t first, uint64_t bits) {
        for (; bits != 0; bits &= bits - 1, ++to) {
          const int64_t next = first + std::countr_zero(bits);
          coordinates[last] += next - std::exchange(position, next);
          for (int axis = last; axis > 0 && coordinates[axis] >= shape[axis]; --axis) {
            coordinates[axis - 1] += coordinates[axis] / shape[axis];
            coordinates[axis] %= shape[axis];
          }
          for (int axis = 0; axis <= last; ++axis) to[axis * total] = coordinates[axis];
        }
      });
    }
  });
}

void check_edges(Call call, const tops_operand& edges) {
  const int64_t bins = edges.shape[0] - 1;
  const auto* rises = reinterpret_cast<const uint8_t*>(address_of(*nested_result(
      call, "less_equal", {View(edges).slice(0, 0, bins).operand(), View(edges).slice(0, 1, bins).operand()},
      TOPS_BOOL, {bins})));
  const int64_t bin = call.is_preparing() ? bins : std::find(rises, rises + bins, 0) - rises;
  if (bin < bins) fail(TOPS_ERROR_ARGUMENT, "edges must rise, but do not from index ", bin, " to the next");
}

// For at most a tile of the elements of a row-major x.
void find_bins(formula::Bins bins, const tops_operand& x, int64_t first, int64_t count, int64_t* found) {
  std::array<double, kTile> numbers;
  convert(numbers.data(), TOPS_FLOAT64, address_of(x) + first * dtype_size(x.dtype), x.dtype, count);
  for (int64_t i = 0; i < count; ++i) found[i] = bins.of(numbers[i]);
}

void weigh_in_bins(Call call, formula::Bins bins, const tops_operand& x) {
  const int64_t count = contiguous_count(x);
  const tops_operand* places = call.temporary(TOPS_INT64, {count});
  parallel_ranges(call, count, bytes_of(count, 16), [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t first = begin; first < end; first += kTile)
      find_bins(bins, x, first, std::min(kTile, end - first), int64s_of(places) + first);
  });
  add_to_bins(call, *places, 0);
}

void histogram(Call call) {
  if (const tops_operand* edges = histogram_edges(call)) {
    check_edges(call, *edges);
    return histogram_by_edges(call);
  }
  const tops_operand& out = *call.output();
  const int64_t count = element_count(shape_of(*call.input(0)));
  if (count == 0) return copy(call, out, scalar_operand(count));
  const tops_operand& x = row_major_as(call, *call.input(0), call.input(0)->dtype);
  const auto bound = [call](const char* end) {
    const tops_operand found = histogram_bound(call, end);
    return call.is_preparing() ? 0.0 : number_in<double>(found);
  };
  const double low = bound("min");
  const auto bins = formula::Bins::between(low, bound("max"), out.shape[0]);
  if (histogram_weights(call) != nullptr) return weigh_in_bins(call, bins, x);
  // Each task has its own counts, with one more for what is in no bin.
  const int64_t tasks = std::clamp<int64_t>(count / std::max(kChunk, bins.count), 1, call->threads);
  View counts(*call.temporary(TOPS_INT64, {tasks, round_up(bins.count + 1, kCacheLine / 8)}));
  const int64_t share = round_up(ceil_div(count, tasks), kTile);
  auto* all = reinterpret_cast<int64_t*>(address_of(*counts.operand()));
  call.parallel_for(tasks, [&, bins](int64_t task, int /*worker*/) {
    int64_t* own = all + task * counts.strides[0];
    std::fill_n(own, bins.count + 1, 0);
    std::array<int64_t, kTile> bin_indices;
    for (int64_t first = task * share; first < std::min(count, (task + 1) * share); first += kTile) {
      const int64_t length = std::min(kTile, count - first);
      find_bins(bins, x, first, length, bin_indices.data());
      for (int64_t i = 0; i < length; ++i) ++own[bin_indices[i]];
    }
  });
  call.run("sum", {counts.slice(1, 0, bins.count).operand()}, &out, {integer_attr("axes", TOPS_ATTR_INT, 0)});
}

}  // namespace

void add_count(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<nonzero>("nonzero"), kernel<histogram>("histogram")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
