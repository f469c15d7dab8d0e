// scatter and scatter_add. All the updates of one output element are applied by one thread, in the order of
// the indices, so the result does not depend on the number of threads.
#include <cmath>

#include "backends/common/general_calls.h"
#include "backends/cpu/indexing/indices.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/elements.h"
#include "base/checked.h"
#include "layout/lines.h"
// It needs the primitives.
#include "formula/indices.h"

namespace tops::cpu {
namespace {

constexpr int64_t kMaxBandWidth = 1024;
constexpr int64_t kMaxSums = 1 << 22;  // for each thread, unless a band would then be under a cache line
constexpr int64_t kUnused = -1;

enum OperandIndex { kOut, kIndices, kValues };

// Neighbouring lines (runs along the axis) that share their indices. This thread owns `position_count`
// positions along them, starting at `first`.
struct Band {
  std::array<std::byte*, 3> data = {};
  std::array<int64_t, 3> steps = {};   // along a line
  std::array<int64_t, 3> across = {};  // from one line to the next
  int64_t width = 0;
  int64_t count;  // of indices
  int64_t extent;
  int64_t first;
  int64_t position_count;
  // For sums of floats. Each position that is added to gets a row of `sums`, which `table` finds: directly if
  // there is a slot for every position, and else by hashing.
  struct Row {
    int64_t position;
    int64_t slot;
  };
  int64_t* table;
  int64_t slots;
  Row* rows;
  std::byte* sums;

  int64_t slot_of(int64_t position) const {
    if (slots >= position_count) return position;
    auto slot = static_cast<int64_t>(position * uint64_t{0x9e3779b97f4a7c15} >>
                                     std::countl_zero<uint64_t>(slots - 1));
    while (table[slot] != kUnused && rows[table[slot]].position != position) slot = (slot + 1) & (slots - 1);
    return slot;
  }

  // Calls visit(position - first, first element of the output there, first value).
  template <class T, class Value = T, class Visit> void for_each(Visit visit) const {
    const Band band = *this;
    for (int64_t n = 0; n < band.count; ++n) {
      const int64_t index = reinterpret_cast<const int64_t*>(band.data[kIndices])[n * band.steps[kIndices]];
      const int64_t position = formula::wrapped_index(index, band.extent);
      if (!formula::is_inside(position - band.first, band.position_count)) continue;
      visit(position - band.first, reinterpret_cast<T*>(band.data[kOut]) + position * band.steps[kOut],
            reinterpret_cast<const Value*>(band.data[kValues]) + n * band.steps[kValues]);
    }
  }
};

enum class Update { Replace, ReplaceBool, Add };

template <class T, Update How> void update(const Band& band) {
  band.for_each<T>([width = band.width, across = band.across](int64_t /*position*/, T* to, const T* from) {
    for (int64_t i = 0; i < width; ++i) {
      const T value = from[i * across[kValues]];
      T& element = to[i * across[kOut]];
      element = How == Update::Add ? element + value : How == Update::ReplaceBool ? value != 0 : value;
    }
  });
}

// The narrower floats are summed in a plain float64, which has digits to spare. float64 itself needs a
// compensated sum.
struct PlainSum {
  double high;

  void add(double x) { high += x; }
  double value() const { return high; }
};

struct CompensatedSum {
  double high;
  double low = 0;

