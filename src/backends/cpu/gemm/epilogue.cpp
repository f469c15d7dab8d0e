#include "backends/cpu/gemm/epilogue.h"

#include <numeric>

#include "backends/cpu/gemm/fold.h"

namespace tops::cpu::gemm {
namespace {

constexpr int kStripRows = 8;

template <class T> constexpr auto block_of(T value) {
  std::array<T, kCacheLine / sizeof(T)> block;
  block.fill(value);
  return block;
}
// Adding -0 changes no number.
template <class T> constexpr auto kNothing = block_of(T{-0.0});
template <class T> constexpr auto kOnes = block_of(T{1});

template <class T> TOPS_INLINE Vec<T> load_some(const T* from, int64_t count) {
  return count >= kLanes<T> ? load(from) : load_first<Vec<T>>(from, count);
}

}  // namespace

template <class T> struct Epilogue<T>::Strip {
  int64_t count;
  Strided<T> sums;
  std::array<T*, kStripRows> to;
  std::array<const T*, kStripRows> residual;
};

template <class T>
typename Epilogue<T>::Vector Epilogue<T>::read(Call call, Matrix given, int64_t count, const T* otherwise) {
  if (given.data == nullptr) return {otherwise, 0};
  if (given.dtype == kDtypeOf<T> && given.col_stride == 1) return {reinterpret_cast<T*>(given.data), 1};
  T* copy = call.scratch<T>(count);
  if (!call.is_preparing()) transfer(row_major(copy, kDtypeOf<T>, 0), given, 1, count);
  return {copy, 1};
}

template <class T>
Epilogue<T>::Epilogue(Call call, const Rows& out, const Stages& stages)
    : out_(&out),
      residual_(stages.residual),
      tail_(stages.tail),
      bias_(read(call, stages.bias, out.width(), kNothing<T>.data())),
      factor_{kOnes<T>.data(), 0},
      low_(static_cast<T>(stages.low)),
      high_(static_cast<T>(stages.high)),
      is_direct_(out.is_plain(kDtypeOf<T>) && tail_ == nullptr),
      is_empty_(stages.bias.data == nullptr && stages.norm == nullptr && residual_ == nullptr &&
                stages.low == Stages().low && stages.high == Stages().high) {
  if (stages.norm != nullptr) add_norm(call, *stages.norm);
}

template <class T> void Epilogue<T>::add_norm(Call call, const Stages::Norm& norm) {
  using V = Vec<T>;
  const int64_t count = out_->width();
  const Vector variance = read(call, norm.variance, count, nullptr);
  const Vector weight = read(call, norm.weight, count, kOnes<T>.data());
  const Vector mean = read(call, norm.mean, count, nullptr);
  const Vector shift = read(call, norm.bias, count, kNothing<T>.data());
  const int64_t padded = round_up(count, kLanes<T>);
  T* factors = call.scratch<T>(norm.is_folded ? 2 * padded : padded);
  for (int64_t n = 0; n < count && !call.is_preparing(); n += kLanes<T>) {
    const auto at = [&](Vector x) { return load_some(x.data + n * x.step, count - n); };
    const V factor = formula::ByGivenVariance::gain(at(variance), V(norm.eps)) * at(weight);
    has_whole_factors_ &= !any(abs(factor) < V::smallest_normal() && at(weight) != 0);
    store(factors + n, factor);
    if (norm.is_folded) store(factors + padded + n, fma(at(bias_) - at(mean), factor, at(shift)));
  }
  factor_ = {factors, 1};
  if (norm.is_folded) {
    bias_ = {factors + padded, 1};
  } else {
    mean_ = mean;
    shift_ = shift;
  }
}

// The clamp passes a NaN on, and a zero as it is. So -0 must not reach a lower bound of +0, and a sum of -0
// counts as +0 in any case. Adding +0 to the bias and to the shift sees to both.
template <class T>
template <bool Normalises, bool Adds>
bool Epilogue<T>::apply_as(const Strip& strip, Range columns) const {
  using V = Vec<T>;
  const V low = low_;
  const V high = high_;
  const V zero = low_ == 0 ? T{0} : T{-0.0};
  std::array<V, 2> totals = {0, 0};
  const auto run = [&]<int Vectors>(std::integral_constant<int, Vectors>, int64_t n, auto get, auto put) {
    V bias[Vectors], mean[Vectors], factor[Vectors], shift[Vectors];  // NOLINT(*-isolate-declaration)
    TOPS_UNROLL for (int v = 0; v < Vectors; ++v) {
      const auto at = [&](Vector x) { return get(x.data + (columns.first + n + v * kLanes<T>)*x.step); };
      bias[v] = at(bias_) + 0;
      factor[v] = at(factor_);
      if constexpr (Normalises) mean[v] = at(mean_);
      if constexpr (Normalises) shift[v] = at(shift_) + zero;
    }
    const T* sums = strip.sums.data + n;
    const int64_t stride = strip.sums.row_stride;
    TOPS_ROLLED for (int64_t r = 0, rows = strip.count; r < rows; ++r, sums += stride) {
      T* to = strip.to[r] + n;
      const T* residual = Adds ? strip.residual[r] + n : nullptr;
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v) {
        V x = get(sums + v * kLanes<T>);
        x = Normalises ? (x + bias[v] - mean[v]) * factor[v] + shift[v] : fma(x, factor[v], bias[v]);
        totals[v] = totals[v] + x;
        if constexpr (Adds) x = x + get(residual + v * kLanes<T>);
        put(to + v * kLanes<T>, at_most(at_least(x, low), high));
      }
    }
  };
  const auto get = [](const T* from) { return load(from); };
  const auto put = [](T* to, V x) { store(to, x); };
  int64_t n = 0;
  for (; n + 2 * kLanes<T> <= columns.count; n += 2 * kLanes<T>)
    run(std::integral_constant<int, 2>(), n, get, put);
  if (n + kLanes<T> <= columns.count)
    run(std::integral_constant<int, 1>(), std::exchange(n, n + kLanes<T>), get, put);
  if (const int64_t rest = columns.count - n; rest > 0) {
    run(
        std::integral_constant<int, 1>(), n, [rest](const T* from) { return load_first<V>(from, rest); },
        [rest](T* to, V x) { store_first(to, x, rest); });
  }
  return has_whole_factors_ && all(isfinite(totals[0] + totals[1]));
}

