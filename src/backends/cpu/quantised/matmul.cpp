#include "backends/cpu/quantised/matmul.h"

#include "backends/common/derived_form.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/quantised/driver.h"

namespace tops::cpu::quantised {
namespace {

using gemm::Rows;

using enum QuantisedMatrix::Slot;

QuantisedMatrix matrix_of(Call command) {
  return quantised_matrix(command, *command.input(kBlocks), command.input(kScales),
                          command.input(kZeroPoints));
}

class Product {
 public:
  Product(Call call, Call command, gemm::Stages stages)
      : out_(Rows::along_last_axis(*command.output())),
        epilogue_(call, out_, with_bias(stages, command)),
        factor_(factor_of(call, command)) {}

  const Factor* factor() const { return &factor_; }

 private:
  static const gemm::Stages& with_bias(gemm::Stages& stages, Call command) {
    stages.bias = gemm::Stages::vector(command.input(kBias));
    return stages;
  }

  Factor factor_of(Call call, Call command) const {
    const tops_operand& blocks = *command.input(kBlocks);
    const QuantisedMatrix matrix = matrix_of(command);
    const Config& config = find_config(matrix.format);
    const auto packed = [&](const tops_operand& x, const std::byte* panels) {
      if (panels == nullptr) need_elements(call, x);
      return Packed{Rows::along_last_axis(x), panels};
    };
    const auto groups = [&](QuantisedMatrix::Slot slot) -> const Packed* {
      if (command.input(slot) == nullptr) return nullptr;
      View view = per_group(matrix, blocks, *command.input(slot));
      return Scratch(call).make<Packed>(packed(*view.operand(), groups_form(call, *view.operand())));
    };
    return {matrix.format,
            &config,
            packed(blocks, panels_form(call, blocks, config.layout)),
            groups(kScales),
            groups(kZeroPoints),
            ceil_div(matrix.group_size, kRunElements),
            &epilogue_};
  }

  Rows out_;
  gemm::Epilogue<float> epilogue_;
  Factor factor_;
};

const char* forward(Call call) {
  const char* reason = refusal(call);
  if (reason == nullptr) matmul(call, {&call, 1});
  return reason;
}

}  // namespace

const char* refusal(Call command) {
  if (command.flag("exact")) return "it rounds the activations";
  if (working_float(command) != TOPS_FLOAT32) return "it computes only in float32";
  if (element_count(shape_of(*command.input(kX))) == 0 || command.input(kBlocks)->shape[0] == 0)
    return "the product is empty";
  // Only a broadcast view can be wider, and the size of its rounded rows could overflow.
  if (shape_of(*command.input(kX)).back() > int64_t{1} << 40) return "x is too wide";
  if (command.input(kScales) == nullptr) return nullptr;
  const QuantisedMatrix matrix = matrix_of(command);
  return matrix.groups == 1 || matrix.group_size % kRunElements == 0 ? nullptr : "a group is not whole runs";
}

void matmul(Call call, std::span<const Call> commands, const gemm::Stages& stages) {
  std::array<std::optional<Product>, gemm::kMaxProducts> products;
  std::array<const Factor*, gemm::kMaxProducts> factors = {};
  for (size_t n = 0; n < commands.size(); ++n)
    factors[n] = products[n].emplace(call, commands[n], stages).factor();
  const tops_operand& x = *commands[0].input(kX);
  need_elements(call, x);
  multiply(call, Rows::along_last_axis(x), std::span(factors).first(commands.size()));
}

}  // namespace tops::cpu::quantised

namespace tops::cpu {

void add_quantised_matmul(KernelList& kernels) {
  using enum QuantisedMatrix::Slot;
  static constexpr std::array kKernels = {
      with_derived_inputs(kernel("quantized_matmul", or_declines<quantised::forward>, nullptr),
                          1 << kBlocks | 1 << kScales | 1 << kZeroPoints)};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
