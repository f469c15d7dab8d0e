// Plans the launch of a softmax or a norm.
#include "backends/common/formulas.h"
#include "backends/common/norm_call.h"
#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/network.h"
#include "backends/gpu/nn/row_plan.h"

namespace tops::gpu {
namespace {

// A batch_norm that is given its statistics is a map. Its gradients are left to the decomposition.
void normalise_by_statistics(Call call) {
  const tops_operand& x = *call.input(NormRows::kX);
  const NormRows rows(call, x);
  const tops_operand eps = scalar_operand(call.attr("eps").real);
  const auto parameter = [&](int slot) { return given_or_neutral(call, rows, slot); };
  map(call,
      {"ByGivenVariance::forward(x[0], x[1], ByGivenVariance::gain(x[2], x[3]), x[4], x[5])",
       working_float(call)},
      std::array{call.output()},
      std::array{&x, parameter(NormRows::kMean).operand(), parameter(NormRows::kVar).operand(), &eps,
                 parameter(NormRows::kWeight).operand(), parameter(NormRows::kBias).operand()});
}

// The start of the names of an op's policies.
struct Policies {
  const char* name;
  const char* centres = nullptr;  // for a norm
};

constexpr Policies kSoftmax = {"Softmax"};
constexpr Policies kLogSoftmax = {"LogSoftmax"};
constexpr Policies kByMeanSquare = {"Norm", "false"};
constexpr Policies kByVariance = {"Norm", "true"};

std::string policy_of(Call call, tops_dtype type, bool by_rows) {
  const auto& policies = *static_cast<const Policies*>(call->data);
  const bool is_forward = call->pass == TOPS_FORWARD;
  const std::string name = concat(policies.name, is_forward ? "Policy" : "GradientPolicy");
  if (policies.centres == nullptr) return instance(name, type_name(type));
  if (is_forward) return instance(name, type_name(type), policies.centres);
  return instance(name, type_name(type), policies.centres, by_rows ? "true" : "false");
}

void normalise(Call call) {
  check_types(call);
  if (call->pass == TOPS_FORWARD && has_statistics(call)) return normalise_by_statistics(call);
  const NormCall norm(call);
  if (norm.finishes_without_rows(call)) return;
  const NormRows& rows = norm.rows;
  const tops_dtype type = widest_float(call);

  RowOperands operands;
  if (norm.out != nullptr) operands[RowArgs::kOut] = rows.whole(*norm.out);
  operands[RowArgs::kX] = rows.whole(*norm.x);
  if (!norm.is_forward) operands[RowArgs::kGrad] = rows.whole(*norm.g);
  if (norm.weight != constant<1>()) operands[RowArgs::kWeight] = rows.broadcast_parameter(*norm.weight);
  if (norm.bias != constant<0>()) operands[RowArgs::kBias] = rows.broadcast_parameter(*norm.bias);
  if (norm.weight_grad != nullptr)
    operands[RowArgs::kFirstExtra] = rows.broadcast_parameter(*norm.weight_grad);
  if (norm.bias_grad != nullptr) operands[RowArgs::kSecondExtra] = rows.broadcast_parameter(*norm.bias_grad);
  RowPlan plan(call, type, rows.shape(), rows.axes(), operands);

  // Of the ops with channels, only batch_norm has the batch in its rows.
  const bool by_rows = !norm.is_forward && rows.has_channels() && contains(rows.axes(), 0);
  if (by_rows) {
    plan.gradients_by_rows();
  } else if (norm.weight_grad != nullptr) {
    plan.gradients_by_partials();
  }
  if (!plan.has_bias_grad()) norm.sum_into(call, rows.whole(*norm.g), norm.bias_grad);
  plan.run(policy_of(call, type, by_rows), NormArgs{{}, parameter_format(norm.eps, type)});
  plan.sum_partials();
}

#define TOPS_KERNEL(Formula, name) kernel(name, entry<normalise>, entry<normalise>, &k##Formula),
constexpr std::array kKernels = {TOPS_NORMALISATIONS(TOPS_KERNEL)};
#undef TOPS_KERNEL

}  // namespace

void add_normalise(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
