#include "conformance/judge.h"

#include <algorithm>

namespace tops::conformance {
namespace {

Mismatch compare_forms(const Array& result, tops_dtype dtype, const Shape& shape) {
  if (!result) return {-1, " is missing"};
  if (result.dtype == dtype && result.shape == shape) return {};
  return {-1, " is " + to_text(result) + ", not " + to_text(Array{dtype, shape})};
}

}  // namespace

Judge::Judge(const Exact& exact, double ulps, const Array* addend)
    : exact_(&exact), ulps_(exact.no_tolerance ? 0 : ulps + exact.vendor_ulps), addend_(addend) {}

Mismatch Judge::inspect(const Array& result) {
  if (Mismatch wrong = compare_forms(result, exact_->dtype, exact_->shape)) return wrong;
  if (result.bits == accepted_) return {};
  if (exact_->find_fault) return inspect_whole(result);
  for (size_t i = 0; i < result.bits.size(); ++i) {
    const bool is_known = !accepted_.empty() && accepted_[i] == result.bits[i];
    if (!is_known && !accepts(i, result.bits[i])) return mismatch(i, result.bits[i]);
  }
  accepted_ = result.bits;
  return {};
}

Mismatch Judge::inspect_whole(const Array& result) {
  if (const std::string fault = exact_->find_fault(result); !fault.empty()) return {-1, " " + fault};
  if (!accepted_.empty()) return {-1, " differs from an earlier result for the same problem"};
  accepted_ = result.bits;
  return {};
}

Real Judge::scale(size_t index) const {
  const Real magnitude = std::abs(exact_->values[index]);
  return exact_->scales.empty() ? magnitude : std::max(magnitude, exact_->scales[index]);
}

// The results in the compute type that are within the bound of a finite `value`.
Judge::Range Judge::allowed(Real value, Real scale) const {
  const tops_dtype compute = compute_type(exact_->dtype);
  // Rounding the ends adds back the half that is taken off here, and settles ties and overflow.
  Real slack = std::max<Real>(ulps_ * ulp(compute, scale) - ulp(compute, value) / 2, 0);
  // A Real has too few spare digits to say on which side of a float64 tie the true value lies.
  if (ulps_ > 0 && compute == TOPS_FLOAT64) slack += std::abs(value) * std::numeric_limits<Real>::epsilon();
  return {round_to(compute, value - slack), round_to(compute, value + slack)};
}

// The gradient may or may not be rounded to its own type before it is added, and likewise the sum to the
// compute type before it is stored.
Judge::Range Judge::accumulated(Range gradient, Real value, Real addend) const {
  const tops_dtype dtype = exact_->dtype;
  const Real low = addend + std::min({value, gradient.low, round_to(dtype, gradient.low)});
  const Real high = addend + std::max({value, gradient.high, round_to(dtype, gradient.high)});
  if (part_type(dtype) == TOPS_FLOAT64) return {std::nextafter(low, -kInf), std::nextafter(high, kInf)};
  return {std::min(low, round_to(TOPS_FLOAT32, low)), std::max(high, round_to(TOPS_FLOAT32, high))};
}

bool Judge::accepts(size_t index, Bits bits) const {
  const tops_dtype dtype = part_type(exact_->dtype);
  const Real got = decode(dtype, bits);
  const Real value = exact_->values[index];
  if (dtype == TOPS_BOOL && bits > 1) return false;
  const Real margin = exact_->margins.empty() ? 0 : exact_->margins[index];
  if (std::isinf(margin)) return !std::isfinite(got);
  if (std::isnan(value)) return std::isnan(got);
  const Real magnitude = scale(index);
  if (magnitude > std::abs(value) && magnitude > highest(compute_type(dtype))) return true;
  if (!is_float(dtype) || std::isinf(value)) return got == value;
  const auto is_within = [&](const Range& range) {
    return got >= round_to(dtype, range.low - margin) && got <= round_to(dtype, range.high + margin);
  };
  // A formula's last step may double what was flushed.
  if (exact_->may_flush && got == 0 && std::abs(value) < 2 * std::numeric_limits<float>::min()) return true;
  if (addend_ != nullptr)
    return is_within(accumulated(allowed(value, magnitude), value, addend_->values[index]));
  if (exact_->signed_zeros && got == 0 && std::signbit(got) != std::signbit(value)) return false;
  return got == round_to(dtype, value) || is_within(allowed(value, magnitude));
}

Mismatch Judge::mismatch(size_t index, Bits bits) const {
  const tops_dtype dtype = part_type(exact_->dtype);
  const Real got = dtype == TOPS_BOOL ? static_cast<Real>(bits) : decode(dtype, bits);
  const Real value = exact_->values[index] + (addend_ != nullptr ? addend_->values[index] : -Real{0});
  const auto at = static_cast<int64_t>(index) / part_count(exact_->dtype);
  const char* part = !is_complex(exact_->dtype) ? "" : index % 2 == 0 ? ".real" : ".imag";
  std::string text = to_text(unravel(exact_->shape, at)) + part + " is " + to_text(got, dtype) + ", not " +
                     to_text(value, is_float(dtype) ? TOPS_FLOAT64 : dtype);
  if (is_float(dtype) && std::isfinite(got) && std::isfinite(value) && got != value) {
    const Real error = std::abs(got - value) / ulp(dtype, std::max(scale(index), std::abs(value)));
    text += " (" + to_text(std::round(error * 1000) / 1000, TOPS_FLOAT32) + " ULPs off; the bound is " +
            to_text(ulps_, TOPS_FLOAT32) + " in " + tops_dtype_name(compute_type(dtype)) + ")";
  }
  return {at, text};
}

Mismatch first_difference(const Array& a, const Array& b) {
  if (Mismatch wrong = compare_forms(a, b.dtype, b.shape)) return wrong;
  for (size_t i = 0; i < a.bits.size(); ++i) {
    if (a.bits[i] == b.bits[i]) continue;
    if (std::isnan(decode(a.dtype, a.bits[i])) && std::isnan(decode(b.dtype, b.bits[i]))) continue;
    const auto at = static_cast<int64_t>(i) / part_count(a.dtype);
    return {at,
            to_text(unravel(a.shape, at)) + " is " + element_text(a, at) + ", not " + element_text(b, at)};
  }
  return {};
}

}  // namespace tops::conformance
