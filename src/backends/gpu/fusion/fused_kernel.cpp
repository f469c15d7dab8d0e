// Runs a fused chain as one map, or feeds it to a reduction.
#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/fusion/fused_operand.h"
#include "backends/gpu/kernels.h"

namespace tops::gpu {
namespace {

static_assert(1 + Chain::kMaxInputs <= kMaxBuffers);

void map_chain(Call call, const ChainProgram& program) {
  std::array<tops_operand, Chain::kMaxInputs> words;
  std::array<const tops_operand*, Chain::kMaxInputs> inputs;
  for (int n = 0; n < call->input_count; ++n) inputs[n] = &(words[n] = as_words(*call.input(n)));
  const tops_operand output = as_words(*call.output());
  map(call,
      {.expression = "bits_in(Program::run(x, extra_of<ChainConstants>(args)))",
       .working_type = program.word,
       .definitions = program.source,
       .constants = &program.constants},
      std::array{&output}, std::span(inputs).first(call->input_count));
}

void run_chain(Call call) {
  const ChainCall asked(call);
  // A command that the device would decline on its own must not pass in a chain.
  for (int n = 0; n < call->input_count; ++n) check_type(call.input(n)->dtype);
  for (const Chain::Link& link : asked.chain.links) check_type(link.dtype);
  check_type(call.output()->dtype);
  const ChainProgram program(call, asked);
  if (asked.is_query()) return;
  if (!asked.chain.reduces()) return map_chain(call, program);
  const FusedOperand reduced(call, asked.chain, program);
  asked.reduce(reduced.operand());
}

constexpr std::array kKernels = {kernel<run_chain>(kChainOp)};

}  // namespace

void add_chain(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
