#include "sharing.h"

#include "outline.h"
#include "tape.h"

namespace tops::python {
namespace {

ReadyPlan ready(std::shared_ptr<SharedPlan> plan, std::vector<TensorRef> sizes) {
  auto launch = std::make_shared<const Launch>(Launch{plan, std::move(sizes)});
  return {std::move(plan), std::move(launch)};
}

ReadyPlan compile(const Tape& tape, const Part& part, std::vector<Freedom> freedoms,
                  std::vector<TensorRef> sizes, uint32_t trades) {
  const Graph graph(tape, part, freedoms, sizes);
  return ready(std::make_shared<SharedPlan>(SharedPlan{
                   {}, {}, std::move(freedoms), graph.inputs(), {graph.get(), tape.stream(), trades}}),
               std::move(sizes));
}

ReadyPlan compile_and_keep(const Tape& tape, const Part& part, const Outline& outline,
                           const std::vector<Freedom>& freedoms, RecordingCache::Use& cache) {
  ReadyPlan made = compile(tape, part, freedoms, outline.sizes(freedoms), cache.trades());
  made.plan->key = outline.structure();
  made.plan->numbers = outline.numbers();
  cache.keep(made.plan, true);
  return made;
}

// The tape's checks have passed, so an error here means only that this plan cannot serve.
std::optional<ReadyPlan> try_to_share(const Tape& tape, const Part& part, const Outline& outline,
                                      const std::shared_ptr<SharedPlan>& known,
                                      RecordingCache::Use& cache) try {
  const std::optional<std::vector<Freedom>> freedoms = outline.freedoms_beside(*known);
  if (!freedoms) return std::nullopt;
  if (*freedoms != known->freedoms) return compile_and_keep(tape, part, outline, *freedoms, cache);
  ReadyPlan shared = ready(known, outline.sizes(*freedoms));
  known->executable.prepare(tape.inputs_for(shared).tensors);
  cache.keep(known, false);
  return shared;
} catch (const nb::python_error& error) {
  if (!is_library_error(error)) throw;
  return std::nullopt;
}

}  // namespace

ReadyPlan plan_of_its_own(const Tape& tape, const Part& part, uint32_t trades) {
  return compile(tape, part, {}, {}, trades);
}

ReadyPlan plan_for(const Tape& tape, const Part& part, RecordingCache::Use& cache) {
  const Outline outline(tape, part);
  const std::shared_ptr<SharedPlan> known = cache.find_plan(outline.structure());
  if (!known)
    return compile_and_keep(tape, part, outline, std::vector<Freedom>(outline.group_count()), cache);
  if (std::optional<ReadyPlan> shared = try_to_share(tape, part, outline, known, cache))
    return *std::move(shared);

  // A structure starts with another letter.
  std::string exact = "x" + tape.key();
  append_list(exact, part.outputs);
  std::shared_ptr<SharedPlan> found = cache.find_plan(exact);
  const bool is_new = !found;
  ReadyPlan own = is_new ? plan_of_its_own(tape, part, cache.trades()) : ready(std::move(found), {});
  if (is_new) own.plan->key = std::move(exact);
  cache.keep(own.plan, is_new);
  return own;
}

}  // namespace tops::python
