// repeat and repeat_interleave. x is [planes, rows, row], and each row is copied as often as its count says.
#include <numeric>
#include <utility>

#include "backends/common/repeat_call.h"
#include "backends/cpu/indexing/indices.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/gather.h"
#include "backends/cpu/simd/lanes.h"
#include "base/checked.h"
#include "layout/loop_nest.h"

namespace tops::cpu {
namespace {

struct Counts {
  int64_t operator[](int64_t row) const { return each[row * step]; }

  const int64_t* each;
  int64_t step;  // 0 if one count serves all the rows
};

// Some neighbouring rows of a plane, whose copies fill the bytes from `to` to `end`. In a backward pass these
// are the two gradients.
struct Rows {
  std::byte* from;
  int64_t count;
  int64_t row_bytes;
  Counts counts;
  std::byte* to;
  std::byte* end;
};

// Most counts are small, and a loop over one would be mispredicted. So a whole cache line of copies is
// written, and the next row overwrites those that were too many. Returns the end of the copies.
template <class T> TOPS_INLINE T* write_copies(T* to, const T* end, T element, int64_t count) {
  constexpr int64_t kLine = kCacheLine / sizeof(T);
  T* next = to + count;
  if (end - next < kLine) {
    for (; to < next; to += Vec<T>::kLanes)
      store_first(to, Vec<T>(element), std::min<int64_t>(next - to, Vec<T>::kLanes));
    return next;
  }
  do {
    for (int64_t i = 0; i < kLine; i += Vec<T>::kLanes) store(to + i, Vec<T>(element));
  } while ((to += kLine) < next);
  return next;
}

template <class T> void repeat_elements(Rows rows) {
  const auto* end = reinterpret_cast<const T*>(rows.end);
  auto* to = reinterpret_cast<T*>(rows.to);
  for (int64_t row = 0; to < end; ++row)
    to = write_copies(to, end, reinterpret_cast<const T*>(rows.from)[row], rows.counts[row]);
}

void repeat_rows(Rows rows) {
  for (int64_t row = 0; rows.to < rows.end; ++row, rows.from += rows.row_bytes) {
    for (int64_t left = rows.counts[row]; left > 0; --left, rows.to += rows.row_bytes)
      copy_bytes(rows.to, rows.from, rows.row_bytes);
  }
}

// Gradients are summed in float64, and those of that type with compensation. Each lane has one sum, and adds
// its terms in their order.
template <class T> class Sums {
 public:
  using V = Vec<double>;

  // The elements from `at` on, and zeros from `end` on.
  static V read(const T* from, int64_t at, int64_t end) {
    Narrow lanes;
    if (at + V::kLanes <= end) [[likely]] {
      std::memcpy(&lanes, from + at, sizeof(lanes));
    } else {
      at = std::min(at, end);
      lanes = std::bit_cast<Parts>(load_first<Vec<T>>(from + at, end - at))[0];
    }
    return std::bit_cast<V>(__builtin_convertvector(lanes, Native<double>));
  }

  void add(V terms) {
    const formula::Wide<V> sum = formula::two_sum(high_, terms);
    high_ = sum.high;
    if constexpr (sizeof(T) == 8) low_ = low_ + sum.low;
  }

  void write(T* to, int64_t count) const {
    const V sum = select(isfinite(low_), high_ + low_, high_);
    const Narrow lanes = __builtin_convertvector(std::bit_cast<Native<double>>(sum), Narrow);
    if (count >= V::kLanes) return void(std::memcpy(to, &lanes, sizeof(lanes)));
    store_first(to, std::bit_cast<Vec<T>>(Parts{lanes}), count);
  }

 private:
  using Narrow = Native<T, V::kLanes>;
  using Parts = std::array<Narrow, 8 / sizeof(T)>;

  V high_ = 0;
  V low_ = 0;
};

// Each lane takes one element, so that no branch depends on a small count. Their copies are read as the rows
// of a square, which is then transposed.
template <class T> [[gnu::flatten]] void sum_elements(Rows rows) {
  using V = Vec<double>;
  constexpr int kLanes = V::kLanes;
  const auto* copies = reinterpret_cast<const T*>(rows.to);
  const int64_t total = reinterpret_cast<const T*>(rows.end) - copies;
  for (int64_t first = 0, next = 0; first < rows.count; first += kLanes) {
    const int64_t lanes = std::min<int64_t>(kLanes, rows.count - first);
    const auto counts = rows.counts.step == 0 ? Vec<int64_t>(rows.counts[0])
                                              : load_first<Vec<int64_t>>(rows.counts.each + first, lanes);
    std::array<int64_t, kLanes> starts;
#pragma GCC unroll 8
    for (int i = 0; i < kLanes; ++i)
      starts[i] = std::exchange(next, next + (i < lanes ? rows.counts[first + i] : 0));
    Sums<T> sums;
    for (int64_t done = 0; (counts > done).bits() != 0; done += kLanes) {
      std::array<V, kLanes> square;
#pragma GCC unroll 8
      for (int i = 0; i < kLanes; ++i) square[i] = Sums<T>::read(copies, starts[i] + done, total);
#pragma GCC unroll 3
      for (int round = 1; round < kLanes; round *= 2) {
        const std::array before = square;
#pragma GCC unroll 4
        for (int i = 0; i < kLanes / 2; ++i) {
          square[2 * i] = shuffle<Zip<0>>(before[i], before[i + kLanes / 2]);
          square[2 * i + 1] = shuffle<Zip<1>>(before[i], before[i + kLanes / 2]);
        }
      }
#pragma GCC unroll 8
      for (int n = 0; n < kLanes; ++n)
        sums.add(
            reinterpret<double>(select(counts > done + n, reinterpret<int64_t>(square[n]), Vec<int64_t>(0))));
    }
    sums.write(reinterpret_cast<T*>(rows.from) + first, lanes);
  }
}

template <class T> void sum_rows(Rows rows) {
  constexpr int64_t kLanes = Vec<double>::kLanes;
  const int64_t width = rows.row_bytes / int64_t{sizeof(T)};
  if (width == 1) return sum_elements<T>(rows);
  const auto* copies = reinterpret_cast<const T*>(rows.to);
  auto* to = reinterpret_cast<T*>(rows.from);
  for (int64_t row = 0; row < rows.count; ++row, to += width) {
    const int64_t count = rows.counts[row];
    for (int64_t first = 0; first < width; first += kLanes) {
      Sums<T> sums;
      for (int64_t n = 0; n < count; ++n) sums.add(Sums<T>::read(copies + n * width, first, width));
      sums.write(to + first, width - first);
    }
    copies += count * width;
  }
}

int64_t row_width(const RepeatedAxis& repeated) {
  return element_count(pick(repeated.shape, ~all_axes(repeated.axis + 1)));
}

// Calls `apply` for rows that cover x. It and `out` are row-major, not empty and of one type.
void for_each_piece(Call call, std::byte* x, const RepeatedAxis& repeated, Counts counts,
                    const tops_operand& out, void (*apply)(Rows)) {
  const Dims& shape = repeated.shape;
  const int axis = repeated.axis;
  constexpr int64_t kPieceBytes = 32 << 10;
  const int64_t rows = shape[axis];
  const int64_t row_bytes = row_width(repeated) * dtype_size(out.dtype);
  const int64_t planes = element_count(pick(shape, all_axes(axis)));
  const int64_t plane_bytes = out.shape[axis] * row_bytes;
  const int64_t pieces = std::min(ceil_div(plane_bytes, kPieceBytes), rows);
  const int64_t piece_rows = ceil_div(rows, pieces);
  const auto first_row = [=](int64_t piece) { return std::min(piece * piece_rows, rows); };
  // How many copies come before each piece.
  std::array<int64_t, 2> whole = {0, out.shape[axis]};
  int64_t* starts = pieces == 1 ? whole.data() : call.scratch<int64_t>(pieces + 1);
  if (call.is_preparing()) return;
  starts[0] = 0;
  for (int64_t piece = 0; piece < pieces && pieces > 1; ++piece) {
    starts[piece + 1] = counts.step == 0 ? first_row(piece + 1) * counts[0]
                                         : std::accumulate(counts.each + first_row(piece),
                                                           counts.each + first_row(piece + 1), starts[piece]);
  }
  parallel_ranges(call, planes * pieces, bytes_of(planes * plane_bytes, 2),
                  [&](int64_t begin, int64_t end, int /*worker*/) {
                    for (int64_t plane = begin / pieces, piece = begin % pieces; begin < end; ++begin) {
                      std::byte* to = address_of(out) + plane * plane_bytes;
                      apply({x + (plane * rows + first_row(piece)) * row_bytes,
                             first_row(piece + 1) - first_row(piece),
                             row_bytes,
                             {counts.each + first_row(piece) * counts.step, counts.step},
                             to + starts[piece] * row_bytes,
                             to + starts[piece + 1] * row_bytes});
                      if (++piece < pieces) continue;
                      piece = 0;
                      ++plane;
                    }
                  });
}

// A call of `cast` would take longer than the rest of the work on so few elements.
constexpr int64_t kFew = 2048;

using Room = std::array<uint64_t, kFew>;

// x's elements in row-major order, for which `room` may be used. Bools are copied too, which makes them 0
// or 1.
std::byte* row_major_input(Call call, Room& room) {
  constexpr int64_t kFewMatrices = 8;
  const tops_operand& x = *call.input(0);
  if (contiguous_count(x) >= 0 && x.dtype != TOPS_BOOL) return address_of(x);
  LoopNest nest(shape_of(x));
  nest.add_operand(strides_of(x));
  nest.merge();
  nest.pad_to(2);
  const int last = nest.rank() - 1;
  const int64_t rows = nest.extent(last - 1);
  const int64_t cols = nest.extent(last);
  const int64_t count = nest.count();
  if (x.dtype == TOPS_BOOL || is_complex(x.dtype) ||
      count > std::min(kFew, kFewMatrices * std::min(rows * cols, kFew)))
    return address_of(*nested_result(call, "cast", {&x}, x.dtype, shape_of(x)));
  const Matrix to = row_major(room.data(), x.dtype, cols);
  for (int64_t row = 0; row * cols < count && !call.is_preparing(); row += rows) {
    std::byte* first = address_of(x) + (row == 0 ? 0 : nest.offsets(row * cols)[0]) * dtype_size(x.dtype);
    transfer(to.at(row, 0), {first, x.dtype, nest.stride(0, last - 1), nest.stride(0, last)}, rows, cols);
  }
  return to.data;
}

void write_repeats(Call call, const RepeatedAxis& repeated, Counts counts, const tops_operand& out) {
  constexpr std::array kBySize = {repeat_elements<uint8_t>, repeat_elements<uint16_t>,
                                  repeat_elements<uint32_t>, repeat_elements<uint64_t>};
  const bool has_elements = !is_complex(out.dtype) && row_width(repeated) == 1;
  alignas(kCacheLine) Room room;
  for_each_piece(call, row_major_input(call, room), repeated, counts, out,
                 has_elements ? kBySize[size_index(out.dtype)] : repeat_rows);
}

// With one count, a large call is faster as the decomposition's single strided copy.
const char* repeat(Call call) {
  const int64_t count = contiguous_count(*call.output());
  if (count < 0 || count > kFew) return "it takes a small row-major result";
  write_repeats(call, RepeatedAxis(call), {int64s_of(call.input(1)), 0}, *call.output());
  return nullptr;
}

int64_t checked_total(std::span<const int64_t> counts) {
  uint64_t all_bits = counts.size();
  uint64_t sum = 0;
  for (const uint64_t count : counts) {
    all_bits |= count;
    sum += count;
  }
  if (all_bits <= INT32_MAX) return static_cast<int64_t>(sum);
  check_repeats(std::ranges::min(counts));
  return std::accumulate(counts.begin(), counts.end(), int64_t{0},
                         [](int64_t a, int64_t b) { return checked_add(a, b, "the sum of repeats"); });
}

// The call's counts, and their sum unless it is being prepared.
std::pair<Counts, int64_t> counts_of(Call call, const RepeatedAxis& repeated) {
  const tops_operand& given = row_major_as(call, wide_indices(call, *call.input(1)), TOPS_INT64);
  const int64_t rows = repeated.shape[repeated.axis];
  const Counts counts = {int64s_of(&given), contiguous_count(given) == 1 ? 0 : 1};
  if (call.is_preparing()) return {counts, 0};
  return {counts, checked_mul(checked_total(std::span(counts.each, std::min(rows, contiguous_count(given)))),
                              counts.step == 0 ? rows : 1, "the sum of repeats")};
}

void interleave(Call call) {
  const RepeatedAxis repeated(call);
  const auto [counts, total] = counts_of(call, repeated);
  Dims shape = repeated.shape;
  shape[repeated.axis] = total;
  const tops_operand& out = *call.allocate_output(0, shape);
  if (element_count(shape) != 0) write_repeats(call, repeated, counts, out);
}

void interleave_backward(Call call) {
  const RepeatedAxis repeated(call);
  const tops_operand& to = *call.input_grad(0);
  const tops_operand& given = *call.output_grad();
  const auto [counts, total] = counts_of(call, repeated);
  if (!call.is_preparing() && given.shape[repeated.axis] != total) {
    fail(TOPS_ERROR_ARGUMENT, "the gradient has ", given.shape[repeated.axis],
         " elements along the axis, but the sum of repeats is ", total);
  }
  if (element_count(shape_of(given)) == 0) return call.run("cast", {constant<0>()}, &to);
  const tops_dtype wider = promote(given.dtype, to.dtype);
  const tops_dtype dtype = is_complex(wider) ? wider : compute_float(wider);
  const tops_operand& sums =
      to.dtype == dtype && contiguous_count(to) >= 0 ? to : *call.temporary(dtype, shape_of(to));
  for_each_piece(call, address_of(sums), repeated, counts, row_major_as(call, given, dtype),
                 part_type(dtype) == TOPS_FLOAT64 ? sum_rows<double> : sum_rows<float>);
  if (&sums != &to) call.run("cast", {&sums}, &to);
}

}  // namespace

void add_repeat(KernelList& kernels) {
  static constexpr std::array kKernels = {
      taking_complex(kernel("repeat", or_declines<repeat>, nullptr)),
      taking_complex(kernel<interleave, interleave_backward>("repeat_interleave"))};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
