#include "io/exposure.h"

#include "core/constant.h"
#include "core/views.h"
#include "dispatch/make_constant.h"

namespace tops {
namespace {

class LentStorage final : public Storage {
 public:
  explicit LentStorage(Ref<Storage> owner) : owner_(std::move(owner)) {
    data = owner_->data;
    owner_->constant->begin_loan();
  }
  ~LentStorage() override { owner_->constant->end_loan(); }

 private:
  Ref<Storage> owner_;
};

// Whoever learns a device tensor's address may drop it with work still queued, which is most often on the
// default stream. So its memory is then released behind that stream too.
void note_exposed(const tops_tensor& x) {
  const tops_device* owner = x.storage ? x.storage->allocated_on : nullptr;
  if (owner != nullptr && owner->driver->memory_used != nullptr)
    check(owner->driver->memory_used(owner->index, nullptr, &x.storage->data, 1, 1));
}

// Copies the bytes [begin, end) of the constant that `x` is a view of, as a vector.
TensorRef copy_range(const tops_tensor& x, int64_t begin, int64_t end) {
  const int64_t size = dtype_size(x.dtype);
  const TensorRef whole = tensor_in(x.storage, *x.device, x.dtype, {constant_of(x)->bytes() / size});
  tops_stream_options options{};
  options.device = x.device;
  tops_stream stream(options);
  TensorRef copy = finished_copy(stream, *slice(*whole, 0, begin / size, end / size, 1));
  note_exposed(*copy);
  return copy;
}

// Where an operand's byte range starts if it starts at the constant's first byte.
int64_t origin_of(const tops_tensor& x) {
  return x.device->has_addresses ? reinterpret_cast<intptr_t>(constant_of(x)->data) : 0;
}

// From the constant's first byte to x's element with all indices zero.
int64_t offset_of(const tops_tensor& x) {
  return x.device->has_addresses ? reinterpret_cast<intptr_t>(x.data) - origin_of(x) : x.byte_offset;
}

TensorRef private_copy(const tops_tensor& x) {
  const int64_t begin = x.begin - origin_of(x);
  const TensorRef copy = copy_range(x, begin, begin + (x.end - x.begin));
  return TensorRef(new tops_tensor(rebased(x, *copy, offset_of(x) - begin), *x.device, copy->storage));
}

}  // namespace

Ref<const tops_tensor> expose(const tops_tensor& x) {
  const Constant* constant = constant_of(x);
  if (constant == nullptr || x.count == 0) {
    note_exposed(x);
    return Ref<const tops_tensor>::share(&x);
  }
  if (constant->exposure() == Constant::Exposure::Copy)
    return Ref<const tops_tensor>(private_copy(x).release());
  return Ref<const tops_tensor>(new tops_tensor(x, *x.device, Ref<Storage>(new LentStorage(x.storage))));
}

void* expose_for_good(const tops_tensor& x) {
  Constant* constant = constant_of(x);
  if (constant == nullptr) {
    note_exposed(x);
    return x.data;
  }
  if (constant->exposure() == Constant::Exposure::Loan) {
    constant->lend_for_good();
    return x.data;
  }
  if (constant->exposed_copy() == nullptr) constant->offer_exposed_copy(copy_range(x, 0, constant->bytes()));
  auto* copy = static_cast<std::byte*>(constant->exposed_copy()->data);
  return x.device->has_addresses ? copy + offset_of(x) : copy;
}

}  // namespace tops
