#include "backends/cuda/cudnn/graph.h"

#include "layout/broadcast.h"

namespace tops::cuda {

cudnnDataType_t cudnn_float(tops_dtype dtype) {
  switch (dtype) {
    case TOPS_FLOAT16:
      return CUDNN_DATA_HALF;
    case TOPS_BFLOAT16:
      return CUDNN_DATA_BFLOAT16;
    case TOPS_FLOAT32:
      return CUDNN_DATA_FLOAT;
    case TOPS_FLOAT64:
      return CUDNN_DATA_DOUBLE;
    default:
      decline("it takes no ", dtype_name(dtype));
  }
}

tops_dtype common_type(Call call, int slots) {
  const tops_dtype type = (call->pass == TOPS_FORWARD ? call.output() : call.output_grad())->dtype;
  for (const auto* operands : {call->inputs, call->input_grads}) {
    for (int slot = 0; operands != nullptr && slot < slots; ++slot) {
      if (operands[slot] != nullptr && operands[slot]->dtype != type) decline("the types differ");
    }
  }
  return type;
}

int64_t Graph::begin(cudnnBackendDescriptorType_t type) {
  words_.insert(words_.end(), {kNextDescriptor, type});
  return descriptors_++;
}

void Graph::begin_operation(cudnnBackendDescriptorType_t type) { operations_.push_back(begin(type)); }

void Graph::set_all(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                    std::span<const int64_t> values) {
  words_.insert(words_.end(), {name, type, std::ssize(values)});
  words_.insert(words_.end(), values.begin(), values.end());
}

template <class T>
void Graph::set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
  int64_t word = 0;
  std::memcpy(&word, &value, sizeof(value));
  set_all(name, type, {&word, 1});
}

void Graph::set(cudnnBackendAttributeName_t name, const Dims& values) {
  set_all(name, CUDNN_TYPE_INT64, {values.data(), static_cast<size_t>(values.rank())});
}

void Graph::link(cudnnBackendAttributeName_t name, int64_t descriptor) {
  set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, descriptor);
}

Graph::Tensor Graph::add_tensor(cudnnDataType_t type, const Dims& shape, const Dims& strides,
                                std::optional<cudnnBackendAttributeName_t> flag, void* memory) {
  const int64_t id = begin(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id});
  set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type);
  set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {kCudnnAlignment});
  set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape);
  set(CUDNN_ATTR_TENSOR_STRIDES, strides);
  if (flag) set(*flag, CUDNN_TYPE_BOOLEAN, true);
  if (memory != nullptr) {
    ids_.push_back(id);
    memory_.push_back(memory);
  }
  return {id, shape};
}

Graph::Tensor Graph::tensor(const tops_operand& x) {
  const cudnnDataType_t type = x.dtype == TOPS_INT32 ? CUDNN_DATA_INT32 : cudnn_float(x.dtype);
  return add_tensor(type, shape_of(x), strides_of(x), {}, address_of(x));
}

Graph::Tensor Graph::virtual_tensor(cudnnDataType_t type, const Dims& shape,
                                    const std::optional<Dims>& strides) {
  return add_tensor(type, shape, strides ? *strides : row_major_strides(shape), CUDNN_ATTR_TENSOR_IS_VIRTUAL,
                    nullptr);
}

Graph::Tensor Graph::add_pointwise(int64_t function, std::initializer_list<Tensor> inputs,
                                   const Tensor& out) {
  static constexpr std::array kInputs = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                         CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                         CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  begin_operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function);
  for (size_t n = 0; n < inputs.size(); ++n) link(kInputs.at(n), inputs.begin()[n].id);
  link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, out.id);
  return out;
}

Graph::Tensor Graph::pointwise(cudnnPointwiseMode_t mode, std::initializer_list<Tensor> inputs,
                               const Tensor& out, cudnnDataType_t computed_in) {
  const int64_t function = begin(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode);
  set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, computed_in);
  return add_pointwise(function, inputs, out);
}

Graph::Tensor Graph::index(const Tensor& like, int axis) {
  const Tensor out = virtual_tensor(CUDNN_DATA_INT32, like.shape);
  const int64_t function = begin(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, CUDNN_POINTWISE_GEN_INDEX);
  set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_INT32);
  set(CUDNN_ATTR_POINTWISE_AXIS, {axis});
  return add_pointwise(function, {like}, out);
}

Graph::Tensor Graph::reduce(cudnnReduceTensorOp_t mode, const Tensor& x, const Tensor& out) {
  const int64_t reduction = begin(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
  set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, mode);
  set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  begin_operation(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR);
  link(CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction);
  link(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.id);
  link(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, out.id);
  return out;
}

Graph::Tensor Graph::reshape(const Tensor& x, const Tensor& out) {
  begin_operation(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR);
  link(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.id);
  link(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, out.id);
  return out;
}

Graph::Tensor Graph::matmul(const Tensor& a, const Tensor& b, const Tensor& out, const Lengths& lengths) {
  const int64_t product = begin(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
  set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  begin_operation(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
  link(CUDNN_ATTR_OPERATION_MATMUL_DESC, product);
  link(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.id);
  link(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.id);
  link(CUDNN_ATTR_OPERATION_MATMUL_CDESC, out.id);
  if (lengths.rows) link(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, lengths.rows->id);
  if (lengths.columns) link(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, lengths.columns->id);
  if (lengths.terms) link(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, lengths.terms->id);
  return out;
}

void Graph::convolve(const Convolution& conv) {
  struct Names {
    cudnnBackendDescriptorType_t operation;
    std::array<cudnnBackendAttributeName_t, ConvProduct::kRoles> tensors;
    cudnnBackendAttributeName_t windows, alpha, beta;
  };
#define TOPS_NAMES(operation, prefix, image, weight, features)                                            \
  Names {                                                                                                 \
    CUDNN_BACKEND_OPERATION_CONVOLUTION_##operation##_DESCRIPTOR,                                         \
        {prefix##image, prefix##weight, prefix##features}, prefix##CONV_DESC, prefix##ALPHA, prefix##BETA \
  }
  static constexpr std::array kByResult = {
      TOPS_NAMES(BACKWARD_DATA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_, DX, W, DY),
      TOPS_NAMES(BACKWARD_FILTER, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_, X, DW, DY),
      TOPS_NAMES(FORWARD, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_, X, W, Y)};
#undef TOPS_NAMES

  const int64_t windows = begin(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, conv.computed_in);
  set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION);
  set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {conv.stride.rank()});
  set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, conv.before);
  set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, conv.after);
  set(CUDNN_ATTR_CONVOLUTION_DILATIONS, conv.dilation);
  set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, conv.stride);

  const Names& names = kByResult[conv.result];
  begin_operation(names.operation);
  link(names.windows, windows);
  for (int role = 0; role < ConvProduct::kRoles; ++role) link(names.tensors[role], conv.tensors[role].id);
  for (const auto& [name, value] :
       {std::pair(names.alpha, 1.0), {names.beta, conv.accumulates ? 1.0 : 0.0}}) {
    conv.computed_in == CUDNN_DATA_DOUBLE ? set(name, CUDNN_TYPE_DOUBLE, value)
                                          : set(name, CUDNN_TYPE_FLOAT, static_cast<float>(value));
  }
}

void Graph::run(Workspace& workspace, GraphNeeds needs) {
  begin(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  set_all(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, operations_);
  execute(call_, {std::move(words_), needs}, ids_, memory_, workspace);
}

}  // namespace tops::cuda
