// Kernels with and without a prepare function. The op probe_state fills a contiguous float32 vector with a
// number that tells which kernel ran, and with what state.
#include "preparing.h"

#include <array>

#include "base/call.h"

extern "C" {
[[gnu::visibility("default")]] PreparingCounts preparing_counts;
}

namespace tops {
namespace {

void infer(Call call) { call.set_output(0, TOPS_FLOAT32, shape_of(*call.input(0))); }

void fill(Call call, float value) {
  std::fill_n(reinterpret_cast<float*>(address_of(*call.output())), call.output()->shape[0], value);
}

// The backend `even` takes vectors of even length, and needs a temporary for them.
void start_even(Call call) {
  if (call.input(0)->shape[0] % 2 != 0) fail(TOPS_ERROR_UNSUPPORTED, "the length is odd");
  call.temporary(TOPS_FLOAT32, {1000});
}

void prepare_even(Call call) {
  ++preparing_counts.prepares;
  start_even(call);
  void* state = nullptr;
  check(call->host->keep_state(call.get(), sizeof(float), &state));
  *static_cast<float*>(state) += static_cast<float>(call.input(0)->shape[0]);
}

// Writes the length that was prepared, or -1.
void run_even(Call call) {
  ++preparing_counts.runs;
  start_even(call);
  fill(call, call->state != nullptr ? *static_cast<const float*>(call->state) : -1);
}

void run_plain(Call call) {
  ++preparing_counts.plain_runs;
  fill(call, -2);
}

// probe_pieces runs probe_state on pieces of four elements, and prepares only the first and the last.
void run_pieces(Call call) {
  const int64_t length = call.input(0)->shape[0];
  for (int64_t first = 0; first < length; first += 4) {
    if (call.is_preparing() && first > 0 && first + 4 < length) continue;
    const auto piece = [&](const tops_operand* x) {
      return View(*x).slice(0, first, std::min<int64_t>(4, length - first));
    };
    View x = piece(call.input(0));
    View out = piece(call.output());
    const std::array operands = {x.operand(), out.operand()};
    check(call->host->run(call.get(), "probe_state", nullptr, 0, operands.data(), 1, &operands[1], 1));
  }
}

// A command that names the backend `counter` runs as its decomposition, whose steps are offered to that
// first.
tops_error* count_and_decline(const tops_call* call) {
  ++preparing_counts.nested;
  return call->host->error(TOPS_ERROR_UNSUPPORTED, "it only counts");
}

constexpr tops_kernel kernel(const char* op, tops_call_fn run, tops_call_fn prepare) {
  return {sizeof(tops_kernel), op, run, nullptr, nullptr, prepare, nullptr, 0, 0};
}
constexpr tops_kernel counting(const char* op) { return kernel(op, count_and_decline, count_and_decline); }

template <size_t Count>
constexpr tops_backend_def backend(const char* name, int32_t priority,
                                   const std::array<tops_kernel, Count>& kernels) {
  return {sizeof(tops_backend_def), priority, name, "cpu", kernels.data(), Count, 0};
}

constexpr tops_op_info info(const char* name) {
  return {sizeof(tops_op_info), 0, name, "probe", nullptr, 1, 1, 0, 0, nullptr, 0, 0, nullptr};
}

constexpr tops_slot_info kInput = {sizeof(tops_slot_info), 0, "x", nullptr, 0, 0, 0, 0, 0};
constexpr tops_slot_info kOutput = {sizeof(tops_slot_info), 0, "out", nullptr, 0, 0, 0, 0, 0};

constexpr tops_op_def op(const tops_op_info& its_info, tops_call_fn decomposition) {
  return {sizeof(tops_op_def), &its_info, &kInput, &kOutput,      nullptr, entry<infer>,
          decomposition,       nullptr,   nullptr, decomposition, nullptr};
}

constexpr std::array kInfos = {info("probe_state"), info("probe_pieces")};
constexpr std::array kOps = {op(kInfos[0], nullptr), op(kInfos[1], entry<run_pieces>)};
constexpr std::array kEven = {kernel("probe_state", entry<run_even>, entry<prepare_even>)};
constexpr std::array kPlain = {kernel("probe_state", entry<run_plain>, nullptr)};
constexpr std::array kCounter = {counting("add"), counting("cast"), counting("multiply"), counting("softmax"),
                                 counting("log_softmax")};
constexpr std::array kBackends = {backend("even", -1, kEven), backend("plain", -2, kPlain),
                                  backend("counter", -3, kCounter)};
constexpr tops_plugin kPlugin = {sizeof(tops_plugin), TOPS_ABI_VERSION, "preparing",
                                 kOps.data(),         kBackends.data(), nullptr,
                                 kOps.size(),         kBackends.size(), 0};

}  // namespace
}  // namespace tops

tops_error* tops_plugin_open(const tops_host* /*host*/, const tops_plugin** plugin) {
  *plugin = &tops::kPlugin;
  return nullptr;
}
