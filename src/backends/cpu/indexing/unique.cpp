// unique. Integers that lie close together are counted in a table. Other elements are sorted, and the first
// of each run is kept.
#include <numeric>

#include "backends/common/unique_call.h"
#include "backends/cpu/indexing/indices.h"
#include "backends/cpu/indexing/sort_keys.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/convert.h"

namespace tops::cpu {
namespace {

constexpr int64_t kChunk = 1 << 15;

struct Slices {
  // By their first elements, and then each run of ties by comparisons that stop at the first difference.
  static const tops_operand* order_rows(Call call, View rows) {
    const int64_t count = rows.shape[0];
    const int64_t width = rows.shape[1];
    const tops_operand* result =
        nested_result(call, "argsort", {View(rows).erase(1).operand()}, TOPS_INT64, {count});
    auto* keys = call.scratch<uint64_t>(count * width);
    const tops_operand& x = *rows.operand();
    SortKeys<uint64_t>(x.dtype).read(keys, 0, row_major(address_of(x), x.dtype, 0), 1, count * width);
    int64_t comparisons = 0;
    const auto is_before = [&](int64_t a, int64_t b) {
      if (++comparisons % kChunk == 0) call.stop_if_cancelled();
      const auto [own, other] = std::mismatch(keys + a * width, keys + (a + 1) * width, keys + b * width);
      return own == keys + (a + 1) * width ? a < b : *own < *other;
    };
    int64_t* order = int64s_of(result);
    for (int64_t first = 0, end = 1; first < count; first = end++) {
      while (end < count && keys[order[end] * width] == keys[order[first] * width]) ++end;
      std::sort(order + first, order + end, is_before);
    }
    return result;
  }

  static int64_t read(Call /*call*/, const tops_operand& number) { return *int64s_of(&number); }
};

// The runs that start in a chunk of the sorted elements.
struct Chunk {
  // Writes item(i) for the first element of each. There is no branch, since it would be mispredicted.
  template <class T, class Item> void compress(T* to, Item item) const {
    const Chunk own = *this;
    for (int64_t i = own.first, run = own.first_run; run < own.end_run; run += own.starts[i++])
      to[run] = item(i);
  }

  const uint8_t* starts;
  int64_t first;
  int64_t end;
  int64_t first_run;
  int64_t end_run;
};

void write_runs(const Chunk& chunk, const UniqueResults& results, const tops_operand& sorted,
                const int64_t* order) {
  const auto source = [order](int64_t i) { return order != nullptr ? order[i] : i; };
  if (results.values != nullptr) {
    with_size_of(sorted.dtype, [&]<class T>(T) {
      chunk.compress(reinterpret_cast<T*>(address_of(*results.values)),
                     [from = reinterpret_cast<const T*>(address_of(sorted))](int64_t i) { return from[i]; });
    });
  }
  if (results.first != nullptr) chunk.compress(int64s_of(results.first), source);
  if (results.counts != nullptr) chunk.compress(int64s_of(results.counts), [](int64_t i) { return i; });
  if (results.inverse == nullptr) return;
  int64_t* inverse = int64s_of(results.inverse);
  for (int64_t i = chunk.first, end = chunk.end, run = chunk.first_run - 1; i < end; ++i)
    inverse[source(i)] = run += chunk.starts[i];
}

void unique_by_runs(Call call, const tops_operand& x) {
  const int64_t length = x.shape[0];
  const tops_operand* order = nullptr;
  const tops_operand* sorted = &x;
  if (call.flag("consecutive")) {
    if (x.dtype == TOPS_BOOL) sorted = nested_result(call, "cast", {&x}, x.dtype, {length});  // to 0 and 1
  } else if (UniqueResults::needs_positions(call)) {
    order = nested_result(call, "argsort", {&x}, TOPS_INT64, {length});
    sorted = nested_result(call, "take_along_axis", {&x, order}, x.dtype, {length});
  } else {
    sorted = nested_result(call, "sort", {&x}, x.dtype, {length});
  }
  const auto* starts = reinterpret_cast<const uint8_t*>(address_of(*run_starts(call, *sorted)));
  const int64_t chunks = ceil_div(length, kChunk);
  const auto end_of = [=](int64_t chunk) { return std::min(length, (chunk + 1) * kChunk); };
  auto* runs = call.scratch<int64_t>(chunks + 1);
  runs[0] = 0;
  parallel_ranges(call, chunks, length, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t n = begin; n < end; ++n)
      runs[n + 1] = std::accumulate(starts + n * kChunk, starts + end_of(n), 0);
  });
  std::partial_sum(runs, runs + chunks + 1, runs);
  const int64_t count = runs[chunks];
  const UniqueResults results(call, count, true);
  parallel_ranges(call, chunks, bytes_of(length, 16), [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t n = begin; n < end; ++n)
      write_runs({starts, n * kChunk, end_of(n), runs[n], runs[n + 1]}, results, *sorted, int64s_of(order));
  });
  // So far these are where the runs start.
  if (int64_t* counts = int64s_of(results.counts)) {
    for (int64_t run = 0; run + 1 < count; ++run) counts[run] = counts[run + 1] - counts[run];
    counts[count - 1] = length - counts[count - 1];
  }
  results.finish(x);
}

