#include "graph/executor/description.h"

#include <map>

namespace tops::graph {

Description::Description(const Program& program, const ArgumentChecks& checks)
    : plan{sizeof(plan), program.input_count(), program.output_count(), 0, 0, 0} {
  const Recording& r = program.r;
  std::map<std::pair<Id, int>, const char*> names;
  for (const NamedAxis& axis : r.sizes.axes())
    names.try_emplace({axis.extent.value, axis.extent.axis}, axis.name.c_str());
  const auto describe = [&](const Port& port, bool is_written) {
    const tops_tensor& x = r.tensor(port.value);
    // A named scalar has one too.
    std::vector<const char*>& axis_names = axis_names_.emplace_front(std::max(x.rank, 1), "");
    for (int axis = 0; axis < std::ssize(axis_names); ++axis) {
      // An output may be a copy of the symbol that was named.
      for (const Id value : {r.values[port.value].like, port.value}) {
        if (const auto found = names.find({value, axis}); found != names.end())
          axis_names[axis] = found->second;
      }
    }
    return tops_value_info{sizeof(tops_value_info),
                           x.kind,
                           x.dtype,
                           x.rank,
                           port.name.c_str(),
                           x.shape,
                           x.strides,
                           axis_names.data(),
                           r.varies(port.value) ? 1 : 0,
                           is_written ? 1 : 0};
  };
  for (int i = 0; i < program.input_count(); ++i)
    inputs.push_back(describe(r.inputs[i], checks.writes_input(i)));
  for (const Port& output : r.outputs) outputs.push_back(describe(output, true));
}

void Description::count_steps(const Program& program, const BoundSegment& first) {
  const auto count = [&](const Node& step) {
    ++plan.step_count;
    plan.command_count += step.fusion ? std::ssize(step.fusion->members) : 1;
  };
  for (const BoundSegment::Step& step : first.steps) count(*step.node);
  for (const Node& step : std::span(program.steps()).subspan(program.segments.front().end)) count(step);
  plan.peak_bytes = first.arena_bytes;
}

}  // namespace tops::graph
