// gated_delta, step by step.
//
// The columns of a head's state do not depend on each other. So a task runs the whole sequence on a strip of
// a few vectors' columns, which stays in the first-level cache. That takes no more multiplications than the
// chunked form does, and a sequence that is given in pieces gets the same bits.
#include "backends/cpu/sequence/sequence.h"
#include "backends/cpu/simd/lanes.h"

namespace tops::cpu::sequence {
namespace {

using enum DeltaLayout::Slot;

constexpr int kVectors = 4;
template <class T> constexpr int64_t kStrip = int64_t{kVectors} * Vec<T>::kLanes;

// A row of a strip.
template <class T> struct Row {
  using V = Vec<T>;

  // Has make(n) as vector n.
  template <class Make> TOPS_INLINE static Row of(Make make) {
    Row row;
    TOPS_UNROLL for (int n = 0; n < kVectors; ++n) row.at[n] = make(n);
    return row;
  }
  TOPS_INLINE static Row zeros() {
    return of([](int) { return V(0); });
  }
  TOPS_INLINE static Row read(const T* from) {
    return of([=](int n) { return load(from + n * V::kLanes); });
  }
  // Zeros follow the columns.
  static Row read(const T* from, int64_t columns) {
    return of([=](int n) {
      return n * V::kLanes < columns ? load_some(from + n * V::kLanes, columns - n * V::kLanes) : V(0);
    });
  }
  TOPS_INLINE void write(T* to) const {
    TOPS_UNROLL for (int n = 0; n < kVectors; ++n) store(to + n * V::kLanes, at[n]);
  }
  void write(T* to, int64_t columns) const {
    TOPS_UNROLL for (int n = 0; n < kVectors; ++n) {
      if (n * V::kLanes < columns) store_some(to + n * V::kLanes, at[n], columns - n * V::kLanes);
    }
  }

  TOPS_INLINE Row operator*(V factor) const {
    return of([&](int n) { return at[n] * factor; });
  }
  TOPS_INLINE Row operator-(const Row& other) const {
    return of([&](int n) { return at[n] - other.at[n]; });
  }
  TOPS_INLINE Row plus(const Row& other, V factor) const {
    return of([&](int n) { return fma(other.at[n], factor, at[n]); });
  }
  // Its lanes are yet to be added up.
  TOPS_INLINE V dot(const Row& other) const {
    return fma(at[0], other.at[0], at[1] * other.at[1]) + fma(at[2], other.at[2], at[3] * other.at[3]);
  }

  std::array<V, kVectors> at;
};

// Which strip a task has.
struct Place {
  int64_t sample;
  int64_t head;
  Range columns;
};

// One step's operands for a strip.
template <class T> struct Step {
  Step(const DeltaCall& job, const Place& place, int64_t step)
      : head((place.sample * job.steps + step) * job.heads + place.head),
        keys(head / job.group() * job.width),
        values(head * job.value_width + place.columns.first),
        decays(job.decays_by_row ? head * job.width : head),
        width(job.width),
        decay_stride(job.decays_by_row ? 1 : 0),
        q(elements_of<T>(job.q) + keys),
        k(elements_of<T>(job.k) + keys),
        decay(elements_of<T>(job.decay) + decays),
        beta(elements_of<T>(job.beta)[head]) {
    // A head's steps lie too far apart for the hardware to prefetch.
    constexpr int64_t kSize = sizeof(T);
    for (const T* row : {q, k}) prefetch<3>(row, width * kSize, job.key_heads * width * kSize);
    prefetch<3>(elements_of<T>(job.v) + values, kStrip<T> * kSize, job.heads * job.value_width * kSize);
  }

  // Writes the state after its decay, and gives what that holds for k.
  TOPS_INLINE Row<T> recall(T* to, const T* from) const {
    Row<T> recalled = Row<T>::zeros();
    for (int64_t i = 0; i < width; ++i) {
      const Row<T> row = Row<T>::read(from + i * kStrip<T>) * decay[i * decay_stride];
      row.write(to + i * kStrip<T>);
      recalled = recalled.plus(row, k[i]);
    }
    return recalled;
  }

  // Writes the state with `change` stored under k, and gives what that holds for q.
  TOPS_INLINE Row<T> update(T* to, const T* from, const Row<T>& change) const {
    Row<T> result = Row<T>::zeros();
    for (int64_t i = 0; i < width; ++i) {
      const Row<T> row = Row<T>::read(from + i * kStrip<T>).plus(change, k[i]);
      row.write(to + i * kStrip<T>);
      result = result.plus(row, q[i]);
    }
    return result;
  }

  // Offsets in beta, in q and k, in v, and in the decays.
  int64_t head;
  int64_t keys;
  int64_t values;
  int64_t decays;
  int64_t width;
  int64_t decay_stride;
  const T* q;
  const T* k;
  const T* decay;
  T beta;
};

// Runs a step on `state`, and writes its result if `out` is given. If `kept` is, it gets the decayed state
// and then a row for the error of what was recalled.
template <class T>
[[gnu::flatten, gnu::noinline]] void advance(const DeltaCall& job, const Place& place, int64_t n, T* state,
                                             T* out, T* kept = nullptr) {
  const Step<T> step(job, place, n);
  T* decayed = kept != nullptr ? kept : state;
  const Row<T> value = Row<T>::read(elements_of<T>(job.v) + step.values, place.columns.count);
  const Row<T> error = value - step.recall(decayed, state);
  const Row<T> result = step.update(state, decayed, error * step.beta);
  if (kept != nullptr) error.write(kept + job.width * kStrip<T>);
  if (out != nullptr) (result * static_cast<T>(job.scale)).write(out + step.values, place.columns.count);
}

Matrix strip_in(const tops_operand& x, const Place& place) {
  return matrix_at(x, place.sample * x.strides[0] + place.head * x.strides[1]).at(0, place.columns.first);
}

// Zeros, if `from` is null.
template <class T> void read_strip(T* to, const tops_operand* from, const Place& place, int64_t width) {
  if (from == nullptr || place.columns.count < kStrip<T>) std::fill_n(to, width * kStrip<T>, T{0});
  if (from != nullptr)
    transfer(row_major(to, kDtypeOf<T>, kStrip<T>), strip_in(*from, place), width, place.columns.count);
}

template <class T> void write_strip(const tops_operand* to, T* from, const Place& place, int64_t width) {
  if (to != nullptr)
    transfer(strip_in(*to, place), row_major(from, kDtypeOf<T>, kStrip<T>), width, place.columns.count);
}

int64_t threads_for(Call call, const DeltaCall& job, double passes) {
  return useful_threads(call, static_cast<double>(element_count(job.state_shape())) *
                                  (static_cast<double>(job.steps) + 1) * passes);
}

constexpr int64_t kStepsPerCheck = 64;

template <class T> void forward(Call call) {
  if (DeltaCall::is_trivial(call)) return;
  const DeltaCall job(call);
  const RowMajorResult out(call, call.output(), job.type, shape_of(job.v));
  if (job.lengths != nullptr) copy_or_clear(call, nullptr, *out);
  const Split strips = {job.value_width, kStrip<T>};
  const int64_t size = element_count({job.width, kStrip<T>});
  StealingLoop loop(call, threads_for(call, job, 4), [&](Scratch& scratch) { return scratch.take<T>(size); });
  loop.run(job.batch * job.heads * strips.count(), [&](T* state, int64_t task, const StopCheck& should_stop) {
    const int64_t head = task / strips.count();
    const Place place = {head / job.heads, head % job.heads, strips[task % strips.count()]};
    const int64_t length = length_of(job.lengths, place.sample, job.steps);
    read_strip(state, call.input(kState), place, job.width);
    for (int64_t n = 0; n < length; ++n) {
      if (n % kStepsPerCheck == kStepsPerCheck - 1 && should_stop(n, length)) return;
      advance(job, place, n, state, elements_of<T>(*out));
    }
    write_strip(call.output(DeltaLayout::kNewState), state, place, job.width);
  });
  out.deliver();
}

// What the strips add to. The first five slots are here.
struct Gradients {
  const tops_operand& out;
  std::array<const tops_operand*, DeltaLayout::kBeta + 1> of;
};

template <class T> class Backward {
  using V = Vec<T>;

 public:
  Backward(Call call, const DeltaCall& job, const Gradients& gradients, Scratch& scratch)
      : call_(call),
        job_(&job),
        gradients_(&gradients),
        size_((job.width + 1) * kStrip<T>),
        padded_width_(round_up(job.width, V::kLanes)),
        grad_(scratch.take<T>(size_)),
        checkpoints_(scratch.take<T>(job.segments() * size_)),
        kept_(scratch.take<T>(job.segment() * size_)),
        dots_(scratch.take_zeroed<T>(3 * padded_width_ * V::kLanes)) {}

  void run(const Place& place, const StopCheck& should_stop) const {
    const Split segments = {length_of(job_->lengths, place.sample, job_->steps), job_->segment()};
    read_strip(checkpoints_, call_.input(kState), place, job_->width);
    for (int64_t n = 0; n + 1 < segments.count() && !should_stop(0, 1); ++n) {
      T* next = checkpoints_ + (n + 1) * size_;
      std::copy_n(next - size_, job_->width * kStrip<T>, next);
      for (int64_t step = segments[n].first; step < segments[n].end(); ++step)
        advance<T>(*job_, place, step, next, nullptr);
    }
    read_strip(grad_, call_.output_grad(DeltaLayout::kNewState), place, job_->width);
    for (int64_t n = segments.count() - 1; n >= 0; --n) {
      if (should_stop(0, 1)) return;
      const Range steps = segments[n];
      for (int64_t i = 0; i < steps.count; ++i)
        advance<T>(*job_, place, steps.first + i, checkpoints_ + n * size_, nullptr, kept_ + i * size_);
      for (int64_t i = steps.count - 1; i >= 0; --i) step_back(place, steps.first + i, kept_ + i * size_);
    }
    write_strip(call_.input_grad(kState), grad_, place, job_->width);
  }

 private:
  T* gradient(int slot) const { return elements_of<T>(*gradients_->of[slot]); }
  static T total(V x) { return across_lanes(x, std::plus()).raw.first(); }

  // Adds the sum of the lanes of each of `width` vectors to an entry of `to`.
  [[gnu::noinline]] static void add_totals(T* to, const T* vectors, int64_t width) {
    for (int64_t first = 0; first < width; first += V::kLanes) {
      std::array<V, V::kLanes> sums;
      TOPS_UNROLL for (int n = 0; n < V::kLanes; ++n) sums[n] = load(vectors + (first + n) * V::kLanes);
      TOPS_UNROLL for (int count = V::kLanes / 2; count > 0; count /= 2) {
        TOPS_UNROLL for (int n = 0; n < count; ++n) {
          sums[n] = shuffle<Unzip<0>>(sums[2 * n], sums[2 * n + 1]) +
                    shuffle<Unzip<1>>(sums[2 * n], sums[2 * n + 1]);
        }
      }
      store_some(to + first, load_some(to + first, width - first) + sums[0], width - first);
    }
  }

  // Takes the state's gradient from after a step to before it. `kept` is what `advance` left.
  [[gnu::flatten, gnu::noinline]] void step_back(const Place& place, int64_t n, const T* kept) const {
    const Step<T> step(*job_, place, n);
    T* const grads = grad_;
    const std::array<T*, 3> dots = {dots_, dots_ + padded_width_ * V::kLanes,
                                    dots_ + 2 * padded_width_ * V::kLanes};
    const Row<T> error = Row<T>::read(kept + step.width * kStrip<T>);
    const Row<T> change = error * step.beta;
    const Row<T> by_result =
        Row<T>::read(elements_of<T>(gradients_->out) + step.values, place.columns.count) *
        static_cast<T>(job_->scale);
    Row<T> by_change = Row<T>::zeros();
    for (int64_t i = 0; i < step.width; ++i) {
      const Row<T> grad = Row<T>::read(grads + i * kStrip<T>).plus(by_result, step.q[i]);
      grad.write(grads + i * kStrip<T>);
      by_change = by_change.plus(grad, step.k[i]);
      store(dots[0] + i * V::kLanes,
            Row<T>::read(kept + i * kStrip<T>).plus(change, step.k[i]).dot(by_result));
    }
    const Row<T> by_value = by_change * step.beta;
    for (int64_t i = 0; i < step.width; ++i) {
      const Row<T> decayed = Row<T>::read(kept + i * kStrip<T>);
      const Row<T> grad = Row<T>::read(grads + i * kStrip<T>);
      const Row<T> by_decayed = grad.plus(by_value, -step.k[i]);
      store(dots[1] + i * V::kLanes, grad.dot(change) - decayed.dot(by_value));
      store(dots[2] + i * V::kLanes, by_decayed.dot(decayed));
      (by_decayed * step.decay[i * step.decay_stride]).write(grads + i * kStrip<T>);
    }
    by_value.write(gradient(kV) + step.values, place.columns.count);
    gradient(kBeta)[step.head] += total(by_change.dot(error));
    add_totals(gradient(kQ) + step.keys, dots[0], step.width);
    add_totals(gradient(kK) + step.keys, dots[1], step.width);
    if (job_->decays_by_row) return add_totals(gradient(kLogDecay) + step.decays, dots[2], step.width);
    V sum = 0;
    for (int64_t i = 0; i < step.width; ++i) sum = sum + load(dots[2] + i * V::kLanes);
    gradient(kLogDecay)[step.decays] += total(sum);
  }

  Call call_;
  const DeltaCall* job_;
  const Gradients* gradients_;
  int64_t size_;  // of a strip with one more row
  int64_t padded_width_;
  T* grad_;
  T* checkpoints_;
  T* kept_;
  T* dots_;  // a vector for each row, towards the gradients of q, k and the decay
};

// A task has all that one head of q and k serves, so each of their gradients is summed in a fixed order.
template <class T> void backward(Call call) {
  if (DeltaCall::is_trivial(call)) return;
  const DeltaCall job(call);
  Gradients gradients = {row_major_as(call, *call.output_grad(), job.type), {}};
  auto results = reserved_list<RowMajorResult>(call, gradients.of.size());
  for (int slot = 0; slot <= kBeta; ++slot) {
    gradients.of[slot] =
        &*results.emplace_back(call, call.input_grad(slot), job.type, shape_of(*call.input(slot)));
    if (slot != kV || job.lengths != nullptr) copy_or_clear(call, nullptr, *gradients.of[slot]);
  }
  const Split strips = {job.value_width, kStrip<T>};
  StealingLoop loop(
      call, threads_for(call, job, 16),
      [&](Scratch& scratch) { return Backward<T>(call, job, gradients, scratch); },
      bytes_of(element_count(shape_of(job.v)), sizeof(T)));
  loop.run(job.batch * job.key_heads, [&](Backward<T>& worker, int64_t task, const StopCheck& should_stop) {
    for (int64_t n = 0; n < job.group() * strips.count(); ++n) {
      const int64_t head = task % job.key_heads * job.group() + n / strips.count();
      worker.run({task / job.key_heads, head, strips[n % strips.count()]}, should_stop);
    }
  });
  for (const RowMajorResult& result : results) result.deliver();
}

}  // namespace
}  // namespace tops::cpu::sequence

namespace tops::cpu {

void add_gated_delta(KernelList& kernels) {
  using namespace sequence;
  static constexpr std::array kKernels = {
      kernel<by_type<forward<float>, forward<double>>, by_type<backward<float>, backward<double>>>(
          "gated_delta")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