// Calls visit(index, element - least) for some elements of x.
template <class Visit>
void for_each_offset(const tops_operand& x, uint64_t least, int64_t begin, int64_t end, Visit visit) {
  constexpr int64_t kTile = 1024;
  std::array<uint64_t, kTile> wide;
  for (int64_t first = begin; first < end; first += kTile) {
    const int64_t count = std::min(kTile, end - first);
    convert(wide.data(), TOPS_UINT64, address_of(x) + first * dtype_size(x.dtype), x.dtype, count);
    for (int64_t i = 0; i < count; ++i) visit(first + i, wide[i] - least);
  }
}

// Returns false if the table would be large.
bool unique_by_table(Call call, const tops_operand& x) {
  constexpr int64_t kMinLength = 256;
  constexpr int64_t kMaxRange = 1 << 20;
  const int64_t length = x.shape[0];
  if (is_float(x.dtype) || call.flag("consecutive") || length < kMinLength) return false;
  const auto least = number_in<uint64_t>(*nested_result(call, "min", {&x}, x.dtype, {}));
  const uint64_t span = number_in<uint64_t>(*nested_result(call, "max", {&x}, x.dtype, {})) - least;
  if (span >= static_cast<uint64_t>(std::min(2 * length, kMaxRange))) return false;
  const std::span table(call.scratch<int64_t>(static_cast<int64_t>(span) + 1), span + 1);
  std::ranges::fill(table, 0);
  for (int64_t first = 0; first < length; first += kMaxRange) {
    call.stop_if_cancelled();
    for_each_offset(x, least, first, std::min(length, first + kMaxRange),
                    [table](int64_t /*i*/, uint64_t offset) { ++table[offset]; });
  }
  const int64_t count = std::ssize(table) - std::ranges::count(table, 0);
  const UniqueResults results(call, count, true);
  // Each entry of the table becomes the number of its value.
  auto* values = call.scratch<uint64_t>(count);
  int64_t* counts = results.counts != nullptr ? int64s_of(results.counts) : call.scratch<int64_t>(count);
  for (int64_t offset = 0, number = 0; number < count; ++offset) {
    values[number] = least + offset;
    counts[number] = std::exchange(table[offset], number);
    number += counts[number] != 0 ? 1 : 0;
  }
  if (results.values != nullptr) convert(address_of(*results.values), x.dtype, values, TOPS_UINT64, count);
  if (int64_t* inverse = int64s_of(results.inverse)) {
    parallel_ranges(call, length, bytes_of(length, 16), [&](int64_t begin, int64_t end, int /*worker*/) {
      for_each_offset(x, least, begin, end, [=](int64_t i, uint64_t offset) { inverse[i] = table[offset]; });
    });
  }
  if (int64_t* firsts = int64s_of(results.first)) {
    std::fill_n(firsts, count, length);
    // It can stop once every value has been seen.
    for (int64_t first = 0, seen = 0; seen < count; first += kChunk) {
      call.stop_if_cancelled();
      for_each_offset(x, least, first, std::min(length, first + kChunk), [&](int64_t i, uint64_t offset) {
        int64_t& own = firsts[table[offset]];
        seen += own == length ? 1 : 0;
        own = std::min(own, i);
      });
    }
  }
  results.finish(x);
  return true;
}

void unique(Call call) {
  const tops_operand& given = *call.input(0);
  if ((given.rank > 1 && call.find_attr("axis") != nullptr) || element_count(shape_of(given)) == 0)
    return unique_rows<Slices>(call);
  View x = flattened(call, given);
  if (!unique_by_table(call, *x.operand())) unique_by_runs(call, *x.operand());
}

}  // namespace

void add_unique(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<unique>("unique")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
