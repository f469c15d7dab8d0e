// nms. Each candidate is compared with a vector of the kept boxes at a time, until one suppresses it.
#include <numeric>

#include "backends/common/sampling_call.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/workers.h"
#include "backends/cpu/simd/elements.h"
// This must follow the vector primitives.
#include "formula/order.h"

namespace tops::cpu {
namespace {

template <class T> const T* elements_of(Call call, int slot) {
  return reinterpret_cast<const T*>(address_of(row_major_as(call, *call.input(slot), kDtypeOf<T>)));
}

template <class T> class Suppressor {
 public:
  Suppressor(const NmsCall& nms, const int64_t* classes, Scratch& scratch)
      : nms_(&nms),
        classes_(classes),
        candidates_(scratch.take<Candidate>(nms.count)),
        kept_(scratch.take<Boxes>(ceil_div(nms.limit, kLanes))) {}

  // Writes the indices of the kept boxes, and returns how many there are.
  int64_t run(const T* boxes, const T* scores, int64_t* indices, StopCheck should_stop) {
    const NmsCall& nms = *nms_;
    const auto least = static_cast<T>(nms.score_threshold);
    int64_t count = 0;
    for (int64_t i = 0; i < nms.count; ++i) {
      if (!nms.has_score_threshold || scores[i] > least)
        candidates_[count++] = {~formula::order_key(scores[i]), i};
    }
    int64_t kept = 0;
    for (int64_t n = 0, sorted = 0; n < count && kept < nms.limit; ++n) {
      if (n % 256 == 255 && should_stop(n, count)) break;
      // A low limit is often reached among the first few, so the rest are sorted only when they are needed.
      if (n == sorted) {
        sorted = std::min(count, 4 * (sorted + nms.limit));
        if (sorted < count) std::nth_element(candidates_ + n, candidates_ + sorted, candidates_ + count);
        std::sort(candidates_ + n, candidates_ + sorted);
      }
      const int64_t index = candidates_[n].second;
      const T* at = boxes + 4 * index;
      const Boxes box = formula::rectangle_of<V>(at[0], at[1], at[2], at[3], nms.is_centred);
      if (is_suppressed(box, index, indices, kept)) continue;
      keep(box, kept);
      indices[kept++] = index;
    }
    return kept;
  }

 private:
  using V = Vec<T>;
  using Boxes = formula::Rectangle<V>;
  using Candidate = std::pair<BitsOf<T>, int64_t>;
  static constexpr int64_t kLanes = V::kLanes;

  bool is_suppressed(const Boxes& box, int64_t index, const int64_t* indices, int64_t kept) const {
    const V threshold = nms_->iou_threshold;
    for (int64_t first = 0; first < kept; first += kLanes) {
      for (uint64_t lanes = formula::overlap_exceeds(kept_[first / kLanes], box, threshold).bits();
           lanes != 0; lanes &= lanes - 1) {
        const int64_t other = first + std::countr_zero(lanes);
        if (other < kept && (classes_ == nullptr || classes_[indices[other]] == classes_[index])) return true;
      }
    }
    return false;
  }

  // The lanes after its own get the box too, until others replace it.
  void keep(const Boxes& box, int64_t place) {
    Boxes& to = kept_[place / kLanes];
    if (place % kLanes == 0) to = box;
    const Mask<T> is_free = lane_numbers<T>() >= V(place % kLanes);
    for (int n = 0; n < 2; ++n) {
      to.low[n] = select(is_free, box.low[n], to.low[n]);
      to.high[n] = select(is_free, box.high[n], to.high[n]);
    }
    to.area = select(is_free, box.area, to.area);
  }

  const NmsCall* nms_;
  const int64_t* classes_;
  Candidate* candidates_;
  Boxes* kept_;  // a box in each lane
};

// Fills `limit` indices and a count for each line.
template <class T> void suppress(Call call, const NmsCall& nms, int64_t* indices, int64_t* counts) {
  const T* boxes = elements_of<T>(call, 0);
  const T* scores = elements_of<T>(call, 1);
  const tops_operand* labels = nms_classes(call);
  const auto* classes = labels != nullptr ? reinterpret_cast<const int64_t*>(address_of(*labels)) : nullptr;
  const int64_t threads = useful_threads(call, 64 * static_cast<double>(nms.lines * nms.count));
  Workers<Suppressor<T>> workers(call, std::min(threads, nms.lines),
                                 [&](Scratch& scratch) { return Suppressor<T>(nms, classes, scratch); });
  workers.run(nms.lines, [&](Suppressor<T>& worker, int64_t line, const StopCheck& should_stop) {
    counts[line] = worker.run(boxes + line / nms.classes * nms.count * 4, scores + line * nms.count,
                              indices + line * nms.limit, should_stop);
  });
}

void forward(Call call) {
  const NmsCall nms(call);
  if (nms.lines == 0 || nms.limit == 0) {
    nms.allocate(call, 0);
    return;
  }
  auto* indices = call.scratch<int64_t>(nms.lines * nms.limit);
  auto* counts = call.scratch<int64_t>(nms.lines);
  (nms.type == TOPS_FLOAT64 ? suppress<double> : suppress<float>)(call, nms, indices, counts);
  auto* out =
      reinterpret_cast<int64_t*>(address_of(*nms.allocate(call, std::reduce(counts, counts + nms.lines))));
  for (int64_t line = 0; line < nms.lines; ++line) {
    for (const int64_t index : std::span(indices + line * nms.limit, counts[line])) {
      if (nms.is_batched) {
        *out++ = line / nms.classes;
        *out++ = line % nms.classes;
      }
      *out++ = index;
    }
  }
}

}  // namespace

void add_nms(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<forward>("nms")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
