// repeat and repeat_interleave. x is [planes, rows, row], and each row is copied as often as its count says.
#include <numeric>

#include "backends/common/repeat_call.h"
#include "backends/cpu/indexing/indices.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/elements.h"
#include "backends/cpu/simd/gather.h"
#include "base/checked.h"

namespace tops::cpu {
namespace {

struct Counts {
  int64_t operator[](int64_t row) const { return each[row * step]; }

  const int64_t* each;
  int64_t step;  // 0 if one count serves all the rows
};

// Some neighbouring rows of a plane, whose copies fill the bytes from `to` to `end`.
struct Rows {
  const std::byte* from;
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

// `x` and `out` are row-major and not empty, and `shape` is x's or that of its flattened elements.
void write_repeats(Call call, const tops_operand& x, const Dims& shape, int axis, Counts counts,
                   const tops_operand& out) {
  constexpr int64_t kPieceBytes = 32 << 10;
  const int64_t rows = shape[axis];
  const int64_t row_bytes = element_count(pick(shape, ~all_axes(axis + 1))) * dtype_size(x.dtype);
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
  constexpr std::array kBySize = {repeat_elements<uint8_t>, repeat_elements<uint16_t>,
                                  repeat_elements<uint32_t>, repeat_elements<uint64_t>};
  const auto apply = row_bytes == dtype_alignment(x.dtype) ? kBySize[size_index(x.dtype)] : repeat_rows;
  parallel_ranges(call, planes * pieces, bytes_of(planes * plane_bytes, 2),
                  [&](int64_t begin, int64_t end, int /*worker*/) {
                    for (int64_t plane = begin / pieces, piece = begin % pieces; begin < end; ++begin) {
                      std::byte* to = address_of(out) + plane * plane_bytes;
                      apply({address_of(x) + (plane * rows + first_row(piece)) * row_bytes,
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

// Bools are copied too, which makes them 0 or 1.
const tops_operand& row_major_input(Call call) {
  const tops_operand& x = *call.input(0);
  const Dims shape = shape_of(x);
  if (contiguous_count(x) >= 0 && x.dtype != TOPS_BOOL) return x;
  if (x.rank > 2 || x.dtype == TOPS_BOOL || is_complex(x.dtype) || element_count(shape) > kFew)
    return *nested_result(call, "cast", {&x}, x.dtype, shape);
  const tops_operand& copy = *call.temporary(x.dtype, shape);
  if (call.is_preparing()) return copy;
  transfer(row_major(address_of(copy), x.dtype, shape.back()),
           {address_of(x), x.dtype, x.strides[0], x.strides[x.rank - 1]}, x.rank == 2 ? shape[0] : 1,
           shape.back());
  return copy;
}

// With one count, a large call is faster as the decomposition's single strided copy.
const char* repeat(Call call) {
  const int64_t count = contiguous_count(*call.output());
  if (count < 0 || count > kFew) return "it takes a small row-major result";
  const RepeatedAxis repeated(call);
  write_repeats(call, row_major_input(call), repeated.shape, repeated.axis, {int64s_of(call.input(1)), 0},
                *call.output());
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

void interleave(Call call) {
  const RepeatedAxis repeated(call);
  const tops_operand& given = row_major_as(call, wide_indices(call, *call.input(1)), TOPS_INT64);
  const int64_t rows = repeated.shape[repeated.axis];
  const Counts counts = {int64s_of(&given), contiguous_count(given) == 1 ? 0 : 1};
  const int64_t total =
      checked_mul(checked_total(std::span(counts.each, std::min(rows, contiguous_count(given)))),
                  counts.step == 0 ? rows : 1, "the sum of repeats");
  Dims shape = repeated.shape;
  shape[repeated.axis] = total;
  const tops_operand& out = *call.allocate_output(0, shape);
  if (element_count(shape) != 0)
    write_repeats(call, row_major_input(call), repeated.shape, repeated.axis, counts, out);
}

void find_sources(Call call, const tops_operand& counts, const tops_operand& sources) {
  constexpr int64_t kBetweenChecks = 1 << 20;
  if (call.is_preparing()) return;
  const int64_t length = counts.shape[0];
  const int64_t* each = int64s_of(&counts);
  int64_t* to = int64s_of(&sources);
  int64_t* end = to + sources.shape[0];
  for (int64_t i = 0; i < length; ++i) {
    if ((i + 1) % kBetweenChecks == 0) call.stop_if_cancelled();
    to = write_copies(to, end, i, std::clamp<int64_t>(each[i], 0, end - to));
  }
  std::fill(to, end, length);
}

}  // namespace

void add_repeat(KernelList& kernels) {
  static constexpr std::array kKernels = {
      taking_complex(kernel("repeat", or_declines<repeat>, nullptr)),
      taking_complex(kernel<interleave, repeat_interleave_backward<find_sources>>("repeat_interleave"))};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
