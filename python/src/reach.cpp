#include "reach.h"

#include <frameobject.h>

#include <algorithm>
#include <span>

#include "tensor.h"

namespace tops::python {
namespace {

// A data set in a list must not slow every call down.
constexpr Py_ssize_t kMaxEntries = 10'000;
constexpr size_t kMaxReferents = 256;
constexpr size_t kFew = 16;

bool has_instance_dict(nb::handle object) {
  constexpr unsigned long kManagedDict = 1 << 4;  // Python 3.10 has no name for it
  PyTypeObject* type = Py_TYPE(object.ptr());
  return type->tp_dictoffset != 0 || PyType_HasFeature(type, kManagedDict) != 0;
}

bool is_shared_by_all(nb::handle object) {
  return PyType_Check(object.ptr()) || PyModule_Check(object.ptr()) || PyFrame_Check(object.ptr());
}

bool is_foreign_array(nb::handle object) {
  static PyObject* const dlpack = PyUnicode_InternFromString("__dlpack__");
  return PyObject_CheckBuffer(object.ptr()) != 0 || _PyType_Lookup(Py_TYPE(object.ptr()), dlpack) != nullptr;
}

// What the garbage collector sees in the object: its `__dict__` and slots, a generator's variables, and so
// on.
std::vector<nb::object> referents(nb::handle object, size_t limit) {
  struct Found {
    std::vector<nb::object> objects;
    size_t limit;
  } found = {{}, limit};
  if (PyObject_IS_GC(object.ptr()) == 0 || is_shared_by_all(object)) return {};
  // Python may have put off making it.
  if (has_instance_dict(object)) {
    nb::object attributes = nb::steal(PyObject_GenericGetDict(object.ptr(), nullptr));
    attributes.is_valid() ? found.objects.push_back(std::move(attributes)) : PyErr_Clear();
  }
  const visitproc visit = [](PyObject* each, void* context) {
    Found& own = *static_cast<Found*>(context);
    if (each != nullptr) own.objects.push_back(nb::borrow(each));
    return static_cast<int>(own.objects.size() >= own.limit);
  };
  Py_TYPE(object.ptr())->tp_traverse(object.ptr(), visit, &found);
  return std::move(found.objects);
}

}  // namespace

Reachable::Reachable(nb::handle root) : budget_(kMaxEntries) {
  queue_.reserve(kFew);
  entries_.reserve(kFew);
  enqueue(root);
  for (size_t next = 0; next < queue_.size() && budget_ > 0; ++next) scan(queue_[next]);
}

void Reachable::enqueue(nb::handle object) {
  --budget_;
  if (!object.is_valid() || as_tensor(object) != nullptr) return;
  if (PyObject_IS_GC(object.ptr()) == 0) {
    if (PyObject_CheckBuffer(object.ptr()) != 0) arrays_.push_back(nb::borrow(object));
  } else if (!is_shared_by_all(object) && seen_.insert(object.ptr()).second) {
    queue_.push_back(nb::borrow(object));
  }
}

void Reachable::note(nb::handle key, nb::handle value) {
  entries_.push_back({nb::borrow(key), nb::borrow(value)});
  enqueue(value);
}

// An imported function is left out, since it would lead through whole libraries.
void Reachable::note_globals(nb::handle globals, nb::handle code) {
  const auto* own = reinterpret_cast<PyCodeObject*>(code.ptr());
  for (const nb::handle name : nb::borrow<nb::tuple>(own->co_names)) {
    PyObject* const value = PyDict_GetItem(globals.ptr(), name.ptr());
    if (value == nullptr || !PyFunction_Check(value) || globals.is(PyFunction_GetGlobals(value)))
      note(name, value);
  }
  for (const nb::handle constant : nb::borrow<nb::tuple>(own->co_consts)) {
    if (PyCode_Check(constant.ptr())) note_globals(globals, constant);
  }
}

void Reachable::scan(nb::handle object) {
  PyObject* const self = object.ptr();
  const size_t first = entries_.size();
  const auto add_holder = [&](nb::handle holder, bool is_whole) {
    holders_.push_back({nb::borrow(holder), first, entries_.size() - first, is_whole});
  };
  if (PyDict_Check(self)) {
    if (PyDict_Size(self) > budget_) return;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(self, &position, &key, &value) != 0;) note(key, value);
    add_holder(object, true);
  } else if (PyList_Check(self)) {
    if (PyList_Size(self) > budget_) return;
    for (Py_ssize_t i = 0; i < PyList_Size(self); ++i) note({}, PyList_GetItem(self, i));
    add_holder(object, true);
  } else if (PyTuple_Check(self)) {
    if (PyTuple_Size(self) > budget_) return;
    for (Py_ssize_t i = 0; i < PyTuple_Size(self); ++i) enqueue(PyTuple_GetItem(self, i));
  } else if (PyCell_Check(self)) {
    note({}, PyCell_GET(self));
    add_holder(object, true);
  } else if (PyFunction_Check(self)) {
    enqueue(PyFunction_GetClosure(self));
    enqueue(PyFunction_GetDefaults(self));
    note_globals(PyFunction_GetGlobals(self), PyFunction_GetCode(self));
    add_holder(PyFunction_GetGlobals(self), false);
  } else if (is_foreign_array(object)) {
    arrays_.push_back(nb::borrow(object));
  } else {
    for (const nb::object& each : referents(object, kMaxReferents)) enqueue(each);
  }
}

