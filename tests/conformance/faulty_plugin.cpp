// Backends for `cube` in float32, each with one fault for the conformance runner to find, and an op that the
// runner has never heard of.
#include <tensorops/plugin.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <utility>

namespace {

enum class Fault {
  None,
  Inexact,
  ZeroSign,
  Overrun,
  ChangesInput,
  Threads,
  Alignment,
  Position,
  Gradient,
  Skips
};

constexpr std::array<std::pair<Fault, const char*>, 10> kFaults = {{{Fault::None, "sound"},
                                                                    {Fault::Inexact, "inexact"},
                                                                    {Fault::ZeroSign, "zero_sign"},
                                                                    {Fault::Overrun, "overrun"},
                                                                    {Fault::ChangesInput, "changes_input"},
                                                                    {Fault::Threads, "threads"},
                                                                    {Fault::Alignment, "alignment"},
                                                                    {Fault::Position, "position"},
                                                                    {Fault::Gradient, "gradient"},
                                                                    {Fault::Skips, "skips"}}};

int64_t count(const tops_operand& operand) {
  int64_t product = 1;
  for (int32_t axis = 0; axis < operand.rank; ++axis) product *= operand.shape[axis];
  return product;
}

float& at(const tops_operand& operand, int64_t index) {
  int64_t offset = 0;
  for (int32_t axis = operand.rank - 1; axis >= 0; index /= operand.shape[axis--]) {
    offset += index % operand.shape[axis] * operand.strides[axis];
  }
  return static_cast<float*>(operand.data)[offset];
}

// The float on the other side of the exact value: within the bound, but not the same bits.
float other_neighbour(double exact) {
  const auto nearest = static_cast<float>(exact);
  return std::isnormal(nearest) && nearest != exact
             ? std::nextafter(nearest, nearest < exact ? INFINITY : -INFINITY)
             : nearest;
}

float cube(const tops_call& call, Fault fault, int64_t i) {
  const double x = at(*call.inputs[0], i);
  const double exact = x * x * x;
  auto result = static_cast<float>(exact);
  if (fault == Fault::ZeroSign && result == 0) return 0;
  // The least number of steps that is sure to leave the bound.
  for (int step = 0; fault == Fault::Inexact && step <= call.op->forward_ulps && std::isnormal(result);
       ++step) {
    result = std::nextafter(result, 0.0F);
  }
  const bool is_unaligned = reinterpret_cast<uintptr_t>(call.inputs[0]->data) % 16 != 0;
  const bool differs = (fault == Fault::Threads && call.threads > 1) ||
                       (fault == Fault::Alignment && is_unaligned) ||
                       (fault == Fault::Position && i % 8 == 7);
  return differs ? other_neighbour(exact) : result;
}

tops_error* decline(const tops_call* call) {
  return call->host->error(TOPS_ERROR_UNSUPPORTED, "only float32");
}

tops_error* forward(const tops_call* call) {
  const Fault fault = *static_cast<const Fault*>(call->data);
  const tops_operand& out = *call->outputs[0];
  if (out.dtype != TOPS_FLOAT32) return decline(call);
  const int64_t n = count(out);
  for (int64_t i = 0; i < (fault == Fault::Skips ? n - 1 : n); ++i) at(out, i) = cube(*call, fault, i);
  if (fault == Fault::ChangesInput) at(*call->inputs[0], 0) = 42;
  // Only into a gap between the elements: the runner also puts results at the very end of their memory.
  if (fault == Fault::Overrun && n > 1 && out.rank == 1 && out.strides[0] == 2) (&at(out, 0))[1] = 0;
  return nullptr;
}

tops_error* backward(const tops_call* call) {
  const double factor = *static_cast<const Fault*>(call->data) == Fault::Gradient ? 3.0001 : 3;
  const tops_operand& x = *call->inputs[0];
  const tops_operand& dy = *call->output_grads[0];
  const tops_operand& dx = *call->input_grads[0];
  if (x.dtype != TOPS_FLOAT32 || dy.dtype != TOPS_FLOAT32 || dx.dtype != TOPS_FLOAT32) return decline(call);
  for (int64_t i = 0; i < count(dx); ++i)
    at(dx, i) = static_cast<float>(factor * at(x, i) * at(x, i) * at(dy, i));
  return nullptr;
}

tops_error* infer_like_input(const tops_call* call) {
  call->host->set_output(call, 0, call->inputs[0]->dtype, call->inputs[0]->rank, call->inputs[0]->shape);
  return nullptr;
}

tops_error* copy_input(const tops_call* call) {
  return call->host->run(call, "copy", nullptr, 0, call->inputs, 1, call->outputs, 1);
}

constexpr tops_slot_info kIn = {sizeof(tops_slot_info), 0, "x", "Anything.", 0, 0, 0, 0, 0};
constexpr tops_slot_info kOut = {sizeof(tops_slot_info), 0, "out", "The same.", 0, 0, 0, 0, 0};
constexpr tops_op_info kInfo = {
    sizeof(tops_op_info), 0, "unheard_of", "test", "A copy.", 1, 1, 0, 0, nullptr, 0, 0, ""};
constexpr tops_op_def kOp = {sizeof(tops_op_def), &kInfo,  &kIn,    &kOut,   nullptr, infer_like_input,
                             copy_input,          nullptr, nullptr, nullptr, nullptr};

}  // namespace

tops_error* tops_plugin_open(const tops_host* /*host*/, const tops_plugin** plugin) {
  static std::array<tops_kernel, kFaults.size()> kernels;
  static std::array<tops_backend_def, kFaults.size()> backends;
  for (size_t i = 0; i < kFaults.size(); ++i) {
    kernels[i] = {sizeof(tops_kernel), "cube", forward, backward, &kFaults[i].first, nullptr, nullptr, 0, 0};
    backends[i] = {sizeof(tops_backend_def), 1, kFaults[i].second, "cpu", &kernels[i], 1, 0};
  }
  static const tops_plugin description = {
      sizeof(tops_plugin), TOPS_ABI_VERSION, "faulty", &kOp, backends.data(), nullptr, 1, kFaults.size(), 0};
  *plugin = &description;
  return nullptr;
}
