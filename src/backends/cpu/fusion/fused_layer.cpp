#include "backends/cpu/fusion/fused_layer.h"

#include <tensorops/graph.h>

#include "backends/common/derived_form.h"
#include "backends/cpu/conv/conv.h"
#include "backends/cpu/conv/planar.h"
#include "backends/cpu/conv/winograd.h"
#include "backends/cpu/elementwise/bound_loop.h"
#include "backends/cpu/gemm/matmul.h"
#include "backends/cpu/narrow/matmul.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/parallel/workers.h"
#include "backends/cpu/quantised/matmul.h"
#include "backends/cpu/simd/convert.h"

namespace tops::cpu {
namespace {

using gemm::Stages;

bool absorb_clamp(std::string_view name, std::span<const tops_operand* const> inputs, Stages& stages) {
  stages.low = 0;
  if (name != "clip" || !is_scalar(*inputs[1]) || !is_scalar(*inputs[2])) return name == "relu";
  stages.low = number_in<float>(*inputs[1]);
  stages.high = number_in<float>(*inputs[2]);
  return true;
}

}  // namespace

void multiply(Call call, std::span<const Call> commands, uint32_t trades, const Stages& stages) {
  if (unqualified(commands[0]->op->name) == "matmul") return narrow::matmul(call, commands, trades, stages);
  quantised::matmul(call, commands, stages);
}

FusedLayer::FusedLayer(Call call, Call own)
    : call_(call),
      own_(own),
      fused_(FusedProduct::of(own)),
      product_(own, 0),
      address_(integer_attr("chain", TOPS_ATTR_INT, reinterpret_cast<intptr_t>(fused_.chain))),
      chain_(own, own->op, &attrs_, own.output()),
      result_(*own.output()),
      axes_(AxisSet{1} << (product_.is_conv() ? 1 : std::max(result_.rank - 1, 0))) {
  result_.dtype = fused_.dtype;
  chain_.add(&result_);
  for (int slot = FusedProduct::kChainSlots; slot < FusedProduct::kSlots && own.input(slot) != nullptr;
       ++slot)
    chain_.add(own.input(slot));
}

void FusedLayer::run() {
  if (!run_fused()) run_apart();
}

tops_attr FusedLayer::eps() const {
  return Member(own_, fused_.norm.op, fused_.norm.attrs, nullptr).call().attr("eps");
}

ConvProduct FusedLayer::conv_product() const {
  return forward_product(product_.call(), product_.is("conv_transpose"));
}

Stages FusedLayer::stages() {
  Stages stages;
  if (fused_.chain != nullptr && !absorb_chain(stages))
    stages = {.tail = Scratch(call_).make<ChainTail>(call_, chain_.call(), axes_)};
  if (!product_.is_conv()) return stages;
  stages.bias = Stages::vector(own_.input(FusedProduct::bias_slot(0)));
  if (fused_.norm.op == nullptr) return stages;
  norm_ = {Stages::vector(norm_input(0)),
           Stages::vector(norm_input(1)),
           Stages::vector(norm_input(2)),
           Stages::vector(norm_input(3)),
           eps().real,
           (fused_.trades & TOPS_TRADE_FOLD_BATCH_NORM) != 0};
  stages.norm = &norm_;
  return stages;
}

// False if the output is yet to be written, or to be written again.
bool FusedLayer::run_fused() {
  if (!product_.is_conv()) {
    if (product_.is("matmul") && !gemm::takes_stages(product_.call())) return false;
    multiply(call_, std::array{product_.call()}, fused_.trades, stages());
    return true;
  }
  const ConvProduct product = conv_product();
  need_elements(call_, product.input());
  // With less than a vector in each pixel, the epilogue is slower than passes of its own.
  if (result_.shape[1] < Vec<float>::kLanes && conv::suits_planar(product, TOPS_FLOAT32)) return false;
  return (fused_.trades & TOPS_TRADE_WINOGRAD) != 0 && conv::suits_winograd(product)
             ? conv::convolve_by_winograd(call_, product, stages())
             : conv::convolve(call_, product, TOPS_FLOAT32, stages());
}

// Whether the whole chain is a residual, a clamp, or one after the other, which the stages then are.
bool FusedLayer::absorb_chain(Stages& stages) {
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

bool FusedLayer::absorb_residual(const tops_operand& x, Stages& stages) {
  if (is_scalar(x)) return false;
  stages.residual = &residual_.emplace(*broadcast_view(x, shape_of(result_)).operand(), axes_);
  return stages.residual->is_plain(TOPS_FLOAT32);
}

// The product in full, so that a conv is repaired, and then a pass for the norm and one for the chain.
void FusedLayer::run_apart() {
  const tops_operand* result =
      own_.output()->dtype == fused_.dtype ? own_.output() : call_.temporary(fused_.dtype, shape_of(result_));
  product_.write_to(result);
  if (product_.is("matmul")) {
    narrow::matmul(call_, std::array{product_.call()}, fused_.trades);
  } else {
    conv::run_product(call_, conv_product(), TOPS_FLOAT32);
  }
  if (fused_.norm.op != nullptr)
    call_.run("batch_norm", {result, norm_input(0), norm_input(1), norm_input(2), norm_input(3)}, result,
              {eps()});
  if (fused_.chain != nullptr) run_chain_on(*result);
}

void FusedLayer::run_chain_on(const tops_operand& result) const {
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

}  // namespace tops::cpu
