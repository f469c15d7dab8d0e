#include "backends/cpu/reduce/complex_products.h"

#include <bit>
#include <cmath>
#include <limits>

#include "backends/cpu/parallel/range.h"
#include "backends/cpu/parallel/workers.h"
#include "layout/loop_nest.h"
#include "ops/reduce/geometry/scan.h"

namespace tops::cpu {
namespace {

// (x + iy) 2^power
struct Wide {
  double x;
  double y;
  int64_t power;
};

constexpr Wide kOne = {1, 0, 0};

// Two factors reach across the whole range.
Wide with_power(Wide z, int64_t power) {
  if (z.power == power) return z;
  const int64_t shift = std::clamp<int64_t>(z.power - power, -2044, 2044);
  const auto two_to = [](int64_t exponent) { return std::bit_cast<double>((exponent + 1023) << 52); };
  const double first = two_to(shift / 2);
  const double second = two_to(shift - shift / 2);
  return {z.x * first * second, z.y * first * second, power};
}

bool is_zero(Wide z) { return z.x == 0 && z.y == 0; }

// With its larger part near 1.
Wide normalised(Wide z) {
  if (is_zero(z) || !std::isfinite(z.x) || !std::isfinite(z.y)) return z;
  return with_power(z, z.power + std::ilogb(std::max(std::abs(z.x), std::abs(z.y))));
}

// Left to itself GCC fuses a complex product in some loops and not in others, whatever -ffp-contract says.
Wide unchecked_product(Wide a, Wide b) {
#ifdef __FP_FAST_FMA
  return {std::fma(a.x, b.x, -(a.y * b.y)), std::fma(a.x, b.y, a.y * b.x), a.power + b.power};
#else
  return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x, a.power + b.power};
#endif
}

// These two take the members apart, so that the loops which seldom call them keep those in registers.
[[gnu::noinline, gnu::cold]] Wide careful_product(double ax, double ay, double bx, double by, int64_t power) {
  return unchecked_product(normalised({ax, ay, power}), normalised({bx, by, 0}));
}

[[gnu::noinline]] Wide careful_sum(double ax, double ay, int64_t power, double bx, double by) {
  const Wide a = normalised({ax, ay, power});
  const Wide b = normalised({bx, by, 0});
  if (is_zero(a) || is_zero(b)) return is_zero(a) ? b : a;
  const Wide first = with_power(a, std::max(a.power, b.power));
  const Wide second = with_power(b, first.power);
  return {first.x + second.x, first.y + second.y, first.power};
}

bool is_moderate(Wide z) {
  const double size = std::abs(z.x) + std::abs(z.y);
  return size > 0x1p-500 && size < 0x1p500;
}

Wide times(Wide a, Wide b) {
  const Wide product = unchecked_product(a, b);
  if (is_moderate(product) || is_zero(a) || is_zero(b)) [[likely]]
    return product;
  const Wide careful = careful_product(a.x, a.y, b.x, b.y, product.power);
  return {careful.x, careful.y, careful.power};
}

// Of a result of `times` and an element, so it cannot overflow.
Wide plus(Wide a, Wide b) {
  if (a.power == 0) [[likely]]
    return {a.x + b.x, a.y + b.y, 0};
  const Wide careful = careful_sum(a.x, a.y, a.power, b.x, b.y);
  return {careful.x, careful.y, careful.power};
}

template <class T> Wide element(const T* parts, int64_t at) { return {parts[2 * at], parts[2 * at + 1], 0}; }

Wide conjugate(Wide z) { return {z.x, -z.y, z.power}; }

template <class T> void put(T* parts, int64_t at, Wide z) {
  z = with_power(z, 0);
  parts[2 * at] = static_cast<T>(z.x);
  parts[2 * at + 1] = static_cast<T>(z.y);
}

constexpr int64_t kMaxWidth = 256;

// A number for each of some slices. Width is a constant type if there is just one.
template <class Width> struct Band {
  static constexpr size_t kSize = std::is_integral_v<Width> ? kMaxWidth : 1;

  Wide get(int64_t n) const { return {x[n], y[n], power[n]}; }
  void set(int64_t n, Wide z) {
    x[n] = z.x;
    y[n] = z.y;
    power[n] = z.power;
  }

  std::array<double, kSize> x;
  std::array<double, kSize> y;
  std::array<int64_t, kSize> power;
};

enum Operand { kX, kResult, kGradient };

// The operands in x's shape. kResult is the output or, in a backward pass, its gradient.
class Slices {
 public:
  Slices(Call call, AxisSet axes, std::array<View, 3> views, bool is_running)
      : call_(call),
        is_running_(is_running),
        along_(pick(views[kX].shape, axes)),
        across_(pick(views[kX].shape, ~axes)) {
    for (const Operand operand : {kX, kResult, kGradient}) {
      data_[operand] = address_of(*views[operand].operand());
      along_.add_operand(pick(views[operand].strides, axes));
      across_.add_operand(pick(views[operand].strides, ~axes));
    }
    if (!is_running) along_.sort_by(kX);
    across_.sort_by(kX);
    for (LoopNest* nest : {&along_, &across_}) {
      nest->merge();
      nest->pad_to(1);
    }
    length_ = along_.count();
    for (const Operand operand : {kX, kResult, kGradient}) {
      step_[operand] = along_.stride(operand, along_.rank() - 1);
      gap_[operand] = across_.stride(operand, across_.rank() - 1);
    }
  }

