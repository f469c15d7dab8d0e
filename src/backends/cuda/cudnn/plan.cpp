#include "backends/cuda/cudnn/plan.h"

#include <cudnn.h>

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "backends/cuda/vendor.h"

// clang-format off
#define TOPS_CUDNN_FUNCTIONS(F) \
  F(cudnnGetVersion) F(cudnnCreate) F(cudnnSetStream) F(cudnnGetErrorString) F(cudnnBackendCreateDescriptor) \
  F(cudnnBackendDestroyDescriptor) F(cudnnBackendSetAttribute) F(cudnnBackendGetAttribute) \
  F(cudnnBackendFinalize) F(cudnnBackendExecute)
// clang-format on

namespace tops::cuda {
namespace {

struct Cudnn {
  void* library = open_cudnn().handle;
  TOPS_CUDNN_FUNCTIONS(TOPS_FOUND_POINTER)
};

const Cudnn& dnn() { return opened<Cudnn>(); }

void require(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) decline("it answers ", dnn().cudnnGetErrorString(status));
}

class BackendDescriptor {
 public:
  explicit BackendDescriptor(cudnnBackendDescriptorType_t type)
      : owner_(dnn().cudnnBackendDestroyDescriptor) {
    require(dnn().cudnnBackendCreateDescriptor(type, &owner_.handle));
  }

  cudnnBackendDescriptor_t handle() const { return owner_.handle; }

  void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const void* values,
           int64_t count = 1) const {
    require(dnn().cudnnBackendSetAttribute(handle(), name, type, count, values));
  }
  void link(cudnnBackendAttributeName_t name, const BackendDescriptor& other) const {
    set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, static_cast<const void*>(&other.owner_.handle));
  }

  // Returns how many values there are.
  int64_t get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, void* values,
              int64_t most = 1) const {
    int64_t count = 0;
    require(dnn().cudnnBackendGetAttribute(handle(), name, type, most, &count, values));
    return count;
  }
  // Fills descriptors that have been made.
  int64_t get(cudnnBackendAttributeName_t name, std::vector<cudnnBackendDescriptor_t> others) const {
    return get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, static_cast<void*>(others.data()), std::ssize(others));
  }

  cudnnStatus_t try_to_finish() const { return dnn().cudnnBackendFinalize(handle()); }
  void finish() const { require(try_to_finish()); }

 private:
  Descriptor<cudnnBackendDescriptor_t, cudnnStatus_t> owner_;
};

// The kernels that cuDNN has compiled for graphs of one form. Another size may then need no compiling.
using KernelCaches = std::map<GraphWords, std::unique_ptr<BackendDescriptor>>;

GraphWords without_sizes(GraphWords words) {
  for (size_t at = 0; at < words.size(); at += words[at] == kNextDescriptor ? 2 : 3 + words[at + 2]) {
    if (words[at] == CUDNN_ATTR_TENSOR_DIMENSIONS || words[at] == CUDNN_ATTR_TENSOR_STRIDES)
      std::fill_n(&words[at + 3], words[at + 2], 0);
  }
  return words;
}

class Plan {
 public:
  // A refusal is kept too, since finding it may take as long as a plan.
  Plan(cudnnHandle_t handle, const GraphRequest& request, KernelCaches& caches) : handle_(handle) {
    try {
      describe(request);
      if (request.needs.is_compiled) kernels_ = &cache_for(request, caches);
      if (!choose(CUDNN_HEUR_MODE_A, request) && !choose(CUDNN_HEUR_MODE_FALLBACK, request))
        decline("it has no engine for this problem");
    } catch (const Error& error) {
      if (error.code() != TOPS_ERROR_UNSUPPORTED) throw;
      refusal = error.what();
    }
  }

  std::string refusal;
  std::unique_ptr<BackendDescriptor> chosen;
  int64_t workspace_bytes = 0;

 private:
  const BackendDescriptor& cache_for(const GraphRequest& request, KernelCaches& caches) const {
    std::unique_ptr<BackendDescriptor>& kept = caches[without_sizes(request.words)];
    if (kept != nullptr) return *kept;
    auto made = std::make_unique<BackendDescriptor>(CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR);
    made->link(CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH, parts_.back());
    made->finish();
    kept = std::move(made);
    return *kept;
  }

  void describe(const GraphRequest& request) {
    const GraphWords& words = request.words;
    for (size_t at = 0; at < words.size();) {
      const auto kind = static_cast<cudnnBackendDescriptorType_t>(words[at + 1]);
      const BackendDescriptor& made = parts_.emplace_back(kind);
      for (at += 2; at < words.size() && words[at] != kNextDescriptor; at += 3 + words[at + 2]) {
        const auto name = static_cast<cudnnBackendAttributeName_t>(words[at]);
        const auto type = static_cast<cudnnBackendAttributeType_t>(words[at + 1]);
        const std::span<const int64_t> values(&words[at + 3], words[at + 2]);
        std::vector<cudnnBackendDescriptor_t> links;
        for (size_t n = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && n < values.size(); ++n)
          links.push_back(parts_[values[n]].handle());
        made.set(name, type, links.empty() ? static_cast<const void*>(values.data()) : links.data(),
                 std::ssize(values));
      }
      if (kind == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
        give_handle(made, kGraphHandle);
        if (request.needs.is_compiled)
          made.set(CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED, CUDNN_TYPE_BOOLEAN,
                   &request.needs.is_compiled);
      }
      made.finish();
    }
  }

