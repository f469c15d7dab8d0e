#include "tree.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <vector>

#include "operand.h"
#include "reach.h"
#include "values.h"

namespace tops::python {
namespace {

// The flag marks every collections.abc.Mapping. Some of those are arrays too.
bool is_mapping(nb::handle node) {
  return PyDict_Check(node.ptr()) ||
         (PyType_HasFeature(Py_TYPE(node.ptr()), Py_TPFLAGS_MAPPING) != 0 && !is_array(node));
}

// Strings, dates and objects, which have a buffer but are not meant for ops.
bool is_plain_data(nb::handle array) {
  if (as_tensor(array) != nullptr) return false;
  if (!is_numpy(array, "ndarray")) return PyBytes_Check(array.ptr());
  static TypeAttribute dtype("dtype");
  static TypeAttribute kind("kind");
  return std::string_view("SUTOMm").find(read_text(kind.get(dtype.get(array)))) != std::string_view::npos;
}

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

// The `__dict__` of an instance of a subclass of dict, or else an invalid object.
nb::object attributes_of(nb::handle node) {
  if (!PyDict_Check(node.ptr()) || PyDict_CheckExact(node.ptr())) return {};
  nb::object attributes = nb::steal(PyObject_GenericGetDict(node.ptr(), nullptr));
  if (!attributes.is_valid()) PyErr_Clear();
  return attributes;
}

// A branch like `node` with other children. Of mappings, only a dict keeps its type.
nb::object like(nb::handle node, const nb::tuple& keys, const nb::list& children) {
  if (PyList_CheckExact(node.ptr())) return children;
  if (PyTuple_CheckExact(node.ptr())) return nb::tuple(children);
  if (!is_mapping(node)) return node.attr("_make")(children);
  // The constructors of dict's subclasses differ, but all can be copied.
  const bool is_subclass = PyDict_Check(node.ptr()) && !PyDict_CheckExact(node.ptr());
  nb::object made = is_subclass ? nb::module_::import_("copy").attr("copy")(node) : nb::dict();
  // Some are their own `__dict__`, so that their keys are attributes.
  if (attributes_of(node).is(node) && PyObject_GenericSetDict(made.ptr(), made.ptr(), nullptr) != 0)
    throw nb::python_error();
  for (size_t i = 0; i < keys.size(); ++i) made[keys[i]] = children[i];
  return made;
}

nb::object rebuild_from(nb::handle node, const nb::list& leaves, size_t& next) {
  if (!is_branch(node)) {
    if (next == leaves.size()) fail(TOPS_ERROR_ARGUMENT, "a list or a dict changed while it was being read");
    return leaves[next++];
  }
  const Branch branch(node);
  nb::list children;
  for (const nb::handle child : branch.children) children.append(rebuild_from(child, leaves, next));
  return like(node, branch.keys, children);
}

nb::object rebuild(nb::handle tree, const nb::list& leaves) {
  size_t next = 0;
  return rebuild_from(tree, leaves, next);
}

bool are_identical(const nb::tuple& a, const nb::tuple& b) {
  if (a.size() != b.size()) return false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (!a[i].is(b[i])) return false;
  }
  return true;
}

// What a branch held at one time.
struct Contents {
  static Contents of(nb::handle node) {
    const Branch branch(node);
    return {nb::borrow(node), branch.keys, branch.children};
  }

  bool has_changed() const {
    const Branch now(node);
    return !are_identical(now.keys, keys) || !are_identical(now.children, children);
  }

  nb::object node;
  nb::tuple keys;
  nb::tuple children;
};

// Gives a function copies of the branches of its arguments, with other leaves, and then has the originals
// follow what it did to those. With `takes_all` it changes every leaf; else only arrays, and in no mapping
// but a dict, and an object that comes twice has one replacement.
class Substitution {
 public:
  explicit Substitution(bool takes_all) : takes_all_(takes_all) { active().push_back(this); }
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;
  ~Substitution() { std::erase(active(), this); }

  // Those whose functions have yet to return.
  static std::vector<const Substitution*>& active() {
    static auto* const all = new std::vector<const Substitution*>;
    return *all;
  }

  bool is_replacement(nb::handle object) const { return !original(object).is(object); }

  // A branch in which nothing changes is not copied.
  nb::object apply(nb::handle node, nb::handle change) {
    if (const auto found = replacements_.find(node.ptr()); found != replacements_.end())
      return nb::borrow(found->second);
    if (!enters(node))
      return takes_all_ || (is_array(node) && !is_plain_data(node)) ? note(node, change(node))
                                                                    : nb::borrow(node);
    const Branch branch(node);
    nb::list children;
    for (const nb::handle child : branch.children) children.append(apply(child, change));
    const nb::tuple given(children);
    if (are_identical(given, branch.children)) return nb::borrow(node);
    nb::object copy = like(node, branch.keys, children);
    if (PyTuple_Check(node.ptr())) return note(node, std::move(copy));
    if (const nb::object attributes = attributes_of(node); attributes.is_valid() && !attributes.is(node))
      copies_.push_back({Contents::of(attributes), Contents::of(attributes_of(copy))});
    copies_.push_back({{nb::borrow(node), branch.keys, branch.children}, {copy, branch.keys, given}});
    return note(node, std::move(copy));
  }

