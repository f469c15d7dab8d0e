// scatter and scatter_add, and the gradients that they make. All the updates of one output element are
// applied by one thread, in the order of the indices, so the result does not depend on the number of threads.
#include "backends/common/general_calls.h"
#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/indexing/bands.h"
#include "backends/cpu/indexing/indices.h"
#include "backends/cpu/indexing/scatter_sums.h"
#include "backends/cpu/kernels.h"

namespace tops::cpu {
namespace {

enum class Update {
  Replace,
  ReplaceBool,
  Add,
  Withdraw,  // moves the element to the list, and leaves a zero
};

template <class T, Update How> void update(const Band& band) {
  band.for_each<T, T>([](T& element, T& value, int64_t /*offset*/) {
    if constexpr (How == Update::Withdraw) {
      value = std::exchange(element, 0);
    } else {
      element = How == Update::Add ? element + value : How == Update::ReplaceBool ? value != 0 : value;
    }
  });
}

template <Update How>
void update_all(Call call, const tops_operand& table, const tops_operand& indices, const tops_operand& list,
                const Dims& shape) {
  constexpr std::array kBySize = {update<uint8_t, How>, update<uint16_t, How>, update<uint32_t, How>,
                                  update<uint64_t, How>};
  const auto apply =
      table.dtype == TOPS_BOOL ? update<uint8_t, Update::ReplaceBool> : kBySize[size_index(table.dtype)];
  for_each_scattered_band(call, table, indices, list, shape, [apply](const Band& band) { apply(band); });
}

template <Update How> void scatter(Call call) {
  const tops_operand& out = *call.output();
  const tops_operand& indices = checked_indices(call, *call.input(1));
  const Dims shape = scattered_shape(call);
  copy_unless_in_place(call);
  if (How == Update::Add && is_float(out.dtype) && element_count(shape) != 0)
    return add_floats_at(call, out, indices, *call.input(2), shape, axis_of(call));
  update_all<How>(call, out, indices, *call.input(2), shape);
}

// From the last index to the first, each value takes its element's gradient and leaves none for those that it
// overwrote, nor for x.
const char* scatter_backward(Call call) {
  const tops_operand* of_x = call.input_grad(0);
  if (of_x == nullptr || call.input_grad(2) == nullptr || of_x->dtype != call.input_grad(2)->dtype)
    return "it makes both gradients, in one type";
  View of_values(*call.input_grad(2));
  View indices(checked_indices(call, *call.input(1)));
  copy(call, *of_x, *call.output_grad());
  const int axis = axis_of(call);
  update_all<Update::Withdraw>(call, *of_x, *indices.flip(axis).operand(), *of_values.flip(axis).operand(),
                               of_values.shape);
  return nullptr;
}

}  // namespace

void add_scatter(KernelList& kernels) {
  static constexpr std::array kKernels = {
      kernel("scatter", entry<scatter<Update::Replace>>, or_declines<scatter_backward>),
      kernel<scatter<Update::Add>>("scatter_add")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
