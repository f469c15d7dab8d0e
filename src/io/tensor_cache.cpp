#include "io/tensor_cache.h"

#include <unistd.h>

#include "core/constant.h"

namespace tops::io {
namespace {

class SharedStorage final : public Storage {
 public:
  explicit SharedStorage(std::shared_ptr<const TensorRef> copy) : copy_(std::move(copy)) {
    data = (*copy_)->data;
    constant = constant_of(**copy_);
  }

 private:
  std::shared_ptr<const TensorRef> copy_;
};

}  // namespace

class TensorCache::Lock {
 public:
  explicit Lock(const TensorCache& cache) : owner_(cache.owner_) {
    const pid_t self = getpid();
    pid_t before = 0;
    while ((before = owner_.exchange(self)) == self) owner_.wait(self);
    // The parent's thread may have been half way through assigning it.
    if (before != 0) std::construct_at(&cache.copy_);
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() {
    owner_.store(0);
    owner_.notify_all();
  }

 private:
  std::atomic<pid_t>& owner_;
};

TensorRef TensorCache::get(FunctionRef<TensorRef()> read) const {
  const Lock lock(*this);
  std::shared_ptr<const TensorRef> copy = copy_.lock();
  if (!copy) copy_ = copy = std::make_shared<const TensorRef>(freeze(read(), Constant::Exposure::Loan));
  const tops_tensor& like = **copy;
  TensorRef x = tensor_in(Ref<Storage>(new SharedStorage(copy)), kCpu, like.dtype, like.own_shape);
  x->read_only = true;
  return x;
}

}  // namespace tops::io
