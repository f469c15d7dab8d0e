// This folder wraps cuDNN's graph API, for the kernels in ../conv and ../nn.
//
//   plan.h        turns a graph into one of cuDNN's execution plans, and caches it
//   kernels.cpp   the list of the ops that cuDNN serves
//
// A kernel describes its problem as a Graph and runs it. Here `conv` is a Graph::Convolution, whose tensors
// come from graph.tensor():
//
//   Graph graph(call);
//   graph.convolve(conv);
//   Workspace workspace(call);
//   graph.run(workspace);
//
// Describing only writes words into a list. That list is the key of a cached plan, and cuDNN sees it only
// when there is none.
#pragma once

#include <cudnn.h>

#include <cstring>
#include <optional>
#include <vector>

#include "backends/cuda/cudnn/plan.h"
#include "backends/cuda/vendor.h"
#include "ops/conv/geometry/convolution.h"

namespace tops::cuda {

// The kernels, for either pass.
void cudnn_conv(Call call);
void cudnn_conv_transpose(Call call);
void cudnn_attention(Call call);

// Declines a type that cuDNN has no convolution for.
cudnnDataType_t cudnn_float(tops_dtype dtype);

// Declines unless all of the call's tensors in the first `slots` inputs, and its results, have one type.
tops_dtype common_type(Call call, int slots);

inline constexpr int64_t kCudnnAlignment = 16;

inline bool is_aligned(const tops_operand& x) {
  return reinterpret_cast<uintptr_t>(address_of(x)) % kCudnnAlignment == 0;
}

class Graph {
 public:
  struct Tensor {
    int64_t id;
    Dims shape;
  };

  // The lengths of a product's rows, columns and terms in each sample, where those are less than its shape's.
  struct Lengths {
    std::optional<Tensor> rows{}, columns{}, terms{};
  };

  explicit Graph(Call call) : call_(call) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  // `x` must be aligned, and its memory must last until `run`.
  Tensor tensor(const tops_operand& x);
  // What passes from one operation to the next without being stored. Its strides default to row-major.
  Tensor virtual_tensor(cudnnDataType_t type, const Dims& shape, const std::optional<Dims>& strides = {});
  // Its value is no part of the plan.
  Tensor number(float value) { return by_value(CUDNN_DATA_FLOAT, value); }
  Tensor number(int32_t value) { return by_value(CUDNN_DATA_INT32, value); }

  // The index of each element along an axis.
  Tensor index(const Tensor& like, int axis);

  // Each of these returns `out`.
  Tensor pointwise(cudnnPointwiseMode_t mode, std::initializer_list<Tensor> inputs, const Tensor& out,
                   cudnnDataType_t computed_in = CUDNN_DATA_FLOAT);
  Tensor reduce(cudnnReduceTensorOp_t mode, const Tensor& x, const Tensor& out);
  Tensor reshape(const Tensor& x, const Tensor& out);
  Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& out, const Lengths& lengths);

  // Finds one of the image, the weight and the features from the other two.
  struct Convolution {
    std::array<Tensor, ConvProduct::kRoles> tensors;
    ConvProduct::Role result;
    Dims before, after, stride, dilation;
    cudnnDataType_t computed_in;
    bool accumulates;
  };
  void convolve(const Convolution& conv);

  // Declines, with nothing queued, if cuDNN has no engine for the graph that sums directly and repeats its
  // results. A graph runs once.
  void run(Workspace& workspace, GraphNeeds needs = {});

 private:
  static constexpr size_t kMaxNumbers = 8;

  template <class T> Tensor by_value(cudnnDataType_t type, T value) {
    int32_t& kept = numbers_.at(number_count_++);
    std::memcpy(&kept, &value, sizeof(kept));
    return add_tensor(type, {1, 1, 1, 1}, {1, 1, 1, 1}, CUDNN_ATTR_TENSOR_IS_BY_VALUE, &kept);
  }
  Tensor add_tensor(cudnnDataType_t type, const Dims& shape, const Dims& strides,
                    std::optional<cudnnBackendAttributeName_t> flag, void* memory);
  Tensor add_pointwise(int64_t function, std::initializer_list<Tensor> inputs, const Tensor& out);

  // Starts a descriptor, and returns its number. The attributes that are set next are its own.
  int64_t begin(cudnnBackendDescriptorType_t type);
  void begin_operation(cudnnBackendDescriptorType_t type);
  template <class T> void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value);
  void set_all(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
               std::span<const int64_t> values);
  void set(cudnnBackendAttributeName_t name, const Dims& values);
  void link(cudnnBackendAttributeName_t name, int64_t descriptor);

  Call call_;
  GraphWords words_;
  int64_t descriptors_ = 0;
  std::vector<int64_t> operations_;
  std::vector<int64_t> ids_;  // of the tensors that have memory
  std::vector<void*> memory_;
  std::array<int32_t, kMaxNumbers> numbers_ = {};
  size_t number_count_ = 0;
};

}  // namespace tops::cuda
