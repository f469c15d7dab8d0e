// take_along_axis: gathers elements by index.
#include "backends/cpu/indexing/bands.h"
#include "backends/cpu/indexing/indices.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "layout/axes.h"

namespace tops::cpu {
namespace {

template <class T, bool IsBool = false> void take(const Band& band) {
  const Band::PerAxis& extents = band.extents;
  const bool moves_rows = band.indices.strides[Band::kInner] == 0 && band.table.strides[Band::kInner] == 1 &&
                          band.list.strides[Band::kInner] == 1 && extents[Band::kInner] > 2;
  if (moves_rows && !IsBool) {
    Band firsts = band;
    firsts.extents[Band::kInner] = 1;
    firsts.order = {Band::kInner, Band::kOuter, Band::kAlong};
    return firsts.for_each<const T, T>(
        [bytes = extents[Band::kInner] * int64_t{sizeof(T)}](const T& from, T& to, int64_t /*offset*/) {
          copy_bytes(reinterpret_cast<std::byte*>(&to), reinterpret_cast<const std::byte*>(&from), bytes);
        });
  }
  band.for_each<const T, T>([](const T& from, T& to, int64_t /*offset*/) {
    if constexpr (IsBool) {
      to = from != 0;
    } else {
      to = from;
    }
  });
}

// A complex number is aligned only to a part.
template <class Part> using BothParts = std::array<Part, 2>;

void take_along_axis(Call call) {
  const tops_operand& out = *call.output();
  Bands bands(*call.input(0), checked_indices(call, *call.input(1)), out, shape_of(out), axis_of(call));
  bands.cut_lines_too();
  constexpr std::array kBySize = {take<uint8_t>, take<uint16_t>, take<uint32_t>, take<uint64_t>};
  const auto apply = out.dtype == TOPS_BOOL         ? take<uint8_t, true>
                     : out.dtype == TOPS_COMPLEX64  ? take<BothParts<uint32_t>>
                     : out.dtype == TOPS_COMPLEX128 ? take<BothParts<uint64_t>>
                                                    : kBySize[size_index(out.dtype)];
  parallel_ranges(call, bands.count(), bands.bytes(), [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t n = begin; n < end; ++n) apply(bands[n]);
  });
}

}  // namespace

void add_take(KernelList& kernels) {
  static constexpr std::array kKernels = {taking_complex(kernel<take_along_axis>("take_along_axis"))};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
