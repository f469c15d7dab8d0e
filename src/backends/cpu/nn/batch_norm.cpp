// batch_norm, with the same bits in every layout. One pass sums each channel, the sums become a few
// coefficients, and a second pass writes the result from those.
//
// That is accurate for a channel whose numbers are of ordinary size and do not cancel. Any other channel is
// *rare*: it is gathered into a row, and computed by the formulas of formula/normalise.h.
//
// The dispatcher relies on all the gradients being right when that of x overwrites the output's.
#include <cmath>
#include <optional>

#include "backends/common/norm_call.h"
#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/nn/channel_passes.h"
#include "backends/cpu/nn/normalise.h"
#include "backends/cpu/parallel/stealing_loop.h"
#include "backends/cpu/simd/formula_loop.h"

namespace tops::cpu {
namespace {

using enum NormRows::Slot;

template <class V> auto is_between(V x, double low, double high) { return x > low && x < high; }

// The factor, or NaN if it overflowed or lost digits to underflow.
template <class V> V checked_factor(V gain, V weight) {
  const V factor = gain * weight;
  return select(isfinite(factor) && (abs(factor) >= V::smallest_normal() || weight == 0), factor,
                V(std::numeric_limits<typename V::Lane>::quiet_NaN()));
}

template <class T> class BatchNorm {
 public:
  using V = Vec<T>;

  explicit BatchNorm(Call call)
      : call_(call),
        is_forward_(call->pass == TOPS_FORWARD),
        is_given_(has_statistics(call)),
        eps_(static_cast<T>(norm_eps(call))),
        result_(is_forward_ ? call.output() : call.input_grad(kX)),
        weight_grad_(is_forward_ ? nullptr : call.input_grad(kWeight)),
        bias_grad_(is_forward_ ? nullptr : call.input_grad(kBias)),
        reads_x_(result_ != nullptr || weight_grad_ != nullptr),
        shape_(reads_x_ ? *call.input(kX) : *call.output_grad()),
        x_(reads_x_ ? *call.input(kX) : *call.output_grad(), shape_),
        table_(call, kRows, shape_.channels) {
    if (!is_forward_) g_.emplace(*call.output_grad(), shape_);
    if (result_ != nullptr) out_.emplace(*result_, shape_);
    if (call.is_preparing()) return;
    std::fill(table_[0], table_[kRows], T{0});
    read(result_ != nullptr ? call.input(kWeight) : nullptr, kScale, 1);
    read(is_forward_ ? call.input(kBias) : nullptr, kOffset, T{-0.0});
  }

  void run() {
    if (shape_.pixels > 0) is_given_&& reads_x_ ? by_given_statistics() : by_own_statistics();
    if (call_.is_preparing()) return;
    write(weight_grad_, kWeightGrad);
    write(bias_grad_, kBiasGrad);
  }

 private:
  // The table's rows after the coefficients. kWeightGrad is NaN where the sums cannot give it.
  enum Row { kWeightGrad = kCoefficients, kBiasGrad, kRows };

  const ChannelOperand* gradient() const { return g_ ? &*g_ : nullptr; }
  static V nan() { return std::numeric_limits<T>::quiet_NaN(); }

  void read(const tops_operand* p, int row, T if_absent = 0) const {
    if (p == nullptr) return static_cast<void>(std::fill_n(table_[row], shape_.channels, if_absent));
    transfer(row_major(table_[row], kDtypeOf<T>, shape_.channels), as_row(*p), 1, shape_.channels);
  }

  void write(const tops_operand* to, int row) const {
    if (to == nullptr) return;
    for_each_vector_of_channels([&](int64_t i) { put(row, i, gemm::canonical(get(row, i))); });
    transfer(as_row(*to), row_major(table_[row], kDtypeOf<T>, shape_.channels), 1, shape_.channels);
  }

  Matrix as_row(const tops_operand& p) const {
    return {address_of(p), p.dtype, shape_.channels, p.rank == 0 ? 0 : p.strides[0]};
  }

  V get(int row, int64_t i) const { return load(table_[row] + i); }
  void put(int row, int64_t i, V values) const { store(table_[row] + i, values); }

  template <class Visit> void for_each_vector_of_channels(Visit visit) const {
    if (call_.is_preparing()) return;
    for (int64_t i = 0; i < shape_.channels; i += V::kLanes) visit(i);
  }

  // Whether no product of a gradient overflowed, or lost to underflow what the gain would bring back.
  static auto is_ordinary(const ChannelTable<T>& sums, int64_t i, V mean_square, V gain) {
    const V projection = load(sums[kSumGD] + i);
    const auto is_zero = mean_square == 0 && projection == 0 && load(sums[kSumG] + i) == 0 && gain < 1e6;
    return (is_between(mean_square, 1e-30, 1e30) && isfinite(projection)) || is_zero;
  }

  void by_given_statistics() {
    if (!call_.is_preparing()) {
      read(call_.input(kMean), kCentre);
      read(call_.input(kVar), kGain);
    }
    for_each_vector_of_channels([&](int64_t i) {
      put(kGain, i, formula::ByGivenVariance::gain(get(kGain, i), V(eps_)));
      put(kFactor, i, checked_factor(get(kGain, i), get(kScale, i)));
    });
    if (weight_grad_ != nullptr || bias_grad_ != nullptr) {
      const ChannelTable<T> sums = sum_channels(call_, shape_, x_, gradient(), table_[kCentre]);
      for_each_vector_of_channels([&](int64_t i) {
        const V gain = get(kGain, i);
        const V length = shape_.pixels;
        // The variance that is given says nothing about the size of x - mean.
        const auto is_usual = is_ordinary(sums, i, load(sums[kSumGG] + i) / length, gain) &&
                              load(sums[kSumDD] + i) / length > 1e-24;
        put(kWeightGrad, i, select(is_usual, load(sums[kSumGD] + i) * gain, nan()));
        put(kBiasGrad, i, load(sums[kSumG] + i));
      });
      if (weight_grad_ != nullptr) finish_rare_channels();
    }
    if (!out_) return;
    // The gradient by x is the forward pass of g, with no mean and no bias.
    if (!is_forward_) for_each_vector_of_channels([&](int64_t i) { put(kCentre, i, 0); });
    map_channels(call_, shape_, ChannelMap::kGiven, table_, g_ ? *g_ : x_, nullptr, *out_);
  }

  void by_own_statistics() {
    if (reads_x_) guess_means();
    const ChannelTable<T> sums = sum_channels(call_, shape_, x_, gradient(), table_[kCentre]);
    for_each_vector_of_channels([&](int64_t i) { find_coefficients(sums, i); });
    if (out_) {
      map_channels(call_, shape_, is_forward_ ? ChannelMap::kNormalise : ChannelMap::kGradient, table_, x_,
                   gradient(), *out_);
    }
    if (reads_x_) finish_rare_channels();
  }

  // The variance is summed around a centre, and cancels unless that is within a standard deviation of the
  // mean. The mean of a few pixels nearly always is.
  void guess_means() const {
    constexpr int64_t kSample = 16;
    constexpr int64_t kChannelBlock = 128;
    const Split blocks = {shape_.channels, kChannelBlock};
    const int64_t count = std::min(kSample, shape_.pixels);
    std::array<int64_t, kSample> pixels;
    // One from each stretch of pixels, at multiples of the golden ratio, so that they share no column or
    // edge.
    for (int64_t n = 0, stretch = shape_.pixels / count; n < count; ++n) {
      const double fraction = static_cast<double>((n + 1) * 159 % 256) / 256;
      pixels[n] = n * stretch + static_cast<int64_t>(fraction * static_cast<double>(stretch));
    }
    const int64_t bytes =
        bytes_of(count * shape_.channels, shape_.is_planar ? kCacheLine : int64_t{sizeof(T)});
    parallel_ranges(call_, blocks.count(), bytes, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t block = begin; block < end; ++block) {
        const Range channels = blocks[block];
        std::array<std::array<T, kChannelBlock>, kSample> sample;
        for (int64_t n = 0; n < count; ++n)
          x_.copy({pixels[n], 1}, channels, row_major(sample[n].data(), kDtypeOf<T>, channels.count), false);
        // Differences from the first, so that equal elements give themselves.
        std::array<T, kChannelBlock> sums = {};
        for (int64_t n = 1; n < count; ++n) {
          for (int64_t i = 0; i < channels.count; ++i) sums[i] += sample[n][i] - sample[0][i];
        }
        for (int64_t i = 0; i < channels.count; ++i)
          table_[kCentre][channels.first + i] = sample[0][i] + sums[i] / static_cast<T>(count);
      }
    });
  }

