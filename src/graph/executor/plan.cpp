#include "graph/executor/plan.h"

#include <unordered_set>

#include "core/constant.h"
#include "graph/executor/run.h"
#include "graph/ir/dot.h"
#include "platform/locks.h"
#include "platform/thread_count.h"

using namespace tops;
using namespace tops::graph;

tops_plan::tops_plan(Recording recording, tops_stream& stream, const tops_compile_options& options)
    : stream_(Ref<tops_stream>::share(&stream)),
      program_(std::move(recording), stream, options),
      checks_(program_),
      description_(program_, checks_),
      pool_(program_, checks_, stream) {
  processor_count();  // its first call allocates, and a run must not
  std::vector<const tops_tensor*> recorded;
  recorded.reserve(program_.input_count());
  for (const Port& input : program_.r.inputs) recorded.push_back(&program_.r.tensor(input.value));
  Pool::Loan loan(pool_);
  description_.count_steps(program_, warm_up(loan, {recorded.data(), program_.input_count()}, true));
}

const BoundSegment& tops_plan::warm_up(Pool::Loan& loan, GivenTensors inputs, bool are_recorded) {
  const BoundSegment& first = loan.bind(inputs, are_recorded).first();
  tops_stream::Hold(*stream_).add(&loan.arena(first.arena_bytes));  // its allocation is queued work too
  return first;
}

void tops_plan::run(GivenTensors inputs, GivenResults outputs, tops_profile* profile) {
  Run(program_, checks_, *stream_, profile).execute(pool_, inputs, outputs);
}

void tops_plan::prepare(GivenTensors inputs, GivenResults outputs) {
  checks_.check_layouts(inputs);
  require_array(outputs.entries, outputs.count, "outputs");
  if (outputs.count != 0 && outputs.count != program_.output_count())
    fail(TOPS_ERROR_SLOTS, "the plan has ", program_.output_count(), " outputs, but is given ",
         outputs.count);
  Pool::Loan loan(pool_);
  const BoundSegment& first = warm_up(loan, inputs, false);
  std::vector<TensorRef> shapes(outputs.count);
  for (size_t i = 0; i < first.results.size() && outputs.count > 0; ++i) {
    const int output = program_.output_of(program_.segments.front().results[i].block);
    if (output >= 0) shapes[output] = shape_only_tensor(first.results[i]->dtype, first.results[i]->own_shape);
  }
  for (int i = 0; i < outputs.count; ++i) outputs.entries[i] = shapes[i].release();
}

tops_plan_usage tops_plan::usage() const {
  tops_plan_usage usage = {sizeof(usage), pool_.arena_bytes(), program_.folding.bytes(),
                           pool_.prepare_count()};
  std::unordered_set<const Constant*> counted;
  for (const Use& use : checks_.bound()) {
    if (counted.insert(constant_of(*use.tensor)).second) usage.derived_bytes += derived_bytes(*use.tensor);
  }
  return usage;
}

const char* tops_plan::dot() const {
  const ForkDelayingLock lock(dot_mutex_);
  if (dot_.empty()) dot_ = to_dot(program_.r, description_.plan.peak_bytes);
  return dot_.c_str();
}
