#include "graph/autodiff/gradients.h"

#include "dispatch/chain_op.h"
#include "dispatch/extensions.h"
#include "graph/autodiff/dependence.h"
#include "graph/autodiff/second_order.h"
#include "layout/axes.h"

namespace tops::graph {
namespace {

using enum ViewStep::Kind;

constexpr int kNever = Dependence::kNever;

bool is_differentiable(const tops_slot_info& slot) { return (slot.flags & TOPS_SLOT_DIFFERENTIABLE) != 0; }

// Appends one backward pass. Each gradient has its value's type and shape, and is the sum of a part from each
// reader of that value.
class BackwardPass {
 public:
  BackwardPass(Recording& recording, const Dependence& dependence, Recomputation& recomputation,
               int64_t number)
      : r_(recording), dependence_(dependence), recomputation_(recomputation), number_(number) {}

  void run(Id result, Id seed) {
    const auto end = static_cast<int>(r_.nodes.size());
    refuse_write(result, end, "the result");
    dependence_.refuse_other_handles(result);
    if (!dependence_.is_active(result)) return;
    if (seed == kNoId || is_scalar(tensor(seed))) seed = filled(result, seed == kNoId ? scalar(1) : seed);
    const bool is_usable = r_.is_intermediate(seed) && tensor(seed).dtype == tensor(result).dtype;
    accumulate(result, is_usable ? seed : apply("cast", {seed}, result));
    for (auto position = dependence_.positions().rbegin(); position != dependence_.positions().rend();
         ++position) {
      const int at = *position;
      if (!has_gradient(r_.nodes[at])) continue;
      Node node = r_.nodes[at];  // the list grows
      for (Id& value : node.reads) value = r_.original(value);
      if (!node.is_view()) number_ = node.number;
      for (int i = 0; i < std::ssize(node.writes); ++i) {
        if (!node.is_view() && r_.is_patch(node.writes[i])) through_patch(node, i);
        finish_sum(node.writes[i]);
      }
      const size_t first = r_.nodes.size();
      node.is_view() ? through_view(node) : through_command(node, at);
      if (node.derivatives_left != INT32_MAX) r_.limit_derivatives(first, node.derivatives_left - 1);
      // A patch's gradient is that of what the command wrote, so it must not pass the patch's view too.
      for (const Id written : node.writes) {
        if (r_.is_patch(written)) sums_.erase(written);
      }
    }
  }

  // A value of its own, since two leaves may have one gradient and each may be a leaf in turn.
  Id gradient_by(Id leaf) {
    if (const auto patched = patched_sums_.find(leaf); patched != patched_sums_.end())
      sums_[leaf] = {patched->second};
    finish_sum(leaf);
    const Id sum = sums_[leaf].value != kNoId ? sums_[leaf].value : filled(leaf, scalar(0));
    const Id gradient = view(sum, Permute, list_of(all_axes(tensor(leaf).rank)));
    r_.values[gradient].is_gradient = true;
    r_.values[gradient].base = gradient;
    return gradient;
  }

 private:
  struct Sum {
    Id value = kNoId;
    bool is_private = false;  // nothing has read it yet, so a part of it can still be added to
  };

  const tops_tensor& tensor(Id value) const { return r_.tensor(value); }

  // What a command writes into the caller's memory is not what that was when it was read as a leaf.
  Id gradient_from(const Node& node, Id written) const {
    return node.is_view() || r_.is_defined_by_write(written) || r_.is_patch(written) ? sum_of(written)
                                                                                     : kNoId;
  }

  Id sum_of(Id value) const {
    const auto sum = sums_.find(value);
    return sum != sums_.end() ? sum->second.value : kNoId;
  }

  bool has_gradient(const Node& node) const {
    return std::ranges::any_of(node.writes, [&](Id written) {
      return gradient_from(node, written) != kNoId ||
             (!node.is_view() && r_.is_patch(written) && sum_of(r_.base_of(written)) != kNoId);
    });
  }

