#include "graph/passes/prepare.h"

#include <bit>

#include "base/fused_product.h"
#include "dispatch/registry.h"
#include "graph/passes/dry_run.h"

namespace tops::graph {
namespace {

Operand unmapped(const tops_device& device, intptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* data = reinterpret_cast<void*>(address);
  return describe({sizeof(tops_operand), TOPS_KIND_DENSE, TOPS_UINT8, 0, nullptr, nullptr, data, 0}, device);
}

template <class... Parts> void add(std::string& signature, const Parts&... parts) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression)
  (signature.append(reinterpret_cast<const char*>(&parts), sizeof parts), ...);
}

template <class T> void add_list(std::string& signature, const T* items, int64_t count) {
  if (count > 0) signature.append(reinterpret_cast<const char*>(items), count * sizeof *items);
}

void add_attrs(std::string& signature, const tops_op_info& op, const tops_attr* const* attrs) {
  for (const tops_attr* attr : std::span(attrs, op.attr_count)) {
    add(signature,
        std::array{int64_t{attr->type}, attr->integer, std::bit_cast<int64_t>(attr->real), attr->count});
    attr->type == TOPS_ATTR_FLOATS ? add_list(signature, attr->reals, attr->count)
                                   : add_list(signature, attr->list, attr->count);
    if (attr->string != nullptr) signature.append(attr->string).push_back('\0');
  }
}

// What its one attribute points to, since the address itself would keep a network's layers from sharing.
void add_product(std::string& signature, const tops_attr* const* attrs) {
  tops_call call = {};
  call.attrs = attrs;
  const FusedProduct& fused = FusedProduct::of(Call(&call));
  const auto add_member = [&](const Chain::Command& member) {
    add(signature, reinterpret_cast<uint64_t>(member.op));
    if (member.op != nullptr) add_attrs(signature, *member.op, member.attrs);
  };
  const std::span links = fused.chain != nullptr ? fused.chain->links : std::span<const Chain::Link>();
  add(signature, fused.products.size(), links.size(), fused.dtype);
  std::ranges::for_each(fused.products, add_member);
  add_member(fused.norm);
  if (fused.chain == nullptr) return;
  for (const Chain::Link& link : links) {
    add_member(link.command);
    add(signature, link.dtype, link.inputs);
  }
  add(signature, fused.chain->scalars.size());
  for (const Chain::Scalar& scalar : fused.chain->scalars) add(signature, scalar.dtype, scalar.bits);
}

void add_stack(std::string& signature, const tops_attr* const* attrs) {
  tops_call call = {};
  call.attrs = attrs;
  const std::span layers = ConvStack::of(Call(&call)).layers;
  add(signature, layers.size());
  for (const ConvStack::Layer& layer : layers) add_product(signature, layer.attrs);
}

}  // namespace

Operand nowhere_on(const tops_device& device) { return unmapped(device, intptr_t{3} << 54); }

Preparer::Preparer(tops_stream& stream, Workspace& workspace, std::forward_list<Preparation>& records)
    : stream_(stream),
      workspace_(workspace),
      records_(records),
      scratch_(unmapped(stream.device(), intptr_t{2} << 54)) {}

// A region is numbered by its first entry, so that steps which are alike get the same numbers.
void Preparer::find_regions(const Node& node, std::span<const Id> memories) {
  entries_.clear();
  for (int entry = 0; entry < std::ssize(memories); ++entry) {
    if (memories[entry] != kNoId) entries_.emplace_back(memories[entry], entry);
  }
  std::ranges::sort(entries_);
  step_.region_of.assign(memories.size(), StepMemory::kNoRegion);
  step_.regions.assign(memories.size(), {});
  int first = 0;
  for (const auto& [memory, entry] : entries_) {
    if (memories[first] != memory) first = entry;
    StepMemory::Region& region = step_.regions[step_.region_of[entry] = first];
    const tops_tensor& x = *step_.tensors[entry];
    region.is_only_read_weight = region.is_only_read_weight && entry < std::ssize(node.reads) && x.storage;
    if (x.count == 0) continue;
    const int64_t alignment = stream_.queue() != nullptr ? kPlanAlignment : kAlignment;
    region.begin = std::min(region.begin, x.begin / alignment * alignment);
    region.end = std::max(region.end, x.end);
  }
}

void Preparer::write_signature(const Node& node, const tops_command& command) {
  signature_.clear();
  add(signature_, std::array{reinterpret_cast<uint64_t>(command.op),
                             reinterpret_cast<uint64_t>(command.backend), static_cast<uint64_t>(node.kind),
                             node.accumulate, static_cast<uint64_t>(node.reads.size())});
  if (command.op == &registry().stack_op()) {
    add_stack(signature_, command.attrs->values());
  } else if (command.op == &registry().product_op()) {
    add_product(signature_, command.attrs->values());
  } else {
    add_attrs(signature_, command.op->info, command.attrs->values());
  }
  for (size_t entry = 0; entry < step_.tensors.size(); ++entry) {
    const tops_tensor* x = step_.tensors[entry];
    signature_.push_back(static_cast<char>(x != nullptr ? x->kind : 0));
    if (x == nullptr) continue;
    const int region = step_.region_of[entry];
    add(signature_, std::array{x->dtype, x->rank, region},
        region != StepMemory::kNoRegion ? step_.offset_of(entry) : static_cast<int64_t>(x->scalar_bits[0]));
    if (is_scalar(*x)) add(signature_, x->scalar_bits[1]);
    add_list(signature_, x->shape, x->rank);
    add_list(signature_, x->strides, x->rank);
  }
}

const Preparation& Preparer::prepare(const Node& node, const tops_command& command,
                                     std::span<tops_tensor*> tensors, std::span<const Id> memories) {
  step_.tensors = tensors;
  find_regions(node, memories);
  write_signature(node, command);
  const Preparation*& known = known_[signature_];
  if (known != nullptr) return *known;
  Preparation& record = records_.emplace_front();
  workspace_.begin_prepare(record, scratch_);
  run_node(node, command, stream_, tensors.data(), workspace_);
  if (record.needs_dry_run) dry_run(node, command, step_, stream_, workspace_, record = {});
  return *(known = &record);
}

}  // namespace tops::graph
