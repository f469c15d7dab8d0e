#include "properties/attempt.h"

#include <algorithm>

#include "conformance/session.h"
#include "properties/domains.h"
#include "properties/mutations.h"
#include "properties/watched_call.h"

namespace tops::conformance {
namespace {

using enum Placed::Strides;

// A call with more elements than the first would be slow, unless a result passes the second and cannot be
// had.
constexpr Real kMaxElements = 20000;
constexpr Real kBeyondMemory = 0x1p48L;

Real elements(const Shape& shape) {
  Real product = 1;
  for (const int64_t extent : shape) product *= extent;
  return product;
}

// Even if it is empty, a reference may walk its other axes.
bool is_compact(const Shape& shape) {
  Real product = 1;
  for (const int64_t extent : shape) product *= std::max<int64_t>(extent, 1);
  return product <= kMaxElements;
}

// Its huge axes shrunk, to be shown with strides of 0.
Shape stored(Shape shape) {
  while (!is_compact(shape)) *std::ranges::max_element(shape) = 1;
  return shape;
}

bool is_slow(const Entries& entries) {
  return std::ranges::any_of(entries, [](const Placed& x) { return x.tensor().count() > kMaxElements; });
}

std::string attrs_text(const Attrs& attrs) {
  std::string text;
  for (const Attr& attr : attrs) {
    text.append(" ").append(attr.name).append("=");
    if (attr.type == TOPS_ATTR_STRING) {
      text += attr.string != nullptr ? attr.string : "null";
    } else if (attr.type == TOPS_ATTR_INTS) {
      text += attr.list.size() > 20 ? std::to_string(attr.list.size()) + " entries" : to_text(attr.list);
    } else if (attr.type == TOPS_ATTR_FLOATS) {
      text += std::to_string(attr.reals.size()) + " floats:";
      for (size_t i = 0; i < std::min<size_t>(attr.reals.size(), 20); ++i)
        text += " " + to_text(attr.reals[i]);
    } else {
      text += attr.type == TOPS_ATTR_FLOAT ? to_text(attr.real) : std::to_string(attr.integer);
    }
  }
  return text;
}

const char* any_tier(Random& random) {
  std::vector<const char*> tiers;
  for (int32_t i = 0; const tops_backend_info* backend = tops_backend_at(i); ++i) {
    if (std::string_view(backend->device_type) == "cpu") tiers.push_back(backend->name);
  }
  return random.pick(tiers);
}

// The part of a case that follows the making of its command.
class Attempt {
 public:
  Attempt(const Examples& examples, Mutant mutant, const char* tier, Random& random, Score& score,
          const Log& log)
      : mutant_(std::move(mutant)),
        problem_(mutant_.problem),
        command_(command_for(problem_, tier)),
        reference_(examples.reference_for(problem_)),
        op_(tops_command_op(command_.get())),
        info_(command_.info()),
        tier_(tier),
        stream_(one_in(4, random) ? 3 : 1),
        random_(random),
        score_(score),
        log_(log) {
    for (Array& input : problem_.inputs) {
      inputs_.push_back(input ? Placed(input, mutant_.shown(input.shape), MayOverlap, random_, true)
                              : Placed());
      input = inputs_.back().read();
    }
    // The library must pass over null entries at the end, and a reference need not.
    while (std::ssize(problem_.inputs) > info_.input_count && !problem_.inputs.back())
      problem_.inputs.pop_back();
  }

  void run() {
    infer();
    forward();
    if (is_differentiable() || one_in(8, random_)) backward();
  }

 private:
  bool is_dynamic() const { return (info_.flags & TOPS_OP_DYNAMIC_SHAPE) != 0; }
  bool is_differentiable() const { return (info_.flags & TOPS_OP_DIFFERENTIABLE) != 0; }
  bool is_stretched() const { return mutant_.stretched > 0; }

  // ---- What is right ----

  Exacts exact_outputs(const Reference& reference) const {
    const auto* selection = dynamic_cast<const Selection*>(&reference);
    if (selection == nullptr) return reference.forward(problem_);
    // A search must repeat the bits of cdist, which has cases of its own.
    return selection->select(problem_, source_values(selection->source(problem_)));
  }