  // In the order of the value's memory. The gradient of a transposed view of a weight is then row-major once
  // it has been transposed back.
  Id new_like(Id value, tops_dtype dtype = TOPS_DTYPE_NONE) {
    return r_.add_like(value, dtype != TOPS_DTYPE_NONE ? dtype : tensor(value).dtype, Recording::Order::Same);
  }

  Id apply(const char* op, std::vector<Id> inputs, Id like, tops_dtype dtype = TOPS_DTYPE_NONE) {
    const Id result = new_like(like, dtype);
    r_.add_command(op, std::move(inputs), result, number_);
    return result;
  }

  Id view(Id value, ViewStep::Kind kind, const Dims& arguments) {
    return r_.add_view(value, {kind, arguments});
  }

  Id scalar(double number) { return r_.add_literal(scalar_tensor(TOPS_FLOAT64, &number)); }

  Id filled(Id like, Id number) {
    const Id element = r_.add_element(tensor(like).dtype);
    r_.add_command("cast", {number}, element, number_);
    return view(element, Broadcast, r_.extents(like));
  }

  // More than two 16-bit parts are added in float32.
  void accumulate(Id value, Id part) {
    Sum& sum = sums_[value];
    if (sum.value == kNoId) {
      sum.value = part;
      return;
    }
    if (sum.is_private && is_half(tensor(sum.value).dtype) && is_enabled(TOPS_FLOAT32))
      sum.value = apply("cast", {sum.value}, value, TOPS_FLOAT32);
    sum = {apply("add", {sum.value, part}, value, tensor(sum.value).dtype), true};
  }

  void finish_sum(Id value) {
    if (value != kNoId && sums_[value].value != kNoId &&
        tensor(sums_[value].value).dtype != tensor(value).dtype)
      sums_[value].value = apply("cast", {sums_[value].value}, value);
  }

  // So that n slices of a tensor cost one pass over it, not n.
  void accumulate_slice(Id value, const ViewStep& slice, Id part) {
    Sum& sum = sums_[value];
    if (!sum.is_private) sum = {apply("cast", {sum.value != kNoId ? sum.value : scalar(0)}, value), true};
    const Id target = r_.add_view(sum.value, slice);
    r_.values[target].is_patch = true;
    r_.add_command("add", {target, part}, target, number_);
  }

  // Whether it is the sum that accumulate_slice records. No other command reads its own patch.
  bool adds_in_place(const Node& node) const {
    return node.op().is("add") && !node.is_backward() && r_.is_patch(node.writes[0]) &&
           node.reads[0] == node.writes[0];
  }

  // Gives a patch its part of the whole result's gradient, which becomes that of what was there before.
  void through_patch(const Node& node, int entry) {
    const Id patch = node.writes[entry];
    const Id whole = r_.base_of(patch);
    if (sum_of(whole) == kNoId) return;
    finish_sum(whole);
    Id all = sum_of(whole);
    patched_sums_.try_emplace(whole, all);
    if (!r_.is_defined_by_write(all) || tensor(all).own_strides != tensor(whole).own_strides) {
      all = r_.add_twin(whole);
      r_.add_command("copy", {sum_of(whole)}, all, number_);
    }
    const Id part = r_.add_same_view(patch, all);
    if (node.accumulates(entry) || adds_in_place(node)) {
      sums_[whole] = {all};
      return accumulate(patch, part);
    }
    // With the part copied out first, the zeros can be written in place.
    accumulate(patch, apply("copy", {part}, patch));
    const Id rest = r_.add_version(all, number_);
    r_.add_command("cast", {scalar(0)}, r_.add_patch(patch, rest), number_);
    sums_[whole] = {rest, true};
  }

