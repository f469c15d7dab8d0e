#include "commands.h"

#include <cstring>

#include "values.h"

namespace tops::python {
namespace {

template <class T> void append(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void append_text(std::string& key, const char* text) { key.append(text, std::strlen(text) + 1); }

double read_real(nb::handle number) {
  const double value = PyFloat_AsDouble(number.ptr());
  if (PyErr_Occurred() == nullptr) return value;
  nb::python_error cause;
  fail_from(cause, TOPS_ERROR_ARGUMENT, "expected a float");
}

}  // namespace

// The value keeps its own kind wherever it has one, so that the library judges and words a mismatch.
void Attributes::read_value(tops_attr& attr, tops_attr_type expected, nb::handle value) {
  if (expected == TOPS_ATTR_DTYPE) {
    attr.type = TOPS_ATTR_DTYPE;
    attr.integer = read_dtype(value);
  } else if (PyUnicode_Check(value.ptr())) {
    attr.type = TOPS_ATTR_STRING;
    attr.string = read_text(value);
  } else if (const nb::object number = plain_number(value); PyBool_Check(number.ptr())) {
    attr.type = TOPS_ATTR_BOOL;
    attr.integer = number.is(Py_True) ? 1 : 0;
  } else if (expected == TOPS_ATTR_FLOAT || PyFloat_Check(number.ptr())) {
    attr.type = TOPS_ATTR_FLOAT;
    attr.real = read_real(number);
  } else if (expected == TOPS_ATTR_INTS || is_sequence(number)) {
    const std::vector<int64_t>& list = lists_.emplace_back(read_integers(number));
    attr.type = TOPS_ATTR_INTS;
    attr.list = list.data();
    attr.count = static_cast<int64_t>(list.size());
  } else if (expected == TOPS_ATTR_STRING && !is_number(number)) {
    read_text(number);  // fails, in the right words
  } else {
    attr.type = TOPS_ATTR_INT;
    attr.integer = read_integer(number);
  }
}

void Attributes::add(const char* name, tops_attr_type expected, nb::handle value) {
  tops_attr& attr =
      attrs_.emplace_back(tops_attr{sizeof(tops_attr), TOPS_ATTR_NONE, name, 0, 0, nullptr, nullptr, 0});
  if (expected != TOPS_ATTR_NONE && !value.is_none()) read_value(attr, expected, value);
  append(key_, attr.type);
  append(key_, attr.integer);
  append_text(key_, name);
  append(key_, attr.real);
  append_text(key_, attr.string != nullptr ? attr.string : "");
  append(key_, attr.count);
  for (int64_t i = 0; i < attr.count; ++i) append(key_, attr.list[i]);
}

void Attributes::add_seed(const char* name, nb::handle value) {
  const size_t position = key_.size() + sizeof(tops_attr_type);
  add(name, TOPS_ATTR_INT, value);
  if (attrs_.back().type != TOPS_ATTR_INT) return;
  (std::strcmp(name, "seed") == 0 ? seed_ : offset_) = {attrs_.back().integer, position};
}

void Attributes::append_key_without_seed(std::string& text) const {
  const size_t start = text.size();
  text += key_;
  for (const SeedPart* part : {&seed_, &offset_}) {
    if (part->value) std::memset(&text[start + part->position], 0, sizeof(int64_t));
  }
}

void Attributes::set_backend(nb::handle name) {
  constexpr tops_attr_type kBackend = -1;
  backend_ = read_text(name);
  append(key_, kBackend);
  append_text(key_, backend_);
}

CommandRef Attributes::create_command(const char* op) const {
  tops_command* created = nullptr;
  check(tops_command_create(op, attrs_.data(), static_cast<int32_t>(attrs_.size()), &created));
  const std::shared_ptr<tops_command> command(created, tops_command_release);
  if (backend_ == nullptr) return command;
  try {
    check(tops_command_with_backend(command.get(), backend_, &created));
  } catch (nb::python_error& error) {
    fail_within(error, op);
  }
  return std::shared_ptr<tops_command>(created, tops_command_release);
}

CommandRef CommandCache::get(const char* op, const Attributes& attributes) {
  if (const auto found = commands_.find(attributes.key()); found != commands_.end()) return found->second;
  CommandRef command = attributes.create_command(op);
  if (commands_.size() == kCapacity) commands_.clear();
  commands_.emplace(attributes.key(), command);
  return command;
}

}  // namespace tops::python
