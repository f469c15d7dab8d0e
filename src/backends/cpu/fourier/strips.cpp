#include "backends/cpu/fourier/strips.h"

#include "backends/cpu/simd/bytes.h"

namespace tops::cpu {
namespace {

// Rows that lie far apart are fetched this far ahead, as the hardware does not foresee them.
constexpr int64_t kRowsAhead = 8;

// One of two rows, after the off-diagonal blocks of `Size` lanes have changed places.
template <int Row, int Size> struct SwapBlocks {
  static constexpr int of(int i, int lanes) { return ((i & Size) != 0 ? lanes + i - Size : i) + Row * Size; }
};

template <class T> using Square = std::array<Vec<T>, Vec<T>::kLanes>;

template <class T, int Size = 1> TOPS_INLINE void transpose_square(Square<T>& rows) {
#pragma GCC unroll 16
  for (int i = 0; i < Vec<T>::kLanes; ++i) {
    if ((i & Size) != 0) continue;
    const Vec<T> upper = rows[i];
    rows[i] = shuffle<SwapBlocks<0, Size>>(upper, rows[i + Size]);
    rows[i + Size] = shuffle<SwapBlocks<1, Size>>(upper, rows[i + Size]);
  }
  if constexpr (2 * Size < Vec<T>::kLanes) transpose_square<T, 2 * Size>(rows);
}

// Rounds of these turn `Count` vectors of whole lines into a vector for each of their numbers, and back.
template <class T, size_t Count, bool Zips> TOPS_INLINE void regroup(std::array<Vec<T>, Count>& rows) {
#pragma GCC unroll 4
  for (size_t round = 1; round < Count; round *= 2) {
    const std::array<Vec<T>, Count> before = rows;
#pragma GCC unroll 4
    for (size_t i = 0; i < Count / 2; ++i) {
      if constexpr (Zips) {
        rows[2 * i] = shuffle<Zip<0>>(before[i], before[i + Count / 2]);
        rows[2 * i + 1] = shuffle<Zip<1>>(before[i], before[i + Count / 2]);
      } else {
        rows[i] = shuffle<Unzip<0>>(before[2 * i], before[2 * i + 1]);
        rows[i + Count / 2] = shuffle<Unzip<1>>(before[2 * i], before[2 * i + 1]);
      }
    }
  }
}

// The ways to move a strip. Its fields are copied one by one: the compiler then knows that no store changes
// them, and no wide load waits for the narrow stores that made them.
template <class T> struct Mover {
  using V = Vec<T>;
  static constexpr int kLanes = V::kLanes;

  TOPS_INLINE explicit Mover(const Strip<T>& strip)
      : data(strip.data),
        parts(strip.parts),
        step(strip.step),
        elements(strip.elements),
        lines(strip.lines),
        stride(strip.stride),
        offsets(strip.offsets) {}

  // `number(n)` is the vector of the n-th number of every line, and `put(n, vector)` takes it.
  template <class Put> TOPS_INLINE void load_all(Put put) const {
    const int64_t numbers = elements * parts;
    if (is_adjacent()) {
      for (int64_t j = 0; j < elements; ++j) load_row(put, j, prefetched_row(j));
    } else if (step == parts) {
      if (is_whole() && stride == numbers && load_packed<kLanes / 2>(put)) return;
      int64_t first = 0;
      for (; is_whole() && first + kLanes <= numbers; first += kLanes) load_square<true>(put, first, kLanes);
      for (; first < numbers; first += kLanes)
        load_square<false>(put, first, std::min<int64_t>(kLanes, numbers - first));
    } else if (has_runs()) {
      load_runs(put);
    } else {
      const std::array<int64_t, kLanes> at = lane_offsets();
      for (int64_t n = 0; n < numbers; ++n) {
        const T* row = row_of(n);
        Native<T> lanes;
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) lanes[i] = row[at[i]];
        put(n, std::bit_cast<V>(lanes));
      }
    }
  }

