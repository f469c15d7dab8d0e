// Ops that report what the core gave them, or misbehave on request. Tensors are contiguous unless noted.
#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <limits>
#include <thread>
#include <vector>

#include "base/call.h"

namespace tops {
namespace {

template <class T> T* elements(const tops_operand* x) { return reinterpret_cast<T*>(address_of(*x)); }
int64_t count(const tops_operand* x) { return element_count(shape_of(*x)); }
bool is(Call call, const char* attr, std::string_view choice) { return call.attr(attr).string == choice; }

void like_input(Call call) {
  for (int i = 0; i < call->output_count; ++i)
    call.set_output(i, call.input(0)->dtype, shape_of(*call.input(0)));
}

// probe_route: each candidate takes, declines or fails as its attribute says, and writes its own number.
void route(Call call) {
  const auto* who = static_cast<const char*>(call->data);
  if (is(call, who, "decline")) fail(TOPS_ERROR_UNSUPPORTED, who, " says no");
  if (is(call, who, "fail")) fail(TOPS_ERROR_DEVICE, who, " broke");
  std::fill_n(elements<float>(call.output()), count(call.output()),
              who[0] == 'h'   ? 1
              : who[0] == 'l' ? 2
                              : 3);
}

// probe_nested: decomposes into the op that its attribute names, by default itself.
void nested(Call call) {
  check(call->host->run(call.get(), call.attr("op").string, nullptr, 0, call->inputs, 1, call->outputs, 1));
}

// probe_any: takes any strides, and whatever output it is given, and writes nothing.
void any_infer(Call call) { call.set_output(0, call.output()->dtype, shape_of(*call.output())); }
void nothing(Call) {}

// Also raises the inexact, underflow and divide-by-zero flags, which traps unless they are masked.
bool has_default_float_modes() {
  volatile float tiny = std::numeric_limits<float>::min();
  volatile float one = 1;
  volatile float zero = 0;
  volatile long double wide = 1;
  volatile float subnormal = tiny / 3;
  return subnormal * 4 > tiny && one + tiny == 1 && one - tiny == 1 && one / zero > 1 && wide + tiny == 1 &&
         wide - tiny == 1 && wide / zero > 1;
}

// probe_tasks: a row for each task: runs, worker, thread, default modes, and whether its worker was free. The
// first `meet` tasks wait for one another, which they can only do on that many threads. With `alone` it fails
// inside an OpenMP region, where a region of its own would get one thread.
void tasks_infer(Call call) { call.set_output(0, TOPS_FLOAT32, {call.attr("tasks").integer, 5}); }
void tasks(Call call) {
  if (call.attr("alone").integer != 0) {
    const auto in_parallel = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_in_parallel"));
    if (in_parallel != nullptr && in_parallel() != 0) fail(TOPS_ERROR_INTERNAL, "it is in an OpenMP region");
  }
  auto* rows = elements<float>(call.output());
  std::fill_n(rows, count(call.output()), 0);
  const int64_t meet = call.attr("meet").integer;
  const pthread_t caller = pthread_self();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  std::vector<std::atomic<bool>> busy(call->threads);
  std::atomic<int64_t> arrived = 0;
  call.parallel_for(call.attr("tasks").integer, [&](int64_t i, int worker) {
    const bool free = worker >= 0 && worker < call->threads && !busy[worker].exchange(true);
    if (i < meet) ++arrived;
    while (i < meet && arrived < meet && std::chrono::steady_clock::now() < deadline)
      std::this_thread::yield();
    float* row = rows + 5 * i;
    row[0] += 1;
    row[1] = static_cast<float>(worker);
    row[2] = pthread_equal(pthread_self(), caller) != 0 ? 1 : 0;
    row[3] = has_default_float_modes() ? 1 : 0;
    row[4] = free ? 1 : 0;
    if (free) busy[worker] = false;
  });
}

// probe_scratch: whether a temporary still holds `mark` from the last call; then leaves it there.
void scratch_infer(Call call) { call.set_output(0, TOPS_FLOAT32, {2}); }
void scratch(Call call) {
  const int64_t size = call.attr("count").integer;
  auto* memory = call.scratch<int64_t>(size);
  const int64_t mark = call.attr("mark").integer;
  elements<float>(call.output())[0] = reinterpret_cast<uintptr_t>(memory) % 64 == 0 ? 1 : 0;
  elements<float>(call.output())[1] = memory[size / 2] == mark ? 1 : 0;
  memory[size / 2] = mark;
}

// probe_attrs: its attributes as numbers, -1 for those omitted; then the type and first byte of its scalar.
void attrs_infer(Call call) {
  call.set_output(0, TOPS_FLOAT32, {9});
  call.set_scalar_type(0, TOPS_INT8);
}
void attrs(Call call) {
  auto* out = elements<float>(call.output());
  for (int i = 0; i < call->op->attr_count; ++i) {
    const tops_attr& attr = *call->attrs[i];
    double number = attr.type == TOPS_ATTR_NONE ? -1 : attr.real + static_cast<double>(attr.integer);
    for (int64_t k = 0; k < attr.count; ++k) number = number * 10 + static_cast<double>(attr.list[k]);
    if (attr.string != nullptr) number += 100.0 * static_cast<double>(std::strlen(attr.string));
    out[i] = static_cast<float>(number);
  }
  out[7] = static_cast<float>(call.input(0) ? call.input(0)->dtype : -1);
  out[8] = call.input(0) ? static_cast<float>(*elements<int8_t>(call.input(0))) : -1;
}

// probe_weigh: the sum of (i + 1) times input i, with an optional second output of twice that. Backward makes
// one pass for each gradient, and refuses to see an input that the caller did not give.
void weigh(Call call) {
  for (int64_t k = 0; k < count(call.output()); ++k) {
    float sum = 0;
    for (int i = 0; i < call->input_count; ++i)
      sum += static_cast<float>(i + 1) * elements<float>(call.input(i))[k];
    elements<float>(call.output())[k] = sum;
    if (call.output(1)) elements<float>(call.output(1))[k] = 2 * sum;
  }
}
void weigh_backward(Call call) {
  for (int i = 0; i < call->input_count; ++i) {
    if (call.input(i) && !call.flag("inputs_given")) fail(TOPS_ERROR_INTERNAL, "the kernel saw a stand-in");
    if (call.output(0)) fail(TOPS_ERROR_INTERNAL, "the kernel saw a stand-in");
    for (int64_t k = 0; call.input_grad(i) && k < count(call.input_grad(i)); ++k) {
      elements<float>(call.input_grad(i))[k] =
          static_cast<float>(i + 1) * elements<float>(call.output_grad())[k];
    }
  }
}

// probe_positive: the positive elements of x, twice over.
void positive_infer(Call call) {
  if (is(call, "fault", "rank")) return call->host->set_output(call.get(), 0, TOPS_FLOAT32, 17, nullptr);
  if (is(call, "fault", "unset")) return;
  for (const int output : {0, 1}) call.set_output(output, TOPS_FLOAT32, {-1});
}
void positive(Call call) {
  std::vector<float> kept(elements<float>(call.input(0)),
                          elements<float>(call.input(0)) + count(call.input(0)));
  std::erase_if(kept, [](float x) { return x <= 0; });
  for (const int output : {0, 1}) {
    std::ranges::copy(kept, elements<float>(call.allocate_output(output, {std::ssize(kept)})));
    if (is(call, "fault", "forget")) return;
    if (is(call, "fault", "fail")) fail(TOPS_ERROR_DEVICE, "broke halfway");
  }
}
void allocate_and_decline(Call call) {
  call.allocate_output(0, {100});
  fail(TOPS_ERROR_UNSUPPORTED, "changed its mind");
}

// ---- The description -------------------------------------------------------------------------------------

tops_slot_info slot(const char* name, uint32_t flags = 0, uint64_t in_place = 0) {
  return {sizeof(tops_slot_info), flags, name, nullptr, 1, 0, 0, 0, in_place};
}

class Description {
 public:
  Description() {
    add_dispatch_ops();
    add_reporting_ops();
    add_slot_ops();
    backends_ = {{sizeof(tops_backend_def), -5, "probe-low", "cpu", low_.data(), size_of(low_), 0},
                 {sizeof(tops_backend_def), 1000, "probe-high", "cpu", high_.data(), size_of(high_), 0}};
    plugin = {sizeof(tops_plugin),
              TOPS_ABI_VERSION,
              "probe",
              ops_.data(),
              backends_.data(),
              nullptr,
              size_of(ops_),
              2,
              0};
  }

