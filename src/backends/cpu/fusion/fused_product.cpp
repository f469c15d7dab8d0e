// The kernels of base/fused_product.h: products with their epilogues, and stacks of convs.
#include <tensorops/graph.h>

#include "backends/common/derived_form.h"
#include "backends/cpu/conv/stack.h"
#include "backends/cpu/conv/winograd.h"
#include "backends/cpu/fusion/fused_layer.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/quantised/matmul.h"

namespace tops::cpu {
namespace {

// Everything is summed and normalised in float32, and nothing is rounded between the product and the norm.
void check_types(Call call) {
  const FusedProduct& fused = FusedProduct::of(call);
  bool fits = is_float(fused.dtype) && compute_float(fused.dtype) == TOPS_FLOAT32 &&
              (fused.norm.op == nullptr || fused.dtype == TOPS_FLOAT32);
  for (int slot = 0; slot < std::min(FusedProduct::kChainSlots, call->input_count); ++slot)
    fits = fits && (call.input(slot) == nullptr || call.input(slot)->dtype != TOPS_FLOAT64);
  // A float64 output would make the product itself sum in that type.
  for (int n = 0; n < std::ssize(fused.products); ++n) {
    const tops_dtype dtype = call.output(n)->dtype;
    fits = fits && is_float(dtype) && compute_float(dtype) == TOPS_FLOAT32;
  }
  if (!fits) fail(TOPS_ERROR_UNSUPPORTED, "it computes only in float32");
}

void run_products(Call call) {
  static_assert(FusedProduct::kMaxProducts <= gemm::kMaxProducts);
  check_types(call);
  const auto count = static_cast<int>(FusedProduct::of(call).products.size());
  if (call.output()->kind == TOPS_KIND_SHAPE) {
    for (int n = 0; n < count; ++n) {
      const ProductMember member(call, n);
      const char* reason = member.is("quantized_matmul") ? quantised::refusal(member.call()) : nullptr;
      if (reason != nullptr) fail(TOPS_ERROR_UNSUPPORTED, reason);
    }
    const ProductMember first(call, 0);
    if (first.is("conv_transpose") && conv::suits_col2im(forward_product(first.call(), true), TOPS_FLOAT32))
      fail(TOPS_ERROR_UNSUPPORTED, "this transpose takes no epilogue");
    return;
  }
  if (count == 1) return FusedLayer(call, call).run();
  std::array<std::optional<ProductMember>, FusedProduct::kMaxProducts> members;
  auto commands = reserved_list<Call>(call, count);
  for (int n = 0; n < count; ++n) commands.push_back(members[n].emplace(call, n).call());
  multiply(call, commands, FusedProduct::of(call).trades);
}

// One layer of a stack, as a call of kFusedProductOp.
class LayerCall {
 public:
  LayerCall(Call stack, int n, const tops_operand* x, const tops_operand* out)
      : call_(*stack.get()), out_(out) {
    std::copy_n(stack->inputs + ptrdiff_t{n} * FusedProduct::kSlots, FusedProduct::kSlots, inputs_.begin());
    inputs_[FusedProduct::kShared] = x;
    call_.attrs = ConvStack::of(stack).layers[n].attrs;
    call_.input_count = FusedProduct::kSlots;
    call_.inputs = inputs_.data();
    call_.outputs = &out_;
    layer.emplace(stack, call());
  }

  Call call() const { return Call(&call_); }

  std::optional<FusedLayer> layer;

 private:
  tops_call call_;
  std::array<const tops_operand*, FusedProduct::kSlots> inputs_;
  const tops_operand* out_;
};

class Stack {
 public:
  // The results between the layers have memory only if they `are_stored`.
  Stack(Call call, bool are_stored)
      : call_(call), count_(static_cast<int>(ConvStack::of(call).layers.size())) {
    const tops_operand* x = call.input(FusedProduct::kShared);
    for (int n = 0; n < count_; ++n) {
      const Dims& shape = ConvStack::of(call).layers[n].shape;
      const tops_operand* out = call.output();
      if (n + 1 < count_ && are_stored) out = call.temporary(TOPS_FLOAT32, shape);
      if (n + 1 < count_ && !are_stored) out = between_[n].emplace(without_memory(shape)).operand();
      layers_[n].emplace(call, n, std::exchange(x, out), out);
    }
  }

