// The objects that a function can reach through its arguments, its instance, its closure and the globals that
// it names, and what they held when they were looked at.
#pragma once

#include <functional>
#include <unordered_set>
#include <vector>

#include "errors.h"

namespace tops::python {

// A breadth-first search, which stops after a bounded number of entries. It runs no Python code.
class Reachable {
 public:
  using Test = std::function<bool(nb::handle)>;

  explicit Reachable(nb::handle root);

  bool has(nb::handle container) const { return seen_.contains(container.ptr()); }
  // Those of other libraries.
  const std::vector<nb::object>& arrays() const { return arrays_; }
  // Undoes each store of a lost value, or of a new object that holds one. A lost value is a symbol that will
  // never get elements. With `keeps_additions`, it undoes only the stores that replaced an array, a tuple, a
  // list or a dict. Returns whether it undid any.
  bool undo(const Test& is_lost, bool keeps_additions) const;

 private:
  // A dict, a list or a closure's cell, and its range of entries.
  struct Holder {
    nb::object object;
    size_t first;
    size_t count;
    bool is_whole;  // of the globals, only those that a function names are noted
  };
  struct Entry {
    nb::object key;    // in a dict
    nb::object value;  // invalid if there was none
  };
  class Rollback;

  void enqueue(nb::handle object);
  void note(nb::handle key, nb::handle value);
  void scan(nb::handle object);
  void note_globals(nb::handle globals, nb::handle code);

  std::vector<nb::object> queue_;
  std::unordered_set<PyObject*> seen_;
  std::vector<nb::object> arrays_;
  std::vector<Holder> holders_;
  std::vector<Entry> entries_;
  Py_ssize_t budget_;
};

}  // namespace tops::python
