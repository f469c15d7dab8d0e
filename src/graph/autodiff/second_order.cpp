#include "graph/autodiff/second_order.h"

#include "dispatch/chain_op.h"
#include "graph/autodiff/curvature.h"

namespace tops::graph {
namespace {

// The command with another value for an attribute, if it has one of that name.
tops_command with_attr(const tops_command& command, const tops_attr& attr) {
  std::vector<tops_attr> attrs;
  for (size_t i = 0; i < command.op->attrs.size(); ++i) {
    const bool is_changed = std::string_view(command.op->attrs[i].name) == attr.name;
    const tops_attr& own = is_changed ? attr : *command.attrs->values()[i];
    if (own.type != TOPS_ATTR_NONE) attrs.push_back(own);
  }
  return make_command(*command.op, attrs.data(), static_cast<int32_t>(attrs.size()));
}

tops_dtype working_type(const Recording& r, const Node& node, Id gradient) {
  const auto is_wide = [&](Id value) {
    return value != kNoId && !is_scalar(r.tensor(value)) && r.tensor(value).dtype == TOPS_FLOAT64;
  };
  if (is_wide(gradient) || std::ranges::any_of(node.reads, is_wide)) return TOPS_FLOAT64;
  return is_enabled(TOPS_FLOAT32) ? TOPS_FLOAT32 : r.tensor(gradient).dtype;
}

// The backward command gives g times a slope, where g is the output's gradient. `h` is the gradient of that.
class SecondOrder {
 public:
  SecondOrder(Recording& recording, const Node& node, int input, Id h, const std::vector<bool>& wanted)
      : r_(recording),
        node_(node),
        input_(input),
        h_(h),
        wanted_(wanted),
        g_entry_(node.output_grad_entry(0)),
        g_(node.reads[g_entry_]),
        b_(recording, working_type(recording, node, h), node.number) {}

  std::vector<GradientPart> run() {
    if (const ElementwiseSpec* spec = elementwise_spec(node_.op())) {
      through_elementwise(*spec);
    } else if (const Hessian* hessian = hessian_of(node_.op())) {
      through_reduction(*hessian);
    } else if (node_.op().is("matmul")) {
      through_matmul();
    } else if (is_cast(node_.op())) {
      through_sum();
    }
    return std::move(parts_);
  }

 private:
  void add(int entry, Term part) { parts_.push_back({entry, b_.gradient_of(node_.reads[entry], part)}); }

  // kNoId unless the command has the operand's elements.
  Id elements_of(int entry) const {
    const Id value = node_.reads[entry];
    return value != kNoId && r_.tensor(value).kind != TOPS_KIND_SHAPE ? value : kNoId;
  }

  std::vector<Id> inputs() const { return {node_.reads.begin(), node_.reads.begin() + node_.input_count()}; }

  // For a command that only sums g down.
  void through_sum() {
    if (wanted_[g_entry_]) add(g_entry_, b_.broadcast(b_.term(h_), g_));
  }

  void through_matmul() {
    constexpr int kBias = 2;
    if (input_ == kBias) return through_sum();
    const int other = 1 - input_;
    std::vector<Id> factors = {node_.reads[0], node_.reads[1], kNoId};
    factors[input_] = h_;
    if (wanted_[other]) parts_.push_back({other, b_.backward(node_.command, other, g_, factors).value});
    if (!wanted_[g_entry_]) return;
    const tops_command product = with_attr(node_.command, dtype_attr(r_.tensor(g_).dtype));
    parts_.push_back({g_entry_, b_.forward(product, {b_.term(factors[0]), b_.term(factors[1])}).value});
  }

  // h times the slope, at the shape of the op's terms. The command itself gives that, with its own kinks.
  Term times_slope(const tops_command& command, Id shape) {
    std::vector<Id> operands = inputs();
    Id& x = operands[input_];
    if (x != kNoId && r_.buffer_of(x) != kNoId) {
      x = b_.broadcast(b_.term(x), shape).value;
    } else if (x != kNoId) {
      x = r_.add_shape_of(b_.broadcast(b_.term(h_), shape).value);
    }
    return b_.backward(command, input_, b_.broadcast(b_.term(h_), shape).value, std::move(operands),
                       elements_of(node_.output_entry(0)));
  }