  void through_view(const Node& node) {
    const Id x = node.reads[0];
    const Dims& arguments = node.view.arguments;
    Id g = sums_[node.writes[0]].value;
    if (node.view.kind == Same || !dependence_.is_active(x)) return;
    if (node.view.kind == Slice) return accumulate_slice(x, node.view, g);
    if (node.view.kind == Flip) return accumulate(x, view(g, Flip, arguments));
    if (node.view.kind == Broadcast) return accumulate(x, r_.add_gradient_of(x, g, number_));
    if (node.view.kind == Permute) {
      Dims inverse = arguments;
      for (int axis = 0; axis < arguments.rank(); ++axis)
        inverse[resolve_axis(arguments[axis], arguments)] = axis;
      return accumulate(x, view(g, Permute, inverse));
    }
    accumulate(x, r_.add_reshape(g, r_.extents(x), number_));
  }

  template <class Reader> void refuse_write(Id value, int at, const Reader& reader) const {
    const int write = dependence_.active_write(value, at);
    if (write == kNever) return;
    fail(TOPS_ERROR_UNSUPPORTED, r_.nodes[write], ": it writes a tensor that is then read as ", reader,
         ", and no gradient passes a write to an input or to a dense tensor; let it make a new symbol, or "
         "detach the tensor");
  }

  // The pass goes backwards, so the first read that it sees of a caller's tensor is the last one.
  void refuse_two_contents(const Node& node, int at, Id value) {
    if (r_.is_intermediate(value)) return;
    const int last_read = last_reads_.try_emplace(r_.buffer_of(value), at).first->second;
    const int write = dependence_.last_write(value, at, last_read);
    if (write == kNever) return;
    fail(TOPS_ERROR_UNSUPPORTED, r_.nodes[write],
         ": it writes a tensor that the result depends on both before that, in ", node,
         ", and after; detach it at one of them");
  }

  // Whether the gradient of an input is needed, and is not known to be zero.
  bool wants(const Node& node, int at, int input) const {
    const Id x = node.reads[input];
    const tops_slot_info& slot = node.op().inputs.at(input);
    if (is_differentiable(slot) && dependence_.active_write(x, at) != kNever)
      refuse_write(x, at, concat("an input of ", node));
    if (!dependence_.is_active(x)) return false;
    if (is_storage(tensor(x).dtype)) {
      fail(TOPS_ERROR_UNSUPPORTED, node, ": no gradient passes ", dtype_name(tensor(x).dtype),
           "; detach it to take it as a constant");
    }
    if (is_complex_sign(node.op(), tensor(x).dtype)) return true;
    const ElementwiseSpec* spec = elementwise_spec(node.op());
    if (spec != nullptr && input < spec->input_count() && !has_formula(spec->inputs[input].gradient))
      return spec->inputs[input].gradient == kIdentity || spec->inputs[input].gradient == kNegated;
    if (!is_differentiable(slot)) {
      fail(TOPS_ERROR_UNSUPPORTED, node, ": it has no derivative by input '", node.op().inputs.name(input),
           "'; detach that to take it as a constant");
    }
    for (int i = 0; i < node.output_count(); ++i) {
      if (node.op().outputs.selects(slot.needs_output_grads, i) &&
          gradient_from(node, node.writes[i]) != kNoId)
        return true;
    }
    return false;
  }

  // A gradient that is a view of the output's, or a forward command on it, which can be fused. Or kNoId.
  Id shortcut(const Node& node, int input) {
    if (node.command.backend != nullptr || node.output_count() != 1 || node.sized_attrs) return kNoId;
    const Id x = node.reads[input];
    const Id g = sums_[node.writes[0]].value;
    if (is_complex(tensor(x).dtype) != is_complex(tensor(g).dtype)) return kNoId;
    const bool same_type = tensor(x).dtype == tensor(g).dtype;
    if (node.op().is("sum") && same_type) {
      const tops_attr* axes = node.command.attrs->values()[0];
      const AxisSet summed = resolve_axes(axes->type != TOPS_ATTR_NONE ? axes : nullptr, tensor(x).own_shape);
      const Dims shape = r_.extents(x);
      return view(view(g, Reshape, reduced_shape(shape, summed, true)), Broadcast, shape);
    }
    if (node.copy == Node::Copy::Summing)
      return view(same_type ? g : apply("cast", {g}, g, tensor(x).dtype), Broadcast, r_.extents(x));
    if (tensor(x).own_shape != tensor(g).own_shape) return kNoId;
    const ElementwiseSpec* spec = elementwise_spec(node.op());
    const Gradient kind = is_cast(node.op())                               ? kIdentity
                          : spec != nullptr && input < spec->input_count() ? spec->inputs[input].gradient
                                                                           : kNone;
    if (kind != kIdentity && (kind != kNegated || !same_type)) return kNoId;
    // As an eager call does, this sums before it negates: the other order gives some zeros another sign.
    const Id part = may_broadcast(node, x) ? r_.add_sum_to(g, x, number_) : g;
    if (kind == kNegated) return apply("negative", {part}, x);
    return tensor(part).dtype == tensor(x).dtype ? part : apply("cast", {part}, x);
  }

