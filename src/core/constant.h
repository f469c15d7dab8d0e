// Constants: tensors whose elements do not change, so that kernels can keep derived forms of them.
//
// A form that loses nothing replaces the plain elements that it covers: their pages go back to the system,
// and the address range stays. So whoever reads a tensor's elements must first ask for them:
//
//   const ConstantUse use(x);  // nothing is freed while this lasts
//   use.need_elements();
//   std::memcpy(to, x.data, bytes);
//
// dispatch/derived_forms.h does that for every kernel, and io/exposure.h for whoever is given an address.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "base/function_ref.h"
#include "core/tensor.h"

namespace tops {

class Constant final : public Storage {
 public:
  // What a caller who asks for the elements' address gets. Nothing stops a write through it.
  enum class Exposure {
    Copy,  // a copy, so that the constant never changes
    Loan,  // the elements themselves, which have no forms until the loan ends
  };

  // It takes over `bytes` of `memory`, which nobody else may write and no queued work still does.
  Constant(Ref<Storage> memory, const tops_device& device, int64_t bytes, Exposure exposure);
  ~Constant() override;

  int64_t bytes() const { return bytes_; }
  int64_t derived_bytes() const { return derived_bytes_.load(std::memory_order_relaxed); }
  bool holds(const Operand& view) const;

  // Neither forms nor elements are freed between these two. The four functions below need that.
  void begin_use() noexcept { ++users_; }
  void end_use() noexcept;

  // Restores the plain elements of `view` if they have been dropped. They then stay.
  void need_elements(const Operand& view);
  // No elements are dropped from now on. It is for queued work, which reads them after its use has ended.
  void keep_elements() { keeps_elements_ = true; }
  // Rows of `view` are being looked up, which needs the plain elements at every use. It gets no new forms,
  // since it would then take its memory twice.
  void note_table(const Operand& view);
  // Null if there is no such form yet. It takes no lock.
  const tops_operand* find_form(const Operand& view, const tops_form_def& def) const;
  // Keeps the vector that `create` allocates and `fill` fills. Null if the constant is lent or has too many
  // forms, the view is part of a table, or another thread is making one.
  const tops_operand* make_form(const Operand& view, const tops_form_def& def,
                                FunctionRef<TensorRef()> create, FunctionRef<void(const tops_operand&)> fill);

  Exposure exposure() const { return exposure_; }
  // A loan restores all the elements and discards the forms.
  void begin_loan();
  void end_loan();
  void lend_for_good();
  bool is_lent_for_good() const { return is_lent_for_good_; }
  // For Exposure::Copy: the one copy of all the elements that lasts as long as the constant.
  const tops_tensor* exposed_copy() const { return exposed_copy_.load(); }
  void offer_exposed_copy(TensorRef copy);

 private:
  struct Form;
  class Maker;

  bool has_room_for(int64_t bytes) const;
  // These two need the lock.
  void restore(int64_t begin, int64_t end, bool for_good);
  void drop_covered_elements();
  void tidy() noexcept;

  Ref<Storage> memory_;
  const tops_device& device_;
  int64_t begin_;  // as Operand::begin
  int64_t bytes_;
  Exposure exposure_;

  std::atomic<int64_t> users_ = 0;
  std::atomic<Form*> forms_ = nullptr;  // a list that only grows, until a loan discards it whole
  std::atomic<int> form_count_ = 0;
  std::atomic<int64_t> derived_bytes_ = 0;
  std::atomic<bool> lacks_elements_ = false;
  std::atomic<bool> keeps_elements_ = false;
  std::atomic<bool> is_untidy_ = false;  // whether the last user has something to free
  std::atomic<pid_t> maker_ = 0;         // the process in which a thread is making a form
  std::atomic<int64_t> loans_ = 0;
  std::atomic<int64_t> loans_begun_ = 0;
  std::atomic<int> discards_ = 0;
  std::atomic<int64_t> tables_begin_ = INT64_MAX;  // one range of bytes that holds them all
  std::atomic<int64_t> tables_end_ = 0;
  std::atomic<bool> is_lent_for_good_ = false;
  std::atomic<tops_tensor*> exposed_copy_ = nullptr;

  std::mutex mutex_;
  std::unique_ptr<Form> discarded_;  // users may still be reading these
};

// Null unless the tensor is a constant or a view of one. Tensors with different storages can share one, as
// two that a file gave for one name do.
inline Constant* constant_of(const tops_tensor& x) { return x.storage ? x.storage->constant : nullptr; }

inline bool is_constant(const tops_tensor& x) { return constant_of(x) != nullptr; }

// The bytes of all the forms of the tensor's constant.
inline int64_t derived_bytes(const tops_tensor& x) {
  return is_constant(x) ? constant_of(x)->derived_bytes() : 0;
}

// Turns a new row-major tensor, which nobody else holds, into a constant. Nothing is copied.
TensorRef freeze(TensorRef x, Constant::Exposure exposure);

// A use of any tensor, which matters only if that is a constant.
class ConstantUse {
 public:
  explicit ConstantUse(const tops_tensor& x) : x_(x), constant_(constant_of(x)) {
    if (constant_ != nullptr) constant_->begin_use();
  }
  ConstantUse(const ConstantUse&) = delete;
  ConstantUse& operator=(const ConstantUse&) = delete;
  ~ConstantUse() {
    if (constant_ != nullptr) constant_->end_use();
  }

  void need_elements() const {
    if (constant_ != nullptr) constant_->need_elements(x_);
  }

 private:
  const tops_tensor& x_;
  Constant* constant_;
};

}  // namespace tops