  Reals source_values(const Problem& source) const {
    Entries operands;
    for (const Array& input : source.inputs) operands.emplace_back(input, input.shape, Apart, random_);
    const client::Command command = command_for(source, tier_);
    const Answer answer = watch(source.op, operands, Entries(1), [&](tops_tensor** out) {
      return tops_forward(command.get(), nullptr, handles_of(operands).data(), client::count_of(operands),
                          out, 1, 0);
    });
    if (answer.code != TOPS_OK) throw Refusal{"its distances are refused"};
    return answer.results[0].values;
  }

  // A reference assumes much of what inference checks, so it is asked only of what the library has accepted.
  // Where huge extents belong to empty inputs alone, the elements are those of the small problem.
  void ask_reference() {
    const auto is_long = [](const Array& form) { return !is_compact(form.shape); };
    if (reference_ == nullptr ||
        (is_stretched() ? !small_problem_serves() : std::ranges::any_of(forms_, is_long)))
      return;
    log_("the reference");
    try {
      exact_ = exact_outputs(*reference_);
    } catch (const Refusal& refusal) {
      if (!is_stretched()) throw Fault(std::string("it was accepted, though ") + refusal.reason);
    }
  }

  bool small_problem_serves() const {
    client::Tensors small;
    for (const Array& input : problem_.inputs) {
      if (!input.bits.empty() && mutant_.shown(input.shape) != input.shape) return false;
      small.push_back(input ? placeholder(input) : client::Tensor());
    }
    try {
      const client::Tensors outputs = command_.infer(small);
      return std::ranges::equal(outputs, forms_, {}, &client::Tensor::shape, &Array::shape) &&
             is_compact(forms_[0].shape);
    } catch (const client::Error&) {
      return false;
    }
  }

  static void check_form(const Array& result, tops_dtype dtype, const Shape& shape, size_t entry) {
    if (result.dtype == dtype && result.shape == shape) return;
    throw Fault("result " + std::to_string(entry) + " is " + (result ? to_text(result) : "missing") +
                ", not " + to_text(Array{dtype, shape}));
  }

  static void judge(const Array& result, Exact exact, double ulps, size_t entry,
                    const Array* addend = nullptr) {
    // Terms of both signs may overflow, however far one outweighs the other.
    for (size_t i = 0; exact.summed && i < exact.scales.size(); ++i) {
      if (std::isnan(exact.values[i]) || exact.scales[i] <= highest(compute_type(exact.dtype))) continue;
      exact.values[i] = 0;
      exact.scales[i] = kInf;
    }
    if (const Mismatch mismatch = Judge(exact, ulps + summing_ulps(exact), addend).inspect(result))
      throw Fault("result " + std::to_string(entry) + mismatch.text);
  }

  // ---- Entries ----

  Placed filled(const Array& form, Placed::Strides strides) {
    return {random_.array(form.dtype, stored(form.shape), Values::Ordinary), form.shape, strides, random_};
  }

  // Where to write a result of this form: mostly somewhere that will do, and often nowhere.
  Placed target(const Array& form, const Entries& operands, const Entries& earlier) {
    if (!form || !is_compact(form.shape)) return {};
    const Array good = random_.array(form.dtype, form.shape, Values::Ordinary);
    const auto place = [&](const Array& array) { return Placed(array, array.shape, Apart, random_); };
    const auto within = [&](const Entries& others) {
      return others.empty() ? Placed() : random_.pick(others).shared_with(form, random_);
    };
    switch (random_.below(40)) {
      case 0:
        return place(with_other_shape(good, random_));
      case 1:
        return place(with_other_type(good, random_));
      case 2:
        return {good, form.shape, MayOverlap, random_, one_in(2, random_)};
      case 3:
        return one_in(2, random_) ? place(scalar(TOPS_FLOAT64, 1))
                                  : Placed::shape_only(form.dtype, form.shape);
      case 4:
        return within(earlier);
      case 5:
      case 6:
      case 7:
      case 8:
        return within(operands);
      default:
        return one_in(3, random_) ? Placed() : place(good);
    }
  }

  // ---- The calls ----