  void add(double x) {
    const formula::Wide<double> sum = formula::two_sum(high, x);
    high = sum.high;
    low += sum.low;
  }
  double value() const { return std::isfinite(low) ? high + low : high; }
};

template <class T> using SumOf = std::conditional_t<std::is_same_v<T, double>, CompensatedSum, PlainSum>;

template <class T, class Value> void add_floats(const Band& band) {
  const int64_t width = band.width;
  const std::array<int64_t, 3> across = band.across;
  auto* sums = reinterpret_cast<SumOf<T>*>(band.sums);
  int64_t used = 0;
  band.for_each<T, Value>([&](int64_t position, const T* to, const Value* from) {
    const int64_t slot = band.slot_of(position);
    if (band.table[slot] == kUnused) {
      band.rows[used] = {position, slot};
      for (int64_t i = 0; i < width; ++i) sums[used * width + i] = {formula::value_of(to[i * across[kOut]])};
      band.table[slot] = used++;
    }
    SumOf<T>* row = sums + band.table[slot] * width;
    for (int64_t i = 0; i < width; ++i) row[i].add(formula::value_of(from[i * across[kValues]]));
  });
  for (int64_t n = 0; n < used; ++n) {
    band.table[band.rows[n].slot] = kUnused;
    T* to = reinterpret_cast<T*>(band.data[kOut]) + (band.first + band.rows[n].position) * band.steps[kOut];
    for (int64_t i = 0; i < width; ++i)
      to[i * across[kOut]] = formula::Cast<T>::from(sums[n * width + i].value(), false);
  }
}

using Apply = void (*)(const Band&);

template <Update How> Apply by_size(tops_dtype dtype) {
  constexpr std::array kBySize = {update<uint8_t, How>, update<uint16_t, How>, update<uint32_t, How>,
                                  update<uint64_t, How>};
  return kBySize[std::countr_zero(static_cast<unsigned>(dtype_size(dtype)))];
}

// `sum_bytes` is the size of one sum, or 0 where there are none.
void apply_to_bands(Call call, Apply apply, int64_t sum_bytes) {
  const int axis = axis_of(call);
  const std::array<const tops_operand*, 3> operands = {call.output(), &checked_indices(call), call.input(2)};
  const Dims shape = scattered_shape(call);
  if (element_count(shape) == 0) return copy_unless_in_place(call);
  const Lines lines(shape, axis, {operands[kOut], operands[kIndices], operands[kValues]});
  const int64_t count = shape[axis];
  const int64_t extent = operands[kOut]->shape[axis];
  const int64_t row = lines.nest.extent(lines.inner());
  const int64_t widest = std::clamp<int64_t>(kMaxSums / std::min(count, extent), 8, kMaxBandWidth);
  const int64_t width = lines.nest.stride(kIndices, lines.inner()) == 0 ? std::min(row, widest) : 1;
  const int64_t per_row = ceil_div(row, width);
  const int64_t bands = lines.count() / row * per_row;
  // With few bands, every thread reads all the indices and takes its own positions.
  const int64_t threads =
      std::clamp<int64_t>(bytes_of(element_count(shape), 16) / kMinTaskBytes, 1, call->threads);
  const int64_t parts = bands < 2 * threads ? threads : 1;
  const int64_t position_count = ceil_div(extent, parts);
  const int64_t max_rows = sum_bytes != 0 ? std::min(count, position_count) : 0;
  const int64_t slots = std::min<int64_t>(position_count, std::bit_ceil<uint64_t>(4 * max_rows));
  const int64_t sum_bytes_per_task = sum_bytes * max_rows * width;
  auto* tables = call.scratch<int64_t>(threads * slots);
  auto* rows = call.scratch<Band::Row>(threads * max_rows);
  auto* sums = call.scratch<std::byte>(threads * sum_bytes_per_task);

  copy_unless_in_place(call);
  call.parallel_for(threads, [&](int64_t task, int /*worker*/) {
    Band band = {.count = count,
                 .extent = extent,
                 .first = task % parts * position_count,
                 .position_count = position_count,
                 .table = tables + task * slots,
                 .slots = slots,
                 .rows = rows + task * max_rows,
                 .sums = sums + task * sum_bytes_per_task};
    std::fill_n(band.table, slots, kUnused);
    const int64_t end = parts > 1 ? bands : bands * (task + 1) / threads;
    for (int64_t n = parts > 1 ? 0 : bands * task / threads; n < end; ++n) {
      const int64_t first = n % per_row * width;
      const LoopNest::Offsets offsets = lines.nest.offsets(n / per_row * row + first);
      for (const OperandIndex operand : {kOut, kIndices, kValues}) {
        band.data[operand] =
            address_of(*operands[operand]) + offsets[operand] * dtype_size(operands[operand]->dtype);
        band.steps[operand] = lines.steps[operand];
        band.across[operand] = lines.nest.stride(operand, lines.inner());
      }
      band.width = std::min(width, row - first);
      apply(band);
    }
  });
}

void scatter(Call call) {
  const tops_dtype dtype = call.output()->dtype;
  apply_to_bands(
      call, dtype == TOPS_BOOL ? update<uint8_t, Update::ReplaceBool> : by_size<Update::Replace>(dtype), 0);
}

void scatter_add(Call call) {
  const tops_dtype dtype = call.output()->dtype;
  if (!is_float(dtype)) return apply_to_bands(call, by_size<Update::Add>(dtype), 0);
  for_each_element([&]<class T>(std::type_identity<T>) {
    if constexpr (is_float(kDtypeOf<T>)) {
      using Scalar = std::conditional_t<kIsHalf<T>, float, T>;
      if (kDtypeOf<T> != dtype) return;
      apply_to_bands(call, is_scalar(*call.input(2)) ? add_floats<T, Scalar> : add_floats<T, T>,
                     sizeof(SumOf<T>));
    }
  });
}

}  // namespace

void add_scatter(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<scatter>("scatter"), kernel<scatter_add>("scatter_add")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
