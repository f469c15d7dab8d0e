// What lets a step of a plan run without allocating. The step has one dry run, which records the kernels that
// took it and the scratch memory that they asked for. Each real run replays that record, with its temporaries
// in the plan's own memory.
#pragma once

#include <vector>

#include "base/slot_array.h"
#include "core/operand.h"
#include "dispatch/op.h"
#include "dispatch/progress.h"

namespace tops {

// The alignment of every value and temporary in a plan. cuBLASLt's fastest kernels want this much.
inline constexpr int64_t kPlanAlignment = 256;

// How a call is made: by itself, or as a step of a plan that is being compiled or run.
enum class Phase { Eager, DryRun, Replay };

class Workspace {
 public:
  // The bytes and the number of the temporaries in use. A call frees its own when it ends, so they form a
  // stack.
  struct Depth {
    int64_t bytes = 0;
    int count = 0;
  };

  // The kernel or decomposition that took a call. A replay goes straight to it, since a kernel that declines
  // allocates an error for its reason.
  struct KernelChoice {
    const tops_op* op;
    tops_pass pass;
    tops_call_fn run;
    const void* data;
  };

  struct DryRunRecord {
    Depth peak;
    std::vector<KernelChoice> choices;  // of the step's call, and then of the nested ones
  };

  // An eager call has no workspace.
  static Phase phase_of(const Workspace* workspace) {
    if (workspace == nullptr) return Phase::Eager;
    return workspace->recording_ != nullptr ? Phase::DryRun : Phase::Replay;
  }

  // The next call fills in `record`, and takes its temporaries from the stream.
  void begin_dry_run(DryRunRecord& record);
  // Allocates what replaying `record` will need on the host.
  void reserve(const DryRunRecord& record);
  // The next call replays `record`. Its temporaries lie from `offset` bytes into `scratch`.
  void begin_replay(const DryRunRecord& record, const Operand& scratch, int64_t offset);

  // Null if the stream must provide it: in a dry run, or if the data needs more than the dry run did.
  const Operand* temporary(tops_dtype dtype, const Dims& shape);
  Depth depth() const { return depth_; }
  void return_to(Depth depth) { depth_ = depth; }

  // The next recorded choice. Null in a dry run, or if the calls no longer match the record.
  const KernelChoice* replay_choice(const tops_op& op, tops_pass pass);
  // In a dry run, records a choice before it is tried. If it declines, pass the result to `drop_choices`.
  size_t record_choice(const KernelChoice& choice);
  void drop_choices(size_t first);

  SlotStack slots;  // it grows in dry runs
  Progress progress;

 private:
  struct Temporary {
    Operand operand;
    Dims shape;
    Dims strides;
  };

  DryRunRecord* recording_ = nullptr;
  const DryRunRecord* replaying_ = nullptr;
  const Operand* scratch_ = nullptr;
  int64_t offset_ = 0;
  Depth depth_;
  size_t next_choice_ = 0;
  std::vector<Temporary> temporaries_;
};

}  // namespace tops
