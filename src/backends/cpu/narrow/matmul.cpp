#include "backends/cpu/narrow/matmul.h"

#include <tensorops/graph.h>

#include "backends/common/derived_form.h"
#include "backends/cpu/gemm/dot.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/gemm/matmul.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/narrow/driver.h"
#include "ops/gemm/geometry/product.h"

namespace tops::cpu::narrow {
namespace {

using gemm::Rows;

Rows rows_of(View matrices) { return Rows::along_last_axis(*matrices.operand()); }

// Where one product's results go.
struct Destination {
  Destination(Call call, Call command, const ProductLayout& layout, gemm::Stages stages)
      : out(rows_of(layout.result(*command.output()))) {
    if (const tops_operand* added = command.input(ProductLayout::kBias))
      bias = rows_of(layout.result(*added));
    if (!is_float(out.dtype())) return;
    // A bias of one row may be the output itself.
    if (bias && bias->is_broadcast() && bias->is_plain(bias->dtype()) && bias->row(0) != out.row(0)) {
      stages.bias = row_major(bias->row(0), bias->dtype(), 0);
      bias.reset();
    }
    epilogue = Scratch(call).make<gemm::Epilogue<float>>(call, out, stages);
  }

  Rows out;
  std::optional<Rows> bias;                         // if the epilogue does not add it
  const gemm::Epilogue<float>* epilogue = nullptr;  // null for integers
};

class Writer final : public BlockSink {
 public:
  Writer(const Destination* const* destinations, gemm::BlockShape shape, Scratch& scratch)
      : destinations_(destinations), bias_row_(scratch.take<uint32_t>(shape.columns)) {}

  void write(const Block& block) override {
    const Destination& to = *destinations_[block.factor];
    if (to.epilogue == nullptr) {
      if (to.bias) add_bias<uint32_t>(*to.bias, TOPS_INT32, block);
      return to.out.write(block.rows, block.columns, TOPS_INT32, block.values, block.stride);
    }
    if (to.bias) add_bias<float>(*to.bias, TOPS_FLOAT32, block);
    to.epilogue->write(block.rows, block.columns, {static_cast<float*>(block.values), block.stride});
  }

 private:
  template <class T> void add_bias(const Rows& bias, tops_dtype dtype, const Block& block) {
    for (int64_t row = 0; row < block.rows.count; ++row) {
      if (row == 0 || !bias.is_broadcast())
        bias.read({block.rows.first + row, 1}, block.columns, dtype, bias_row_, 0);
      T* values = static_cast<T*>(block.values) + row * block.stride;
      for (int64_t n = 0; n < block.columns.count; ++n) values[n] += static_cast<const T*>(bias_row_)[n];
    }
  }

  const Destination* const* destinations_;
  void* bias_row_;
};

const Config* config_for(Call command, uint32_t trades) {
  const tops_dtype a = command.input(ProductLayout::kA)->dtype;
  if (command.output()->dtype == TOPS_INT32)
    return a == TOPS_INT8 || a == TOPS_UINT8 ? find_config(Scheme::Exact) : nullptr;
  if (a != TOPS_FLOAT32 || !is_float(command.output()->dtype) || working_float(command) != TOPS_FLOAT32)
    return nullptr;
  const Config* config = (trades & TOPS_TRADE_INT8) != 0 ? find_config(Scheme::Int8) : nullptr;
  return config == nullptr && (trades & TOPS_TRADE_BFLOAT16) != 0 ? find_config(Scheme::Bfloat16) : config;
}

// Runs the commands that it can, and gives those that are left. While a call is being prepared, that is all
// of them, since a run may find that b has no form.
List<Call> run_narrow(Call call, std::span<const Call> commands, const Config& config,
                      const gemm::Stages& stages) {
  auto left = reserved_list<Call>(call, std::ssize(commands));
  auto factors = reserved_list<PackedFactor>(call, std::ssize(commands));
  std::array<const Destination*, gemm::kMaxProducts> destinations = {};
  const tops_operand& a = *commands[0].input(ProductLayout::kA);
  for (const Call command : commands) {
    const tops_operand& b = *command.input(ProductLayout::kB);
    const ProductLayout layout(a, b);
    const View y = transposed_matrices(layout.b(b));
    const bool applies = element_count(shape_of(*command.output())) != 0 && PackedFactor::suits(config, y);
    const std::optional<PackedFactor> factor = applies ? PackedFactor::of(call, config, y) : std::nullopt;
    if (!factor || call.is_preparing()) left.push_back(command);
    if (!factor) continue;
    destinations[factors.size()] = Scratch(call).make<Destination>(call, command, layout, stages);
    factors.push_back(*factor);
  }
  if (factors.empty()) return left;
  need_elements(call, a);
  multiply(call, Rows::along_last_axis(a), factors, [&](Scratch& scratch, gemm::BlockShape shape) {
    return scratch.make<Writer>(destinations.data(), shape, scratch);
  });
  return left;
}

void forward(Call call) {
  const tops_dtype result = call.output()->dtype;
  if (!is_float(result) && !gemm::has_wrapping_dot(call.input(0)->dtype, call.input(1)->dtype, result))
    fail(TOPS_ERROR_UNSUPPORTED, "its integers are those that int16 holds, with an int32 result");
  matmul(call, {&call, 1}, 0);
}

}  // namespace

void matmul(Call call, std::span<const Call> commands, uint32_t trades, const gemm::Stages& stages) {
  const Config* config = config_for(commands[0], trades);
  if (config == nullptr) return gemm::matmul(call, commands, stages);
  const List<Call> left = run_narrow(call, commands, *config, stages);
  if (!left.empty()) gemm::matmul(call, left, stages);
}

}  // namespace tops::cpu::narrow

namespace tops::cpu {

void add_matmul(KernelList& kernels) {
  constexpr uint64_t kFactors = 1 << ProductLayout::kA | 1 << ProductLayout::kB;
  static constexpr std::array kKernels = {with_derived_inputs(kernel<narrow::forward>("matmul"), kFactors)};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
