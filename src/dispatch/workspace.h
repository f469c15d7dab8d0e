// What lets a step of a plan run without allocating: it has one dry run, and then follows its script.
#pragma once

#include <vector>

#include "base/slot_array.h"
#include "core/operand.h"
#include "dispatch/op.h"
#include "dispatch/progress.h"

namespace tops {

// cuBLASLt's fastest kernels want this much.
inline constexpr int64_t kPlanAlignment = 256;

// How a call is made: by itself, or as a step of a plan that is being compiled or run.
enum class Phase { Eager, DryRun, Replay };

class Workspace {
 public:
  // How far temporaries reach. A call gives up its own when it ends, so they form a stack.
  struct Depth {
    int64_t bytes = 0;
    int count = 0;
  };

  // The kernel or decomposition that took a call. Asking those that declined would allocate their reasons.
  struct Choice {
    const tops_op* op;
    tops_pass pass;
    tops_call_fn run;
    const void* data;
  };

  struct Script {
    Depth deepest;
    std::vector<Choice> choices;  // of the step's call, and then of the nested ones
  };

  // An eager call has no workspace.
  static Phase phase_of(const Workspace* workspace) {
    if (workspace == nullptr) return Phase::Eager;
    return workspace->written_ != nullptr ? Phase::DryRun : Phase::Replay;
  }

  // The next call writes the script, and takes its temporaries from the stream.
  void begin_dry_run(Script& script);
  // Makes room for following the script.
  void reserve(const Script& script);
  // The next call follows it. `scratch` has its bytes.
  void follow(const Script& script, const Operand& scratch, int64_t offset);

  // Null if the stream must provide it: in a dry run, or if the data asks for more than the script has.
  const Operand* temporary(tops_dtype dtype, const Dims& shape);
  Depth depth() const { return depth_; }
  void return_to(Depth depth) { depth_ = depth; }

  // Null in a dry run, or if the calls have left the script.
  const Choice* recall(const tops_op& op, tops_pass pass);
  // Returns what `forget` takes, should the choice decline.
  size_t note(const Choice& choice);
  void forget(size_t noted);

  SlotStack slots;  // it grows in dry runs
  Progress progress;

 private:
  struct Temporary {
    Operand operand;
    Dims shape;
    Dims strides;
  };

  Script* written_ = nullptr;
  const Script* followed_ = nullptr;
  const Operand* scratch_ = nullptr;
  int64_t offset_ = 0;
  Depth depth_;
  size_t next_choice_ = 0;
  std::vector<Temporary> temporaries_;
};

}  // namespace tops
