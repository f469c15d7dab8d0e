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
    program.input_count_ = chain_call.first_link - static_cast<int>(chain_call.chain.scalars.size());
    for (int i = 0; i < program.input_count_; ++i) {
      locations_[i] = location(Location::Kind::Input, chain_call.value(i).dtype, i);
      program.sizes_[i] = dtype_size(chain_call.value(i).dtype);
    }
    program.sizes_[machine::kOutput] = dtype_size(chain_call.chain.links.back().dtype);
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
      add_loop(at, cast_loop(link.dtype, x->dtype, chain_call_.saturates(link)), {&x, 1}, {}, nullptr,
               !chain_call_.saturates(link));
    } else {
      const auto& op = *static_cast<const ElementwiseLoops*>(link.command.data);
      chain_call_.with_formula(at, spec_of(op), [&](const FormulaCall& formula, int slot) {
        const BoundLoop bound = select_loop(op, formula, slot);
        const machine::FormulaSteps& steps = select_steps(op, slot);
        const bool has_steps = bound.loop.input_type == TOPS_FLOAT32 && steps[0] != nullptr;
        add_loop(at, bound.loop, bound.inputs(), bound.attrs, has_steps ? &steps : nullptr, false);
      });
    }
    // All but the results that a later link reads are free again.
    busy_ = 0;
    for (int number = chain_call_.first_link; number <= chain_call_.first_link + at; ++number) {
      if (last_reader_[number] > at) busy_ |= uint64_t{1} << locations_[number].index;
    }
  }

  void add_loop(int at, const Loop& loop, std::span<const tops_operand* const> operands,
                const std::array<double, 3>& attrs, const machine::FormulaSteps* formula,
                bool is_plain_cast) {
    Instruction instruction = {loop.blocks, loop.input_count, {}, {}, attrs, formula, is_plain_cast};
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
    fill_block(program_.constants_ + constant_bytes_, type, tops::address_of(x), x.dtype);
    return location(Location::Kind::Constant, type,
                    std::exchange(constant_bytes_, constant_bytes_ + kBlock * element_size(type)));
  }

  // The machine finishes a part of a tile before it starts the next, so in one register elements of another
  // size would overwrite other parts. Each of its sizes has its own registers, and wider types use float32's.
  Location new_register(tops_dtype type) {
    uint64_t& of_this_size = by_size_[std::min(element_size(type) / 2, kElementSizes - 1)];
    const uint64_t reusable = of_this_size & ~busy_;
    const int index = reusable != 0 ? std::countr_zero(reusable) : register_count_;
    of_this_size |= uint64_t{1} << index;
    busy_ |= uint64_t{1} << index;
    register_count_ = std::max(register_count_, index + 1);
    widest_ = std::max(widest_, element_size(type));
    return location(Location::Kind::Register, type, index);
  }

  Location add_cast(Location to, Location from) {
    add({cast_loop(to.dtype, from.dtype).blocks, 1, {from}, to, {}, nullptr, true});
    return to;
  }

  void add(const Instruction& instruction) { program_.instructions_[program_.count_++] = instruction; }

  ChainProgram& program_;
  const ChainCall& chain_call_;
  std::array<Location, Chain::kMaxValues> locations_ = {};
  std::array<int, Chain::kMaxValues> last_reader_ = {};
  uint64_t busy_ = 0;  // a bit for each register
  std::array<uint64_t, kElementSizes> by_size_ = {};
  int register_count_ = 0;
  int widest_ = 1;
  int64_t constant_bytes_ = 0;
};

// Turns each series of instructions that the machine can run into its steps.
class ChainProgram::Assembler {
 public:
  Assembler(Call call, ChainProgram& program)
      : program_(program),
        all_(program.instructions_.data(), program.count_),
        next_(call.scratch<machine::Step>(int64_t{4} * program.count_)) {
    for (size_t first = 0, end = 0; first < all_.size(); first = std::max(end, first + 1)) {
      for (end = first; end < all_.size() && has_steps(all_[end]);) ++end;
      if (end - first > 1) add_series(first, end);
    }
  }

 private:
  static bool has_steps(const Instruction& instruction) {
    if (!instruction.is_plain_cast) return instruction.formula != nullptr;
    const tops_dtype from = instruction.operands[0].dtype;
    const tops_dtype to = instruction.result.dtype;
    return (from == TOPS_FLOAT32 || to == TOPS_FLOAT32) && machine::load_step(from) != nullptr &&
           machine::store_step(to) != nullptr;
  }