  template <class T> void run() const {
    // Neighbouring slices go side by side where they share lines of the cache. That changes no bit.
    const bool is_backward = call_->pass == TOPS_BACKWARD;
    const int64_t widest = is_backward ? kMaxBackwardWidth : kMaxWidth;
    const int64_t run = across_.extent(across_.rank() - 1);
    const Split bands = {run, std::abs(gap_[kX]) < std::abs(step_[kX]) ? std::min(run, widest) : 1};
    const int64_t count = across_.count() / run * bands.count();
    const Split tasks = {count, ceil_div(kTaskElements, bands.size * length_)};
    const double terms = 32 * static_cast<double>(across_.count() * length_);
    Workers<Wide*> workers(call_, std::min(useful_threads(call_, terms), tasks.count()), [&](Scratch& own) {
      return own.take<Wide>(is_backward ? bands.size * (length_ + 1) : 1);
    });
    workers.run(tasks.count(), [&](Wide* before, int64_t task) {
      for (int64_t n = tasks[task].first; n < tasks[task].end(); ++n) {
        const Range band = bands[n % bands.count()];
        const LoopNest::Offsets at = across_.offsets(n / bands.count() * run + band.first);
        const Place first = {at[0], at[1], at[2]};
        if (band.count == 1) {
          run_band<T>(first, std::integral_constant<int64_t, 1>(), before);
        } else if (is_backward || is_running_ || gap_[kX] != 1 || !try_in_vectors<T>(first, band.count)) {
          run_band<T>(first, band.count, before);
        }
      }
    });
  }

 private:
  using Place = std::array<int64_t, 3>;

  static constexpr int64_t kMaxBackwardWidth = 8;  // it keeps a product for each element
  static constexpr int64_t kTaskElements = 1 << 12;

  Place place(const Place& first, int64_t i) const {
    if (along_.rank() == 1) [[likely]]
      return {first[0] + i * step_[0], first[1] + i * step_[1], first[2] + i * step_[2]};
    const LoopNest::Offsets at = along_.offsets(i);
    return {first[0] + at[0], first[1] + at[1], first[2] + at[2]};
  }

  template <class T, class Width> void run_band(Place first, Width width, Wide* before) const {
    if (call_->pass == TOPS_BACKWARD) {
      multiply<T>(first, width, [=](Wide product, int64_t i, int64_t n, int64_t /*at*/) {
        before[(i + 1) * width + n] = product;
      });
      return write_gradients<T>(first, width, before);
    }
    const int64_t skipped = is_running_ ? 0 : length_ - 1;
    multiply<T>(first, width,
                [skipped, to = data<T>(kResult)](Wide product, int64_t i, int64_t /*n*/, int64_t at) {
                  if (i >= skipped) put(to, at, product);
                });
  }

  // Calls take(the product up to i, i, the slice, its place in the result).
  template <class T, class Width, class Take>
  [[gnu::flatten, gnu::noinline]] void multiply(Place first, Width width, Take take) const {
    const T* x = data<T>(kX);
    const Place gap = gap_;
    Band<Width> products;
    for (int64_t i = 0; i < length_; ++i) {
      const Place at = place(first, i);
      for (int64_t n = 0; n < width; ++n) {
        const Wide factor = element(x, at[kX] + n * gap[kX]);
        const Wide product = i == 0 ? factor : times(products.get(n), factor);
        products.set(n, product);
        take(product, i, n, at[kResult] + n * gap[kResult]);
      }
    }
  }

