// The kernel of a product with its epilogue (base/fused_product.h). It turns the norm and the chain into the
// stages of gemm/epilogue.h, and runs the product with those.
#include "base/fused_product.h"

#include <tensorops/graph.h>

#include "backends/common/derived_form.h"
#include "backends/cpu/conv/conv.h"
#include "backends/cpu/conv/winograd.h"
#include "backends/cpu/elementwise/bound_loop.h"
#include "backends/cpu/fusion/chain_tail.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/gemm/matmul.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/narrow/matmul.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/parallel/workers.h"
#include "backends/cpu/simd/convert.h"

namespace tops::cpu {
namespace {

using gemm::Stages;

// A member's own call. It serves only to read operands and attributes from: the core knows nothing of it.
class Member {
 public:
  Member(Call call, const tops_op_info* op, const tops_attr* const* attrs, const tops_operand* out)
      : call_(*call.get()), out_(out) {
    call_.op = op;
    call_.attrs = attrs;
    call_.input_count = 0;
    call_.inputs = inputs_.data();
    call_.output_count = 1;
    call_.outputs = &out_;
  }
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;

  void add(const tops_operand* input) { inputs_[call_.input_count++] = input; }
  void write_to(const tops_operand* out) { out_ = out; }
  Call call() const { return Call(&call_); }

 private:
  tops_call call_;
  std::array<const tops_operand*, Chain::kMaxInputs> inputs_ = {};
  const tops_operand* out_;
};

struct ProductMember : Member {
  ProductMember(Call call, int n)
      : Member(call, FusedProduct::of(call).products[n].op, FusedProduct::of(call).products[n].attrs,
               call.output(n)) {
    for (const int slot : {FusedProduct::kShared, FusedProduct::factor_slot(n), FusedProduct::bias_slot(n)})
      add(call.input(slot));
  }

  bool is(std::string_view name) const { return unqualified(call()->op->name) == name; }
};

// Whether min(max(x, bound), ...) needs no more than the stages' clamp.
bool is_simple_bound(float bound, bool is_upper) {
  return !std::isnan(bound) && (bound != 0 || (!is_upper && !std::signbit(bound)));
}

// One product, with its norm and its chain.
class Fused {
 public:
  explicit Fused(Call call)
      : call_(call),
        fused_(FusedProduct::of(call)),
        product_(call, 0),
        address_(integer_attr("chain", TOPS_ATTR_INT, reinterpret_cast<intptr_t>(fused_.chain))),
        chain_(call, call->op, &attrs_, call.output()),
        result_(*call.output()),
        axes_(AxisSet{1} << (product_.is("matmul") ? std::max(result_.rank - 1, 0) : 1)) {
    result_.dtype = fused_.dtype;
    chain_.add(&result_);
    for (int slot = FusedProduct::kChainSlots; slot < call->input_count && call.input(slot) != nullptr;
         ++slot)
      chain_.add(call.input(slot));
  }

  void run() {
    if (!run_fused()) run_apart();
  }

 private:
  const tops_operand* norm_input(int n) const { return call_.input(FusedProduct::kNormSlots + n); }
  tops_attr eps() const {
    return Member(call_, fused_.norm.op, fused_.norm.attrs, nullptr).call().attr("eps");
  }

  // False if the output is yet to be written, or to be written again.
  bool run_fused() {
    if (product_.is("matmul") && !gemm::takes_stages(product_.call())) return false;
    Stages stages;
    std::optional<ChainTail> tail;
    if (fused_.chain != nullptr && !absorb_chain(stages)) {
      stages = {};
      stages.tail = &tail.emplace(call_, chain_.call(), axes_);
    }
    if (product_.is("matmul")) {
      narrow::matmul(call_, std::array{product_.call()}, fused_.trades, stages);
      return true;
    }
    need_elements(call_, *call_.input(FusedProduct::kShared));
    Stages::Norm norm = {};
    if (fused_.norm.op != nullptr) {
      norm = {Stages::vector(norm_input(0)),
              Stages::vector(norm_input(1)),
              Stages::vector(norm_input(2)),
              Stages::vector(norm_input(3)),
              eps().real,
              (fused_.trades & TOPS_TRADE_FOLD_BATCH_NORM) != 0};
      stages.norm = &norm;
    }
    bool is_exact = true;
    for_each_product(product_.call(), product_.is("conv_transpose"), [&](const ConvProduct& product) {
      stages.bias = Stages::vector(product.bias);
      is_exact = (fused_.trades & TOPS_TRADE_WINOGRAD) != 0 && conv::suits_winograd(product)
                     ? conv::convolve_by_winograd(call_, product, stages)
                     : conv::convolve(call_, product, TOPS_FLOAT32, stages);
    });
    return is_exact;
  }