  // Where an instruction first reads a location, or else its number of operands.
  static int position_of(Location location, const Instruction& reader) {
    const std::span operands = std::span(reader.operands).first(reader.operand_count);
    return static_cast<int>(std::ranges::find_if(operands, [&](Location x) { return x.is(location); }) -
                            operands.begin());
  }

  int count_reads(size_t writer) const {
    const Location value = all_[writer].result;
    int reads = 0;
    for (const Instruction& later : all_.subspan(writer + 1)) {
      for (int i = 0; i < later.operand_count; ++i) reads += later.operands[i].is(value) ? 1 : 0;
      if (later.result.is(value)) break;
    }
    return reads;
  }

  void add(machine::Handler run, const Instruction& instruction) {
    machine::Step& step =
        *next_++ = {run, {}, program_.address_of(instruction.result), instruction.attrs.data()};
    for (int i = 0; i < instruction.operand_count; ++i)
      step.operands[i] = program_.address_of(instruction.operands[i]);
  }

  void add_series(size_t first, size_t end) {
    all_[first].steps = next_;
    all_[first].covered = static_cast<int>(end - first);
    // Whether the accumulator has the result of the instruction before, and this one takes it from there.
    bool is_passed = false;
    for (size_t at = first; at < end; ++at) {
      const Instruction& instruction = all_[at];
      const Location result = instruction.result;
      if (!is_passed) add(machine::load_step(instruction.operands[0].dtype), instruction);
      if (instruction.formula != nullptr)
        add((*instruction.formula)[is_passed ? position_of(all_[at - 1].result, instruction) : 0],
            instruction);
      is_passed = at + 1 < end && result.dtype == TOPS_FLOAT32 &&
                  position_of(result, all_[at + 1]) < all_[at + 1].operand_count;
      if (result.dtype != TOPS_BOOL && !(is_passed && count_reads(at) == 1))
        add(machine::store_step(result.dtype), instruction);
    }
    *next_++ = {machine::Machine::stop, {}, {}, nullptr};
  }

  const ChainProgram& program_;
  std::span<Instruction> all_;
  machine::Step* next_;
};

ChainProgram::ChainProgram(Call call, const ChainCall& chain_call)
    : constants_(call.scratch<std::byte>(std::ssize(chain_call.chain.links) * 3 * kMaxBlockBytes)) {
  const Compiler compiler(*this, chain_call);
  const Assembler assembler(call, *this);
}

machine::Address ChainProgram::address_of(Location location) const {
  if (location.kind == Location::Kind::Input) return {0, static_cast<uint8_t>(location.index)};
  if (location.kind == Location::Kind::Constant) return {location.index, machine::kConstants};
  if (location.kind == Location::Kind::Output) return {0, machine::kOutput};
  return {static_cast<int32_t>(location.index * pitch_), machine::kRegisters};
}

void ChainProgram::blocks(const LoopArgs& args, int64_t count) const {
  static_assert(kCachedBytes <= kRegisterBytes);
  alignas(kCacheLine) std::array<std::byte, kRegisterBytes> registers;
  for (int64_t done = 0; done < count; done += tile_) {
    const int64_t length = std::min(tile_, count - done);
    machine::Memory memory;
    for (int i = 0; i < input_count_; ++i) {
      memory.starts[i] = const_cast<std::byte*>(args.inputs[i]) + done * args.steps[i] * sizes_[i];
      memory.moves[i] = -int64_t{args.steps[i]};
    }
    memory.starts[machine::kOutput] = args.output + done * sizes_[machine::kOutput];
    memory.starts[machine::kConstants] = constants_;
    memory.starts[machine::kRegisters] = registers.data();
    memory.moves[machine::kOutput] = memory.moves[machine::kRegisters] = -1;
    memory.moves[machine::kConstants] = 0;
    for (int at = 0; at < count_; at += instructions_[at].covered) {
      const Instruction& instruction = instructions_[at];
      if (instruction.steps != nullptr) {
        machine::Machine::start(instruction.steps, memory, length);
        continue;
      }
      LoopArgs own;
      for (int i = 0; i < instruction.operand_count; ++i) {
        const machine::Address from = address_of(instruction.operands[i]);
        own.inputs[i] = memory.at<std::byte>(from, 0);
        own.steps[i] = memory.moves[from.area] & 1;
      }
      own.output = memory.at<std::byte>(address_of(instruction.result), 0);
      own.attrs = instruction.attrs.data();
      instruction.loop(own, length);
    }
  }
}

}  // namespace tops::cpu
