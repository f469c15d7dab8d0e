// A small machine that runs several cheap float32 instructions of a fused kernel without going through
// memory. Its accumulator is a few vectors, which each step receives in registers, changes, and passes on to
// the next by a tail call. That is known as threaded code. Any other operand is read from memory.
#pragma once

#include <utility>

#include "backends/cpu/simd/elements.h"

namespace tops::cpu::machine {

// The calling conventions pass up to eight vectors in registers.
inline constexpr int kVectors = std::min<int>(kBlock / Vec<float>::kLanes, 8);
inline constexpr int64_t kElements = int64_t{kVectors} * Vec<float>::kLanes;
inline constexpr int kMaxOperands = 4;

// The memory that steps can name: the kernel's inputs, and these.
enum Area : uint8_t { kOutput = kMaxLoopInputs, kConstants, kRegisters, kAreas };

struct Address {
  int32_t offset;  // in bytes
  uint8_t area;
};

struct Memory {
  template <class T> T* at(Address address, int64_t position) const {
    return reinterpret_cast<T*>(starts[address.area] + address.offset) + (position & moves[address.area]);
  }

  std::array<std::byte*, kAreas> starts;
  std::array<int64_t, kAreas> moves;  // all ones, or zero for a block that is broadcast
};

struct Step;
template <int> using Register = Native<float>;

template <class Numbers> struct Handlers;
template <int... I> struct Handlers<std::integer_sequence<int, I...>> {
  using Handler = void (*)(const Step* step, const Memory& memory, int64_t position, Register<I>... held);

  // `Action::apply` gives vector n of the new accumulator from that of the old.
  template <class Action>
  [[gnu::flatten]] static void run(const Step* step, const Memory& memory, int64_t position,
                                   Register<I>... held);

  static void stop(const Step* /*step*/, const Memory& /*memory*/, int64_t /*position*/,
                   Register<I>... /*held*/) {}

  // Runs the steps, up to one that stops, on `count` elements.
  static void start(const Step* first, const Memory& memory, int64_t count);
};
using Machine = Handlers<std::make_integer_sequence<int, kVectors>>;
using Handler = Machine::Handler;

struct Step {
  Handler run;
  std::array<Address, kMaxOperands> operands;
  Address result;
  const double* attrs;
};

template <int... I>
template <class Action>
void Handlers<std::integer_sequence<int, I...>>::run(const Step* step, const Memory& memory, int64_t position,
                                                     Register<I>... held) {
  const Action action(*step, memory, position);
  ((held = std::bit_cast<Register<I>>(action.apply(I * Vec<float>::kLanes, std::bit_cast<Vec<float>>(held)))),
   ...);
  step[1].run(step + 1, memory, position, held...);
}

template <int... I>
void Handlers<std::integer_sequence<int, I...>>::start(const Step* first, const Memory& memory,
                                                       int64_t count) {
  for (int64_t position = 0; position < count; position += kElements)
    first->run(first, memory, position, Register<I>{}...);
}

// A function on vectors, as formula_loop takes it, with the accumulator as its operand at `Position`. A mask
// is written to the step's result, and anything else becomes the accumulator.
template <class Kernel, int Inputs, int Position> struct Apply {
  using V = Vec<float>;

  Apply(const Step& step, const Memory& memory, int64_t position)
      : attrs(step.attrs), result(memory.at<Boolean>(step.result, position)) {
    for (int i = 0; i < Inputs; ++i) operands[i] = memory.at<const float>(step.operands[i], position);
  }

  V apply(int64_t lane, V held) const {
    const auto value = [&]<int... I>(std::integer_sequence<int, I...>) {
      return Kernel::template bind<V>(attrs)((I == Position ? held : load(operands[I] + lane))...);
    }
    (std::make_integer_sequence<int, Inputs>());
    if constexpr (std::is_same_v<decltype(value), const V>) {
      return value;
    } else {
      store(result + lane, value);
      return held;
    }
  }

  const double* attrs;
  Boolean* result;
  std::array<const float*, Inputs> operands;
};

// By the position of the accumulator.
using FormulaSteps = std::array<Handler, kMaxOperands>;

template <class Kernel, int Inputs> constexpr FormulaSteps formula_steps() {
  return []<int... I>(std::integer_sequence<int, I...>) {
    return FormulaSteps{Machine::run<Apply<Kernel, Inputs, I>>...};
  }
  (std::make_integer_sequence<int, Inputs>());
}

// Steps that fill the accumulator from their first operand, and that write it to their result. They are null
// for a type that the machine cannot convert.
Handler load_step(tops_dtype from);
Handler store_step(tops_dtype to);

}  // namespace tops::cpu::machine
