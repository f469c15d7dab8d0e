#include "array_reads.h"

#include <algorithm>

#include "values.h"

namespace tops::python {

ValueId& ArrayReads::latest(const tops_tensor* array) {
  return by_address_.try_emplace(address_of(array) ^ (tops_tensor_count(array) << 16), kNoValue)
      .first->second;
}

ValueId ArrayReads::add_snapshot(const tops_tensor* array) {
  ValueId& value = latest(array);
  if (value != kNoValue && tape_[value].array && is_same_view(tape_[value].source(), array) &&
      has_same_bytes(array, tape_[value].elements.get()))
    return value;
  return value = tape_.add_array(snapshot(array), retain(array));
}

ValueId ArrayReads::add_watched(TensorRef array, Memory memory) {
  if (is_constant(array.get())) return tape_.add_array(std::move(array));
  // Arguments stay apart, so that a plan does not depend on which of them are one array.
  if (memory == Memory::Private || memory == Memory::Argument) {
    const ValueId value = tape_.add_array(std::move(array));
    watch(value, memory);
    return value;
  }
  ValueId& value = latest(array.get());
  if (value != kNoValue && !tape_[value].array && is_same_view(tape_[value].source(), array.get()) &&
      tops_tensor_is_read_only(array.get()) == tops_tensor_is_read_only(tape_[value].source())) {
    check(value);
    return value;
  }
  value = tape_.add_array(std::move(array));
  watch(value, memory);
  return value;
}

// Reading all of a large argument twice more would cost more than fusing saves, so that is done only where
// the function has a way to change it.
void ArrayReads::watch(ValueId value, Memory memory) {
  const tops_tensor* x = tape_[value].elements.get();
  if (memory == Memory::Private || !is_cpu(tops_tensor_device(x))) return;
  using enum Fingerprint::Coverage;
  const AddressRange range = AddressRange::of(x);
  const auto overlaps = [&](const AddressRange& each) { return each.overlaps(range); };
  ranges_.emplace_back(range, value);
  watches_.try_emplace(value, x,
                       memory == Memory::Argument && std::ranges::none_of(exposed_, overlaps) ? Sample : All);
}

void ArrayReads::note_exposed(const AddressRange& range) {
  for (auto& [value, watch] : watches_) {
    const tops_tensor* x = tape_[value].elements.get();
    if (watch.is_sample() && range.overlaps(AddressRange::of(x)) && watch.matches(x))
      watch = Fingerprint(x, Fingerprint::Coverage::All);
  }
}

void ArrayReads::check(ValueId value) const {
  const Tape::Value& root = tape_[tape_[value].root];
  const auto found = root.elements ? watches_.find(root.root) : watches_.end();
  if (found == watches_.end()) return;
  const tops_tensor* x = root.elements.get();
  if (found->second.matches(x)) return;
  fail(TOPS_ERROR_ARGUMENT, std::string("an array of shape ") +
                                nb::str(integer_tuple(tops_tensor_shape(x), tops_tensor_rank(x))).c_str() +
                                " was changed while the function was traced, after an op that has yet to run "
                                "had read it; change it "
                                "with an op's out=, or give the op a copy");
}

void ArrayReads::check_all() const {
  for (const auto& [value, watch] : watches_) check(value);
}

void ArrayReads::check_overlapping(const tops_tensor* x) const {
  if (is_constant(x)) return;  // the op will refuse to write it
  const AddressRange range = AddressRange::of(x);
  for (const auto& [other, value] : ranges_) {
    if (other.overlaps(range)) check(value);
  }
}

void ArrayReads::note_write(const tops_tensor* written) {
  const AddressRange range = AddressRange::of(written);
  for (const auto& [other, value] : ranges_) {
    if (other.overlaps(range)) watches_.at(value).renew(tape_[value].elements.get());
  }
}

}  // namespace tops::python
