#include "dispatch/host.h"

#include <chrono>

#include "base/call.h"
#include "core/sized.h"
#include "dispatch/calls.h"
#include "dispatch/derived_forms.h"
#include "dispatch/frame.h"
#include "dispatch/loop_times.h"

namespace tops {
namespace {

// The functions for inference return nothing, so their first error waits in the frame.
template <class Body> void during_inference(const tops_call* call, Body body) noexcept {
  Frame& frame = Frame::of(call);
  if (!frame.inferring || frame.inference_error) return;
  if (tops_error* error = guard(make_error, [&] { body(frame); })) frame.inference_error.reset(error);
}

template <class Body> tops_error* during_work(const tops_call* call, Body body) noexcept {
  return guard(make_error, [&] {
    Frame& frame = Frame::of(call);
    if (frame.inferring) fail(TOPS_ERROR_INTERNAL, "inference may not allocate or run anything");
    body(frame);
  });
}

template <class Inference> Inference& inference_at(SlotArray<Inference>& inferences, int32_t entry) {
  if (entry < 0 || entry >= inferences.size()) fail(TOPS_ERROR_INTERNAL, "the op has no slot ", entry);
  return inferences[entry];
}

void set_output(const tops_call* call, int32_t output, tops_dtype dtype, int32_t rank, const int64_t* shape) {
  during_inference(call, [&](Frame& frame) {
    OutputInference& inference = inference_at(frame.output_inferences, output);
    check_dtype(dtype);
    assign_dims(inference.shape, shape, rank, "an output's shape");
    inference.dtype = dtype;
  });
}

void set_scalar_type(const tops_call* call, int32_t input, tops_dtype dtype) {
  during_inference(call, [&](Frame& frame) {
    check_dtype(dtype);
    inference_at(frame.input_inferences, input).scalar_type = dtype;
  });
}

void set_broadcast(const tops_call* call, int32_t input, int32_t rank, const int64_t* shape) {
  if (call->pass == TOPS_FORWARD) return;
  during_inference(call, [&](Frame& frame) {
    InputInference& inference = inference_at(frame.input_inferences, input);
    assign_dims(inference.broadcast_shape, shape, rank, "a broadcast shape");
    inference.is_broadcast = true;
  });
}

int32_t should_stop(const tops_call* call, int32_t worker, double done) {
  const Frame& frame = Frame::of(call);
  return !frame.inferring && frame.preparing == 0 && frame.progress.should_stop(frame, worker, done) ? 1 : 0;
}

void run_parallel(const tops_call* call, int64_t count, TaskFn task, void* context) {
  const Frame& frame = Frame::of(call);
  if (frame.preparing != 0) return;
  // Only worker 0 reports, so in a long call it goes on doing that until the others have finished.
  const auto keeps_reporting = [&] {
    return frame.progress.is_long() && should_stop(call, 0, kUnknownProgress) == 0;
  };
  Threads threads = frame.stream.threads();
  const auto run_loop = [&] { parallel_for(threads, count, task, context, keeps_reporting); };
  Workspace* workspace = frame.workspace;
  if (workspace == nullptr || count <= 1) return run_loop();
  if (workspace->is_serial) threads.count = 1;
  ++workspace->loops;
  if (workspace->loop_times == nullptr) return run_loop();
  const auto start = std::chrono::steady_clock::now();
  run_loop();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  workspace->loop_times->add(count, time.count());
}

tops_error* temporary(const tops_call* call, tops_dtype dtype, int32_t rank, const int64_t* shape,
                      const tops_operand** operand) {
  return during_work(call, [&](Frame& frame) {
    require(operand, "operand") = frame.temporary(dtype, read_dims(shape, rank, "shape"));
  });
}

bool fits(const Dims& shape, const Dims& inferred) {
  return std::ranges::equal(shape, inferred,
                            [](int64_t a, int64_t b) { return a == b || b == kDynamicExtent; });
}

tops_error* allocate_output(const tops_call* call, int32_t output, int32_t rank, const int64_t* shape,
                            const tops_operand** operand) {
  return during_work(call, [&](Frame& frame) {
    require(operand, "operand");
    OutputInference& inference = inference_at(frame.output_inferences, output);
    const Dims extents = read_dims(shape, rank, "shape");
    if (!frame.def.has(TOPS_OP_DYNAMIC_SHAPE) || frame.pass != TOPS_FORWARD || inference.created) {
      fail(TOPS_ERROR_INTERNAL, "output '", frame.def.outputs.name(output),
           "' is not the kernel's to allocate");
    }
    if (!fits(extents, inference.shape)) {
      fail(TOPS_ERROR_INTERNAL, "output '", frame.def.outputs.name(output), "' was inferred as ",
           inference.shape, " but allocated as ", extents);
    }
    inference.created = frame.stream.create(inference.dtype, extents);
    *operand = frame.out[output] = inference.created.get();
  });
}

tops_error* run(const tops_call* call, const char* op, const tops_attr* attrs, int32_t attr_count,
                const tops_operand* const* inputs, int32_t input_count, const tops_operand* const* outputs,
                int32_t output_count) {
  return during_work(call, [&](Frame& frame) {
    run_nested(frame, BorrowedCommand(op, attrs, attr_count).get(), {inputs, input_count},
               {outputs, output_count});
  });
}

tops_error* keep_state(const tops_call* call, int64_t bytes, void** state) {
  return during_work(call, [&](Frame& frame) {
    if (frame.preparing == 0) fail(TOPS_ERROR_INTERNAL, "only a prepare function may keep state");
    require(state, "state") = frame.workspace->keep_state(frame.choice, bytes);
  });
}

tops_error* find_form(const tops_call* call, const tops_operand* view, const tops_form_def* def,
                      const tops_operand** form) {
  return during_work(call, [&](Frame& frame) {
    require(form, "form") = derived_form(frame, read_sized(view, "view"), read_sized(def, "def"));
  });
}

tops_error* restore_elements(const tops_call* call, const tops_operand* view) {
  return during_work(call, [&](Frame& frame) { need_elements(frame, read_sized(view, "view")); });
}

}  // namespace

constinit const tops_host kHost = {
    sizeof(tops_host), TOPS_ABI_VERSION, make_error, set_output,      set_scalar_type,
    set_broadcast,     run_parallel,     temporary,  allocate_output, run,
    should_stop,       keep_state,       find_form,  restore_elements};

}  // namespace tops
