#include "commands.h"

#include <cstring>

#include "values.h"

namespace tops::python {
namespace {

template <class T> void append(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void append_text(std::string& key, const char* text) { key.append(text, std::strlen(text) + 1); }

CommandRef create(const char* op, std::span<const tops_attr> attrs, const char* backend) {
  tops_command* created = nullptr;
  check(tops_command_create(op, attrs.data(), static_cast<int32_t>(attrs.size()), &created));
  const std::shared_ptr<tops_command> command(created, tops_command_release);
  if (backend == nullptr) return command;
  try {
    check(tops_command_with_backend(command.get(), backend, &created));
  } catch (nb::python_error& error) {
    fail_within(error, op);
  }
  return std::shared_ptr<tops_command>(created, tops_command_release);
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
  } else if (expected == TOPS_ATTR_FLOATS) {
    const std::vector<double>& list = reals_.emplace_back(read_reals(number));
    attr.type = TOPS_ATTR_FLOATS;
    attr.reals = list.data();
    attr.count = static_cast<int64_t>(list.size());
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
  tops_attr& attr = attrs_.emplace_back(
      tops_attr{sizeof(tops_attr), TOPS_ATTR_NONE, name, 0, 0, nullptr, nullptr, 0, nullptr});
  if (expected != TOPS_ATTR_NONE && !value.is_none()) read_value(attr, expected, value);
  append(key_, attr.type);
  append(key_, attr.integer);
  append_text(key_, name);
  append(key_, attr.real);
  append_text(key_, attr.string != nullptr ? attr.string : "");
  append(key_, attr.count);
  for (int64_t i = 0; i < attr.count; ++i)
    attr.type == TOPS_ATTR_FLOATS ? append(key_, attr.reals[i]) : append(key_, attr.list[i]);
}

void Attributes::add_seed(const char* name, nb::handle value) {
  const size_t position = key_.size() + sizeof(tops_attr_type);
  add(name, TOPS_ATTR_INT, value);
  if (attrs_.back().type != TOPS_ATTR_INT) return;
  (std::strcmp(name, "seed") == 0 ? seed_ : offset_) = {attrs_.back().integer, position, attrs_.size() - 1};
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

void Attributes::set_order(nb::handle name) {
  const std::string_view order = read_text(name);
  if (order == "C") return;
  if (order != "K") fail(TOPS_ERROR_ARGUMENT, "it must be 'C' or 'K', but is '" + std::string(order) + "'");
  constexpr tops_attr_type kOrder = -2;
  order_ = TOPS_ORDER_LIKE_INPUTS;
  append(key_, kOrder);
}

CommandRef Attributes::create_command(const char* op) const {
  CommandRef command = create(op, attrs_, backend_);
  if (has_default_order()) return command;
  tops_command* ordered = nullptr;
  check(tops_command_with_order(command.get(), order_, &ordered));
  return std::shared_ptr<tops_command>(ordered, tops_command_release);
}

SavedAttributes::SavedAttributes(const Attributes& attributes) {
  if (attributes.backend_ != nullptr) backend_ = attributes.backend_;
  if (attributes.key().empty()) return;
  append_text(structure_, backend_.value_or("").c_str());
  for (const tops_attr& attr : attributes.attrs_) {
    const auto is = [&](const Attributes::SeedPart& part) {
      return part.value && part.index == items_.size();
    };
    const bool is_seed = is(attributes.seed_) || is(attributes.offset_);
    const std::string_view name = attr.name;
    const bool is_size = (attr.type == TOPS_ATTR_INT || attr.type == TOPS_ATTR_INTS) && !is_seed &&
                         !name.ends_with("axis") && !name.ends_with("axes") && !attributes.has_communicator();
    Item& item = items_.emplace_back(Item{attr, attr.string != nullptr ? attr.string : "", {}, {}, is_size});
    if (attr.type == TOPS_ATTR_INTS) item.list.assign(attr.list, attr.list + attr.count);
    if (attr.type == TOPS_ATTR_FLOATS) item.reals.assign(attr.reals, attr.reals + attr.count);
    append(structure_, attr.type);
    append_text(structure_, attr.name);
    append(structure_, attr.real);
    append_text(structure_, item.text.c_str());
    append(structure_, attr.count);
    for (const double number : item.reals) append(structure_, number);
    for (const int64_t number :
         attr.type == TOPS_ATTR_INTS ? std::span<const int64_t>(item.list) : std::span(&attr.integer, 1))
      is_size ? sizes_.push_back(number) : append(structure_, is_seed ? 0 : number);
  }
}

CommandRef SavedAttributes::command_with(const char* op, std::span<const int64_t> sizes) const {
  std::vector<tops_attr> attrs;
  const int64_t* next = sizes.data();
  for (const Item& item : items_) {
    tops_attr& attr = attrs.emplace_back(item.attr);
    if (attr.string != nullptr) attr.string = item.text.c_str();
    if (attr.type == TOPS_ATTR_INTS)
      attr.list = item.is_size ? std::exchange(next, next + attr.count) : item.list.data();
    if (attr.type == TOPS_ATTR_FLOATS) attr.reals = item.reals.data();
    if (attr.type == TOPS_ATTR_INT && item.is_size) attr.integer = *next++;
  }
  return create(op, attrs, backend_ ? backend_->c_str() : nullptr);
}

CommandRef CommandCache::get(const char* op, const Attributes& attributes) {
  if (const auto found = commands_.find(attributes.key()); found != commands_.end()) return found->second;
  CommandRef command = attributes.create_command(op);
  if (commands_.size() == kCapacity) commands_.clear();
  commands_.emplace(attributes.key(), command);
  return command;
}

}  // namespace tops::python
