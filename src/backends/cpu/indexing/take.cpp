// take_along_axis: gathers elements by index.
#include "backends/common/general_calls.h"
#include "backends/cpu/indexing/indices.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/elements.h"
#include "base/checked.h"
#include "layout/loop_nest.h"
// It needs the primitives.
#include "formula/indices.h"

namespace tops::cpu {
namespace {

constexpr int64_t kRun = 4096;  // elements in a unit of work

enum OperandIndex { kOut, kIndices, kX };

// The two innermost axes of the output.
struct Plane {
  std::array<std::byte*, 3> data;
  std::array<int64_t, 3> row_steps;
  std::array<int64_t, 3> steps;
  int64_t extent;  // of the axis of x that is indexed
  int64_t stride;
};

template <class T, bool IsBool = false> void take_rows(Plane plane, int64_t rows, int64_t count) {
  const auto [data, row_steps, steps, extent, stride] = plane;
  for (int64_t row = 0; row < rows; ++row) {
    T* to = reinterpret_cast<T*>(data[kOut]) + row * row_steps[kOut];
    const int64_t* indices = reinterpret_cast<const int64_t*>(data[kIndices]) + row * row_steps[kIndices];
    const T* from = reinterpret_cast<const T*>(data[kX]) + row * row_steps[kX];
    if (steps == std::array<int64_t, 3>{1, 0, 1} && !IsBool) {
      std::memcpy(to, from + formula::wrapped_index(*indices, extent) * stride, count * sizeof(T));
      continue;
    }
    for (int64_t i = 0; i < count; ++i) {
      const T element =
          from[i * steps[kX] + formula::wrapped_index(indices[i * steps[kIndices]], extent) * stride];
      to[i * steps[kOut]] = IsBool ? element != 0 : element;
    }
  }
}

// checked_indices runs two reductions, whose calls cost far more than a look at a few indices.
const tops_operand& valid_indices(Call call, int64_t extent) {
  constexpr int64_t kMaxScanned = 1024;
  const tops_operand& indices = *call.input(1);
  LoopNest nest(shape_of(indices));
  nest.add_operand(strides_of(indices));
  nest.merge();
  nest.pad_to(1);
  if (indices.dtype != TOPS_INT64 || is_scalar(indices) || nest.rank() > 1 || nest.count() > kMaxScanned)
    return checked_indices(call);
  if (call.is_preparing()) return indices;
  const auto* data = reinterpret_cast<const int64_t*>(address_of(indices));
  for (int64_t i = 0; i < nest.extent(0); ++i) {
    const int64_t index = data[i * nest.stride(0, 0)];
    if (index < -extent || index >= extent) return checked_indices(call);
  }
  return indices;
}

void take_along_axis(Call call) {
  const int axis = axis_of(call);
  View x(*call.input(0));
  const int64_t extent = std::exchange(x.shape[axis], 1);
  const std::array<const tops_operand*, 3> operands = {call.output(), &valid_indices(call, extent),
                                                       x.operand()};
  const tops_operand& out = *operands[kOut];
  LoopNest nest(shape_of(out));
  for (const tops_operand* each : operands) nest.add_operand(broadcast_strides(*each, out.rank));
  nest.sort_by(kOut);
  nest.merge();
  nest.pad_to(2);

  constexpr std::array kBySize = {take_rows<uint8_t>, take_rows<uint16_t>, take_rows<uint32_t>,
                                  take_rows<uint64_t>};
  const auto size = static_cast<unsigned>(dtype_size(out.dtype));
  const auto take = out.dtype == TOPS_BOOL ? take_rows<uint8_t, true> : kBySize[std::countr_zero(size)];
  const int last = nest.rank() - 1;
  const int64_t rows = nest.extent(last - 1);
  const int64_t cols = nest.extent(last);
  const int64_t height = std::max<int64_t>(kRun / cols, 1);
  const int64_t bands = ceil_div(rows, height);
  const int64_t runs = ceil_div(cols, kRun);
  const int64_t units = nest.count() / rows / cols * bands * runs;
  parallel_ranges(call, units, bytes_of(nest.count(), 16), [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t unit = begin; unit < end; ++unit) {
      const int64_t row = unit / runs % bands * height;
      const int64_t col = unit % runs * kRun;
      const LoopNest::Offsets offsets = nest.offsets((unit / runs / bands * rows + row) * cols + col);
      Plane plane = {{}, {}, {}, extent, x.strides[axis]};
      for (const OperandIndex operand : {kOut, kIndices, kX}) {
        plane.data[operand] =
            address_of(*operands[operand]) + offsets[operand] * dtype_size(operands[operand]->dtype);
        plane.row_steps[operand] = nest.stride(operand, last - 1);
        plane.steps[operand] = nest.stride(operand, last);
      }
      take(plane, std::min(height, rows - row), std::min(kRun, cols - col));
    }
  });
}

}  // namespace

void add_take(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<take_along_axis>("take_along_axis")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
