// The checks of a backward pass, which is only ever given the slots that it claims to need.
#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "conformance/differences.h"
#include "conformance/session.h"

namespace tops::conformance {
namespace {

// Past this many elements a problem is there for the threads and the cache blocks, not for the bookkeeping.
constexpr size_t kLarge = 4096;

bool has_gradient_type(tops_dtype dtype) { return is_float(part_type(dtype)) && !is_storage(dtype); }

bool is_differentiable(const tops_slot_info* slot) { return (slot->flags & TOPS_SLOT_DIFFERENTIABLE) != 0; }

std::vector<Operand> operands(const Arrays& arrays, uint64_t values, uint64_t shapes = 0) {
  std::vector<Operand> list(arrays.size());
  for (size_t slot = 0; slot < arrays.size(); ++slot) {
    if (arrays[slot] && has_bit(values | shapes, slot)) list[slot] = {&arrays[slot], !has_bit(values, slot)};
  }
  return list;
}

class BackwardCheck {
 public:
  BackwardCheck(Session& session, const Exacts& outputs)
      : session_(session), problem_(session.problem()), command_(command_for(problem_)) {
    for (int32_t slot = 0; slot < client::count_of(outputs); ++slot) {
      const Exact& output = outputs[slot];
      outputs_.push_back(from_values(output.dtype, output.shape, output.values));
      const bool has_gradient =
          has_gradient_type(output.dtype) && is_differentiable(tops_op_output(session.op(), slot));
      grads_.push_back(has_gradient ? output_gradient(output) : Array());
      has_other_type_ = has_other_type_ || (has_gradient && grads_.back().dtype != output.dtype);
      is_large_ = is_large_ || output.values.size() > kLarge;
    }
    for (int32_t slot = 0; slot < client::count_of(problem_.inputs); ++slot) {
      const Array& input = problem_.inputs[slot];
      if (!input || input.is_scalar || !is_differentiable(input_slot(session.op(), slot))) continue;
      (has_gradient_type(input.dtype) ? floats_ : others_) |= bit(slot);
      is_large_ = is_large_ || input.values.size() > kLarge;
    }
  }

  void run() {
    if (std::none_of(grads_.begin(), grads_.end(), [](const Array& grad) { return bool(grad); })) return;
    if (others_ != 0) session_.expect_refusal("the gradient of an input that is no float", call_for(others_));
    if (floats_ == 0) return;
    gradients_ = session_.allow_flushing(session_.reference().backward(problem_, outputs_, grads_));
    if (gradients_.empty()) throw std::runtime_error("the op is differentiable but its reference is not");

    Judges judges(gradients_.size());
    for (const size_t slot : slots()) judges[slot].emplace(gradients_[slot], bound(slot));
    session_.expect_in_placements("backward", call_for(floats_), {&judges, 1});
    if (is_variadic_) {
      accumulate();
    } else if (!is_large_) {
      for (const size_t slot : slots()) alone(slot, judges);
      accumulate();
    } else if (session_.random().below(2) == 0) {
      alone(session_.random().pick(slots()), judges);
    } else {
      accumulate();
    }
    if (problem_.gradients == Gradients::Differences) compare_with_differences();
  }

 private:
  // Now and then of another type of its kind, with values that every float type holds.
  Array output_gradient(const Exact& output) {
    Random& random = session_.random();
    if (problem_.gradients == Gradients::NotFinite)
      return with_few_not_finite(random.array(output.dtype, output.shape, Values::Ordinary), random);
    const tops_dtype other = is_complex(output.dtype) ? random.pick(kComplexTypes) : random.pick(kFloatTypes);
    if (random.below(4) != 0 || tops_dtype_enabled(other) == 0) {
      return random.array(output.dtype, output.shape, Values::Ordinary);
    }
    return from_values(
        other, output.shape,
        random.array(TOPS_BFLOAT16, {count(output.shape) * part_count(other)}, Values::Ordinary).values);
  }

  std::vector<size_t> slots() const {
    std::vector<size_t> list;
    for (uint64_t rest = floats_; rest != 0; rest &= rest - 1) list.push_back(std::countr_zero(rest));
    return list;
  }

  double bound(size_t slot) const { return session_.info().backward_ulps + summing_ulps(gradients_[slot]); }

