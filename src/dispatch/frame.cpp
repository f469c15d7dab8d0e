#include "dispatch/frame.h"

#include "dispatch/host.h"
#include "ops/complex/forms.h"
#include "ops/ops.h"

namespace tops {

Frame::Frame(const tops_command& command, tops_stream& on, tops_pass direction, int input_entries,
             int output_entries, Workspace* planned, const Frame* parent)
    : def(*command.op),
      stream(on),
      backend(parent ? parent->backend : command.backend),
      caller(parent),
      depth(parent ? parent->depth + 1 : 0),
      workspace(planned),
      workspace_depth(workspace ? workspace->depth() : ScratchDepth{}),
      progress(parent      ? parent->progress
               : workspace ? workspace->progress
                           : own_progress),
      in(input_entries, slots()),
      out(output_entries, slots()),
      input_inferences(input_entries, slots()),
      output_inferences(output_entries, slots()) {
  size = sizeof(tops_call);
  pass = direction;
  host = &kHost;
  op = &def.info;
  attrs = command.attrs->values();
  input_count = input_entries;
  output_count = output_entries;
  inputs = in.begin();
  outputs = out.begin();
  output_grads = nullptr;
  input_grads = nullptr;
  data = def.data;
  threads = stream.threads().count;
  device_index = stream.device().index;
  queue = stream.queue();
  preparing = Workspace::phase_of(workspace) == Phase::Prepare ? 1 : 0;
  state = nullptr;
}

void Frame::infer() {
  inferring = true;
  tops_error* error = def.infer(this);
  inferring = false;
  check(error);
  check(inference_error.release());
  for (int i = 0; i < output_count; ++i) {
    if (output_inferences[i].dtype == TOPS_DTYPE_NONE) {
      fail(TOPS_ERROR_INTERNAL, "inference did not set output '", def.outputs.name(i), "'");
    }
  }
}

void Frame::convert_scalars() {
  for (int i = 0; i < input_count; ++i) {
    InputInference& inference = input_inferences[i];
    if (inference.scalar_type == TOPS_DTYPE_NONE || in[i] == nullptr || !is_scalar(*in[i])) continue;
    inference.converted_bits =
        is_complex(inference.scalar_type)
            ? ops::convert_to_complex(*in[i], inference.scalar_type)
            : std::array<uint64_t, 2>{ops::convert_scalar(*in[i], inference.scalar_type), 0};
    inference.converted = as_operand(*in[i]);
    inference.converted.dtype = inference.scalar_type;
    inference.converted.data = &inference.converted_bits;
    inference.converted.byte_offset = 0;
    in[i] = &inference.converted;
  }
}

const Operand* Frame::temporary(tops_dtype dtype, const Dims& shape) {
  if (const Operand* planned = workspace ? workspace->temporary(dtype, shape) : nullptr) return planned;
  return temporaries.emplace_front(stream.temporary(dtype, shape)).get();
}

}  // namespace tops
