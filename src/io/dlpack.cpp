#include "io/dlpack.h"

#include <dlpack/dlpack.h>
#include <pthread.h>

#include <limits>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>

#include "core/caller_storage.h"
#include "dispatch/registry.h"
#include "io/exposure.h"
#include "platform/fork.h"

namespace tops {
namespace {

static_assert(traits(TOPS_BOOL).dlpack == kDLBool && traits(TOPS_INT8).dlpack == kDLInt &&
              traits(TOPS_UINT8).dlpack == kDLUInt && traits(TOPS_FLOAT32).dlpack == kDLFloat &&
              traits(TOPS_BFLOAT16).dlpack == kDLBfloat && traits(TOPS_COMPLEX64).dlpack == kDLComplex &&
              traits(TOPS_FLOAT8_E4M3FN).dlpack == kDLFloat8_e4m3fn &&
              traits(TOPS_FLOAT8_E5M2).dlpack == kDLFloat8_e5m2);

DLDataType dlpack_type(tops_dtype dtype) {
  return {traits(dtype).dlpack, static_cast<uint8_t>(8 * dtype_size(dtype)), 1};
}

tops_dtype dtype_of(DLDataType type) {
  const tops_dtype dtype = dtype_where(
      [&](const DtypeTraits& ours) { return ours.dlpack == type.code && 8 * ours.size == type.bits; });
  if (dtype != TOPS_DTYPE_NONE && type.lanes == 1) return dtype;
  fail(TOPS_ERROR_TYPE, "no element type matches DLPack's code ", type.code, " with ", type.bits,
       " bits and ", type.lanes, " lanes");
}

const tops_device& device_of(DLDevice device) {
  const int32_t type = device.device_type;
  if (type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost) return kCpu;
  if (DeviceType* found = registry().dlpack_device_type(type)) return found->device(device.device_id);
  fail(TOPS_ERROR_DEVICE, "no driver is loaded for DLPack device type ", type);
}

DLDevice dlpack_device(const tops_device& device) {
  const int32_t type = device.driver ? device.driver->dlpack_device_type : kDLCPU;
  if (type == 0) fail(TOPS_ERROR_DEVICE, "DLPack has no device type for ", device.name);
  return {static_cast<DLDeviceType>(type), device.index};
}

void call_deleter(void* context) {
  auto* managed = static_cast<DLManagedTensorVersioned*>(context);
  if (managed->deleter != nullptr) managed->deleter(managed);
}

// Keeps an exported tensor's memory alive.
//
// Memory that goes to another library and comes back arrives in a new storage, which holds the export, which
// holds the storage before it. If each export held its own tensor's storage, round trips would build an
// endless chain of owners. The other library hides the link, so it is found by address: if several storages
// have already exported these bytes, this export holds one of those instead.
class ExportedMemory {
 public:
  explicit ExportedMemory(const tops_tensor& x) : storage_(x.storage) {
    if (x.count == 0 || dynamic_cast<const CallerStorage*>(storage_.get()) == nullptr) return;
    const Start start = {reinterpret_cast<intptr_t>(x.device),
                         x.device->has_addresses ? 0 : reinterpret_cast<intptr_t>(x.data), x.begin};
    ExportTable& all = export_table();
    const std::scoped_lock lock(mutex);
    auto entry = entry_to_share(all, start, x);
    if (entry == all.end()) entry = all.emplace(start, Entry{x.end, storage_.get(), 0});
    ++entry->second.exports;
    storage_ = Ref<Storage>::share(entry->second.storage);
    entry_ = entry;
  }
  ExportedMemory(const ExportedMemory&) = delete;
  ExportedMemory& operator=(const ExportedMemory&) = delete;

  ~ExportedMemory() {
    if (!entry_) return;
    const std::scoped_lock lock(mutex);
    if (--(*entry_)->second.exports == 0) export_table().erase(*entry_);
  }

 private:
  using Start =
      std::tuple<intptr_t, intptr_t, int64_t>;  // the device, the buffer's handle and the first byte
  struct Entry {
    int64_t end;
    Storage* storage;
    int64_t exports;
  };
  using ExportTable = std::multimap<Start, Entry>;

