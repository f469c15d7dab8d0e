// one_hot: a fill, and then a write for each index.
#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/indexing/indices.h"
#include "backends/cpu/indexing/sort_keys.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/convert.h"
// It needs the primitives.
#include "formula/indices.h"

namespace tops::cpu {
namespace {

// `out` is row-major, and is [outer, classes, inner] for indices of [outer, inner].
template <class T> void switch_on(Call call, const int64_t* indices, const tops_operand& out, int axis) {
  const tops_operand& given = call.input(1) != nullptr ? *call.input(1) : *constant<1>();
  T on = 0;
  convert(&on, out.dtype, address_of(given), given.dtype, 1);
  const int64_t classes = out.shape[axis];
  const int64_t inner = element_count(pick(shape_of(out), ~all_axes(axis + 1)));
  const int64_t count = contiguous_count(out) / classes;
  auto* to = reinterpret_cast<T*>(address_of(out));
  parallel_ranges(call, count, bytes_of(count, 32), [=](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t i = begin, column = begin % inner, plane = (begin - column) * classes; i < end; ++i) {
      const int64_t chosen = formula::wrapped_index(indices[i], classes);
      if (formula::is_inside(chosen, classes)) to[plane + chosen * inner + column] = on;
      if (++column < inner) continue;
      column = 0;
      plane += classes * inner;
    }
  });
}

void one_hot(Call call) {
  const int axis = resolve_axis(call.attr("axis").integer, shape_of(*call.output()));
  const tops_operand& wide = call.flag("ignore_out_of_range")
                                 ? wide_indices(call, *call.input(0))
                                 : checked_indices(call, *call.input(0), call.output()->shape[axis]);
  const int64_t* indices = int64s_of(&row_major_as(call, wide, TOPS_INT64));
  write_row_major(call, *call.output(), [&](const tops_operand& out) {
    copy(call, out, call.input(2) != nullptr ? *call.input(2) : *constant<0>());
    with_size_of(out.dtype, [&]<class T>(T) { switch_on<T>(call, indices, out, axis); });
  });
}

}  // namespace

void add_one_hot(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<one_hot>("one_hot")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