  // Whether an input that has its result's shape at the recorded sizes may have a smaller one at others.
  bool may_broadcast(const Node& node, Id x) const {
    if (!node.varies || node.copy != Node::Copy::No) return false;
    const auto is_other = [&](Id y) { return y != kNoId && y != x && r_.tensor(y).rank > 0; };
    return r_.values[node.writes[0]].like != kNoId || r_.is_patch(node.writes[0]) ||
           std::ranges::any_of(node.reads, is_other);
  }

  void through_command(const Node& node, int at) {
    const auto depends = [&](Id x) {
      return dependence_.is_active(x) || dependence_.active_write(x, at) != kNever;
    };
    if (std::ranges::none_of(node.reads, depends)) return;  // its output is a leaf
    if (node.derivatives_left <= 0)
      fail(TOPS_ERROR_UNSUPPORTED, "command ", node.number, ": prod has no derivative beyond the third");
    if (node.is_backward()) return through_backward(node, at);
    if (node.copy == Node::Copy::Version && dependence_.active_write(node.reads[0], at) == kNever &&
        sum_of(node.reads[0]) == kNoId) {
      sums_[node.reads[0]] = sums_[node.writes[0]];  // which stays private, so n patches cost no n copies
      return;
    }
    std::vector<int> inputs;
    for (int i = adds_in_place(node) ? 1 : 0; i < node.input_count(); ++i) {
      if (wants(node, at, i)) inputs.push_back(i);
    }
    for (const int i : inputs) refuse_two_contents(node, at, node.reads[i]);
    for (int i = 0; i < node.output_count() && node.op().has(TOPS_OP_DIFFERENTIABLE); ++i) {
      if (gradient_from(node, node.writes[i]) == kNoId || is_differentiable(node.op().outputs.at(i)))
        continue;
      fail(TOPS_ERROR_UNSUPPORTED, node, ": output '", node.op().outputs.name(i),
           "' has no derivative; detach it to take it as a constant");
    }
    std::erase_if(inputs, [&](int i) {
      const Id part = shortcut(node, i);
      if (part != kNoId) accumulate(node.reads[i], part);
      return part != kNoId;
    });
    // An elementwise kernel makes a pass for each gradient anyway, and apart they can be fused.
    const size_t together = elementwise_spec(node.op()) != nullptr ? 1 : inputs.size();
    for (size_t first = 0; first < inputs.size(); first += together)
      add_backward(node, at, std::span(inputs).subspan(first, together));
  }

