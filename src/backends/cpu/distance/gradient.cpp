#include "backends/cpu/distance/gradient.h"

#include "backends/cpu/distance/lane_gradient.h"
#include "backends/cpu/distance/metric_fold.h"

namespace tops::cpu::distance {
namespace {

template <class T>
using AddTerms = void (*)(gemm::UnpackedKernel&, const gemm::Pairs&, const Slice<T>&, const T*,
                          CompensatedSum<T>&);

// Adds weight times derivative for each of the pairs, which all have the same x.
template <class Metric, class T>
void add_terms(gemm::UnpackedKernel& unpacked, const gemm::Pairs& pairs, const Slice<T>& slice,
               const T* weights, CompensatedSum<T>& sum) {
  Reduced<T> reduced = {{0, 0, 0}, slice};
  if constexpr (Metric::kGradientReadsSums) {
    reduced.sums = to_sums(unpacked.fold(MetricFold<Metric, T>{slice}, pairs));
    if constexpr (Metric::kRescales) {
      if (!all(Metric::in_range(reduced.sums))) rescale<Metric>(unpacked, pairs, reduced);
    }
  }
  for (int64_t slab = 0; slab < unpacked.layout().slabs(); ++slab) {
    const Range vectors = {slab * gemm::RowLayout::kChainWords, unpacked.layout().vectors(slab)};
    const auto* x = reinterpret_cast<const T*>(unpacked.x_rows(pairs, slab)[0]);
    const std::byte* const* pointers = unpacked.y_rows(pairs, slab);
    Vec<T> recent[gemm::RowLayout::kChainWords];
    std::fill_n(recent, vectors.count, Vec<T>(0));
    TOPS_ROLLED for (int64_t n = 0; n < pairs.count; ++n) {
      const auto* y = reinterpret_cast<const T*>(pointers[n]);
      const Sums<T> sums = {broadcast_lane(reduced.sums.a, n), broadcast_lane(reduced.sums.b, n),
                            broadcast_lane(reduced.sums.c, n)};
      const Vec<T> weight = weights[n];
      const auto add_row = [&](Slice<T> constants) __attribute__((always_inline)) {
        TOPS_ROLLED for (int64_t k = 0; k < vectors.count; ++k) {
          const Vec<T> derivative =
              Metric::gradient(load(x + k * kLanes<T>), load(y + k * kLanes<T>), sums, constants);
          recent[k] = fma(weight, derivative, recent[k]);
        }
      };
      // With units that are known to be 1, the divisions by them go away.
      const Slice<T> of_pair = broadcast_lane(reduced.slice, n);
      const bool rescaled = Metric::kGradientReadsSums && Metric::kRescales &&
                            any(of_pair.units.x != 1 || of_pair.units.y != 1);
      rescaled ? add_row(of_pair) : add_row({slice.parameter, slice.length, {1, 1}});
    }
    sum.add(recent, vectors);
  }
}

// Null for the counting metrics.
template <class T> AddTerms<T> terms_of(MetricId metric) {
  AddTerms<T> add = nullptr;
  with_differentiable_metric(metric, [&]<class Metric>(Metric) { add = add_terms<Metric, T>; });
  return add;
}

template <class T> class GradientWorker {
 public:
  GradientWorker(const Problem& problem, int64_t rows, Scratch& scratch)
      : problem_(&problem),
        unpacked_(gemm::RowLayout::of<T>(kDtypeOf<T>, problem.width()), scratch),
        vectors_(ceil_div(problem.width(), kLanes<T>)),
        sums_(scratch.take<Vec<T>>(2 * rows * vectors_)) {}

  // The rows go through their partners together, so that partners they share are fetched once.
  void write(const Rows& rows, Range range, const Partners<T>& partners, const Rows& gradient) {
    std::fill_n(sums_, 2 * range.count * vectors_, Vec<T>(0));
    const AddTerms<T> add = terms_of<T>(problem_->metric);
    const Slice<T> slice = slice_of<T>(*problem_);
    bool more = add != nullptr;
    for (int64_t first = 0; more; first += kLanes<T>) {
      more = false;
      for (int64_t row = range.first; row < range.end(); ++row) {
        const Range which = Range{0, partners.count(row)}.part(first, kLanes<T>);
        if (which.count <= 0) continue;
        std::array<T, kLanes<T>> weights;
        const gemm::Pairs pairs = {RowSelection::repeated(rows, row),
                                   partners.get(row, which, weights.data()), which.count};
        CompensatedSum<T> sum = sum_of(row - range.first);
        add(unpacked_, pairs, slice, weights.data(), sum);
        more = true;
      }
    }
    for (int64_t n = 0; n < range.count; ++n) {
      gradient.write({range.first + n, 1}, {0, rows.width()}, kDtypeOf<T>, sum_of(n).finish(vectors_),
                     rows.width());
    }
  }

 private:
  CompensatedSum<T> sum_of(int64_t n) const {
    return {sums_ + 2 * n * vectors_, sums_ + (2 * n + 1) * vectors_};
  }

  const Problem* problem_;
  gemm::UnpackedKernel unpacked_;
  int64_t vectors_;
  Vec<T>* sums_;
};

}  // namespace

template <class T>
void write_gradient(Call call, const Problem& problem, const Rows& rows, const Partners<T>& partners,
                    const Rows& gradient) {
  if (rows.count() == 0 || rows.width() == 0) return;
  // The two methods add in different orders, so the choice does not depend on the numbers of rows.
  if (rows.width() <= (partners.shared_weights() != nullptr ? kMaxSharedWidth : 32))
    return write_gradient_by_lanes(call, problem, rows, partners, gradient);
  constexpr int64_t kElementsTogether = 8192;
  const double terms =
      static_cast<double>(partners.total() + rows.count()) * static_cast<double>(rows.width());
  const int64_t threads = useful_threads(call, 4 * terms);
  const int64_t together = std::min({kElementsTogether / rows.width(), rows.count() / threads, int64_t{16}});
  const Split tasks = {rows.count(), std::max<int64_t>(together, 1)};
  Workers<GradientWorker<T>> workers(call, std::min(threads, tasks.count()), [&](Scratch& scratch) {
    return GradientWorker<T>(problem, tasks.size, scratch);
  });
  workers.run(tasks.count(), [&](GradientWorker<T>& worker, int64_t task) {
    worker.write(rows, tasks[task], partners, gradient);
  });
}

template void write_gradient(Call, const Problem&, const Rows&, const Partners<float>&, const Rows&);
template void write_gradient(Call, const Problem&, const Rows&, const Partners<double>&, const Rows&);

}  // namespace tops::cpu::distance