  tops_plugin plugin{};

 private:
  struct Op {
    const char* name;
    uint32_t flags;
    std::vector<tops_slot_info> inputs;
    std::vector<tops_slot_info> outputs;
    std::vector<tops_attr_info> attrs;
    tops_op_info info{};
  };

  template <class T> static int32_t size_of(const std::vector<T>& items) {
    return static_cast<int32_t>(items.size());
  }

  static tops_attr_info plain(const char* name, tops_attr_type type, bool required = false) {
    return {sizeof(tops_attr_info), type, name, nullptr, nullptr, nullptr, 0, required ? 1 : 0};
  }
  tops_attr_info with_default(const tops_attr& value, tops_attr_type type) {
    tops_attr_info info = plain(value.name, type);
    info.default_value = &defaults_.emplace_back(value);
    return info;
  }
  tops_attr_info number(const char* name) {
    return with_default(integer_attr(name, TOPS_ATTR_INT, 0), TOPS_ATTR_INT);
  }
  tops_attr_info choice(const char* name, std::vector<const char*> choices) {
    tops_attr_info info = with_default(string_attr(name, choices[0]), TOPS_ATTR_STRING);
    info.choice_count = size_of(choices);
    info.choices = choices_.emplace_back(std::move(choices)).data();
    return info;
  }

