#include "peer_streams.h"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <charconv>
#include <deque>
#include <optional>
#include <string_view>

#include "dlpack.h"
#include "stream.h"
#include "values.h"

namespace tops::python {
namespace {

// CU_STREAM_LEGACY, which null means too, and CU_STREAM_PER_THREAD.
constexpr intptr_t kLegacyStream = 1;
constexpr intptr_t kPerThreadStream = 2;

std::optional<int32_t> cuda_index(const tops_device* device) {
  if (is_cpu(device)) return std::nullopt;
  constexpr std::string_view kType = "cuda:";
  std::string_view name = tops_device_name(device);
  if (!name.starts_with(kType)) return std::nullopt;
  name.remove_prefix(kType.size());
  int32_t index = 0;
  std::from_chars(name.data(), name.data() + name.size(), index);
  return index;
}

// Null unless it is another library's array on a card.
std::optional<int32_t> foreign_index(nb::handle array, const tops_tensor* tensor) {
  const tops_device* device = tops_tensor_device(tensor);
  return is_cpu(device) || as_tensor(array) != nullptr ? std::nullopt : cuda_index(device);
}

std::optional<void*> stream_by_exchange(nb::handle array, int32_t index) {
  const DLPackExchangeAPI* api = exchange_api(array.type());
  void* stream = nullptr;
  if (api == nullptr) return std::nullopt;
  if (api->current_work_stream(kDLCUDA, index, &stream) == 0) return stream;
  PyErr_Clear();
  return std::nullopt;
}

nb::object helper(const char* name) { return nb::module_::import_("tensorops._peer_streams").attr(name); }

std::optional<void*> stream_of(nb::handle array, int32_t index) {
  if (const std::optional<void*> stream = stream_by_exchange(array, index)) return stream;
  const nb::object address = helper("stream_of")(array);
  if (address.is_none()) return std::nullopt;
  const intptr_t value = read_integer(address);
  return value == kLegacyStream ? nullptr
                                : reinterpret_cast<void*>(value);  // NOLINT(performance-no-int-to-ptr)
}

// Another library's stream, which its object keeps alive.
struct Consumer {
  nb::object owner;
  Stream stream;  // released first
};

// Never destroyed: at exit the drivers may be gone already.
std::deque<Consumer>& consumers() {
  static auto* const all = new std::deque<Consumer>;
  return *all;
}

Consumer find_consumer(const tops_device* device, int32_t index, void* native) {
  // More than PyTorch has on two cards. Letting one go waits for it.
  constexpr size_t kMaxConsumers = 256;
  const auto found = std::ranges::find_if(consumers(), [&](const Consumer& each) {
    const tops_stream* stream = each.stream.handle.get();
    return tops_stream_native(stream) == native && tops_stream_device(stream) == device;
  });
  if (found != consumers().end()) return *found;
  nb::object owner = helper("owner_of")(reinterpret_cast<intptr_t>(native), index);
  if (owner.is_none()) return {{}, find_stream(device, native)};
  Consumer added = {std::move(owner), unlisted_stream(device, native)};
  consumers().push_back(added);
  if (consumers().size() > kMaxConsumers) {
    // Other threads run while it is released, so it leaves the list first.
    const Consumer oldest = std::move(consumers().front());
    consumers().pop_front();
  }
  return added;
}

}  // namespace

bool is_kept_by_owner(nb::handle array, const tops_tensor* tensor, const tops_stream* stream) {
  const std::optional<int32_t> index = foreign_index(array, tensor);
  void* const native = tops_stream_native(stream);
  if (!index || stream_by_exchange(array, *index) != native) return false;
  return nb::cast<bool>(helper("record_use")(array, reinterpret_cast<intptr_t>(native), *index));
}

void order_after_write(nb::handle array, const tops_tensor* tensor, tops_stream* stream) {
  const std::optional<int32_t> index = foreign_index(array, tensor);
  const tops_device* device = tops_tensor_device(tensor);
  // A call on another device's stream has waited for the transfer.
  if (!index || tops_stream_device(stream) != device) return;
  if (const std::optional<void*> theirs = stream_of(array, *index)) make_stream_wait(stream, *theirs);
}

void protect_export(const tops_tensor* tensor, void* native) {
  const tops_device* device = tops_tensor_device(tensor);
  const std::optional<int32_t> index = cuda_index(device);
  // The library itself orders exported memory behind the default stream.
  if (!index || native == nullptr || reinterpret_cast<intptr_t>(native) == kPerThreadStream) return;
  const Consumer consumer = find_consumer(device, *index, native);
  if (consumer.stream.handle) check(tops_stream_record_use(consumer.stream.handle.get(), tensor));
}

}  // namespace tops::python
