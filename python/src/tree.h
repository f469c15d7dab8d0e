// Trees: tuples, lists and mappings, nested to any depth. Whatever else they hold is a leaf.
#pragma once

#include "errors.h"

namespace tops::python {

bool is_branch(nb::handle node);

// A branch that is being walked. It throws a RecursionError for one that holds itself.
class Branch {
 public:
  explicit Branch(nb::handle node);
  Branch(const Branch&) = delete;
  Branch& operator=(const Branch&) = delete;
  ~Branch() { Py_LeaveRecursiveCall(); }

  // Tuples, since reading a leaf runs Python code that could change a list. Only a mapping has keys.
  const nb::tuple keys;
  const nb::tuple children;
};

// Whether a running function has been given this object instead of the one that its caller passed.
bool is_substitute(nb::handle object);

void bind_trees(nb::module_& module);

}  // namespace tops::python