  template <class Number> TOPS_INLINE void store_all(Number number) const {
    const int64_t numbers = elements * parts;
    if (is_adjacent()) {
      for (int64_t j = 0; j < elements; ++j) store_row(number, j, prefetched_row(j));
    } else if (step == parts) {
      if (is_whole() && stride == numbers && store_packed<kLanes / 2>(number)) return;
      int64_t first = 0;
      for (; is_whole() && first + kLanes <= numbers; first += kLanes)
        store_square<true>(number, first, kLanes);
      for (; first < numbers; first += kLanes)
        store_square<false>(number, first, std::min<int64_t>(kLanes, numbers - first));
    } else if (has_runs()) {
      store_runs(number);
    } else {
      const std::array<int64_t, kLanes> at = lane_offsets();
      for (int64_t n = 0; n < numbers; ++n) {
        T* row = row_of(n);
        const auto lanes = std::bit_cast<std::array<T, kLanes>>(number(n));
        for (int64_t i = 0; i < lines; ++i) row[at[i]] = lanes[i];
      }
    }
  }

  bool is_adjacent() const { return offsets == nullptr && stride == parts; }
  bool is_whole() const { return offsets == nullptr && lines == kLanes; }
  int64_t offset_of(int64_t line) const { return offsets != nullptr ? offsets[line] : line * stride; }
  T* row_of(int64_t n) const { return data + (parts == 1 ? n * step : n / 2 * step + n % 2); }

  // Spare lanes repeat the last line.
  std::array<int64_t, kLanes> lane_offsets() const {
    std::array<int64_t, kLanes> at;
#pragma GCC unroll 1
    for (int64_t i = 0; i < kLanes; ++i) at[i] = offset_of(std::min(i, lines - 1));
    return at;
  }

  TOPS_INLINE T* prefetched_row(int64_t j) const {
    T* row = data + j * step;
    const auto ahead = static_cast<int64_t>(static_cast<uint64_t>(step) * kRowsAhead * sizeof(T));
    prefetch(row, 1, ahead);
    if (parts == 2 && sizeof(Point<T>) > kCacheLine) prefetch(row + kLanes, 1, ahead);
    return row;
  }

  // A row is the j-th element of each line, side by side.
  template <class Put> TOPS_INLINE void load_row(Put put, int64_t j, const T* row) const {
    if (parts == 1) return put(j, lines == kLanes ? load(row) : load_first<V>(row, lines));
    const Point<T> points = load_points(row, lines);
    put(2 * j, points.x);
    put(2 * j + 1, points.y);
  }

  template <class Number> TOPS_INLINE void store_row(Number number, int64_t j, T* row) const {
    if (parts == 2) return store_points(row, {number(2 * j), number(2 * j + 1)}, lines);
    lines == kLanes ? store(row, number(j)) : store_first(row, number(j), lines);
  }