  void add_backward(const Node& forward, int at, std::span<const int> inputs) {
    Node node = {Node::Kind::Backward, number_, forward.command, forward.reads};
    node.seed = forward.seed;
    node.sized_attrs = forward.sized_attrs;
    node.reads.insert(node.reads.end(), forward.writes.begin(), forward.writes.end());
    uint64_t needed = 0;
    node.writes.assign(forward.input_count(), kNoId);
    for (const int i : inputs) {
      node.writes[i] = new_like(forward.reads[i]);
      needed |= forward.op().inputs.at(i).needs_output_grads;
    }
    for (int i = 0; i < forward.output_count(); ++i) {
      const Id output = forward.writes[i];
      const Id g = gradient_from(forward, output);
      const bool is_zero = g == kNoId && output != kNoId && forward.op().outputs.selects(needed, i) &&
                           is_inexact(tensor(output).dtype);
      node.reads.push_back(is_zero ? filled(output, scalar(0)) : g);
    }
    r_.drop_unneeded(node);
    for (int entry = 0; entry < node.output_grad_entry(0); ++entry) {
      node.reads[entry] = recomputation_.operand_for(at, node.reads[entry]);
      refuse_overwritten(node, entry, entry < node.input_count() ? at : at + 1);
    }
    const std::vector<Id> parts = node.writes;
    r_.add_node(std::move(node));
    for (const int i : inputs) accumulate(forward.reads[i], parts[i]);
  }

  void through_backward(const Node& node, int at) {
    require_second_order(node);
    if (std::ranges::any_of(node.reads, [&](Id x) { return x != kNoId && is_complex(tensor(x).dtype); }))
      fail(TOPS_ERROR_UNSUPPORTED, node, ": a gradient of a gradient does not pass complex numbers");
    std::vector<bool> wanted(node.reads.size());
    for (int entry = 0; entry < std::ssize(wanted); ++entry) {
      const Id x = node.reads[entry];
      if (dependence_.active_write(x, at) != kNever) refuse_write(x, at, concat("an operand of ", node));
      wanted[entry] = dependence_.is_active(x);
      if (wanted[entry]) refuse_two_contents(node, at, x);
    }
    // It is linear in the output's gradient, which comes last, so only the other operands' gradients need
    // that.
    const bool is_linear = std::count(wanted.begin(), wanted.end() - 1, true) == 0;
    Node operands = node;
    for (int entry = 0; entry < std::ssize(wanted) - (is_linear ? 1 : 0); ++entry) {
      operands.reads[entry] = recomputation_.operand_for(at, node.reads[entry]);
      refuse_overwritten(operands, entry, at);
    }
    for (int input = 0; input < node.input_count(); ++input) {
      const Id gradient = gradient_from(node, node.writes[input]);
      if (gradient == kNoId) continue;
      for (const auto& [entry, part] : record_second_order(r_, operands, input, gradient, wanted))
        accumulate(node.reads[entry], part);
    }
  }

  // Fails if an operand of a backward command has been written at or after position `first`.
  void refuse_overwritten(const Node& node, int entry, int first) const {
    if (r_.buffer_of(node.reads[entry]) == kNoId) return;
    const int write = dependence_.last_write(node.reads[entry], first);
    if (write == kNever) return;
    const int output = entry - node.input_count();
    const std::string name = output < 0
                                 ? concat("input '", node.op().inputs.name(entry))
                                 : concat(output < node.output_count() ? "" : "the gradient of ", "output '",
                                          node.op().outputs.name(output % node.output_count()));
    fail(TOPS_ERROR_OVERLAP, node, ": it needs ", name, "', which ", r_.nodes[write], ", has overwritten");
  }

  Recording& r_;
  const Dependence& dependence_;
  Recomputation& recomputation_;
  std::unordered_map<Id, Id> patched_sums_;  // of each result as it is after all its patches
  std::unordered_map<Id, Sum> sums_;         // by value
  std::unordered_map<Id, int> last_reads_;   // by buffer
  int64_t number_;
};

}  // namespace

std::vector<Id> record_gradients(Recording& recording, const History& history,
                                 std::span<const Checkpoint> checkpoints, Id result, Id seed,
                                 std::span<const Id> by, int64_t number) {
  const Dependence dependence(recording, history, result, by);
  Recomputation recomputation(recording, history, checkpoints);
  BackwardPass pass(recording, dependence, recomputation, number);
  pass.run(result, seed);
  std::vector<Id> gradients;
  for (const Id leaf : by) gradients.push_back(pass.gradient_by(leaf));
  return gradients;
}

}  // namespace tops::graph