  // The tree with originals in the place of their replacements, and with its other arrays changed.
  nb::object restore(nb::handle node, nb::handle change) const {
    if (const auto found = originals_.find(node.ptr()); found != originals_.end())
      return found->second.second;
    if (!enters(node)) return is_array(node) ? change(node) : nb::borrow(node);
    const Branch branch(node);
    nb::list children;
    for (const nb::handle child : branch.children) children.append(restore(child, change));
    return are_identical(nb::tuple(children), branch.children) ? nb::borrow(node)
                                                               : like(node, branch.keys, children);
  }

  nb::object original(nb::handle replacement) const {
    const auto found = originals_.find(replacement.ptr());
    return found != originals_.end() ? found->second.second : nb::borrow(replacement);
  }

  bool has_changes() const {
    return std::ranges::any_of(copies_, [](const Copy& each) { return each.copy.has_changed(); });
  }

  // `given` is the function with what it was called with. What it read by another name may have been stale.
  void write_back(nb::handle given) const {
    std::erase(active(), this);
    std::optional<Reachable> reach;
    std::vector<const Copy*> changed;
    for (const Copy& each : copies_) {
      const nb::handle node = each.original.node;
      // Another kind of mapping may make its values anew at each look.
      if (is_plain(node) && each.original.has_changed()) {
        fail(TOPS_ERROR_ARGUMENT, "a " + class_name(node) +
                                      " of arrays among the arguments was changed by another name while the "
                                      "function was traced; change it through the argument");
      }
      if (!each.copy.has_changed()) continue;
      if (!reach) reach.emplace(given);
      if (reach->has(node) || is_copied_twice(node)) {
        fail(TOPS_ERROR_ARGUMENT,
             "the function changed its copy of a " + class_name(node) +
                 " among the arguments, and also has the caller's by another name, which "
                 "does not show the change; use one name for it");
      }
      changed.push_back(&each);
    }
    for (const Copy* each : changed) refill(each->original.node, Branch(each->copy.node));
  }

 private:
  struct Copy {
    Contents original;
    Contents copy;
  };

  static bool is_plain(nb::handle node) { return PyDict_Check(node.ptr()) || !is_mapping(node); }
  bool enters(nb::handle node) const { return is_branch(node) && (takes_all_ || is_plain(node)); }

  bool is_copied_twice(nb::handle node) const {
    return takes_all_ &&
           std::ranges::count_if(copies_, [&](const Copy& each) { return each.original.node.is(node); }) > 1;
  }

  nb::object note(nb::handle node, nb::object replacement) {
    originals_.try_emplace(replacement.ptr(), replacement, nb::borrow(node));
    if (!takes_all_ && !replacement.is(node)) replacements_.emplace(node.ptr(), replacement.ptr());
    return replacement;
  }

  void refill(nb::handle branch, const Branch& copy) const {
    branch.attr("clear")();
    for (size_t i = 0; i < copy.children.size(); ++i) {
      const nb::object child = original(copy.children[i]);
      if (is_mapping(branch)) {
        branch[copy.keys[i]] = child;
      } else {
        nb::borrow<nb::list>(branch).append(child);
      }
    }
  }

  bool takes_all_;
  std::vector<Copy> copies_;
  std::unordered_map<PyObject*, PyObject*> replacements_;
  std::unordered_map<PyObject*, std::pair<nb::object, nb::object>>
      originals_;  // each replacement's, after it
};

}  // namespace

bool is_branch(nb::handle node) {
  if (PyTuple_Check(node.ptr())) return PyTuple_CheckExact(node.ptr()) || nb::hasattr(node.type(), "_make");
  return PyList_CheckExact(node.ptr()) || is_mapping(node);
}

Branch::Branch(nb::handle node)
    : keys(is_mapping(node) ? nb::tuple(checked(PyMapping_Keys(node.ptr()))) : nb::tuple()),
      children(is_mapping(node) ? nb::tuple(checked(PyMapping_Values(node.ptr()))) : nb::tuple(node)) {
  if (keys.size() > children.size()) fail(TOPS_ERROR_ARGUMENT, "a dict has more keys than values");
  if (Py_EnterRecursiveCall(" in nested tuples, lists or dicts") != 0) throw nb::python_error();
}

bool is_substitute(nb::handle object) {
  return std::ranges::any_of(Substitution::active(),
                             [&](const Substitution* each) { return each->is_replacement(object); });
}

void bind_trees(nb::module_& module) {
  nb::class_<Substitution>(module, "Substitution", nb::is_final())
      .def(nb::init<bool>())
      .def("apply", &Substitution::apply, nb::arg().none(), nb::arg())
      .def("restore", &Substitution::restore, nb::arg().none(), nb::arg())
      .def("original", &Substitution::original)
      .def("has_changes", &Substitution::has_changes)
      .def("write_back", &Substitution::write_back);
  module.def("leaves", leaves, nb::arg("tree").none());
  module.def("rebuild", rebuild, nb::arg("tree").none(), nb::arg("leaves"));
}

}  // namespace tops::python
