#include "dispatch/checks.h"

#include <vector>

namespace tops {
namespace {

constexpr const char* kTooIntricate = ": the strides are too intricate to rule it out";

const Operand& operand_at(const Entry& entry) { return as_operand(*entry.role.operands[entry.index]); }

bool same_memory_space(const Operand& a, const Operand& b) {
  return a.device == b.device && (a.device->has_addresses || a.data == b.data);
}

[[noreturn]] void refuse_mask(const tops_op& op, uint64_t present) {
  std::string legal;
  for (int i = 0; i < op.info.input_mask_count; ++i) {
    legal += concat(i == 0 ? "" : " or ", op.inputs.names(op.info.input_masks[i]));
  }
  fail(TOPS_ERROR_SLOTS, "the inputs given are ", op.inputs.names(present), " but must be ", legal);
}

void check_complex(const tops_op& op, const Entry& entry, tops_dtype dtype) {
  if (is_complex(dtype) && !op.has(TOPS_OP_TAKES_COMPLEX))
    fail(TOPS_ERROR_TYPE, entry, " is ", dtype_name(dtype), ", and this op takes no complex numbers");
}

void check_enabled(const tops_op& op, const Entry& entry, tops_dtype dtype) {
  if (is_storage(dtype) && !op.has(TOPS_OP_TAKES_STORAGE_TYPES)) {
    fail(TOPS_ERROR_TYPE, entry, " is ", dtype_name(dtype), ", which only cast and copy take");
  }
  check_complex(op, entry, dtype);
  if (!is_enabled(dtype)) {
    fail(TOPS_ERROR_TYPE, entry, " is ", dtype_name(dtype),
         ", which this build leaves out (TENSOROPS_DTYPES)");
  }
}

}  // namespace

void append_to(std::string& text, const Entry& entry) {
  text += concat(entry.role.noun, " '", entry.role.slots.name(entry.index), "'");
}

void check_input_slots(const tops_op& op, const Role& inputs) {
  const int count = inputs.operands.size();
  uint64_t present = 0;
  for (int i = 0; i < count; ++i) {
    const bool inside_list = i >= op.inputs.count - 1 && i < count - 1;
    if (inputs.operands[i] != nullptr) {
      present |= bit(op.inputs.slot_of(i));
      check_complex(op, {inputs, i}, inputs.operands[i]->dtype);  // of scalars and nested calls too
    } else if (inside_list || op.inputs.selects(op.inputs.required, i)) {
      fail(TOPS_ERROR_SLOTS, Entry{inputs, i}, " is required but is missing");
    }
  }
  const std::span legal(op.info.input_masks, op.info.input_mask_count);
  if (!legal.empty() && std::ranges::find(legal, present) == legal.end()) refuse_mask(op, present);
}

void check_types(const tops_op& op, const Role& role) {
  for (int i = 0; i < role.operands.size(); ++i) {
    const tops_operand* x = role.operands[i];
    if (x != nullptr && !is_scalar(*x)) check_enabled(op, {role, i}, x->dtype);
  }
}

void check_devices(const Frame& frame, const Role& role) {
  if (frame.def.has(TOPS_OP_CROSSES_DEVICES)) return;
  for (int i = 0; i < role.operands.size(); ++i) {
    if (!frame.is_foreign(role.operands[i])) continue;
    fail(TOPS_ERROR_DEVICE, Entry{role, i}, " is on ", operand_at({role, i}).device->name,
         " but the stream is on ", frame.stream.device().name, "; move it with copy");
  }
}

void check_inferred_types(const Frame& frame) {
  const Role outputs{"output", frame.def.outputs, frame.out};
  for (int i = 0; i < frame.output_count; ++i)
    check_enabled(frame.def, {outputs, i}, frame.output_inferences[i].dtype);
}

void check_writable(const Role& written) {
  for (int i = 0; i < written.operands.size(); ++i) {
    if (written.operands[i] == nullptr) continue;
    const Entry entry{written, i};
    const Operand& x = operand_at(entry);
    if (!is_dense(x)) {
      fail(TOPS_ERROR_SLOTS, entry, " is ", is_scalar(x) ? "a scalar" : "shape-only",
           " and cannot be written");
    }
    if (x.read_only) fail(TOPS_ERROR_ARGUMENT, entry, " is read-only");
    const Overlap found = x.contiguous ? Overlap::No : self_overlap(x);
    if (found == Overlap::No) continue;
    fail(TOPS_ERROR_OVERLAP, entry, found == Overlap::Yes ? " overlaps" : " may overlap", " itself (shape ",
         shape_of(x), ", strides ", strides_of(x), ")", found == Overlap::Yes ? "" : kTooIntricate);
  }
}

void check_shape(const Entry& entry, const Dims& expected) {
  const Operand& x = operand_at(entry);
  if (!has_shape(x, expected)) {
    fail(TOPS_ERROR_SHAPE, entry, " has shape ", shape_of(x), " but must have ", expected);
  }
}

void check_dtype(const Entry& entry, tops_dtype expected) {
  const tops_dtype dtype = operand_at(entry).dtype;
  if (dtype != expected) {
    fail(TOPS_ERROR_TYPE, entry, " is ", dtype_name(dtype), " but must be ", dtype_name(expected));
  }
}

void check_list(const Frame& frame, const Role& written, std::initializer_list<const Role*> read,
                FunctionRef<InPlace(const Entry& written, const Entry& other)> in_place) {
  if (Workspace::phase_of(frame.workspace) == Phase::Replay) return;
  std::vector<Entry> entries;
  std::vector<Footprint> list;
  const auto add = [&](const Role& role) {
    for (int i = 0; i < role.operands.size(); ++i) {
      if (role.operands[i] == nullptr) continue;
      const Operand& x = as_operand(*role.operands[i]);
      if (x.count == 0 || !is_dense(x)) continue;
      list.push_back({&x, x.device->has_addresses ? 0 : reinterpret_cast<uintptr_t>(x.data), x.begin, x.end,
                      &role == &written, role.slots.slot_of(i), static_cast<int>(entries.size())});
      entries.push_back({role, i});
    }
  };
  add(written);
  for (const Role* role : read) add(*role);
  for_each_near_pair(list, [&](const Footprint& a, const Footprint& b) {
    check_near_pair(entries[a.index], entries[b.index], in_place(entries[a.index], entries[b.index]));
  });
}

bool is_in_place(const tops_operand& a, const tops_operand& b) {
  return is_dense(a) && is_dense(b) && same_memory_space(as_operand(a), as_operand(b)) && same_elements(a, b);
}

void check_near_pair(const Entry& written, const Entry& other, InPlace in_place) {
  const Operand& a = operand_at(written);
  const Operand& b = operand_at(other);
  if (a.count == 0 || b.count == 0 || !is_dense(b) || !same_memory_space(a, b)) return;
  if (same_elements(a, b)) {
    if (in_place == InPlace::Allowed) return;
    fail(TOPS_ERROR_OVERLAP, written, " overlaps ", other, ", and the two cannot be in place");
  }
  const Overlap found = overlap(a, b);
  if (found == Overlap::Undecided) fail(TOPS_ERROR_OVERLAP, written, " may overlap ", other, kTooIntricate);
  if (found == Overlap::Yes) {
    fail(TOPS_ERROR_OVERLAP, written, " overlaps ", other,
         in_place == InPlace::Allowed ? "; in place needs the same address, element size, shape and strides"
                                      : "");
  }
}

}  // namespace tops