  void infer() {
    Entries inputs = inputs_;
    for (Placed& input : inputs) {
      if (input.memory() != nullptr && one_in(2, random_))
        input = Placed::shape_only(input.tensor().dtype(), input.tensor().shape());
    }
    log_("infer " + to_text(inputs_));
    const Answer answer = watch(info_.name, inputs, Entries(info_.output_count), [&](tops_tensor** out) {
      return tops_infer(command_.get(), handles_of(inputs).data(), client::count_of(inputs), out,
                        info_.output_count);
    });
    forms_ = answer.results;
    ++(forms_.empty() ? score_.infer.refused : score_.infer.unjudged);
  }

  // Of an op whose size depends on the data. These two have work for each slice, even for an empty one.
  bool may_write_much() const {
    const bool repeats = problem_.op == std::string_view("repeat_interleave");
    if (!repeats) return problem_.op == std::string_view("unique") && is_stretched();
    return is_stretched() ||
           std::ranges::any_of(problem_.input(1).values, [](Real count) { return count > 20; });
  }

  bool forward_is_slow() const {
    // A search compares its rows even if they have no elements.
    const bool is_search = dynamic_cast<const Selection*>(reference_) != nullptr;
    const bool reads_much = is_slow(inputs_) || (is_search && is_stretched());
    if (forms_.empty()) return is_dynamic() && (reads_much || may_write_much());
    const Real count = elements(forms_[0].shape);
    return count != 0 && count < kBeyondMemory && (count > kMaxElements || reads_much);
  }

  void forward() {
    if (forward_is_slow()) return;
    Entries outputs;
    for (int32_t slot = 0; slot < info_.output_count; ++slot) {
      const bool is_posed = slot == 0 && problem_.output && !is_slow(inputs_);
      outputs.push_back(is_posed ? filled(problem_.output, Apart)
                                 : target(forms_.empty() ? Array() : forms_[slot], inputs_, outputs));
    }
    if (one_in(30, random_)) outputs.resize(random_.below(info_.output_count + 3));
    const uint64_t wanted = random_.next();
    log_("forward into " + to_text(outputs));
    const Answer answer = watch(info_.name, inputs_, outputs, [&](tops_tensor** out) {
      return tops_forward(command_.get(), stream_.get(), handles_of(inputs_).data(),
                          client::count_of(inputs_), out, client::count_of(outputs), wanted);
    });
    if (answer.code != TOPS_OK) {
      ++score_.forward.refused;
      return;
    }
    // Some ops go by the output that they are given.
    const Array& first = answer.results[0];
    const bool follows_output =
        outputs[0] && (forms_.empty() || forms_[0].dtype != first.dtype || forms_[0].shape != first.shape);
    problem_.output = follows_output ? Array{first.dtype, first.shape} : Array();
    if (follows_output || is_dynamic()) {
      forms_ = answer.results;
      forms_.resize(info_.output_count);
    }
    if (forms_.empty()) throw Fault("it accepts what inference refuses");
    ask_reference();
    judge_forward(answer.results, wanted);
    if (exact_.empty() || follows_output || is_dynamic()) return;
    --score_.infer.unjudged;
    ++score_.infer.judged;
  }

  void judge_forward(const Arrays& results, uint64_t wanted) {
    const bool is_judged = !exact_.empty() && has_bounds(problem_, TOPS_FORWARD);
    for (size_t slot = 0; slot < std::min(results.size(), forms_.size()); ++slot) {
      const bool is_optional =
          (tops_op_output(op_, static_cast<int32_t>(slot))->flags & TOPS_SLOT_OPTIONAL) != 0;
      if (!exact_.empty() && (forms_[slot] || !is_dynamic()))
        check_form(forms_[slot], exact_[slot].dtype, exact_[slot].shape, slot);
      if (is_optional && !results[slot] && !has_bit(wanted, slot)) continue;
      check_form(results[slot], forms_[slot].dtype, forms_[slot].shape, slot);
      const bool is_search = dynamic_cast<const Selection*>(reference_) != nullptr;
      if (is_judged) judge(results[slot], exact_[slot], is_search ? 0 : info_.forward_ulps, slot);
    }
    ++(is_judged ? score_.forward.judged : score_.forward.unjudged);
  }

