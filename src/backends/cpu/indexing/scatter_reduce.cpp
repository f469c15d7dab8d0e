// The products, maxima and minima of scatter_reduce. One thread applies all the updates of an element, in the
// order of the indices.
#include <atomic>
#include <cmath>

#include "backends/common/scatter_call.h"
#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/indexing/bands.h"
#include "backends/cpu/indexing/indices.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/parallel/workers.h"
#include "backends/cpu/simd/convert.h"

namespace tops::cpu {
namespace {

// Each returns whether a product of floats has left the normal range.
using Combine = bool (*)(const Band&);

// As Vec's `minimum`, on one number and with no branch. Two that have no order give -0 or a NaN.
template <class T> TOPS_INLINE T least_of(T a, T b) {
  if constexpr (kIsReal<T>) {
    using Bits = BitsOf<T>;
    return formula::as_float((formula::as_bits(a) & (Bits{b < a} - 1)) |
                             (formula::as_bits(b) & (Bits{a < b} - 1)));
  } else {
    return std::min(a, b);
  }
}

template <class T, bool Greatest> bool keep_extremes(const Band& band) {
  band.for_each<T, const T>([](T& element, const T& value, int64_t /*offset*/) {
    if constexpr (Greatest && kIsReal<T>) {
      element = -least_of(-element, -value);
    } else {
      element = Greatest ? std::max(element, value) : least_of(element, value);
    }
  });
  return false;
}

template <class T> [[gnu::flatten]] bool multiply(const Band& band) {
  BitsOf<T> is_lost = 0;
  band.for_each<T, const T>([&](T& element, const T& value, int64_t /*offset*/) {
    const T product = element * value;
    if constexpr (kIsReal<T>) {
      const T size = std::abs(product);
      const int is_tiny = int{size <= std::numeric_limits<T>::min()} & int{element != 0} & int{value != 0};
      is_lost |= is_tiny | int{size > std::numeric_limits<T>::max()};
    }
    element = product;
  });
  return is_lost != 0;
}

// Multiplies the elements of a row-major table with their powers of two kept apart. A product that stays in
// range has the same bits as a plain one.
template <class T>
void multiply_scaled(Call call, const tops_operand& table, const tops_operand& indices,
                     const tops_operand& values) {
  const int64_t count = contiguous_count(table);
  auto* powers = Scratch(call).take_zeroed<int64_t>(count);
  auto* elements = reinterpret_cast<T*>(address_of(table));
  for_each_scattered_band(call, table, indices, values, scattered_shape(call), [&](const Band& band) {
    band.for_each<T, const T>([=](T& element, const T& value, int64_t /*offset*/) {
      int own = 0;
      int other = 0;
      element = std::frexp(element, &own) * std::frexp(value, &other);
      powers[&element - elements] += std::isfinite(element) ? own + other : 0;
    });
  });
  parallel_ranges(call, count, bytes_of(count, 64), [=](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t i = begin; i < end; ++i)
      elements[i] = std::ldexp(elements[i], static_cast<int>(std::clamp<int64_t>(powers[i], -4096, 4096)));
  });
}

template <class T> Combine combine_for(ScatterReduction reduction) {
  if (is_extreme(reduction))
    return reduction == ScatterReduction::Max ? keep_extremes<T, true> : keep_extremes<T, false>;
  return multiply<std::conditional_t<kIsReal<T>, T, BitsOf<T>>>;
}

struct Scatters {
  // Narrow types are widened, which spares a loop for each.
  static void combine(Call call, ScatterReduction reduction) {
    const tops_operand& out = *call.output();
    const tops_operand& indices = wide_indices(call, *call.input(1));
    const tops_dtype type = is_float(out.dtype)        ? compute_float(out.dtype)
                            : out.dtype == TOPS_UINT64 ? out.dtype
                                                       : exact_common(out.dtype, TOPS_INT32);
    const Combine apply = type == TOPS_FLOAT32   ? combine_for<float>(reduction)
                          : type == TOPS_FLOAT64 ? combine_for<double>(reduction)
                          : type == TOPS_INT32   ? combine_for<int32_t>(reduction)
                          : type == TOPS_INT64   ? combine_for<int64_t>(reduction)
                                                 : combine_for<uint64_t>(reduction);
    const tops_operand& values =
        call.input(2)->dtype == type ? *call.input(2) : row_major_as(call, *call.input(2), type);
    // A product may have to start again from x.
    const bool may_repeat = is_float(type) && reduction == ScatterReduction::Prod;
    const bool is_direct =
        type == out.dtype && (!may_repeat || (contiguous_count(out) >= 0 && out.data != call.input(0)->data));
    const tops_operand& table = is_direct ? out : *call.temporary(type, shape_of(out));
    start_scatter(call, table);
    std::atomic<bool> is_lost = may_repeat && call.is_preparing();
    for_each_scattered_band(call, table, indices, values, scattered_shape(call), [&](const Band& band) {
      if (apply(band)) is_lost.store(true, std::memory_order_relaxed);
    });
    if (is_lost.load(std::memory_order_relaxed)) {
      start_scatter(call, table);
      (type == TOPS_FLOAT32 ? multiply_scaled<float> : multiply_scaled<double>)(call, table, indices, values);
    }
    if (!is_direct) copy(call, out, table);
  }

  static bool may_have_overflowed(Call call, const tops_operand& sums) {
    const tops_operand* total = nested_result(call, "sum", {&sums}, sums.dtype, {});
    return call.is_preparing() || !std::isfinite(number_in<double>(*total));
  }
};

void forward(Call call) {
  checked_indices(call, *call.input(1));
  scatter_reduce<Scatters>(call);
}

}  // namespace

void add_scatter_reduce(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<forward>("scatter_reduce")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
