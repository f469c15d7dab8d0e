#include "backends/cpu/simd/machine.h"

namespace tops::cpu::machine {
namespace {

using V = Vec<float>;

template <class T> struct Load {
  using Element = std::conditional_t<std::is_same_v<T, Boolean>, uint8_t, T>;

  Load(const Step& step, const Memory& memory, int64_t position)
      : from(memory.at<const Element>(step.operands[0], position)) {}

  V apply(int64_t lane, V /*held*/) const {
    const V value = load_as<V>(from + lane);
    return std::is_same_v<T, Boolean> ? at_most(value, V(1)) : value;
  }

  const Element* from;
};

template <class T> struct Store {
  Store(const Step& step, const Memory& memory, int64_t position) : to(memory.at<T>(step.result, position)) {}

  V apply(int64_t lane, V held) const {
    store(to + lane, held);
    return held;
  }

  T* to;
};

template <template <class> class Action, class... T> Handler step_for(tops_dtype dtype) {
  Handler found = nullptr;
  ((found = kDtypeOf<T> == dtype ? Machine::run<Action<T>> : found), ...);
  return found;
}

}  // namespace

Handler load_step(tops_dtype from) {
  return step_for<Load, float, Float16, BFloat16, int8_t, uint8_t, Boolean>(from);
}
Handler store_step(tops_dtype to) { return step_for<Store, float, Float16, BFloat16>(to); }

}  // namespace tops::cpu::machine