class Reachable::Rollback {
 public:
  Rollback(const Reachable& reach, const Test& is_lost, bool keeps_additions)
      : reach_(reach), is_lost_(is_lost), keeps_additions_(keeps_additions) {}

  bool run() {
    for (const Holder& holder : reach_.holders_) {
      const std::span entries = std::span(reach_.entries_).subspan(holder.first, holder.count);
      PyObject* const object = holder.object.ptr();
      if (PyDict_Check(object)) {
        undo_in_dict(holder, entries);
      } else if (PyList_Check(object)) {
        undo_in_list(nb::borrow<nb::list>(object), entries);
      } else if (must_undo(PyCell_GET(object), entries[0].value)) {
        PyCell_Set(object, entries[0].value.ptr());
      }
    }
    return has_undone_;
  }

 private:
  // What was there before is a holder in its own right.
  bool holds_lost(nb::handle value) const {
    std::vector<nb::object> pending = {nb::borrow(value)};
    std::unordered_set<PyObject*> seen;
    while (!pending.empty() && std::ssize(seen) < kMaxEntries) {
      const nb::object each = std::move(pending.back());
      pending.pop_back();
      if (is_lost_(each)) return true;
      if (reach_.has(each) || PyFunction_Check(each.ptr()) || !seen.insert(each.ptr()).second) continue;
      std::ranges::move(referents(each, kMaxEntries), std::back_inserter(pending));
    }
    return false;
  }

  bool must_undo(nb::handle now, nb::handle before) {
    if (!now.is_valid() || now.is(before)) return false;
    const bool is_addition = !before.is_valid() ||
                             !(is_foreign_array(before) || PyTuple_Check(before.ptr()) || reach_.has(before));
    const bool must = !(keeps_additions_ && is_addition) && holds_lost(now);
    has_undone_ = has_undone_ || must;
    return must;
  }

  void undo_in_dict(const Holder& holder, std::span<const Entry> entries) {
    const nb::dict before;
    nb::list keys = holder.is_whole ? nb::list(checked(PyDict_Keys(holder.object.ptr()))) : nb::list();
    for (const Entry& entry : entries) {
      if (entry.value.is_valid()) before[entry.key] = entry.value;
      if (!holder.is_whole) keys.append(entry.key);
    }
    for (const nb::handle key : keys) {
      const nb::handle old = PyDict_GetItem(before.ptr(), key.ptr());
      if (!must_undo(PyDict_GetItem(holder.object.ptr(), key.ptr()), old)) continue;
      if (old.is_valid()) {
        holder.object[key] = old;
      } else {
        nb::del(holder.object[key]);
      }
    }
  }

  // Where items have moved, as in a queue, no place says what an item replaced. Then all of them go back.
  void undo_in_list(const nb::list& list, std::span<const Entry> entries) {
    std::unordered_set<PyObject*> old_items;
    nb::list before;
    for (const Entry& entry : entries) {
      old_items.insert(entry.value.ptr());
      before.append(entry.value);
    }
    nb::list after;
    bool has_lost = false;
    bool has_moved = list.size() < entries.size();
    for (size_t i = 0; i < list.size(); ++i) {
      const nb::object item = list[i];
      const nb::handle old = i < entries.size() ? nb::handle(entries[i].value) : nb::handle();
      has_moved = has_moved || (old.is_valid() && !item.is(old) && old_items.contains(item.ptr()));
      const bool is_lost = must_undo(item, old);
      has_lost = has_lost || is_lost;
      if (const nb::handle kept = is_lost ? old : nb::handle(item); kept.is_valid()) after.append(kept);
    }
    if (has_lost && PyList_SetSlice(list.ptr(), 0, PY_SSIZE_T_MAX, (has_moved ? before : after).ptr()) != 0)
      throw nb::python_error();
  }

  const Reachable& reach_;
  const Test& is_lost_;
  bool keeps_additions_;
  bool has_undone_ = false;
};

bool Reachable::undo(const Test& is_lost, bool keeps_additions) const {
  return Rollback(*this, is_lost, keeps_additions).run();
}

}  // namespace tops::python
