// Compiling, running, describing and profiling plans.
#include <tensorops/graph.h>

#include "barrier.h"
#include "core/sized.h"
#include "graph/executor/plan.h"
#include "graph/graph.h"

using namespace tops;

tops_error* tops_graph_compile(const tops_graph* graph, tops_stream* stream,
                               const tops_compile_options* options, tops_plan** plan) {
  return api_result(plan, "plan", [&] {
    return new tops_plan(require(graph, "graph").recording(), stream_or_default(stream),
                         read_options(options));
  });
}

void tops_plan_release(tops_plan* plan) { delete plan; }

tops_error* tops_plan_run(tops_plan* plan, const tops_tensor* const* inputs, int32_t input_count,
                          tops_tensor** outputs, int32_t output_count) {
  return api([&] { require(plan, "plan").run({inputs, input_count}, {outputs, output_count}); });
}

const tops_plan_info* tops_plan_describe(const tops_plan* plan) {
  return plan ? &plan->description().plan : nullptr;
}

tops_error* tops_plan_dot(const tops_plan* plan, const char** text) {
  return api_result(text, "text", [&] { return require(plan, "plan").dot(); });
}

tops_error* tops_plan_prepare(tops_plan* plan, const tops_tensor* const* inputs, int32_t input_count,
                              tops_tensor** outputs, int32_t output_count) {
  return api([&] { require(plan, "plan").prepare({inputs, input_count}, {outputs, output_count}); });
}

const tops_value_info* tops_plan_input(const tops_plan* plan, int32_t index) {
  return plan ? item_at(plan->description().inputs, index) : nullptr;
}

const tops_value_info* tops_plan_output(const tops_plan* plan, int32_t index) {
  return plan ? item_at(plan->description().outputs, index) : nullptr;
}

tops_error* tops_plan_get_usage(const tops_plan* plan, tops_plan_usage* usage) {
  return api([&] { write_sized(require(plan, "plan").usage(), usage, "usage"); });
}

tops_error* tops_plan_profile(tops_plan* plan, const tops_tensor* const* inputs, int32_t input_count,
                              tops_tensor** outputs, int32_t output_count, tops_profile** profile) {
  return api_result(profile, "profile", [&] {
    auto made = std::make_unique<tops_profile>();
    require(plan, "plan").run({inputs, input_count}, {outputs, output_count}, made.get());
    return made.release();
  });
}

void tops_profile_release(tops_profile* profile) { delete profile; }

int32_t tops_profile_step_count(const tops_profile* profile) {
  return profile ? static_cast<int32_t>(profile->steps().size()) : 0;
}

const tops_step_info* tops_profile_step(const tops_profile* profile, int32_t index) {
  return profile ? item_at(profile->steps(), index) : nullptr;
}

const char* tops_profile_table(const tops_profile* profile) {
  return profile ? profile->table().c_str() : nullptr;
}
const char* tops_profile_trace(const tops_profile* profile) {
  return profile ? profile->trace().c_str() : nullptr;
}
