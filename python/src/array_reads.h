// The arrays that the ops on one tape read. Those ops run later than Python called them, and Python may
// change an array meanwhile. So each is either copied, or watched: a change to it is then an error.
#pragma once

#include <unordered_map>

#include "contents.h"
#include "tape.h"

namespace tops::python {

class ArrayReads {
 public:
  // `exposed` is the memory that the function is known to have another library's array for.
  ArrayReads(Tape& tape, const std::vector<AddressRange>& exposed) : tape_(tape), exposed_(exposed) {}

  // Of a small array, as it is now. The array is kept too, so that no other takes its address.
  ValueId add_snapshot(const tops_tensor* array);
  // The array must stay good for as long as the tape. Only on the CPU can it be watched, and a constant need
  // not be.
  ValueId add_watched(TensorRef array, Memory memory);

  // These fail if a watched array has changed.
  void check(ValueId value) const;
  void check_all() const;
  // Before an op of the trace writes these elements.
  void check_overlapping(const tops_tensor* x) const;
  // After an op of the trace has written these elements.
  void note_write(const tops_tensor* written);
  // After this has been added to `exposed`.
  void note_exposed(const AddressRange& range);

 private:
  void watch(ValueId value, Memory memory);
  // The last value that was added for an array of this address and size, or kNoValue.
  ValueId& latest(const tops_tensor* array);

  Tape& tape_;
  const std::vector<AddressRange>& exposed_;
  std::unordered_map<intptr_t, ValueId> by_address_;
  std::unordered_map<ValueId, Fingerprint> watches_;
  std::vector<std::pair<AddressRange, ValueId>> ranges_;  // of the watches
};

}  // namespace tops::python