  void find_coefficients(const ChannelTable<T>& sums, int64_t i) const {
    const V length = shape_.pixels;
    const auto mean_of = [&](ChannelSum row) { return load(sums[row] + i) / length; };
    const V rest = mean_of(kSumD);  // the mean is the centre plus this
    const V variance = at_least(mean_of(kSumDD) - rest * rest, V(0));
    const V padded_variance = variance + eps_;
    const V gain = formula::inverse_root(padded_variance);
    const V factor = checked_factor(gain, get(kScale, i));
    const auto has_moments = rest * rest <= padded_variance && is_between(padded_variance, 1e-24, 1e24);
    if (is_forward_) {
      put(kRest, i, rest);
      return put(kFactor, i, select(has_moments && isfinite(rest * factor), factor, nan()));
    }
    const V mean_square = mean_of(kSumGG);
    const auto is_usual = has_moments && is_ordinary(sums, i, mean_square, gain);
    const V weight_grad = fma(-rest, load(sums[kSumG] + i), load(sums[kSumGD] + i)) * gain;
    put(kWeightGrad, i, select(is_usual, weight_grad, nan()));
    put(kBiasGrad, i, load(sums[kSumG] + i));
    // The gradient is what remains of g when its mean and its projection on x are subtracted. It cancels if
    // that is under a sixteenth of g, in root mean square.
    const V mean = mean_of(kSumG);
    const V along = weight_grad / length;
    const V remains = mean_square - mean * mean - along * along * (2 - variance * gain * gain);
    put(kSlope, i, -along * gain);
    put(kOffset, i, fma(rest * gain, along, -mean));
    put(kFactor, i, select(is_usual && 256 * remains >= mean_square, factor, nan()));
  }