  // The gradient of x[i] is the product of the conjugates before it, times slope[i] = g[i] + conj(x[i + 1])
  // slope[i + 1]. For prod, only the last g is not 0.
  template <class T, class Width>
  [[gnu::flatten, gnu::noinline]] void write_gradients(Place first, Width width, Wide* before) const {
    const T* x = data<T>(kX);
    const T* given = data<T>(kResult);
    T* gradient = data<T>(kGradient);
    const Place gap = gap_;
    const bool is_running = is_running_;
    const int64_t last = length_ - 1;
    std::fill_n(before, int64_t{width}, kOne);
    Band<Width> carried;
    for (int64_t i = last; i >= 0; --i) {
      const Place at = place(first, i);
      for (int64_t n = 0; n < width; ++n) {
        const Wide g = element(given, at[kResult] + n * gap[kResult]);
        const Wide slope = i == last ? g : is_running ? plus(carried.get(n), g) : carried.get(n);
        put(gradient, at[kGradient] + n * gap[kGradient], times(slope, conjugate(before[i * width + n])));
        carried.set(n, times(slope, conjugate(element(x, at[kX] + n * gap[kX]))));
      }
    }
  }

  // prod of adjacent slices, in a loop that becomes vectors. Where it succeeds it has the bits of `multiply`.
  template <class T> [[gnu::flatten, gnu::noinline]] bool try_in_vectors(Place first, int64_t width) const {
    constexpr double kFailed = std::numeric_limits<double>::quiet_NaN();
    Band<int64_t> products;
    for (int64_t n = 0; n < width; ++n) products.set(n, element(data<T>(kX), first[kX] + n));
    for (int64_t i = 1; i < length_; ++i) {
      const T* row = data<T>(kX) + 2 * place(first, i)[kX];
      for (int64_t n = 0; n < width; ++n) {
        const Wide product = unchecked_product(products.get(n), element(row, n));
        products.x[n] = is_moderate(product) ? product.x : kFailed;
        products.y[n] = product.y;
      }
    }
    if (std::any_of(products.x.begin(), products.x.begin() + width, [](double x) { return std::isnan(x); }))
      return false;
    for (int64_t n = 0; n < width; ++n)
      put(data<T>(kResult), first[kResult] + n * gap_[kResult], products.get(n));
    return true;
  }

  template <class T> T* data(Operand operand) const { return reinterpret_cast<T*>(data_[operand]); }

  Call call_;
  bool is_running_;
  LoopNest along_;
  LoopNest across_;
  int64_t length_ = 0;
  std::array<std::byte*, 3> data_ = {};
  Place step_ = {};  // along a slice
  Place gap_ = {};   // to the next slice
};

const char* multiply_slices(Call call, AxisSet axes, View result, bool is_running) {
  const tops_operand& x = *call.input(0);
  const tops_operand& gradient = call->pass == TOPS_BACKWARD ? *call.input_grad(0) : x;
  if (!is_complex(x.dtype) || result.operand()->dtype != x.dtype || gradient.dtype != x.dtype)
    return "this kernel is for one complex type";
  if (element_count(shape_of(x)) == 0) return "there is nothing to multiply";
  const Slices slices(call, axes, {View(x), result, View(gradient)}, is_running);
  x.dtype == TOPS_COMPLEX64 ? slices.run<float>() : slices.run<double>();
  return nullptr;
}

}  // namespace

template <class T> [[gnu::flatten]] void multiply_in_range(T* to, const T* from, int64_t count) {
  Wide product = element(from, 0);
  for (int64_t i = 1; i < count; ++i) product = times(product, element(from, i));
  put(to, 0, product);
}

template void multiply_in_range(float*, const float*, int64_t);
template void multiply_in_range(double*, const double*, int64_t);

const char* complex_prod(Call call) {
  const AxisSet axes = reduced_axes(call);
  const tops_operand& result = call->pass == TOPS_FORWARD ? *call.output() : *call.output_grad();
  return multiply_slices(call, axes, broadcast_reduced(result, axes, shape_of(*call.input(0))), false);
}

const char* complex_cumulative_prod(Call call) {
  const int axis = axis_of(call);
  const AxisSet axes = AxisSet{1} << axis;
  if (call->pass == TOPS_BACKWARD) return multiply_slices(call, axes, gradient_without_initial(call), true);
  const bool has_initial = call.flag("include_initial");
  const View products = View(*call.output()).slice(axis, has_initial ? 1 : 0, call.input(0)->shape[axis]);
  if (const char* objection = multiply_slices(call, axes, products, true)) return objection;
  if (has_initial) call.run("cast", {constant<1>()}, View(*call.output()).slice(axis, 0, 1).operand());
  return nullptr;
}

}  // namespace tops::cpu
