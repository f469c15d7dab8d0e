// The emulator of cuDNN's graph API. It takes any graph. EMULATOR_CUDNN_GRAPHS names a file to which it adds
// each that gets a plan, so that cudnn_graphs.cpp can ask the real library about them.
#ifdef TOPS_HAS_CUDNN
#include <bit>
#include <fstream>
#include <optional>

#include "backends/cuda/emulator/cudnn_descriptor.h"

// The plugin still names the handle in a graph and in a plan.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

// cudnn.h declares this name.
struct cudnnContext {
  CUcontext context;
  CUstream stream = nullptr;
};

namespace {

using namespace emulator;

// As the real heuristics do, these offer the engines that trade accuracy for speed first, and one that then
// cannot make a plan.
enum Engine : int64_t { kWinograd, kAtomics, kNarrowSums, kBroken, kTensorCores, kPlain, kEngines };

std::optional<cudnnBackendNumericalNote_t> note_of(int64_t engine) {
  if (engine == kWinograd) return CUDNN_NUMERICAL_NOTE_WINOGRAD;
  if (engine == kAtomics) return CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
  if (engine == kNarrowSums) return CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION;
  if (engine == kTensorCores) return CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
  return {};
}

Descriptor& descriptor_at(cudnnBackendDescriptor_t handle) { return *static_cast<Descriptor*>(handle); }

size_t size_of(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return sizeof(bool);
  const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_VOID_PTR ||
                       type == CUDNN_TYPE_HANDLE;
  return is_wide ? 8 : 4;
}

// Filling a descriptor from another finalises it.
void fill(cudnnBackendDescriptor_t handle, cudnnBackendDescriptorType_t kind,
          const Descriptor::Attribute& graph, int64_t engine) {
  Descriptor& filled = descriptor_at(handle);
  insist(filled.kind == kind, "the descriptor to fill is of the right type");
  filled.attributes = {{CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph},
                       {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {CUDNN_TYPE_INT64, {engine}, {}}}};
  filled.is_final = true;
}

template <class Visit> void for_each_tensor(const Descriptor& graph, Visit visit) {
  for (const auto& op : graph.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).links) {
    for (const auto& [name, attribute] : op->attributes) {
      if (!attribute.links.empty() && attribute.links[0]->kind == CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        visit(*attribute.links[0]);
    }
  }
}

// The type, the number of attributes, and each one's name, type, count and values.
void append(std::string& text, const Descriptor& descriptor) {
  const auto add = [&](int64_t number) { text += std::to_string(number) + ' '; };
  const size_t handles = descriptor.has(CUDNN_ATTR_OPERATIONGRAPH_HANDLE) ? 1 : 0;
  add(descriptor.kind);
  add(static_cast<int64_t>(descriptor.attributes.size() - handles));
  for (const auto& [name, attribute] : descriptor.attributes) {
    if (attribute.type == CUDNN_TYPE_HANDLE) continue;
    add(name);
    add(attribute.type);
    add(std::ssize(attribute.words) + std::ssize(attribute.links));
    for (const int64_t word : attribute.words) add(word);
    for (const auto& link : attribute.links) append(text, *link);
  }
}

cudnnStatus_t finish_plan(const Descriptor& plan) {
  const Descriptor& config = plan.link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const Descriptor& graph = config.link(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
  const auto engine = config.value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  insist(engine >= kBroken, "the engine repeats its results, and sums directly");
  insist(plan.value<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE)->context == current_context(),
         "the handle is of the current context");
  insist(!plan.has(CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE) ||
             graph.flag(CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED),
         "only a graph with dynamic shapes has a kernel cache");
  if (engine == kBroken) return CUDNN_STATUS_NOT_SUPPORTED;
  if (const char* path = std::getenv("EMULATOR_CUDNN_GRAPHS")) {
    std::string line = engine == kTensorCores ? "1 " : "0 ";
    append(line, graph);
    std::ofstream(path, std::ios::app) << line << '\n';
  }
  return CUDNN_STATUS_SUCCESS;
}

void check_tensor(const Descriptor& tensor) {
  const auto& extents = tensor.list(CUDNN_ATTR_TENSOR_DIMENSIONS);
  const auto& strides = tensor.list(CUDNN_ATTR_TENSOR_STRIDES);
  insist(extents.size() == strides.size() && std::ranges::min(extents) > 0 && std::ranges::min(strides) > 0,
         "extents and strides are positive");
  insist(tensor.has(CUDNN_ATTR_TENSOR_UNIQUE_ID) && tensor.has(CUDNN_ATTR_TENSOR_DATA_TYPE) &&
             tensor.has(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
         "a tensor has an id, a type and an alignment");
}

}  // namespace

size_t cudnnGetVersion() { return CUDNN_VERSION; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (vendor_is("fail")) return CUDNN_STATUS_NOT_INITIALIZED;
  *handle = new cudnnContext{current_context()};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  handle->stream = streamId;
  return CUDNN_STATUS_SUCCESS;
}

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "an error"; }

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new Descriptor{descriptorType};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete &descriptor_at(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType, int64_t elementCount,
                                       const void* arrayOfElements) {
  insist(!descriptor_at(descriptor).is_final, "a finalised descriptor does not change");
  Descriptor::Attribute attribute = {attributeType, {}, {}};
  for (int64_t n = 0; n < elementCount; ++n) {
    if (attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      const Descriptor& other =
          descriptor_at(static_cast<const cudnnBackendDescriptor_t*>(arrayOfElements)[n]);
      insist(other.is_final, "a descriptor is finalised before another names it");
      attribute.links.push_back(std::make_shared<Descriptor>(other));
    } else {
      const size_t size = size_of(attributeType);
      std::memcpy(&attribute.words.emplace_back(), static_cast<const char*>(arrayOfElements) + n * size,
                  size);
    }
  }
  descriptor_at(descriptor).attributes[attributeName] = attribute;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  Descriptor& made = descriptor_at(descriptor);
  if (made.kind == CUDNN_BACKEND_TENSOR_DESCRIPTOR) check_tensor(made);
  const cudnnStatus_t status =
      made.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ? finish_plan(made) : CUDNN_STATUS_SUCCESS;
  made.is_final = status == CUDNN_STATUS_SUCCESS;
  return status;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t /*attributeType*/,
                                       int64_t requestedElementCount, int64_t* elementCount,
                                       void* arrayOfElements) {
  const Descriptor& asked = descriptor_at(descriptor);
  insist(asked.is_final, "only a finalised descriptor is read");
  const auto* others = static_cast<cudnnBackendDescriptor_t*>(arrayOfElements);
  *elementCount = 1;
  if (attributeName == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    *elementCount = vendor_is("refuse") ? 0 : int64_t{kEngines};
    for (int64_t n = 0; n < std::min(*elementCount, requestedElementCount); ++n)
      fill(others[n], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, asked.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH), n);
  } else if (attributeName == CUDNN_ATTR_ENGINECFG_ENGINE) {
    fill(others[0], CUDNN_BACKEND_ENGINE_DESCRIPTOR, asked.at(CUDNN_ATTR_ENGINE_OPERATION_GRAPH),
         asked.value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
  } else if (attributeName == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    const auto note = note_of(asked.value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
    *elementCount = note ? 1 : 0;
    if (note) *static_cast<cudnnBackendNumericalNote_t*>(arrayOfElements) = *note;
  } else {
    insist(attributeName == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, "the stand-in knows the attribute");
    *static_cast<int64_t*>(arrayOfElements) = kWorkspaceBytes;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
  const Descriptor& places = descriptor_at(variantPack);
  insist(descriptor_at(executionPlan).is_final && places.is_final,
         "the plan and the variant pack are finalised");
  const Descriptor& config = descriptor_at(executionPlan).link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const auto graph = config.at(CUDNN_ATTR_ENGINE_OPERATION_GRAPH).links.at(0);
  VariantPack pack;
  const auto& ids = places.list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  for (size_t n = 0; n < ids.size(); ++n)
    pack[ids[n]] = std::bit_cast<void*>(places.list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(n));

  // A tensor that is passed by value is the host's, and is read now.
  const auto numbers = std::make_shared<std::map<int64_t, int32_t>>();
  for_each_tensor(*graph, [&](const Descriptor& tensor) {
    const auto id = tensor.value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
    insist(pack.contains(id) != tensor.flag(CUDNN_ATTR_TENSOR_IS_VIRTUAL),
           "all but virtual tensors have memory");
    if (tensor.flag(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
      std::memmove(&(*numbers)[id], pack[id], sizeof(int32_t));
      pack[id] = &(*numbers)[id];
    } else if (pack.contains(id)) {
      insist(is_aligned(pack[id], tensor.value<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
             "a tensor is aligned as it says");
    }
  });
  const bool rounds = config.value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX) == kTensorCores;
  queue_vendor_work(handle->context, handle->stream, places.value<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE),
                    kWorkspaceBytes,
                    [graph, pack, numbers, rounds] { run_operations(*graph, pack, rounds); });
  return CUDNN_STATUS_SUCCESS;
}
#endif
