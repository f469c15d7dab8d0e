#include "arguments.h"

#include <algorithm>
#include <cstring>

#include "operand.h"
#include "peer_streams.h"
#include "values.h"

namespace tops::python {
namespace {

constexpr std::array<const char*, kOptionCount> kOptionNames = {
    "out", "want", "backend", "order", "stream", "grads", "inputs", "outputs", "accumulate"};

Stream read_stream(nb::handle object) {
  if (!nb::isinstance<Stream>(object) || !nb::inst_ready(object)) {
    fail(TOPS_ERROR_ARGUMENT, "expected a tensorops.Stream, not " + class_name(object));
  }
  return *nb::inst_ptr<Stream>(object);
}

bool is_immutable(nb::handle value) {
  if (PyTuple_CheckExact(value.ptr()))
    return std::all_of(value.begin(), value.end(),
                       [](nb::handle item) { return PyLong_CheckExact(item.ptr()); });
  return value.is_none() || PyBool_Check(value.ptr()) || PyLong_CheckExact(value.ptr()) ||
         PyFloat_CheckExact(value.ptr()) || PyUnicode_CheckExact(value.ptr());
}

// An error in `read` is said to be that keyword's.
template <class Read> void read_keyword(const Callee& callee, nb::handle name, Read read) {
  try {
    read();
  } catch (nb::python_error& error) {
    fail_within(error, callee.name() + std::string(": ") + nb::repr(name).c_str());
  }
}

// Its index, or -1.
int integer_attribute(const tops_op* op, std::string_view name) {
  for (int i = 0; const tops_attr_info* info = tops_op_attr(op, i); ++i) {
    if (info->type == TOPS_ATTR_INT && info->name == name) return i;
  }
  return -1;
}

}  // namespace

Slots::Slots(const tops_op* op, decltype(&tops_op_input) slot_at) {
  while (const tops_slot_info* info = slot_at(op, count())) {
    infos.push_back(info);
    variadic = (info->flags & TOPS_SLOT_VARIADIC) != 0;
    if ((info->flags & TOPS_SLOT_OPTIONAL) == 0) required_count = count();
  }
}

std::string Slots::label(int entry) const {
  if (slot_of(entry) >= count()) return std::to_string(entry);
  const std::string name = std::string("'") + infos[slot_of(entry)]->name + "'";
  return has(entry, TOPS_SLOT_VARIADIC) ? name + "[" + std::to_string(entry - slot_of(entry)) + "]" : name;
}

uint64_t Slots::mask_of(nb::handle names) const {
  uint64_t mask = 0;
  for (const nb::handle item : is_sequence(names) ? nb::tuple(names) : nb::make_tuple(names)) {
    const char* name = read_text(item);
    int slot = 0;
    while (slot < count() && std::strcmp(infos[slot]->name, name) != 0) ++slot;
    if (slot == count()) {
      std::string known;
      for (const tops_slot_info* info : infos) known.append(known.empty() ? "" : ", ").append(info->name);
      fail(TOPS_ERROR_NOT_FOUND, std::string("no slot is called '") + name + "'; there are: " + known);
    }
    mask |= uint64_t{1} << slot;
  }
  return mask;
}

Callee::Callee(const tops_op* op, tops_pass pass)
    : inputs(op, tops_op_input), outputs(op, tops_op_output), op_(op) {
  // A later entry replaces an earlier one, so the op's own names win.
  for (int i = 0; i < (pass == TOPS_FORWARD ? kGrads : kOptionCount); ++i)
    add_keyword(kOptionNames[i], {Kind::Option, i});
  for (int i = 0; pass == TOPS_FORWARD && i < inputs.count(); ++i)
    add_keyword(inputs.infos[i]->name, {Kind::Input, i});
  const int seed = integer_attribute(op, "seed");
  // attention's offset is that of its diagonal.
  const bool has_stream = seed >= 0 && std::strcmp(tops_op_describe(op)->name, "attention") != 0;
  const int offset = has_stream ? integer_attribute(op, "offset") : -1;
  for (int i = 0; i < tops_op_describe(op)->attr_count; ++i)
    add_keyword(tops_op_attr(op, i)->name, {i == seed || i == offset ? Kind::Seed : Kind::Attribute, i});
}

void Callee::add_keyword(const char* name, Keyword keyword) {
  positions_[name] = keywords_.size();
  if (nb::module_::import_("keyword").attr("iskeyword")(name).is(Py_True)) {
    positions_[(std::string(name) + "_").c_str()] = keywords_.size();
  }
  keywords_.push_back(keyword);
}

Operands::~Operands() {
  for (tops_tensor* handle : handles_) tops_tensor_release(handle);
}

void Operands::grow(int count) { handles_.grow(std::max(count, 0)); }

void Operands::set(int entry, nb::handle object, const tops_stream* stream) {
  grow(entry + 1);
  if (object.is_none()) return;
  try {
    if (TensorRef loan = is_traced_ ? nullptr : loans_.borrow(object)) {
      borrowed_.push_back({entry, object});
      handles_[entry] = loan.release();
    } else {
      set_owned(entry, object, stream);
    }
  } catch (nb::python_error& error) {
    fail_within(error, label(entry));
  }
}

void Operands::own_loans(const tops_stream* stream) {
  for (const auto& [entry, object] : std::exchange(borrowed_, {})) {
    const TensorRef loan = replace(entry, nullptr);
    set_owned(entry, object, stream);
  }
}

void Operands::set_owned(int entry, nb::handle object, const tops_stream* stream) {
  handles_[entry] = read_operand(object, stream).release();
  if (!is_traced_ && is_kept_by_owner(object, handles_[entry], stream)) {
    // Queued work holds no memory that has no release function.
    TensorRef unheld = wrap_again(handles_[entry], tops_tensor_dtype(handles_[entry]), nullptr, nullptr);
    imports_.push_back(replace(entry, std::move(unheld)));
  }
  if (!is_traced_ || is_number(object)) return;
  objects_.grow(handles_.size());
  objects_[entry] = nb::borrow(object);
}

void Operands::set_result(int entry, Tensor tensor) {
  replace(entry, retain(tensor.get()));
  objects_.grow(handles_.size());
  objects_[entry] = to_python(std::move(tensor));
}

void Operands::set_from(int first, nb::handle objects, const tops_stream* stream) {
  if (!objects.is_valid()) return;
  const auto set_next = [&](nb::handle item) {
    grow(first + 1);
    objects_.grow(handles_.size());
    if (!item.is_none()) objects_[first] = nb::borrow(item);
    set(first++, item, stream);
  };
  if (!is_sequence(objects)) return set_next(objects);
  // A tuple, since reading an operand runs Python code that could change a list.
  for (const nb::handle item : nb::tuple(objects)) set_next(item);
}

nb::object Operands::result(int entry) {
  if (entry < static_cast<int>(objects_.size()) && objects_[entry].is_valid()) return objects_[entry];
  if (handles_[entry] == nullptr) return nb::none();
  return to_python(TensorRef(std::exchange(handles_[entry], nullptr)));
}

Arguments::Arguments(Callee& callee, PyObject* const* values, PyObject* names, bool is_traced) {
  Callee::Settings<nb::handle> settings;
  for (Py_ssize_t i = 0; names != nullptr && i < PyTuple_GET_SIZE(names); ++i) {
    PyObject* name = PyTuple_GET_ITEM(names, i);
    read_keyword(callee, name, [&] {
      if (add_argument(callee, name, values[i])) settings.push_back({name, values[i]});
    });
  }
  find_command(callee, settings, is_traced);
}

bool Arguments::add_argument(const Callee& callee, PyObject* name, nb::handle value) {
  PyObject* position = PyDict_GetItem(callee.positions_.ptr(), name);
  if (position == nullptr) return true;
  const auto [kind, index] = callee.keywords_[PyLong_AsSize_t(position)];
  if (kind == Callee::Kind::Attribute || kind == Callee::Kind::Seed) return true;
  if (value.is_none()) return false;
  if (kind == Callee::Kind::Input) {
    named_inputs.emplace_back(index, value);
    return false;
  }
  options_[index] = value;
  if (index == kStream) stream_ = read_stream(value);
  return index == kBackend || index == kOrder;
}

void Arguments::add_setting(const Callee& callee, nb::handle name, nb::handle value) {
  PyObject* position = PyDict_GetItem(callee.positions_.ptr(), name.ptr());
  if (position == nullptr) return attributes_.add(read_text(name), TOPS_ATTR_NONE, value);
  const auto [kind, index] = callee.keywords_[PyLong_AsSize_t(position)];
  if (kind == Callee::Kind::Option)
    return index == kBackend ? attributes_.set_backend(value) : attributes_.set_order(value);
  const tops_attr_info& info = *tops_op_attr(callee.op_, index);
  // NumPy gives None meanings of its own: `axis=None` flattens.
  if (value.is_none() && info.default_value != nullptr)
    fail(TOPS_ERROR_ARGUMENT, "it cannot be None; leave it out for its default");
  kind == Callee::Kind::Seed ? attributes_.add_seed(info.name, value)
                             : attributes_.add(info.name, info.type, value);
}

void Arguments::find_command(Callee& callee, const Callee::Settings<nb::handle>& settings, bool is_traced) {
  const auto is_same = [](const auto& given, const auto& last) {
    return given[0].is(last[0]) && given[1].is(last[1]);
  };
  if (!is_traced && callee.last_command_ && std::ranges::equal(settings, callee.last_settings_, is_same)) {
    command_ = callee.last_command_;
    return;
  }
  for (const auto& setting : settings)
    read_keyword(callee, setting[0], [&] { add_setting(callee, setting[0], setting[1]); });
  if (is_traced && !attributes_.has_default_order())
    fail(TOPS_ERROR_UNSUPPORTED,
         callee.name() +
             std::string(": 'order' must be 'C' inside compile and grad, which choose layouts themselves"));
  command_ = callee.commands_.get(callee.name(), attributes_);
  if (!std::ranges::all_of(settings, [](const auto& setting) {
        return PyUnicode_CheckExact(setting[0].ptr()) && is_immutable(setting[1]);
      }))
    return;
  Callee::Settings<nb::object> kept;
  for (const auto& [name, value] : settings) kept.push_back({nb::borrow(name), nb::borrow(value)});
  callee.last_settings_ = std::move(kept);
  callee.last_command_ = command_;
}

Stream Arguments::stream_for(std::span<Operands* const> groups) const {
  const tops_device* device = stream_.handle ? tops_stream_device(stream_.handle.get()) : nullptr;
  for (const Operands* operands : groups) {
    for (int i = 0; i < operands->size() && is_cpu(device); ++i) device = tops_tensor_device((*operands)[i]);
  }
  if (is_cpu(device)) return stream_.handle ? stream_ : default_stream(nullptr);
  for (Operands* operands : groups) operands->own_loans(named_stream());
  return stream_.handle ? stream_ : default_stream(device);
}

}  // namespace tops::python
