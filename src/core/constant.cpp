#include "core/constant.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "layout/overlap.h"
#include "platform/locks.h"

namespace tops {
namespace {

// The forms of one constant: enough for a product, its gradient and some padding, or for one of each matrix
// of a stack.
constexpr int64_t kMaxGrowth = 3;
constexpr int64_t kSpareBytes = 16 << 10;
constexpr int kMaxForms = 256;

// A program that keeps taking turns between loans and products would otherwise pay for a form in each turn.
constexpr int kMaxDiscards = 4;

// The pages that lie wholly within a range of addresses. Their contents are undefined afterwards.
void give_back_pages(int64_t begin, int64_t end) {
#ifdef __APPLE__
  constexpr int kAdvice = MADV_FREE;
#else
  constexpr int kAdvice = MADV_DONTNEED;
#endif
  const int64_t page = sysconf(_SC_PAGESIZE);
  begin = (begin + page - 1) / page * page;
  end = end / page * page;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, kAdvice);
}

// Whether every byte of its range belongs to an element.
bool is_gapless(const Operand& view) {
  return view.count * dtype_size(view.dtype) == view.end - view.begin && self_overlap(view) == Overlap::No;
}

}  // namespace

struct Constant::Form {
  enum class Elements { Droppable, Dropped, Kept };

  Form(const Operand& of, const tops_form_def& def)
      : view(of, *of.device, {}),
        name(def.name),
        parameters(def.parameters, def.parameters + def.parameter_count),
        restore(def.restore),
        elements(restore != nullptr && of.device == &kCpu && is_gapless(of) ? Elements::Droppable
                                                                            : Elements::Kept) {}
  Form(const Form&) = delete;
  Form& operator=(const Form&) = delete;
  // Not by recursion, since a thread's stack may be small.
  ~Form() {
    while (next) next = std::move(next->next);
  }

  bool matches(const Operand& other, const tops_form_def& def) const {
    return view.begin == other.begin && view.dtype == other.dtype && vector->count == def.bytes &&
           has_shape(other, view.own_shape) &&
           std::equal(view.strides, view.strides + view.rank, other.strides) && name == def.name &&
           std::ranges::equal(parameters, std::span(def.parameters, def.parameter_count));
  }

  tops_tensor view;
  std::string name;
  std::vector<int64_t> parameters;
  decltype(tops_form_def::restore) restore;
  Elements elements;  // the plain ones of the view; it needs the lock
  TensorRef vector;
  std::unique_ptr<Form> next;
  std::unique_ptr<Form> discarded_before;  // at the head of a discarded list
};

// The right to make a form. It names the process, so a forked child can take it from a thread that it lacks.
class Constant::Maker {
 public:
  explicit Maker(std::atomic<pid_t>& maker) : maker_(maker) {
    const pid_t self = getpid();
    has_right_ = maker_.exchange(self) != self;
  }
  Maker(const Maker&) = delete;
  Maker& operator=(const Maker&) = delete;
  ~Maker() {
    if (has_right_) maker_ = 0;
  }

  bool has_right() const { return has_right_; }

 private:
  std::atomic<pid_t>& maker_;
  bool has_right_;
};

// `allocated_on` stays null, so that a stream holds the constant, and its forms with it, for queued work.
Constant::Constant(Ref<Storage> memory, const tops_device& device, int64_t bytes, Exposure exposure)
    : memory_(std::move(memory)),
      device_(device),
      begin_(device.has_addresses ? reinterpret_cast<intptr_t>(memory_->data) : 0),
      bytes_(bytes),
      exposure_(exposure) {
  data = memory_->data;
  constant = this;
  const ForkDelayingLock first_use(mutex_);  // only a process's first can fail
}

Constant::~Constant() {
  delete forms_.load();
  const TensorRef copy(exposed_copy_.load());
}

bool Constant::holds(const Operand& view) const {
  return view.device == &device_ && (device_.has_addresses || view.data == data) && view.count > 0 &&
         view.begin >= begin_ && view.end <= begin_ + bytes_;
}

// ---- The plain elements ----------------------------------------------------------------------------------

void Constant::end_use() noexcept {
  if (--users_ == 0 && is_untidy_) tidy();
}

// A user counts itself and then looks at `lacks_elements_`, and this does the opposite. So either it sees the
// user, or the user waits for the lock.
void Constant::tidy() noexcept {
  std::unique_ptr<Form> discarded;  // freed after the lock is dropped
  const ForkDelayingLock lock(mutex_);
  const bool lacked = lacks_elements_.exchange(true);
  if (users_ != 0) {
    lacks_elements_ = lacked;
    return;
  }
  is_untidy_ = false;
  discarded = std::move(discarded_);
  drop_covered_elements();
}