  // A few storages over the same bytes need not be a chain, and each of them keeps to its own lifetime.
  static constexpr int kMaxChain = 4;
  // A chain's last links are the nearest entries, so the search can be short.
  static constexpr int kMaxSearch = 16;

  static inline constinit std::mutex mutex;

  // Never destroyed, since a consumer may outlast the library's statics.
  static ExportTable& export_table() {
    alignas(ExportTable) static std::byte bytes[sizeof(ExportTable)];
    return *made_once([] {
      const auto unlock = [] { mutex.unlock(); };
      if (pthread_atfork([] { mutex.lock(); }, unlock, unlock) != 0) throw std::bad_alloc();
      return new (bytes) ExportTable;
    });
  }

  static ExportTable::iterator entry_to_share(ExportTable& all, const Start& start, const tops_tensor& x) {
    const auto first = all.lower_bound({get<0>(start), get<1>(start), std::numeric_limits<int64_t>::min()});
    auto entry = all.upper_bound(start);
    auto nearest = all.end();
    int covering = 0;
    for (int searched = 0; searched < kMaxSearch && entry != first; ++searched) {
      if ((--entry)->second.end < x.end) continue;
      if (entry->second.storage == x.storage.get()) return entry;
      if (covering++ == 0) nearest = entry;
    }
    return covering >= kMaxChain ? nearest : all.end();
  }

  Ref<Storage> storage_;
  std::optional<ExportTable::iterator> entry_;
};

// The consumer gets its own shape and strides, since DLPack lets it write to them.
struct Export {
  DLManagedTensorVersioned managed;
  ExportedMemory memory;
  Dims shape;
  Dims strides;
};

}  // namespace

TensorRef from_dlpack(DLManagedTensorVersioned& managed) {
  if (managed.version.major != DLPACK_MAJOR_VERSION) {
    fail(TOPS_ERROR_ARGUMENT, "DLPack version ", managed.version.major, ".", managed.version.minor,
         " is not 1.x");
  }
  const DLTensor& x = managed.dl_tensor;
  if (x.byte_offset > static_cast<uint64_t>(std::numeric_limits<int64_t>::max())) {
    fail(TOPS_ERROR_SHAPE, "the DLPack byte offset overflows 64 bits");
  }
  const tops_dtype dtype = dtype_of(x.dtype);
  const Dims shape = read_dims(x.shape, x.ndim, "the DLPack shape");
  const tops_wrap_options options = {.size = sizeof(tops_wrap_options),
                                     .read_only = (managed.flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0,
                                     .device = &device_of(x.device),
                                     .byte_offset = static_cast<int64_t>(x.byte_offset),
                                     .release = managed.deleter != nullptr ? call_deleter : nullptr,
                                     .context = &managed};
  return wrap_tensor(x.data, dtype, shape, x.strides ? Dims(x.strides, x.ndim) : row_major_strides(shape),
                     options);
}

DLManagedTensorVersioned* to_dlpack(const tops_tensor& given) {
  if (!is_dense(given)) fail(TOPS_ERROR_ARGUMENT, "a scalar or shape-only tensor cannot go to DLPack");
  const DLDevice device = dlpack_device(*given.device);
  const Ref<const tops_tensor> exposed = expose(given);
  const tops_tensor& tensor = *exposed;
  auto* exported = new Export{{}, ExportedMemory(tensor), tensor.own_shape, tensor.own_strides};
  exported->managed = {
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .manager_ctx = exported,
      .deleter = [](DLManagedTensorVersioned* self) { delete static_cast<Export*>(self->manager_ctx); },
      .flags = (given.read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0) |
               (tensor.data != given.data ? DLPACK_FLAG_BITMASK_IS_COPIED : 0),
      .dl_tensor = {tensor.data, device, tensor.rank, dlpack_type(tensor.dtype), &exported->shape[0],
                    &exported->strides[0], static_cast<uint64_t>(tensor.byte_offset)}};
  return &exported->managed;
}

}  // namespace tops
