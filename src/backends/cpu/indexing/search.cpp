// searchsorted. All lines have one length, so their binary searches take the same steps. A tile of values
// takes each step together, with no branch, and so has many loads in flight.
#include "backends/common/general_calls.h"
#include "backends/common/search_call.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/convert.h"
#include "base/checked.h"
#include "layout/loop_nest.h"

namespace tops::cpu {
namespace {

constexpr int64_t kTile = 256;

struct Searches {
  const std::byte* x;
  int64_t length;
  int64_t stride;
  const std::byte* values;
  const int64_t* lines;  // where each value's line starts in x
  int64_t* out;
  int64_t count;
};

// NaN is last.
template <bool Right, class T> TOPS_INLINE bool goes_before(T element, T value) {
  // NOLINTBEGIN(misc-redundant-expression)
  if constexpr (Right) return static_cast<bool>(int{element <= value} | int{value != value});
  return static_cast<bool>(int{!(element >= value)} & int{element == element});
  // NOLINTEND(misc-redundant-expression)
}

template <class T, bool Right> void search(const Searches& tile) {
  const auto* x = reinterpret_cast<const T*>(tile.x);
  const int64_t count = tile.count;
  std::array<decltype(formula::value_of(*x)), kTile> values;
  std::array<int64_t, kTile> below;
  const int64_t* lines = tile.lines;
  const int64_t stride = tile.stride;
  for (int64_t i = 0; i < count; ++i)
    values[i] = formula::value_of(reinterpret_cast<const T*>(tile.values)[i]);
  std::fill_n(below.data(), count, 0);
  // Each answer is one of the `candidates` positions from `below` on.
  for (int64_t candidates = tile.length + 1; candidates > 1; candidates -= candidates / 2) {
    const int64_t half = candidates / 2;
    const T* middle = x + (half - 1) * stride;
    for (int64_t i = 0; i < count; ++i) {
      const auto element = formula::value_of(middle[lines[i] + below[i] * stride]);
      below[i] += half & -int64_t{goes_before<Right>(element, values[i])};
    }
  }
  std::copy_n(below.data(), count, tile.out);
}

void find_lines(const LoopNest& nest, int64_t first, std::span<int64_t> lines) {
  const int64_t row = nest.extent(nest.rank() - 1);
  const int64_t step = nest.stride(0, nest.rank() - 1);
  // With two axes, which is usual, the next row is found without a division.
  int64_t start = nest.offsets(first - first % row)[0];
  for (int64_t done = 0, column = first % row; done < std::ssize(lines); column = 0) {
    for (; column < row && done < std::ssize(lines); ++column) lines[done++] = start + column * step;
    start = nest.rank() == 2 ? start + nest.stride(0, 0) : nest.offsets(first + done)[0];
  }
}

const char* searchsorted(Call call) {
  if (const char* reason = unplain_search(call)) return reason;
  const tops_operand& x = *call.input(0);
  const Dims shape = shape_of(*call.output());
  void (*apply)(const Searches&) = nullptr;
  for_each_element([&]<class T>(std::type_identity<T>) {
    if constexpr (kDtypeOf<T> != kExactType) {
      if (kDtypeOf<T> == x.dtype) apply = call.attr("side").integer != 0 ? search<T, true> : search<T, false>;
    }
  });
  const tops_operand* values = call.input(1);
  if (shape_of(*values) != shape || contiguous_count(*values) < 0)
    values = nested_result(call, "cast", {values}, x.dtype, shape);
  LoopNest nest(shape);
  nest.add_operand(searched_line_strides(call));
  nest.merge();
  nest.pad_to(1);
  const int64_t count = nest.count();
  const int64_t length = x.shape[x.rank - 1];
  const int64_t bytes =
      bytes_of(count, 8 * static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(length))) + 16);
  write_row_major(call, *call.output(), [&](const tops_operand& out) {
    parallel_ranges(call, ceil_div(count, kTile), bytes, [&](int64_t begin, int64_t end, int /*worker*/) {
      std::array<int64_t, kTile> lines;
      for (int64_t first = begin * kTile; first < std::min(end * kTile, count); first += kTile) {
        const int64_t own = std::min(kTile, count - first);
        if (x.rank > 1 || first == begin * kTile) find_lines(nest, first, std::span(lines).first(own));
        apply({address_of(x), length, x.strides[x.rank - 1],
               address_of(*values) + first * dtype_size(x.dtype), lines.data(),
               reinterpret_cast<int64_t*>(address_of(out)) + first, own});
      }
    });
  });
  return nullptr;
}

}  // namespace

void add_search(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel("searchsorted", or_declines<searchsorted>, nullptr)};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