  Call call_for(uint64_t wanted) {
    tops_needs needs = command_.needs(is_variadic_ ? 1 : wanted);
    if (is_variadic_) needs.input_shapes = ~uint64_t{0};
    if (is_variadic_ && needs.inputs != 0) needs.inputs = ~uint64_t{0};
    // An input that is left out is taken to have the type of the output gradient.
    if (has_other_type_) needs.input_shapes |= wanted;
    Call call{&problem_, TOPS_BACKWARD, operands(grads_, needs.output_grads),
              operands(problem_.inputs, needs.inputs, needs.input_shapes), operands(outputs_, needs.outputs)};
    call.results.resize(problem_.inputs.size());
    for (int32_t slot = 0; slot < client::count_of(call.results); ++slot) {
      if (!has_bit(wanted, slot)) continue;
      const Exact form{problem_.inputs[slot].dtype, problem_.inputs[slot].shape};
      const uint64_t in_place = input_slot(session_.op(), slot)->in_place;
      call.results[slot] = {true,
                            {form.dtype, form.shape},
                            false,
                            overwritable(call.output_grads, in_place, form, session_.random())};
    }
    return call;
  }

  void alone(size_t slot, Judges& judges) {
    const Call call = call_for(bit(slot));
    if (floats_ != bit(slot))
      session_.expect_within_bounds("one gradient", call, session_.any_placement(call), judges);
    if (!is_large_ && !has_other_type_) drop_claimed_slots(call);
  }

  void accumulate() {
    // One gradient in turn overwrites while the others accumulate, if there are several.
    const std::vector<size_t> all = slots();
    const int64_t spared =
        all.size() > 1 && !is_variadic_ ? session_.random().below(std::ssize(all) + 1) : -1;
    Call call = call_for(floats_);
    Judges judges(gradients_.size());
    for (int64_t i = 0; i < std::ssize(all); ++i) {
      Result& result = call.results[all[i]];
      result.over = nullptr;
      result.accumulate = i != spared;
      if (i != spared)
        result.start = session_.random().array(result.start.dtype, result.start.shape, Values::Ordinary);
      judges[all[i]].emplace(gradients_[all[i]], bound(all[i]), i != spared ? &result.start : nullptr);
    }
    session_.expect_within_bounds("accumulating backward", call, session_.any_placement(call), judges);
  }

  void drop_claimed_slots(const Call& whole) {
    for (const auto group : {&Call::output_grads, &Call::inputs, &Call::outputs}) {
      for (int32_t slot = 0; slot < client::count_of(whole.*group); ++slot) {
        const Operand& operand = (whole.*group)[slot];
        if (operand.array == nullptr) continue;
        const tops_slot_info* info =
            (group == &Call::inputs ? input_slot : tops_op_output)(session_.op(), slot);
        const std::string name =
            std::string(group == &Call::output_grads ? "the gradient of " : "") + info->name;
        Call call = whole;
        if (!operand.shape_only && !operand.array->is_scalar) {
          (call.*group)[slot].shape_only = true;
          session_.expect_refusal("backward with only the shape of " + name, call);
        }
        // Without an optional input, or an optional output's gradient, it is another problem, and a legal
        // one.
        if (group != &Call::outputs && (info->flags & TOPS_SLOT_OPTIONAL) != 0) continue;
        (call.*group)[slot] = {};
        session_.expect_refusal("backward without " + name, call);
      }
    }
  }

  void compare_with_differences() {
    const auto is_narrow = [](const Array& array) {
      return is_float(part_type(array.dtype)) && part_type(array.dtype) != TOPS_FLOAT64;
    };
    if (std::any_of(problem_.inputs.begin(), problem_.inputs.end(), is_narrow)) return;
    if (std::any_of(outputs_.begin(), outputs_.end(), is_narrow)) return;
    Exacts estimates(gradients_.size());
    Judges judges(gradients_.size());
    for (const size_t slot : slots()) {
      estimates[slot] = finite_differences(session_.reference(), problem_, slot, grads_);
      judges[slot].emplace(estimates[slot], kDifferenceUlps);
    }
    session_.expect_within_bounds("backward against finite differences", call_for(floats_), placements()[0],
                                  judges);
  }

  Session& session_;
  const Problem& problem_;
  client::Command command_;
  Arrays outputs_;  // the exact ones, rounded
  Arrays grads_;
  Exacts gradients_;
  uint64_t floats_ = 0;  // the inputs that have a gradient
  uint64_t others_ = 0;  // those that would, if they were floats
  // Its one bit in a mask stands for all the inputs, so none can be asked for alone.
  bool is_variadic_ = (input_slot(session_.op(), 0)->flags & TOPS_SLOT_VARIADIC) != 0;
  bool is_large_ = false;
  bool has_other_type_ = false;  // whether an output's gradient has another type than the output
};

}  // namespace

void check_backward(Session& session, const Exacts& outputs) {
  const bool is_wanted = session.problem().gradients != Gradients::None;
  if (is_wanted && (session.info().flags & TOPS_OP_DIFFERENTIABLE) != 0)
    BackwardCheck(session, outputs).run();
}

}  // namespace tops::conformance
