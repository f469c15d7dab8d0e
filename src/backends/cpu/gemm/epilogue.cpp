#include "backends/cpu/gemm/epilogue.h"

#include <cmath>
#include <numeric>

namespace tops::cpu::gemm {
namespace {

template <class T> constexpr auto block_of(T value) {
  std::array<T, kPanelColumns<T>> block;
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
      tail_(stages.tail),
      bias_(read(call, stages.bias, out.width(), nullptr)),
      low_(static_cast<T>(stages.low)),
      high_(static_cast<T>(stages.high)),
      has_simple_bounds_(low_ <= high_ && high_ != 0 && (low_ != 0 || !std::signbit(low_))),
      zero_(has_simple_bounds_ && low_ == 0 ? T{0} : T{-0.0}),
      has_low_(stages.low != Stages().low),
      has_high_(stages.high != Stages().high),
      is_direct_(out.is_plain(kDtypeOf<T>) && tail_ == nullptr),
      is_empty_(bias_.data == nullptr && stages.norm == nullptr && stages.residual == nullptr && !has_low_ &&
                !has_high_) {
  if (stages.residual != nullptr)
    residual_ = {reinterpret_cast<const T*>(stages.residual->row(0)), stages.residual->row_stride()};
  if (bias_.data == nullptr && (stages.norm != nullptr ? stages.norm->is_folded : low_ == 0))
    bias_ = {kNothing<T>.data(), 0};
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

template <class T>
template <int Height>
[[gnu::flatten]] Vec<T> Epilogue<T>::apply_to(const int64_t* rows, Range columns, const T* sums,
                                              int64_t stride, const Target& target) const {
  using V = Vec<T>;
  V total = 0;
  int64_t n = 0;
  for (; n + 2 * kLanes<T> <= columns.count; n += 2 * kLanes<T>) {
    RegisterTile<T, Height, 2> tile;
    tile.for_each([&](V& x, int r, int v) { x = load(sums + r * stride + n + v * kLanes<T>); });
    total = total + finish<Case::AnyBounds>(tile, rows, columns.first + n, target);
  }
  if (n + kLanes<T> <= columns.count) {
    RegisterTile<T, Height, 1> tile;
    tile.for_each([&](V& x, int r, int /*v*/) { x = load(sums + r * stride + n); });
    total =
        total + finish<Case::AnyBounds>(tile, rows, columns.first + std::exchange(n, n + kLanes<T>), target);
  }
  if (n == columns.count) return total;
  RegisterTile<T, Height, 1> tile;
  tile.for_each([&](V& x, int r, int /*v*/) { x = load_first<V>(sums + r * stride + n, columns.count - n); });
  return total + finish<Case::FewLanes>(tile, rows, columns.first + n, target, columns.count - n);
}

template <class T>
bool Epilogue<T>::apply(std::span<const int64_t> rows, Range columns, Strided<T> sums, Target target) const {
  constexpr int kHeight = 4;
  Vec<T> total = 0;
  int64_t row = 0;
  for (; row + kHeight <= std::ssize(rows); row += kHeight)
    total = total + apply_to<kHeight>(&rows[row], columns, sums.row(row), sums.row_stride, target);
  for (; row < std::ssize(rows); ++row)
    total = total + apply_to<1>(&rows[row], columns, sums.row(row), sums.row_stride, target);
  return is_exact(total);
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

template <class T> void Epilogue<T>::close_in_place(Range rows, Range columns, Strided<T> values) const {
  if constexpr (std::is_same_v<T, float>) {
    if (tail_ != nullptr) tail_->replace(rows, columns, values);
  }
}

template <class T> bool Epilogue<T>::write(Range rows, Range columns, Strided<T> sums) const {
  const Target target = open(rows, columns, sums);
  constexpr int kStripRows = 32;
  bool all_exact = true;
  for (int64_t first = 0; first < rows.count; first += kStripRows) {
    std::array<int64_t, kStripRows> numbers;
    std::iota(numbers.begin(), numbers.end(), rows.first + first);
    const auto count = static_cast<size_t>(std::min<int64_t>(kStripRows, rows.count - first));
    all_exact &= apply({numbers.data(), count}, columns, sums.at(first, 0), target);
  }
  close(rows, columns, sums);
  return all_exact;
}

template class Epilogue<float>;
template class Epilogue<double>;

}  // namespace tops::cpu::gemm
