#include "tree.h"

namespace tops::python {
namespace {

bool is_dict(nb::handle node) { return PyDict_Check(node.ptr()); }

void collect(nb::handle node, nb::list& found) {
  if (!is_branch(node)) return found.append(node);
  const Branch branch(node);
  for (const nb::handle child : branch.children) collect(child, found);
}

nb::list leaves(nb::handle tree) {
  nb::list found;
  collect(tree, found);
  return found;
}

nb::object rebuild_from(nb::handle node, const nb::list& leaves, size_t& next) {
  if (!is_branch(node)) {
    if (next == leaves.size()) fail(TOPS_ERROR_ARGUMENT, "a list or a dict changed while it was being read");
    return leaves[next++];
  }
  const Branch branch(node);
  nb::list children;
  for (const nb::handle child : branch.children) children.append(rebuild_from(child, leaves, next));
  if (PyList_CheckExact(node.ptr())) return children;
  if (PyTuple_CheckExact(node.ptr())) return nb::tuple(children);
  if (!is_dict(node)) return node.attr("_make")(children);
  // The constructors of dict's subclasses differ, but all can be copied.
  nb::object made =
      PyDict_CheckExact(node.ptr()) ? nb::dict() : nb::module_::import_("copy").attr("copy")(node);
  for (size_t i = 0; i < branch.keys.size(); ++i) made[branch.keys[i]] = children[i];
  return made;
}

nb::object rebuild(nb::handle tree, const nb::list& leaves) {
  size_t next = 0;
  return rebuild_from(tree, leaves, next);
}

}  // namespace

bool is_branch(nb::handle node) {
  if (PyTuple_Check(node.ptr())) return PyTuple_CheckExact(node.ptr()) || nb::hasattr(node.type(), "_make");
  return PyList_CheckExact(node.ptr()) || is_dict(node);
}

Branch::Branch(nb::handle node)
    : keys(is_dict(node) ? nb::tuple(checked(PyMapping_Keys(node.ptr()))) : nb::tuple()),
      children(is_dict(node) ? nb::tuple(checked(PyMapping_Values(node.ptr()))) : nb::tuple(node)) {
  if (keys.size() > children.size()) fail(TOPS_ERROR_ARGUMENT, "a dict has more keys than values");
  if (Py_EnterRecursiveCall(" in nested tuples, lists or dicts") != 0) throw nb::python_error();
}

void bind_trees(nb::module_& module) {
  module.def("leaves", leaves, nb::arg("tree").none());
  module.def("rebuild", rebuild, nb::arg("tree").none(), nb::arg("leaves"));
}

}  // namespace tops::python
