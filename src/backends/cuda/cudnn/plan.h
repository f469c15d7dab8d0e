// Turns the description of a graph into one of cuDNN's execution plans, and keeps that for later calls.
#pragma once

#include <span>
#include <vector>

#include "backends/cuda/vendor.h"

namespace tops::cuda {

// A list of descriptors, of which the last is the operation graph. Each is kNextDescriptor and its type, and
// then its attributes. An attribute is its name, its type, a count and that many words. A word holds one
// value in its first bytes; the value of a descriptor is its index in the list.
using GraphWords = std::vector<int64_t>;
inline constexpr int64_t kNextDescriptor = -1;

struct GraphNeeds {
  bool avoids_tensor_cores = false;  // which would round float32 factors
  bool is_compiled = false;          // as it runs, so its kernels are worth keeping for other sizes

  auto operator<=>(const GraphNeeds&) const = default;
};

struct GraphRequest {
  GraphWords words;
  GraphNeeds needs;

  auto operator<=>(const GraphRequest&) const = default;
};

// Declines unless cuDNN loads, in that version or a later one.
void require_cudnn(size_t oldest = 0);

// Queues the graph on the call's stream, with the tensor `ids[n]` at `memory[n]`, or declines. While the call
// is being prepared, it only builds the plan and takes its workspace.
void execute(Call call, const GraphRequest& request, std::span<const int64_t> ids,
             std::span<void* const> memory, Workspace& workspace);

}  // namespace tops::cuda