  // Whole squares of whole strips have no conditions in their loops.
  template <bool IsWhole, class Put>
  TOPS_INLINE void load_square(Put put, int64_t first, int64_t count) const {
    Square<T> rows;
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      rows[i] = IsWhole     ? load(data + first + i * stride)
                : i < lines ? load_first<V>(data + first + offset_of(i), count)
                            : V(0);
    }
    transpose_square<T>(rows);
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      if (IsWhole || i < count) put(first + i, rows[i]);
    }
  }

  template <bool IsWhole, class Number>
  TOPS_INLINE void store_square(Number number, int64_t first, int64_t count) const {
    Square<T> rows;
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) rows[i] = IsWhole || i < count ? number(first + i) : V(0);
    transpose_square<T>(rows);
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      if (IsWhole) {
        store(data + first + i * stride, rows[i]);
      } else if (i < lines) {
        store_first(data + first + offset_of(i), rows[i], count);
      }
    }
  }

  // For lines with no gaps between them, of which a vector holds a whole number. False for others.
  template <int Count, class Put> TOPS_INLINE bool load_packed(Put put) const {
    if constexpr (Count > 1) {
      if (stride != Count) return load_packed<Count / 2>(put);
      std::array<V, Count> rows;
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i) rows[i] = load(data + i * kLanes);
      regroup<T, Count, false>(rows);
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i) put(i, rows[i]);
    }
    return Count > 1;
  }

  template <int Count, class Number> TOPS_INLINE bool store_packed(Number number) const {
    if constexpr (Count > 1) {
      if (stride != Count) return store_packed<Count / 2>(number);
      std::array<V, Count> rows;
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i) rows[i] = number(i);
      regroup<T, Count, true>(rows);
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i) store(data + i * kLanes, rows[i]);
    }
    return Count > 1;
  }

  // Short runs of adjacent lines are put side by side in a buffer, some rows at a time. A row has room for a
  // whole vector from its last lane.
  static constexpr int64_t kBufferedRows = 16;
  using RowBuffer = std::array<std::array<T, 3 * kLanes>, kBufferedRows>;

  bool has_runs() const { return kLanes > 4 && offsets != nullptr && stride == parts; }

  // Calls move(memory, buffered, numbers) for each run of each row.
  template <class Move> TOPS_INLINE void for_each_run(RowBuffer& buffer, Range rows, Move move) const {
    for (int64_t first = 0, end = 1; first < lines; first = end++) {
      while (end < lines && offsets[end] == offsets[end - 1] + parts && (end - first) * parts < kLanes) ++end;
      T* const memory = data + offsets[first] + rows.first * step;
#pragma GCC unroll 1
      for (int64_t j = 0; j < rows.count; ++j)
        move(memory + j * step, &buffer[j][first * parts], (end - first) * parts);
    }
  }

  template <class Put> TOPS_INLINE void load_runs(Put put) const {
    alignas(kCacheLine) RowBuffer buffer;
    for (int64_t first = 0; first < elements; first += kBufferedRows) {
      const Range rows = Range{0, elements}.part(first, kBufferedRows);
      for_each_run(buffer, rows,
                   [](const T* from, T* to, int64_t count) { store(to, load_first<V>(from, count)); });
      for (int64_t j = 0; j < rows.count; ++j) load_row(put, first + j, buffer[j].data());
    }
  }

  template <class Number> TOPS_INLINE void store_runs(Number number) const {
    alignas(kCacheLine) RowBuffer buffer;
    for (int64_t first = 0; first < elements; first += kBufferedRows) {
      const Range rows = Range{0, elements}.part(first, kBufferedRows);
      for (int64_t j = 0; j < rows.count; ++j) store_row(number, first + j, buffer[j].data());
      for_each_run(buffer, rows,
                   [](T* to, const T* from, int64_t count) { store_first(to, load(from), count); });
    }
  }

  T* data;
  int64_t parts;
  int64_t step;
  int64_t elements;
  int64_t lines;
  int64_t stride;
  const int64_t* offsets;
};

}  // namespace

template <class T> void load_strip(Vec<T>* tile, const Strip<T>& strip, Placing placing) {
  Mover<T>(strip).load_all(
      [=](int64_t n, Vec<T> vector) { tile[(n * placing.pitch) ^ placing.flip] = vector; });
}

template <class T>
void store_strip(const Strip<T>& strip, const Vec<T>* tile, const int32_t* slots, Placing placing, T scale) {
  Mover<T>(strip).store_all([=](int64_t n) { return tile[slots[n * placing.pitch] ^ placing.flip] * scale; });
}

template void load_strip(Vec<float>*, const Strip<float>&, Placing);
template void load_strip(Vec<double>*, const Strip<double>&, Placing);
template void store_strip(const Strip<float>&, const Vec<float>*, const int32_t*, Placing, float);
template void store_strip(const Strip<double>&, const Vec<double>*, const int32_t*, Placing, double);

}  // namespace tops::cpu