  bool suits() const {
    for (int n = 0; n < count_; ++n) {
      const Call own = at(n).call();
      const FusedProduct& fused = FusedProduct::of(own);
      const tops_dtype dtype = fused.chain != nullptr ? fused.chain->links.back().dtype : fused.dtype;
      const bool is_plain = dtype == TOPS_FLOAT32 && own.input(FusedProduct::kChainSlots) == nullptr;
      if (own.output()->rank != 4 || (n + 1 < count_ && !is_plain)) return false;
      if ((fused.trades & TOPS_TRADE_WINOGRAD) != 0 && conv::suits_winograd(layer(n).conv_product()))
        return false;
    }
    return with_products([&](auto products) { return conv::suits_stack(call_, products); });
  }

  bool run_fused() {
    need_elements(call_, *call_.input(FusedProduct::kShared));
    std::array<gemm::Stages, ConvStack::kMaxLayers> stages;
    for (int n = 0; n < count_; ++n) stages[n] = layer(n).stages();
    return with_products([&](auto products) { return conv::convolve_stack(call_, products, stages); });
  }

  void run_apart() {
    for (int n = 0; n < count_; ++n) layer(n).run();
  }

 private:
  // Channels-last.
  static View without_memory(const Dims& shape) {
    Dims strides = Dims::filled(shape.rank(), 1);
    int64_t stride = shape[1];
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      if (axis != 1) strides[axis] = std::exchange(stride, stride * shape[axis]);
    }
    return View({sizeof(tops_operand), TOPS_KIND_SHAPE, TOPS_FLOAT32, shape.rank(), shape.data(),
                 strides.data(), nullptr, 0});
  }

  template <class Visit> bool with_products(Visit visit) const {
    const auto of = [&](int n) { return layer(std::min(n, count_ - 1)).conv_product(); };
    const std::array products = {of(0), of(1), of(2)};
    static_assert(products.size() == ConvStack::kMaxLayers && products.size() == conv::kMaxStacked);
    return visit(std::span<const ConvProduct>(products).first(count_));
  }

  // NOLINTBEGIN(*-optional-access)
  const LayerCall& at(int n) const { return *layers_[n]; }
  const FusedLayer& layer(int n) const { return *layers_[n]->layer; }
  FusedLayer& layer(int n) { return *layers_[n]->layer; }
  // NOLINTEND(*-optional-access)

  Call call_;
  int count_;
  std::array<std::optional<View>, ConvStack::kMaxLayers> between_;
  std::array<std::optional<LayerCall>, ConvStack::kMaxLayers> layers_;
};

void run_stack(Call call) {
  if (call.output()->kind == TOPS_KIND_SHAPE) {
    if (!Stack(call, false).suits()) fail(TOPS_ERROR_UNSUPPORTED, "the layers are faster one by one");
  } else if (!Stack(call, false).run_fused()) {
    Stack(call, true).run_apart();
  }
}

}  // namespace

void add_fused_product(KernelList& kernels) {
  constexpr uint64_t kFactors = [] {
    uint64_t slots = uint64_t{1} << FusedProduct::kShared;
    for (int n = 0; n < FusedProduct::kMaxProducts; ++n) slots |= uint64_t{1} << FusedProduct::factor_slot(n);
    return slots;
  }();
  static constexpr std::array kKernels = {
      with_derived_inputs(kernel<run_products>(kFusedProductOp), kFactors),
      with_derived_inputs(kernel<run_stack>(kConvStackOp), kFactors | kFactors << FusedProduct::kSlots |
                                                               kFactors << 2 * FusedProduct::kSlots)};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