  struct Backward {
    Entries grads;
    Entries inputs;
    Entries outputs;
    Entries targets;
    uint64_t wanted = 0;
    uint64_t accumulate = 0;
    bool is_same_problem = true;

    Entries operands() const {
      Entries all = grads;
      for (const Entries* more : {&inputs, &outputs}) all.insert(all.end(), more->begin(), more->end());
      return all;
    }
  };

  size_t slot_of(size_t entry) const { return std::min<size_t>(entry, info_.input_count - 1); }

  // Where forward gave nothing, any numbers stand for the outputs.
  void add_outputs(Backward& call) {
    for (size_t slot = 0; slot < std::max<size_t>(forms_.size(), 1); ++slot) {
      const Array form = forms_.empty() ? Array{TOPS_FLOAT32, problem_.input(0).shape} : forms_[slot];
      const tops_slot_info& info = *tops_op_output(op_, static_cast<int32_t>(slot));
      if (!form) {  // an optional output that was not asked for
        call.outputs.emplace_back();
        call.grads.emplace_back();
        continue;
      }
      call.outputs.push_back(exact_.empty() ? filled(form, Apart)
                                            : Placed(from_values(form.dtype, form.shape, exact_[slot].values),
                                                     form.shape, Apart, random_));
      call.grads.emplace_back();
      if ((info.flags & TOPS_SLOT_DIFFERENTIABLE) == 0 && slot != 0) continue;
      call.grads.back() = filled(form, MayOverlap);
      if (!is_compact(form.shape) || is_complex(form.dtype) || !one_in(4, random_)) continue;
      const Reals values = random_.array(TOPS_BFLOAT16, form.shape, Values::Ordinary).values;
      call.grads.back() =
          Placed(from_values(random_.pick(kFloatTypes), form.shape, values), form.shape, MayOverlap, random_);
    }
  }

  void spoil(Backward& call) {
    Entries& entries = *random_.pick(std::array{&call.grads, &call.inputs, &call.outputs, &call.outputs});
    if (entries.empty()) return;
    Placed& entry = entries[random_.below(std::ssize(entries))];
    if (entry.memory() == nullptr || !is_compact(entry.tensor().shape())) return;
    const int64_t change = random_.below(6);
    if (change < 2) {
      entry = change == 0 ? Placed() : Placed::shape_only(entry.tensor().dtype(), entry.tensor().shape());
      // An input that is left out counts as another. Anything else that the call can do without is not read.
      call.is_same_problem = change == 1 || &entries != &call.inputs;
      return;
    }
    const Array array = (change == 2   ? with_other_shape
                         : change == 3 ? with_other_type
                                       : with_odd_element)(entry.read(), random_);
    entry = Placed(array, array.shape, Apart, random_);
    call.is_same_problem = false;
  }

  void add_targets(Backward& call) {
    const Entries operands = call.operands();
    call.accumulate = one_in(3, random_) ? random_.next() : 0;
    for (size_t entry = 0; entry < inputs_.size(); ++entry) {
      const client::Tensor& input = inputs_[entry].tensor();
      const bool has_gradient =
          inputs_[entry].memory() != nullptr && is_float(part_type(input.dtype())) &&
          (input_slot(op_, static_cast<int32_t>(entry))->flags & TOPS_SLOT_DIFFERENTIABLE) != 0;
      const bool is_asked = has_gradient ? !one_in(5, random_) : one_in(30, random_);
      if (is_asked) call.wanted |= bit(slot_of(entry));
      call.targets.push_back(
          is_asked && input ? target({input.dtype(), input.shape()}, operands, call.targets) : Placed());
      // What it would add to could be anything.
      const Bytes* memory = call.targets.back().memory();
      if (std::ranges::count(operands, memory, &Placed::memory) +
                  std::ranges::count(call.targets, memory, &Placed::memory) >
              1 &&
          memory != nullptr)
        call.accumulate = 0;
    }
  }

  bool backward_is_slow(const Backward& call) const {
    for (size_t entry = 0; entry < inputs_.size(); ++entry) {
      if (has_bit(call.wanted, slot_of(entry)) && inputs_[entry].tensor().count() >= kBeyondMemory)
        return false;
    }
    return is_slow(call.operands());
  }

