#include "backends/cpu/resample/steps.h"

#include <cmath>

#include "backends/cpu/resample/loops.h"

namespace tops::cpu::resample {
namespace {

template <int Count, class T, class Source>
TOPS_INLINE std::array<Vec<T>, Count> plain_sums(const Source* from, int64_t stride, std::span<Tap<T>> taps) {
  std::array<Vec<T>, Count> sums;
  unrolled<Count>([&](int n) { sums[n] = 0; });
  for (const Tap<T>& tap : taps) {
    const Source* at = from + tap.index * stride;
    const Vec<T> weight = tap.weight;
    unrolled<Count>([&](int n) { sums[n] = fma(weight, load_as<Vec<T>>(at + n * Vec<T>::kLanes), sums[n]); });
  }
  return sums;
}

// Longer lists are summed in blocks of this many, and the blocks with compensation. So the error does not
// grow with the window.
constexpr int64_t kTapsInBlock = 8;

template <int Count, class T, class Source>
[[gnu::noinline, gnu::flatten]] void compensated_sums(Vec<T>* sums, const Source* from, int64_t stride,
                                                      const TapList<T>& list) {
  const auto block_at = [&](int64_t first) {
    return plain_sums<Count>(from, stride,
                             list.all().subspan(first, std::min(kTapsInBlock, list.count - first)));
  };
  std::array<CompensatedSum<Vec<T>>, Count> totals;
  const auto head = block_at(0);
  unrolled<Count>([&](int n) { totals[n].rounded = head[n]; });
  const int64_t last = (list.count - 1) / kTapsInBlock * kTapsInBlock;
  for (int64_t first = kTapsInBlock; first < last; first += kTapsInBlock) {
    const auto block = block_at(first);
    unrolled<Count>([&](int n) { totals[n].add(block[n]); });
  }
  const auto tail = block_at(last);
  // The sum of two blocks is rounded only once as it is.
  if (last == kTapsInBlock) return unrolled<Count>([&](int n) { sums[n] = head[n] + tail[n]; });
  unrolled<Count>([&](int n) {
    totals[n].add(tail[n]);
    sums[n] = totals[n].total();
  });
}

}  // namespace

template <class T, bool TakesMax, class Source>
[[gnu::noinline, gnu::flatten]] bool run_step(const Step<T, Source>& given) {
  using V = Vec<T>;
  const Step<T, Source> step = given;  // lets the compiler see that no store changes it
  V poison = 0;
  for (int64_t pixel = 0; pixel < step.pixels; ++pixel) {
    const TapList<T>& stored = step.lists[pixel * step.list_step];
    const Source* from = step.from + pixel * step.from_step;
    T* to = step.to + pixel * step.to_step;
    const auto fold = [&](const TapList<T> list) {
      for_each_group<T>(step.width, [&](int64_t i, auto count) {
        std::array<V, count> results;
        if constexpr (TakesMax) {
          results = maxima<count>(from + i, step.tap_stride, list);
        } else {
          if (list.count <= kTapsInBlock) {
            results = plain_sums<count>(from + i, step.tap_stride, list.all());
          } else {
            std::array<V, count> sums;
            compensated_sums<count>(sums.data(), from + i, step.tap_stride, stored);
            unrolled<count>([&](int n) { results[n] = sums[n]; });
          }
          if (list.divisor != 1) unrolled<count>([&](int n) { results[n] = results[n] / list.divisor; });
          V all = results[0];
          unrolled<count - 1>([&](int n) { all = all + results[n + 1]; });
          poison = poison | (all * 0);
        }
        if (step.streams) {
          unrolled<count>(
              [&](int n) { xsimd::store(to + i + n * V::kLanes, results[n].raw, xsimd::stream_mode()); });
        } else {
          unrolled<count>([&](int n) { store(to + i + n * V::kLanes, results[n]); });
        }
      });
    };
    // upsample's lists are so short that their loops would cost more than their taps.
    constexpr int64_t kShort = TakesMax ? 1 : 2;
    const T divisor = stored.divisor * step.divisor;
    if (stored.count == kShort && divisor == 1) {
      std::array<Tap<T>, 2> taps = {stored.taps[0], stored.taps[kShort - 1]};
      fold({taps.data(), kShort, 1});
    } else {
      fold({stored.taps, stored.count, divisor});
    }
  }
  return !any(isnan(poison));
}

template <class T> void restore_sums(T* results, const T* rescaled, int64_t count, T unit, Fold fold) {
  // A mean of finite numbers may pass the highest one only by rounding.
  const T limit = fold == Fold::kMean ? std::numeric_limits<T>::max() : std::numeric_limits<T>::infinity();
  for (int64_t i = 0; i < count; ++i) {
    if (std::isfinite(results[i])) continue;
    const T sum = rescaled[i];
    results[i] = std::isfinite(sum) ? std::clamp(sum * unit, -limit, limit) : sum;
    // Which NaN a sum of several gives depends on the order of an instruction's operands.
    if (std::isnan(sum)) results[i] = std::numeric_limits<T>::quiet_NaN();
  }
}

template <class T> void round_to_whole(T* results, int64_t count) {
  for (int64_t i = 0; i < count; i += Vec<T>::kLanes) store(results + i, rint(load(results + i)));
}

template bool run_step<float, false>(const Step<float>&);
template bool run_step<float, false>(const Step<float, uint8_t>&);
template bool run_step<float, true>(const Step<float>&);
template bool run_step<double, false>(const Step<double>&);
template bool run_step<double, true>(const Step<double>&);
template void restore_sums(float*, const float*, int64_t, float, Fold);
template void restore_sums(double*, const double*, int64_t, double, Fold);
template void round_to_whole(float*, int64_t);
template void round_to_whole(double*, int64_t);

}  // namespace tops::cpu::resample
