// The half of Tape that runs its pending calls.
#include "tape.h"

namespace tops::python {

void Tape::note_read(ValueId value) {
  if (value != kNoValue && value < first_pending_) earlier_reads_.push_back(value);
}

std::vector<ValueId> Tape::earlier_reads() const {
  std::vector<ValueId> reads = earlier_reads_;
  std::ranges::sort(reads);
  reads.erase(std::ranges::unique(reads).begin(), reads.end());
  return reads;
}

// A backward pass reads what it needs of all the steps before it.
std::vector<ValueId> Tape::pending_reads() const {
  std::vector<ValueId> reads = has_pending_gradient_ ? std::vector<ValueId>() : earlier_reads();
  for (ValueId value = has_pending_gradient_ ? 0 : first_pending_; value < size(); ++value) {
    if (values_[value].is_array) reads.push_back(value);
  }
  return reads;
}

std::vector<ValueId> Tape::pending_results() const {
  std::vector<ValueId> results;
  for (ValueId value = first_pending_; value < size(); ++value) {
    if (values_[value].root == value && !values_[value].elements && !holds_scalar(value))
      results.push_back(value);
  }
  return results;
}

void Tape::add_run(std::span<const ValueId> outputs, bool advances) {
  append('r', advances);
  append_list(key_, outputs);
  add_step([] { return RunStep{}; });
}

ReadyPlan Tape::plan(std::span<const ValueId> outputs, RecordingCache::Use& cache) const {
  const auto& run = std::get<RunStep>(steps().back());
  if (ReadyPlan ready = {run.launch ? run.launch->plan.lock() : nullptr, run.launch}; ready.plan) {
    cache.keep(ready.plan, false);
    return ready;
  }
  // A plan of all the steps would take every value so far, which makes a run of many parts quadratic.
  const auto is_pending = [&](ValueId value) { return value >= first_pending_; };
  const Part part =
      has_pending_gradient_ || !std::ranges::all_of(outputs, is_pending)
          ? Part{steps(), outputs}
          : Part{steps().subspan(first_pending_step_), outputs, first_pending_, earlier_reads()};
  ReadyPlan ready = plan_for(*this, part, cache);
  run.launch = ready.launch;
  return ready;
}

Tape::Inputs Tape::inputs_for(const ReadyPlan& ready, std::span<const tops_tensor* const> arguments) const {
  Inputs inputs;
  inputs.tensors.reserve(ready.launch->sizes.size() + ready.plan->inputs.size());
  for (const TensorRef& size : ready.launch->sizes) inputs.tensors.push_back(size.get());
  for (const ValueId id : ready.plan->inputs) {
    const Value& value = values_[id];
    const tops_tensor* x = id < std::ssize(arguments) ? arguments[id] : value.elements.get();
    if (x == nullptr)
      x = inputs.made.emplace_back(holds_scalar(id) ? value.scalar.tensor() : elements(id)).get();
    inputs.tensors.push_back(x);
  }
  return inputs;
}

void Tape::run(const ReadyPlan& ready, std::vector<TensorRef>& results) const {
  ready.plan->executable.run(inputs_for(ready).tensors, results);
}

std::vector<Tape::Prefix> Tape::prefixes_that_change(std::span<const ValueId> roots) const {
  const auto is_in_roots = [&](ValueId value) {
    return value != kNoValue && std::ranges::binary_search(roots, values_[value].root);
  };
  std::vector<Prefix> prefixes;
  Prefix prefix = {first_pending_step_, first_pending_};
  for (const Step& step : steps().subspan(first_pending_step_)) {
    const ValueId first = prefix.value_count;
    bool writes = false;
    if (const auto* call = std::get_if<CallStep>(&step)) {
      prefix.value_count += static_cast<ValueId>(call->new_entries.size());
      writes = std::ranges::any_of(std::span(call->operands).subspan(call->call.first_output()), is_in_roots);
    } else if (const auto* gradient = std::get_if<GradientStep>(&step)) {
      prefix.value_count += static_cast<ValueId>(gradient->by.size());
    } else if (std::holds_alternative<InputStep>(step) || std::holds_alternative<ViewOfStep>(step)) {
      ++prefix.value_count;
    }
    ++prefix.step_count;
    const auto made = std::ranges::lower_bound(roots, first);
    if (writes || (made != roots.end() && *made < prefix.value_count)) prefixes.push_back(prefix);
  }
  return prefixes;
}

void Tape::compute(Prefix prefix, std::span<const ValueId> results) {
  const std::span outputs(results.begin(), std::ranges::lower_bound(results, prefix.value_count));
  std::vector<TensorRef> made(outputs.size());
  run(plan_of_its_own(*this, {steps().first(prefix.step_count), outputs}, cache_->trades()), made);
  for (size_t i = 0; i < outputs.size(); ++i) set_elements(outputs[i], std::move(made[i]));
}

void Tape::advance() {
  if (!std::exchange(advances_, true)) graph_.reset();  // which has no copies of the gradients
  if (!is_pending_) return;
  const std::vector<ValueId> outputs = pending_results();
  std::vector<TensorRef> results(outputs.size());
  add_run(outputs, true);
  run(plan(outputs, *cache_), results);
  advance_with(std::move(results));
}

void Tape::advance_with(std::vector<TensorRef> results) {
  const std::vector<ValueId> outputs = pending_results();
  append('p');
  add_step([&] { return AdvanceStep{outputs}; });
  for (size_t i = 0; i < outputs.size(); ++i) values_[outputs[i]].elements = std::move(results[i]);
  first_pending_ = size();
  first_pending_step_ = step_count_;
  earlier_reads_.clear();
  has_pending_gradient_ = false;
  is_pending_ = false;
}

}  // namespace tops::python
