#include "properties/watched_call.h"

#include <map>

#include "conformance/memory.h"

namespace tops::conformance {
namespace {

using Snapshots = std::map<Bytes*, Bytes>;

Array contents(const client::Tensor& made) {
  if (!made) return {};
  if (tops_tensor_kind(made.get()) == TOPS_KIND_SHAPE || made.count() == 0)
    return {made.dtype(), made.shape()};
  if (tops_tensor_is_contiguous(made.get()) == 0) throw Fault("a new result is not row-major");
  return from_bits(made.dtype(), made.shape(), fetch_elements(made, {}));
}

Arrays collect(const Entries& given, const std::vector<tops_tensor*>& written, Snapshots& expected) {
  Arrays results;
  for (size_t i = 0; i < given.size(); ++i) {
    const Placed& result = given[i];
    if (!result) {
      results.push_back(contents(client::Tensor(written[i])));
      continue;
    }
    if (written[i] != result.tensor().get()) throw Fault("it replaced a result that was given");
    if (result.memory() == nullptr || tops_tensor_is_read_only(written[i]) != 0 || result.overlaps_itself())
      throw Fault("it took a result that cannot be written");
    result.copy_elements_to(expected.at(result.memory()));
    results.push_back(result.read());
  }
  return results;
}

}  // namespace

Answer watch(const char* op, const Entries& operands, const Entries& results, const RawCall& call) {
  Snapshots before;
  for (const Entries* entries : {&operands, &results}) {
    for (const Placed& entry : *entries) {
      if (entry.memory() != nullptr) before[entry.memory()] = *entry.memory();
    }
  }
  std::vector<tops_tensor*> written = handles_of(results);
  const client::Owned<tops_error, tops_error_release> error(call(written.data()));
  const std::string message = tops_error_message(error.get());
  Answer answer{tops_error_code(error.get())};
  Snapshots expected = before;
  if (!error) {
    answer.results = collect(results, written, expected);
  } else if (written != handles_of(results)) {
    throw Fault("it set an entry, and then failed: " + message);
  } else if (answer.code == TOPS_ERROR_INTERNAL || !message.starts_with(op)) {
    throw Fault("its error is internal, or does not name the op: " + message);
  }
  for (const auto& [memory, bytes] : before) {
    if (*memory != expected.at(memory))
      throw Fault(error ? "it wrote, and then failed: " + message : "it wrote outside its results");
    std::ranges::copy(bytes, memory->begin());
  }
  return answer;
}

std::vector<tops_tensor*> handles_of(const Entries& entries) {
  std::vector<tops_tensor*> handles;
  for (const Placed& entry : entries) handles.push_back(entry.tensor().get());
  return handles;
}

std::string to_text(const Entries& entries) {
  std::string text;
  for (const Placed& entry : entries) text.append(text.empty() ? "" : "; ").append(entry.text());
  return "(" + text + ")";
}

}  // namespace tops::conformance