  bool has_rare_result(int64_t channel) const {
    return out_ && !is_given_ && std::isnan(table_[kFactor][channel]);
  }
  bool has_rare_weight_grad(int64_t channel) const {
    return weight_grad_ != nullptr && std::isnan(table_[kWeightGrad][channel]);
  }

  struct RareRows {
    T* x;
    T* g;  // null in the forward pass
    T* weights;
    T* terms;  // the bias for each element, or sums that take the terms of the weight's gradient
  };

  // A pass in place has left the rare channels as they were.
  void finish_rare_channels() const {
    // Neighbours are gathered together, since they share cache lines in a channels-last operand.
    const int64_t row_bytes = bytes_of(shape_.pixels, sizeof(T));
    const int64_t height =
        std::clamp<int64_t>((512 << 10) / row_bytes, 1, std::min<int64_t>(shape_.channels, 16));
    auto* runs = call_.scratch<Range>(shape_.channels);
    int64_t count = 0;
    for (int64_t channel = 0; channel < shape_.channels && !call_.is_preparing(); ++channel) {
      if (!has_rare_result(channel) && !has_rare_weight_grad(channel)) continue;
      const bool joins = count > 0 && runs[count - 1].end() == channel && runs[count - 1].count < height;
      if (!joins) runs[count++] = {channel, 0};
      ++runs[count - 1].count;
    }
    const int64_t threads = threads_for_bytes(call_, bytes_of(shape_.pixels * shape_.channels, sizeof(T)));
    Workers<RareRows> workers(
        call_, std::min(threads, ceil_div(shape_.channels, height)), [&](Scratch& scratch) {
          const auto take = [&](int64_t rows) { return scratch.take<T>(rows * shape_.pixels); };
          return RareRows{take(height), g_ ? take(height) : nullptr, take(1), take(1)};
        });
    workers.run(count, [&](const RareRows& rows, int64_t run) { finish_run(rows, runs[run]); });
  }

  void finish_run(const RareRows& rows, Range channels) const {
    const Range pixels = {0, shape_.pixels};
    const auto planes = [&](T* buffer) { return ChannelOperand::packed(pixels, channels, buffer, true); };
    x_.copy(pixels, channels, planes(rows.x), false);
    if (g_) g_->copy(pixels, channels, planes(rows.g), false);
    for (int64_t n = 0; n < channels.count; ++n) {
      T* x = rows.x + n * pixels.count;
      finish_channel(channels.first + n, x, g_ ? rows.g + n * pixels.count : x, rows);
    }
    // A channel whose weight's gradient is rare has a rare result too.
    if (out_ && has_rare_result(channels.first))
      out_->copy(pixels, channels, planes(g_ ? rows.g : rows.x), true);
  }