  void through_elementwise(const ElementwiseSpec& spec) {
    const bool is_loss = spec.typing == Typing::Loss;
    const std::string_view reduction =
        is_loss ? node_.command.attrs->values()[spec.attr_count()]->string : "none";
    const tops_command command =
        is_loss ? with_attr(node_.command, string_attr("reduction", "none")) : node_.command;
    const Id shape = is_loss ? node_.reads[0] : g_;
    const auto shared = [&](Term x) {
      return reduction == "mean" ? over(b_.widened(x), b_.count(shape, all_axes(r_.tensor(shape).rank))) : x;
    };
    if (wanted_[g_entry_]) add(g_entry_, shared(times_slope(command, shape)));
    if (!spec.has_backward_formulas()) return;

    const Curvature& curvature = *curvature_of(node_.op());
    const tops_slot_info& slot = node_.op().inputs.at(input_);
    std::vector<std::pair<int, Curvature::Rule>> rules;
    if (slot.needs_outputs != 0 && wanted_[node_.output_entry(0)])
      rules.emplace_back(node_.output_entry(0), curvature.xx);
    for (int i = 0; i < node_.input_count(); ++i) {
      if (has_bit(slot.needs_inputs, i) && wanted_[i]) rules.emplace_back(i, curvature.by(input_, i));
    }
    std::erase_if(rules, [](const auto& entry) { return entry.second == nullptr; });
    if (rules.empty()) return;
    const auto operand = [&](int entry) {
      return elements_of(entry) != kNoId ? b_.widened(elements_of(entry)) : 1;
    };
    const auto input = [&](int i) { return i < node_.input_count() ? operand(i) : 1; };
    const Point point = {
        b_, command, shape, input(0), input(1), input(2), operand(node_.output_entry(0)), input(3)};
    const Term weight = b_.broadcast(b_.widened(h_) * shared(b_.widened(g_)), shape);
    for (const auto& [entry, rule] : rules) add(entry, weight * rule(point));
  }

  void through_reduction(const Hessian& hessian) {
    const Id x = node_.reads[0];
    const tops_attr* listed = node_.command.attrs->values()[0];
    const AxisSet axes =
        resolve_axes(listed->type != TOPS_ATTR_NONE ? listed : nullptr, r_.tensor(x).own_shape);
    const tops_command typed = with_attr(node_.command, dtype_attr(b_.type()));
    const Term h = b_.widened(h_);
    // Sums each slice, into the shape of g.
    const auto total = [&](Term terms) {
      const Dims list = list_of(axes);
      return apply("sum", {terms}, {list_attr("axes", list), *node_.command.attrs->values()[1]});
    };
    if (node_.op().is("sum") || node_.op().is("mean")) {
      if (wanted_[g_entry_])
        add(g_entry_, node_.op().is("mean") ? over(total(h), b_.count(x, axes)) : total(h));
      return;
    }
    const auto kept = [&](Id value) { return b_.with_kept_axes(b_.widened(value), x, axes); };
    const Term g = kept(g_);
    const Id out = elements_of(node_.output_entry(0));
    const tops_command command = with_attr(typed, flag_attr("keepdims"));
    const Slices slices = {
        b_, command, axes, b_.widened(x), b_.broadcast(1, g.value), out != kNoId ? kept(out).value : kNoId};
    if (wanted_[g_entry_]) add(g_entry_, total(h * slices.slope()));
    if (!wanted_[0] || hessian.times == nullptr) return;
    const size_t first = r_.nodes.size();
    const Term product = hessian.times(slices, h);
    r_.limit_derivatives(first, hessian.derivatives);
    if (!product.is_number()) add(0, g * product);
  }

  Recording& r_;
  const Node& node_;
  int input_;
  Id h_;
  const std::vector<bool>& wanted_;
  int g_entry_;
  Id g_;
  Builder b_;
  std::vector<GradientPart> parts_;
};

}  // namespace

void require_second_order(const Node& backward) {
  const tops_op& op = backward.op();
  const ElementwiseSpec* spec = elementwise_spec(op);
  const bool has_rule =
      spec != nullptr ? !spec->has_backward_formulas() || curvature_of(op) != nullptr
                      : hessian_of(op) != nullptr || is_cast(op) || op.is("matmul") || op.is("ones_like");
  if (!has_rule) {
    fail(TOPS_ERROR_UNSUPPORTED, backward, ": it has no derivative; a gradient of a gradient passes only ",
         "the built-in elementwise ops, reductions, casts, matmul and views");
  }
  if (backward.sized_attrs)
    fail(TOPS_ERROR_UNSUPPORTED, backward, ": it has no derivative, since its axes are sizes that vary");
}

std::vector<GradientPart> record_second_order(Recording& recording, const Node& backward, int input,
                                              Id gradient, const std::vector<bool>& wanted) {
  return SecondOrder(recording, backward, input, gradient, wanted).run();
}

}  // namespace tops::graph
