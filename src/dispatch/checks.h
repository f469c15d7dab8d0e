// The checks that forward and backward calls share. Those on every call's path are inline.
#pragma once

#include "dispatch/calls.h"
#include "dispatch/frame.h"
#include "layout/overlap.h"

namespace tops {

// One of a call's arrays, with the words that name its entries.
struct Role {
  const char* noun;  // "input", "the gradient of output"
  const Slots& slots;
  const Operands& operands;
};

// "input 'x'", in a message.
struct Entry {
  const Role& role;
  int index;
};
void append_to(std::string& text, const Entry& entry);

// How many entries the frame needs for a caller's array. Fails if that has a tensor where the op has no slot.
template <class T> int entry_count(const Slots& slots, Given<T> given, const char* array) {
  require_array(given.entries, given.count, array);
  int used = given.count;
  while (used > slots.count && given.entries[used - 1] == nullptr) --used;
  if (used > slots.count && !slots.variadic) {
    fail(TOPS_ERROR_SLOTS, array, " has ", used, " entries but the op has ", slots.count, ": ",
         slots.names(slots.all));
  }
  return std::max(used, slots.count);
}

template <class T> void fill(Operands& operands, Given<T> given) {
  for (int i = 0; i < operands.size(); ++i) operands[i] = given[i];
}

inline const char* symbol_remark(const tops_operand& x) {
  return as_operand(x).is_symbol ? "; a symbol needs its graph's stream" : "";
}

// The inputs that are present are a set that the op takes.
void check_input_slots(const tops_op& op, const Role& inputs);

// Every tensor given has a type of this build.
void check_types(const tops_op& op, const Role& role);
void check_inferred_types(const Frame& frame);

// Every dense tensor given is on the stream's device, unless the op crosses devices.
void check_devices(const Frame& frame, const Role& role);

// Every tensor given has elements, may be written, and overlaps no part of itself.
void check_writable(const Role& written);

void check_shape(const Entry& entry, const Dims& expected);
void check_dtype(const Entry& entry, tops_dtype expected);

enum class InPlace { Refused, Allowed };

void check_near_pair(const Entry& written, const Entry& other, InPlace in_place);

// Fails if the two share a byte, unless they are exactly the same elements and that is allowed.
inline void check_pair(const Entry& written, const Entry& other, InPlace in_place) {
  const tops_operand* a = written.role.operands[written.index];
  const tops_operand* b = other.role.operands[other.index];
  if (a == nullptr || b == nullptr) return;
  if (as_operand(*a).begin >= as_operand(*b).end || as_operand(*b).begin >= as_operand(*a).end) return;
  check_near_pair(written, other, in_place);
}

// Checks one written entry against a whole array. `in_place` has the slots that it may be.
inline void check_against(const Entry& written, const Role& read, uint64_t in_place) {
  for (int i = 0; i < read.operands.size(); ++i) {
    check_pair(written, {read, i}, read.slots.selects(in_place, i) ? InPlace::Allowed : InPlace::Refused);
  }
}

// Whether to check a call's written array with check_list, since checking it pair by pair would be slow.
inline bool is_long_list(const Role& written) { return written.operands.size() > 8; }

// Checks the entries of `written` against each other and against all that is read. A plan's run skips it, as
// preparing the step has made the same check.
void check_list(const Frame& frame, const Role& written, std::initializer_list<const Role*> read,
                FunctionRef<InPlace(const Entry& written, const Entry& other)> in_place);

// Whether both are exactly the same elements of one device's memory.
bool is_in_place(const tops_operand& a, const tops_operand& b);

}  // namespace tops