template <class T>
bool Epilogue<T>::apply(std::span<const int64_t> rows, Range columns, Strided<T> sums, Target target) const {
  static constexpr std::array kVariants = {&Epilogue::apply_as<false, false>,
                                           &Epilogue::apply_as<false, true>, &Epilogue::apply_as<true, false>,
                                           &Epilogue::apply_as<true, true>};
  const auto variant = kVariants[(mean_.data != nullptr ? 2 : 0) + (residual_ != nullptr ? 1 : 0)];
  bool is_exact = true;
  for (int64_t first = 0; first < std::ssize(rows); first += kStripRows) {
    Strip strip;
    strip.count = std::min<int64_t>(kStripRows, std::ssize(rows) - first);
    strip.sums = sums.at(first, 0);
    for (int64_t r = 0; r < strip.count; ++r) {
      strip.to[r] = target.at(rows[first + r], columns.first);
      if (residual_ != nullptr)
        strip.residual[r] = reinterpret_cast<const T*>(residual_->row(rows[first + r])) + columns.first;
    }
    is_exact &= (this->*variant)(strip, columns);
  }
  return is_exact;
}

template <class T>
void Epilogue<T>::prefetch(std::span<const int64_t> rows, Range columns, Target target) const {
  const int64_t size = sizeof(T);
  for (const int64_t row : rows) {
    if (is_direct_) cpu::prefetch(target.at(row, columns.first), columns.count * size, 0);
    if (residual_ != nullptr) cpu::prefetch(residual_->row(row), columns.count * size, columns.first * size);
  }
}

template <class T>
typename Epilogue<T>::Target Epilogue<T>::open(Range rows, Range columns, Strided<T> buffer) const {
  if (is_direct_) return {reinterpret_cast<T*>(out_->row(0)), out_->row_stride(), 0};
  return {buffer.data, buffer.row_stride, rows.first * buffer.row_stride + columns.first};
}

template <class T> void Epilogue<T>::close(Range rows, Range columns, Strided<T> buffer) const {
  if constexpr (std::is_same_v<T, float>) {
    if (tail_ != nullptr) return tail_->write(rows, columns, buffer);
  }
  if (!is_direct_) out_->write(rows, columns, kDtypeOf<T>, buffer.data, buffer.row_stride);
}

template <class T> bool Epilogue<T>::write(Range rows, Range columns, Strided<T> sums) const {
  const Target target = open(rows, columns, sums);
  bool is_exact = true;
  for (int64_t first = 0; first < rows.count; first += kStripRows) {
    std::array<int64_t, kStripRows> numbers;
    std::iota(numbers.begin(), numbers.end(), rows.first + first);
    const auto count = static_cast<size_t>(std::min<int64_t>(kStripRows, rows.count - first));
    is_exact &= apply({numbers.data(), count}, columns, sums.at(first, 0), target);
  }
  close(rows, columns, sums);
  return is_exact;
}

template class Epilogue<float>;
template class Epilogue<double>;

}  // namespace tops::cpu::gemm