  // The result replaces g, which is x in the forward pass.
  void finish_channel(int64_t channel, const T* x, T* g, const RareRows& rows) const {
    const int64_t width = shape_.pixels;
    const bool wants_weight_grad = has_rare_weight_grad(channel);
    if (is_given_) {
      const V mean = table_[kCentre][channel];
      const V gain = table_[kGain][channel];
      for_each_vector<T>(0, width, [&](int64_t i, int64_t count) {
        const V normalised = by_given_variance(load_part(x + i, count), mean, gain, V(1), V(-0.0));
        store_part(rows.terms + i, normalised * load_part(g + i, count), count);
      });
    } else {
      std::fill_n(rows.weights, width, table_[kScale][channel]);
      std::fill_n(rows.terms, width, is_forward_ ? table_[kOffset][channel] : T{0});
      const ContiguousRow<T> row = {width,
                                    x,
                                    out_ ? g : nullptr,
                                    nullptr,
                                    g,
                                    rows.weights,
                                    rows.terms,
                                    wants_weight_grad ? rows.terms : nullptr};
      normalise_row(row, eps_, is_forward_);
    }
    if (!wants_weight_grad) return;
    const ContiguousRow<T> terms = {width, rows.terms, nullptr, nullptr};
    table_[kWeightGrad][channel] = terms.sum(formula::Plain()).a.raw.get(0);
  }

  Call call_;
  bool is_forward_;
  bool is_given_;
  T eps_;
  const tops_operand* result_;  // the output or x's gradient; these three are null if they are not wanted
  const tops_operand* weight_grad_;
  const tops_operand* bias_grad_;
  bool reads_x_;  // if not, its values may be missing, and g stands in for it
  ChannelShape shape_;
  ChannelOperand x_;
  std::optional<ChannelOperand> g_;
  std::optional<ChannelOperand> out_;
  ChannelTable<T> table_;
};

struct GivenGain {
  template <class V> static auto bind(const double* eps) {
    return [eps = V(*eps)](V variance) { return formula::ByGivenVariance::gain(variance, eps); };
  }
};
struct GivenNorm {
  template <class V> static auto bind(const double* /*attrs*/) {
    return [](V x, V mean, V gain, V weight, V bias) {
      const std::array<V, kCoefficients> rows = {mean, checked_factor(gain, weight), bias, gain, weight};
      return by_given_factor(x, [&](int row) { return rows[row]; });
    };
  }
};

// The forward pass by given statistics, with the same bits, but with no table of coefficients.
template <class T> void normalise_elementwise(Call call) {
  const NormRows rows(call, *call.input(kX));
  const auto parameter = [&](int slot) { return given_or_neutral(call, rows, slot); };
  const double eps = norm_eps(call);
  View variance = parameter(kVar);
  const tops_operand* gain = call.temporary(kDtypeOf<T>, variance.shape);
  run_elementwise(call, formula_loop<GivenGain, T, 1>(), std::array{variance.operand()}, *gain, &eps);
  run_elementwise(call, formula_loop<GivenNorm, T, 5>(),
                  std::array{call.input(kX), parameter(kMean).operand(), gain, parameter(kWeight).operand(),
                             parameter(kBias).operand()},
                  *call.output());
}

template <class T> void normalise(Call call) {
  // Fewer pixels would not repay the table.
  constexpr int64_t kMinPixels = 8;
  const bool is_elementwise = call->pass == TOPS_FORWARD && has_statistics(call);
  is_elementwise&& ChannelShape(*call.input(kX)).pixels < kMinPixels ? normalise_elementwise<T>(call)
                                                                     : BatchNorm<T>(call).run();
}

void batch_norm(Call call) {
  if (call.input(kX)->shape[1] == 0) return;
  working_float(call) == TOPS_FLOAT64 ? normalise<double>(call) : normalise<float>(call);
}

}  // namespace

void add_batch_norm(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<batch_norm, batch_norm>("batch_norm")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
