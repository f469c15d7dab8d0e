// There are three methods, which give the same bits. They differ in which elements of a band get a wide sum:
//
//   All       all of them, which are converted by vectors
//   Touched   those that some index names, in a table that has room for all
//   Sorted    one row at a time, after sorting the indices, which the band's lines must share
#include "backends/cpu/indexing/scatter_sums.h"

#include <cmath>

#include "backends/cpu/indexing/bands.h"
#include "backends/cpu/indexing/radix_sort.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/convert.h"
#include "base/checked.h"

namespace tops::cpu {
namespace {

constexpr int64_t kMaxSortedWidth = 1024;
constexpr int64_t kMaxSums =
    1 << 22;  // for each thread, unless one line has more and most of them are touched

enum class Method { All, Touched, Sorted };

// The narrower floats are summed in a plain float64. float64 itself needs a compensated sum.
template <class Value> struct Sums {
  static constexpr bool kCompensates = std::is_same_v<Value, double>;

  void start(int64_t first, int64_t count) const {
    if constexpr (kCompensates) std::fill_n(low + first, count, 0);
  }
  void add(int64_t at, double x) const {
    if constexpr (kCompensates) {
      const formula::Wide<double> sum = formula::two_sum(high[at], x);
      high[at] = sum.high;
      low[at] += sum.low;
    } else {
      high[at] += x;
    }
  }
  double value(int64_t at) const {
    return kCompensates && low[at] != 0 && std::isfinite(low[at]) ? high[at] + low[at] : high[at];
  }
  // Leaves the values in `high`.
  void finish(int64_t count) const {
    for (int64_t at = 0; at < count && kCompensates; ++at) high[at] = value(at);
  }

  double* high;
  double* low;
};

// One thread's memory.
template <class T> class Adder {
  using Value = typename VectorOf<T>::Lane;

 public:
  static int64_t bytes_for(Method method, int64_t sums, int64_t count) {
    const int64_t entries = method == Method::Sorted ? 2 * count : 0;
    return round_up(sums * (Sums<Value>::kCompensates ? 16 : 8) + entries * 16, kCacheLine);
  }

  Adder(std::byte* memory, int64_t sums)
      : sums_{reinterpret_cast<double*>(memory), reinterpret_cast<double*>(memory)} {
    if (Sums<Value>::kCompensates) sums_.low += sums;
    entries_ = reinterpret_cast<Entry<uint64_t>*>(sums_.low + sums);
  }

  void add_all(const Band& band) const {
    const Band::PerAxis strides = dense_strides(band);
    const int64_t count = band.extents[Band::kOuter] * strides[Band::kOuter];
    for_each_part(band, strides, [](Matrix sums, Matrix out, int64_t rows, int64_t cols) {
      transfer(sums, out, rows, cols);
    });
    sums_.start(0, count);
    add(band, strides);
    sums_.finish(count);
    for_each_part(band, strides, [](Matrix sums, Matrix out, int64_t rows, int64_t cols) {
      transfer(out, sums, rows, cols);
    });
  }

  void add_touched(const Band& band) const {
    const Band::PerAxis strides = dense_strides(band);
    band.for_each<T, const Value>(
        [sums = sums_](const T& element, const Value& /*value*/, int64_t at) {
          sums.high[at] = formula::value_of(element);
          sums.start(at, 1);
        },
        strides);
    add(band, strides);
    band.for_each<T, const Value>(
        [sums = sums_](T& element, const Value& /*value*/, int64_t at) {
          element = formula::Cast<T>::from(sums.value(at), false);
        },
        strides);
  }

  void add_sorted(const Band& band) {
    if (std::exchange(sorted_indices_, band.indices.data) != band.indices.data) sort_indices(band);
    const int64_t width = band.extents[Band::kInner];
    const Matrix sums = row_major(sums_.high, TOPS_FLOAT64, 0);
    const Matrix table = {band.table.data, kDtypeOf<T>, band.table.strides[Band::kAlong],
                          band.table.strides[Band::kInner]};
    const int64_t step = band.list.strides[Band::kInner];
    const auto values_of = [&](Entry<uint64_t> entry) {
      return reinterpret_cast<const Value*>(band.list.data) +
             static_cast<int64_t>(entry.index) * band.list.strides[Band::kAlong];
    };
    for (const Entry<uint64_t>*entry = sorted_, *end = entry + band.extents[Band::kAlong]; entry != end;) {
      const uint64_t position = entry->key;
      const Matrix row = table.at(static_cast<int64_t>(position), 0);
      // One addition has the same result without a wide sum. Only a scalar, whose step is 0, has more digits
      // than T.
      if ((entry + 1 == end || entry[1].key != position) && step == 1 && row.col_stride == 1) {
        add_row(reinterpret_cast<T*>(row.data), values_of(*entry++), width);
        continue;
      }
      transfer(sums, row, 1, width);
      sums_.start(0, width);
      for (const Sums<Value> own = sums_; entry != end && entry->key == position; ++entry) {
        const Value* values = values_of(*entry);
        for (int64_t i = 0; i < width; ++i) own.add(i, values[i * step]);
      }
      sums_.finish(width);
      transfer(row, sums, 1, width);
    }
  }

 private:
  static void add_row(T* to, const Value* values, int64_t width) {
    using V = Vec<Value>;
    int64_t i = 0;
    for (; i + V::kLanes <= width; i += V::kLanes) store(to + i, load(to + i) + load(values + i));
    if (i < width)
      store_first(to + i, load_first<V>(to + i, width - i) + load_first<V>(values + i, width - i), width - i);
  }

  // Of the sums, which lie in the order of the table's memory.
  static Band::PerAxis dense_strides(const Band& band) {
    const int64_t width = band.extents[Band::kInner];
    const bool has_rows =
        width > 1 && std::abs(band.table.strides[Band::kInner]) < std::abs(band.table.strides[Band::kAlong]);
    return {width * band.table_extent, has_rows ? 1 : band.table_extent, has_rows ? width : 1};
  }

  // Calls visit(sums, table, rows, columns) for matrices that cover the band.
  template <class Visit>
  void for_each_part(const Band& band, const Band::PerAxis& strides, Visit visit) const {
    const bool has_rows = strides[Band::kAlong] > 1;
    const int64_t cols = has_rows ? band.extents[Band::kInner] : band.table_extent;
    const int64_t plane = strides[Band::kOuter];
    const int64_t planes = band.extents[Band::kOuter];
    const Band::PerAxis& own = band.table.strides;
    const Matrix first = {band.table.data, kDtypeOf<T>, own[has_rows ? Band::kAlong : Band::kInner],
                          own[has_rows ? Band::kInner : Band::kAlong]};
    if (first.is_flat(plane / cols, cols))
      return visit(row_major(sums_.high, TOPS_FLOAT64, plane),
                   row_major(first.data, first.dtype, own[Band::kOuter]), planes, plane);
    for (int64_t n = 0; n < planes; ++n) {
      Matrix part = first;
      part.data += n * own[Band::kOuter] * int64_t{sizeof(T)};
      visit(row_major(sums_.high + n * plane, TOPS_FLOAT64, cols), part, plane / cols, cols);
    }
  }

  void add(const Band& band, const Band::PerAxis& strides) const {
    band.for_each<const T, const Value>(
        [sums = sums_](const T& /*element*/, const Value& value, int64_t at) { sums.add(at, value); },
        strides);
  }

  void sort_indices(const Band& band) {
    const int64_t count = band.extents[Band::kAlong];
    const auto* indices = reinterpret_cast<const int64_t*>(band.indices.data);
    for (int64_t n = 0; n < count; ++n) {
      const int64_t position =
          formula::wrapped_index(indices[n * band.indices.strides[Band::kAlong]], band.table_extent);
      entries_[n] = {static_cast<uint64_t>(position), static_cast<uint64_t>(n)};
    }
    sorted_ = sort_entries(std::span(entries_, count), entries_ + count);
  }

  Sums<Value> sums_;
  Entry<uint64_t>* entries_;
  const Entry<uint64_t>* sorted_ = nullptr;
  const std::byte* sorted_indices_ = nullptr;
};

Method method_for(const Bands& bands, int64_t count, int64_t extent) {
  constexpr int64_t kWideRow = 64;
  if (bands.rows_share_indices() && bands.row_width() >= kWideRow) return Method::Sorted;
  if (extent <= 4 * count) return Method::All;
  return extent <= kMaxSums ? Method::Touched : Method::Sorted;
}

template <class T> void add_bands(Call call, Bands& bands, int64_t count, int64_t extent) {
  const Method method = method_for(bands, count, extent);
  const int64_t threads = threads_for_bytes(call, bands.bytes());
  if (method == Method::Sorted) {
    const int64_t width = bands.rows_share_indices() ? kMaxSortedWidth : 1;
    bands.cut_rows(threads, width);
  } else {
    // Wider rows would only spread the sums further.
    constexpr int64_t kCachedSums = 32 << 10;
    bands.cut(threads, std::max(count, extent), std::max<int64_t>(kCachedSums / extent, 16),
              std::max<int64_t>(kMaxSums / extent, 1));
  }
  const int64_t sums = bands.lines_in_band() * (method == Method::Sorted ? 1 : extent);
  const int64_t each = Adder<T>::bytes_for(method, sums, count);
  const int64_t tasks = std::min(threads, bands.count());
  auto* memory = call.scratch<std::byte>(tasks * each);
  call.parallel_for(tasks, [&](int64_t task, int /*worker*/) {
    Adder<T> adder(memory + task * each, sums);
    for (int64_t n = bands.count() * task / tasks; n < bands.count() * (task + 1) / tasks; ++n) {
      if (method == Method::Sorted) {
        adder.add_sorted(bands[n]);
      } else {
        method == Method::All ? adder.add_all(bands[n]) : adder.add_touched(bands[n]);
      }
    }
  });
}

}  // namespace

void add_floats_at(Call call, const tops_operand& out, const tops_operand& indices,
                   const tops_operand& values, const Dims& shape, int axis) {
  const tops_dtype type = compute_float(out.dtype);
  Bands bands(out, indices, values.dtype == type ? values : row_major_as(call, values, type), shape, axis);
  for_each_element([&]<class T>(std::type_identity<T>) {
    if constexpr (is_float(kDtypeOf<T>)) {
      if (kDtypeOf<T> == out.dtype) add_bands<T>(call, bands, shape[axis], out.shape[axis]);
    }
  });
}

}  // namespace tops::cpu