  void backward() {
    if (is_dynamic() && exact_.empty() && is_stretched()) return;
    Backward call;
    call.inputs = inputs_;
    try {
      add_outputs(call);
      if (one_in(4, random_)) spoil(call);
      add_targets(call);
    } catch (const client::Error&) {
      return;  // it has no such tensor, or the build no such type
    }
    if (backward_is_slow(call) || (is_differentiable() && call.wanted == 0 && !one_in(10, random_))) return;
    log_("backward from " + to_text(call.grads) + ", " + to_text(call.inputs) + ", " + to_text(call.outputs) +
         " into " + to_text(call.targets) + ", wanted " + std::to_string(call.wanted) + ", accumulate " +
         std::to_string(call.accumulate & 0xff));
    const Answer answer = watch(info_.name, call.operands(), call.targets, [&](tops_tensor** out) {
      return tops_backward(
          command_.get(), stream_.get(), handles_of(call.grads).data(), client::count_of(call.grads),
          handles_of(call.inputs).data(), client::count_of(call.inputs), handles_of(call.outputs).data(),
          client::count_of(call.outputs), out, client::count_of(call.targets), call.wanted, call.accumulate);
    });
    if (answer.code != TOPS_OK) {
      ++score_.backward.refused;
    } else {
      ++(judge_backward(call, answer.results) ? score_.backward.judged : score_.backward.unjudged);
    }
  }

  // Whether any gradient could be judged.
  bool judge_backward(const Backward& call, const Arrays& results) {
    if (!call.is_same_problem) return false;
    for (size_t entry = 0; entry < results.size(); ++entry) {
      const client::Tensor& input = inputs_[entry].tensor();
      const bool is_due = has_bit(call.wanted, slot_of(entry)) && inputs_[entry].memory() != nullptr &&
                          is_float(part_type(input.dtype()));
      if (is_due) check_form(results[entry], input.dtype(), input.shape(), entry);
    }
    const bool has_any = std::ranges::any_of(results, [](const Array& result) { return bool(result); });
    if (!has_any || exact_.empty() || !has_bounds(problem_, TOPS_BACKWARD)) return false;
    Arrays outputs;
    Arrays grads;
    for (size_t slot = 0; slot < exact_.size(); ++slot) {
      outputs.push_back(from_values(exact_[slot].dtype, exact_[slot].shape, exact_[slot].values));
      grads.push_back(call.grads[slot].memory() != nullptr
                          ? call.grads[slot].read()
                          : from_values(TOPS_FLOAT32, exact_[slot].shape, Reals(exact_[slot].values.size())));
    }
    log_("the reference");
    const Exacts gradients = reference_->backward(problem_, outputs, grads);
    for (size_t entry = 0; entry < results.size(); ++entry) {
      if (results[entry].bits.empty()) continue;
      const Array addend = call.targets[entry].read();
      const bool adds = addend && has_bit(call.accumulate, slot_of(entry));
      judge(results[entry], gradients.at(entry), info_.backward_ulps, entry, adds ? &addend : nullptr);
    }
    return true;
  }

  Mutant mutant_;
  Problem& problem_;
  client::Command command_;
  const Reference* reference_;
  const tops_op* op_;
  const tops_op_info& info_;
  const char* tier_;
  client::Stream stream_;
  Random& random_;
  Score& score_;
  const Log& log_;
  Entries inputs_;
  Arrays forms_;  // of the outputs, or empty if they are not known
  Exacts exact_;  // likewise
};

}  // namespace

void attempt(const Examples& examples, Random& random, Score& score, const Log& log) {
  // Most examples are of integers, which have no gradients.
  const Problem* example = &random.pick(examples.problems());
  if (!is_float(example->input(0).dtype)) example = &random.pick(examples.problems());
  Mutant mutant = mutated(*example, random);
  const char* tier = any_tier(random);
  log(std::string("on ") + tier + attrs_text(mutant.problem.attrs));
  try {
    Attempt(examples, std::move(mutant), tier, random, score, log).run();
  } catch (const client::Error& error) {
    // The library would not make the command or a tensor.
    if (error.code() == TOPS_ERROR_INTERNAL) throw Fault(error.what());
    ++score.unmade;
  }
}

}  // namespace tops::conformance
