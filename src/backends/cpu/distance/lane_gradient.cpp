// The gradient of narrow rows, with a row in each lane. A step takes one partner of every lane's row, so no
// sum goes across lanes.
#include "backends/cpu/distance/lane_gradient.h"

#include "backends/cpu/gemm/strided.h"

namespace tops::cpu::distance {
namespace {

template <class Metric, class T, bool IsShared> struct Terms {
  using V = Vec<T>;
  using Fold = LaneFold<T, IsShared>;
  // Several steps hide the latency of each one's sums.
  static constexpr int kTogether = gemm::kIsCostly<MetricFold<Metric, T>> || !IsShared ? 1 : 4;

  // One step in which some sums are out of range.
  [[gnu::noinline]] static void add_rescaled(const Steps<T>& steps, int64_t step, V* recent) {
    const T* y = steps.y + step * steps.y_stride;
    const auto [sums, slice] = Fold{steps.x, steps.width}.template rescaled<Metric>(y, steps.slice);
    for (int64_t k = 0; k < steps.width; ++k) {
      const V derivative = Metric::gradient(steps.x[k], Fold::element(y, k), sums, slice);
      recent[k] = select(steps.counts > step, fma(steps.weights[step], derivative, recent[k]), recent[k]);
    }
  }

  [[gnu::flatten]] static void add(const Steps<T>& given, V* __restrict recent) {
    const Steps<T> steps = given;
    const Slice<T> slice = {steps.slice.parameter, steps.slice.length, {1, 1}};
    for (int64_t first = 0; first < steps.count; first += kTogether) {
      std::array<const T*, kTogether> y;
      std::array<Mask<T>, kTogether> has_partner;
      std::array<V, kTogether> weights;
      TOPS_UNROLL for (int n = 0; n < kTogether; ++n) {
        const int64_t step = std::min(first + n, steps.count - 1);
        y[n] = steps.y + step * steps.y_stride;
        weights[n] = steps.weights[step];
        has_partner[n] = steps.counts > first + n;
      }
      std::array<Sums<T>, kTogether> sums = {};
      if constexpr (Metric::kGradientReadsSums)
        sums = Fold{steps.x, steps.width}.template sums<Metric, kTogether>(y.data(), slice);
      if constexpr (Metric::kGradientReadsSums && Metric::kRescales) {
        Mask<T> is_lost = V(0) != 0;
        TOPS_UNROLL for (int n = 0; n < kTogether; ++n) is_lost =
            is_lost || (has_partner[n] && !Metric::in_range(sums[n]));
        if (any(is_lost)) {
          for (int64_t step = first; step < std::min<int64_t>(first + kTogether, steps.count); ++step)
            add_rescaled(given, step, recent);
          continue;
        }
      }
      for (int64_t k = 0; k < steps.width; ++k) {
        V sum = recent[k];
        TOPS_UNROLL for (int n = 0; n < kTogether; ++n) {
          const V derivative = Metric::gradient(steps.x[k], Fold::element(y[n], k), sums[n], slice);
          sum = select(has_partner[n], fma(weights[n], derivative, sum), sum);
        }
        recent[k] = sum;
      }
    }
  }
};

template <class T> class LaneWorker {
  using V = Vec<T>;

 public:
  LaneWorker(const Problem& problem, const Partners<T>& partners, Scratch& scratch)
      : partners_(&partners),
        is_shared_(partners.shared_weights() != nullptr),
        width_(problem.width()),
        slice_(slice_of<T>(problem)),
        add_(steps_adder<T>(problem.metric, is_shared_)),
        vectors_(scratch.take<V>(4 * width_ + kMaxSteps)),
        y_(scratch.take<T>(kMaxSteps * width_ * (is_shared_ ? 1 : V::kLanes))) {}

  // The range lies in this batch.
  void write(const Rows& rows, int64_t batch, Range range, const Rows& gradient) const {
    V* x = vectors_;
    V* recent = x + width_;
    const CompensatedSum<T> sum = {recent + width_, recent + 2 * width_};
    std::fill_n(vectors_, 4 * width_ + kMaxSteps, V(0));
    std::array<int64_t, V::kLanes> counts = {};
    for (int64_t n = 0; n < range.count && add_ != nullptr; ++n)
      counts[n] = partners_->count(range.first + n);
    const int64_t most = *std::ranges::max_element(counts);
    if (most > 0) rows.read(range, {0, width_}, by_lanes(x));
    for (int64_t first = 0; first < most; first += kMaxSteps) {
      const Range which = Range{0, most}.part(first, kMaxSteps);
      std::array<T, V::kLanes> left;
      for (int n = 0; n < V::kLanes; ++n)
        left[n] = static_cast<T>(std::clamp<int64_t>(counts[n] - first, 0, kMaxSteps));
      Steps<T> steps = {x, width_, y_, width_, weights(), std::bit_cast<V>(left), which.count, slice_};
      is_shared_ ? read_shared(batch, range, which, steps) : read_listed(range, which, left, steps);
      std::fill_n(recent, width_, V(0));
      add_(steps, recent);
      sum.add(recent, {0, width_});
    }
    sum.finish(width_);
    gradient.write(range, {0, width_}, by_lanes(sum.total));
  }

 private:
  V* weights() const { return vectors_ + 4 * width_; }

  void read_shared(int64_t batch, Range range, Range which, Steps<T>& steps) const {
    partners_->shared_weights()->read(range, which, by_lanes(weights()));
    which.first += batch * partners_->shared_weights()->width();
    const Rows& others = partners_->others();
    if (!others.is_plain(kDtypeOf<T>)) return others.read(which, {0, width_}, kDtypeOf<T>, y_, width_);
    steps.y = reinterpret_cast<const T*>(others.row(which.first));
    steps.y_stride = others.row_stride();
  }

  void read_listed(Range range, Range which, const std::array<T, V::kLanes>& left, Steps<T>& steps) const {
    const Rows& others = partners_->others();
    steps.y_stride = width_ * V::kLanes;
    std::fill_n(y_, which.count * steps.y_stride, T{0});
    for (int64_t lane = 0; lane < range.count; ++lane) {
      const Range own = {which.first, static_cast<int64_t>(left[lane])};
      if (own.count == 0) continue;
      std::array<T, kMaxSteps> own_weights;
      const RowSelection partners = partners_->get(range.first + lane, own, own_weights.data());
      for (int64_t n = 0; n < own.count; ++n) {
        reinterpret_cast<T*>(weights() + n)[lane] = own_weights[n];
        T* to = y_ + n * steps.y_stride + lane;
        if (!others.is_plain(kDtypeOf<T>)) {
          others.read({partners[n], 1}, {0, width_}, row_major(to, kDtypeOf<T>, V::kLanes).transposed());
          continue;
        }
        const T* from = reinterpret_cast<const T*>(others.row(partners[n]));
        for (int64_t k = 0; k < width_; ++k) to[k * V::kLanes] = from[k];
      }
    }
  }

  const Partners<T>* partners_;
  bool is_shared_;
  int64_t width_;
  Slice<T> slice_;
  AddSteps<T> add_;
  V* vectors_;  // for each element: x, the recent sum, the total and its error. Then the weights
  T* y_;
};

}  // namespace

template <class T> AddSteps<T> steps_adder(MetricId metric, bool is_shared) {
  AddSteps<T> add = nullptr;
  with_differentiable_metric(metric, [&]<class Metric>(Metric) {
    add = is_shared ? Terms<Metric, T, true>::add : Terms<Metric, T, false>::add;
  });
  return add;
}
template AddSteps<float> steps_adder(MetricId, bool);
template AddSteps<double> steps_adder(MetricId, bool);

template <class T>
void write_gradient_by_lanes(Call call, const Problem& problem, const Rows& rows, const Partners<T>& partners,
                             const Rows& gradient) {
  const double terms =
      static_cast<double>(partners.total() + 4 * rows.count()) * static_cast<double>(rows.width() + 8);
  const int64_t threads = useful_threads(call, 8 * terms);
  const Split groups = {rows.count() / partners.batches(), Vec<T>::kLanes};
  const int64_t per_batch = groups.count();
  const int64_t count = partners.batches() * per_batch;
  const Split tasks = Split::into(std::min(count, 16 * threads), count);
  Workers<LaneWorker<T>> workers(call, std::min(threads, tasks.count()),
                                 [&](Scratch& scratch) { return LaneWorker<T>(problem, partners, scratch); });
  workers.run(tasks.count(), [&](const LaneWorker<T>& worker, int64_t task, const StopCheck& should_stop) {
    constexpr int64_t kGroupsBetweenChecks = 16;
    for (int64_t n = 0; n < tasks[task].count; ++n) {
      if (n % kGroupsBetweenChecks == kGroupsBetweenChecks - 1 && should_stop(n, tasks[task].count)) return;
      const int64_t batch = (tasks[task].first + n) / per_batch;
      const Range group = groups[(tasks[task].first + n) % per_batch];
      worker.write(rows, batch, {batch * groups.extent + group.first, group.count}, gradient);
    }
  });
}

template void write_gradient_by_lanes(Call, const Problem&, const Rows&, const Partners<float>&, const Rows&);
template void write_gradient_by_lanes(Call, const Problem&, const Rows&, const Partners<double>&,
                                      const Rows&);

}  // namespace tops::cpu::distance
