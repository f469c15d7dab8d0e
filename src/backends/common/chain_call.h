// How every backend reads the call of a fused chain.
#pragma once

#include <functional>

#include "backends/common/formula_call.h"
#include "base/chain.h"
#include "layout/axes.h"

namespace tops {

class ChainCall {
 public:
  static constexpr int kConstant = -1;

  explicit ChainCall(Call call) : chain(Chain::of(call)), call_(call) {
    for (int i = 0; i < call->input_count; ++i) add(*call.input(i));
    for (const Chain::Scalar& scalar : chain.scalars)
      add(described(TOPS_KIND_SCALAR, scalar.dtype, &scalar.bits));
    first_link = count_;
    for (const Chain::Link& link : chain.links) add(described(TOPS_KIND_SHAPE, link.dtype, nullptr));
    if (!chain.reduces()) return;
    const tops_call reduction = call_of(chain.reduction, nullptr, nullptr);
    const tops_attr* dtype_given = Call(&reduction).find_attr("dtype");
    if (dtype_given != nullptr && is_float(chain.links.back().dtype) &&
        !is_float(static_cast<tops_dtype>(dtype_given->integer)))
      fail(TOPS_ERROR_UNSUPPORTED, "floats must be cast first");
  }
  ChainCall(const ChainCall&) = delete;
  ChainCall& operator=(const ChainCall&) = delete;

  // Whether the call is only a query: would this backend take the chain? Its operands then have no elements.
  bool is_query() const { return call_.output()->kind == TOPS_KIND_SHAPE; }

  // The value with this number (see Chain). For a link's result, only the type is meaningful.
  const tops_operand& value(int number) const { return values_[number]; }

  // The number of one of a formula's operands, or kConstant for a scalar that stands for an absent one.
  int number_of(const tops_operand* x) const {
    const std::less<const tops_operand*> before;
    return before(x, values_.data()) || !before(x, values_.data() + count_)
               ? kConstant
               : static_cast<int>(x - values_.data());
  }

  // Calls visit(formula, slot) with what the eager kernel would run for a link that is not a cast.
  template <class Visit> void with_formula(int index, const ElementwiseSpec& spec, Visit visit) const {
    const Chain::Link& link = chain.links[index];
    const bool is_gradient = link.kind == Chain::Kind::Backward;
    const tops_operand* result = &values_[first_link + index];
    const std::array inputs = {at(link.inputs[0]), at(link.inputs[1]), at(link.inputs[2])};
    const std::array results = {result, result, result};
    const tops_operand* output = is_gradient ? at(link.output) : result;
    const tops_operand* output_grad = at(link.output_grad);
    tops_call own = call_of(link.command, inputs.data(), &output);
    own.output_grads = &output_grad;
    own.input_grads = results.data();
    const int slot = is_gradient ? link.slot : kForward;
    visit(FormulaCall(Call(&own), spec, slot), slot);
  }

  bool saturates(const Chain::Link& cast) const {
    const tops_call own = call_of(cast.command, nullptr, nullptr);
    return Call(&own).flag("saturate");
  }

  AxisSet axes_reduced() const {
    const tops_operand x = {sizeof(x),          TOPS_KIND_SHAPE, 0,       chain.shape.rank(),
                            chain.shape.data(), nullptr,         nullptr, 0};
    const tops_operand* input = &x;
    const tops_call own = call_of(chain.reduction, &input, nullptr);
    return reduced_axes(Call(&own));
  }

  // Runs the backend's own kernel for the reduction. No other kernel sees `x`, so it may be of a kind that
  // only this backend knows.
  void reduce(const tops_operand& x) const {
    struct Inner : tops_call {
      const tops_call* outer;
      static const tops_call* outer_of(const tops_call* call) {
        return static_cast<const Inner*>(call)->outer;
      }
    };
    tops_host host = *call_->host;
    host.parallel_for = [](const tops_call* call, int64_t count, auto task, void* context) {
      Inner::outer_of(call)->host->parallel_for(Inner::outer_of(call), count, task, context);
    };
    host.should_stop = [](const tops_call* call, auto... rest) {
      return Inner::outer_of(call)->host->should_stop(Inner::outer_of(call), rest...);
    };
    host.temporary = [](const tops_call* call, auto... rest) {
      return Inner::outer_of(call)->host->temporary(Inner::outer_of(call), rest...);
    };
    host.run = [](const tops_call* call, auto...) {
      return call->host->error(TOPS_ERROR_INTERNAL, "a fused reduction may run no other op");
    };
    const tops_operand* input = &x;
    Inner inner = {call_of(chain.reduction, &input, call_->outputs), call_.get()};
    inner.host = &host;
    check(chain.reduction.kernel(&inner));
  }

  const Chain& chain;
  int first_link = 0;  // the number of its result

 private:
  static tops_operand described(tops_kind kind, tops_dtype dtype, const void* data) {
    static constexpr int64_t kNoAxes = 0;
    return {sizeof(tops_operand), kind, dtype, 0, &kNoAxes, &kNoAxes, const_cast<void*>(data), 0};
  }

  void add(const tops_operand& x) { values_[count_++] = x; }
  const tops_operand* at(int number) const { return number == Chain::kAbsent ? nullptr : &values_[number]; }

  tops_call call_of(const Chain::Command& command, const tops_operand* const* inputs,
                    const tops_operand* const* outputs) const {
    tops_call own = *call_.get();
    own.op = command.op;
    own.attrs = command.attrs;
    own.data = command.data;
    own.input_count = command.op->input_count;
    own.inputs = inputs;
    own.outputs = outputs;
    return own;
  }

  Call call_;
  std::array<tops_operand, Chain::kMaxValues> values_;
  int count_ = 0;
};

}  // namespace tops
