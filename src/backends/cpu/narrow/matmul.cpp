#include "backends/cpu/narrow/matmul.h"

#include <tensorops/graph.h>

#include "backends/common/derived_form.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/gemm/matmul.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/narrow/driver.h"
#include "backends/cpu/parallel/workers.h"
#include "ops/gemm/geometry/product.h"

namespace tops::cpu::narrow {
namespace {

using gemm::Rows;

Rows rows_of(View matrices) { return Rows::along_last_axis(*matrices.operand()); }

// One product's b, and the way to its output.
class Product {
 public:
  Product(Call call, Call command, const Config& config, const ProductLayout& layout, const View& y,
          gemm::Stages stages)
      : factor_(config, y),
        is_loaded_(call.is_preparing() || factor_.load(call)),
        out_(rows_of(layout.result(*command.output()))) {
    if (!is_loaded_) return;
    if (const tops_operand* bias = command.input(ProductLayout::kBias)) {
      View added = layout.result(*bias);
      const Rows& rows = bias_.emplace(*added.operand(), AxisSet{1} << (added.shape.rank() - 1));
      // A bias of one row may be the output itself.
      if (is_float(out_.dtype()) && rows.is_broadcast() && rows.is_plain(rows.dtype()) &&
          rows.row(0) != out_.row(0)) {
        stages.bias = row_major(rows.row(0), rows.dtype(), 0);
        bias_.reset();
      }
    }
    if (is_float(out_.dtype())) epilogue_.emplace(call, out_, stages);
  }

  // Null if b has no form.
  PackedFactor* factor() { return is_loaded_ ? &factor_ : nullptr; }

  void write(const Block& block) const {
    if (!epilogue_) {
      add_bias<uint32_t>(TOPS_INT32, block);
      return out_.write(block.rows, block.columns, TOPS_INT32, block.values, block.stride);
    }
    add_bias<float>(TOPS_FLOAT32, block);
    epilogue_->write(block.rows, block.columns, {static_cast<float*>(block.values), block.stride});
  }

 private:
  template <class T> void add_bias(tops_dtype dtype, const Block& block) const {
    if (!bias_) return;
    std::array<T, kMaxBlockColumns> bias;
    for (int64_t row = 0; row < block.rows.count; ++row) {
      if (row == 0 || !bias_->is_broadcast())
        bias_->read({block.rows.first + row, 1}, block.columns, dtype, bias.data(), 0);
      T* values = static_cast<T*>(block.values) + row * block.stride;
      for (int64_t n = 0; n < block.columns.count; ++n) values[n] += bias[n];
    }
  }

  PackedFactor factor_;
  bool is_loaded_;
  Rows out_;
  std::optional<Rows> bias_;                       // if the epilogue does not add it
  std::optional<gemm::Epilogue<float>> epilogue_;  // for floats
};

const Config* config_for(Call command, uint32_t trades) {
  const tops_dtype a = command.input(ProductLayout::kA)->dtype;
  if (command.output()->dtype == TOPS_INT32)
    return a == TOPS_INT8 || a == TOPS_UINT8 ? find_config(Scheme::Exact) : nullptr;
  if (a != TOPS_FLOAT32 || !is_float(command.output()->dtype) || working_float(command) != TOPS_FLOAT32)
    return nullptr;
  const bool takes_bytes =
      (trades & TOPS_TRADE_INT8) != 0 && command.input(ProductLayout::kB)->dtype == TOPS_FLOAT32;
  const Config* config = takes_bytes ? find_config(Scheme::Int8) : nullptr;
  return config == nullptr && (trades & TOPS_TRADE_BFLOAT16) != 0 ? find_config(Scheme::Bfloat16) : config;
}

// Null if the command has no narrow product.
Product* make_product(Call call, Call command, const Config& config, const gemm::Stages& stages) {
  const tops_operand& b = *command.input(ProductLayout::kB);
  const ProductLayout layout(*command.input(ProductLayout::kA), b);
  const View y = transposed_matrices(layout.b(b));
  if (element_count(layout.result_shape()) == 0 || !PackedFactor::suits(config, y)) return nullptr;
  auto* product = Scratch(call).make<Product>(call, command, config, layout, y, stages);
  return product->factor() != nullptr ? product : nullptr;
}

void forward(Call call) { matmul(call, {&call, 1}, 0); }

}  // namespace

void matmul(Call call, std::span<const Call> commands, uint32_t trades, const gemm::Stages& stages) {
  const Config* config = config_for(commands[0], trades);
  // Weights of different types may want different schemes, which cannot share the encoding of `a`.
  if (std::ranges::any_of(commands, [&](Call command) { return config_for(command, trades) != config; })) {
    for (const Call& command : commands) matmul(call, {&command, 1}, trades, stages);
    return;
  }
  if (config == nullptr) return gemm::matmul(call, commands, stages);
  std::array<Product*, gemm::kMaxProducts> products = {};
  std::array<PackedFactor*, gemm::kMaxProducts> factors = {};
  size_t count = 0;
  List<Call> others(ScratchAllocator<Call>{call});
  for (const Call command : commands) {
    Product* product = make_product(call, command, *config, stages);
    if (product != nullptr) {
      products[count] = product;
      factors[count++] = product->factor();
    }
    // A run may find that b has no form, so a plan needs the scratch of both paths.
    if (product == nullptr || call.is_preparing()) others.push_back(command);
  }
  if (count != 0) {
    const tops_operand& a = *commands[0].input(ProductLayout::kA);
    need_elements(call, a);
    multiply(call, Rows::along_last_axis(a), std::span(factors).first(count),
             [&](const Block& block) { products[block.factor]->write(block); });
  }
  if (!others.empty()) gemm::matmul(call, others, stages);
}

}  // namespace tops::cpu::narrow

namespace tops::cpu {

void add_matmul(KernelList& kernels) {
  constexpr uint64_t kFactors = 1 << ProductLayout::kA | 1 << ProductLayout::kB;
  static constexpr std::array kKernels = {with_derived_inputs(kernel<narrow::forward>("matmul"), kFactors)};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