  // Whether the whole chain is a residual, a clamp, or one after the other, which the stages then are.
  bool absorb_chain(Stages& stages) {
    const ChainCall chain_call(chain_.call());
    const std::span links = fused_.chain->links;
    bool fits = fused_.dtype == TOPS_FLOAT32 && links.size() <= 2;
    for (int at = 0; fits && at < std::ssize(links); ++at) {
      if (links[at].kind != Chain::Kind::Forward || links[at].dtype != TOPS_FLOAT32) return false;
      const ElementwiseSpec& spec = spec_of(*static_cast<const ElementwiseLoops*>(links[at].command.data));
      const std::string_view name = spec.name;
      chain_call.with_formula(at, spec, [&](const FormulaCall& formula, int /*slot*/) {
        const std::span inputs = formula.inputs();
        const auto is_last = [&](const tops_operand* x) {
          return chain_call.number_of(x) == (at == 0 ? 0 : chain_call.first_link + at - 1);
        };
        if (formula.type != TOPS_FLOAT32) {
          fits = false;
        } else if (name == "add") {
          fits = at == 0 && is_last(inputs[0]) != is_last(inputs[1]) &&
                 absorb_residual(*inputs[is_last(inputs[0]) ? 1 : 0], stages);
        } else {
          fits = at + 1 == std::ssize(links) && is_last(inputs[0]) && absorb_clamp(name, inputs, stages);
        }
      });
    }
    return fits;
  }

  bool absorb_residual(const tops_operand& x, Stages& stages) {
    if (is_scalar(x)) return false;
    stages.residual = &residual_.emplace(*broadcast_view(x, shape_of(result_)).operand(), axes_);
    return stages.residual->is_plain(TOPS_FLOAT32);
  }

  static bool absorb_clamp(std::string_view name, std::span<const tops_operand* const> inputs,
                           Stages& stages) {
    stages.low = 0;
    if (name != "clip" || !is_scalar(*inputs[1]) || !is_scalar(*inputs[2])) return name == "relu";
    const auto low = number_in<float>(*inputs[1]);
    const auto high = number_in<float>(*inputs[2]);
    stages.low = low;
    stages.high = high;
    return is_simple_bound(low, false) && is_simple_bound(high, true) && low <= high;
  }

  // The product in full, so that a conv is repaired, and then a pass for the norm and one for the chain.
  void run_apart() {
    const tops_operand* result = call_.output()->dtype == fused_.dtype
                                     ? call_.output()
                                     : call_.temporary(fused_.dtype, shape_of(result_));
    product_.write_to(result);
    if (product_.is("matmul")) {
      narrow::matmul(call_, std::array{product_.call()}, fused_.trades);
    } else {
      for_each_product(product_.call(), product_.is("conv_transpose"),
                       [&](const ConvProduct& product) { conv::run_product(call_, product, TOPS_FLOAT32); });
    }
    if (fused_.norm.op != nullptr) {
      call_.run("batch_norm", {result, norm_input(0), norm_input(1), norm_input(2), norm_input(3)}, result,
                {eps()});
    }
    if (fused_.chain != nullptr) run_chain_on(*result);
  }

  void run_chain_on(const tops_operand& result) const {
    constexpr int64_t kPiece = 2048;
    const AxisSet axes = axes_ & all_axes(result.rank);
    const ChainTail tail(call_, chain_.call(), axes);
    const gemm::Rows from(result, axes);
    const Split columns = {from.width(), std::min(from.width(), kPiece)};
    const Split rows = {from.count(), kPiece / columns.size};
    const auto run_pieces = [&](int64_t begin, int64_t end, int32_t /*worker*/) {
      alignas(kCacheLine) std::array<float, kPiece> values;
      for (int64_t piece = begin; piece < end; ++piece) {
        const Range down = rows[piece / columns.count()];
        const Range along = columns[piece % columns.count()];
        from.read(down, along, TOPS_FLOAT32, values.data(), along.count);
        tail.write(down, along, {values.data(), along.count});
      }
    };
    parallel_ranges(call_, rows.count() * columns.count(), bytes_of(from.count() * from.width(), 16),
                    run_pieces);
  }

  Call call_;
  const FusedProduct& fused_;
  ProductMember product_;
  tops_attr address_;
  const tops_attr* attrs_ = &address_;
  Member chain_;
  tops_operand result_;  // of the product and the norm
  AxisSet axes_;         // along which the columns lie
  std::optional<gemm::Rows> residual_;
};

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
  if (call.output()->kind == TOPS_KIND_SHAPE) return;
  const auto count = static_cast<int>(FusedProduct::of(call).products.size());
  if (count == 1) return Fused(call).run();
  std::array<std::optional<ProductMember>, FusedProduct::kMaxProducts> members;
  auto commands = reserved_list<Call>(call, count);
  for (int n = 0; n < count; ++n) commands.push_back(members[n].emplace(call, n).call());
  narrow::matmul(call, commands, FusedProduct::of(call).trades);
}

}  // namespace

void add_fused_product(KernelList& kernels) {
  constexpr uint64_t kFactors = [] {
    uint64_t slots = uint64_t{1} << FusedProduct::kShared;
    for (int n = 0; n < FusedProduct::kMaxProducts; ++n) slots |= uint64_t{1} << FusedProduct::factor_slot(n);
    return slots;
  }();
  static constexpr std::array kKernels = {
      with_derived_inputs(kernel<run_products>(kFusedProductOp), kFactors)};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
