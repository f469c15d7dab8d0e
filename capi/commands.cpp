// Commands, and running them.
#include <tensorops/tensorops.h>

#include "barrier.h"
#include "core/sized.h"
#include "dispatch/calls.h"
#include "dispatch/registry.h"
#include "dispatch/transfer.h"
#include "graph/graph.h"

using namespace tops;

tops_error* tops_command_create(const char* op, const tops_attr* attrs, int32_t attr_count,
                                tops_command** command) {
  return api_result(command, "command",
                    [&] { return new tops_command(make_command(registry().op(op), attrs, attr_count)); });
}

tops_error* tops_command_with_backend(const tops_command* command, const char* backend, tops_command** kept) {
  return api_result(kept, "kept", [&] {
    const tops_command& original = require(command, "command");
    return new tops_command{original.op, original.attrs, &registry().backend(backend), original.order};
  });
}

tops_error* tops_command_with_order(const tops_command* command, tops_order order, tops_command** ordered) {
  return api_result(ordered, "ordered", [&] {
    const tops_command& original = require(command, "command");
    if (order != TOPS_ORDER_ROW_MAJOR && order != TOPS_ORDER_LIKE_INPUTS)
      fail(TOPS_ERROR_ARGUMENT, order, " is not a tops_order");
    return new tops_command{original.op, original.attrs, original.backend, order};
  });
}

void tops_command_release(tops_command* command) { delete command; }

const tops_op* tops_command_op(const tops_command* command) { return command ? command->op : nullptr; }

tops_error* tops_forward(const tops_command* command, tops_stream* stream, const tops_tensor* const* inputs,
                         int32_t input_count, tops_tensor** outputs, int32_t output_count, uint64_t wanted) {
  return api([&] {
    const tops_command& asked = require(command, "command");
    tops_stream& on = stream_or_default(stream);
    if (on.graph() != nullptr)
      return on.graph()->forward(asked, {inputs, input_count}, {outputs, output_count}, wanted);
    forward(asked, on, {inputs, input_count}, {outputs, output_count}, wanted);
  });
}

tops_error* tops_backward(const tops_command* command, tops_stream* stream,
                          const tops_tensor* const* output_grads, int32_t output_grad_count,
                          const tops_tensor* const* inputs, int32_t input_count,
                          const tops_tensor* const* outputs, int32_t output_count, tops_tensor** input_grads,
                          int32_t input_grad_count, uint64_t wanted, uint64_t accumulate) {
  return api([&] {
    const tops_command& asked = require(command, "command");
    tops_stream& on = stream_or_default(stream);
    const BackwardArguments arguments = {.output_grads = {output_grads, output_grad_count},
                                         .inputs = {inputs, input_count},
                                         .outputs = {outputs, output_count},
                                         .input_grads = {input_grads, input_grad_count},
                                         .wanted = wanted,
                                         .accumulate = accumulate};
    on.graph() != nullptr ? on.graph()->backward(asked, arguments) : backward(asked, on, arguments);
  });
}

tops_error* tops_tensor_reshape_or_copy(tops_stream* stream, const tops_tensor* tensor, int32_t rank,
                                        const int64_t* shape, tops_tensor** result) {
  return api_result(result, "result", [&] {
    const tops_tensor& x = require(tensor, "tensor");
    const Dims extents = read_dims(shape, rank, "shape");
    tops_stream& on = stream_or_default(stream);
    if (on.graph() != nullptr) return on.graph()->reshape_or_copy(x, extents).release();
    if (x.is_symbol) fail(TOPS_ERROR_ARGUMENT, "the tensor is a symbol, which needs its graph's stream");
    const TensorRef wanted = reshape(*shape_only_tensor(x.dtype, x.own_shape), extents);
    if (reshaped_strides(x, wanted->own_shape)) return reshape(x, extents).release();
    const TensorRef copy = on.create(x.dtype, x.own_shape);
    run_copy(on, x, *copy);
    return reshape(*copy, extents).release();
  });
}

tops_error* tops_infer(const tops_command* command, const tops_tensor* const* inputs, int32_t input_count,
                       tops_tensor** outputs, int32_t output_count) {
  return api([&] { infer(require(command, "command"), {inputs, input_count}, {outputs, output_count}); });
}

tops_error* tops_backward_needs(const tops_command* command, uint64_t wanted, tops_needs* needs) {
  return api([&] {
    const tops_op& op = *require(command, "command").op;
    try {
      write_sized(backward_needs(op, wanted), needs, "needs");
    } catch (...) {
      rethrow_in_op(op.info.name, TOPS_BACKWARD);
    }
  });
}