void Constant::drop_covered_elements() {
  bool lacks = false;
  for (Form* form = forms_; form != nullptr; form = form->next.get()) {
    if (form->elements == Form::Elements::Droppable && !keeps_elements_) {
      give_back_pages(form->view.begin, form->view.end);
      form->elements = Form::Elements::Dropped;
    }
    lacks = lacks || form->elements == Form::Elements::Dropped;
  }
  lacks_elements_ = lacks;
}

void Constant::restore(int64_t begin, int64_t end, bool for_good) {
  bool lacks = false;
  for (Form* form = forms_; form != nullptr; form = form->next.get()) {
    if (form->elements != Form::Elements::Dropped) continue;
    if (form->view.begin >= end || form->view.end <= begin) {
      lacks = true;
      continue;
    }
    form->restore(form->vector.get(), form->parameters.data(), &form->view);
    form->elements = for_good ? Form::Elements::Kept : Form::Elements::Droppable;
  }
  lacks_elements_ = lacks;
}

void Constant::need_elements(const Operand& view) {
  if (!lacks_elements_ || view.count == 0) return;
  const ForkDelayingLock lock(mutex_);
  restore(view.begin, view.end, true);
}

// ---- Forms -----------------------------------------------------------------------------------------------

const tops_operand* Constant::find_form(const Operand& view, const tops_form_def& def) const {
  for (const Form* form = forms_; form != nullptr; form = form->next.get()) {
    if (form->matches(view, def)) return form->vector.get();
  }
  return nullptr;
}

// A race only leaves the range too small until the next lookup.
void Constant::note_table(const Operand& view) {
  if (view.count == 0) return;
  if (view.begin < tables_begin_) tables_begin_ = view.begin;
  if (view.end > tables_end_) tables_end_ = view.end;
}

bool Constant::has_room_for(int64_t bytes) const {
  return form_count_ < kMaxForms &&
         (bytes - kSpareBytes) / kMaxGrowth <= bytes_ - derived_bytes_ / kMaxGrowth;
}

const tops_operand* Constant::make_form(const Operand& view, const tops_form_def& def,
                                        FunctionRef<TensorRef()> create,
                                        FunctionRef<void(const tops_operand&)> fill) {
  const int64_t loans_before = loans_begun_;
  if (loans_ != 0 || discards_ >= kMaxDiscards || !has_room_for(def.bytes)) return nullptr;
  if (view.begin < tables_end_ && view.end > tables_begin_) return nullptr;
  const Maker maker(maker_);
  if (!maker.has_right()) return nullptr;
  if (const tops_operand* made_meanwhile = find_form(view, def)) return made_meanwhile;
  if (!has_room_for(def.bytes)) return nullptr;

  auto form = std::make_unique<Form>(view, def);
  form->vector = create();
  if (lacks_elements_) {
    const ForkDelayingLock lock(mutex_);
    restore(view.begin, view.end, false);
  }
  fill(*form->vector);

  const ForkDelayingLock lock(mutex_);
  if (loans_begun_ != loans_before) return nullptr;
  ++form_count_;
  derived_bytes_ += def.bytes;
  is_untidy_ = true;
  const tops_operand* vector = form->vector.get();
  form->next.reset(forms_);
  forms_ = form.release();
  return vector;
}

// ---- Exposure --------------------------------------------------------------------------------------------

void Constant::begin_loan() {
  begin_use();
  {
    const ForkDelayingLock lock(mutex_);
    ++loans_;
    ++loans_begun_;
    restore(begin_, begin_ + bytes_, true);
    if (Form* forms = forms_.exchange(nullptr)) {
      forms->discarded_before = std::move(discarded_);
      discarded_.reset(forms);
      form_count_ = 0;
      derived_bytes_ = 0;
      ++discards_;
      is_untidy_ = true;
    }
  }
  end_use();
}

void Constant::end_loan() { --loans_; }

void Constant::lend_for_good() {
  if (is_lent_for_good_) return;
  begin_loan();
  is_lent_for_good_ = true;
}

void Constant::offer_exposed_copy(TensorRef copy) {
  tops_tensor* none = nullptr;
  if (exposed_copy_.compare_exchange_strong(none, copy.get())) std::ignore = copy.release();
}

TensorRef freeze(TensorRef x, Constant::Exposure exposure) {
  const int64_t bytes = dense_bytes(x->dtype, x->own_shape);
  x->storage = Ref<Storage>(new Constant(x->storage, *x->device, bytes, exposure));
  x->read_only = true;
  return x;
}

}  // namespace tops
