// Fused kernels on the CPU. A fused chain (base/chain.h) is a sequence of elementwise commands, called links,
// that may end in a reduction. No machine code is generated for one. It is compiled into a list of the eager
// kernels' own loops, with the conversions that the elementwise driver would put round them, so the bits are
// the eager ones. The loops pass short tiles to one another through "registers": buffers that stay in the
// first-level cache. Where several cheap float32 instructions follow one another, the machine of
// simd/machine.h runs the same formulas instead, and passes their values in the processor's own registers.
//
//   program.h          ChainProgram, the list of loops; ChainBody, which lets a driver run it as one loop
//   fused_kernel.cpp   the kernel, which hands that to the elementwise driver or to a reduction
//   chain_tail.h       a chain as the end of a product's epilogue
//   fused_layer.h      a product with its norm and its chain
//   fused_product.cpp  the kernels of those, alone and in stacks
//
// For a chain that does not reduce, the kernel is:
//
//   const ChainCall chain_call(call);
//   const ChainProgram program(call, chain_call);
//   const ChainBody body(call, chain_call, program);
//   run_tiled(call, body, std::span(call->inputs, call->input_count), *call.output(), nullptr);
#pragma once

#include "backends/common/chain_call.h"
#include "backends/cpu/simd/body.h"
#include "backends/cpu/simd/machine.h"

namespace tops::cpu {

class ChainProgram {
 public:
  ChainProgram(Call call, const ChainCall& chain_call);

  // As Loop::blocks, except that each input and the output has a type of its own.
  void blocks(const LoopArgs& args, int64_t count) const;

 private:
  static constexpr int kMaxOperands = 5;
  // Each link may convert all its operands, and its result.
  static constexpr int kMaxInstructions = Chain::kMaxLinks * (kMaxOperands + 2);
  static constexpr int kElementSizes = 3;  // that the machine reads and writes: 1, 2 and 4 bytes
  static constexpr int64_t kRegisterBytes =
      (Chain::kMaxLinks + kElementSizes * (kMaxOperands + 1)) * kMaxBlockBytes;

  // Where an instruction reads an operand or writes its result.
  struct Location {
    enum class Kind : uint8_t { Input, Constant, Register, Output };
    Kind kind;
    uint8_t dtype;
    int32_t index;  // of an input or a register; a constant's offset

    bool is(Location other) const { return kind == other.kind && index == other.index; }
  };

  struct Instruction {
    decltype(Loop::blocks) loop;
    int operand_count;
    std::array<Location, kMaxOperands> operands;
    Location result;
    std::array<double, 3> attrs;
    // What the machine can do of it: a formula, or a cast that only converts.
    const machine::FormulaSteps* formula = nullptr;
    bool is_plain_cast = false;
    // If the machine runs it and the next `covered - 1`, their first step.
    const machine::Step* steps = nullptr;
    int covered = 1;
  };

  class Compiler;
  class Assembler;

  machine::Address address_of(Location location) const;

  std::array<Instruction, kMaxInstructions> instructions_;
  int input_count_ = 0;
  std::array<int, machine::kOutput + 1> sizes_;  // of the inputs' elements, and of the output's
  int count_ = 0;
  std::byte* constants_;  // a block of each
  int64_t tile_ = 0;      // in elements
  int64_t pitch_ = 0;     // from one register to the next
};

// The program as the driver takes it. It is small, since each thread gets a copy.
struct ChainBody {
  ChainBody(Call call, const ChainCall& chain_call, const ChainProgram& its_program)
      : program(&its_program),
        input_count(call->input_count),
        output_type(chain_call.chain.links.back().dtype) {
    for (int i = 0; i < input_count; ++i) input_types[i] = call.input(i)->dtype;
  }

  void blocks(const LoopArgs& args, int64_t count) const { program->blocks(args, count); }
  void run(const LoopArgs& args, int64_t count) const { run_padded(*this, args, count); }

  void advance(LoopArgs& args, int64_t count) const {
    for (int i = 0; i < input_count; ++i)
      args.inputs[i] += count * dtype_size(input_types[i]) * args.steps[i];
    args.output += count * dtype_size(output_type);
  }

  friend tops_dtype input_type(const ChainBody& body, int input) { return body.input_types[input]; }

  static constexpr bool is_costly = true;
  static constexpr bool is_copy = false;
  const ChainProgram* program;
  int input_count;
  tops_dtype output_type;
  std::array<tops_dtype, kMaxLoopInputs> input_types = {};
};

}  // namespace tops::cpu
