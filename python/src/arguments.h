// The arguments of a call from Python, sorted by what the registry says of the op.
#pragma once

#include <array>

#include "commands.h"
#include "operand.h"
#include "small_vector.h"
#include "stream.h"
#include "tensor.h"

namespace tops::python {

// An op's inputs or its outputs. A variadic last slot has many entries.
struct Slots {
  Slots(const tops_op* op, decltype(&tops_op_input) slot_at);

  int count() const { return static_cast<int>(infos.size()); }
  int slot_of(int entry) const { return variadic ? std::min(entry, count() - 1) : entry; }
  bool has(int entry, uint32_t flag) const {
    return slot_of(entry) < count() && (infos[slot_of(entry)]->flags & flag) != 0;
  }
  std::string label(int entry) const;
  // The mask for one name, or for a sequence of them.
  uint64_t mask_of(nb::handle names) const;

  std::vector<const tops_slot_info*> infos;
  bool variadic = false;
  int required_count = 0;  // up to the last slot that is not optional
};

// The keywords that every op takes. The first five serve both passes.
enum Option { kOut, kWant, kBackend, kOrder, kStream, kGrads, kInputs, kOutputs, kAccumulate, kOptionCount };

// One pass of one op.
class Callee {
 public:
  Callee(const tops_op* op, tops_pass pass);

  const char* name() const { return tops_op_describe(op_)->name; }

  const Slots inputs;
  const Slots outputs;

 private:
  friend class Arguments;

  enum class Kind { Option, Input, Attribute, Seed };
  struct Keyword {
    Kind kind;
    int index;
  };

  // Keywords that make the command, and their values.
  template <class Object> using Settings = SmallVector<std::array<Object, 2>>;

  void add_keyword(const char* name, Keyword keyword);

  const tops_op* op_;
  std::vector<Keyword> keywords_;
  nb::dict positions_;  // of each name in keywords_
  CommandCache commands_;
  // Most calls pass the very objects that the last one did. These are kept only if they cannot change.
  Settings<nb::object> last_settings_;
  CommandRef last_command_;
};

// The handles for one array of the C API, beside the objects that they came from.
class Operands {
 public:
  // A trace needs the object of every entry.
  Operands(const char* role, const Slots& slots, bool is_traced)
      : role_(role), slots_(slots), is_traced_(is_traced) {}
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;
  ~Operands();

  int32_t size() const { return static_cast<int32_t>(handles_.size()); }
  tops_tensor** data() { return handles_.data(); }
  const tops_tensor* operator[](int entry) const { return entry < size() ? handles_[entry] : nullptr; }

  // Invalid if there is none.
  nb::handle object(int entry) const {
    return entry < std::ssize(objects_) ? nb::handle(objects_[entry]) : nb::handle();
  }
  std::string label(int entry) const { return std::string(role_).append(" ").append(slots_.label(entry)); }

  // Exchanges the entry's handle.
  TensorRef replace(int entry, TensorRef handle) {
    return TensorRef(std::exchange(handles_[entry], handle.release()));
  }
  // Sets an entry that was null, as the library does.
  void set_result(int entry, Tensor tensor);
  void grow(int count);
  void set(int entry, nb::handle object, const tops_stream* stream);
  // Sets entries from `first` on, from one operand or a sequence of them.
  void set_from(int first, nb::handle objects, const tops_stream* stream);
  // The object that was given for this entry, else the tensor that the library made, else None.
  nb::object result(int entry);
  // The objects that `set_from` was given, with an invalid one for each None.
  const SmallVector<nb::object>& objects() const { return objects_; }
  // Makes each handle keep its memory alive, as work that is queued needs.
  void own_loans(const tops_stream* stream);

 private:
  void set_owned(int entry, nb::handle object, const tops_stream* stream);

  const char* role_;
  const Slots& slots_;
  bool is_traced_;
  SmallVector<tops_tensor*> handles_;
  SmallVector<nb::object> objects_;
  SmallVector<std::pair<int, nb::handle>> borrowed_;  // the entries that have a loan, and their arrays
  Loans loans_;
  std::vector<TensorRef> imports_;  // they own the memory of the handles that do not
};

class Arguments {
 public:
  // `values` holds one for each of `names`, which is a tuple or null.
  Arguments(Callee& callee, PyObject* const* values, PyObject* names, bool is_traced);

  // Invalid if absent or None.
  nb::handle option(Option which) const { return options_[which]; }
  const tops_command* command() const { return command_.get(); }
  const CommandRef& shared_command() const { return command_; }
  // For a call that is traced.
  const Attributes& attributes() const { return attributes_; }
  const tops_stream* named_stream() const { return stream_.handle.get(); }
  // The one named, else the default one of the first operand that is not on the CPU. It readies the operands
  // for that stream.
  Stream stream_for(std::span<Operands* const> groups) const;

  std::vector<std::pair<int, nb::handle>> named_inputs;

 private:
  // Returns whether the keyword is a setting instead.
  bool add_argument(const Callee& callee, PyObject* name, nb::handle value);
  void add_setting(const Callee& callee, nb::handle name, nb::handle value);
  void find_command(Callee& callee, const Callee::Settings<nb::handle>& settings, bool is_traced);

  std::array<nb::handle, kOptionCount> options_;
  Attributes attributes_;
  CommandRef command_;
  Stream stream_;
};

}  // namespace tops::python
