#include "backends/cpu/fusion/program.h"

#include <bit>

#include "backends/cpu/elementwise/bound_loop.h"
#include "backends/cpu/simd/convert.h"

namespace tops::cpu {
namespace {

static_assert(Chain::kMaxInputs <= kMaxLoopInputs);

// The registers share the first-level cache with the lines of the operands that pass through it.
constexpr int64_t kCachedBytes = 12 << 10;

}  // namespace

// Turns each link into instructions, and allocates their registers.
class ChainProgram::Compiler {
 public:
  Compiler(ChainProgram& program, const ChainCall& chain_call) : program_(program), chain_call_(chain_call) {
    for (int i = 0; i < chain_call.first_link - std::ssize(chain_call.chain.scalars); ++i)
      locations_[i] = location(Location::Kind::Input, chain_call.value(i).dtype, i);
    const std::span links = chain_call.chain.links;
    for (int at = 0; at < std::ssize(links); ++at) {
      const Chain::Link& link = links[at];
      for (const int number :
           {link.inputs[0], link.inputs[1], link.inputs[2], link.output_grad, link.output}) {
        if (number != Chain::kAbsent) last_reader_[number] = at;
      }
    }
    for (int at = 0; at < std::ssize(links); ++at) add_link(at);
    program.tile_ =
        std::max(kCachedBytes / (std::max(register_count_, 1) * widest_) / kBlock, int64_t{1}) * kBlock;
    program.pitch_ = program.tile_ * widest_;
  }

 private:
  static Location location(Location::Kind kind, tops_dtype dtype, int64_t index) {
    return {kind, static_cast<uint8_t>(dtype), static_cast<int32_t>(index)};
  }

  void add_link(int at) {
    const Chain::Link& link = chain_call_.chain.links[at];
    if (link.kind == Chain::Kind::Cast) {
      const tops_operand* x = &chain_call_.value(link.inputs[0]);
      add_loop(at, cast_loop(link.dtype, x->dtype, chain_call_.saturates(link)), {&x, 1}, {});
    } else {
      const auto& op = *static_cast<const ElementwiseLoops*>(link.command.data);
      chain_call_.with_formula(at, spec_of(op), [&](const FormulaCall& formula, int slot) {
        const BoundLoop bound = select_loop(op, formula, slot);
        add_loop(at, bound.loop, bound.inputs(), bound.attrs);
      });
    }
    // All but the results that a later link reads are free again.
    busy_ = 0;
    for (int number = chain_call_.first_link; number <= chain_call_.first_link + at; ++number) {
      if (last_reader_[number] > at) busy_ |= uint64_t{1} << locations_[number].index;
    }
  }

  void add_loop(int at, const Loop& loop, std::span<const tops_operand* const> operands,
                const std::array<double, 3>& attrs) {
    Instruction instruction = {loop.blocks, loop.input_count, {}, {}, attrs};
    for (int i = 0; i < loop.input_count; ++i) instruction.operands[i] = read(*operands[i], loop.input_type);
    const tops_dtype dtype = chain_call_.chain.links[at].dtype;
    const bool is_last = at + 1 == std::ssize(chain_call_.chain.links);
    const Location result = is_last ? location(Location::Kind::Output, dtype, 0) : new_register(dtype);
    instruction.result = loop.output_type == dtype ? result : new_register(loop.output_type);
    add(instruction);
    if (loop.output_type != dtype) add_cast(result, instruction.result);
    locations_[chain_call_.first_link + at] = result;
  }

  Location read(const tops_operand& x, tops_dtype type) {
    if (is_scalar(x)) return new_constant(x, type);
    const Location own = locations_[chain_call_.number_of(&x)];
    return x.dtype == type ? own : add_cast(new_register(type), own);
  }

  Location new_constant(const tops_operand& x, tops_dtype type) {
    std::byte* block = program_.constants_ + constant_bytes_;
    int64_t filled = element_size(type);
    convert(block, type, address_of(x), x.dtype, 1);
    for (; filled < kBlock * element_size(type); filled *= 2) std::memcpy(block + filled, block, filled);
    return location(Location::Kind::Constant, type, std::exchange(constant_bytes_, constant_bytes_ + filled));
  }

  Location new_register(tops_dtype type) {
    const int index = std::countr_one(busy_);
    busy_ |= uint64_t{1} << index;
    register_count_ = std::max(register_count_, index + 1);
    widest_ = std::max(widest_, element_size(type));
    return location(Location::Kind::Register, type, index);
  }

  Location add_cast(Location to, Location from) {
    add({cast_loop(to.dtype, from.dtype).blocks, 1, {from}, to, {}});
    return to;
  }

  void add(const Instruction& instruction) { program_.instructions_[program_.count_++] = instruction; }

  ChainProgram& program_;
  const ChainCall& chain_call_;
  std::array<Location, Chain::kMaxValues> locations_ = {};
  std::array<int, Chain::kMaxValues> last_reader_ = {};
  uint64_t busy_ = 0;  // a bit for each register
  int register_count_ = 0;
  int widest_ = 1;
  int64_t constant_bytes_ = 0;
};

ChainProgram::ChainProgram(Call call, const ChainCall& chain_call)
    : constants_(call.scratch<std::byte>(std::ssize(chain_call.chain.links) * 3 * kBlockBytes)) {
  const Compiler compiler(*this, chain_call);
}

void ChainProgram::blocks(const LoopArgs& args, int64_t count) const {
  static_assert(kCachedBytes <= kRegisterBytes);
  alignas(kCacheLine) std::array<std::byte, kRegisterBytes> registers;
  for (int64_t done = 0; done < count; done += tile_) {
    const int64_t length = std::min(tile_, count - done);
    for (const Instruction& instruction : std::span(instructions_.data(), count_)) {
      LoopArgs own;
      for (int i = 0; i < instruction.operand_count; ++i) {
        const Location from = instruction.operands[i];
        if (from.kind == Location::Kind::Input) {
          own.steps[i] = args.steps[from.index];
          own.inputs[i] = args.inputs[from.index] + done * own.steps[i] * element_size(from.dtype);
        } else {
          own.steps[i] = from.kind == Location::Kind::Register ? 1 : 0;
          own.inputs[i] =
              own.steps[i] != 0 ? registers.data() + from.index * pitch_ : constants_ + from.index;
        }
      }
      const Location to = instruction.result;
      own.output = to.kind == Location::Kind::Output ? args.output + done * element_size(to.dtype)
                                                     : registers.data() + to.index * pitch_;
      own.attrs = instruction.attrs.data();
      instruction.loop(own, length);
    }
  }
}

}  // namespace tops::cpu