  // No engine is timed, so the same problem gets the same one in every process.
  bool choose(cudnnBackendHeurMode_t mode, const GraphRequest& request) {
    const BackendDescriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, parts_.back());
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &mode);
    if (heuristics.try_to_finish() != CUDNN_STATUS_SUCCESS) return false;
    std::vector<cudnnBackendDescriptor_t> handles;
    std::deque<BackendDescriptor> configs;
    for (int64_t n = heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, {}); n > 0; --n)
      handles.push_back(configs.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).handle());
    const int64_t found = handles.empty() ? 0 : heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, handles);
    for (int64_t n = 0; n < std::min(found, std::ssize(configs)); ++n) {
      if (!is_accurate(configs[n], request)) continue;
      auto plan = std::make_unique<BackendDescriptor>(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      give_handle(*plan, kPlanHandle);
      plan->link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configs[n]);
      if (kernels_ != nullptr) plan->link(CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, *kernels_);
      if (plan->try_to_finish() != CUDNN_STATUS_SUCCESS) continue;
      plan->get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &workspace_bytes);
      chosen = std::move(plan);
      return true;
    }
    return false;
  }

  // Winograd's algorithm and the FFT lose digits, and spread a NaN to windows that do not hold it.
  static bool is_accurate(const BackendDescriptor& config, const GraphRequest& request) {
    const BackendDescriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    config.get(CUDNN_ATTR_ENGINECFG_ENGINE, {engine.handle()});
    std::array<cudnnBackendNumericalNote_t, 32> notes = {};
    const int64_t count =
        engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.data(), notes.size());
    return std::all_of(notes.begin(), notes.begin() + count, [&](cudnnBackendNumericalNote_t note) {
      return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
             (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && !request.needs.avoids_tensor_cores);
    });
  }

  // These are deprecated in favour of a description of the device, which cuDNN has only from 9.8 on.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  static constexpr cudnnBackendAttributeName_t kGraphHandle = CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
  static constexpr cudnnBackendAttributeName_t kPlanHandle = CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
#pragma GCC diagnostic pop

  void give_handle(const BackendDescriptor& to, cudnnBackendAttributeName_t name) const {
    to.set(name, CUDNN_TYPE_HANDLE, static_cast<const void*>(&handle_));
  }

  cudnnHandle_t handle_;
  std::deque<BackendDescriptor> parts_;
  const BackendDescriptor* kernels_ = nullptr;
};

// A handle serves one thread at a time, so its plans share its lock.
struct Plans {
  static constexpr size_t kMaxPlans = 4096;

  const std::shared_ptr<Plan>& of(cudnnHandle_t handle, const GraphRequest& request) {
    if (const auto found = by_request.find(request); found != by_request.end()) return found->second;
    if (oldest_first.size() == kMaxPlans) {
      by_request.erase(oldest_first.front());
      oldest_first.pop_front();
    }
    const auto made = by_request.emplace(request, std::make_shared<Plan>(handle, request, kernels)).first;
    oldest_first.push_back(made);
    return made->second;
  }

  std::mutex mutex;
  KernelCaches kernels;
  std::map<GraphRequest, std::shared_ptr<Plan>> by_request;
  std::deque<std::map<GraphRequest, std::shared_ptr<Plan>>::iterator> oldest_first;
};

}  // namespace

void require_cudnn(size_t oldest) {
  if (dnn().cudnnGetVersion() < oldest)
    decline("it needs cuDNN ", oldest / 10000, ".", oldest / 100 % 100, " or later");
}

void execute(Call call, const GraphRequest& request, std::span<const int64_t> ids,
             std::span<void* const> memory, Workspace& workspace) {
  Queue& queue = queue_at(call->queue);
  const Device::Use use(queue.device);
  auto* const handle = handle_for(call, dnn().cudnnCreate);
  Plans& plans = for_device<Plans>(call);
  const std::lock_guard lock(plans.mutex);
  const std::shared_ptr<Plan>& plan = plans.of(handle, request);
  if (plan->chosen == nullptr) decline(plan->refusal);
  void* workspace_memory = workspace.of(plan->workspace_bytes);
  if (call.is_preparing()) return;
  // A plan owns the kernels that were compiled for it, and may leave the cache before the graph's last
  // launch.
  if (is_captured(queue.stream)) queue.device.allocator().keep_for_graph(queue.stream, plan);

  const BackendDescriptor variant_pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  variant_pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids.data(), std::ssize(ids));
  variant_pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                   static_cast<const void*>(memory.data()), std::ssize(memory));
  variant_pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
                   static_cast<const void*>(&workspace_memory));
  variant_pack.finish();
  require(dnn().cudnnSetStream(handle, queue.stream));
  require(dnn().cudnnBackendExecute(handle, plan->chosen->handle(), variant_pack.handle()));
}

}  // namespace tops::cuda