  // Adds an op with the kernels of the low backend, if any.
  tops_op_def& add(Op described, tops_call_fn infer, tops_call_fn forward, tops_call_fn backward = nullptr) {
    Op& op = described_.emplace_back(std::move(described));
    op.info = {sizeof(tops_op_info),
               op.flags,
               op.name,
               "probe",
               nullptr,
               size_of(op.inputs),
               size_of(op.outputs),
               size_of(op.attrs),
               0,
               nullptr,
               0,
               0,
               nullptr};
    low_.push_back({sizeof(tops_kernel), op.name, forward, backward, "low", nullptr, nullptr, 0, 0});
    return ops_.emplace_back(tops_op_def{sizeof(tops_op_def), &op.info, op.inputs.data(), op.outputs.data(),
                                         op.attrs.data(), infer, nullptr, nullptr, "parts", nullptr,
                                         nullptr});
  }

  void add_dispatch_ops() {
    const std::vector<const char*> answers = {"take", "decline", "fail"};
    add({"probe_route",
         0,
         {slot("x")},
         {slot("out")},
         {choice("high", answers), choice("low", answers), choice("parts", answers)}},
        entry<like_input>, entry<route>)
        .forward = entry<route>;
    high_.push_back(
        {sizeof(tops_kernel), "probe_route", entry<route>, nullptr, "high", nullptr, nullptr, 0, 0});
    add({"probe_nested",
         0,
         {slot("x")},
         {slot("out")},
         {with_default(string_attr("op", "probe_nested"), TOPS_ATTR_STRING)}},
        entry<like_input>, nullptr)
        .forward = entry<nested>;
  }

  void add_reporting_ops() {
    add({"probe_tasks", 0, {}, {slot("out")}, {number("tasks"), number("meet"), number("alone")}},
        entry<tasks_infer>, entry<tasks>);
    add({"probe_scratch", 0, {}, {slot("out")}, {number("count"), number("mark")}}, entry<scratch_infer>,
        entry<scratch>);
    add({"probe_attrs",
         0,
         {slot("x", TOPS_SLOT_OPTIONAL)},
         {slot("out")},
         {plain("count", TOPS_ATTR_INT, true), plain("flag", TOPS_ATTR_BOOL),
          with_default(integer_attr("scale", TOPS_ATTR_INT, 7), TOPS_ATTR_FLOAT),
          choice("colour", {"red", "green", "blue"}), plain("label", TOPS_ATTR_STRING),
          plain("dtype", TOPS_ATTR_DTYPE), plain("axes", TOPS_ATTR_INTS)}},
        entry<attrs_infer>, entry<attrs>);
  }

  void add_slot_ops() {
    constexpr uint32_t kGradient = TOPS_SLOT_DIFFERENTIABLE;
    add({"probe_any", 0, {slot("x")}, {slot("out")}, {}}, entry<any_infer>, entry<nothing>);
    add({"probe_weigh",
         TOPS_OP_DIFFERENTIABLE,
         {slot("first", kGradient, 1), slot("rest", kGradient | TOPS_SLOT_VARIADIC, 1)},
         {slot("out", kGradient, 1), slot("twice", TOPS_SLOT_OPTIONAL)},
         {with_default(integer_attr("inputs_given", TOPS_ATTR_BOOL, 1), TOPS_ATTR_BOOL)}},
        entry<like_input>, entry<weigh>, entry<weigh_backward>);
    add({"probe_positive",
         TOPS_OP_DYNAMIC_SHAPE | TOPS_OP_DIFFERENTIABLE,
         {slot("x", kGradient)},
         {slot("out", kGradient), slot("again")},
         {choice("fault", {"none", "rank", "unset", "forget", "fail"})}},
        entry<positive_infer>, entry<positive>, entry<nothing>);
    high_.push_back({sizeof(tops_kernel), "probe_positive", entry<allocate_and_decline>, nullptr, nullptr,
                     nullptr, nullptr, 0, 0});
  }

  std::deque<Op> described_;
  std::deque<tops_attr> defaults_;
  std::deque<std::vector<const char*>> choices_;
  std::vector<tops_op_def> ops_;
  std::vector<tops_kernel> low_;
  std::vector<tops_kernel> high_;
  std::vector<tops_backend_def> backends_;
};

}  // namespace
}  // namespace tops

tops_error* tops_plugin_open(const tops_host* host, const tops_plugin** plugin) {
  return tops::guard(host->error, [plugin] {
    static const auto* const description = new tops::Description;
    *plugin = &description->plugin;
  });
}
