// What lets a step of a plan run without allocating. The step is prepared once, which records the kernels
// that take it and the scratch memory that they ask for. Each run replays that record, with its temporaries
// in the plan's own memory.
#pragma once

#include <deque>
#include <forward_list>
#include <vector>

#include "base/slot_array.h"
#include "core/operand.h"
#include "dispatch/op.h"
#include "dispatch/progress.h"

namespace tops {

class LoopTimes;

// The alignment of every value and temporary in a plan. cuBLASLt's fastest kernels want this much.
inline constexpr int64_t kPlanAlignment = 256;

enum class Phase {
  Eager,    // a call by itself
  Prepare,  // a step of a plan, whose operands have no elements yet
  DryRun,   // a step on placeholder tensors, since one of its kernels has no prepare function
  Replay,   // a step of a run
};

// Whether the call serves only to fill in a Preparation.
constexpr bool is_planning(Phase phase) { return phase == Phase::Prepare || phase == Phase::DryRun; }

// The bytes and the number of the temporaries in use. A call frees its own when it ends, so they form a
// stack.
struct ScratchDepth {
  int64_t bytes = 0;
  int count = 0;
};

// The kernel or decomposition that took a call. A replay goes straight to it, since a kernel that declines
// allocates an error for its reason.
struct KernelChoice {
  const tops_op* op;
  tops_pass pass;
  const Kernel* kernel;
  const void* state;     // from tops_host.keep_state
  uint64_t problem = 0;  // for a nested call, its fingerprint
};

// A hash of a call's attributes, and of its operands' types, shapes and strides. It is never 0.
//
// A loop over pieces prepares only those that differ (ops/geometry/pieces.h), so a run makes more nested
// calls than were recorded. By this each of them finds the choice and the state that are meant for it.
uint64_t fingerprint(const tops_call& call);

struct Preparation {
  ScratchDepth peak;
  std::vector<KernelChoice> choices;  // of the step's call, and then of the nested ones
  std::forward_list<std::vector<std::max_align_t>> states;
  bool needs_dry_run = false;
};

class Workspace {
 public:
  // An eager call has no workspace.
  static Phase phase_of(const Workspace* workspace) {
    return workspace != nullptr ? workspace->phase_ : Phase::Eager;
  }

  // The next call fills in `record`. On the CPU the stream provides its temporaries, in which kernels build
  // their objects. On another device they have no memory, and only seem to lie in `nowhere`.
  void begin_prepare(Preparation& record, const Operand& nowhere);
  // Likewise, but the call runs, and the stream provides all its temporaries.
  void begin_dry_run(Preparation& record);
  // The next call replays `record`. Its temporaries lie from `offset` bytes into `scratch`.
  void begin_replay(const Preparation& record, const Operand& scratch, int64_t offset);

  // Null if the stream must provide it, as it must too if the data needs more than was prepared.
  const Operand* temporary(tops_dtype dtype, const Dims& shape);
  ScratchDepth depth() const { return depth_; }
  void return_to(ScratchDepth depth) { depth_ = depth; }

  // The recorded choice for a call. Null unless this is a replay, and such a call was prepared.
  const KernelChoice* replay_choice(const tops_op& op, tops_pass pass, uint64_t problem);
  // While planning, records a choice before it is tried. If it declines, pass the result to `drop_choices`.
  size_t record_choice(const KernelChoice& choice);
  void drop_choices(size_t first);
  void* keep_state(size_t choice, int64_t bytes);
  void ask_for_dry_run() { recording_->needs_dry_run = true; }

  SlotStack slots;  // it grows while steps are prepared
  Progress progress;
  bool is_serial = false;           // whether parallel loops keep to one thread, as other runs have the rest
  int64_t loops = 0;                // counts the parallel loops
  LoopTimes* loop_times = nullptr;  // where to note them, in a run that is profiled

 private:
  struct Temporary {
    Operand operand;
    Dims shape;
    Dims strides;
  };

  void begin(Phase phase, Preparation* recording, const Preparation* replaying, const Operand* scratch);

  Phase phase_ = Phase::Replay;
  Preparation* recording_ = nullptr;
  const Preparation* replaying_ = nullptr;
  const Operand* scratch_ = nullptr;
  int64_t offset_ = 0;
  ScratchDepth depth_;
  size_t next_choice_ = 0;
  std::deque<Temporary> temporaries_;  // as many as any prepared step has at once
};

}  // namespace tops
