// The tape that a held plan has recorded for one set of sizes. It keeps the arrays from outside and the
// scalars, so it can join a wider plan, or compile its own again, with no help from Python.
#pragma once

#include "invocation.h"
#include "tape.h"

namespace tops::python {

class HeldTape {
 public:
  HeldTape(Tape tape, std::vector<ValueId> outputs);
  HeldTape(HeldTape&&) = default;
  HeldTape(const HeldTape&) = delete;

  const Stream& stream() const { return tape_.stream(); }
  // Its plan, from the cache that all the tapes of one held plan share.
  ReadyPlan plan(RecordingCache& cache) const;
  // Of the constants from outside.
  int64_t derived_bytes() const;
  // `targets` has an array or None for each output, or is empty. What is given is what is returned.
  nb::list run(RecordingCache& cache, const Invocation& invocation, const nb::tuple& targets,
               ProfileRef* profile) const;

 private:
  Tape tape_;
  std::vector<ValueId> outputs_;
};

void bind_held_tapes(nb::module_& module);

}  // namespace tops::python
