#include "graph/passes/fused_call.h"

#include "dispatch/frame.h"

namespace tops::graph {

bool is_fused_at(const Values& values, const Fusion& fusion) {
  const tops_tensor& like = values.tensor(fusion.shaped_like);
  const auto fits = [&](Id value) { return has_shape(values.tensor(value), like.own_shape); };
  const auto is_link = [&](const Node& node) {
    if (node.is_backward() && !fits(node.reads[node.output_grad_entry(0)])) return false;
    return fits(result_of(node)) && (node.copy != Node::Copy::Summing || fits(node.reads[0]));
  };
  const auto has_terms = [&](const Node& product) {
    return values.tensor(product.reads[0]).count > 0 && values.tensor(product.reads[1]).count > 0;
  };
  return like.count > 0 && (!fusion.reduces() || like.contiguous) &&
         std::ranges::all_of(std::span(fusion.members).first(fusion.products.size()), has_terms) &&
         std::ranges::all_of(fusion.link_members(), is_link);
}

std::shared_ptr<const Attributes> address_attribute(const tops_op& op, const void* address) {
  const auto attrs = std::make_shared<Attributes>(op.attrs);
  attrs->set(0, integer_attr(op.attrs[0].name, TOPS_ATTR_INT, reinterpret_cast<intptr_t>(address)));
  return attrs;
}

bool is_accepted(const Values& values, const Node& step, const tops_command& command, tops_stream& stream) {
  const Kernel& kernel =
      *std::ranges::find(step.op().kernels[TOPS_FORWARD], command.backend, &Kernel::backend);
  Frame frame(command, stream, TOPS_FORWARD, step.input_count(), step.output_count());
  std::array<Operand, ConvStack::kSlots + 1> shapes;
  auto* next = shapes.data();
  const auto shape_only = [&](Id value) -> const tops_operand* {
    if (value == kNoId) return nullptr;
    *next = values.tensor(value);
    next->kind = TOPS_KIND_SHAPE;
    next->data = nullptr;
    return next++;
  };
  std::ranges::transform(step.reads, frame.in.begin(), shape_only);
  std::ranges::transform(step.writes, frame.out.begin(), shape_only);
  frame.data = kernel.data;
  OwnedError error(kernel.run(&frame));
  if (error && error->code != TOPS_ERROR_UNSUPPORTED) check(error.release());
  return !error;
}

FusedCall::FusedCall(const Values& values, const Node& step, tops_stream& stream)
    : step_(step),
      stream_(stream),
      chain_{values.tensor(fusion().shaped_like).own_shape, std::span(scalars_).first(fusion().scalar_count),
             fusion().links, fusion().reduction},
      product_{fusion().products, values.tensor(fusion().shaped_like).dtype, fusion().norm,
               fusion().links.empty() ? nullptr : &chain_, fusion().trades},
      command_(step.command) {
  command_.attrs =
      address_attribute(step.op(), fusion().is_product() ? static_cast<void*>(&product_) : &chain_);
  for (int link = 0; link < std::ssize(fusion().links); ++link) convert_scalars(values, link);
}

void FusedCall::convert_scalars(const Values& values, int link) {
  const Node& node = fusion().link_members()[link];
  if (std::ranges::none_of(node.reads, [&](Id x) { return x != kNoId && is_scalar(values.tensor(x)); }))
    return;
  Frame frame(node.command, stream_, TOPS_FORWARD, node.input_count(), 1);
  for (int i = 0; i < node.input_count(); ++i)
    frame.in[i] = node.reads[i] != kNoId ? &values.tensor(node.reads[i]) : nullptr;
  frame.out[0] = node.is_backward() ? nullptr : &values.tensor(result_of(node));
  try {
    frame.infer();
    frame.convert_scalars();
  } catch (...) {
    rethrow_with(concat(node, ": "));
  }
  for (int i = 0; i < node.input_count(); ++i) {
    const tops_operand* x = frame.in[i];
    if (x == nullptr || !is_scalar(*x)) continue;
    Chain::Scalar& scalar = scalars_[fusion().links[link].inputs[i] - fusion().input_count];
    scalar = {x->dtype, 0};
    std::memcpy(&scalar.bits, address_of(*x), dtype_size(x->dtype));
  }
}

}  // namespace tops::graph
