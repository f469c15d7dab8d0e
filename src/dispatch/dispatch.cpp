#include "dispatch/dispatch.h"

#include "base/call.h"
#include "dispatch/derived_forms.h"
#include "dispatch/extensions.h"
#include "ops/complex/forms.h"

namespace tops {
namespace {

constexpr Kernel kComplexDecomposition = {nullptr, entry<ops::decompose_complex>,
                                          entry<ops::decompose_complex>, nullptr};

class Dispatch {
 public:
  explicit Dispatch(Frame& frame) : frame_(frame) {}

  // A backend that the caller named is the only one asked for the caller's op, and the first for nested ones.
  void run() {
    Workspace* workspace = frame_.workspace;
    if (workspace != nullptr && frame_.is_nested()) problem_ = fingerprint(frame_);
    const KernelChoice* recorded =
        workspace ? workspace->replay_choice(frame_.def, frame_.pass, problem_) : nullptr;
    if (recorded != nullptr && try_kernel(*recorded->kernel, recorded->state)) return;
    if (frame_.def.has(TOPS_OP_TAKES_COMPLEX)) find_complex();
    const Backend* named = frame_.backend;
    if (named != nullptr && try_backends([&](const Backend* backend) { return backend == named; })) return;
    const auto is_other = [&](const Backend* backend) {
      return named == nullptr || (frame_.is_nested() && backend != named && !backend->is_vendor());
    };
    if (try_backends(is_other)) return;
    const bool has_own = has_complex_ && frame_.def.is_built_in && ops::decomposes_complex(Call(&frame_));
    const Kernel& decomposition = has_own ? kComplexDecomposition : frame_.def.decompositions[frame_.pass];
    if (decomposition.run != nullptr && try_kernel(decomposition)) return;
    refuse();
  }

 private:
  void find_complex() {
    has_complex_ = frame_.any_operand([](const tops_operand& x) { return is_complex(x.dtype); });
    if (!has_complex_ || !frame_.def.is("nonzero")) return;
    // An op that allocates its outputs cannot be nested, so no decomposition could do this.
    if (frame_.has_constants) provide_elements(frame_, kComplexDecomposition);
    frame_.in[0] = &row_major_as(Call(&frame_), *frame_.in[0], TOPS_BOOL);
    frame_.has_constants = has_complex_ = false;
  }

  template <class Filter> bool try_backends(Filter filter) {
    for (const Kernel& kernel : frame_.def.kernels[frame_.pass]) {
      if (has_complex_ && !kernel.takes_complex) continue;
      if (!kernel.backend->serves(frame_.stream.device()) || !filter(kernel.backend)) continue;
      if (is_of_version_1_0(*kernel.backend) && uses_extension(frame_.def, frame_)) continue;
      if (try_kernel(kernel)) return true;
    }
    return false;
  }

  bool try_kernel(const Kernel& kernel, const void* state = nullptr) {
    Workspace* workspace = frame_.workspace;
    const tops_call_fn function = frame_.preparing != 0 ? kernel.prepare : kernel.run;
    if (function == nullptr) {
      workspace->ask_for_dry_run();
      return true;
    }
    frame_.data = kernel.data;
    frame_.state = state;
    frame_.choice =
        workspace ? workspace->record_choice({&frame_.def, frame_.pass, &kernel, nullptr, problem_}) : 0;
    if (frame_.has_constants) provide_elements(frame_, kernel);
    tops_error* error = function(&frame_);
    if (error == nullptr) return true;
    if (error->code != TOPS_ERROR_UNSUPPORTED) throw ForeignError{error};
    const OwnedError reason(error);
    if (workspace != nullptr) workspace->drop_choices(frame_.choice);
    note_decline(kernel.backend != nullptr ? kernel.name() : "its decomposition", reason);
    return false;
  }

  [[gnu::cold]] void note_decline(const char* who, const OwnedError& error) {
    reasons_ += concat(reasons_.empty() ? "" : "; ", who, " declined: ", error->message);
    if (frame_.pass != TOPS_FORWARD || !frame_.def.has(TOPS_OP_DYNAMIC_SHAPE)) return;
    for (int i = 0; i < frame_.output_count; ++i) {
      // The next candidate allocates afresh. Work already queued may still use the old tensor.
      TensorRef& created = frame_.output_inferences[i].created;
      if (!created) continue;
      tops_stream::Hold(frame_.stream).add(created.get());
      created = {};
      frame_.out[i] = nullptr;
    }
  }

  [[noreturn]] void refuse() const {
    const char* device = frame_.stream.device().name;
    if (!reasons_.empty())
      fail(TOPS_ERROR_UNSUPPORTED, "nothing on ", device, " takes this call: ", reasons_);
    if (frame_.backend != nullptr && !frame_.is_nested()) {
      fail(TOPS_ERROR_UNSUPPORTED, "backend '", frame_.backend->info.name, "' has no kernel for it");
    }
    fail(TOPS_ERROR_UNSUPPORTED, "no backend has a kernel for it on ", device);
  }

  Frame& frame_;
  uint64_t problem_ = 0;
  bool has_complex_ = false;
  std::string reasons_;
};

}  // namespace

void check_stream(const Frame& frame) {
  if (frame.workspace == nullptr && frame.stream.is_cancelled()) fail_cancelled();
  if (frame.backend == nullptr || frame.backend->serves(frame.stream.device())) return;
  fail(TOPS_ERROR_DEVICE, "backend '", frame.backend->info.name, "' is for ", frame.backend->info.device_type,
       " but the stream is on ", frame.stream.device().name);
}

void dispatch(Frame& frame) {
  // Only a nested call or a step of a plan polls here. Any other has just started, and check_stream has
  // asked.
  const bool is_part = (frame.is_nested() || frame.workspace != nullptr) && frame.preparing == 0;
  if (is_part && frame.progress.should_stop(frame, 0, kUnknownProgress)) fail_cancelled();
  const ConstantOperands constants(frame);
  Dispatch(frame).run();
  if (frame.progress.has_stopped()) fail_cancelled();
}

}  // namespace tops
