#include "core/tensor.h"

#include <pthread.h>

#include <atomic>
#include <cstring>
#include <vector>

#include "core/caller_storage.h"
#include "core/in_flight.h"
#include "core/memory.h"
#include "layout/broadcast.h"
#include "platform/fork.h"

tops_tensor::tops_tensor(const tops_operand& layout, const tops_device& where,
                         tops::Ref<tops::Storage> memory)
    : Operand(tops::describe(layout, where)),
      own_shape(layout.shape, layout.rank),
      own_strides(layout.strides, layout.rank),
      storage(std::move(memory)) {
  shape = own_shape.data();
  strides = own_strides.data();
  if (where.has_addresses) {
    if (data != nullptr) data = tops::address_of(layout);
    byte_offset = 0;
  }
}

namespace tops {
namespace {

class HostStorage final : public Storage {
 public:
  explicit HostStorage(int64_t bytes) : block_(bytes) { data = block_.data(); }

 private:
  HostBlock block_;
};

// A few elements are not worth an allocation of their own.
class SmallStorage final : public Storage {
 public:
  static constexpr int64_t kBytes = 256;

  SmallStorage() { data = bytes_.data() + -reinterpret_cast<uintptr_t>(bytes_.data()) % kAlignment; }

 private:
  std::array<std::byte, kBytes + kAlignment> bytes_;
};

Ref<Storage> host_storage(int64_t bytes) {
  return bytes <= SmallStorage::kBytes ? Ref<Storage>(new SmallStorage)
                                       : Ref<Storage>(new HostStorage(bytes));
}

class DeviceStorage final : public Storage {
 public:
  DeviceStorage(const tops_device& device, int64_t bytes, void* allocate_on, void* release_on)
      : release_on_(release_on) {
    allocated_on = &device;
    check(device.driver->allocate(device.index, allocate_on, std::max<int64_t>(bytes, 1), &data));
  }
  ~DeviceStorage() override { allocated_on->driver->release(allocated_on->index, release_on_, data); }

 private:
  void* release_on_;
};

class PinnedStorage final : public Storage {
 public:
  PinnedStorage(const tops_device& device, int64_t bytes) : device_(device) {
    check(device.driver->allocate_pinned(device.index, std::max<int64_t>(bytes, 1), &data));
  }
  ~PinnedStorage() override { device_.driver->release_pinned(device_.index, data); }

 private:
  const tops_device& device_;
};

// The release callbacks that one thread is inside.
struct Releases {
  int depth = 0;
  std::vector<CallerStorage::Callback> postponed;

  void run(CallerStorage::Callback release) noexcept {
    ++depth;
    release.function(release.context);
    --depth;
  }

