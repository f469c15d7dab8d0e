// A fused chain as a list of loops, which pass short tiles to one another through the first-level cache.
//
// They are the loops of the eager kernels, with the conversions that the driver would put round them. So the
// bits are the eager ones.
#pragma once

#include "backends/common/chain_call.h"
#include "backends/cpu/simd/body.h"

namespace tops::cpu {

class ChainProgram {
 public:
  ChainProgram(Call call, const ChainCall& asked);

  // As a Loop's. The inputs and the output have their own types.
  void blocks(const LoopArgs& args, int64_t count) const;

 private:
  static constexpr int kMaxOperands = 5;
  // Each link may convert all its operands, and its result.
  static constexpr int kMaxInstructions = Chain::kMaxLinks * (kMaxOperands + 2);
  static constexpr int64_t kBlockBytes = kBlock * element_size(kExactType);
  static constexpr int64_t kRegisterBytes = (Chain::kMaxLinks + kMaxOperands + 2) * kBlockBytes;

  struct Place {
    enum class Kind : uint8_t { Input, Constant, Register, Output };
    Kind kind;
    uint8_t dtype;
    int32_t index;  // of an input or a register; a constant's offset
  };

  struct Instruction {
    decltype(Loop::blocks) loop;
    int operand_count;
    std::array<Place, kMaxOperands> operands;
    Place result;
    std::array<double, 3> attrs;
  };

  class Writer;

  std::array<Instruction, kMaxInstructions> instructions_;
  int count_ = 0;
  std::byte* constants_;  // a block of each
  int64_t tile_ = 0;      // in elements
  int64_t pitch_ = 0;     // from one register to the next
};

// The program as the driver takes it. It is small, since each thread gets a copy.
struct ChainBody {
  ChainBody(Call call, const ChainCall& asked, const ChainProgram& its_program)
      : program(&its_program), input_count(call->input_count), output_type(asked.chain.links.back().dtype) {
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

  const ChainProgram* program;
  int input_count;
  tops_dtype output_type;
  std::array<tops_dtype, kMaxLoopInputs> input_types = {};
};

}  // namespace tops::cpu