  bool postpone(CallerStorage::Callback release) noexcept {
    constexpr int kMaxDepth = 8;
    if (depth < kMaxDepth) return false;
    try {
      postponed.push_back(release);
    } catch (const std::bad_alloc&) {
      return false;
    }
    return true;
  }
};

// Not thread_local, whose first use allocates or aborts. Null if the system has no key left.
const pthread_key_t* releases_key() {
  static pthread_key_t key;
  return made_once([] { return pthread_key_create(&key, nullptr) == 0 ? &key : nullptr; });
}

// A callback may release a tensor that has a callback too, in a chain of any length. So the deep ones are
// left for the outermost to call, and the stack stays short.
void release_nested(CallerStorage::Callback release) noexcept {
  const pthread_key_t* key = releases_key();
  if (auto* outer = key ? static_cast<Releases*>(pthread_getspecific(*key)) : nullptr) {
    if (!outer->postpone(release)) outer->run(release);
    return;
  }
  Releases releases;
  if (key) pthread_setspecific(*key, &releases);
  releases.run(release);
  while (!releases.postponed.empty()) {
    const CallerStorage::Callback next = releases.postponed.back();
    releases.postponed.pop_back();
    releases.run(next);
  }
  if (key) pthread_setspecific(*key, nullptr);
}

tops_operand layout_of(tops_kind kind, tops_dtype dtype, const Dims& shape, const Dims& strides) {
  return {sizeof(tops_operand), kind, dtype, shape.rank(), shape.data(), strides.data(), nullptr, 0};
}

TensorRef empty_handle(tops_kind kind, tops_dtype dtype, const Dims& shape) {
  dense_bytes(dtype, shape);
  return TensorRef(new tops_tensor(layout_of(kind, dtype, shape, row_major_strides(shape)), kCpu, {}));
}

}  // namespace

CallerStorage::~CallerStorage() {
  // Most callbacks are not nested in another, and this flag spares them the lookup of the thread's Releases.
  // A race on it only sends one callback down the other path.
  static constinit std::atomic<bool> any_running = false;
  if (any_running.load(std::memory_order_relaxed)) {
    release_nested(release_);
    return;
  }
  any_running.store(true, std::memory_order_relaxed);
  release_.function(release_.context);
  any_running.store(false, std::memory_order_relaxed);
}

Ref<Storage> device_storage(const tops_device& device, int64_t bytes, void* allocate_on, void* release_on) {
  if (allocate_on == nullptr) drop_ended_graphs();
  return Ref<Storage>(new DeviceStorage(device, bytes, allocate_on, release_on));
}

TensorRef tensor_in(Ref<Storage> storage, const tops_device& device, tops_dtype dtype, const Dims& shape) {
  const Dims strides = row_major_strides(shape);
  tops_operand layout = layout_of(TOPS_KIND_DENSE, dtype, shape, strides);
  layout.data = storage->data;
  return TensorRef(new tops_tensor(layout, device, std::move(storage)));
}

TensorRef create_tensor(const tops_device& device, tops_dtype dtype, const Dims& shape) {
  const int64_t bytes = dense_bytes(dtype, shape);
  return tensor_in(device.driver ? device_storage(device, bytes, nullptr, nullptr) : host_storage(bytes),
                   device, dtype, shape);
}

void order_like(tops_tensor& created, std::span<const tops_operand* const> models) {
  for (const bool needs_shape : {true, false}) {
    for (const tops_operand* x : models) {
      if (x == nullptr || !is_dense(*x) || x->rank != created.rank ||
          (needs_shape && !has_shape(*x, created.own_shape)))
        continue;
      created.own_strides = dense_strides_like(created.own_shape, *x);
      created.contiguous = created.count == 0 || contiguous_count(created) >= 0;
      return;
    }
  }
}

TensorRef pinned_tensor(const tops_device& device, tops_dtype dtype, const Dims& shape) {
  const tops_driver* driver = device.driver;
  if (!driver || !driver->allocate_pinned || !driver->release_pinned)
    return create_tensor(kCpu, dtype, shape);
  return tensor_in(Ref<Storage>(new PinnedStorage(device, dense_bytes(dtype, shape))), kCpu, dtype, shape);
}

TensorRef wrap_tensor(void* data, tops_dtype dtype, const Dims& shape, const Dims& strides,
                      const tops_wrap_options& options) {
  tops_operand layout = layout_of(TOPS_KIND_DENSE, dtype, shape, strides);
  layout.data = data;
  layout.byte_offset = options.byte_offset;
  if (dense_bytes(dtype, shape) > 0 && data == nullptr) {
    fail(TOPS_ERROR_ARGUMENT, "data is null but shape ", shape, " has elements");
  }
  TensorRef tensor(new tops_tensor(layout, device_or_cpu(options.device), {}));
  if (tensor->begin % dtype_alignment(dtype) != 0) {
    fail(TOPS_ERROR_ARGUMENT, "data is misaligned: ", dtype_name(dtype), " elements must be aligned to ",
         dtype_alignment(dtype), " bytes");
  }
  tensor->read_only = options.read_only != 0;
  // Last, so that a failure does not call it.
  if (options.release) tensor->storage = Ref<Storage>(new CallerStorage({options.release, options.context}));
  return tensor;
}

TensorRef shape_only_tensor(tops_dtype dtype, const Dims& shape) {
  return empty_handle(TOPS_KIND_SHAPE, dtype, shape);
}

TensorRef scalar_tensor(tops_dtype dtype, const void* value) {
  TensorRef scalar = empty_handle(TOPS_KIND_SCALAR, dtype, {});
  std::memcpy(&scalar->scalar_bits, value, dtype_size(dtype));
  scalar->data = &scalar->scalar_bits;
  scalar->read_only = true;
  return scalar;
}

}  // namespace tops
